package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/gate/graph"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/store/outputs"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// Resolve adds to a reading what its settings refer to: other objects, and other workspaces.
func (r *Reader) Resolve(ctx context.Context, w Workspace, record lifecycle.Record, lookup inputs.Lookup, find gate.Peers) Workspace {
	if !w.HasSettings {
		return w
	}
	seen := &w.Observation
	from, refusal := r.readUpstream(ctx, *seen, record, find.Once().Following())
	if refusal == nil && r.options.CheckJob != nil {
		refusal = r.options.CheckJob(seen.Settings.Job)
	}
	w.Upstream = from.found
	w.Spec.Values, seen.Problem = inputs.Resolve(ctx, seen.Settings, lookup, from.outputs)
	w.Spec.Values = w.Spec.Values.WithUnits(from.units)
	if why := seen.Annotations[lifecycle.Why]; why != "" {
		seen.Annotations[lifecycle.Why] = Reason(why, w.Spec.Values.Secrets)
	}

	// What cannot be read for the moment has not changed. Anything else that keeps the workspace from
	// running must count as a change, and so must its cure.
	was, is := record.Facts().Observed, &seen.Observed
	_, unreadable := errors.AsType[*kube.Error](refusal)
	switch {
	case unreadable:
		seen.Problem, is.References, is.Unresolved = refusal, was.References, was.Unresolved
	case refusal != nil:
		seen.Problem, is.References, is.Unresolved = lifecycle.Invalid(refusal), digest.Text(refusal.Error()), true
	case from.beingReplaced || kube.Transient(seen.Problem):
		is.References, is.Unresolved = was.References, was.Unresolved
	case w.Upstream.Missing != "" && seen.Problem == nil:
		is.References, is.Unresolved = digest.Text(w.Upstream.Missing), true
	default:
		is.References, is.Unresolved = w.Spec.Values.Digest, seen.Problem != nil
	}
	return w
}

// upstream is a gate.Upstream with the outputs that the variables take.
type upstream struct {
	found   gate.Upstream
	outputs inputs.Outputs
	units   []inputs.Unit
	// cache is what the next reading can reuse.
	cache map[string]cachedOutputs
	// beingReplaced is set if some outputs are missing only while their workspace writes new ones.
	beingReplaced bool
}

// cachedOutputs are one version of a workspace's outputs. To save memory, they are whole only for a unit.
type cachedOutputs struct {
	version lifecycle.Blob
	set     outputs.Set
	whole   bool
}

// has takes no references for all outputs.
func (c cachedOutputs) has(wanted []workspace.OutputRef) bool {
	return c.whole || len(wanted) > 0 && !slices.ContainsFunc(wanted, func(ref workspace.OutputRef) bool {
		_, read := c.set[ref.Name]
		return !read
	})
}

func (r *Reader) readUpstream(ctx context.Context, seen lifecycle.Observation, record lifecycle.Record, find gate.Peers) (u upstream, err error) {
	needs, byPath := record.Dependencies(seen.Settings), record.DependenciesByPath(seen.Settings)
	if len(needs) == 0 {
		return u, nil
	}
	if u.found.Direct, err = r.presentNames(ctx, needs, find); err != nil {
		return upstream{}, err
	}
	u.found.All, err = r.walk(ctx, needs, find)
	// A commit may have removed a dependency that an earlier run has found. Only a fetch can tell, so that must not be refused.
	if cycle, isCycle := errors.AsType[*graph.CycleError](err); isCycle && len(needs) > len(seen.Settings.Dependencies()) {
		needs, byPath, u.found.Awaited = seen.Settings.Dependencies(), seen.Settings.DependenciesByPath(), cycle.Error()
		u.found.All, err = r.walk(ctx, needs, find)
	}
	if err != nil {
		return upstream{}, err
	}
	u.outputs, u.found.Versions, u.cache = inputs.Outputs{}, map[string]lifecycle.Blob{}, map[string]cachedOutputs{}
	for _, name := range needs {
		wanted := outputsWanted(seen.Settings, name)
		if len(wanted) == 0 && !slices.Contains(seen.Settings.DependsOn, name) { // it is known by its path
			continue
		}
		peer := dependency(ctx, seen, name, find)
		if u.found.Missing = peer.Absence(r.name.Namespace, peer.Name); u.found.Missing != "" {
			return u, nil
		}
		if err := r.takeOutputs(ctx, &u, name, peer, wanted); err != nil || u.found.Missing != "" {
			return u, err
		}
	}
	if byPath != nil {
		err = r.readUnits(ctx, &u, seen, byPath, find)
	}
	r.outputs = u.cache
	return u, err
}

// dependency returns a workspace that walk has found.
func dependency(ctx context.Context, seen lifecycle.Observation, name string, find gate.Peers) gate.Peer {
	peer, _ := find(ctx, name) // find remembers its answers
	// Both may have been deleted at once, and only this one is to be destroyed.
	peer.Exists = peer.Exists || seen.Kept && peer.Outputs != lifecycle.Blob{}
	return peer
}

// presentNames follows the renames of some workspaces.
func (r *Reader) presentNames(ctx context.Context, known []string, find gate.Peers) (names []string, err error) {
	for _, name := range known {
		if name != r.name.Workspace {
			peer, err := find(ctx, name)
			if err != nil {
				return nil, err
			}
			name = peer.Name
		}
		names = append(names, name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// walk returns the dependencies and theirs, each after its own and under the name that it has now.
func (r *Reader) walk(ctx context.Context, needs []string, find gate.Peers) ([]string, error) {
	order, err := graph.Walk(func(name string) ([]string, error) {
		if name == r.name.Workspace {
			return r.presentNames(ctx, needs, find)
		}
		peer, _ := find(ctx, name) // presentNames has found it
		return r.presentNames(ctx, peer.Needs, find)
	}, r.name.Workspace)
	if err != nil {
		return nil, err
	}
	return order[:len(order)-1], nil
}

func outputsWanted(settings *workspace.Settings, from string) (wanted []workspace.OutputRef) {
	for _, variable := range settings.Variables {
		if source := variable.ValueFrom; source != nil && source.OutputRef != nil && source.OutputRef.Workspace == from {
			wanted = append(wanted, *source.OutputRef)
		}
	}
	return wanted
}

// outputsOf returns the wanted outputs of a workspace, or with none all of them. It reads only what the
// last reading lacks. absence is set while they are being replaced.
func (r *Reader) outputsOf(ctx context.Context, u *upstream, peer gate.Peer, wanted ...workspace.OutputRef) (set outputs.Set, absence string, err error) {
	cached := r.outputs[peer.Name]
	if cached.version != peer.Outputs || !cached.has(wanted) {
		cached.version, cached.whole = peer.Outputs, true
		cached.set, err = store.New(r.client, r.sibling(peer.Name)).ReadOutputs(ctx, peer.Outputs)
	}
	if errors.Is(err, store.ErrGone) {
		u.beingReplaced = true
		return nil, fmt.Sprintf("the outputs of %s are being replaced; if that lasts, run it once more", peer.Name), nil
	} else if err != nil {
		return nil, "", err
	}
	u.cache[peer.Name] = cached
	return cached.set, "", nil
}

func (r *Reader) takeOutputs(ctx context.Context, u *upstream, from string, peer gate.Peer, wanted []workspace.OutputRef) error {
	if len(wanted) == 0 {
		return nil
	}
	set, absence, err := r.outputsOf(ctx, u, peer, wanted...)
	if u.found.Missing = absence; err != nil || absence != "" {
		return err
	}
	u.outputs[from], u.found.Versions[peer.Name] = outputs.Set{}, peer.Outputs
	u.cache[peer.Name] = cachedOutputs{version: peer.Outputs, set: u.outputs[from]}
	for _, ref := range wanted {
		u.outputs[from][ref.Name] = set[ref.Name]
		if set[ref.Name].Value == nil && !ref.Optional {
			u.found.Missing = fmt.Sprintf("it needs the output %s of %s, which has [%s]: correct the outputRef, or make it optional if the output can be null",
				ref.Name, from, strings.Join(slices.Sorted(maps.Keys(set)), ", "))
		}
	}
	return nil
}

func (r *Reader) sibling(name string) lifecycle.Name {
	return lifecycle.Name{Namespace: r.name.Namespace, Workspace: name}
}
