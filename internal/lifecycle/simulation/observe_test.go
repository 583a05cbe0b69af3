package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/gate/rollout"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

// spec is what a workspace's ConfigMap holds.
type spec struct {
	files, account    int
	policy            workspace.ApplyPolicy
	remote, dependent bool
	// window allows applies from noon for an hour, and guarded has a rule ask for approval of deletes.
	window, guarded, scheduled, suspend, typo bool
	// overridable, limited and doomed set overridePolicy, applyRetryLimit and deletionPolicy.
	overridable, limited, doomed bool
	backedUp                     bool
}

// parsedSpec is a spec as the agent reads it. settings are the defaults if there is a problem.
type parsedSpec struct {
	text     string
	settings *workspace.Settings
	problem  error
}

var (
	parsedSpecs        sync.Map
	defaultSettings, _ = workspace.Parse(nil)
)

func (s spec) parse() *parsedSpec {
	if known, found := parsedSpecs.Load(s); found {
		return known.(*parsedSpec)
	}
	p := &parsedSpec{text: fmt.Sprintf("# files %d, account %d\napplyPolicy: %s\nsuspend: %t\n", s.files, s.account, s.policy, s.suspend)}
	add := func(wanted bool, line string) {
		if wanted {
			p.text += line + "\n"
		}
	}
	add(s.remote, "source: {git: {url: 'https://git.example.com/team/infra'}}\npullRequests: {forge: Gitea, secretName: forge}")
	add(s.dependent, "dependsOn: [a]")
	add(s.window, "applyWindows: [{cron: '0 12 * * *', duration: 1h}]")
	add(s.guarded, "rules: [{when: 'changes.destroy > 0', action: RequireApproval}]")
	add(s.scheduled, "schedule: {cron: '@every 6h'}")
	add(s.overridable, "overridePolicy: Allow")
	add(s.limited, "applyRetryLimit: 1")
	add(s.doomed, "deletionPolicy: Destroy")
	add(s.backedUp, "state: {backup: {url: 's3://backups', recipients: ["+testenv.AgeRecipient+"]}}")
	add(s.typo, "aplyPolicy: Never")
	if p.settings, p.problem = workspace.Parse([]byte(p.text)); (p.problem != nil) != s.typo {
		panic(fmt.Sprint("the model's settings do not read as meant: ", p.problem))
	} else if p.problem != nil {
		p.settings, p.problem = defaultSettings, lifecycle.Invalid(p.problem)
	}
	parsedSpecs.Store(s, p)
	return p
}

// reading is a workspace as an agent has read it.
type reading struct {
	seen     lifecycle.Observation
	spec     spec
	upstream gate.Upstream
	// inputs lack what comes from the source.
	inputs inputs
}

func (r reading) needsEngine() bool { return r.seen.Problem == nil && r.upstream.Missing == "" }

var errDeleted = lifecycle.Invalid(errors.New("the ConfigMap is gone"))

// read is what internal/observe does.
func (w *world) read(m *member) reading { return w.readWith(m, m.stored.record) }

func (w *world) readWith(m *member, record lifecycle.Record) (r reading) {
	served := w.scenario.Executor != cronJob
	if m.configMap != nil {
		r = w.readSpec(m, m.spec, m.configMap.annotations)
		r.seen.UID, r.seen.Served = m.configMap.uid, served
		return r
	}
	if r.seen = (lifecycle.Observation{Name: m.name, Settings: defaultSettings, Problem: errDeleted}); record.Deleting() {
		if m.stored.kept != nil {
			r = w.readSpec(m, *m.stored.kept, nil)
		}
		r.seen.Kept, r.seen.Suspend, r.seen.Annotations = true, false, maps.Clone(m.stored.annotations)
	}
	r.seen.Deleted, r.seen.Served, r.seen.Final = true, served, m.final
	return r
}

func (s spec) fingerprint() string { return key(s.files) }

func (w *world) readSpec(m *member, s spec, set map[lifecycle.Annotation]string) (r reading) {
	parsed, annotations := s.parse(), maps.Clone(set)
	r.seen = lifecycle.Observation{
		Name: m.name, HasKeys: true, Labelled: true, Annotations: annotations, Settings: parsed.settings, Problem: parsed.problem, Unreadable: s.typo,
		Suspend: parsed.settings.Suspend || annotations[lifecycle.Suspend] != "", Observed: lifecycle.Observed{Files: parsed.text},
	}
	r.spec, r.seen.OneOff.Operation = s, operationOf(annotations[lifecycle.OneOff])
	if parsed.problem != nil {
		return r
	}
	if w.scenario.Shape == twins {
		r.seen.Fingerprint = s.fingerprint()
	} else {
		r.seen.Fingerprint = m.name.Workspace
	}
	if s.remote {
		r.seen.Source = "git"
	}
	if d := m.dependency; d != nil {
		peer := w.peer(d)
		r.upstream = gate.Upstream{All: []string{"a"}, Versions: map[string]lifecycle.Blob{"a": peer.Outputs}, Missing: peer.Absence("team", "a")}
	}
	r.inputs = w.inputsAt(m, "")
	r.inputs.files = s.files
	r.seen.Observed.Unresolved = r.upstream.Missing != ""
	if r.seen.Observed.References = r.upstream.Missing; r.upstream.Missing == "" {
		r.seen.Observed.References = key(r.inputs.secret, r.inputs.upstream)
	}
	return r
}

func (w *world) peer(m *member) gate.Peer {
	r, record := w.read(m), m.stored.record
	peer := gate.PeerOf(r.seen, record)
	if r.seen.Problem != nil {
		peer.Needs, r.seen.Observed.References = record.Facts().DependsOn, record.Facts().Observed.References
	}
	peer.Labelled, peer.Ancestors, peer.Behind = true, r.upstream.All, record.Behind(r.seen)
	return peer
}

func (w *world) dependants(m *member) []string {
	for _, other := range w.members {
		if other.stored.status.DependsOn == m.name.Workspace {
			return []string{other.name.Workspace}
		}
	}
	return m.stored.dependants
}

func (w *world) turn(m *member, r reading, record lifecycle.Record) gate.Turn {
	find := func(_ context.Context, name string) (gate.Peer, error) { return w.peer(w.member(name)), nil }
	claims := func() rollout.Claims {
		copied := rollout.Claims{}
		maps.Copy(copied, w.claims)
		return copied
	}
	return gate.Turn{Seen: r.seen, Upstream: r.upstream, Record: record, Now: w.now, Namespace: gate.Namespace{
		Relatives: find, Members: find, Queues: w.scenario.Executor == servers,
		Dependants: func(context.Context) ([]string, error) { return w.dependants(m), nil },
		HasRun: func(_ context.Context, name string, number int) (bool, error) {
			return w.member(name).stored.record.Latest().Number >= number, nil
		},
		Alike: func(_ context.Context, like lifecycle.Status, unrun bool) (map[string]lifecycle.Status, bool, error) {
			return w.alike(like, unrun), true, nil
		},
		Exists:   func(_ context.Context, name string) (bool, error) { return w.member(name).configMap != nil, nil },
		Rollouts: func(context.Context) ([]rollout.Rollout, error) { return w.rollouts, nil },
		Claims:   func(context.Context, string) (rollout.Claims, error) { return claims(), nil },
		UpdateClaims: func(_ context.Context, _ string, edit func(rollout.Claims) (rollout.Claims, error)) error {
			edited, err := edit(claims())
			if edited != nil {
				w.claims = edited
			}
			return err
		},
	}}
}

func (w *world) alike(like lifecycle.Status, unrun bool) map[string]lifecycle.Status {
	found := map[string]lifecycle.Status{}
	for _, m := range w.members {
		if w.scenario.Shape == twins && (m.stored.status.Fingerprint == like.Fingerprint || unrun && w.read(m).seen.Fingerprint == like.Fingerprint) {
			found[m.name.Workspace] = m.stored.status
		}
	}
	return found
}

func (w *world) likeness(m *member, r reading, record lifecycle.Record) lifecycle.Likeness {
	if !record.NeedsComparing() {
		return lifecycle.Likeness{}
	}
	likeness, _ := w.turn(m, r, record).Likeness(context.Background()) // the model's reads do not fail
	return likeness
}

// release notes whether a workspace that was held may run again.
func (w *world) release(m *member, r reading, record lifecycle.Record) lifecycle.Observation {
	if record.Held() == "" {
		return r.seen
	}
	seen, _, _ := w.turn(m, r, record).Release(context.Background()) // the model's reads do not fail
	return seen
}
