package source

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/workspace"
)

func (p pod) options() Options {
	return Options{CacheDir: p.cache, PrivateDir: p.t.TempDir(), Env: p.env}
}

func gitSource(url, ref string) workspace.Source {
	return workspace.Source{Git: &workspace.GitSource{URL: url, Ref: ref}}
}

func (p pod) tryChange(settings workspace.Source, change Change, signers map[string][]byte) (content string, err error) {
	options := p.options()
	if options.Signers = signers; signers != nil {
		settings.Verify = &workspace.Verify{}
	}
	remote, err := Open(settings, options)
	if change != (Change{}) {
		remote, err = OpenChange(settings, change, options)
	}
	testenv.Must(p.t, err)
	revision, err := remote.Resolve(p.t.Context())
	if err != nil {
		return "", err
	}
	err = remote.Use(p.t.Context(), revision, func(folder Folder) error {
		content = listing(p.t, folder)
		return nil
	})
	return content, err
}

func TestAHeadIsMergedIntoTheBaseAsItIsNow(t *testing.T) {
	t.Parallel()
	p, repository := newPod(t), testenv.NewRepository(t, t.TempDir())
	first := repository.Commit(testenv.Files{"a": "1", "b": "1", "c": "1"})
	repository.Git("checkout", "--quiet", "-b", "topic")
	repository.Git("mv", "c", "moved")
	head := repository.Commit(testenv.Files{"a": "2"})
	repository.Git("checkout", "--quiet", "main")
	base := repository.Commit(testenv.Files{"b": "2"})
	rival := repository.Commit(testenv.Files{"a": "3"})
	settings := gitSource("file://"+repository.Dir, "main")
	history, err := OpenHistory(settings, p.options())
	testenv.Must(t, err)

	merged, err := history.Merge(t.Context(), Merge{base, head})
	testenv.Equal(t, "the merge", fmt.Sprint(merged.Changed, merged.Conflicts, err), "[a c moved] [] <nil>")
	content, err := newPod(t).tryChange(settings, Change{Merge: Merge{base, head}}, nil)
	testenv.Equal(t, "its files in a fresh pod", fmt.Sprint(content, err), "a=2 b=2 moved=1<nil>")
	merged, err = history.Merge(t.Context(), Merge{rival, head})
	testenv.Equal(t, "the conflict", fmt.Sprint(merged, err), "{ [a] [a c moved]} <nil>")
	_, err = p.tryChange(settings, Change{Merge: Merge{rival, head}}, nil)
	testenv.Contains(t, fmt.Sprint(err), "conflicts with")

	for pair, want := range map[Merge]bool{{rival, first}: true, {head, head}: true, {rival, head}: false} {
		contains, err := history.Contains(t.Context(), pair.Base, pair.Head)
		testenv.Equal(t, fmt.Sprint("whether ", pair.Base, " has ", pair.Head), fmt.Sprint(contains, err), fmt.Sprint(want, nil))
	}
	changed, err := history.Changed(t.Context(), "", base)
	testenv.Equal(t, "what one commit has changed", fmt.Sprint(changed, err), "[b] <nil>")
	_, err = history.Merge(t.Context(), Merge{base, "--upload-pack=true"})
	testenv.Contains(t, fmt.Sprint(err), "not a commit ID")
}

func TestAPreviewLeavesTheCheckoutOfRunsAlone(t *testing.T) {
	t.Parallel()
	p, repository := newPod(t), testenv.NewRepository(t, t.TempDir())
	commit := repository.Commit(testenv.Files{"a": "1"})
	settings := gitSource("file://"+repository.Dir, "main")
	runs, err := Open(settings, p.options())
	testenv.Must(t, err)
	repository.Git("checkout", "--quiet", "-b", "topic")
	head := repository.Commit(testenv.Files{"a": "2"})
	testenv.Must(t, runs.Use(t.Context(), commit, func(folder Folder) error { // which holds its lock meanwhile
		for _, change := range []Change{{Ref: "topic"}, {Merge: Merge{commit, head}}} {
			content, err := p.tryChange(settings, change, nil)
			testenv.Equal(t, "the preview's files", fmt.Sprint(content, err), "a=2<nil>")
		}
		testenv.Equal(t, "the run's files", listing(t, folder), "a=1")
		return nil
	}))
}

func TestAFolderArrivesWholeButForItsState(t *testing.T) {
	from := withLinks(t, t.TempDir(), testenv.Files{"main.tf": "a", "sub/link": "->../main.tf", "terraform.tfstate": "s", "sub/x.tfstate.backup": "s", ".terraform/p": "p", ".git/HEAD": "h"})
	testenv.Must(t, os.Chmod(filepath.Join(from, "main.tf"), 0o700))
	packed, err := Folder{Path: from}.Pack()
	to := t.TempDir()
	testenv.Must(t, errors.Join(err, Unpack(t.Context(), packed, to)))
	testenv.Equal(t, "the files", listing(t, Folder{Path: to}), "main.tf*=a sub/link->../main.tf")
}

func TestAFolderPastALimitIsRefusedAtBothEnds(t *testing.T) {
	noise := make([]byte, MaxUpload+1)
	_, _ = rand.Read(noise)
	_, err := Folder{Path: testenv.Files{"noise": string(noise)}.WriteTo(t, t.TempDir())}.Pack()
	testenv.Equal(t, "the error for noise", err, ErrUploadTooLarge)

	dir := testenv.Files{"zeros": ""}.WriteTo(t, t.TempDir())
	testenv.Must(t, os.Truncate(filepath.Join(dir, "zeros"), maxUploadUnpacked+1))
	_, err = Folder{Path: dir}.Pack()
	testenv.Equal(t, "the error for zeros", err, ErrUploadTooLarge)
	var header bytes.Buffer
	testenv.Must(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "zeros", Size: maxUploadUnpacked + 1}))
	testenv.Equal(t, "the agent's error", Unpack(t.Context(), gz.Compress(header.Bytes()), t.TempDir()), ErrUploadTooLarge)
}
