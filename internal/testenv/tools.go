// Package testenv starts the real parts that tests, benchmarks and the demo run against: etcd and
// kube-apiserver, a proxy that injects faults, a signed engine mirror and git servers. All listen
// on loopback. hack/tools.sh provides the programs.
package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Root is the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(filepath.Dir(filepath.Dir(file)))
}

// Tool is the path of something that hack/tools.sh installs. Under -short it panics, so that a test
// which forgets NeedsTools fails even where the tools are installed.
func Tool(path ...string) string {
	if short() {
		panic("this test uses .tools/" + filepath.Join(path...) + ": start it with testenv.NeedsTools(t)")
	}
	return filepath.Join(append([]string{Root(), ".tools"}, path...)...)
}

// Engine is one of the pinned engines.
type Engine struct{ Name, Program, Version string }

// The pinned engines.
var (
	Terraform    = Engine{"Terraform", "terraform", "1.15.5"}
	Terraform1_9 = Engine{"Terraform", "terraform", "1.9.8"}
	Terraform1_5 = Engine{"Terraform", "terraform", "1.5.7"}
	OpenTofu     = Engine{"OpenTofu", "tofu", "1.11.5"}
	Terragrunt   = Engine{"Terragrunt", "terragrunt", "1.0.6"}
)

func (e Engine) String() string { return e.Program + "-" + e.Version }

// Dir holds the engine's program and nothing else.
func (e Engine) Dir() string { return Tool("engines", e.String()) }

// Path is the engine's program.
func (e Engine) Path() string { return filepath.Join(e.Dir(), e.Program) }

// CLIConfig writes an engine configuration that takes providers only from the pinned ones and from
// further folders, and returns its path.
func CLIConfig(dir string, mirrors ...string) (string, error) {
	text := "provider_installation {\n"
	for _, mirror := range append(mirrors, Tool("providers")) {
		text += fmt.Sprintf("  filesystem_mirror {\n    path = %q\n  }\n", mirror)
	}
	path := filepath.Join(dir, "engine.tfrc")
	return path, os.WriteFile(path, []byte(text+"}\n"), 0o600)
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Patience is how long any condition may take. It is generous, since it only ends tests that fail.
const Patience = 90 * time.Second

// Await waits until holds is true.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(Patience); !holds(); <-ticker.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Files are contents by relative path.
type Files map[string]string

// WriteTo writes the files into dir, and returns dir.
func (f Files) WriteTo(t testing.TB, dir string) string {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(dir, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

// Contains fails the test unless text holds every fragment.
func Contains(t testing.TB, text string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			t.Fatalf("%q is missing from:\n%s", fragment, text)
		}
	}
}

// Lacks fails the test if text holds any fragment.
func Lacks(t testing.TB, text string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if strings.Contains(text, fragment) {
			t.Fatalf("%q should not be in:\n%s", fragment, text)
		}
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}
