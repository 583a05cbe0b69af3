package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/workspace"
)

var quiet = slog.New(slog.DiscardHandler)

func script(t *testing.T, body string) string {
	path := filepath.Join(t.TempDir(), "engine")
	testenv.Must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700))
	return path
}

func installerFor(t *testing.T, mirror *testenv.Mirror) runner.Installer {
	t.Setenv("PATH", "")
	from := runner.Mirror{URL: mirror.URL, Key: mirror.Key}
	return runner.Installer{CacheDir: t.TempDir(), Terraform: from, OpenTofu: from, Terragrunt: from}
}

func TestAnUnverifiedDownloadNeverRunsAndLeavesNothing(t *testing.T) {
	for _, engine := range []testenv.Engine{testenv.Terraform, testenv.OpenTofu, testenv.Terragrunt} {
		for flaw, message := range map[testenv.Flaw]string{
			testenv.BadDigest: "does not match its signed checksum", testenv.BadSignature: "signature", testenv.ExpiredKey: "expired",
			testenv.CutDownload: "cut short", "the maker's key": "sign",
		} {
			t.Run(fmt.Sprint(engine, " ", flaw), func(t *testing.T) {
				ran := filepath.Join(t.TempDir(), "ran")
				mirror := testenv.NewMirror(t, engine, script(t, ": > "+ran), flaw)
				if flaw == "the maker's key" {
					mirror.Key = ""
				}
				installer := installerFor(t, mirror)
				var err error
				if engine == testenv.Terragrunt {
					_, err = installer.InstallTerragrunt(t.Context(), quiet, engine.Version)
				} else {
					_, err = installer.Install(t.Context(), quiet, workspace.EngineName(engine.Name), engine.Version)
				}
				testenv.Contains(t, fmt.Sprint(err), message, "-mirror")
				testenv.Equal(t, "that it ran", exists(ran), false)
				left, _ := filepath.Glob(filepath.Join(installer.CacheDir, "engines", engine.Program, "*", "*"))
				testenv.Equal(t, "what is left in the cache", fmt.Sprint(left), "[]")
			})
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestAMirrorThatServesAnotherVersionIsRefused(t *testing.T) {
	mirror := testenv.NewMirror(t, testenv.Terraform, script(t, `echo '{"terraform_version": "1.2.3"}'`), testenv.Sound)
	_, err := installerFor(t, mirror).Install(t.Context(), quiet, workspace.Terraform, "")
	testenv.Contains(t, fmt.Sprint(err), "served version 1.2.3")
}

func TestInstallersThatShareACacheDownloadOnce(t *testing.T) {
	testenv.NeedsTools(t)
	mirror := testenv.NewMirror(t, testenv.OpenTofu, testenv.OpenTofu.Path(), testenv.Sound)
	installer := installerFor(t, mirror)
	var installing sync.WaitGroup
	for range 4 {
		installing.Go(func() {
			if engine, err := installer.Install(t.Context(), quiet, workspace.OpenTofu, ">= 1.6"); err != nil || engine.Version != "1.11.5" {
				t.Errorf("got %v and %v", engine, err)
			}
		})
	}
	installing.Wait()
	testenv.Equal(t, "the downloads", mirror.Downloads.Load(), 1)
}

func TestAnEngineThatIsTooOldIsRefusedByName(t *testing.T) {
	for constraint, name := range map[string]workspace.EngineName{"0.13.7": workspace.Terraform, "~> 0.12.0": workspace.Terraform, "< 1.6": workspace.OpenTofu} {
		if _, err := (runner.Installer{}).Install(t.Context(), quiet, name, constraint); !errors.Is(err, runner.ErrUnsupported) {
			t.Errorf("%s %s gave %v", name, constraint, err)
		}
	}
}

// standIn runs a script in the engine's place, for the ways in which a real one rarely ends.
func standIn(t *testing.T, body string) (*runner.Runner, string) {
	dir := t.TempDir()
	r, err := runner.New(runner.Config{
		Engine: runner.Engine{Name: workspace.Terraform, Version: "1.9.8", Path: script(t, body)}, Dir: dir, ScratchDir: t.TempDir(),
		Workspace: "default", Env: []string{"PATH=" + os.Getenv("PATH")}, StopTimeout: 200 * time.Millisecond, Log: quiet,
	})
	testenv.Must(t, err)
	return r, dir
}

func endingOf(t *testing.T, err error) runner.Ending {
	t.Helper()
	failure, fromEngine := errors.AsType[*runner.Error](err)
	if !fromEngine {
		t.Fatalf("got %v, want a runner.Error", err)
	}
	return failure.Ending
}

func TestAChildThatHoldsTheOutputOpenIsKilledWithTheGroup(t *testing.T) {
	r, dir := standIn(t, "trap '' TERM; sleep 1000 & echo $! > partial; mv partial sleeper")
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- r.Apply(ctx, runner.ApplyOptions{}) }()
	testenv.Await(t, "the sleeper", func() bool { return exists(filepath.Join(dir, "sleeper")) })
	cancel()
	testenv.Equal(t, "the ending", endingOf(t, <-ended), runner.Killed)
	pid, err := os.ReadFile(filepath.Join(dir, "sleeper"))
	testenv.Must(t, err)
	testenv.Await(t, "the sleeper's end", func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestExitStatus2WithNoPlanIsNotChanges(t *testing.T) {
	r, _ := standIn(t, "exit 2")
	_, err := r.Plan(t.Context(), false)
	testenv.Equal(t, "the ending", endingOf(t, err), runner.Crashed)
}

// terraform-exec, left to itself, returns errors that panic and leaves zombies.
func TestAStopDuringTheStartIsAPlainError(t *testing.T) {
	r, _ := standIn(t, "exec sleep 1000")
	for microseconds := 0; microseconds < 3000; microseconds += 100 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(microseconds)*time.Microsecond)
		_, err := r.Plan(ctx, false)
		cancel()
		testenv.Equal(t, "that "+err.Error()+" has its cause", errors.Is(err, context.DeadlineExceeded), true)
	}
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		testenv.Equal(t, "the children left", string(children), "")
	}
}
