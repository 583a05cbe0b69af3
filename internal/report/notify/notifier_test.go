package notify_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report"
	"github.com/tfagent/tfagent/internal/report/notify"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

// notifierFor returns a Notifier whose every Secret holds the URL of webhook.
func notifierFor(t *testing.T, webhook http.HandlerFunc) *notify.Notifier {
	address := testenv.ServeHTTP(t, webhook) + "/canary"
	client, err := kube.New(&rest.Config{Host: testenv.ServeHTTP(t, func(response http.ResponseWriter, _ *http.Request) {
		response.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(response).Encode(corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Data: map[string][]byte{"url": []byte(address)},
		})
	})})
	testenv.Must(t, err)
	return notify.New(client.Secrets("team"))
}

// tell reports a failure of a workspace, and returns that workspace's log.
func tell(t *testing.T, notifier *notify.Notifier, name string) *strings.Builder {
	settings, err := workspace.Parse([]byte("notifications: [{urlFrom: {secretKeyRef: {name: hook, key: url}}}]"))
	testenv.Must(t, err)
	log := &strings.Builder{}
	notifier.Tell(t.Context(), report.News{
		Namespace: "team", Workspace: name, Changed: true, Outcome: lifecycle.Outcome{Phase: lifecycle.Failed},
		Notifications: settings.Notifications, Log: slog.New(slog.NewTextHandler(log, nil)),
	})
	return log
}

func TestEachDeliveryThatAStopDropsIsWarnedOfOnce(t *testing.T) {
	stopping, stop := context.WithCancel(t.Context())
	notifier := notifierFor(t, func(_ http.ResponseWriter, request *http.Request) {
		if body, _ := io.ReadAll(request.Body); strings.Contains(string(body), "hangs") {
			stop()
			<-request.Context().Done()
		}
	})
	delivered, hanging, queued := tell(t, notifier, "first"), tell(t, notifier, "hangs"), tell(t, notifier, "queued")
	notifier.Flush(stopping)
	check := func() {
		testenv.Equal(t, "the log of the one that was delivered", delivered.String(), "")
		for _, log := range []*strings.Builder{hanging, queued} {
			testenv.Contains(t, log.String(), "level=WARN", "dropped", "notification=0")
			testenv.Equal(t, "the lines of "+log.String(), strings.Count(log.String(), "\n"), 1)
		}
	}
	check()
	later := tell(t, notifier, "later")
	notifier.Flush(t.Context())
	testenv.Equal(t, "the log of a later one", later.String(), "")
	check()
}

func TestFlushWaitsForDeliveriesInTheirOrder(t *testing.T) {
	bodies := make(chan string, 3)
	notifier := notifierFor(t, func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		bodies <- string(body)
	})
	names := []string{"alpha", "beta", "gamma"}
	for _, name := range names {
		tell(t, notifier, name)
	}
	notifier.Flush(t.Context())
	testenv.Equal(t, "the deliveries", len(bodies), len(names))
	for _, name := range names {
		testenv.Contains(t, <-bodies, name)
	}
}

func TestARefusalIsWarnedOfWithoutTheURL(t *testing.T) {
	notifier := notifierFor(t, http.NotFound)
	log := tell(t, notifier, "net")
	notifier.Flush(t.Context())
	testenv.Contains(t, log.String(), "could not send a notification", "answered 404")
	testenv.Lacks(t, log.String(), "canary")
}

func TestAMessageHasTheCommitTheResourcesAndOneCommand(t *testing.T) {
	var bodies []string
	notifier := notifierFor(t, func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		bodies = append(bodies, string(body))
	})
	settings, err := workspace.Parse([]byte("notifications: [{format: Slack, phases: [AwaitingApproval, Drifted], urlFrom: {secretKeyRef: {name: hook, key: url}}}]"))
	testenv.Must(t, err)
	notifier.Page = "https://page.example.com/"
	record := testenv.FromJSON[lifecycle.Record](t, `{"runs": [{"number": 1, "changes": {"add": 1}, "commit": {"author": "the author", "subject": "Add a queue"}}],
		"plan": {"id": "abc"}, "resources": ["create a.queue"]}`)
	for _, outcome := range []lifecycle.Outcome{
		{Phase: lifecycle.Drifted, Reason: lifecycle.Rejected},
		{Phase: lifecycle.AwaitingApproval, Message: "it awaits approval: apply it with `kubectl annotate`"},
	} {
		notifier.Tell(t.Context(), report.News{Log: slog.New(slog.DiscardHandler), Namespace: "team", Workspace: "net", Changed: true, Outcome: outcome, Record: record, Notifications: settings.Notifications})
	}
	notifier.Flush(t.Context())
	testenv.Equal(t, "the messages", len(bodies), 1)
	testenv.Contains(t, bodies[0], "by the author: Add a queue", "create a.queue", "tfagent approve net abc -n team", "https://page.example.com/n/team/w/net/plan?id=abc|Open")
	testenv.Lacks(t, bodies[0], "kubectl")
}
