package state_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/statestore"
	"github.com/tfagent/tfagent/workspace"
)

const stored = `{"version": 4, "terraform_version": "1.5.7", "serial": 7, "lineage": "one",
	"outputs": {"password": {"value": "canary-4711", "type": "string", "sensitive": true}}, "resources": []}`

var inSecrets = lifecycle.Location{Address: lifecycle.Address{Namespace: "team", Workspace: "default", Suffix: "net"}}

// readOnlyOn opens a state whose Secret holds these bytes, or is absent. Any call but a read of a Secret fails the test.
func readOnlyOn(t *testing.T, data []byte) state.Backend {
	connection, err := statestore.Connect(&rest.Config{Host: testenv.ServeHTTP(t, func(response http.ResponseWriter, request *http.Request) {
		folder, name := path.Split(request.URL.Path)
		if request.Method != http.MethodGet || folder != "/api/v1/namespaces/team/secrets/" {
			t.Errorf("a read-only state called %s %s", request.Method, request.URL.Path)
		}
		if data == nil || name != inSecrets.SecretName() {
			http.NotFound(response, request)
			return
		}
		response.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(response).Encode(corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"},
			Data: map[string][]byte{"tfstate": data},
		})
	})})
	testenv.Must(t, err)
	return state.OpenReadOnly(inSecrets, connection.Store(statestore.Options{
		Address: statestore.Address(inSecrets.Address), Owner: statestore.Owner{Namespace: "team", Name: "net"},
	}))
}

// withoutEngine is a prepared folder whose engine fails if it is started.
func withoutEngine(t *testing.T) pipeline.Prepared {
	prepared := pipeline.Prepared{Console: console(), Engine: runner.Engine{Name: workspace.Terraform, Version: "1.9.8", Path: filepath.Join(t.TempDir(), "absent")}}
	var err error
	prepared.Runner, err = runner.New(runner.Config{
		Engine: prepared.Engine, Dir: t.TempDir(), ScratchDir: t.TempDir(), Workspace: "default", LocalState: true, Log: prepared.Console.Log,
	})
	testenv.Must(t, err)
	return prepared
}

// attach takes the steps of a run up to its plan.
func attach(t *testing.T, backend state.Backend, prepared pipeline.Prepared) state.Reading {
	_, _, err := backend.Load(t.Context())
	testenv.Must(t, err)
	_, err = backend.Accept(t.Context(), lifecycle.StateMark{})
	testenv.Must(t, err)
	reading, err := backend.Attach(t.Context(), prepared)
	testenv.Must(t, err)
	return reading
}

func describe(s lifecycle.State) string { return fmt.Sprintln(s.Exists, s.Lineage, s.Serial) }

func TestAReadOnlyStateReachesTheEngineWithItsSecretsKnown(t *testing.T) {
	prepared := withoutEngine(t)
	reading := attach(t, readOnlyOn(t, gz.Compress([]byte(stored))[0]), prepared)
	testenv.Equal(t, "the state", describe(reading.State), "true one 7\n")
	file, err := os.ReadFile(prepared.Runner.StatePath())
	testenv.Must(t, err)
	testenv.Equal(t, "the engine's file", string(file), stored)
	testenv.Equal(t, "a line of a log", prepared.Console.Redactor.Text("it is canary-4711"), "it is [redacted]")
}

func TestAnAbsentStateIsSeededForTheEngineAndNotStored(t *testing.T) {
	prepared := withoutEngine(t)
	testenv.Equal(t, "that it exists", attach(t, readOnlyOn(t, nil), prepared).State.Exists, false)
	file, err := os.ReadFile(prepared.Runner.StatePath())
	testenv.Must(t, err)
	header, err := tfstate.ParseHeader(file)
	testenv.Must(t, err)
	testenv.Equal(t, "that the engine's file is an empty state", header.Empty, true)
}

func TestADamagedStateIsNotTakenForAnAbsentOne(t *testing.T) {
	found, _, err := readOnlyOn(t, gz.Compress([]byte(stored))[0][:40]).Load(t.Context())
	testenv.Must(t, err)
	testenv.Contains(t, found.Damage, inSecrets.SecretName())
}

func TestNothingIsAppliedToAReadOnlyState(t *testing.T) {
	backend, prepared := readOnlyOn(t, nil), withoutEngine(t)
	attach(t, backend, prepared)
	_, fenced := backend.Fence(t.Context(), prepared)
	_, reread := backend.Reread(t.Context(), prepared)
	for _, err := range []error{fenced, backend.Track(prepared, func(func()) { t.Error("the engine was started") }), reread} {
		if !errors.Is(err, state.ErrReadOnly) {
			t.Errorf("got %v, want ErrReadOnly", err)
		}
	}
}

func TestAConfiguredStateIsPlannedWithNoLockAndNoWrite(t *testing.T) {
	testenv.NeedsTools(t)
	t.Setenv("CHECKPOINT_DISABLE", "1")
	for _, engine := range []testenv.Engine{testenv.Terraform, testenv.OpenTofu} {
		address := testenv.ServeHTTP(t, func(response http.ResponseWriter, request *http.Request) {
			if request.Method != http.MethodGet {
				t.Errorf("%s sent %s to the backend", engine, request.Method)
			}
			_, _ = fmt.Fprint(response, stored)
		})
		p, config := fetched(t, testenv.Files{"main.tf": fmt.Sprintf(
			"terraform {\n backend \"http\" {\n address = %q\n lock_address = %[1]q\n unlock_address = %[1]q\n}\n}\nresource \"terraform_data\" \"a\" {}", address)})
		location := lifecycle.Location{Backend: "http", Workspace: "default"}
		prepared, err := p.Prepare(t.Context(), config, pipeline.Preparation{
			Engine: runner.Engine{Name: workspace.EngineName(engine.Name), Version: engine.Version, Path: engine.Path()}, Location: location, Console: console(),
		})
		testenv.Must(t, err)
		backend := state.OpenReadOnly(location, nil)
		testenv.Equal(t, "the state", describe(attach(t, backend, prepared).State), "true one 7\n")
		testenv.Equal(t, "that its secret is known", prepared.Console.Redactor.Knows("canary-4711"), true)
		plan, err := prepared.Plan(t.Context(), backend, pipeline.Operation{})
		testenv.Must(t, err)
		testenv.Contains(t, plan.Text, "terraform_data.a will be created", "- password")
	}
}
