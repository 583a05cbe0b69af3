package pipeline_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/workspace"
)

// leftAlone is a state that stays wherever the engine keeps it.
type leftAlone struct{ readOnly bool }

func (s leftAlone) ReadOnly() bool { return s.readOnly }

func (leftAlone) Track(_ pipeline.Prepared, apply func(exited func())) error {
	apply(nil)
	return nil
}

func onEngines(t *testing.T, test func(*testing.T, testenv.Engine)) {
	testenv.NeedsTools(t)
	t.Parallel()
	for _, engine := range []testenv.Engine{testenv.Terraform, testenv.OpenTofu} {
		t.Run(engine.String(), func(t *testing.T) {
			t.Parallel()
			test(t, engine)
		})
	}
}

func prepare(t *testing.T, engine testenv.Engine, location lifecycle.Location, mainTF string) pipeline.Prepared {
	cliConfig, err := testenv.CLIConfig(t.TempDir())
	testenv.Must(t, err)
	settings := fmt.Sprintf("engine: {name: %s}\nenv: [{name: TF_CLI_CONFIG_FILE, value: %q}, {name: CHECKPOINT_DISABLE, value: 1}]", engine.Name, cliConfig)
	p := open(t, settings, testenv.Files{"main.tf": mainTF}.WriteTo(t, t.TempDir()))
	prepared, err := p.Prepare(t.Context(), p.fetch(), pipeline.Preparation{
		Engine: runner.Engine{Name: workspace.EngineName(engine.Name), Version: engine.Version, Path: engine.Path()}, Location: location, Console: console(),
	})
	testenv.Must(t, err)
	return prepared
}

// carryOut plans and applies an operation. It returns the plan's actions, and the IDs in the state afterwards.
func carryOut(t *testing.T, prepared pipeline.Prepared, operation pipeline.Operation) (actions string, ids map[string]string) {
	t.Helper()
	plan, err := prepared.Plan(t.Context(), leftAlone{}, operation)
	testenv.Must(t, err)
	testenv.Equal(t, "that there is something to apply", plan.HasChanges, true)
	plan, err = prepared.Inspect(t.Context(), plan)
	testenv.Must(t, err)
	for _, resource := range plan.Summary.Resources {
		actions += resource.Action + " " + resource.Address + ";"
	}
	testenv.Equal(t, "the result", prepared.Apply(t.Context(), leftAlone{}, &pipeline.Progress{}), pipeline.Result{Orderly: true})
	data, err := os.ReadFile(prepared.Runner.StatePath())
	testenv.Must(t, err)
	content, err := tfstate.Parse(data)
	testenv.Must(t, err)
	return actions, content.IDs()
}

func TestAnOperationTouchesOnlyWhatItNames(t *testing.T) {
	const a, b, c = `terraform_data.x["a"]`, `terraform_data.x["b b"]`, `terraform_data.x["c"]`
	onEngines(t, func(t *testing.T, engine testenv.Engine) {
		prepared := prepare(t, engine, lifecycle.Location{}, `resource "terraform_data" "x" { for_each = toset(["a", "b b", "c"]) }`)
		var before map[string]string
		for _, step := range []struct {
			operation pipeline.Operation
			actions   string
			left      []string
		}{
			{pipeline.Operation{Targets: []string{a, b}}, "create " + a + ";create " + b + ";", []string{a, b}},
			{pipeline.Operation{Replace: []string{b}}, "replace " + b + ";create " + c + ";", []string{a, b, c}},
			{pipeline.Operation{Destroy: true, Targets: []string{b}}, "delete " + b + ";", []string{a, c}},
			{pipeline.Operation{Destroy: true}, "delete " + a + ";delete " + c + ";", nil},
		} {
			actions, ids := carryOut(t, prepared, step.operation)
			testenv.Equal(t, "the plan", actions, step.actions)
			testenv.Equal(t, "what is left", fmt.Sprint(slices.Sorted(maps.Keys(ids))), fmt.Sprint(step.left))
			for address, id := range ids {
				if was, existed := before[address]; existed {
					testenv.Equal(t, "that "+address+" is new", id != was, slices.Contains(step.operation.Replace, address))
				}
			}
			before = ids
		}
		plan, err := prepared.Plan(t.Context(), leftAlone{}, pipeline.Operation{Destroy: true})
		testenv.Must(t, err)
		testenv.Equal(t, "that a second destroy has changes", plan.HasChanges, false)
	})
}

func TestARefreshRecordsDriftAndRepairsNothing(t *testing.T) {
	onEngines(t, func(t *testing.T, engine testenv.Engine) {
		made := filepath.Join(t.TempDir(), "made")
		prepared := prepare(t, engine, lifecycle.Location{}, fmt.Sprintf("resource \"local_file\" \"a\" {\n filename = %q\n content = \"a\"\n}", made))
		carryOut(t, prepared, pipeline.Operation{})
		testenv.Must(t, os.Remove(made))
		actions, ids := carryOut(t, prepared, pipeline.Operation{RefreshOnly: true})
		testenv.Equal(t, "the plan", actions, "refresh local_file.a;")
		testenv.Equal(t, "the resources in the state", len(ids), 0)
		_, err := os.Stat(made)
		testenv.Equal(t, "that the file is still gone", os.IsNotExist(err), true)
	})
}

func TestOnlyAPlanOnAReadOnlyStateGetsPastAnothersLock(t *testing.T) {
	onEngines(t, func(t *testing.T, engine testenv.Engine) {
		backend := testenv.ServeHTTP(t, func(response http.ResponseWriter, request *http.Request) {
			if request.Method == http.MethodGet {
				_, _ = response.Write([]byte(`{"version": 4, "serial": 1, "lineage": "one", "resources": []}`))
			} else {
				http.Error(response, `{"ID": "another"}`, http.StatusLocked)
			}
		})
		prepared := prepare(t, engine, lifecycle.Location{Backend: "http", Workspace: "default"}, fmt.Sprintf(
			"terraform {\n backend \"http\" {\n address = %q\n lock_address = %[1]q\n}\n}\nresource \"terraform_data\" \"a\" {}", backend))
		_, err := prepared.Plan(t.Context(), leftAlone{}, pipeline.Operation{})
		testenv.Contains(t, fmt.Sprint(err), "Error acquiring the state lock")
		plan, err := prepared.Plan(t.Context(), leftAlone{readOnly: true}, pipeline.Operation{})
		testenv.Must(t, err)
		testenv.Equal(t, "the changes", plan.Summary.Counts.String(), "+1 ~0 -0")
		result := prepared.Apply(t.Context(), leftAlone{}, &pipeline.Progress{})
		testenv.Equal(t, fmt.Sprint("that the apply was locked out, with ", result.Err), result.Locked, true)
	})
}
