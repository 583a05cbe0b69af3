package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
	"golang.org/x/time/rate"
)

type gitLab struct {
	client  *gitlab.Client
	project string
	// self is our own user's ID, once it is known.
	self int64
}

func openGitLab(options Options, client *http.Client, token string) (Forge, error) {
	// A GitLab that is served under a path has that path before its API's, and before each project's.
	api, _ := url.Parse(options.apiURL()) // Open has parsed it
	under := strings.TrimPrefix(strings.TrimSuffix(api.Path, "api/v4"), "/")
	g := &gitLab{project: options.Repository.Path}
	if strings.HasSuffix(under, "/") {
		g.project = strings.TrimPrefix(g.project, under)
	}
	var err error
	g.client, err = gitlab.NewClient(token, gitlab.WithBaseURL(api.String()), gitlab.WithHTTPClient(client), gitlab.WithUserAgent("tfagent"),
		gitlab.WithoutRetries(), gitlab.WithCustomLimiter(rate.NewLimiter(rate.Inf, 0)), gitlab.WithURLWarningLogger(slog.New(slog.DiscardHandler)))
	return g, err
}

func (g *gitLab) DefaultBranch(ctx context.Context) (string, error) {
	project, _, err := g.client.Projects.GetProject(g.project, nil, gitlab.WithContext(ctx))
	return valueOf(project).DefaultBranch, err
}

func (g *gitLab) Tip(ctx context.Context, branch string) (string, error) {
	found, _, err := g.client.Branches.GetBranch(g.project, branch, gitlab.WithContext(ctx))
	return valueOf(valueOf(found).Commit).ID, err
}

func fromGitLab(request *gitlab.BasicMergeRequest) Pull {
	from := valueOf(request)
	author := valueOf(from.Author)
	pull := Pull{
		Number: int(from.IID), Open: from.State == "opened" || from.State == "locked", // it is locked while it is being merged
		Author: User{author.ID, author.Username}, Fork: from.SourceProjectID != from.TargetProjectID,
		Head: from.SHA, HeadBranch: from.SourceBranch, Base: from.TargetBranch,
		Activity: fmt.Sprint(valueOf(from.UpdatedAt), from.UserNotesCount), MergedAt: valueOf(from.MergedAt),
	}
	if from.State == "merged" { // a fast-forward makes no commit
		pull.MergeCommit = cmp.Or(from.MergeCommitSHA, from.SquashCommitSHA, from.SHA)
	}
	return pull
}

func (g *gitLab) Open(ctx context.Context) ([]Pull, error) {
	return allPages("open merge requests", maxOpenPulls, fromGitLab, func(page int) ([]*gitlab.BasicMergeRequest, int, error) {
		options := &gitlab.ListProjectMergeRequestsOptions{State: new("opened"), ListOptions: gitlab.ListOptions{Page: int64(page), PerPage: 100}}
		requests, response, err := g.client.MergeRequests.ListProjectMergeRequests(g.project, options, gitlab.WithContext(ctx))
		return requests, int(valueOf(response).NextPage), err
	})
}

func (g *gitLab) Closed(ctx context.Context) ([]Pull, error) {
	options := &gitlab.ListProjectMergeRequestsOptions{State: new("merged"), OrderBy: new("updated_at"), ListOptions: gitlab.ListOptions{PerPage: closedPulls}}
	requests, _, err := g.client.MergeRequests.ListProjectMergeRequests(g.project, options, gitlab.WithContext(ctx))
	return each(requests, fromGitLab), err
}

func (g *gitLab) Pull(ctx context.Context, number int) (Pull, error) {
	request, _, err := g.client.MergeRequests.GetMergeRequest(g.project, int64(number), nil, gitlab.WithContext(ctx))
	if err != nil {
		return Pull{}, err
	}
	pull := fromGitLab(&request.BasicMergeRequest)
	pull.FormerBase = request.DiffRefs.BaseSha
	return pull, nil
}

func (g *gitLab) CanWrite(ctx context.Context, user User) (bool, error) {
	member, _, err := g.client.ProjectMembers.GetInheritedProjectMember(g.project, user.ID, gitlab.WithContext(ctx))
	if Code(err) == http.StatusNotFound {
		return false, nil
	}
	return err == nil && member.AccessLevel >= gitlab.DeveloperPermissions && member.State == "active", err
}

func (g *gitLab) Comments(ctx context.Context, number int) ([]Comment, error) {
	if g.self == 0 {
		user, _, err := g.client.Users.CurrentUser(gitlab.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		g.self = user.ID
	}
	convert := func(note *gitlab.Note) Comment {
		if note == nil || note.System { // GitLab writes those under a person's name, and quotes others' text in them
			return Comment{}
		}
		return Comment{ID: note.ID, Author: User{note.Author.ID, note.Author.Username}, Body: note.Body, Ours: note.Author.ID == g.self}
	}
	return allPages("comments", maxComments, convert, func(page int) ([]*gitlab.Note, int, error) {
		options := &gitlab.ListMergeRequestNotesOptions{Sort: new("asc"), ListOptions: gitlab.ListOptions{Page: int64(page), PerPage: 100}}
		notes, response, err := g.client.Notes.ListMergeRequestNotes(g.project, int64(number), options, gitlab.WithContext(ctx))
		return notes, int(valueOf(response).NextPage), err
	})
}

func (g *gitLab) Comment(ctx context.Context, number int, id int64, body string) (int64, error) {
	if id != 0 {
		_, _, err := g.client.Notes.UpdateMergeRequestNote(g.project, int64(number), id, &gitlab.UpdateMergeRequestNoteOptions{Body: &body}, gitlab.WithContext(ctx))
		return id, err
	}
	note, _, err := g.client.Notes.CreateMergeRequestNote(g.project, int64(number), &gitlab.CreateMergeRequestNoteOptions{Body: &body}, gitlab.WithContext(ctx))
	return valueOf(note).ID, err
}

func (g *gitLab) DeleteComment(ctx context.Context, number int, id int64) error {
	_, err := g.client.Notes.DeleteMergeRequestNote(g.project, int64(number), id, gitlab.WithContext(ctx))
	return err
}

// SetStatus never says running, from which GitLab allows no way back. It also refuses pending after
// pending, so the first one's description stays.
func (g *gitLab) SetStatus(ctx context.Context, status Status) error {
	state := map[State]gitlab.BuildStateValue{Pending: gitlab.Pending, Success: gitlab.Success, Failure: gitlab.Failed}[status.State]
	options := &gitlab.SetCommitStatusOptions{State: state, Ref: &status.Branch, Name: &status.Context, Description: &status.Description}
	_, _, err := g.client.Commits.SetCommitStatus(g.project, status.Commit, options, gitlab.WithContext(ctx))
	if refusal, refused := errors.AsType[*Error](err); refused && status.State == Pending && strings.Contains(refusal.Said, "Cannot transition status") {
		return nil
	}
	return err
}
