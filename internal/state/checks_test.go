package state_test

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/workspace"
)

func TestAManagedStateIsWarnedOfAtHalfItsLimit(t *testing.T) {
	const mebibyte = 1 << 20
	for _, c := range []struct {
		state           lifecycle.State
		large, tooLarge bool
	}{
		{state: lifecycle.State{StoredSize: 32 * mebibyte, Size: 256 * mebibyte}},
		{state: lifecycle.State{StoredSize: 32*mebibyte + 1}, large: true},
		{state: lifecycle.State{StoredSize: 64 * mebibyte, Size: 512 * mebibyte}, large: true},
		{state: lifecycle.State{StoredSize: 64*mebibyte + 1}, large: true, tooLarge: true},
		{state: lifecycle.State{Size: 512*mebibyte + 1}, large: true, tooLarge: true},
		{state: lifecycle.State{Size: 600 * mebibyte, Location: lifecycle.Location{Backend: "s3"}}},
	} {
		testenv.Equal(t, fmt.Sprintf("%+v", c.state), fmt.Sprint(state.Large(c.state), state.TooLarge(c.state)), fmt.Sprint(c.large, c.tooLarge))
	}
}

func TestAnApplyNeedsRoomForSeveralCopiesOfItsState(t *testing.T) {
	dir, err := workdir.Open(t.TempDir(), "team", "net", "record")
	testenv.Must(t, err)
	defer dir.Close()
	testenv.Must(t, state.CheckRoom(dir, lifecycle.State{Size: 1000}))
	free, err := dir.Free()
	testenv.Must(t, err)
	err = state.CheckRoom(dir, lifecycle.State{Size: int(free / 2)})
	testenv.Equal(t, "the reason", reasonOf(err), lifecycle.DiskFull)
	testenv.Contains(t, err.Error(), "nothing was applied", "--work-dir")
}

func console() pipeline.Console {
	return pipeline.Console{Log: slog.New(slog.DiscardHandler), Redactor: &redact.Redactor{}}
}

func fetched(t *testing.T, files testenv.Files) (*pipeline.Pipeline, pipeline.Configuration) {
	settings, err := workspace.Parse([]byte(files[workspace.FileName]))
	testenv.Must(t, err)
	p, remove, err := pipeline.Scratch(pipeline.Options{WorkDir: t.TempDir()}, net)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, remove()) })
	from, err := p.Resolve(t.Context(), pipeline.Spec{Settings: settings, Folder: source.Folder{Path: files.WriteTo(t, t.TempDir())}})
	testenv.Must(t, err)
	config, err := p.Fetch(t.Context(), from, pipeline.Quiet())
	testenv.Must(t, err)
	return p, config
}

func TestAStateFileInTheSourceStopsOnlyAFirstRun(t *testing.T) {
	for stray, files := range map[string]testenv.Files{
		"terraform.tfstate":                          {"main.tf": ""},
		"terraform.tfstate.d/prod/terraform.tfstate": {"main.tf": "", workspace.FileName: "state: {workspace: prod}"},
		"kept/here.json":                             {"main.tf": "terraform {\n backend \"local\" { path = \"kept/here.json\" }\n}"},
	} {
		files[stray] = ""
		_, config := fetched(t, files)
		testenv.Must(t, state.CheckStray(config, lifecycle.State{}, net)) // an empty file holds nothing

		files[stray] = stored
		_, config = fetched(t, files)
		testenv.Must(t, state.CheckStray(config, lifecycle.State{Exists: true}, net))
		err := state.CheckStray(config, lifecycle.State{}, net)
		testenv.Equal(t, "the reason", reasonOf(err), lifecycle.InvalidSpec)
		testenv.Contains(t, err.Error(), "created twice", "`tfagent state push net "+stray+" -n team`")
	}
}
