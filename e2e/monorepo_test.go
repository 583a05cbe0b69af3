package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/agent"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// commands is a log of the engine's starts.
type commands struct {
	t    *testing.T
	path string
}

// counted returns the world with an engine that logs each start.
func (w *world) counted() (*world, commands) {
	dir := w.t.TempDir()
	log := commands{w.t, filepath.Join(dir, "log")}
	script := fmt.Sprintf("#!/bin/sh\necho \"$1\" >> %s\nexec %s \"$@\"\n", log.path, w.engine.Path())
	testenv.Must(w.t, os.WriteFile(filepath.Join(dir, w.engine.Program), []byte(script), 0o755))
	return w.with("PATH=" + dir + ":" + testenv.Tool("bin") + ":" + os.Getenv("PATH")), log
}

// taken returns the commands since the last call, but for the one that asks a program on PATH for its version.
func (c commands) taken() string {
	data, _ := os.ReadFile(c.path) // there may have been none
	testenv.Must(c.t, os.RemoveAll(c.path))
	return strings.Join(slices.DeleteFunc(strings.Fields(string(data)), func(command string) bool { return command == "version" }), " ")
}

func (c commands) want(when, want string) {
	c.t.Helper()
	testenv.Equal(c.t, "the engine's commands for "+when, c.taken(), want)
}

func (w *world) awaitPlan(last string) string {
	w.t.Helper()
	return w.awaitStatus("a new plan", func(s lifecycle.Status) bool { return s.Phase == lifecycle.AwaitingApproval && s.Plan != last }).Plan
}

func (w *world) awaitRevision(revision string) lifecycle.Status {
	w.t.Helper()
	return w.awaitStatus(w.name+" to be at the revision", func(s lifecycle.Status) bool { return s.Revision == revision && settled(s) })
}

func TestEachEngineCommandStartsOnlyWhenItIsNeeded(t *testing.T) {
	onEngines(t, bothEngines, func(t *testing.T, w *world) {
		w, log := w.counted()
		w.put(manual, things("a"))
		server := w.serve()
		plan := w.awaitPlan("")
		log.want("the first plan", "init plan show")
		testenv.Equal(t, "the outcome", w.ask("approve", plan).Reason, lifecycle.Applied)
		log.want("an approval in the same pod", "apply")
		w.ask("run", "1")
		log.want("a warm run with no changes", "plan")
		w.put(manual+"env: [{name: TF_VAR_unused, value: a}]", things("a", "b"))
		plan = w.awaitPlan(plan)
		log.want("an edited resource", "plan show")
		testenv.Await(t, "an idle server", func() bool { return w.holder() == "" })
		server.kill()

		w.approve(plan)
		log.want("an approval in a fresh pod", "apply")
		w.newPod().run(0)
		log.want("a cold run with a warm cache", "plan")
		w.put(manual, things("a", "b")+hcl(integer))
		w.run(0)
		log.want("a new provider", "init plan show")
		w.with("TFAGENT_CACHE_DIR=" + t.TempDir()).approve(w.status().Plan)
		log.want("an approval with an empty cache", "init apply")
		w.wantStatus(lifecycle.InSync, lifecycle.Applied)

		// A fault that init would have found is still init's.
		w.put(manual, things("a", "b", "b")+hcl(integer))
		w.run(1)
		w.wantStatus(lifecycle.Failed, lifecycle.InitFailed, "Duplicate resource")
	})
}

func TestAModuleAtACommitIsFetchedOnceAndExaminedForWhatItReads(t *testing.T) {
	w, log := newWorld(t).counted()
	modules, repository := testenv.NewRepository(t, filepath.Join(t.TempDir(), "modules")), testenv.NewRepository(t, filepath.Join(t.TempDir(), "infra"))
	calling := func(body, more string) files {
		commit := modules.Commit(files{"main.tf": hcl(`variable "in" {}; output "out" { value = ` + body + ` }`)})
		return files{"envs/prod/main.tf": hcl(fmt.Sprintf(`module "m" { source = "git::file://%s?ref=%s"; in = "a" }; output "value" { value = module.m.out }; %s`, modules.Dir, commit, more))}
	}
	plain := calling("var.in", data("first", ""))
	repository.Commit(plain)
	w.put(automatic+gitSource(repository.Dir, "main", "")+"  pollInterval: 1s", "")
	w.serve()
	w.awaitApplied()
	log.want("the first run", "init plan apply")
	w.awaitRevision(repository.Commit(files{"shared/a.txt": "one"}))
	log.want("another file", "")
	w.awaitRevision(repository.Commit(files{"envs/prod/main.tf": plain["envs/prod/main.tf"] + hcl(kept)}))
	log.want("an edit beside the module", "plan apply")

	w.awaitRevision(repository.Commit(calling(`file("${path.root}/../../shared/${var.in}.txt")`, kept)))
	testenv.Equal(t, "what the module has read", w.output("value"), `"one"`)
	w.awaitRevision(repository.Commit(files{"shared/a.txt": "two"}))
	testenv.Equal(t, "what it has read since", w.output("value"), `"two"`)
	testenv.Contains(t, w.tfagent(0, "inputs", w.name).output(), "the whole source counted in the last run", "shared/a.txt")
}

// monorepoOf has root modules named w0x and so on, of which the first few call a module.
func monorepoOf(size, calling int) (all files, names []string) {
	all = files{"README.md": "first", "modules/shared/main.tf": hcl(data("shared", "input = 0"))}
	for i := range size {
		name := fmt.Sprintf("w%dx", i)
		if names, all[name+"/main.tf"] = append(names, name), value("one"); i < calling {
			all[name+"/main.tf"] += `module "shared" { source = "../modules/shared" }`
		}
	}
	return all, names
}

func inRepository(url, ref, dir string) string {
	return fmt.Sprintf("source:\n  git: {url: %q, ref: %s}\n  path: %s\n  pollInterval: 1s\n", url, ref, dir)
}

func TestACommitRunsOnlyTheWorkspacesThatItConcerns(t *testing.T) {
	w, log := newWorld(t).counted()
	repository := testenv.NewRepository(t, t.TempDir())
	content, names := monorepoOf(5, 2)
	first := repository.Commit(content)
	var fleet []*world
	for i, more := range []string{automatic, automatic + "dependsOn: [w2x]", automatic, "  watch: [config/**]\n" + automatic, manual} {
		fleet = append(fleet, w.enlist(names[i], inRepository(repository.Dir, "main", names[i])+more, ""))
	}
	w.putRollout("regions", "workspaces: [w2x, w3x]")
	w.serveFleet()
	waiting := fleet[4].awaitPlan("")
	inSyncAt := func(revision string) {
		for _, member := range fleet[:4] {
			member.awaitStatus(member.name, func(s lifecycle.Status) bool { return s.Phase == lifecycle.InSync && s.Revision == revision })
		}
		testenv.Equal(t, "the waiting plan", fleet[4].awaitRevision(revision).Plan, waiting)
	}
	inSyncAt(first)
	log.taken()
	for _, c := range []struct {
		commit         files
		plans, applies int
	}{
		{files{"README.md": "second", "w0x/README.md": "new", "modules/shared/README.md": "new"}, 0, 0},
		{files{"w2x/main.tf": value("two")}, 1, 1},
		{files{"modules/shared/main.tf": hcl(data("shared", "input = 1"))}, 2, 2},
		{files{"w3x/main.tf": value("two")}, 1, 1},
		{files{"config/deep/a": ""}, 1, 0},
	} {
		inSyncAt(repository.Commit(c.commit))
		ran := log.taken()
		testenv.Equal(t, fmt.Sprint("the inits, plans and applies for ", c.commit),
			fmt.Sprint(strings.Count(ran, "init"), strings.Count(ran, "plan"), strings.Count(ran, "apply")), fmt.Sprint(0, c.plans, c.applies))
	}
	testenv.Equal(t, "the outcome", fleet[4].ask("approve", waiting).Reason, lifecycle.Applied)
	log.want("an approval after those commits", "apply")

	fleet[0].put(inRepository(repository.Dir, "main", "w0x")+"  trigger: AnyCommit\n"+automatic, "")
	fleet[0].ask("run", "1")
	before := fleet[0].status().Number()
	testenv.Equal(t, "the run under AnyCommit", fleet[0].awaitRevision(repository.Commit(files{"README.md": "third"})).Number() > before, true)
}

func TestACommitThatIsTakenBackBeforeItsRunLeavesTheNextToBeCompared(t *testing.T) {
	w, log := newWorld(t).counted()
	repository := testenv.NewRepository(t, t.TempDir())
	first := repository.Commit(files{"main.tf": value("one")})
	w.put(automatic+inRepository(repository.Dir, "main", "."), "")
	w.serve()
	w.awaitRevision(first)
	w.order("hold-create-theirs")
	person := w.stock(value("one")+things("theirs")).start("apply", "-auto-approve")
	w.awaitHeld("create-theirs")
	repository.Commit(files{"main.tf": value("two")})
	w.awaitOutcome(lifecycle.Waiting, lifecycle.Locked, "")
	repository.Git("reset", "--quiet", "--hard", first)
	person.kill()
	w.tfagent(0, "unlock", w.name, w.holder())
	w.awaitStatus("the first commit again", func(s lifecycle.Status) bool { return s.Phase == lifecycle.InSync && s.Revision == first })
	log.taken()
	w.awaitRevision(repository.Commit(files{"README.md": "new"}))
	log.want("a README commit", "")
}

func TestWhereTheWholeSourceCountsEqualChangesKeepTheirPlan(t *testing.T) {
	w, repository := newWorld(t), testenv.NewRepository(t, t.TempDir())
	repository.Commit(files{"main.tf": hcl(data("a", `input = file(join("/", ["config", "README.md"]))`)), "config/README.md": "one"})
	w.put(inRepository(repository.Dir, "main", "."), "")
	w.serve()
	plan := w.awaitPlan("")
	again := w.awaitRevision(repository.Commit(files{"README.md": "new"}))
	testenv.Equal(t, "the run and the plan", again.Run+" "+again.Plan, "2 "+plan)
	repository.Commit(files{"config/README.md": "two"})
	w.awaitPlan(plan)
}

func TestACommitThatConcernsNoWorkspaceStartsNoJob(t *testing.T) {
	w, repository := newWorld(t), testenv.NewRepository(t, t.TempDir())
	w.putTemplate("agent:1")
	repository.Commit(files{"app/main.tf": value("one")})
	w.enlist(w.name, automatic+inRepository(repository.Dir, "main", "app"), "")
	server := w.with("PATH=/usr/bin:/bin", "TFAGENT_CACHE_DIR="+t.TempDir()).serveFleet("--job-template=runs")
	job := w.awaitJob(nil)
	w.carryOut(job)
	testenv.Equal(t, "the run", w.awaitRevision(repository.Commit(files{"README.md": "one"})).Run, "1")
	testenv.Equal(t, "the Job", w.awaitJob(nil).UID, job.UID)
	testenv.Await(t, "an idle server", func() bool { return w.holder() == "" })
	server.kill()

	commit := repository.Commit(files{"README.md": "two"})
	w.asReleased("cronjob", "tfagent").newPod().run(0, "--if-due")
	status := w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Equal(t, "the run and the revision", status.Run+" "+status.Revision, "1 "+commit)
	w.run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
}

func TestInputsExplainsEachPathAndShowsNoSecret(t *testing.T) {
	w, repository := newWorld(t), testenv.NewRepository(t, t.TempDir())
	files{"envs/prod/main.tf": hcl(`variable "key" {}; module "m" { source = "../../modules/m" }; ` + out(`[file("../../shared/a.txt"), file("../../keys/${var.key}"), file("own")]`)),
		"modules/m/main.tf": "", "vars/prod.tfvars": "", "common.tf": "", "envs/prod/own": "", "shared/a.txt": ""}.WriteTo(t, repository.Dir)
	testenv.Must(t, os.Symlink("../../common.tf", filepath.Join(repository.Dir, "envs/prod/common.tf")))
	repository.Commit(nil)
	w.putSecret("in", map[string]string{"key": "canary"})
	w.put(gitSource(repository.Dir, "main", "")+"  watch: [config/**]\nvariableFiles: [../../vars/prod.tfvars]\n"+
		"variables: [{name: key, valueFrom: {secretKeyRef: {name: in, key: key}}}]", "")
	var inputs []agent.Input
	testenv.Must(t, json.Unmarshal([]byte(w.tfagent(0, "inputs", w.name, "-o", "json").output()), &inputs))
	testenv.Equal(t, "the inputs", fmt.Sprint(inputs), "[{envs/prod the root module} {modules/m a local module} {vars/prod.tfvars variableFiles} "+
		"{keys file in envs/prod/main.tf line 6, and it does not exist} {shared/a.txt file in envs/prod/main.tf line 6} "+
		"{config/** source.watch, and nothing matches it yet} {common.tf the target of the link envs/prod/common.tf}]")
	repository.Commit(files{"modules/m/main.tf": `data "external" "a" {}`})
	testenv.Contains(t, words(w.tfagent(0, "inputs", w.name).output()), "** the whole source counts: data external in modules/m/main.tf line 1 runs a program")
}

func TestDiscoveryTurnsARepositoryIntoAFleet(t *testing.T) {
	w, repository := newWorld(t), testenv.NewRepository(t, t.TempDir())
	content, names := monorepoOf(2, 1)
	commit := repository.Commit(content)
	manifests := w.tfagent(0, "init", "--discover", "--dir", repository.Dir, "--git-url", repository.Dir, "--apply-policy", "Automatic").output()
	w.kubectl("apply", "-f", files{"fleet.yaml": manifests}.WriteTo(t, t.TempDir()))
	w.serveFleet()
	for _, name := range names {
		testenv.Equal(t, "the outcome", w.named(name).awaitRevision(commit).Reason, lifecycle.Applied)
	}
	testenv.Equal(t, "the workspaces", strings.Count(manifests, "kind: ConfigMap"), len(names))
}

func TestAnArchiveOfTheRootModuleIsTheSameWhetherOrNotInitHasRun(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, hcl(`data "archive_file" "a" { type = "zip"; source_dir = path.module; output_path = "../a.zip"; excludes = [".terraform", "*.tfstate*", ".terraform.tfstate.*"] }; `+
		data("a", "input = data.archive_file.a.output_md5")))
	w.run(0)
	for _, pod := range []*world{w.newPod(), w.with("TFAGENT_CACHE_DIR=" + t.TempDir())} {
		pod.run(0)
		w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	}
}
