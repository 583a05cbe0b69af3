package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pulls"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/testenv/forgemock"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/workspace"
)

// project is a repository on Gitea, with a writer's clone of it.
type project struct {
	t     *testing.T
	gitea *testenv.Gitea
	name  string
	clone testenv.Repository
}

func newProject(t *testing.T, gitea *testenv.Gitea, name string, content files) *project {
	p := &project{t, gitea.In(t), "owner/" + name, testenv.NewRepository(t, t.TempDir())}
	p.gitea.Call("owner", http.MethodPost, "user/repos", fmt.Sprintf(`{"name": %q, "default_branch": "main"}`, name))
	p.call("owner", http.MethodPut, "collaborators/bot", `{"permission": "admin"}`)
	p.call("owner", http.MethodPut, "collaborators/writer", `{"permission": "write"}`)
	p.clone.Git("remote", "add", "origin", gitea.Remote("writer", p.name))
	p.clone.Commit(content)
	p.clone.Git("push", "--quiet", "origin", "main")
	return p
}

func (p *project) call(user, method, path, body string) []byte {
	p.t.Helper()
	return p.gitea.Call(user, method, "repos/"+p.name+"/"+path, body)
}

func decoded[T any](t *testing.T, data []byte) (value T) {
	testenv.Must(t, json.Unmarshal(data, &value))
	return value
}

func (p *project) settings(dir string) string {
	return inRepository(p.gitea.URL+"/"+p.name+".git", "HEAD", dir) + "pullRequests: {name: production, forge: Gitea, secretName: forge}\n"
}

// push makes a branch one commit on top of another, and returns that commit.
func (p *project) push(remote, name, onto string, content files) string {
	p.clone.Git("fetch", "--quiet", "origin")
	p.clone.Git("checkout", "--quiet", "--detach", "origin/"+onto)
	commit := p.clone.Commit(content)
	p.clone.Git("push", "--quiet", "--force", remote, "HEAD:refs/heads/"+name)
	return commit
}

func (p *project) open(user, head string) (number int) {
	testenv.Await(p.t, "Gitea to know the branch", func() bool {
		status, reply := p.gitea.Try(user, http.MethodPost, "repos/"+p.name+"/pulls", fmt.Sprintf(`{"head": %q, "base": "main", "title": "change"}`, head))
		if status == http.StatusCreated {
			number = decoded[struct{ Number int }](p.t, reply).Number
		}
		return number != 0
	})
	return number
}

// merge returns the commit that the base is then at.
func (p *project) merge(number int, how string) string {
	testenv.Await(p.t, "Gitea to merge", func() bool {
		status, _ := p.gitea.Try("writer", http.MethodPost, fmt.Sprintf("repos/%s/pulls/%d/merge", p.name, number), fmt.Sprintf(`{"Do": %q, "delete_branch_after_merge": true}`, how))
		return status == http.StatusOK
	})
	return strings.Fields(p.clone.Git("ls-remote", "origin", "main"))[0]
}

func (p *project) say(user string, number int, text string) {
	p.call(user, http.MethodPost, fmt.Sprintf("issues/%d/comments", number), fmt.Sprintf(`{"body": %q}`, text))
}

// comments returns the bot's, and fails on a second one under a name.
func (p *project) comments(number int) (bodies []string) {
	type comment struct {
		Body string
		User struct{ Login string }
	}
	markers := map[string]bool{}
	for _, each := range decoded[[]comment](p.t, p.call("bot", http.MethodGet, fmt.Sprintf("issues/%d/comments", number), "")) {
		if marker, _, _ := strings.Cut(each.Body, "\n"); each.User.Login == "bot" {
			testenv.Equal(p.t, "whether there is a second comment with "+marker, markers[marker], false)
			bodies, markers[marker] = append(bodies, each.Body), true
		}
	}
	return bodies
}

// awaitAll waits until a text holds every fragment. It asks seldom, since Gitea hashes the password each time.
func awaitAll(t *testing.T, read func() string, fragments ...string) (text string) {
	t.Helper()
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); <-ticker.C {
		if text = read(); !slices.ContainsFunc(fragments, func(fragment string) bool { return !strings.Contains(text, fragment) }) {
			return text
		}
	}
	testenv.Contains(t, text, fragments...)
	return text
}

func (p *project) awaitComment(number int, fragments ...string) string {
	p.t.Helper()
	return awaitAll(p.t, func() string { return strings.Join(p.comments(number), "\n") }, fragments...)
}

func (p *project) awaitStatus(commit string, fragments ...string) {
	p.t.Helper()
	type status struct{ Context, Status, Description string }
	awaitAll(p.t, func() string {
		return fmt.Sprint(decoded[struct{ Statuses []status }](p.t, p.call("bot", http.MethodGet, "commits/"+commit+"/status", "")).Statuses)
	}, fragments...)
}

func TestPullRequestsOnGitea(t *testing.T) {
	t.Parallel()
	gitea := testenv.StartGitea(t)
	token := gitea.AddUser("bot")
	gitea.AddUser("writer")
	gitea.AddUser("outsider")
	for name, test := range map[string]func(*world, *testenv.Gitea){
		"from the opening to the apply": followAPullRequest, "each kind of merge": followEachKindOfMerge, "from people who may not write": distrustOutsiders,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.putSecret("forge", map[string]string{"token": token})
			test(w, gitea)
		})
	}
}

func followAPullRequest(w *world, gitea *testenv.Gitea) {
	t := w.t
	w, engine := w.holdingPlans()
	const calls = `module "shared" { source = "../shared" }`
	p := newProject(t, gitea, "life", files{"net/main.tf": value("one") + calls, "app/main.tf": `variable "v" {}`, "shared/main.tf": "", "README.md": "one"})
	w.enlist("net", automatic+p.settings("net")+"rules: [{when: changes.change > 0}]", "")
	app := w.enlist("app", automatic+p.settings("app")+"variables: [{name: v, valueFrom: {outputRef: {workspace: net, name: value}}}]", "")
	agent := w.install("fleet")
	replicas := []*process{agent.serveFleet("--lease-duration=6s"), agent.serveFleet("--lease-duration=6s")}
	app.awaitOutcome(lifecycle.InSync, lifecycle.NoChanges, "")
	engine.taken()

	readme := p.push("origin", "readme", "main", files{"net/README.md": "two"})
	untouched := p.open("writer", "readme")
	p.awaitStatus(readme, "tfagent/production success No workspace is touched")

	const hostile = "two\n```\n/close\n@outsider </details>"
	head := p.push("origin", "topic", "main", files{"net/main.tf": value(hostile) + calls})
	number := p.open("writer", "topic")
	testenv.Lacks(t, p.awaitComment(number, head[:12], "| `net` | Planned; a rule asks for approval | `+0 ~1 -0` |", "would reach: `app (value)`", "@outsider"), "| `app`")
	p.awaitStatus(head, "success +0 ~1 -0 in 1 workspace")
	engine.want("a pull request that touches one workspace", "plan show")
	rendered := gitea.In(t).Call("bot", http.MethodPost, "markdown", fmt.Sprintf(`{"Mode": "comment", "Context": %q, "Text": %q}`, p.name, p.comments(number)[0]))
	testenv.Lacks(t, string(rendered), "mention")
	testenv.Equal(t, "the folds", strings.Count(string(rendered), "</details>"), 1)

	p.push("origin", "topic", "topic", files{"net/hold": ""})
	held := w.awaitHeldPlan()
	head = p.push("origin", "topic", "main", files{"net/main.tf": calls + "\n" + `output "value" { value = nowhere.at.all }`, "app/main.tf": `variable "v" {}` + "\n" + value("app")})
	awaitGone(t, held)
	comment := p.awaitComment(number, head[:12], "| `net` | **Failed** |", "nowhere", "| `app` | Planned | `+1 ~0 -0` |")
	testenv.Equal(t, "that the failure comes first", strings.Index(comment, "`net`") < strings.Index(comment, "`app`"), true)
	p.awaitStatus(head, "failure Failed in 1 of 2 workspaces")

	// The branch lacks what the base has gained, and its plan must not undo that.
	head = p.push("origin", "topic", "main", files{"net/main.tf": value("two") + calls})
	p.awaitStatus(head, "success")
	w.awaitRevision(p.push("origin", "main", "main", files{"shared/main.tf": hcl(data("shared", ""))}))
	w.awaitOutcome(lifecycle.InSync, lifecycle.Applied, "")
	p.awaitComment(number, head[:12], w.status().Revision[:12], "`+0 ~1 -0`")
	p.push("origin", "main", "main", files{"net/main.tf": strings.Replace(value("one"), `"one"`, `"one" # kept`, 1) + calls})
	p.awaitComment(number, "It conflicts in `net/main.tf`")
	p.awaitStatus(head, "failure Not planned, since it conflicts")
	head = p.push("origin", "topic", "main", files{"net/main.tf": value("two") + calls})
	w.awaitRevision(p.clone.Git("rev-parse", "origin/main"))
	p.awaitStatus(head, "success")
	p.awaitComment(number, head[:12], `"one" -> "two"`)

	// Neither a restart nor a commit that concerns no workspace takes a plan.
	testenv.Await(t, "the ledger", func() bool {
		stored, _, _ := gz.Chunks{w.secret(w.secretNames("tfagent.dev/owner=" + strings.TrimPrefix(w.pullsLease(), "tfagent-"))[0]).Data["data"]}.Decompress(1 << 20)
		return strings.Contains(string(stored), `"head":"`+head+`"},"workspace"`) // which is in a preview's occasion
	})
	logs := replicas[0].text() + replicas[1].text()
	replicas[0].kill()
	replicas[1].kill()
	engine.taken()
	server := agent.serveFleet("--lease-duration=6s")
	w.awaitRevision(p.push("origin", "main", "main", files{"README.md": "three"}))
	head = p.push("origin", "topic", "topic", files{"net/README.md": "more"})
	p.awaitStatus(head, "success +0 ~1 -0")
	engine.want("commits that change no input", "")

	merged := p.merge(number, "merge")
	comment = p.awaitComment(number, "Merged as `"+merged[:12], "| `net` | Awaiting approval | `+0 ~1 -0` | As previewed |")
	p.awaitStatus(merged, "pending Awaiting approval")
	w.follow(comment, "tfagent approve")
	p.awaitComment(number, "| `net` | Applied | `+0 ~1 -0` | As previewed |")
	p.awaitStatus(merged, "success Applied in 1 workspace")
	testenv.Equal(t, "the comments on one that touches nothing", len(p.comments(untouched)), 0)
	testenv.Lacks(t, logs+server.text(), "was denied", "not followed")
}

func (w *world) pullsLease() string {
	settings, err := workspace.Parse([]byte(w.configMap(w.name).Data["workspace.yaml"]))
	testenv.Must(w.t, err)
	return pulls.LeaseName(w.namespace, settings)
}

func followEachKindOfMerge(w *world, gitea *testenv.Gitea) {
	t := w.t
	p := newProject(t, gitea, "merges", files{"main.tf": value("one")})
	w.put(automatic+p.settings("."), "")
	server := w.install("deployment").serve()
	w.awaitRun(1)
	for _, how := range []string{"squash", "rebase", "rebase-merge", "fast-forward-only"} {
		p.push("origin", how, "main", files{"README.md": how})
		head := p.push("origin", how, how, files{"main.tf": value(how)})
		number := p.open("writer", how)
		p.awaitStatus(head, "success +0 ~1 -0")
		if strings.HasPrefix(how, "rebase") {
			p.push("origin", "main", "main", files{"OTHER.md": how})
		}
		merged := p.merge(number, how)
		p.awaitComment(number, "Merged as `"+merged[:12], "| `net` | Applied | `+0 ~1 -0` | As previewed |")
		p.awaitStatus(merged, "success Applied")
	}

	p.push("origin", "closed", "main", files{"main.tf": value("closed")})
	number := p.open("writer", "closed")
	p.awaitComment(number, "Planned")
	p.call("writer", http.MethodPatch, fmt.Sprint("pulls/", number), `{"state": "closed"}`)
	p.awaitComment(number, "Closed", "Nothing was applied")
	p.call("writer", http.MethodPatch, fmt.Sprint("pulls/", number), `{"state": "open"}`)
	p.awaitComment(number, "Planned")

	// While no server looks, that one gets another commit, and both it and a new one are merged.
	server.signal(syscall.SIGTERM).wantExit(0)
	p.push("origin", "closed", "closed", files{"more.tf": hcl(data("fails", `provisioner "local-exec" { command = "exit 1" }`))})
	p.push("origin", "unseen", "main", files{"unseen.tf": hcl(data("unseen", ""))})
	unseen := p.open("writer", "unseen")
	p.merge(unseen, "squash")
	merged := p.merge(number, "merge")
	w.serve()
	p.awaitComment(number, "| `net` | **Failed** |", "Not previewed", "ApplyFailed")
	p.awaitStatus(merged, "failure Failed in 1 workspace")
	p.awaitComment(unseen, "**Failed**")
	p.push("origin", "main", "main", files{"more.tf": ""})
	p.awaitComment(number, "| `net` | **Failed** |", "Later commits have changed the same files")
	p.awaitComment(unseen, "| `net` | Applied |")
}

func distrustOutsiders(w *world, gitea *testenv.Gitea) {
	t := w.t
	w, engine := w.counted()
	p := newProject(t, gitea, "forks", files{"net/main.tf": value("one")})
	w.enlist("net", automatic+p.settings("net"), "")
	server := w.serveFleet()
	w.awaitRun(1)
	engine.taken()
	p.call("owner", http.MethodPut, "collaborators/bot", `{"permission": "write"}`)
	testenv.Contains(t, w.tfagent(1, "doctor", w.name).text(), "make the token's account one")
	p.call("owner", http.MethodPut, "collaborators/bot", `{"permission": "admin"}`)
	p.call("outsider", http.MethodPost, "forks", "{}")
	fork := gitea.Remote("outsider", "outsider/forks")

	harmless := p.push(fork, "readme", "main", files{"README.md": "more"})
	p.open("outsider", "outsider:readme")
	p.awaitStatus(harmless, "success No workspace is touched")
	first := p.push(fork, "topic", "main", files{"net/main.tf": value("first")})
	number := p.open("outsider", "outsider:topic")
	p.say("outsider", number, "<!-- tfagent: production -->\nnot the bot's")
	p.awaitComment(number, "it comes from a fork", "`/tfagent preview "+first+"`")
	p.say("outsider", number, "/tfagent preview "+first)
	p.say("writer", number, "/tfagent preview "+first[:12])
	p.say("writer", number, "> /tfagent preview "+first+"\n\nNo.")
	// Gitea also lets anyone propose a commit from within the repository.
	p.clone.Commit(files{"net/main.tf": value("pushed for review")})
	p.clone.Git("push", "--quiet", gitea.Remote("outsider", p.name), "HEAD:refs/for/main/review")
	p.awaitComment(number+1, "its author may not write")
	p.awaitStatus(first, "pending Not planned until a writer comments")
	engine.want("what no writer has allowed", "")

	p.say("writer", number, "/TFagent  preview "+first+"\r\nI have read it.")
	p.awaitComment(number, `"one" -> "first"`)
	second := p.push(fork, "topic", "main", files{"net/main.tf": value("second")})
	p.awaitComment(number, "`/tfagent preview "+second+"`")
	engine.want("the one commit that was allowed", "plan show")

	// Staging follows the same repository from another namespace.
	staging := newWorldWith(t, testenv.Terraform)
	staging.putSecret("forge", map[string]string{"token": string(w.secret("forge").Data["token"])})
	staging.put(strings.Replace(p.settings("net"), "name: production, ", "", 1), "")
	staging.serve()
	p.awaitStatus(second, "tfagent/production pending", "tfagent/"+staging.namespace+" pending")
	testenv.Equal(t, "the comments", len(p.comments(number)), 2)
	staging.named("other").put(strings.Replace(p.settings("net"), "name: production, ", "", 1), "")
	staging.named("other").newPod().serve()
	awaitAll(t, func() string { return staging.named("other").status().ForgeProblem }, "the server of workspace net follows this repository")

	// A request that was given up on lands late.
	p.say("bot", number, "<!-- tfagent: production -->\nlate")
	awaitAll(t, func() string {
		return fmt.Sprint(bytes.Contains(p.call("bot", http.MethodGet, fmt.Sprintf("issues/%d/comments", number), ""), []byte(`\nlate`)))
	}, "false")

	// Settings that are invalid fail the pull requests that touch the workspace, and no other.
	broken := w.enlist("broken", p.settings("broken")+"applyPolicy: Bogus", "")
	touching, other := p.push("origin", "broken", "main", files{"broken/main.tf": value("one")}), p.push("origin", "other", "main", files{"net/main.tf": value("other")})
	p.awaitComment(p.open("writer", "broken"), "| `broken` | **Failed** |", "Bogus", "/tfagent preview "+touching)
	p.open("writer", "other")
	p.awaitStatus(other, "tfagent/production success")
	w.kubectl("delete", "configmap", broken.name)

	testenv.Contains(t, w.says("doctor", w.name), "has 5 open, and a server follows them")
	token := string(w.secret("forge").Data["token"])
	w.putSecret("forge", map[string]string{"token": "canary-revoked"})
	awaitAll(t, func() string { return w.says("status", w.name) }, "Pull requests:", "401", "InSync")
	testenv.Contains(t, w.tfagent(0, "status").text(), "Warning: the pull requests of net are not followed")
	testenv.Contains(t, w.tfagent(1, "doctor", w.name).text(), "ForgeFailed", "Secret forge")
	w.awaitRevision(p.push("origin", "main", "main", files{"net/main.tf": value("two")}))
	w.awaitOutcome(lifecycle.InSync, lifecycle.Applied, "")
	w.putSecret("forge", map[string]string{"token": token})
	w.awaitStatus("the problem to go", func(s lifecycle.Status) bool { return s.ForgeProblem == "" })
	testenv.Equal(t, "the runs", w.status().Number(), 2)
	testenv.Lacks(t, server.text()+w.kubectl("get", "configmaps", "-o=yaml"), "canary", token)
}

// mockedProject is a repository behind a stand-in for a forge's API.
type mockedProject struct {
	*forgemock.Server
	repository testenv.Repository
	url        string
}

func (w *world) mockProject(server *forgemock.Server, content files) mockedProject {
	root := w.t.TempDir()
	p := mockedProject{Server: server, repository: testenv.NewRepository(w.t, filepath.Join(root, forgemock.Repository))}
	p.url = testenv.ServeGitHTTP(w.t, root, forgemock.Token).URL + "/" + forgemock.Repository
	w.putSecret("git", map[string]string{"username": "deploy", "password": forgemock.Token})
	tip := p.repository.Commit(content)
	server.With(func(s *forgemock.State) { s.Tips["main"] = tip })
	return p
}

func (p mockedProject) settings(forge, dir string) string {
	return fmt.Sprintf("pullRequests: {forge: %s, apiURL: %s}\nsource:\n  git: {url: %s, secretName: git}\n  path: %s\n  pollInterval: 1s\n", forge, p.URL, p.url, dir)
}

func (p mockedProject) shown(number int) func() string {
	return func() (text string) {
		p.With(func(s *forgemock.State) {
			pull := s.Pulls[number-1]
			text = fmt.Sprint(len(pull.Comments), " comment ", pull.Comments, s.StatusOf(pull.Head), s.StatusOf(pull.MergeCommit))
		})
		return text
	}
}

func TestPullRequestsOnStandInsForGitHubAndGitLab(t *testing.T) {
	t.Parallel()
	for forge, serve := range map[string]func(testing.TB) *forgemock.Server{
		"GitHub": func(t testing.TB) *forgemock.Server { return forgemock.GitHub(t, nil) }, "GitLab": forgemock.GitLab,
	} {
		t.Run(forge, func(t *testing.T) {
			w, key := newWorld(t), testenv.NewSigningKey(t)
			p := w.mockProject(serve(t), files{"main.tf": value("one")})
			base := key.Sign(p.repository)
			w.putSecret("signers", map[string]string{"allowed_signers": key.AllowedSigner})
			w.put(automatic+p.settings(forge, ".")+"  verify: {secretName: signers}\n", "")
			p.repository.Git("checkout", "--quiet", "-b", "topic")
			unsigned := p.repository.Commit(files{"main.tf": value("two") + hcl(data("many", "count = 400\ninput = \"/merge ${count.index} and a long text to go with it\""))})
			signed := key.Sign(p.repository)
			p.repository.Git("branch", "unsigned", unsigned)
			p.repository.Git("checkout", "--quiet", "main")
			down := func(response http.ResponseWriter, _ *http.Request) bool {
				response.WriteHeader(http.StatusBadGateway)
				return true
			}
			p.With(func(s *forgemock.State) {
				s.Tips["main"], s.Fault = base, down
				s.Add(forgemock.Pull{Author: forgemock.Writer, Head: unsigned, Base: "main"})
			})
			w.serve()
			w.awaitRun(1)
			awaitAll(t, func() string { return w.status().ForgeProblem }, "502")
			p.With(func(s *forgemock.State) { s.Fault = nil })
			awaitAll(t, p.shown(1), "1 comment", "Unsigned", unsigned, " fail")

			p.With(func(s *forgemock.State) { s.Pulls[0].Head = signed })
			awaitAll(t, p.shown(1), "1 comment", "more changes do not fit", "Plan: 400 to add", "success +400 ~1 -0")
			p.repository.Git("merge", "--quiet", "--ff-only", signed)
			p.With(func(s *forgemock.State) {
				s.Tips["main"], s.Pulls[0].Closed, s.Pulls[0].MergeCommit, s.Pulls[0].FormerBase = signed, true, signed, base
			})
			awaitAll(t, p.shown(1), "1 comment", "As previewed", "success Applied")
			testenv.Equal(t, "the problem", w.status().ForgeProblem, "")
		})
	}
}
