package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/system/cache"
	"github.com/tfagent/tfagent/internal/testenv"
)

// packedMirror serves the trial provider as an archive, which an engine unpacks as it does a download.
type packedMirror struct {
	t                       *testing.T
	dir, archive, cache, zh string
}

func (w *world) withPackedMirror() (*world, packedMirror) {
	m := packedMirror{t: w.t, dir: w.t.TempDir(), cache: w.t.TempDir()}
	platform := runtime.GOOS + "_" + runtime.GOARCH
	var packed bytes.Buffer
	writer, header := zip.NewWriter(&packed), &zip.FileHeader{Name: "terraform-provider-trial_v1.0.0"}
	header.SetMode(0o755)
	file, err := writer.CreateHeader(header)
	testenv.Must(w.t, err)
	_, err = file.Write([]byte(read(w.t, filepath.Join(suiteDir, "providers/example.com/tests/trial/1.0.0", platform, header.Name))))
	testenv.Must(w.t, errors.Join(err, writer.Close()))
	name := "example.com/tests/trial/terraform-provider-trial_1.0.0_" + platform + ".zip"
	m.archive, m.zh = filepath.Join(files{name: packed.String()}.WriteTo(w.t, m.dir), name), fmt.Sprintf("zh:%x", sha256.Sum256(packed.Bytes()))
	config, err := testenv.CLIConfig(w.t.TempDir(), m.dir)
	testenv.Must(w.t, err)
	return w.with("TF_CLI_CONFIG_FILE="+config, "TFAGENT_CACHE_DIR="+m.cache), m
}

func (m packedMirror) stored() []string {
	programs, err := filepath.Glob(filepath.Join(m.cache, "providers", "*", "package", "terraform-provider-*"))
	testenv.Must(m.t, err)
	return programs
}

func lockFile(hashes string) files {
	return files{".terraform.lock.hcl": fmt.Sprintf("provider \"example.com/tests/trial\" {\r\n  version = \"1.0.0\"\r\n  hashes = [%s]\r\n}\r\n", hashes)}
}

const otherPlatform = `"h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="`

func TestEightRunsWithNoLockFileShareOneCopyOfAProvider(t *testing.T) {
	w, mirror := newWorld(t).withPackedMirror()
	lift, work := w.order("hold-plan-w0x"), t.TempDir()
	fleet := []*world{w.enlist("w0x", automatic, things("w0x"))}
	w.serveFleet("--concurrency=8", "--work-dir", work)
	w.awaitHeld("plan-w0x")
	before, err := os.Stat(mirror.stored()[0])
	testenv.Must(t, err)
	for i := 1; i < 8; i++ {
		fleet = append(fleet, w.enlist(fmt.Sprintf("w%dx", i), automatic, things(fmt.Sprintf("w%dx", i))))
	}
	for _, each := range fleet[1:] {
		each.awaitRun(1)
		each.wantStatus(lifecycle.InSync, lifecycle.Applied)
	}
	lift()
	fleet[0].awaitApplied()
	after, err := os.Stat(mirror.stored()[0])
	testenv.Must(t, err)
	testenv.Equal(t, "the stored copies", len(mirror.stored()), 1)
	testenv.Equal(t, "that the copy was left alone", os.SameFile(before, after) && before.ModTime().Equal(after.ModTime()), true)
	testenv.Equal(t, "that the work folders hold no copy", cache.Size(work) < after.Size(), true)

	// A warm workspace notices that its provider was cut short.
	testenv.Must(t, os.Truncate(mirror.stored()[0], 1000))
	testenv.Equal(t, "the reason", fleet[1].ask("run", "1").Reason, lifecycle.NoChanges)
	testenv.Equal(t, "the stored size", cache.Size(filepath.Dir(mirror.stored()[0])), after.Size())
}

func TestLockFilesAreCheckedAgainstAWarmCache(t *testing.T) {
	onEngines(t, bothEngines, func(t *testing.T, w *world) {
		w, mirror := w.withPackedMirror()
		w.put(never, things("a"), lockFile(fmt.Sprintf("%s, %q", otherPlatform, mirror.zh)))
		testenv.Contains(t, w.run(0), "Installed example.com/tests/trial")
		w.put(never, things("a")+"terraform {}", lockFile(fmt.Sprintf("%s, %q", otherPlatform, mirror.zh))) // which takes an init
		testenv.Contains(t, w.newPod().run(0), "Using previously-installed example.com/tests/trial")

		w.put(never, things("a"), lockFile(otherPlatform))
		w.newPod().run(1)
		w.wantStatus(lifecycle.Failed, lifecycle.InitFailed, "providers lock -platform="+runtime.GOOS+"_"+runtime.GOARCH)
		testenv.Equal(t, "the stored copies", len(mirror.stored()), 1)
	})
}

func TestTheCacheAndTheWorkFoldersStayUnderTheLimit(t *testing.T) {
	w, mirror := newWorld(t).withPackedMirror()
	repository := testenv.NewRepository(t, filepath.Join(t.TempDir(), "infra"))
	repository.Commit(files{"main.tf": things("a"), "bulk": strings.Repeat("x", 200_000)})
	w = w.enlist("net", fmt.Sprintf("%ssource: {git: {url: %q}}", automatic, repository.Dir), "")
	work := t.TempDir()
	w.serveFleet("--cache-limit=100Ki", "--work-dir", work)
	w.awaitApplied()
	testenv.Await(t, "the disk to be cleared", func() bool { return cache.Size(mirror.cache)+cache.Size(work) < 100<<10 })
	testenv.Equal(t, "the reason", w.ask("run", "1").Reason, lifecycle.NoChanges)
}
