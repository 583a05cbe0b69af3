package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/names"
)

// Peer is another workspace of the namespace, as far as this one has to know it.
type Peer struct {
	// Name differs from the one that was asked for once Following has followed a rename.
	Name             string
	Exists, Labelled bool
	// Needs are its dependencies, and Ancestors those with theirs, as far as they are known.
	Needs, Ancestors []string
	// Status has no message.
	Status lifecycle.Status
	// Source identifies the remote source that the status's revision is of.
	Source string
	Path   string
	// Outputs is zero until it has applied, and after a destroy.
	Outputs lifecycle.Blob
	// InSync is true from a run that left nothing to apply until an apply starts or a run leaves something.
	InSync, Destroying, Destroyed, HasState bool
	// Dependable is InSync, or Drifted by a person's choice. That is enough for a dependant, and not for a rollout.
	Dependable bool
	// Departing is set if its ConfigMap is gone and a server is to destroy it. RenamedTo is its new name, if it has one.
	Departing bool
	RenamedTo string
	// Blank is set if it has no record, so that nothing tells whether it has a state.
	Blank bool
	// Opaque is set if it is Blank and cannot be read either, so that nothing tells what it needs.
	Opaque bool
	// Behind reports a change that no run has dealt with yet.
	Behind bool
}

// PeerOf describes a workspace to others. It leaves Behind, Labelled and Ancestors to the caller.
func PeerOf(seen lifecycle.Observation, record lifecycle.Record) Peer {
	facts := record.Facts()
	p := Peer{
		Name: seen.Name.Workspace, Exists: seen.UID != "", Needs: record.Dependencies(seen.Settings), Path: seen.Settings.Source.Path, Status: record.Status(), Source: cmp.Or(facts.Source, seen.Source),
		InSync:     record.LastEnded().Outcome.Phase == lifecycle.InSync && !record.Partial(),
		Destroying: record.Destroying(), Destroyed: record.Destroyed(), Blank: record.Blank(), Opaque: record.Blank() && seen.Problem != nil,
		HasState:   record.HasState() || record.Partial() && !record.Destroyed(), // a first apply has made things before any is recorded
		Dependable: record.Dependable(), Departing: seen.Deleted && (record.Deleting() || record.InFleet()),
	}
	if seen.Deleted && !seen.Kept {
		p.Needs = facts.DependsOn
	}
	if move := record.Move(); move.Copied {
		p.RenamedTo = move.To
	}
	p.Status.Message, p.Status.Drifted = "", ""
	if !p.Destroyed {
		p.Outputs = facts.Outputs
	}
	return p
}

// Absence says what keeps a dependency from having outputs, or is empty if it has them.
func (p Peer) Absence(namespace, name string) string {
	switch {
	case !p.Exists && !p.Departing:
		return fmt.Sprintf("it depends on %s, and there is no such workspace: create it, or correct the name", name)
	case p.Destroyed:
		return fmt.Sprintf("it depends on %s, which is destroyed", name)
	case p.Status.Phase == "" && !p.Labelled:
		return fmt.Sprintf("it depends on %s, which no agent has run: %s", name, names.HowToStart(namespace, name))
	case p.Outputs == lifecycle.Blob{}:
		return fmt.Sprintf("it depends on %s, which has not been applied yet", name)
	}
	return ""
}

// caughtUp reports a peer that has run every change that has reached it, and also this revision if
// it follows the same source. Whichever of two workspaces sees a commit first, the order then holds.
func (p Peer) caughtUp(source, revision string) bool {
	lags := p.Source != "" && p.Source == source && p.Status.Revision != revision
	return !p.Behind && !lags
}

// Peers finds a workspace by name. One that does not exist is no error.
type Peers func(ctx context.Context, name string) (Peer, error)

// Once remembers the answers, so that one decision sees one version of each workspace.
func (find Peers) Once() Peers {
	known := map[string]Peer{}
	return func(ctx context.Context, name string) (Peer, error) {
		if p, asked := known[name]; asked {
			return p, nil
		}
		p, err := find(ctx, name)
		if err == nil {
			known[name] = p
		}
		return p, err
	}
}

// Following finds a workspace that was renamed under its new name, so that its dependants need no edit.
func (find Peers) Following() Peers {
	const maxRenames = 10
	return func(ctx context.Context, name string) (Peer, error) {
		p, err := find(ctx, name)
		for range maxRenames {
			if err != nil || p.RenamedTo == "" {
				break
			}
			name = p.RenamedTo
			p, err = find(ctx, name)
		}
		p.Name = name
		return p, err
	}
}

// Upstream is what a workspace has from those that it depends on.
type Upstream struct {
	// Direct are its dependencies, and All those with theirs, each after its own. All have their present names.
	Direct, All []string
	// Versions are the stored outputs that its variables were taken from, by workspace.
	Versions map[string]lifecycle.Blob
	// Missing says what must come about before it can be planned.
	Missing string
	// Awaited says the same of a dependency that the configuration may no longer have.
	Awaited string
}

// liveDependants takes the names that the registered ones may know the workspace by. Where nobody has
// asked for the destroy, a deleted dependant counts for as long as it has a state.
func liveDependants(ctx context.Context, of, registered []string, find Peers, unasked bool) (string, error) {
	var live, left []string
	for _, name := range slices.Sorted(slices.Values(registered)) {
		p, err := find(ctx, name)
		if err != nil {
			return "", err
		}
		switch {
		case !p.Opaque && !slices.ContainsFunc(of, func(known string) bool { return slices.Contains(p.Needs, known) }):
		case (p.Exists || p.Departing) && (p.HasState || p.Blank):
			live = append(live, name)
		case unasked && p.HasState:
			left = append(left, name)
		}
	}
	switch {
	case len(live) > 0:
		return "its dependants must be destroyed first, or stop depending on it: " + lifecycle.Some(live), nil
	case len(left) > 0:
		return "its deleted dependants still have resources, so create them again to destroy them, or give them up with `tfagent forget`: " + lifecycle.Some(left), nil
	}
	return "", nil
}
