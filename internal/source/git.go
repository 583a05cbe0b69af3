package source

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/system/stall"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// git fetches with the git program, which the engines need for modules anyway.
type git struct {
	workspace.GitSource
	options Options
	env     []string
	use     purpose
	// merge is set if the source stands for the merge of two commits.
	merge Merge
	// verified is the last commit whose signatures were found good.
	verified string
}

// purpose keeps the checkouts of a repository apart, so that no preview makes a run wait.
type purpose string

const (
	forRuns     purpose = ""
	forPreviews purpose = " for previews"
	// forMerges has all of the history. The others have only the commits that they check out.
	forMerges purpose = " with history"
)

var (
	fullCommit  = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)
	shortCommit = regexp.MustCompile(`^[0-9a-fA-F]{6,39}$`)
)

func openGit(settings workspace.GitSource, options Options) (*git, error) {
	env, err := gitEnv(settings, options)
	return &git{GitSource: settings, options: options, env: env}, err
}

func (g *git) Env() []string { return g.env }

// Resolve returns a commit ID. A tag wins over a branch of the same name, as in git itself.
func (g *git) Resolve(ctx context.Context) (string, error) {
	if g.merge != (Merge{}) {
		return g.mergeCommit(ctx)
	}
	if fullCommit.MatchString(g.Ref) {
		return strings.ToLower(g.Ref), nil
	}
	candidates := []string{g.Ref + "^{}", g.Ref, "refs/tags/" + g.Ref + "^{}", "refs/tags/" + g.Ref, "refs/heads/" + g.Ref}
	listing, err := g.run(ctx, g.options.PrivateDir, slices.Concat([]string{"ls-remote", "--", g.URL}, candidates)...)
	if err != nil {
		return "", err
	}
	commits := map[string]string{}
	for line := range strings.Lines(listing) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		commits[name] = commit
	}
	for _, name := range candidates {
		if commit := commits[name]; commit != "" {
			return commit, nil
		}
	}
	field := "source.git.ref"
	if g.use == forPreviews {
		field = "the preview's ref, after pushing it"
	}
	if shortCommit.MatchString(g.Ref) {
		return "", fmt.Errorf("%s has no branch or tag %q: if that is a commit, give all 40 digits in %s", g.URL, g.Ref, field)
	}
	return "", fmt.Errorf("%s has no branch or tag %q: correct %s", g.URL, g.Ref, field)
}

// Describe returns a commit's author and subject. Both are empty for any other kind of source.
func Describe(ctx context.Context, remote Remote, revision string) (author, subject string, err error) {
	g, isGit := remote.(*git)
	if !isGit {
		return "", "", nil
	}
	err = g.Use(ctx, revision, func(files Folder) error {
		printed, err := g.run(ctx, files.Path, "log", "-1", "--no-show-signature", "--format=%an%n%s", revision)
		author, subject, _ = strings.Cut(strings.TrimSuffix(printed, "\n"), "\n")
		return err
	})
	return author, subject, err
}

// fetch keeps the commit under a ref, so that the next fetch can ask for only what moved.
func (g *git) fetch(ctx context.Context, dir, commit string) error {
	if _, err := g.run(ctx, dir, "cat-file", "-e", commit); err == nil {
		return nil
	}
	if _, err := g.run(ctx, dir, "config", "remote.origin.url", g.URL); err != nil {
		return err
	}
	arguments, keptAs := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules"}, digest.Text(g.Ref)
	if g.use != forMerges {
		arguments = append(arguments, "--depth=1")
	}
	if g.use != forRuns { // branches come and go, so they share a bounded number of refs
		keptAs = commit[:2]
	}
	fetch := func(what string) error {
		_, err := g.run(ctx, dir, append(arguments, "origin", "+"+what+":refs/tfagent/"+keptAs)...)
		return err
	}
	err := fetch(commit)
	if err != nil && !fullCommit.MatchString(g.Ref) && strings.Contains(err.Error(), "unadvertised") {
		return fetch(g.Ref) // an old server gives a tagged commit only by the tag's name
	}
	return err
}

func (g *git) run(ctx context.Context, dir string, arguments ...string) (string, error) {
	return g.runWith(ctx, dir, withoutLFSFilter, arguments...)
}

func (g *git) runWith(ctx context.Context, dir string, settings []string, arguments ...string) (string, error) {
	// Nothing may outlive the command, and old commits need not be kept.
	always := []string{"-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false", "-c", "gc.pruneExpire=now",
		"-c", "core.logAllRefUpdates=false", "-c", "core.autocrlf=false"}
	command := exec.CommandContext(ctx, "git", slices.Concat(always, settings, arguments)...)
	command.Dir, command.Env = dir, slices.Concat(g.options.Env, g.env, curlProxies(g.options.Env), []string{"LC_ALL=C"})
	command.WaitDelay = time.Second
	proc.KillGroupOnCancel(command)
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	err := g.wait(ctx, command, slices.Contains([]string{"ls-remote", "fetch", "submodule", "lfs"}, arguments[0]))
	switch {
	case err == nil:
		return stdout.String(), nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case stall.Is(err):
		return "", fmt.Errorf("git %s of %s: %w (%s)", arguments[0], g.URL, err, silenceAdvice)
	case stderr.Len() == 0:
		return stdout.String(), fmt.Errorf("git %s: %w", arguments[0], err)
	}
	said := strings.Join(strings.Fields(stderr.String()), " ")
	return stdout.String(), fmt.Errorf("git %s of %s: %.1000s%s", arguments[0], g.URL, said, advice(said))
}

// wait runs a command to its end. One that talks to a server is killed when that goes silent.
func (g *git) wait(ctx context.Context, command *exec.Cmd, talks bool) error {
	if !talks {
		return command.Run()
	}
	if err := command.Start(); err != nil {
		return err
	}
	running, ended := context.WithCancel(ctx)
	silence := make(chan error)
	go func() {
		err := stall.WatchGroup(running, command.Process.Pid, g.options.silence)
		if err != nil {
			proc.KillGroup(command.Process.Pid)
		}
		silence <- err
	}()
	err := command.Wait()
	ended()
	if silent := <-silence; silent != nil && err != nil {
		return silent
	}
	return err
}

func advice(said string) string {
	for _, known := range []struct{ symptom, fix string }{
		{"Host key verification failed", "put the server's key under known_hosts in the Secret that source.git.secretName names"},
		{"Permission denied (", "put a key that the server accepts under identity in the Secret that source.git.secretName names"},
		{"Git credentials for", "the Secret that source.git.secretName names needs a username and password that may read LFS, and serves the source's own host only"},
		{"could not read Username", "set source.git.secretName to a Secret with username and password"},
		{"Authentication failed", "check username and password in the Secret that source.git.secretName names"},
		{"Authorization error", "check that the credential may read the repository's LFS objects"},
		{"from proxy", proxyAdvice},
		{"resolve proxy", proxyAdvice},
		{"CONNECT tunnel", proxyAdvice},
		{"error: 407", proxyAdvice},
		{"certificate", "put the server's CA under ca.crt in the Secret that source.git.secretName names"},
		{"failed to fetch some objects", "check that the LFS objects are pushed, and that the pod can reach their server"},
		{"submodule", "check that the submodule's pinned commit is pushed and that the credential can read it"},
		{"unrelated histories", "start the branch from the one that it is to be merged into"},
		{"not our ref", "check source.git.ref"},
	} {
		if strings.Contains(said, known.symptom) {
			return " (" + known.fix + ")"
		}
	}
	return " (check source.git.url)"
}
