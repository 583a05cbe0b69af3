package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
)

// Member is one workspace of a rollout, as it was last seen.
type Member struct {
	Name   string
	Exists bool
	Status lifecycle.Status
	// Synced reports that it has applied every change that has reached it or the one who asks.
	Synced bool
	// Needs are the workspaces that it depends on, directly or not.
	Needs []string
}

// Waits reports a member that is in line for a place, or is planning again because one came free.
func (m Member) Waits() bool {
	return m.Status.Reason == lifecycle.RolloutPending || m.Status.Running() && m.Status.Reason == lifecycle.Reason(lifecycle.ByRelease)
}

// Window is a rollout at one moment. Its members may have been seen some time ago: a claim counts
// until a status from after the claiming run's end shows its workspace available.
type Window struct {
	Name     string
	Settings *Settings
	// Members are in list order.
	Members []Member
	Claims  Claims
	Now     time.Time
}

// Request is a member that has a plan to apply.
type Request struct {
	Name string
	// Repair reports that its last apply did not complete, and Retry that its last run failed.
	Repair, Retry bool
	// Destroy is set for a destroy, which a person has approved and which has no place in the order.
	Destroy bool
	// Override is set if a person has let it pass. It takes a place all the same, so that the others wait.
	Override bool
}

// Hold is why an apply may not start. The zero Hold lets it.
type Hold struct {
	Why string
	// Until is when the passing of time alone may change the answer, or zero.
	Until time.Time
}

// readyAt is when a member will have been in sync for minReadySeconds, or zero if it need not be.
func (w Window) readyAt(m Member) time.Time {
	since, err := time.Parse(time.RFC3339, m.Status.AvailableTime)
	if err != nil || w.Settings.MinReadySeconds == 0 {
		return time.Time{}
	}
	return since.Add(time.Duration(w.Settings.MinReadySeconds)*time.Second + time.Second) // the status drops the fraction
}

// Unavailable says why a member takes up a place, or is empty if it does not.
func (w Window) Unavailable(m Member) string {
	claim, claimed := w.Claims[m.Name]
	run := m.Status.Number()
	switch {
	case m.Status.Applies() || claimed && (run < claim || run == claim && m.Status.Running()):
		return "is applying"
	case m.Status.Phase == lifecycle.Failed || m.Status.Available == "false" && m.Status.Running():
		return "has failed"
	case m.Status.Available == "false":
		return "has not been in sync since its last apply"
	case w.Now.Before(w.readyAt(m)):
		return "is ready at " + w.readyAt(m).UTC().Format(time.RFC3339)
	}
	return ""
}

// Done reports a member that no later one need wait for.
func (w Window) Done(m Member) bool { return m.Synced && w.Unavailable(m) == "" }

// Problem says why no member may apply, if that is so.
func (w Window) Problem() error {
	place := map[string]int{}
	for i, m := range w.Members {
		place[m.Name] = i
	}
	for i, m := range w.Members {
		if !m.Exists {
			return fmt.Errorf("it lists %s, and there is no such workspace: correct the name, take it out of the list, or create it", m.Name)
		}
		for _, need := range m.Needs {
			if w.Settings.Ordered() && place[need] >= i+w.Settings.Limit() {
				return fmt.Errorf("%s depends on %s, and each would wait for the other: list %[2]s first", m.Name, need)
			}
		}
	}
	return nil
}

// Admit decides whether an apply may start.
func (w Window) Admit(request Request) Hold {
	if request.Override {
		return Hold{}
	}
	at := slices.IndexFunc(w.Members, func(m Member) bool { return m.Name == request.Name })
	if at < 0 {
		return Hold{Why: fmt.Sprintf("rollout %s does not list it: add it there", w.Name)}
	}
	if request.Repair { // it has its place already
		return Hold{}
	}
	if err := w.Problem(); err != nil {
		return Hold{Why: fmt.Sprintf("rollout %s is refused: %v", w.Name, err)}
	}
	if !request.Destroy {
		if hold := w.inOrder(at); hold.Why != "" {
			return hold
		}
	}
	if taken := w.taken(request); len(taken) >= w.Settings.Limit() {
		return w.waitFor(fmt.Sprintf("has no free place of its %d", w.Settings.Limit()), taken...)
	}
	return Hold{}
}

// HeldBack reports whether the partition covers the member at an index.
func (w Window) HeldBack(at int) bool { return at >= len(w.Members)-int(w.Settings.Partition) }

func (w Window) inOrder(at int) Hold {
	if w.HeldBack(at) {
		return Hold{Why: fmt.Sprintf("rollout %s holds back its last %d: lower its partition", w.Name, w.Settings.Partition)}
	}
	first := slices.IndexFunc(w.Members[:at], func(m Member) bool { return !w.Done(m) })
	if w.Settings.Ordered() && first >= 0 && at >= first+w.Settings.Limit() {
		return w.waitFor("goes in order", w.Members[first])
	}
	return Hold{}
}

// taken returns the others that count against a request. One that has failed is unavailable already,
// so it waits only for those that a change has reached: two failed plans must not block each other.
func (w Window) taken(request Request) (taken []Member) {
	for _, m := range w.Members {
		if _, claimed := w.Claims[m.Name]; m.Name != request.Name && w.Unavailable(m) != "" && (claimed || !request.Retry) {
			taken = append(taken, m)
		}
	}
	return taken
}

func (w Window) waitFor(because string, members ...Member) (hold Hold) {
	const shown = 5
	var parts []string
	for i, m := range members {
		if i < shown {
			parts = append(parts, m.Name+" "+cmp.Or(w.Unavailable(m), "is not yet in sync with this change"))
		}
		if ready := w.readyAt(m); ready.After(w.Now) && (hold.Until.IsZero() || ready.Before(hold.Until)) {
			hold.Until = ready
		}
	}
	hold.Why = fmt.Sprintf("rollout %s %s: %s", w.Name, because, strings.Join(parts, ", "))
	return hold
}

// Next reports whether a member that waits is among those for which places are free. Without it,
// each place that came free under Parallel would have them all plan again.
func (w Window) Next(request Request) bool {
	free := w.Settings.Limit() - len(w.taken(request))
	for _, m := range w.Members {
		if m.Name == request.Name {
			break
		} else if m.Waits() && w.Unavailable(m) == "" {
			free--
		}
	}
	return free > 0 || request.Repair || request.Destroy || request.Override || w.Settings.Ordered()
}
