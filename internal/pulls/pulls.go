// Package pulls previews the pull requests of the repositories that a server's workspaces follow, and
// reports on each in one comment and one commit status, until its merge has been applied. It polls, so
// it needs no webhook. Nothing here can start, hold or fail a run.
//
// follower.go decides, with no I/O but through the forge and a world, which cluster.go is.
package pulls

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/workspace"
)

// Member is a workspace with pullRequests in its settings.
type Member struct {
	Name     string
	Settings *workspace.Settings
	// Files identifies its settings and its own files.
	Files  string
	Status lifecycle.Status
}

// Salvage returns the source and the pullRequests of settings that are invalid elsewhere, or nil. The
// workspace then stays a member, so that a pull request which touches it fails and no other does.
func Salvage(text []byte) *workspace.Settings {
	var kept struct {
		Source       yaml.Node `yaml:"source,omitempty"`
		PullRequests yaml.Node `yaml:"pullRequests,omitempty"`
	}
	if yaml.Unmarshal(text, &kept) != nil {
		return nil
	}
	text, _ = yaml.Marshal(kept)         // with none, the settings have no pullRequests
	settings, _ := workspace.Parse(text) // the workspace's status has the error
	if settings == nil || settings.PullRequests == nil {
		return nil
	}
	return settings
}

// Options are what a Server needs.
type Options struct {
	Env preview.Environment
	// Group is the same for replicas: servers of the same workspaces.
	Group string
	// Page is the address of the web page, if it has one.
	Page string
	// Preview waits for a slot, and makes a preview.
	Preview func(context.Context, preview.Task, func(preview.Result)) preview.Result
	// Status returns a workspace's as it is now. It must not block.
	Status func(workspace string) lifecycle.Status
	// Wake is told of each workspace whose Problem has changed. It must not block.
	Wake func(workspace string)
}

// Server follows each repository once, for all its workspaces. Of several replicas, one does. It is safe for concurrent use.
type Server struct {
	ctx     context.Context
	options Options
	working sync.WaitGroup

	mu      sync.Mutex
	started bool
	// repositories are by their owner's name, and of is that of each member.
	repositories map[string]*followed
	of           map[string]*followed
	// unreadable are the workspaces that may be members, and whose settings do not tell.
	unreadable map[string]bool
}

// followed is one repository under one name. The Server's mutex guards members and problem.
type followed struct {
	owner   string
	channel channel
	members map[string]Member
	problem *string
	changed chan struct{}
	stop    context.CancelFunc
}

// New returns a Server that works from Start until ctx ends.
func New(ctx context.Context, options Options) *Server {
	return &Server{ctx: ctx, options: options, repositories: map[string]*followed{}, of: map[string]*followed{}, unreadable: map[string]bool{}}
}

// Start is called once every workspace has been Set. With only some, a pull request could pass for one that touches none.
func (s *Server) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started = true
	for _, r := range s.repositories {
		s.launch(r)
	}
}

// Wait returns once ctx has ended and all has stopped.
func (s *Server) Wait() {
	<-s.ctx.Done()
	s.Problem("") // nothing is being launched once this has had the lock
	s.working.Wait()
}

// Set takes a workspace as it is now, but for its status. It is no member if its settings are nil or have no pullRequests.
func (s *Server) Set(member Member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	namespace, owner := s.options.Env.Namespace, ""
	delete(s.unreadable, member.Name)
	if member.Settings != nil && member.Settings.PullRequests != nil {
		owner = ownerOf(namespace, member.Settings)
	}
	if was := s.of[member.Name]; was != nil && was.owner != owner {
		delete(s.of, member.Name)
		delete(was.members, member.Name)
		if was.notify(); len(was.members) == 0 {
			delete(s.repositories, was.owner)
			was.stop()
		}
	}
	if owner == "" {
		return
	}
	r := s.repositories[owner]
	if r == nil {
		r = &followed{owner: owner, channel: channel{cmp.Or(member.Settings.PullRequests.Name, namespace), namespace, s.options.Page}, members: map[string]Member{}}
		r.changed, r.stop, s.repositories[owner] = make(chan struct{}, 1), func() {}, r
		s.launch(r)
	}
	member.Status = s.options.Status(member.Name)
	s.of[member.Name], r.members[member.Name] = r, member
	r.notify()
}

// SetUnreadable is Set for a workspace whose settings cannot be salvaged. A member stays one.
func (s *Server) SetUnreadable(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.of[name] == nil {
		s.unreadable[name] = true
	}
}

func (s *Server) unreadableNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.unreadable))
}

// StatusChanged takes the name of any workspace.
func (s *Server) StatusChanged(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.of[name]; r != nil {
		member := r.members[name]
		member.Status = s.options.Status(name)
		r.members[name] = member
		r.notify()
	}
}

func (r *followed) notify() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Problem is why a workspace's pull requests are not followed, or empty. It is nil if this replica cannot tell.
func (s *Server) Problem(workspace string) *string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.of[workspace]; r != nil {
		return r.problem
	}
	return nil
}

func (s *Server) report(r *followed, problem *string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := r.problem
	if r.problem = problem; problem == nil || was != nil && *was == *problem {
		return
	}
	if *problem != "" {
		s.options.Env.Log.Warn("pull requests are not followed", "name", r.channel.name, "error", *problem)
	} else if was != nil {
		s.options.Env.Log.Info("pull requests are followed again", "name", r.channel.name)
	}
	for name := range r.members {
		s.options.Wake(name)
	}
}

func (s *Server) membersOf(r *followed) []Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.members), func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
}

// launch is called with the mutex held.
func (s *Server) launch(r *followed) {
	if !s.started || s.ctx.Err() != nil {
		return
	}
	env := s.options.Env
	claim := kube.Claim{Leases: env.Client.Leases(env.Namespace), Name: "tfagent-" + r.owner, Duration: env.Patience, Group: s.options.Group}
	claim.Waiting = func(group string, err error) {
		switch {
		case kube.Denied(err):
			s.report(r, new(err.Error()))
		case err != nil:
		case group != s.options.Group:
			s.report(r, new(fmt.Sprintf("the server of %s follows this repository under the name %s too, and each would overwrite the other's comment: "+
				"give each server's workspaces their own pullRequests.name, or serve them all from one fleet", logs.Line(group, 100), r.channel.name)))
		default:
			s.report(r, nil)
		}
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(s.ctx)
	s.working.Go(func() {
		for ctx.Err() == nil {
			_ = claim.Hold(ctx, func(held context.Context) { s.drive(held, r) }) // it fails only when ctx ends
			s.report(r, nil)
		}
	})
}
