package controller

import (
	"bytes"
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/gate/rollout"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/text/names"
)

// heldPoll is how often a workspace that waits for others reads those whose changes would not wake it.
const heldPoll = 5 * time.Second

// observe reads the workspace through the watches, and returns when to do so again unasked, or zero.
func (s *served) observe(ctx context.Context) (time.Time, error) {
	w, reader := s.controller.watches, s.workspace.Reader
	v := &view{served: s, cached: map[string]cachedPeer{}}
	defer v.subscribe()
	files, err := s.readFiles(ctx)
	if err != nil {
		return time.Time{}, err
	}
	if s.record.Deleting() && w.fleet != nil { // it may return without the label, which the fleet's watch would miss
		_, _ = v.lookup(ctx, inputs.Object{Kind: inputs.ConfigMap, Name: s.name})
	}
	s.seen = reader.Resolve(ctx, files, s.record, v.lookup, v.inFleetOr(v.cachedPeer))
	seen := &s.seen.Observation
	// A Job's account may not be able to compare, so the server stores what it finds.
	if seen.AwaitsStart = s.shown.AwaitsStart(); w.fleet != nil || s.record.Deleting() {
		if seen.Likeness, err = (gate.Turn{Namespace: s.namespace(), Seen: *seen, Record: s.record}).Likeness(ctx); err != nil {
			return time.Time{}, err
		}
	}
	s.workspace.Announcer.Observed(s.seen)
	wake := s.poll()
	s.compare()
	seen.Poll.Forge = s.controller.reviews.pulls.Problem(s.name)
	if w.fleet != nil {
		w.fleet.publish(s.name, s.peer())
	}
	if s.record.Held() == "" {
		return wake, nil
	}
	until, err := v.release(ctx)
	return lifecycle.Earliest(lifecycle.Earliest(wake, until), time.Now().Add(time.Minute)), err
}

// readFiles trusts the watch, but for a deletion that would destroy: only a direct read can show that.
func (s *served) readFiles(ctx context.Context) (files observe.Workspace, err error) {
	c, reader := s.controller, s.workspace.Reader
	configMap := c.watches.workspaces.Get(s.name)
	if configMap == nil && s.record.DestroysOnDeletion() {
		if configMap, err = c.env.Client.ConfigMaps(c.env.Namespace).Find(ctx, s.name); err != nil {
			return files, err
		}
	}
	files, err = reader.Of(ctx, configMap, s.record)
	if last := c.watches.workspaces.Last(s.name); configMap == nil && last != nil {
		files.Observation.Final = new(reader.Files(last, s.record).Observation)
	}
	return files, err
}

func (s *served) peer() gate.Peer {
	peer := s.seen.Peer(s.record)
	peer.Behind = s.record.Behind(s.seen.Observation)
	// One that is locked, stuck or refused must not keep others waiting in line behind it.
	if !s.statusIsCurrent() && s.shown.Reason != lifecycle.Queued || len(s.controller.watches.fleet.rolloutsOf(s.name)) > 1 {
		peer.Status.Reason = ""
	}
	return peer
}

// namespace answers from the fleet what it can, since a rollout can have a thousand members.
func (s *served) namespace() gate.Namespace {
	namespace, f := s.workspace.Reader.Namespace(s.controller.env.Rollout), s.controller.watches.fleet
	if f == nil {
		return namespace
	}
	askServer := namespace.HasRun
	namespace.Members, namespace.Queues = f.or(namespace.Members), true
	namespace.HasRun = func(ctx context.Context, name string, number int) (bool, error) {
		if f.latestRun(name) >= number {
			return true, nil
		}
		return askServer(ctx, name, number)
	}
	listAlike := namespace.Alike
	namespace.Alike = func(ctx context.Context, like lifecycle.Status, unrun bool) (map[string]lifecycle.Status, bool, error) {
		if unrun {
			return listAlike(ctx, like, unrun)
		}
		return observe.Alike(f.owned.All(), like), true, nil
	}
	askForConfigMap := namespace.Exists
	namespace.Exists = func(ctx context.Context, name string) (bool, error) {
		if s.controller.watches.workspaces.Get(name) != nil { // or each of a thousand equal workspaces would ask for all the others
			return true, nil
		}
		return askForConfigMap(ctx, name)
	}
	namespace.Rollouts = func(context.Context) ([]rollout.Rollout, error) { return f.rolloutsOf(s.name), nil }
	namespace.Claims = func(_ context.Context, name string) (rollout.Claims, error) {
		return rollout.ClaimsOf(f.owned.Get(rollout.ClaimsName(name)))
	}
	return namespace
}

// view is one reading through the watches. It collects what it has read, so that a change to any of
// that wakes the workspace.
type view struct {
	served  *served
	objects []inputs.Object
	peers   []string
	cached  map[string]cachedPeer
	// unwatched is set once it has read a workspace whose changes wake nobody here.
	unwatched atomic.Bool
	// early is set if it has met a workspace that the controller has yet to reconcile.
	early atomic.Bool
}

// cachedPeer is a peer as it was read while its status had this data.
type cachedPeer struct {
	peer   gate.Peer
	status map[string][]byte
}

func (v *view) subscribe() {
	s, w := v.served, v.served.controller.watches
	s.peers = v.cached
	w.references.keep(s.name, v.objects)
	if w.fleet != nil {
		w.fleet.subscribeOnly(s.name, v.peers)
	}
}

func (v *view) lookup(ctx context.Context, object inputs.Object) (map[string][]byte, error) {
	s := v.served
	v.objects = append(v.objects, object)
	data, err := s.controller.watches.references.lookup(ctx, s.name, object)
	if err != nil {
		s.workspace.Log.Warn("a change to this object will not start a run", "object", object.Name, "error", err)
		return s.workspace.Reader.Lookup(ctx, object)
	}
	return data, nil
}

// inFleetOr finds a peer in the fleet, and else with elsewhere.
func (v *view) inFleetOr(elsewhere gate.Peers) gate.Peers {
	f := v.served.controller.watches.fleet
	if f == nil {
		return elsewhere
	}
	return func(ctx context.Context, name string) (gate.Peer, error) {
		v.peers = append(v.peers, name)
		f.subscribe(v.served.name, name)
		return f.or(elsewhere)(ctx, name)
	}
}

// cachedPeer reads a peer again only when its status has changed, and watches that.
func (v *view) cachedPeer(ctx context.Context, name string) (gate.Peer, error) {
	s := v.served
	if s.controller.serves(name) { // it is about to be in the fleet
		return s.workspace.Reader.Peer(ctx, name)
	}
	status, err := v.lookup(ctx, inputs.Object{Kind: inputs.ConfigMap, Name: names.Status(name)})
	if err != nil {
		return gate.Peer{}, err
	}
	last, known := s.peers[name]
	if !known || !maps.EqualFunc(last.status, status, bytes.Equal) {
		if last.peer, err = s.workspace.Reader.Peer(ctx, name); err != nil {
			return gate.Peer{}, err
		}
	}
	v.cached[name] = cachedPeer{last.peer, status}
	return last.peer, nil
}

func (v *view) unwatchedPeer(ctx context.Context, name string) (gate.Peer, error) {
	if c := v.served.controller; c.watches.fleet != nil && c.serves(name) {
		v.early.Store(true)
		return gate.Peer{}, nil
	}
	v.unwatched.Store(true)
	return v.served.workspace.Reader.ResolvedPeer(ctx, name)
}

// release notes whether a workspace that was held may run again, and returns when to ask once more.
func (v *view) release(ctx context.Context) (time.Time, error) {
	s, now := v.served, time.Now()
	namespace, f := s.namespace(), s.controller.watches.fleet
	if namespace.Relatives = v.inFleetOr(v.unwatchedPeer); f != nil {
		namespace.Members = f.or(v.unwatchedPeer)
	}
	seen, until, err := gate.Turn{Namespace: namespace, Seen: s.seen.Observation, Upstream: s.seen.Upstream, Record: s.record, Now: now}.Release(ctx)
	if v.early.Load() {
		return now.Add(time.Second), err
	}
	// A dependency goes through several phases in a moment, and each new text takes the Lease to write.
	if seen.HeldBecause != s.heldText.value {
		s.heldText = debounce[string]{}
	}
	if settles := s.heldText.settles(seen.HeldBecause, now); seen.HeldBecause != "" && now.Before(settles) {
		seen.HeldBecause, until = "", lifecycle.Earliest(until, settles)
	}
	if s.seen.Observation = seen; v.unwatched.Load() || f == nil {
		until = lifecycle.Earliest(until, now.Add(heldPoll))
	}
	return until, err
}
