package web

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

func TestNoRequestReachesTheClusterButWithTheRightCredential(t *testing.T) {
	type headers = map[string]string
	const ask = "POST /n/a/w/net/ask"
	for name, c := range map[string]struct {
		key, request string
		headers      headers
		status       int
		// sent is the credential that the API server gets, if it is called.
		sent string
	}{
		"no key":                  {"k", "GET /", nil, 401, ""},
		"a wrong key":             {"k", "GET /?token=x", headers{"Cookie": "tfagent80=x"}, 401, ""},
		"the key in the address":  {"k", "GET /?token=k", nil, 303, ""},
		"the key in a cookie":     {"k", "GET /", headers{"Cookie": "tfagent80=k"}, 200, "Bearer own"},
		"another port's cookie":   {"k", "GET /", headers{"Cookie": "tfagent81=k"}, 401, ""},
		"a name that is not ours": {"k", "GET /?token=k", headers{"Host": "localhost.example.com:80"}, 421, ""},
		"another site's form":     {"k", ask, headers{"Cookie": "tfagent80=k", "Sec-Fetch-Site": "cross-site"}, 403, ""},
		"another port's form":     {"k", ask, headers{"Cookie": "tfagent80=k", "Sec-Fetch-Site": "same-site"}, 403, ""},
		"an old browser's form":   {"k", ask, headers{"Cookie": "tfagent80=k", "Origin": "http://example.com"}, 403, ""},
		"no viewer's token":       {"", "GET /?token=", nil, 401, ""},
		"another scheme":          {"", "GET /", headers{"Authorization": "Basic YTpi"}, 401, ""},
		"a proxy's token":         {"", "GET /", headers{"Authorization": "bearer a", "Cookie": "tfagent80=b", "Host": "example.com:80"}, 200, "Bearer a"},
		"the form's token":        {"", "GET /", headers{"Cookie": "tfagent80=b", "Impersonate-User": "admin"}, 200, "Bearer b"},
		"another site's login":    {"", "POST /login", headers{"Sec-Fetch-Site": "cross-site"}, 403, ""},
	} {
		t.Run(name, func(t *testing.T) {
			sent := make(chan string, 100)
			config := &rest.Config{BearerToken: "own", Host: testenv.ServeHTTP(t, func(response http.ResponseWriter, request *http.Request) {
				sent <- request.Header.Get("Authorization") + request.Header.Get("Impersonate-User")
				response.WriteHeader(http.StatusForbidden)
			})}
			calling, err := client.ForViewers(config)
			if c.key != "" {
				calling, err = client.New(config, "")
			}
			testenv.Must(t, err)
			method, path, _ := strings.Cut(c.request, " ")
			request, response := httptest.NewRequest(method, "http://127.0.0.1:80"+path, nil), httptest.NewRecorder()
			for name, value := range c.headers {
				if request.Header.Set(name, value); name == "Host" {
					request.Host = value
				}
			}
			handler(Options{Client: calling, Namespaces: []string{"a"}, Key: c.key}).ServeHTTP(response, request)
			testenv.Equal(t, "the status", response.Code, c.status)
			testenv.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
			testenv.Equal(t, "whether the cluster was called", len(sent) > 0, c.sent != "")
			for len(sent) > 0 {
				testenv.Equal(t, "the credential", <-sent, c.sent)
			}
		})
	}
}

func TestARedirectStaysOnTheSite(t *testing.T) {
	for path, want := range map[string]string{
		"/": "/", "/?q=a": "/?q=a", "/n/a/w/b/plan?id=c": "/n/a/w/b/plan?id=c",
		"": "/", "//example.com": "/", `/\example.com`: "/", "/\t/example.com": "/", "https://example.com": "/", `/a/../\example.com`: "/",
	} {
		testenv.Equal(t, "the redirect to "+path, within(path), want)
	}
}

func visiting(query string) *visit {
	request := httptest.NewRequest(http.MethodGet, "/?"+query, nil)
	return &visit{request: request, query: request.URL.Query()}
}

func TestThePagesOfAPlanShowEachResourceOnceAndEveryDestroyFirst(t *testing.T) {
	for seed := range uint64(20) {
		random, diff := rand.New(rand.NewPCG(seed, 0)), changes.Diff{}
		for i := range random.IntN(3 * planPage) {
			module := []string{"", "module.a.", `module.b["x.y z"].module.c.`}[random.IntN(3)]
			diff.Resources = append(diff.Resources, changes.Resource{Address: fmt.Sprint(module, "thing.n", i), Action: kinds[random.IntN(len(kinds))].action})
		}
		var shown []changes.Resource
		for address := "?"; address != ""; {
			_, query, _ := strings.Cut(address, "?")
			page := changesOf(visiting(query), diff)
			for _, m := range page.modules {
				for _, r := range m.resources {
					testenv.Equal(t, "the address", strings.TrimPrefix(m.name+"."+r.name, "."), r.change.Address)
					shown = append(shown, r.change)
				}
			}
			address = page.pager.next
		}
		harmless := func(r changes.Resource) bool { return r.Action != "delete" && r.Action != "replace" }
		if first := slices.IndexFunc(shown, harmless); first >= 0 && len(slices.DeleteFunc(slices.Clone(shown[first:]), harmless)) > 0 {
			t.Errorf("seed %d: a destroy comes after another change", seed)
		}
		for _, list := range [][]changes.Resource{shown, diff.Resources} {
			slices.SortFunc(list, func(a, b changes.Resource) int { return strings.Compare(a.Address, b.Address) })
		}
		testenv.Equal(t, fmt.Sprint("the resources of seed ", seed), fmt.Sprint(shown), fmt.Sprint(diff.Resources))
	}
}

func TestTheFleetPutsWhatNeedsAPersonFirst(t *testing.T) {
	for query, want := range map[string]string{
		"": "d c e | b f a", "page=9": "d c e | b f a", "page=x": "d c e | b f a", "phase=Failed": "c | ", "namespace=two": "d | b f",
		"q=TWO/": "d | b f", "q=two+applying": " | b", "q=none": " | ",
	} {
		var statuses []client.Status
		for i, phase := range []lifecycle.Phase{lifecycle.InSync, lifecycle.Applying, lifecycle.Failed, lifecycle.AwaitingApproval, lifecycle.Drifted, lifecycle.Waiting} {
			s := client.Status{Name: string(rune('a' + i)), Namespace: []string{"one", "two"}[i%2]}
			s.Phase, s.Message = phase, string(phase)
			statuses = append(statuses, s)
		}
		f := fleetOf(visiting(query), statuses)
		names := func(of []client.Status) (text string) {
			for _, s := range of {
				text += " " + s.Name
			}
			return strings.TrimSpace(text)
		}
		testenv.Equal(t, "the fleet for "+query, names(f.urgent)+" | "+names(f.rest), want)
	}
}

func TestAPlansPageSaysWhatHasBecomeOfIt(t *testing.T) {
	for _, c := range []struct {
		id, want string
		status   lifecycle.Status
	}{
		{"a", "", lifecycle.Status{Plan: "a"}},
		{"a", "", lifecycle.Status{ApprovedPlan: "a"}},
		{"a", "replaced by plan b", lifecycle.Status{Plan: "b", DiffDigest: "same"}},
		{"a", "was rejected", lifecycle.Status{HandledReject: "a"}},
		{"a", "no longer waits", lifecycle.Status{DiffDigest: "same"}},
		{"", "", lifecycle.Status{DiffDigest: "same"}},
		{"", "another plan", lifecycle.Status{DiffDigest: "other"}},
		{"", "another plan", lifecycle.Status{Plan: "b", DiffDigest: "same"}},
	} {
		if got := outdated(c.id, "same", client.Status{Status: c.status}); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("plan %q under %+v: got %q, want %q", c.id, c.status, got, c.want)
		}
	}
}

func TestAHooksSummaryIsShownAsText(t *testing.T) {
	var c planChanges
	c.diff.Reports = changes.Reports{{Hook: "scan", Summary: "<script>1 finding", Failure: "failed", Policy: "RequireApproval"}}
	var page strings.Builder
	testenv.Must(t, changesView(c).Render(t.Context(), &page))
	testenv.Contains(t, page.String(), "The hook scan asks for approval", "&lt;script&gt;1 finding")
}
