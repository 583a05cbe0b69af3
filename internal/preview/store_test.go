package preview

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/workspace"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAnExpiredResultIsDeleted(t *testing.T) {
	cluster := testenv.SharedCluster(t)
	env := Environment{Client: cluster.Client, Namespace: cluster.Namespace(t), Patience: time.Minute}
	stored := NewStore(env.Client, env.name("net"))
	var old, fresh Answer
	testenv.Must(t, stored.amend(t.Context(), func(answers *Answers) {
		old = answers.take(Request{ID: "old"}, Outcome{Phase: Planning}, time.Now().Add(-Lifetime))
		answers.Find("old").Phase = Planned
		fresh = answers.take(Request{ID: "fresh"}, Outcome{Phase: Planning}, time.Now())
	}))
	testenv.Must(t, errors.Join(stored.saveResult(t.Context(), old, Result{}), stored.saveResult(t.Context(), fresh, Result{})))
	_, err := Desk{Env: env}.Expire(t.Context(), "net")
	testenv.Must(t, err)
	for i, name := range ResultSecrets("net")[:2] {
		secret, err := env.Client.Secrets(env.Namespace).Find(t.Context(), name)
		testenv.Equal(t, "whether "+name+" is there", fmt.Sprint(secret != nil, err), fmt.Sprint(i == 1, nil))
	}
}

func TestAJobGetsTheSameValuesAndAnswersOnlyItsOwnOrder(t *testing.T) {
	cluster := testenv.SharedCluster(t)
	stored := NewStore(cluster.Client, lifecycle.Name{Namespace: cluster.Namespace(t), Workspace: "net"})
	text := []byte("variables: [{name: a, value: 1.10}, {name: b, valueFrom: {secretKeyRef: {name: s, key: K}}}]\nenvFrom: [{secretRef: {name: s}}]\n" +
		"state: {backendConfig: [{name: c, value: [1]}]}")
	settings, err := workspace.Parse(text)
	testenv.Must(t, err)
	values, err := inputs.Resolve(t.Context(), settings, func(context.Context, inputs.Object) (map[string][]byte, error) {
		return map[string][]byte{"K": []byte("not UTF-8: \xff")}, nil
	}, nil)
	order := Order{
		Task: Task{Workspace: "net", Label: "pull-1", Upload: gz.Compress(text)}, FormerSecrets: []string{"\xfe"},
		Spec: pipeline.Spec{Settings: settings, Keys: map[string][]byte{"main.tf": {1}}, Digest: "d", Values: values}, settings: text,
	}
	testenv.Must(t, errors.Join(err, stored.HandOver(t.Context(), "one", order)))
	got, err := stored.takeOrder(t.Context(), "one")
	if err != nil || !reflect.DeepEqual(got.Spec, order.Spec) || !reflect.DeepEqual(got.Task, order.Task) || !slices.Equal(got.FormerSecrets, order.FormerSecrets) {
		t.Fatalf("the Job gets %+v and %v, want %+v", got, err, order)
	}

	testenv.Must(t, stored.HandOver(t.Context(), "two", order))
	_, err = stored.takeOrder(t.Context(), "one")
	testenv.Equal(t, "a late Job's errors", fmt.Sprint(err, stored.reply(t.Context(), "one", Result{})), fmt.Sprint(errWithdrawn, errWithdrawn))
}
