package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// ui starts the page, and returns its origin and the address that it has printed.
func (w *world) ui(flags ...string) (p *process, origin, printed string) {
	p = w.start(append([]string{"ui"}, flags...)...)
	p.awaitText("\n")
	printed = strings.TrimSpace(p.output())
	origin, _, _ = strings.Cut(printed, "/?")
	return p, strings.TrimSuffix(origin, "/"), printed
}

// uiInAPod starts it with the shipped arguments, and with nothing of a cluster but what that pod has.
func (w *world) uiInAPod(namespaces string) (origin string) {
	api, err := url.Parse(cluster.Config.Host)
	testenv.Must(w.t, err)
	var arguments []string
	for _, m := range parseManifests(w.t, w.kubectl("kustomize", shipped("ui"))) {
		for _, container := range m.pod().Spec.Containers {
			arguments = strings.Fields(strings.NewReplacer(":8080", "127.0.0.1:0", "/etc/tfagent/api/ca.crt", cluster.Config.CAFile, "$(POD_NAMESPACE)", namespaces).
				Replace(strings.Join(container.Args[1:], " ")))
		}
	}
	_, origin, _ = w.with("KUBECONFIG=", "KUBERNETES_SERVICE_HOST="+api.Hostname(), "KUBERNETES_SERVICE_PORT="+api.Port()).ui(arguments...)
	return origin
}

// person returns the token of a new account, which is in the RoleBinding tfagent-ROLE if that is not empty.
func (w *world) person(name, role string) string {
	w.kubectl("create", "serviceaccount", name)
	if role != "" {
		w.kubectl("set", "subject", "rolebinding", "tfagent-"+role, "--serviceaccount="+w.namespace+":"+name)
		w.as(name).awaitRight("get", "configmaps", true)
	}
	return w.configOf(name).BearerToken
}

func (w *world) page() string { return "/n/" + w.namespace + "/w/" + w.name }

// fetch makes a request with headers given as names and values, and follows no redirect.
func fetch(t *testing.T, address string, form url.Values, headers ...string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, address, strings.NewReader(form.Encode()))
	testenv.Must(t, err)
	if form != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(data)
}

func signIn(b *testenv.Browser, address, token string) {
	b.Open(address)
	b.Type("#token", token+testenv.Enter)
	b.AwaitText("header", "Sign out")
}

// wantSound checks the page that is open, on a light desktop and on a dark phone.
func wantSound(t *testing.T, b *testenv.Browser) {
	t.Helper()
	on := " on " + b.Eval("location.pathname")
	for _, screen := range []struct {
		width  int
		scheme string
	}{{375, "dark"}, {1280, "light"}} {
		b.Emulate(screen.width, screen.scheme)
		if found := b.Violations(); found != "" {
			t.Errorf("axe-core finds%s, %s:\n%s", on, screen.scheme, found)
		}
		if b.Eval("document.documentElement.scrollWidth > innerWidth") != "false" {
			t.Errorf("it is wider than a screen of %d%s", screen.width, on)
		}
	}
	testenv.Equal(t, "the elements that users' text has made"+on, b.Eval(`document.querySelectorAll("main img[src=x], marquee").length`), "0")
	testenv.Lacks(t, b.Eval("document.documentElement.outerHTML"), "canary-")
	testenv.Equal(t, "the console"+on, b.Errors(), "")
}

const markup = "<img src=x onerror=alert(1)><marquee>"

// reviewed has, from "one" to "two", a resource for each action, some of them in a module.
func reviewed(version string) files {
	return files{"part/main.tf": `
variable "version_" {}
resource "terraform_data" "replaced" { triggers_replace = var.version_ }
resource "terraform_data" "named" { for_each = toset([var.version_]) }
`, "main.tf": fmt.Sprintf(`
variable "password" { sensitive = true }
module "part" {
  source   = "./part"
  version_ = %q
}
resource "terraform_data" "updated" { input = { note = "%[2]s %[1]s", password = var.password } }
output "note" { value = "%[2]s" }
output "password" {
  value     = var.password
  sensitive = true
}
output "unmarked" { value = nonsensitive(var.password) }
check "capacity" {
  assert {
    condition     = "%[1]s" == var.password
    error_message = "It is nearly full."
  }
}
`, version, markup)}
}

func TestAViewerReadsEveryScreenAndAnApproverDecides(t *testing.T) {
	w := newWorld(t)
	repository := testenv.NewRepository(t, t.TempDir())
	repository.Commit(reviewed("one"))
	w.putSecret("database", map[string]string{"password": "canary-password"})
	w.enlist(w.name, automatic+allowPreviews+fmt.Sprintf(`source: {git: {url: 'file://%s'}}
variables: [{name: password, valueFrom: {secretKeyRef: {name: database, key: password}}}]
rules: [{when: changes.destroy > 0, message: it loses data}]`, repository.Dir), "")
	app, broken := w.enlist("app", automatic+"dependsOn: [net]", value("one")), w.enlist("broken", automatic, "not a configuration")
	w.serveFleet()
	app.awaitApplied()
	broken.awaitStatus("the failure", func(s lifecycle.Status) bool { return s.Phase == lifecycle.Failed })
	w.putRollout("regions", "workspaces: [app, broken]")
	w.putRollout("mistyped", "workspaces: 3")
	w.kubectl("apply", "-k", shipped("people"))
	viewer, approver, stranger := w.person("viewer", "viewer"), w.person("approver", "approver"), w.person("stranger", "")
	origin, b := w.uiInAPod(w.namespace+",closed"), testenv.StartBrowser(t)

	b.Open(origin + "/graph")
	b.Type("#token", "wrong"+testenv.Enter)
	b.AwaitText("main", "does not accept that token")
	wantSound(t, b)
	signIn(b, origin+w.page()+"/outputs", viewer)
	b.AwaitText("#content", "as tfagent roles prints it")
	w.kubectlWith(w.says("roles"), "apply", "--server-side", "--force-conflicts", "-f", "-").wantExit(0)
	b.AwaitText("#content", "note "+markup+" password sensitive, and never shown unmarked sensitive, and never shown")

	b.Open(origin)
	testenv.Contains(t, b.Text("main"), "Namespace closed is not shown", "tfagent-viewer", "Needs a person 1")
	reviewed("two").WriteTo(t, repository.Dir)
	repository.Git("add", "--all")
	repository.Git("commit", "--message", markup)
	w.annotate("run", "1")
	b.AwaitText("main", "Needs a person 2") // by itself
	testenv.Equal(t, "the fleet's order", b.Text("tbody th a"), "net broken app")
	wantSound(t, b)
	b.Click(`.chip[href*="phase=Failed"]`)
	b.AwaitText("main", "Show all workspaces")
	testenv.Equal(t, "the failed ones", b.Text("tbody th a"), "broken")
	b.Type("body", "/")
	b.Type(":focus", "APP"+testenv.Enter)
	b.AwaitText("main", "Nothing matches")
	testenv.Equal(t, "the query", b.Eval("location.search"), "?phase=Failed&q=APP")

	w.preview(0, "--ref=main")
	plan := w.status().Plan
	for _, screen := range [][]string{
		{w.page(), "Awaiting approval", "Next:", markup, "You may only look", "tfagent-approver", "Run 2"},
		{w.page() + "/plan", plan, markup + " by ", "it loses data", "It is nearly full", "1 to delete", "1 to replace", "forced by triggers_replace", markup + " two", "You may not decide"},
		{w.page() + "/runs", "Run 2", "Run 1", "apply"},
		{w.page() + "/runs/1", "Run 1", "terraform_data.updated"},
		{w.page() + "/audit", "+3 ~0 -0"},
		{w.page() + "/previews", "Preview 1", "main"},
		{w.page() + "/previews/1", "cannot be approved", "forced by triggers_replace"},
		{w.page() + "/outputs", markup},
		{w.page() + "/snapshots", "never shows a state"},
		{"/graph", "net", "app", "closed"},
		{"/rollouts", "regions", "1 of 2 done", "broken", "mistyped in"},
		{"/n/elsewhere/w/net", "There is no such page"},
	} {
		b.Open(origin + screen[0])
		testenv.Contains(t, b.Text("main"), screen[1:]...)
		testenv.Equal(t, "the buttons that a viewer can press on "+screen[0], b.Text("main form[method=post] button:enabled"), "")
		wantSound(t, b)
	}
	b.Open(origin + w.page() + "/plan")
	testenv.Equal(t, "the plan's order", b.Text(".resource .address"), `terraform_data.named["one"] terraform_data.replaced terraform_data.named["two"] terraform_data.updated`)
	b.Open(origin + w.page() + "/plan?action=create&q=named")
	testenv.Equal(t, "what the filters leave", b.Text(".resource .address"), `terraform_data.named["two"]`)

	// Behind a proxy the token is a header. What one viewer has read, the next does not get.
	approval := url.Values{"plan": {plan}, "decision": {"approve"}}
	for _, refused := range []struct {
		path, token string
		form        url.Values
		want        string
	}{{"/plan", stranger, nil, "tfagent-viewer"}, {"/decide", viewer, approval, "tfagent-approver"}} {
		status, body := fetch(t, origin+w.page()+refused.path, refused.form, "Authorization", "Bearer "+refused.token)
		testenv.Equal(t, "the status of "+refused.path, status, http.StatusForbidden)
		testenv.Contains(t, body, refused.want)
		testenv.Lacks(t, body, plan)
	}

	b.Click("header button")
	b.AwaitText("h1", "Sign in")
	signIn(b, origin+w.page()+"/plan", approver)
	wantSound(t, b)
	b.Type("#reason", markup+testenv.Tab+testenv.Enter) // by keyboard alone
	b.AwaitText("#notice", "Your approval is set")
	b.AwaitText("#header .badge", "In sync")
	testenv.Contains(t, w.says("audit", w.name), "system:serviceaccount:"+w.namespace+":approver", markup)
	b.Open(origin + w.page() + "/audit")
	testenv.Contains(t, b.Text("main"), ":approver", markup, plan)
	wantSound(t, b)
}

func TestThePageOnALaptopActsAndNeverAppliesAPlanThatItDidNotShow(t *testing.T) {
	w := newWorld(t)
	messages := make(chan string, 100)
	hook := testenv.ServeHTTP(t, func(_ http.ResponseWriter, request *http.Request) {
		var message struct{ URL string }
		_ = json.NewDecoder(request.Body).Decode(&message)
		messages <- message.URL
	})
	proxy := cluster.Proxy(t)
	server, origin, printed := w.via(proxy.Config).ui()
	b := testenv.StartBrowser(t)
	b.Open(origin)
	b.AwaitText("h1", "This page needs its token")
	b.Open(printed)
	testenv.Equal(t, "the address, without the token", b.Eval("location.href"), origin+"/")
	b.AwaitText("main", "No workspaces yet")
	wantSound(t, b)

	w.putSecret("hook", map[string]string{"url": hook})
	settings := "notifications: [{format: Generic, urlFrom: {secretKeyRef: {name: hook, key: url}}}]"
	w.enlist(w.name, settings, value("one"))
	w.serveFleet("--ui-url=" + origin)
	awaitPlan := func(other string) string {
		return w.awaitStatus("another plan", func(s lifecycle.Status) bool { return s.Plan != "" && s.Plan != other && settled(s) }).Plan
	}
	first := awaitPlan("")
	testenv.Await(t, "the notification", func() bool { return len(messages) > 0 })
	link := <-messages
	b.Open(link)
	b.AwaitText("#approve", first)
	w.put(settings, things("a", "b"))
	second := awaitPlan(first)
	b.AwaitText("#standing", "Plan "+first+" was replaced by plan "+second)
	testenv.Equal(t, "the buttons that are left", b.Text("main form[method=post] button:enabled"), "")
	b.Eval(`document.querySelector("#decision fieldset").disabled = false`) // as if the click had come before the news
	b.Eval(`document.getElementById("approve").click()`)
	b.AwaitText("h1", "That was not done")
	testenv.Equal(t, "the approval", w.configMap(w.name).Annotations[string(lifecycle.Approve)], "")
	b.Open(link)
	testenv.Equal(t, "what an old link offers", b.Text("#decision"), "")

	press := func(button string) { // once the page has caught up
		testenv.Await(t, "the latest run on the page", func() bool { return b.Eval(`document.querySelector("[name=run]")?.value`) == w.status().Run })
		b.Click(button)
	}
	b.Click("#standing a")
	b.Type("#reason", "not on a Friday")
	b.Open(origin + w.page() + "/plan?action=create") // which keeps the reason
	b.Click("#reject")
	w.awaitStatus("the rejection", func(s lifecycle.Status) bool { return s.Answers(lifecycle.Reject, second) })
	testenv.Contains(t, w.says("audit", w.name), "not on a Friday")
	b.Click("#ask-suspend")
	b.AwaitText("#header .badge", "Suspended")
	press("#ask-resume")
	b.AwaitText("#ask-suspend", "Suspend")
	w.awaitStatus("it to settle", settled)
	press("#ask-plan")
	b.AwaitText("#notice", "A plan was asked for")
	w.awaitStatus("the plan", func(s lifecycle.Status) bool { return s.HandledPlan != "" && settled(s) })

	lift := w.order("hold-create-b")
	press("#ask-apply")
	w.awaitStatus("the run", func(s lifecycle.Status) bool { return s.HandledRun != "" && s.Plan != "" && settled(s) })
	b.Open(origin + w.page() + "/plan")
	b.Click("#approve")
	w.awaitHeld("create-b")
	b.AwaitText("#log", "trial_thing.b") // while it runs
	b.AwaitText("#ask-cancel", "Cancel run")
	press("#ask-cancel")
	testenv.Contains(t, b.Confirm(), "in the middle of an apply")
	b.AwaitText("#notice", "The cancel was asked for")
	w.awaitStatus("the cancel", func(s lifecycle.Status) bool { return s.HandledCancel != "" })
	lift()
	w.awaitStatus("its end", settled)

	w.tfagent(0, "destroy", w.name)
	destroy := url.Values{"plan": {w.status().Plan}, "decision": {"approve"}, "confirm": {"another"}}
	_, key, _ := strings.Cut(printed, "token=")
	_, body := fetch(t, origin+w.page()+"/decide", destroy, "Authorization", "Bearer "+key)
	testenv.Contains(t, body, "type its name")
	b.Open(origin + w.page() + "/plan")
	wantSound(t, b)
	b.Type("#confirm", w.name+testenv.Enter)
	testenv.Equal(t, "the approval after Enter", w.configMap(w.name).Annotations[string(lifecycle.Approve)] == destroy.Get("plan"), false)
	b.Click("#approve")
	b.AwaitText("#header .badge", "Destroyed")
	w.wantThings(0)
	_, body = fetch(t, origin+w.page()+"/ask", url.Values{"run": {"1"}, "action": {"apply"}}, "Authorization", "Bearer "+key)
	testenv.Contains(t, body, "has started since this page was shown")

	proxy.Set(func(*http.Request) testenv.Fault { return testenv.Cut })
	b.AwaitText("#outage", "The cluster cannot be reached. What you see is from")
	wantSound(t, b)
	proxy.Set(nil)
	testenv.Await(t, "the warning to go", func() bool { return b.Text("#outage") == "" })
	server.kill()
	b.AwaitText("#outage", "server cannot be reached")
	testenv.Contains(t, w.tfagent(4, "ui", "--listen=0.0.0.0:0").text(), "--viewer-tokens")
}

func TestAnOutputThatBecomesSensitiveIsHiddenThoughItsApplyFails(t *testing.T) {
	w := newWorld(t)
	const output = "output \"key\" {\n  value = \"canary-output\"\n  sensitive = %t\n}\n"
	_, origin, printed := w.ui()
	_, key, _ := strings.Cut(printed, "token=")
	shown := func() string {
		_, body := fetch(t, origin+w.page()+"/outputs", nil, "Authorization", "Bearer "+key)
		return body
	}
	w.put(automatic, fmt.Sprintf(output, false))
	w.run(0)
	testenv.Contains(t, shown(), "canary-output")
	w.put(automatic, fmt.Sprintf(output, true)+"resource \"terraform_data\" \"a\" {\n  provisioner \"local-exec\" { command = \"exit 1\" }\n}\n")
	w.run(1)
	testenv.Contains(t, shown(), "sensitive, and never shown")
}
