package gate

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfagent/tfagent/internal/gate/rollout"
	"github.com/tfagent/tfagent/internal/lifecycle"
)

// Namespace is how a Turn reads other workspaces and rollouts. A server answers some of these from its watches.
type Namespace struct {
	// Relatives finds dependencies and dependants, and Members those of a rollout. Members is called concurrently.
	Relatives, Members Peers
	// Dependants returns the workspaces that may depend on this one.
	Dependants func(context.Context) ([]string, error)
	// HasRun reports whether a workspace has started a run with this number, by a view that is not behind.
	HasRun func(ctx context.Context, name string, number int) (bool, error)
	// Rollouts returns those that this workspace is in.
	Rollouts func(context.Context) ([]rollout.Rollout, error)
	Claims   func(ctx context.Context, rollout string) (rollout.Claims, error)
	// UpdateClaims is as rollout.UpdateClaims.
	UpdateClaims func(ctx context.Context, rollout string, edit func(rollout.Claims) (rollout.Claims, error)) error
	// Alike returns the workspaces whose statuses have this fingerprint or this state, if that is not empty. With
	// unrun it adds the labelled ones whose settings would give them that. listed is false for an account that may not list.
	Alike func(ctx context.Context, like lifecycle.Status, unrun bool) (found map[string]lifecycle.Status, listed bool, err error)
	// Exists reports whether a workspace has a ConfigMap. Only the API server itself can say that it has none.
	Exists func(ctx context.Context, name string) (bool, error)
	// Queues is set where the members that wait can see each other, and so go in list order.
	Queues bool
}

// Turn is the gate that depends on other workspaces: dependencies, dependants and a rollout. It is
// asked last, and only of a plan that would otherwise be applied.
type Turn struct {
	Namespace Namespace
	Seen      lifecycle.Observation
	Upstream  Upstream
	Record    lifecycle.Record
	Now       time.Time
}

// Take asks the gate for a run that is about to apply, and claims its place in the rollout.
func (t Turn) Take(ctx context.Context) (lifecycle.Verdict, error) {
	return t.check(ctx, func(r rollout.Rollout) (hold rollout.Hold, err error) {
		err = t.Namespace.UpdateClaims(ctx, r.Name, func(claims rollout.Claims) (rollout.Claims, error) {
			window, err := t.window(ctx, r, claims)
			if hold = window.Admit(t.request()); hold.Why != "" || err != nil {
				return nil, err
			}
			return window.Claiming(t.Seen.Name.Workspace, t.Record.Latest().Number), nil
		})
		if hold.Why != "" {
			hold.Why += fmt.Sprintf(" (as of this run; `tfagent rollout status %s -n %s` has the latest)", r.Name, t.Seen.Name.Namespace)
		}
		return hold, err
	})
}

// Free reports whether Take would let the run through now. It claims nothing.
func (t Turn) Free(ctx context.Context) bool {
	verdict, err := t.check(ctx, func(r rollout.Rollout) (rollout.Hold, error) { return t.foresee(ctx, r) })
	return err == nil && verdict.Action == lifecycle.Allow
}

// Release returns the observation with whether a workspace that was held may run again. until is when
// time alone may change that, or zero.
func (t Turn) Release(ctx context.Context) (seen lifecycle.Observation, until time.Time, err error) {
	seen = t.Seen
	if t.Record.Held() == "" || t.Record.Suspended() || seen.Problem != nil {
		return seen, until, nil
	}
	if !t.Record.Latest().Planned() { // it lacked only what a plan needs
		seen.Released = t.Upstream.Missing+t.Upstream.Awaited == ""
		return seen, until, nil
	}
	verdict, err := t.check(ctx, func(r rollout.Rollout) (rollout.Hold, error) { return t.foresee(ctx, r) })
	// Another reason is worth a run too: the status would go on giving the old one.
	seen.Released = err == nil && verdict.Reason != t.Record.Held()
	if verdict.Reason == lifecycle.DependencyNotReady {
		seen.HeldBecause = verdict.Message
	}
	return seen, verdict.Until, err
}

func (t Turn) request() rollout.Request {
	return rollout.Request{
		Name: t.Seen.Name.Workspace, Repair: t.Record.Partial(), Retry: t.Record.Failing(), Destroy: t.Record.Destroying(), Override: t.Record.Overridden(t.Seen),
	}
}

// revision is that of the run under way, or else of the last one.
func (t Turn) revision() string {
	if t.Record.Unfinished() {
		return cmp.Or(t.Record.Latest().Revision, t.Record.Facts().Observed.Revision)
	}
	return t.Record.Facts().Observed.Revision
}

func (t Turn) check(ctx context.Context, admit func(rollout.Rollout) (rollout.Hold, error)) (lifecycle.Verdict, error) {
	verdict := func(reason lifecycle.Reason, hold rollout.Hold, err error) (lifecycle.Verdict, error) {
		if hold.Why == "" {
			return lifecycle.Verdict{}, err
		}
		return lifecycle.Verdict{Action: lifecycle.Hold, Reason: reason, Message: hold.Why, Until: hold.Until}, err
	}
	if why, err := t.relativeInTheWay(ctx); why != "" || err != nil {
		return verdict(lifecycle.DependencyNotReady, rollout.Hold{Why: why}, err)
	}
	having, err := t.Namespace.Rollouts(ctx)
	hold := rollout.Hold{Why: rollout.Refusal(having)}
	if hold.Why != "" && t.Record.Overridden(t.Seen) {
		return lifecycle.Verdict{}, err
	}
	if err == nil && hold.Why == "" && len(having) == 1 {
		hold, err = admit(having[0])
	}
	return verdict(lifecycle.RolloutPending, hold, err)
}

func (t Turn) relativeInTheWay(ctx context.Context) (string, error) {
	if t.Upstream.Missing != "" || t.Record.Overridden(t.Seen) {
		return t.Upstream.Missing, nil
	}
	if !t.Record.Destroying() {
		return t.unreadyDependency(ctx)
	}
	return t.LiveDependants(ctx)
}

// LiveDependants says which workspaces a destroy must wait for, or is empty if none.
func (t Turn) LiveDependants(ctx context.Context) (string, error) {
	registered, err := t.Namespace.Dependants(ctx)
	if err != nil {
		return "", err
	}
	return liveDependants(ctx, append([]string{t.Seen.Name.Workspace}, t.Record.Facts().FormerNames...), registered, t.Namespace.Relatives, t.Record.Deleting())
}

func (t Turn) unreadyDependency(ctx context.Context) (string, error) {
	for _, name := range t.Upstream.All {
		p, err := t.Namespace.Relatives(ctx, name)
		used, takesOutputs := t.Upstream.Versions[name]
		switch {
		case err != nil:
			return "", err
		case !p.Dependable && p.Status.Running(): // one text for a whole run, since each new one is written to the status
			return fmt.Sprintf("it depends on %s, which is in a run and must be InSync", name), nil
		case !p.Dependable:
			return fmt.Sprintf("it depends on %s, which is %s and must be InSync", name, cmp.Or(string(p.Status.Phase), "new")), nil
		case !p.caughtUp(t.Seen.Source, t.revision()):
			return fmt.Sprintf("it depends on %s, which has a change to take first", name), nil
		case takesOutputs && used != p.Outputs:
			return fmt.Sprintf("the outputs of %s changed while it was planned", name), nil
		}
	}
	return "", nil
}

// foresee says what Take would, and claims nothing.
func (t Turn) foresee(ctx context.Context, r rollout.Rollout) (rollout.Hold, error) {
	claims, err := t.Namespace.Claims(ctx, r.Name)
	if err != nil {
		return rollout.Hold{}, err
	}
	window, err := t.window(ctx, r, claims)
	hold := window.Admit(t.request())
	if hold.Why == "" && t.Namespace.Queues && !window.Next(t.request()) {
		hold.Why = "others are ahead in line"
	}
	return hold, err
}

func (t Turn) window(ctx context.Context, r rollout.Rollout, claims rollout.Claims) (rollout.Window, error) {
	window := rollout.Window{Name: r.Name, Settings: r.Settings, Claims: claims, Members: make([]rollout.Member, len(r.Members)), Now: t.Now}
	readers := min(8, len(r.Members))
	var reading errgroup.Group
	for first := range readers {
		reading.Go(func() error {
			for i := first; i < len(r.Members); i += readers {
				p, err := t.Namespace.Members(ctx, r.Members[i])
				if err != nil {
					return err
				}
				synced := p.Destroyed || p.InSync && p.caughtUp(t.Seen.Source, t.revision())
				window.Members[i] = rollout.Member{Name: r.Members[i], Exists: p.Exists, Status: p.Status, Synced: synced, Needs: p.Ancestors}
			}
			return nil
		})
	}
	if err := reading.Wait(); err != nil {
		return window, err
	}
	return window, t.dropOrphanedClaims(ctx, window)
}

// dropOrphanedClaims forgets the claims of runs that never were: their workspace was deleted with all
// that it stored, and counts from 1 again.
func (t Turn) dropOrphanedClaims(ctx context.Context, window rollout.Window) error {
	for _, m := range window.Members {
		claim := window.Claims[m.Name]
		if m.Status.Number() >= claim {
			continue
		}
		hasRun, err := t.Namespace.HasRun(ctx, m.Name, claim)
		if err != nil {
			return err
		}
		if !hasRun {
			delete(window.Claims, m.Name)
		}
	}
	return nil
}
