package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/testenv"
)

var (
	paritySeed  = flag.Uint64("parity-seed", 1, "the seed by which the parity suite picks the ways to run its rows")
	parityShare = flag.Int("parity-share", 25, "the percentage of the parity suite's rows to run, besides those that have found a fault")
	parityAll   = flag.Bool("parity-all", false, "run each row of the parity suite in every way")
)

// parityRow is a configuration and some edits of it. After each, tfagent must have planned, stored
// and reported what the bare engine does in a fresh clone with the last state.
type parityRow struct {
	name string
	// steps are the versions of main.tf, in the short form that hcl expands.
	steps []string
	// files are committed with the step of their index. A text that starts with -> is a link.
	files []files
	// modules are the versions of a module in another repository, whose URL stands for MODULES. It is
	// also the archive at ARCHIVE, and version 1.<step>.0 of modules.invalid/tests/m/trial in a registry.
	modules []string
	// reruns is how many runs follow with no edit.
	reruns int
	// variables are JSON values.
	variables     map[string]string
	variableFiles []string
	env           []string
	// root and workspace default to "." and "default".
	root, workspace string
	// unit is set if root is a Terragrunt unit, which is then compared with bare Terragrunt.
	unit bool
	// engines are those of the steps in turn, if the row is about a change of engine.
	engines []testenv.Engine
	// only is set if one engine lacks the feature.
	only testenv.Engine
	// fails is the error of the last step, and warns its warning. A row without them must succeed.
	fails, warns string
	// showsIn is set for a row that has found a fault, to the way in which it did. That is always run.
	showsIn *way
	// partial is set if its flags limit each plan, so that it never earns InSync.
	partial bool
}

// way is how tfagent is run: by one server or by a fresh pod each time, and with or without an approval,
// which a fresh pod applies.
type way struct{ warm, approved bool }

var (
	cold, coldApproved = &way{}, &way{approved: true}
	warm, warmApproved = &way{warm: true}, &way{warm: true, approved: true}
)

func (w way) String() string {
	return map[bool]string{true: "warm", false: "cold"}[w.warm] + map[bool]string{true: " approved", false: " automatic"}[w.approved]
}

// hcl lets a row be one line. In it "; " ends a line, and so does a brace with a space on its inner side.
var hcl = strings.NewReplacer("; ", "\n", "{ ", "{\n", " }", "\n}").Replace

func TestParityWithTheBareEngine(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*paritySeed, 0))
	for _, row := range slices.Concat(blockRows, lifecycleRows, variableRows, moduleRows, fileRows, flagRows, errorRows, unitRows) {
		engines, ways := bothEngines, []*way{cold, coldApproved, warm, warmApproved}
		if row.only.Name != "" {
			engines = []testenv.Engine{row.only}
		} else if row.engines != nil {
			engines = row.engines[:1]
		}
		if !*parityAll {
			engines, ways = engines[random.IntN(len(engines)):][:1], []*way{cmp.Or(row.showsIn, ways[random.IntN(len(ways))])}
			if random.IntN(100) >= *parityShare && row.showsIn == nil {
				continue
			}
		}
		for _, engine := range engines {
			for _, how := range ways {
				t.Run(fmt.Sprintf("%s/%s/%s", row.name, engine.Name, how), func(t *testing.T) {
					t.Parallel()
					newComparison(t, row, engine, *how).check()
				})
			}
		}
	}
}

// comparison is one row, on one engine, run in one way.
type comparison struct {
	row             parityRow
	way             way
	world           *world
	source, modules testenv.Repository
	// web is the URL of the module's archive and registry.
	web    string
	server *process
	// bareState is what the bare engine has left.
	bareState []byte
}

// result is what came of a step, in the parts that must be equal.
type result struct{ plan, state, output string }

func newComparison(t *testing.T, row parityRow, engine testenv.Engine, how way) *comparison {
	row.root, row.workspace = cmp.Or(row.root, "."), cmp.Or(row.workspace, "default")
	w := newWorldWith(t, engine)
	for _, each := range row.engines {
		w = w.with("PATH=" + each.Dir() + ":" + proc.Lookup(w.env, "PATH"))
	}
	if row.unit {
		w = w.withTerragrunt()
	}
	c := &comparison{row: row, way: how, source: testenv.NewRepository(t, t.TempDir()), modules: testenv.NewRepository(t, t.TempDir())}
	c.web = testenv.ServeHTTP(t, c.serveModule)
	c.world = w.withService("modules.invalid", "modules.v1", c.web+"/").with(row.env...)
	return c
}

func (c *comparison) serveModule(response http.ResponseWriter, request *http.Request) {
	switch folder, name := path.Split(request.URL.Path); name {
	case "versions":
		versions := `{"version": "` + strings.Join(strings.Fields(c.modules.Git("tag")), `"}, {"version": "`) + `"}`
		_, _ = fmt.Fprintf(response, `{"modules": [{"versions": [%s]}]}`, versions)
	case "download":
		response.Header().Set("X-Terraform-Get", "git::file://"+c.modules.Dir+"?ref="+path.Base(folder))
		response.WriteHeader(http.StatusNoContent)
	default:
		archive := filepath.Join(c.world.t.TempDir(), "m.zip")
		c.modules.Git("archive", "--output", archive, "HEAD")
		http.ServeFile(response, request, archive)
	}
}

func (c *comparison) check() {
	t, row := c.world.t, c.row
	steps := max(len(row.steps), len(row.files), len(row.modules), len(row.engines)) + row.reruns
	for step := range steps {
		if step < len(row.engines) {
			c.world.engine = row.engines[step]
		}
		c.commit(step)
		runBare := c.runBare
		if row.unit {
			runBare = c.runBareUnit
		}
		bare, failed := runBare()
		ours := c.runOurs(step, failed)
		testenv.Equal(t, fmt.Sprintf("that step %d fails with the bare engine, which said:\n%s\n", step, bare.output), failed, row.fails != "" && step == steps-1)
		testenv.Equal(t, fmt.Sprint("the state after step ", step), ours.state, bare.state)
		if !failed {
			testenv.Equal(t, fmt.Sprint("the plan of step ", step), ours.plan, bare.plan)
		}
		if said := cmp.Or(row.fails, row.warns); said != "" && step == steps-1 {
			testenv.Contains(t, words(bare.output), said)
			testenv.Contains(t, c.world.status().Message, said)
			testenv.Contains(t, words(ours.output), explanations(bare.output)...)
		}
	}
}

func (c *comparison) commit(step int) {
	t, row, changed := c.world.t, c.row, files{}
	if step < len(row.modules) {
		c.modules.Commit(files{"main.tf": hcl(row.modules[step]) + "\n", "inner/main.tf": `module "outer" { source = "../" }`})
		c.modules.Git("tag", fmt.Sprintf("1.%d.0", step))
	}
	if step < len(row.files) {
		maps.Copy(changed, row.files[step])
	}
	if step < len(row.steps) {
		changed[filepath.Join(row.root, "main.tf")] = row.steps[step]
	}
	for name, text := range changed {
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			link := filepath.Join(c.source.Dir, name)
			testenv.Must(t, os.MkdirAll(filepath.Dir(link), 0o755))
			testenv.Must(t, os.Symlink(target, link))
			delete(changed, name)
		} else if extension := filepath.Ext(name); extension == ".tf" || extension == ".tofu" || extension == ".tfvars" || extension == ".hcl" && row.unit {
			changed[name] = strings.NewReplacer("MODULES", "file://"+c.modules.Dir, "ARCHIVE", c.web+"/m.zip").Replace(hcl(text)) + "\n"
		}
	}
	if len(changed) > 0 {
		c.source.Commit(changed)
	}
}

func (c *comparison) runBare() (r result, failed bool) {
	t, row, clone := c.world.t, c.row, filepath.Join(c.world.t.TempDir(), "clone")
	c.source.Git("clone", "--quiet", ".", clone)
	values := map[string]json.RawMessage{}
	for name, value := range row.variables {
		values[name] = json.RawMessage(value)
	}
	text, err := json.Marshal(values)
	testenv.Must(t, err)
	var variables []string
	for _, file := range append(slices.Clone(row.variableFiles), filepath.Join(files{"v.tfvars.json": string(text)}.WriteTo(t, t.TempDir()), "v.tfvars.json")) {
		variables = append(variables, "-var-file="+file)
	}
	root, statePath := filepath.Join(clone, row.root), "terraform.tfstate"
	if row.workspace != "default" {
		statePath = filepath.Join("terraform.tfstate.d", row.workspace, statePath)
	}
	files{statePath: string(c.bareState)}.WriteTo(t, root)
	initialise := []string{"init", "-no-color"}
	if c.world.engine == testenv.Terraform || c.world.engine == testenv.OpenTofu {
		initialise = append(initialise, variables...)
	}
	for _, arguments := range [][]string{initialise, append([]string{"apply", "-no-color", "-auto-approve"}, variables...)} {
		command := c.world.with("TF_INPUT=0", "TF_WORKSPACE="+row.workspace).command(c.world.engine.Path(), arguments...)
		command.Dir = root
		engine := c.world.launch(command)
		if failed = engine.wait() != 0; failed || arguments[0] == "apply" {
			r.output = engine.text()
			break
		}
	}
	c.bareState = []byte(read(t, root, statePath))
	r.plan, r.state = headings(r.output), essentials(t, c.bareState)
	return r, failed
}

// runBareUnit relies on Terragrunt to copy the state along with the unit's other files.
func (c *comparison) runBareUnit() (r result, failed bool) {
	t, clone := c.world.t, filepath.Join(c.world.t.TempDir(), "clone")
	c.source.Git("clone", "--quiet", ".", clone)
	dir := files{"terraform.tfstate": string(c.bareState)}.WriteTo(t, filepath.Join(clone, c.row.root))
	terragrunt := c.world.terragrunt(dir, "apply", "-auto-approve")
	failed, r.output = terragrunt.wait() != 0, terragrunt.text()
	states, err := doublestar.FilepathGlob(filepath.Join(dir, ".terragrunt-cache", "**", "terraform.tfstate"))
	testenv.Must(t, err)
	if at := slices.IndexFunc(states, func(name string) bool { return !strings.Contains(name, "/.terraform/") }); at >= 0 {
		c.bareState = []byte(read(t, states[at]))
	}
	r.plan, r.state = headings(r.output), essentials(t, c.bareState)
	return r, failed
}

func (c *comparison) settings() string {
	row := c.row
	text := fmt.Sprintf("source: {git: {url: %q}, path: %q, pollInterval: 1h}\nstate: {workspace: %s}\nengine: {name: %s, version: %q}\nvariableFiles: [%s]\nvariables: [",
		c.source.Dir, row.root, row.workspace, c.world.engine.Name, c.world.engine.Version, strings.Join(row.variableFiles, ", "))
	for _, name := range slices.Sorted(maps.Keys(row.variables)) {
		text += fmt.Sprintf("{name: %s, value: %s}, ", name, row.variables[name])
	}
	if text += "]\n"; !c.way.approved {
		text += automatic
	}
	if row.unit {
		text += "terragrunt: {}\n"
	}
	return text
}

func (c *comparison) runOurs(step int, fails bool) (r result) {
	w := c.world
	w.put(c.settings(), "")
	if !c.way.warm {
		w.newPod().startRun().wait()
	} else {
		if c.server == nil {
			w.annotate("run", "0")
			c.server = w.serve()
		}
		w.ask("run", fmt.Sprint(step))
	}
	status := w.status()
	if status.Phase != lifecycle.Failed {
		r.plan = headings(w.tfagent(0, "diff", w.name).output())
	}
	// Deleting everything awaits a person under Automatic too.
	if status.Phase == lifecycle.AwaitingApproval && (c.way.approved || strings.Contains(status.Message, "deletes every resource")) {
		c.approveElsewhere(status.Plan)
	}
	want := lifecycle.InSync
	if fails {
		want = lifecycle.Failed
	} else if c.row.partial {
		want = lifecycle.Drifted
	}
	if status = w.status(); status.Phase != want {
		w.t.Errorf("step %d ends as %s", step, status.Outcome())
	}
	r.output, r.state = w.tfagent(0, "logs", w.name, "--run", status.Run).output(), essentials(w.t, nil)
	if pull := w.start("state", "pull", w.name); pull.wait() == 0 {
		r.state = essentials(w.t, []byte(pull.output()))
	}
	return r
}

func (c *comparison) approveElsewhere(plan string) {
	w := c.world
	if c.server != nil {
		testenv.Await(w.t, "the server to free the Lease", func() bool {
			lease, err := cluster.Client.Leases(w.namespace).Find(w.t.Context(), "lock-tfstate-"+c.row.workspace+"-"+w.name)
			return err == nil && lease.Spec.HolderIdentity == nil
		})
		c.server.signal(syscall.SIGSTOP)
		defer c.server.signal(syscall.SIGCONT)
	}
	w.annotate("approve", plan)
	w.newPod().startRun().wait()
}

var (
	headingLine = regexp.MustCompile(`(?m)^ {1,2}# .*|^Plan: .*`)
	// What is drawn at random, or read from the clock.
	unrepeatable = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|thing-\w+-\w{8}|\d{4}-\d\d-\d\dT[\d:]+Z|deposed object \w+`)
	// A cycle comes in any order, and the file of the variables has another path in each folder.
	explanationLine = regexp.MustCompile(`(?m)^(?:Error: (Cycle).*|(?:Error|Warning): (.*)|  with (.*),|  on ([^/ ]\S* line \d+).*|    │ (.*)| +\d+: +((?:input|condition|source) .*))$`)
)

// headings are the lines of a plan that say what it does to which resource, and why.
func headings(output string) string {
	return unrepeatable.ReplaceAllString(strings.Join(headingLine.FindAllString(output, -1), "\n"), "?")
}

// explanations are the parts of the engine's diagnostics that tfagent must pass on.
func explanations(output string) (parts []string) {
	for _, match := range explanationLine.FindAllStringSubmatch(output, -1) {
		parts = append(parts, words(cmp.Or(match[1:]...)))
	}
	return parts
}

// essentials are a state's resources and outputs, in a form that is equal if those are.
func essentials(t *testing.T, state []byte) string {
	var content struct {
		Outputs   map[string]json.RawMessage `json:"outputs,omitempty"`
		Resources []json.RawMessage          `json:"resources,omitempty"`
	}
	if len(state) > 0 {
		testenv.Must(t, json.Unmarshal(state, &content))
	}
	text, err := json.MarshalIndent(content, "", " ")
	testenv.Must(t, err)
	return unrepeatable.ReplaceAllString(string(text), "?")
}
