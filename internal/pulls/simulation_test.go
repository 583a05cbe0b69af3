package pulls

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

// model is a forge, a repository and two workspaces. A commit is a number, and changes some workspaces' files.
type model struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	// faulty is set while calls may fail.
	faulty   bool
	requests int

	commits []commit
	// base is the branch's commits. applied is how many of them the workspaces have applied.
	base     []string
	applied  int
	pulls    []*modelPull
	statuses map[string]forge.Status
	// broken are the workspaces whose settings cannot be read.
	broken []string
	lastID int64

	follower *follower
	stored   []byte
	running  []*modelPreview
	plans    int
}

type commit struct {
	touches []string
	broken  bool
}

type modelPull struct {
	forge.Pull
	comments []forge.Comment
	// allowed are the commits that a writer has asked for.
	allowed []string
}

type modelPreview struct {
	of      previewKey
	made    occasion
	stopped bool
}

var (
	workspaceNames = []string{"a", "b"}
	writer         = forge.User{ID: 1}
	errFault       = &forge.Error{Code: http.StatusBadGateway}
)

func (m *model) chance(percent int) bool { return m.random.IntN(100) < percent }

func (m *model) fault() error {
	if m.faulty && m.chance(8) {
		return errFault
	}
	return nil
}

func (m *model) request() error {
	m.requests++
	return m.fault()
}

func (m *model) add(c commit) string {
	m.commits = append(m.commits, c)
	return fmt.Sprintf("%040d", len(m.commits)-1)
}

func (m *model) commit(id string) commit {
	index, _ := strconv.Atoi(id)
	return m.commits[index]
}

func (m *model) randomCommit() string {
	return m.add(commit{slices.DeleteFunc(slices.Clone(workspaceNames), func(string) bool { return m.chance(50) }), m.chance(20)})
}

func (m *model) tip() string { return m.base[len(m.base)-1] }

// version counts the first commits of the base that have changed a workspace.
func (m *model) version(name string, commits int) string {
	return fmt.Sprint(len(slices.DeleteFunc(slices.Clone(m.base[:commits]), func(id string) bool { return !slices.Contains(m.commit(id).touches, name) })))
}

func (m *model) members() (members []Member) {
	for _, name := range workspaceNames {
		settings := &workspace.Settings{Source: workspace.Source{Git: &workspace.GitSource{Ref: "HEAD"}}}
		status := lifecycle.Status{Phase: lifecycle.InSync, Run: m.version(name, m.applied), Revision: m.base[m.applied-1]}
		if !slices.Contains(m.broken, name) {
			members = append(members, Member{Name: name, Settings: settings, Status: status})
		}
	}
	return members
}

func (m *model) list(open bool) (listed []forge.Pull, err error) {
	for _, p := range m.pulls {
		if p.Open == open {
			listed = append(listed, p.Pull)
		}
	}
	return listed, m.request()
}

func (m *model) DefaultBranch(context.Context) (string, error) { return "main", m.request() }
func (m *model) Tip(context.Context, string) (string, error) {
	if err := m.request(); err != nil {
		return "", err
	}
	return m.tip(), nil
}
func (m *model) Open(context.Context) ([]forge.Pull, error)   { return m.list(true) }
func (m *model) Closed(context.Context) ([]forge.Pull, error) { return m.list(false) }
func (m *model) Pull(_ context.Context, number int) (forge.Pull, error) {
	return m.pulls[number-1].Pull, m.request()
}

func (m *model) CanWrite(_ context.Context, user forge.User) (bool, error) {
	return user == writer, m.request()
}

func (m *model) Comments(_ context.Context, number int) ([]forge.Comment, error) {
	return slices.Clone(m.pulls[number-1].comments), m.request()
}

func (m *model) say(p *modelPull, comment forge.Comment) int64 {
	m.lastID++
	comment.ID, p.Activity = m.lastID, fmt.Sprint(m.lastID)
	p.comments = append(p.comments, comment)
	return comment.ID
}

func (p *modelPull) ours() int {
	return slices.IndexFunc(p.comments, func(comment forge.Comment) bool { return comment.Ours })
}

func (m *model) Comment(_ context.Context, number int, id int64, body string) (int64, error) {
	p := m.pulls[number-1]
	switch err, at := m.request(), p.ours(); {
	case err != nil:
		return id, err
	case id == 0 && at >= 0:
		m.t.Fatalf("pull request %d gets a second comment", number)
	case id == 0:
		if made := m.say(p, forge.Comment{Body: body, Ours: true}); m.fault() == nil {
			return made, nil
		}
		return 0, errFault
	case at < 0 || p.comments[at].ID != id:
		return id, &forge.Error{Code: http.StatusNotFound}
	default:
		p.comments[at].Body = body
	}
	return id, m.fault()
}

func (m *model) DeleteComment(_ context.Context, number int, _ int64) error {
	m.t.Fatalf("a comment of pull request %d is deleted", number)
	return nil
}

func (m *model) unreadable() []string { return m.broken }

func (m *model) SetStatus(_ context.Context, status forge.Status) error {
	if err := m.request(); err != nil {
		return err
	}
	head := m.commit(status.Commit)
	if isHead := status.Branch != "main"; isHead && status.State == forge.Success && len(head.touches) > 0 && head.broken {
		m.t.Fatalf("the broken commit %s passes: %s", status.Commit, status.Description)
	}
	m.statuses[status.Commit] = status
	return m.fault()
}

func (m *model) connect(context.Context, []Member) (forge.Forge, error) { return m, m.fault() }
func (m *model) redact(err error) string                                { return err.Error() }

func (m *model) merge(_ context.Context, merge source.Merge) (source.Merged, error) {
	return source.Merged{Commit: "merge", Changed: m.commit(merge.Head).touches}, m.fault()
}

func (m *model) changed(_ context.Context, id string) ([]string, error) {
	return m.commit(id).touches, m.fault()
}

func (m *model) touches(_ context.Context, member Member, _ string, changed []string) (bool, error) {
	return slices.Contains(changed, member.Name), m.fault()
}

func (m *model) inputs(name string, merge source.Merge) string {
	return merge.Head + m.version(name, slices.Index(m.base, merge.Base)+1)
}

func (m *model) holds(_ context.Context, member Member, merge source.Merge, scope lifecycle.Scope) bool {
	return m.inputs(member.Name, merge) == scope.Digest
}

func (m *model) basis(_ context.Context, member Member) (string, error) {
	return member.Status.Run, nil
}

func (m *model) outcome(_ context.Context, member Member, id string) (bool, realPlan, error) {
	reached := slices.Index(m.base, id) <= slices.Index(m.base, member.Status.Revision)
	return reached, realPlan{Applied: reached}, m.fault()
}

func (m *model) start(_ context.Context, of previewKey, made occasion) func() {
	p := m.pulls[of.number-1]
	if (p.Fork || p.Author != writer) && !slices.Contains(p.allowed, made.Merge.Head) {
		m.t.Fatalf("pull request %d is planned, and no writer has allowed %s", of.number, made.Merge.Head)
	}
	if seen := slices.Index(m.base, made.Merge.Base) + 1; seen < m.applied && m.version(of.workspace, seen) != m.version(of.workspace, m.applied) {
		m.t.Fatalf("pull request %d is planned from a base that is older than the state", of.number)
	}
	started := &modelPreview{of: of, made: made}
	m.running, m.plans = append(m.running, started), m.plans+1
	return func() { started.stopped = true }
}

func (m *model) endPreview() {
	if len(m.running) == 0 {
		return
	}
	at := m.random.IntN(len(m.running))
	ended := m.running[at]
	m.running = slices.Delete(m.running, at, at+1)
	result := goodPreview(diffOf("1", "a.a"))
	if result.Scope.Digest = m.inputs(ended.of.workspace, ended.made.Merge); m.commit(ended.made.Merge.Head).broken {
		result.Outcome = preview.Outcome{Phase: preview.Failed, Reason: lifecycle.PlanFailed}
	}
	if !ended.stopped {
		m.follower.note(m.t.Context(), m.members(), news{ended.of, ended.made, result})
	}
}

func (m *model) restart() {
	var remembered ledger
	if m.stored != nil {
		testenv.Must(m.t, json.Unmarshal(m.stored, &remembered))
	}
	m.running, m.follower = nil, newFollower(m, channel{name: "x"}, remembered, slog.New(slog.DiscardHandler), m.now)
}

// pass is one turn of drive. A kill can come before the ledger is stored.
func (m *model) pass(poll bool) (more bool) {
	if m.now = m.now.Add(quietPeriod / 2); poll {
		m.follower.poll(m.t.Context(), m.members(), m.now)
	}
	m.follower.assess(m.t.Context(), m.members())
	more = !m.follower.publish(m.t.Context(), m.now).IsZero()
	if m.faulty && m.chance(3) {
		m.restart()
	} else {
		m.stored, _ = json.Marshal(m.follower.ledger)
	}
	return more
}

func (m *model) act() {
	if len(m.pulls) == 0 || m.chance(12) {
		author := forge.User{ID: int64(1 + m.random.IntN(4)/3)}
		m.pulls = append(m.pulls, &modelPull{Pull: forge.Pull{Number: len(m.pulls) + 1, Open: true, Author: author, Fork: m.chance(25), Head: m.randomCommit(), Base: "main"}})
	}
	p := m.pulls[m.random.IntN(len(m.pulls))]
	switch event := m.random.IntN(10); {
	case event == 0:
		m.base = append(m.base, m.randomCommit())
	case event == 1:
		m.applied = len(m.base)
	case event == 2:
		m.say(p, forge.Comment{Author: forge.User{ID: 2}, Body: []string{commandFor(p.Head), "<!-- tfagent: x -->"}[m.random.IntN(2)]})
	case p.MergeCommit != "":
	case event == 3:
		p.Open = !p.Open
	case !p.Open:
	case event == 4:
		p.allowed = append(p.allowed, p.Head)
		m.say(p, forge.Comment{Author: writer, Body: commandFor(p.Head)})
	case event == 5 && p.ours() >= 0:
		p.comments, p.Activity = slices.Delete(p.comments, p.ours(), p.ours()+1), p.Activity+"-"
	case event == 6:
		p.Open, p.FormerBase, p.MergeCommit, p.MergedAt = false, m.tip(), m.add(m.commit(p.Head)), m.now.Add(time.Second)
		m.base = append(m.base, p.MergeCommit)
	case event == 7:
		p.Head = m.randomCommit()
	}
}

func (m *model) settle() {
	m.faulty, m.applied = false, len(m.base)
	for range 4 {
		for more := m.pass(true); more || len(m.running) > 0; more = m.pass(false) {
			m.endPreview()
		}
	}
}

func (m *model) checkReports() {
	for _, p := range m.pulls {
		head, id, want := m.commit(p.Head), p.Head, forge.Success
		switch {
		case p.MergeCommit != "" && len(head.touches) > 0:
			id = p.MergeCommit
		case !p.Open:
			continue
		case len(head.touches) == 0:
		case (p.Fork || p.Author != writer) && !slices.Contains(p.allowed, p.Head):
			want = forge.Pending
		case head.broken:
			want = forge.Failure
		}
		status := m.statuses[id]
		testenv.Equal(m.t, fmt.Sprintf("the status of pull request %d (%s)", p.Number, status.Description), status.State, want)
		if len(head.touches) > 0 {
			testenv.Equal(m.t, fmt.Sprint("whether pull request ", p.Number, " has a comment"), p.ours() >= 0, true)
			headline := map[bool]string{true: "Not planned", false: status.Description}[want == forge.Pending]
			testenv.Contains(m.t, p.comments[p.ours()].Body, headline)
		}
	}
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0), statuses: map[string]forge.Status{}, applied: 1}
	m.base = []string{m.add(commit{})}
	m.restart()
	m.pass(true)
	return m
}

func (m *model) open(head string, fork bool) *modelPull {
	p := &modelPull{Pull: forge.Pull{Number: len(m.pulls) + 1, Open: true, Author: writer, Fork: fork, Head: head, Base: "main"}}
	m.pulls = append(m.pulls, p)
	m.settle()
	return p
}

func TestACommitThatPullRequestsShareHasTheStatusOfTheOneThatMatters(t *testing.T) {
	m := newModel(t, 0)
	good := m.open(m.add(commit{touches: []string{"a"}}), false)
	m.open(good.Head, true)
	testenv.Equal(t, "the status once a fork has the same commit", m.statuses[good.Head].State, forge.Success)

	// It is merged, and its merge is proposed elsewhere before it is applied.
	good.Open, good.FormerBase, good.MergeCommit = false, m.tip(), m.add(commit{touches: []string{"a"}, broken: true})
	m.base = append(m.base, good.MergeCommit)
	m.pulls = append(m.pulls, &modelPull{Pull: forge.Pull{Number: 3, Open: true, Author: writer, Head: good.MergeCommit, Base: "main"}})
	for range 5 {
		m.pass(true)
		m.endPreview()
	}
	m.settle()
	testenv.Contains(t, good.comments[0].Body, "Applied")
	testenv.Equal(t, "the status of the merge", m.statuses[good.MergeCommit].State, forge.Failure)
}

func TestARestartWithBrokenSettingsTurnsNothingGreen(t *testing.T) {
	m := newModel(t, 0)
	p := m.open(m.add(commit{touches: []string{"a"}, broken: true}), false)
	m.broken = []string{"a"}
	m.restart()
	m.settle()
	testenv.Equal(t, "the status", m.statuses[p.Head].State, forge.Pending)
	testenv.Contains(t, p.comments[0].Body, "Waits for its settings")
}

func TestNoHistoryGivesASecondCommentAnUnallowedPlanOrAFalseStatus(t *testing.T) {
	for seed := range uint64(testenv.Size(300, 1000)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			m.faulty = true
			for range 60 {
				[]func(){m.act, m.act, m.endPreview, func() { m.pass(true) }, func() { m.pass(false) }}[m.random.IntN(5)]()
			}
			m.settle()
			m.checkReports()

			m.requests, m.plans = 0, 0
			m.pass(true)
			testenv.Equal(t, fmt.Sprint("that an idle poll of ", m.requests, " requests is cheap"), m.requests <= 2 && m.plans == 0, true)
		})
	}
}
