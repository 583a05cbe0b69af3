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
	// beingReplaced is set if some outputs are missing only while their workspace writes new ones.
	beingReplaced bool
}

// cachedOutputs are those of one version that the variables took.
type cachedOutputs struct {
	version lifecycle.Blob
	set     outputs.Set
}

func (r *Reader) readUpstream(ctx context.Context, seen lifecycle.Observation, record lifecycle.Record, find gate.Peers) (u upstream, err error) {
	needs, units := record.Dependencies(seen.Settings), slices.Collect(maps.Values(record.Units(seen.Settings)))
	if len(needs) == 0 {
		return u, nil
	}
	if u.found, err = r.walk(ctx, needs, find); err != nil {
		return u, err
	}
	u.outputs = inputs.Outputs{}
	cached := map[string]cachedOutputs{}
	for _, name := range needs {
		if slices.Contains(units, name) && !slices.Contains(seen.Settings.DependsOn, name) && len(outputsWanted(seen.Settings, name)) == 0 {
			continue
		}
		peer, _ := find(ctx, name) // it was found on the way
		// Both may have been deleted at once, and only this one is to be destroyed.
		peer.Exists = peer.Exists || seen.Kept && peer.Outputs != lifecycle.Blob{}
		if u.found.Missing = peer.Absence(r.name.Namespace, peer.Name); u.found.Missing != "" {
			return u, nil
		}
		if err := r.takeOutputs(ctx, &u, name, peer, outputsWanted(seen.Settings, name)); err != nil || u.found.Missing != "" {
			return u, err
		}
		cached[name] = cachedOutputs{u.found.Versions[peer.Name], u.outputs[name]}
	}
	r.outputs = cached
	err = r.readUnits(ctx, &u, seen, record, find)
	return u, err
}

// walk finds the dependencies and theirs, under the names that they have now.
func (r *Reader) walk(ctx context.Context, needs []string, find gate.Peers) (found gate.Upstream, err error) {
	present := func(known []string) (names []string, err error) {
		for _, name := range known {
			if name != r.name.Workspace {
				peer, err := find(ctx, name)
				if name = peer.Name; err != nil {
					return nil, err
				}
			}
			names = append(names, name)
		}
		return slices.Compact(slices.Sorted(slices.Values(names))), nil
	}
	if found.Direct, err = present(needs); err != nil {
		return gate.Upstream{}, err
	}
	order, err := graph.Walk(func(name string) ([]string, error) {
		if name == r.name.Workspace {
			return found.Direct, nil
		}
		peer, _ := find(ctx, name) // present has found it
		return present(peer.Needs)
	}, r.name.Workspace)
	if err != nil {
		return gate.Upstream{}, err
	}
	found.All, found.Versions = order[:len(order)-1], map[string]lifecycle.Blob{}
	return found, nil
}

func outputsWanted(settings *workspace.Settings, from string) (wanted []workspace.OutputRef) {
	for _, variable := range settings.Variables {
		if source := variable.ValueFrom; source != nil && source.OutputRef != nil && source.OutputRef.Workspace == from {
			wanted = append(wanted, *source.OutputRef)
		}
	}
	return wanted
}

func (r *Reader) takeOutputs(ctx context.Context, u *upstream, from string, peer gate.Peer, wanted []workspace.OutputRef) (err error) {
	if len(wanted) == 0 {
		return nil
	}
	set, version := r.outputs[from].set, peer.Outputs
	unread := func(ref workspace.OutputRef) bool {
		_, read := set[ref.Name]
		return !read
	}
	if r.outputs[from].version != version || slices.ContainsFunc(wanted, unread) {
		set, err = store.New(r.client, r.sibling(peer.Name)).ReadOutputs(ctx, version)
	}
	if errors.Is(err, store.ErrGone) {
		u.found.Missing, u.beingReplaced = beingReplaced(from), true
		return nil
	} else if err != nil {
		return err
	}
	u.outputs[from], u.found.Versions[peer.Name] = outputs.Set{}, version
	for _, ref := range wanted {
		u.outputs[from][ref.Name] = set[ref.Name]
		if set[ref.Name].Value == nil && !ref.Optional {
			u.found.Missing = fmt.Sprintf("it needs the output %s of %s, which has [%s]: correct the outputRef, or make it optional if the output can be null",
				ref.Name, from, strings.Join(slices.Sorted(maps.Keys(set)), ", "))
		}
	}
	return nil
}

func beingReplaced(name string) string {
	return fmt.Sprintf("the outputs of %s are being replaced; if that lasts, run it once more", name)
}

func (r *Reader) sibling(name string) lifecycle.Name {
	return lifecycle.Name{Namespace: r.name.Namespace, Workspace: name}
}
