package pipeline_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/testenv"
)

var repositories = flag.Int("repositories", 16, "how many repositories to generate")

// generator makes a repository whose plan shows every file that its configuration reads.
type generator struct {
	*rand.Rand
	root  string
	files testenv.Files
	// given are the root module's variables that the settings set.
	given []string
	count int
}

var dataFiles = []string{"shared/a.txt", "shared/b.txt", "shared/deep/c.txt", "config/d.txt", "docs/e.md", "envs/prod/f.md", "envs/prod/inner/g.txt", "absent/h.txt"}

func pickOf[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func (g *generator) name() string {
	g.count++
	return fmt.Sprint("n", g.count)
}

func (g *generator) declare(dir, format string, args ...any) {
	g.files[path.Join(dir, "main.tf")] += fmt.Sprintf(format, args...) + "\n"
}

func relative(from, to string) string {
	name, _ := filepath.Rel(from, to)
	return name
}

// pathTo returns an expression, for the module in dir, of a path that leads to target.
func (g *generator) pathTo(dir, target string) string {
	fromRoot := relative(g.root, target)
	switch g.IntN(7) {
	case 0:
		return fmt.Sprintf(`"${path.module}/%s"`, relative(dir, target))
	case 1:
		return fmt.Sprintf(`"${%s}/%s"`, pickOf(g, "path.cwd", "path.root", "abspath(path.root)"), fromRoot)
	case 2:
		link := path.Join(pickOf(g, dir, "links"), g.name())
		g.files[link] = "->" + relative(path.Dir(link), path.Dir(target))
		return g.disguise(dir, relative(g.root, link)+"/"+path.Base(target), 2)
	case 3:
		return fmt.Sprintf(`"${dirname(%s)}/%s"`, g.disguise(dir, path.Dir(fromRoot)+"/x", 2), path.Base(target))
	}
	return g.disguise(dir, fromRoot, 3)
}

// disguise returns an expression of a text.
func (g *generator) disguise(dir, text string, depth int) string {
	if depth == 0 || len(text) < 2 {
		return fmt.Sprintf("%q", text)
	}
	inner, name, cut := func(text string) string { return g.disguise(dir, text, depth-1) }, g.name(), 1+g.IntN(len(text)-1)
	beside := func(content string) string {
		g.files[path.Join(dir, name+".data")] = content
		return fmt.Sprintf(`file("${path.module}/%s.data")`, name)
	}
	switch choice := g.IntN(40); {
	case choice == 0: // beyond what can be followed
		return pickOf(g, fmt.Sprintf(`join("", [%s, %q])`, inner(text[:cut]), text[cut:]), fmt.Sprintf(`base64decode(base64encode(%s))`, inner(text)))
	case choice < 5:
		g.declare(dir, "locals { %s = %s }", name, inner(text))
		return "local." + name
	case choice < 9:
		return fmt.Sprintf(`"${%s}${%s}"`, inner(text[:cut]), inner(text[cut:]))
	case choice < 12 && dir == g.root:
		g.declare(dir, "variable %q {}", name)
		if g.IntN(2) == 0 {
			g.given = append(g.given, fmt.Sprintf("{name: %s, value: %q}", name, text))
		} else {
			g.files["vars/prod.tfvars"] += fmt.Sprintf("%s = %q\n", name, text)
		}
		return "var." + name
	case choice < 14:
		g.declare(dir, "variable %q {\n type = object({p = optional(string, %q)})\n default = {}\n}", name, text)
		return "var." + name + ".p"
	case choice < 17:
		module := "modules/" + name
		g.declare(module, "variable \"in\" {}\noutput \"out\" { value = var.in }")
		g.declare(dir, "module %q {\n source = \"./%s\"\n in = %s\n}", name, relative(dir, module), inner(text))
		return "module." + name + ".out"
	case choice < 20:
		return pickOf(g, "trimspace("+beside(text+"\n")+")", "jsondecode("+beside(fmt.Sprintf(`{"p": [%q]}`, text))+").p[0]")
	}
	return fmt.Sprintf(pickOf(g, `format("%%s", %s)`, `(1 > 2 ? "x" : %s)`, `{a = %s, b = "y"}.a`, `[for v in [%s] : v][0]`, `lookup(merge({a = "x"}, {b = %s}), "b", "")`,
		`keys({(%s) = 1})[0]`, `one(flatten([[%s]]))`, `try(%s, "x")`, `[for k, v in toset([%s]) : k][0]`, `element(values({for v in [%s] : "k" => v}), 0)`), inner(text))
}

// addReader has a module, or one that it calls, show a file or a folder in the plan.
func (g *generator) addReader(dir string) {
	name := g.name()
	if g.IntN(3) == 0 {
		module := "modules/" + name
		g.addReader(module)
		g.declare(dir, "module %q { source = \"./%s\" }", name, relative(dir, module))
		return
	}
	target := pickOf(g, dataFiles...)
	to, shown := g.pathTo(dir, target), ""
	switch g.IntN(6) {
	case 0:
		shown = fmt.Sprintf(`[for f in fileset(dirname(%s), "**/*.txt") : "${f}=${filemd5("${dirname(%[1]s)}/${f}")}"]`, to)
	case 1:
		g.files["templates/"+name] = "${file(p)}"
		shown = fmt.Sprintf(`templatefile("%s", {p = %s})`, relative(g.root, "templates/"+name), to)
	case 2:
		if strings.HasPrefix(target, "shared/") {
			g.declare(dir, "data \"archive_file\" %q {\n type = \"zip\"\n source_dir = dirname(%s)\n output_path = \"${path.cwd}/.terraform/%[1]s.zip\"\n}", name, to)
		}
		fallthrough
	default:
		shown = fmt.Sprintf("%s(%s)", pickOf(g, "file", "filesha1", "filebase64", "fileexists"), to)
	}
	g.declare(dir, "resource \"terraform_data\" %q { input = try(%s, \"unreadable\") }", name, shown)
}

func generate(seed int) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 15)), files: testenv.Files{"README.md": "", "vars/prod.tfvars": "", "envs/prod/inner/main.tf": "", "envs/prod/main.tf": ""}}
	g.root = pickOf(g, "envs/prod", "envs/prod", "app", ".")
	for _, name := range dataFiles[:len(dataFiles)-1] {
		g.files[name] = name
	}
	for range 1 + g.IntN(4) {
		g.addReader(g.root)
	}
	return g
}

func write(t *testing.T, dir, name, content string) {
	testenv.Must(t, os.RemoveAll(filepath.Join(dir, name)))
	if target, isLink := strings.CutPrefix(content, "->"); isLink {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testenv.Must(t, os.Symlink(target, filepath.Join(dir, name)))
	} else if content != removed {
		testenv.Files{name: content}.WriteTo(t, dir)
	}
}

const removed = "(removed)"

// edits changes or removes every file, and adds some.
func (g *generator) edits() testenv.Files {
	edits := testenv.Files{"absent/h.txt": "new", "shared/new.txt": "new", "shared/deep/new.txt": "new", "config/new.txt": "new", "envs/prod/inner/new.txt": "new"}
	for _, name := range slices.Sorted(maps.Keys(g.files)) {
		switch content := g.files[name]; {
		case strings.HasPrefix(content, "->"):
			edits[name] = "->" + relative(path.Dir(name), "vars")
		case path.Ext(name) == ".tf":
			edits[name] = content + "resource \"terraform_data\" \"added\" {}\n"
		default:
			edits[name] = pickOf(g, "edited", "edited", removed)
		}
	}
	return edits
}

// barePlan is what the engine prints in a folder, whether or not it succeeds.
func (g *generator) barePlan(t *testing.T, engine testenv.Engine, top string) string {
	cliConfig, err := testenv.CLIConfig(t.TempDir())
	testenv.Must(t, err)
	clone := filepath.Join(t.TempDir(), "clone")
	testenv.Must(t, exec.Command("cp", "-a", top, clone).Run())
	plan := []string{"plan", "-no-color", "-input=false", "-var-file=" + relative(g.root, "vars/prod.tfvars")}
	for _, variable := range g.given {
		var name, value string
		_, err := fmt.Sscanf(strings.ReplaceAll(variable, ",", " "), "{name: %s value: %q}", &name, &value)
		testenv.Must(t, err)
		plan = append(plan, "-var="+name+"="+value)
	}
	var output []byte
	for _, arguments := range [][]string{{"init", "-no-color"}, plan} {
		command := exec.Command(engine.Path(), arguments...)
		command.Dir, command.Env = filepath.Join(clone, g.root), []string{"TF_CLI_CONFIG_FILE=" + cliConfig, "CHECKPOINT_DISABLE=1", "HOME=" + t.TempDir()}
		if output, err = command.CombinedOutput(); err != nil {
			break
		}
	}
	var lines []string
	for line := range strings.Lines(string(output)) { // data sources are read in any order
		if strings.Contains(line, ": Read complete") {
			lines = append(lines, line[strings.LastIndex(line, "["):])
		} else if !strings.Contains(line, ": Reading") {
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// checkRepository makes every edit that tfagent would pass over, and reports whether there were any.
func checkRepository(t *testing.T, seed int) (bounded bool) {
	g, engine := generate(seed), []testenv.Engine{testenv.Terraform, testenv.OpenTofu}[seed%2]
	repository := testenv.NewRepository(t, t.TempDir())
	for name, content := range g.files {
		write(t, repository.Dir, name, content)
	}
	repository.Commit(nil)
	p := open(t, fmt.Sprintf("source: {path: %s, git: {url: %q}}\nvariableFiles: [%s]\nvariables: [%s]",
		g.root, repository.Dir, relative(g.root, "vars/prod.tfvars"), strings.Join(g.given, ", ")), "")
	config, planned := p.fetch(), g.barePlan(t, engine, repository.Dir)
	testenv.Contains(t, planned, "to add")
	testenv.Equal(t, "the plan of what is laid out", g.barePlan(t, engine, p.dir.Tree()), planned)
	scope := config.Inputs.Scope
	if scope.Whole != "" {
		return false
	}
	digest := func() string {
		sum, err := source.Subset(scope.Subset).Digest(source.Folder{Path: repository.Dir})
		testenv.Must(t, err)
		return sum
	}
	before, edits, passedOver := digest(), g.edits(), 0
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		if write(t, repository.Dir, name, edits[name]); digest() == before {
			passedOver++
		} else if was, existed := g.files[name]; existed {
			write(t, repository.Dir, name, was)
		} else {
			write(t, repository.Dir, name, removed)
		}
	}
	sum, err := pipeline.Compare(t.Context(), p.options, p.spec, repository.Commit(nil), scope)
	testenv.Must(t, err)
	testenv.Equal(t, "that the commit is passed over", sum, scope.Digest)
	testenv.Equal(t, "the plan after it", g.barePlan(t, engine, repository.Dir), planned)
	return passedOver > 0
}

func TestNoCommitThatIsPassedOverChangesTheBareEnginesPlan(t *testing.T) {
	testenv.NeedsTools(t)
	t.Parallel()
	bounded := 0
	for seed := range *repositories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			if checkRepository(t, seed) {
				bounded++
			}
		})
	}
	t.Log(bounded, "of", *repositories, "had commits to pass over")
	if bounded*2 < *repositories && !strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		t.Error("too few to show anything")
	}
}
