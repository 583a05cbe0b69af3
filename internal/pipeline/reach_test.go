package pipeline_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/workspace"
)

func console() pipeline.Console {
	return pipeline.Console{Log: slog.New(slog.DiscardHandler), Redactor: &redact.Redactor{}}
}

// opened is a workspace with its work folder.
type opened struct {
	*pipeline.Pipeline
	t       *testing.T
	options pipeline.Options
	spec    pipeline.Spec
	dir     *workdir.Dir
}

// open takes --dir, if there is one.
func open(t *testing.T, settingsText, dir string) opened {
	t.Helper()
	settings, err := workspace.Parse([]byte(settingsText))
	testenv.Must(t, err)
	values, err := inputs.Resolve(t.Context(), settings, nil, nil)
	testenv.Must(t, err)
	p := opened{t: t, options: pipeline.Options{WorkDir: t.TempDir(), StopTimeout: time.Minute}}
	p.options.Installer.CacheDir, p.spec = t.TempDir(), pipeline.Spec{Settings: settings, Folder: source.Folder{Path: dir}, Values: values}
	p.Pipeline = pipeline.New(p.options, lifecycle.Name{Namespace: "team", Workspace: "net"})
	p.dir, err = p.Open("")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, errors.Join(p.Tidy("."), p.Close())) })
	return p
}

// fetch takes a workspace as far as it goes with no engine.
func (p opened) fetch() pipeline.Configuration {
	p.t.Helper()
	from, err := p.Resolve(p.t.Context(), p.spec)
	testenv.Must(p.t, err)
	config, err := p.Fetch(p.t.Context(), from, pipeline.Quiet())
	testenv.Must(p.t, err)
	return config
}

// monorepo has a root module in envs/prod, among others' files. Later changes win.
func monorepo(changes ...testenv.Files) testenv.Files {
	files := testenv.Files{
		"envs/prod/main.tf":   "variable \"file\" { default = \"a\" }\nmodule \"net\" {\n  source = \"../../modules/net\"\n}",
		"modules/net/main.tf": "", "envs/test/main.tf": `locals { a = file("../../shared/b.txt") }`,
		"shared/a.txt": "a", "shared/b.txt": "b", "vars/prod.tfvars": "",
	}
	for _, change := range changes {
		maps.Copy(files, change)
	}
	return files
}

func inRoot(text string) testenv.Files { return testenv.Files{"envs/prod/more.tf": text} }

func TestWhetherANewCommitConcernsAPlan(t *testing.T) {
	naming, byVariable := inRoot(`locals { a = file("../../shared/a.txt") }`), inRoot(`locals { a = file("../../shared/${var.file}.txt") }`)
	toA, toB := testenv.Files{"shared/a.txt": "edited"}, testenv.Files{"shared/b.txt": "edited"}
	for name, c := range map[string]struct {
		files, commit    testenv.Files
		source, settings string
		want             lifecycle.Relevance
	}{
		"none":                     {files: naming, want: lifecycle.Irrelevant},
		"to another root":          {commit: testenv.Files{"envs/test/main.tf": ""}, want: lifecycle.Irrelevant},
		"to its own README":        {commit: testenv.Files{"envs/prod/README.md": "new"}, want: lifecycle.Irrelevant},
		"a new file in the root":   {commit: inRoot(""), want: lifecycle.Relevant},
		"to a module":              {commit: testenv.Files{"modules/net/main.tf": "# edited"}, want: lifecycle.Relevant},
		"to a variable file":       {commit: testenv.Files{"vars/prod.tfvars": `file = "b"`}, want: lifecycle.Relevant},
		"to a file that is named":  {files: naming, commit: toA, want: lifecycle.Relevant},
		"to its neighbour":         {files: naming, commit: toB, want: lifecycle.Irrelevant},
		"named in the settings":    {files: byVariable, settings: "variables: [{name: file, value: b}]", commit: toB, want: lifecycle.Relevant},
		"named in TF_VAR":          {files: byVariable, settings: "env: [{name: TF_VAR_file, value: b}]", commit: toB, want: lifecycle.Relevant},
		"named in a flag":          {files: byVariable, settings: "env: [{name: TF_CLI_ARGS_plan, value: -var file=b}]", commit: toB, want: lifecycle.Relevant},
		"named in the environment": {settings: "env: [{name: TOOL_CONFIG, value: ../../shared/b.txt}]", commit: toB, want: lifecycle.Relevant},
		"to a flag's file":         {files: testenv.Files{"vars/a b.tfvars": ""}, settings: `env: [{name: TF_CLI_ARGS_plan, value: "-var-file='../../vars/a b.tfvars'"}]`, commit: testenv.Files{"vars/a b.tfvars": "#"}, want: lifecycle.Relevant},
		"to one that is watched":   {source: "watch: [shared/b.*]", commit: toB, want: lifecycle.Relevant},
		"to one that is not":       {source: "watch: [shared/b.*]", commit: toA, want: lifecycle.Irrelevant},
		"to one that may be read":  {files: inRoot(`data "external" "a" {}`), commit: toB, want: lifecycle.InDoubt},
		"to any, under AnyCommit":  {source: "trigger: AnyCommit", commit: toB, want: lifecycle.InDoubt},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repository := testenv.NewRepository(t, t.TempDir())
			repository.Commit(monorepo(c.files))
			p := open(t, fmt.Sprintf("source: {path: envs/prod, git: {url: %q}, %s}\nvariableFiles: [../../vars/prod.tfvars]\n%s", repository.Dir, c.source, c.settings), "")
			config := p.fetch()
			if c.commit != nil {
				repository.Commit(c.commit)
			}
			got, err := config.Newer(t.Context())
			testenv.Must(t, err)
			testenv.Equal(t, "the relevance", got, c.want)
			was, is := config.Inputs, p.fetch().Inputs
			testenv.Equal(t, "that a waiting plan is stale", was.Digest+was.Reach != is.Digest+is.Reach, c.want == lifecycle.Relevant)
		})
	}
}
