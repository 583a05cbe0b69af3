package e2e

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

var (
	cluster *testenv.Cluster
	// suiteDir holds what all tests share: the binary, the trial provider and the engines' configuration.
	suiteDir, binary, cliConfig string
	// missedTargets counts those of the benchmarks.
	missedTargets int
)

func TestMain(m *testing.M) {
	status, err := runSuite(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func runSuite(m *testing.M) (status int, err error) {
	if suiteDir, err = os.MkdirTemp("", "tfagent-e2e"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(suiteDir)
	built := make(chan error)
	go func() { built <- build() }()
	if cluster, err = testenv.StartCluster(); err == nil {
		defer cluster.Stop()
	}
	if err = errors.Join(err, <-built); err != nil {
		return 0, err
	}
	if status = m.Run(); missedTargets > 0 {
		err = fmt.Errorf("missed targets: %d", missedTargets)
	}
	races, _ := filepath.Glob(filepath.Join(suiteDir, "race.*"))
	for _, path := range races {
		report, _ := os.ReadFile(path)
		err = errors.Join(err, fmt.Errorf("the agent has a data race:\n%s", report))
	}
	return status, err
}

// build makes the binary with the race detector if the tests have it, and else as it is shipped.
func build() (err error) {
	binary = filepath.Join(suiteDir, "bin", "tfagent")
	flags, cgo := []string{"-trimpath", "-ldflags=-s -w"}, "CGO_ENABLED=0"
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags, cgo = []string{"-race"}, "CGO_ENABLED=1"
	}
	providers := filepath.Join(suiteDir, "providers")
	provider := filepath.Join(providers, "example.com/tests/trial/1.0.0", runtime.GOOS+"_"+runtime.GOARCH, "terraform-provider-trial_v1.0.0")
	agent := exec.Command("go", slices.Concat([]string{"build", "-o", binary}, flags, []string{"../cmd/agent"})...)
	agent.Env = append(os.Environ(), cgo)
	trial := exec.Command("go", "build", "-C", "provider", "-ldflags=-s -w", "-o", provider, ".")
	trial.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false") // as the linter and the real-pod suite compile it
	for _, command := range []*exec.Cmd{agent, trial} {
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", command, err, output)
		}
	}
	cliConfig, err = testenv.CLIConfig(suiteDir, providers)
	return err
}

// onEngines runs a test for each engine, in a world where that engine is on PATH.
func onEngines(t *testing.T, engines []testenv.Engine, test func(*testing.T, *world)) {
	t.Parallel()
	for _, engine := range engines {
		t.Run(engine.String(), func(t *testing.T) {
			t.Parallel()
			test(t, newWorldWith(t, engine))
		})
	}
}

var (
	bothEngines = []testenv.Engine{testenv.Terraform, testenv.OpenTofu}
	allEngines  = []testenv.Engine{testenv.Terraform, testenv.OpenTofu, testenv.Terraform1_9, testenv.Terraform1_5}
)
