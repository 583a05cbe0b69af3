package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tfagent/tfagent/internal/gate/rollout"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/workspace"
)

// executor is how runs get started.
type executor string

const (
	servers executor = "two servers"
	jobs    executor = "two servers with Jobs"
	cronJob executor = "a CronJob"
)

// shape is how the workspaces relate.
type shape string

const (
	alone           shape = "one workspace"
	chain           shape = "a dependency and its dependant"
	twins           shape = "a workspace and the name that it may be given by hand"
	orderedRollout  shape = "an ordered rollout"
	parallelRollout shape = "a parallel rollout"
)

// scenario is what stays the same throughout a history.
type scenario struct {
	Executor executor
	Shape    shape
	Policy   workspace.ApplyPolicy
	// Configured keeps state in a backend of the configuration's own.
	Configured bool
	// Remote adds a git source. Unbounded lets it read a file by a computed path.
	Remote, Unbounded bool
	// Prompt agents notice a change of the ConfigMap before each step, and others only when an event says so.
	Prompt bool
	// Overridable, Limited and Doomed are how those settings start.
	Overridable, Limited, Doomed bool
	// BackedUp sets state.backup, Imports lets the provider import, and Checked adds an AfterApply hook.
	BackedUp, Imports, Checked bool
	// Serialised takes each record through its stored form, which is slow.
	Serialised bool
}

// commit is the version of each file of the repository. The root module names outside, and reads hidden
// only by a computed path.
type commit struct{ root, outside, hidden, readme int }

// world is the cluster, the repository and the clock.
type world struct {
	scenario scenario
	now      time.Time
	members  []*member
	commits  []commit
	// These are faults that last until they are lifted.
	sourceDown, noNodes, dropsWrites, storeDown bool

	rollouts []rollout.Rollout
	claims   rollout.Claims

	lastID int
	// writes counts the changes that agents make, so that a history can tell when they are at rest.
	writes    int
	violation *violation
	coverage  *coverage
	// trace is nil except when a history that has failed is shown.
	trace *[]string
}

// member is a workspace, with all that is stored of it and all that it has made.
type member struct {
	name       lifecycle.Name
	dependency *member
	// configMap is nil while it is deleted, and spec is what it holds or last held.
	configMap *configMap
	spec      spec
	// final is the ConfigMap as a watch saw it go.
	final  *lifecycle.Observation
	secret int
	stored stored
	cloud  []thing
	backup *state

	servers [2]server
	job     *job
	// agents are the processes that have started and not ended, by server. A pod is the last.
	agents  [3]*agent
	witness witness
}

type configMap struct {
	uid         string
	version     int
	annotations map[lifecycle.Annotation]string
}

// stored is what the agents keep in the cluster, and the state wherever that is.
type stored struct {
	record        lifecycle.Record
	recordVersion int
	status        lifecycle.Status
	bundle        *plan
	state         *state
	snapshot      *state
	// fence is the only agent that may write a Managed state.
	fence *agent
	// holder has the Lease, which expires once it has been dead for some time.
	holder     *agent
	marked     bool
	dependants []string
	// kept is the copy of its ConfigMap, and annotations are those of its status.
	kept        *spec
	annotations map[lifecycle.Annotation]string
}

// thing is a real resource.
type thing struct {
	address, id string
	// named is set once a stored record's journal has had it. accepted is set once a person has gone
	// on without it in the state.
	named, accepted bool
}

func newWorld(s scenario, covered *coverage) *world {
	w := &world{scenario: s, now: time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC), commits: []commit{{}}, coverage: covered}
	names := []string{"a", "b"}
	switch s.Shape {
	case alone:
		names = names[:1]
	case orderedRollout:
		w.rollouts = rolloutOf(names, "OrderedReady")
	case parallelRollout:
		names = append(names, "c")
		w.rollouts = rolloutOf(names, "Parallel")
	case chain, twins:
	}
	for i, name := range names {
		m := &member{name: lifecycle.Name{Namespace: "team", Workspace: name}, witness: newWitness()}
		m.spec = spec{files: 1, policy: s.Policy, remote: s.Remote, dependent: s.Shape == chain && i > 0}
		if m.spec.dependent {
			m.dependency = w.members[0]
		}
		m.spec.overridable, m.spec.limited, m.spec.doomed, m.spec.backedUp = s.Overridable, s.Limited, s.Doomed, s.BackedUp
		if m.stored.annotations = map[lifecycle.Annotation]string{}; s.Shape != twins || i == 0 {
			w.createConfigMap(m)
		}
		w.members = append(w.members, m)
	}
	return w
}

func rolloutOf(names []string, policy string) []rollout.Rollout {
	settings := &rollout.Settings{Workspaces: names, MaxUnavailable: "1", ManagementPolicy: policy, MinReadySeconds: 5}
	return []rollout.Rollout{{Name: "regions", Settings: settings, Members: names}}
}

func (w *world) createConfigMap(m *member) {
	m.configMap = &configMap{uid: w.newID("uid"), annotations: map[lifecycle.Annotation]string{}}
}

func (w *world) newID(kind string) string {
	w.lastID++
	return kind + strconv.Itoa(w.lastID)
}

func (w *world) member(name string) *member {
	return w.members[slices.IndexFunc(w.members, func(m *member) bool { return m.name.Workspace == name })]
}

// head is the revision that the source has now, or empty with no source.
func (w *world) head() string {
	if !w.scenario.Remote {
		return ""
	}
	return strconv.Itoa(len(w.commits) - 1)
}

func (w *world) commitAt(revision string) commit {
	index, _ := strconv.Atoi(revision) // with no source, the empty first commit stands in
	return w.commits[index]
}

// scopeAt is what a run finds of the inputs of a revision.
func (w *world) scopeAt(revision string) (scope lifecycle.Scope) {
	if c := w.commitAt(revision); w.scenario.Remote {
		scope.Digest = key(c.root, c.outside)
	}
	if w.scenario.Unbounded {
		scope.Whole = "a path is computed"
	}
	return scope
}

// inputsAt are a workspace's inputs if it is run now at a revision.
func (w *world) inputsAt(m *member, revision string) inputs {
	c := w.commitAt(revision)
	in := inputs{files: m.spec.files, root: c.root, outside: c.outside, secret: m.secret}
	if w.scenario.Unbounded {
		in.hidden = c.hidden
	}
	if m.dependency != nil {
		in.upstream, _ = strconv.Atoi(m.dependency.stored.record.Facts().Outputs.Digest)
	}
	return in
}

func (w *world) location(m *member) lifecycle.Location {
	if w.scenario.Configured {
		return lifecycle.Location{Backend: "http", Workspace: "default"}
	}
	return lifecycle.Location{Address: lifecycle.Address{Namespace: m.name.Namespace, Workspace: "default", Suffix: m.name.Workspace}}
}

// note adds a line to the trace. The line is only made if there is one.
func (w *world) note(m *member, line func() string) {
	if w.trace != nil {
		*w.trace = append(*w.trace, fmt.Sprintf("      %s: %s", m.name.Workspace, line()))
	}
}

// violation is a broken invariant.
type violation struct{ invariant, detail string }

func (w *world) violate(m *member, invariant, detail string) {
	if w.violation == nil {
		w.violation = &violation{invariant, m.name.Workspace + " " + detail}
	}
}
