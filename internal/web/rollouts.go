package web

import (
	"context"
	"slices"

	"github.com/a-h/templ"

	"github.com/tfagent/tfagent/internal/client"
)

// shownRollout is one rollout, or why it cannot be shown.
type shownRollout struct {
	namespace string
	rollout   client.Rollout
	problem   *problem
}

func rolloutsScreen(v *visit) (templ.Component, error) {
	v.title, v.section = "Rollouts", "rollouts"
	namespaces, err := v.shownNamespaces()
	if err != nil {
		return nil, err
	}
	var shown []shownRollout
	for _, namespace := range namespaces {
		in, err := rolloutsIn(v.ctx, v.client.In(namespace), namespace)
		if err != nil {
			return nil, err
		}
		shown = append(shown, in...)
	}
	return rolloutsView(shown), nil
}

func rolloutsIn(ctx context.Context, c *client.Client, namespace string) (shown []shownRollout, err error) {
	found, err := c.Rollouts(ctx)
	if denied, err := partial(err); denied != nil || err != nil {
		return []shownRollout{{namespace: namespace, problem: denied}}, err
	}
	for _, name := range found {
		r := shownRollout{namespace: namespace}
		r.rollout, err = c.Rollout(ctx, name)
		if r.problem, err = partial(err); err != nil {
			return nil, err
		}
		r.rollout.Name = name
		shown = append(shown, r)
	}
	return shown, nil
}

// stretch is members in a row that are in the same state, such as those in the window.
type stretch struct {
	state   string
	members []client.Member
}

var stretchLabels = map[string]string{"Done": "Done", "Unavailable": "In the window", "HeldBack": "Held back", "Pending": "To come"}

func (r shownRollout) stretches() (all []stretch) {
	for i, member := range r.rollout.Members {
		if i == 0 || member.State != r.rollout.Members[i-1].State {
			all = append(all, stretch{state: member.State})
		}
		all[len(all)-1].members = append(all[len(all)-1].members, member)
	}
	return all
}

// waiting returns the first members that are not done.
func (r shownRollout) waiting() []client.Member {
	left := slices.DeleteFunc(slices.Clone(r.rollout.Members), func(m client.Member) bool { return m.State == "Done" })
	return left[:min(len(left), 10)]
}

func (r shownRollout) bar() []segment {
	done, moving := float64(r.rollout.Done), float64(r.rollout.Unavailable)
	return proportioned([]segment{
		{tone: "good", title: "Done", width: done}, {tone: "busy", title: "In the window", width: moving},
		{tone: "track", title: "To come", width: float64(len(r.rollout.Members)) - done - moving},
	})
}
