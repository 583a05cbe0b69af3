package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/workspace"
)

// kind is something that can happen. choice picks among its variants, and it returns what happened. An
// event that makes no sense at its moment does nothing, so any part of a history is a history too.
type kind func(w *world, m *member, choice int) string

// weighted is a kind, with how often it comes beside the others of its list.
type weighted struct {
	weight int
	kind   kind
}

var (
	// requests give the agents something to do.
	requests = []weighted{
		{6, personEditsFiles}, {6, personCommits}, {3, personEditsSettings}, {5, personAsks}, {1, personRotatesASecret},
		{2, personAsksForAOneOff}, {1, personEditsTheState}, {1, personRenames}, {1, personDeletesTheConfigMap},
	}
	// faults strike an agent in the middle of a pass.
	faults = []weighted{{6, callFails}, {6, agentIsKilled}, {1, agentIsSignalled}, {1, faultToggles}, {1, objectsAreLost}}
	// secondThoughts may come at any moment.
	secondThoughts = []weighted{
		{6, personCancels}, {3, personEditsFiles}, {4, personEditsSettings}, {4, personCommits}, {4, personAsks}, {3, personApproves},
		{1, personSuspends}, {1, personDeletesTheConfigMap}, {1, personRotatesASecret}, {1, objectsAreLost}, {1, resourceDrifts},
		{3, timePasses}, {2, serverPolls}, {1, agentNotices}, {1, faultToggles}, {3, agentGoesOn},
		{3, personRejects}, {2, personOverrides}, {1, personAsksForAOneOff}, {1, personEditsTheState},
	}
)

func pick[T any](choice int, options ...T) (picked T, rest int) {
	return options[choice%len(options)], choice / len(options)
}

func agentName(index int) string { return []string{"server 1", "server 2", "the pod"}[index] }

// busyAgent picks one that is in the middle of a pass, if any is.
func (w *world) busyAgent(m *member, choice int) (index, rest int) {
	index, rest = pick(choice, w.agentIndexes()...)
	for i, a := range m.agents {
		if a != nil && m.agents[index] == nil {
			index = i
		}
	}
	return index, rest
}

func agentsWork(w *world, _ *member, _ int) string {
	w.work()
	return "the agents work until they rest"
}

func agentGoesOn(w *world, m *member, choice int) string {
	index, choice := w.busyAgent(m, choice)
	if other, _ := pick(choice/8, w.agentIndexes()...); choice%8 == 0 {
		index = other
	}
	until, _ := pick(choice/24, callRead, callRecord, callStatus, callResolve, callFetch, callState, callPlan, callSave,
		callConfirm, callConfirm, callFence, callLock, callChange, callChange, callStore, callStore, callVerify, callCheck, callOutputs)
	if m.agents[index] == nil && index != pod && w.scenario.Remote && choice%5 != 0 {
		w.askSource(m, &m.servers[index])
	}
	if w.advance(m, index, until); w.scenario.Executor == jobs && m.agents[index] == nil && choice%7 > 1 {
		w.advance(m, 0, itsEnd)
		w.advance(m, pod, until)
		return agentName(index) + " and then the pod go on until just before " + string(until)
	}
	return agentName(index) + " goes on until just before " + string(until)
}

func serverPolls(w *world, m *member, choice int) string {
	if !w.scenario.Remote {
		return ""
	}
	w.askSource(m, &m.servers[choice%2])
	return agentName(choice%2) + " polls the source"
}

func timePasses(w *world, _ *member, choice int) string {
	duration, _ := pick(choice, leaseDuration, leaseDuration, 11*time.Minute, time.Hour, 0)
	if duration == 0 {
		w.toNoon()
		return "the apply window opens"
	}
	w.elapse(duration)
	return duration.String() + " pass"
}

func callFails(w *world, m *member, choice int) string {
	index, choice := w.busyAgent(m, choice)
	if m.agents[index] == nil {
		return ""
	}
	m.agents[index].fault, _ = pick(choice, refused, refused, unanswered, refusedByTheCloud)
	return "the next call of " + agentName(index) + " is to fail"
}

func agentIsKilled(w *world, m *member, choice int) string {
	index, _ := w.busyAgent(m, choice)
	w.kill(m, index)
	return agentName(index) + " is killed"
}

func agentIsSignalled(w *world, m *member, choice int) string {
	index, _ := w.busyAgent(m, choice)
	a := m.agents[index]
	if a == nil {
		return ""
	}
	if a.signalled = true; a.stop == nil {
		a.stop = errSignalled
	}
	return agentName(index) + " gets SIGTERM"
}

func agentNotices(w *world, m *member, choice int) string {
	index, _ := w.busyAgent(m, choice)
	if m.agents[index] == nil {
		return ""
	}
	m.agents[index].notice()
	return agentName(index) + " sees the ConfigMap"
}

func faultToggles(w *world, _ *member, choice int) string {
	fault, _ := pick(choice, &w.sourceDown, &w.noNodes, &w.noNodes, &w.dropsWrites)
	*fault = !*fault
	return fmt.Sprintf("the source is down: %t; no pod can start: %t; the backend drops writes: %t", w.sourceDown, w.noNodes, w.dropsWrites)
}

func (w *world) edit(m *member, change func(*spec)) {
	if m.configMap == nil {
		w.createConfigMap(m)
	}
	change(&m.spec)
	m.configMap.version++
	m.witness.causes++
}

func personEditsFiles(w *world, m *member, choice int) string {
	w.edit(m, func(s *spec) { s.files = 1 + (s.files+choice%2)%3 })
	return "its files become version " + strconv.Itoa(m.spec.files)
}

func personEditsSettings(w *world, m *member, choice int) string {
	w.edit(m, func(s *spec) {
		flag, choice := pick(choice, nil, nil, nil, &s.window, &s.window, &s.typo, &s.suspend, &s.scheduled, &s.guarded, &s.overridable, &s.doomed)
		switch {
		case s.typo && choice%2 == 0:
			s.typo = false
		case flag == &s.guarded && choice%8 != 0: // a rule takes long to compile
			s.account = 1 - s.account
		case flag != nil:
			*flag = !*flag
		default:
			s.policy, _ = pick(choice/2, workspace.Automatic, workspace.Manual, workspace.Never)
		}
	})
	return "its settings become: " + strings.ReplaceAll(m.spec.parse().text, "\n", "; ")
}

func personCommits(w *world, _ *member, choice int) string {
	if !w.scenario.Remote {
		return ""
	}
	last := len(w.commits) - 1
	c, what := w.commits[last], "a commit"
	if file, _ := pick(choice, &c.root, &c.outside, &c.outside, &c.hidden, &c.readme, nil, nil); file != nil {
		*file = (*file + 1) % 3
	} else {
		c, what = w.commits[max(last-1, 0)], "a revert"
	}
	w.commits = append(w.commits, c)
	for _, m := range w.members {
		m.witness.causes++
	}
	return what + " leaves revision " + w.head() + " with root, outside, hidden and readme at " + key(c.root, c.outside, c.hidden, c.readme)
}

func personRotatesASecret(_ *world, m *member, _ int) string {
	m.secret = (m.secret + 1) % 3
	m.witness.causes++
	return "its Secret is rotated"
}

func personDeletesTheConfigMap(w *world, m *member, choice int) string {
	if m.configMap != nil && w.scenario.Prompt {
		m.final = new(w.read(m).seen)
	}
	t := &m.witness
	m.configMap, t.causes, t.deletedAt = nil, t.causes+1, cmp.Or(t.deletedAt, w.now)
	t.void(t.approved(func(p witnessedPlan) bool { return !p.ofDeletion })...)
	// A withdrawal that no agent has taken goes with the ConfigMap.
	destroying := func(record lifecycle.Record) bool { return record.Destroying() && !record.Deleting() }
	t.destroyWanted = t.destroyWanted || destroying(m.stored.record) ||
		slices.ContainsFunc(m.agents[:], func(a *agent) bool { return a != nil && a.starting != nil && destroying(a.starting.Record()) })
	if choice%2 == 0 {
		return "its ConfigMap is deleted"
	}
	w.createConfigMap(m)
	return "its ConfigMap is deleted and created again"
}

func (m *member) annotate(annotation lifecycle.Annotation, value string) string {
	if m.inbox()[annotation] = value; m.configMap != nil {
		m.configMap.version++
	}
	return "a person sets " + string(annotation) + "=" + value
}

func personAsks(w *world, m *member, choice int) string {
	if m.configMap == nil {
		return ""
	}
	annotation, _ := pick(choice, lifecycle.Plan, lifecycle.Run, lifecycle.Destroy)
	if m.witness.destroyWanted = annotation == lifecycle.Destroy; annotation == lifecycle.Run {
		m.witness.causes++
	}
	return m.annotate(annotation, w.newID("request"))
}

func personApproves(w *world, m *member, choice int) string {
	id := m.stored.status.Plan
	if choice%16 == 0 {
		id = w.newID("typo")
	}
	if _, again := m.witness.approvals[id]; m.inbox() == nil || id == "" || again {
		return ""
	}
	m.witness.approvals[id] = true
	return m.annotate(lifecycle.Approve, id)
}

// personCancels names the run as `tfagent cancel` does.
func personCancels(w *world, m *member, _ int) string {
	status, t := m.stored.status, &m.witness
	if m.configMap == nil && m.inbox() != nil {
		t.calledOff = true
		return m.annotate(lifecycle.Cancel, status.Run+w.newID("-"))
	}
	if m.configMap == nil || status.Run == "" && !status.AwaitsStart() {
		return ""
	}
	t.cancelled = &cancellation{number: status.Number()}
	if status.AwaitsStart() {
		t.cancelled.number++
		t.cancelled.pending = &witnessedRun{causes: t.causes, revision: w.head()}
	}
	number := t.cancelled.number
	if asked := m.configMap.annotations[lifecycle.Run]; asked != status.HandledRun {
		t.cancelled.queued = append(t.cancelled.queued, asked)
	}
	t.cancelled.queued = append(t.cancelled.queued, m.configMap.annotations[lifecycle.Adopt])
	t.void(t.approved(func(p witnessedPlan) bool { return p.run <= number })...)
	return m.annotate(lifecycle.Cancel, strconv.Itoa(number)+w.newID("-"))
}

func personSuspends(_ *world, m *member, _ int) string {
	if m.configMap == nil {
		return ""
	}
	if m.configMap.annotations[lifecycle.Suspend] != "" {
		return m.annotate(lifecycle.Suspend, "")
	}
	return m.annotate(lifecycle.Suspend, "true")
}

// personRepairsTheState follows the advice of StateDamaged.
func personRepairsTheState(w *world, m *member, choice int) string {
	s := &m.stored
	_, text, offered := strings.Cut(s.status.Message, string(lifecycle.Adopt)+"=")
	if !offered || m.configMap == nil {
		return ""
	}
	m.witness.causes++
	if choice%2 == 0 || s.snapshot == nil || s.holder != nil {
		return m.annotate(lifecycle.Adopt, strings.TrimSuffix(text, "`"))
	}
	s.state = s.snapshot
	w.personGoesOn(m, s.state)
	w.storeRecord(m, s.record.StateReplaced(w.describe(m, s.state), w.now).WrittenBy(w.newID("lock")))
	return "a person restores its snapshot"
}

const everyObject = "record status state snapshots plan dependants copy Lease"

func objectsAreLost(w *world, m *member, choice int) string {
	lost, _ := pick(choice, "record", "state", "status", "plan", "Lease", "dependants", "record state", "record status", "state snapshots",
		"record state snapshots plan dependants", "record state snapshots status", "record status Lease", "claims", "copy", everyObject)
	w.loseObjects(m, lost)
	return "these of its objects are deleted: " + lost
}

func (w *world) loseObjects(m *member, lost string) {
	s, t := &m.stored, &m.witness
	for object := range strings.FieldsSeq(lost) {
		w.lose(m, object)
	}
	t.causes++
	// With no trace of an apply left, nothing can tell the workspace from a new one.
	traceless := !s.marked && s.snapshot == nil && (s.state == nil || s.state.serial == 0 || w.scenario.Configured)
	if traceless && !s.record.HasState() && !s.record.Partial() && s.status.AvailableTime == "" && (s.status.Available != "false" || t.forgotten) {
		w.personGoesOn(m, s.state)
		t.forgotten = true
	}
	if traceless && s.record.Blank() && s.status.Run == "" {
		for index := range m.agents {
			w.kill(m, index)
		}
		w.personGoesOn(m, s.state)
		clear(t.answered)
		t.destroyWanted = m.configMap != nil && m.configMap.annotations[lifecycle.Destroy] != ""
	}
}

func (w *world) lose(m *member, object string) {
	s, t := &m.stored, &m.witness
	switch object {
	case "record":
		s.record, t.recordLost = lifecycle.Record{}, t.recordLost || len(m.cloud) > 0
		s.recordVersion++
		t.cancelled, t.rejected, t.failed, t.applies, t.edited, t.renamed, t.unchecked = nil, nil, nil, nil, false, false, false
		for i := range m.cloud {
			m.cloud[i].named = false
		}
	case "state":
		s.state, s.fence, t.stateLost = nil, nil, t.stateLost || s.state != nil
	case "status":
		s.status, t.calledOff = lifecycle.Status{}, t.calledOff && !s.record.Deleting()
		clear(s.annotations)
	case "copy":
		s.kept = nil
	case "snapshots":
		s.snapshot = nil
	case "plan":
		s.bundle = nil
	case "dependants":
		s.dependants = nil
	case "claims":
		w.claims = nil
	case "Lease":
		if s.holder != nil && s.holder.stop == nil {
			s.holder.stop = errOvertaken
		}
		s.holder, s.marked = nil, false
	}
}

func resourceDrifts(_ *world, m *member, _ int) string {
	if len(m.cloud) == 0 {
		return ""
	}
	gone := m.cloud[0]
	m.cloud = m.cloud[1:]
	return "someone deletes " + gone.address + " by hand"
}
