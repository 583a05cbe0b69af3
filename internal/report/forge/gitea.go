package forge

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"code.gitea.io/sdk/gitea"
)

type giteaForge struct {
	client      *gitea.Client
	owner, name string
	// self is our own user's ID, once it is known.
	self int64
}

func openGitea(options Options, client *http.Client, token string) (_ Forge, err error) {
	g := &giteaForge{}
	g.owner, g.name = options.ownerAndName()
	// An empty version spares the request for it.
	g.client, err = gitea.NewClient(strings.TrimSuffix(options.apiURL(), "/api/v1"), gitea.SetHTTPClient(client), gitea.SetToken(token),
		gitea.SetGiteaVersion(""), gitea.SetUserAgent("tfagent"))
	return g, err
}

// within returns the client, whose methods take no context.
func (g *giteaForge) within(ctx context.Context) *gitea.Client {
	g.client.SetContext(ctx)
	return g.client
}

func (g *giteaForge) DefaultBranch(ctx context.Context) (string, error) {
	found, _, err := g.within(ctx).GetRepo(g.owner, g.name)
	return valueOf(found).DefaultBranch, err
}

func (g *giteaForge) Tip(ctx context.Context, branch string) (string, error) {
	found, _, err := g.within(ctx).GetRepoBranch(g.owner, g.name, branch)
	return valueOf(valueOf(found).Commit).ID, err
}

func fromGiteaUser(user *gitea.User) User { return User{valueOf(user).ID, valueOf(user).UserName} }

func fromGitea(request *gitea.PullRequest) Pull {
	from := valueOf(request)
	head, base := valueOf(from.Head), valueOf(from.Base)
	pull := Pull{
		Number: int(from.Index), Open: from.State == gitea.StateOpen, Author: fromGiteaUser(from.Poster), Fork: head.RepoID != base.RepoID,
		Head: head.Sha, HeadBranch: head.Ref, Base: base.Ref, FormerBase: from.MergeBase,
		Activity: fmt.Sprint(valueOf(from.Updated), from.Comments), MergedAt: valueOf(from.Merged),
	}
	if from.HasMerged {
		pull.MergeCommit = valueOf(from.MergedCommitID)
	}
	return pull
}

func (g *giteaForge) Open(ctx context.Context) ([]Pull, error) {
	return allPages("open pull requests", maxOpenPulls, fromGitea, func(page int) ([]*gitea.PullRequest, int, error) {
		options := gitea.ListPullRequestsOptions{State: gitea.StateOpen, ListOptions: gitea.ListOptions{Page: page, PageSize: 50}}
		pulls, response, err := g.within(ctx).ListRepoPullRequests(g.owner, g.name, options)
		return pulls, valueOf(response).NextPage, err
	})
}

func (g *giteaForge) Closed(ctx context.Context) ([]Pull, error) {
	options := gitea.ListPullRequestsOptions{State: gitea.StateClosed, Sort: "recentupdate", ListOptions: gitea.ListOptions{Page: 1, PageSize: closedPulls}}
	pulls, _, err := g.within(ctx).ListRepoPullRequests(g.owner, g.name, options)
	return each(pulls, fromGitea), err
}

func (g *giteaForge) Pull(ctx context.Context, number int) (Pull, error) {
	pull, _, err := g.within(ctx).GetPullRequest(g.owner, g.name, int64(number))
	return fromGitea(pull), err
}

func (g *giteaForge) CanWrite(ctx context.Context, user User) (bool, error) {
	found, _, err := g.within(ctx).CollaboratorPermission(g.owner, g.name, user.Login)
	switch Code(err) {
	case http.StatusNotFound:
		return false, nil
	case http.StatusForbidden:
		return false, &Error{Code: http.StatusForbidden, advice: "Gitea tells only a repository's administrators who may write to it, so make the token's account one"}
	}
	return slices.Contains([]gitea.AccessMode{gitea.AccessModeWrite, gitea.AccessModeAdmin, gitea.AccessModeOwner}, valueOf(found).Permission), err
}

func (g *giteaForge) Comments(ctx context.Context, number int) ([]Comment, error) {
	if g.self == 0 {
		user, _, err := g.within(ctx).GetMyUserInfo()
		if err != nil {
			return nil, err
		}
		g.self = user.ID
	}
	convert := func(comment *gitea.Comment) Comment {
		from := valueOf(comment)
		author := fromGiteaUser(from.Poster)
		return Comment{ID: from.ID, Author: author, Body: from.Body, Ours: author.ID == g.self}
	}
	return allPages("comments", maxComments, convert, func(page int) ([]*gitea.Comment, int, error) {
		options := gitea.ListIssueCommentOptions{ListOptions: gitea.ListOptions{Page: page, PageSize: 50}}
		comments, response, err := g.within(ctx).ListIssueComments(g.owner, g.name, int64(number), options)
		return comments, valueOf(response).NextPage, err
	})
}

func (g *giteaForge) Comment(ctx context.Context, number int, id int64, body string) (int64, error) {
	if id != 0 {
		_, _, err := g.within(ctx).EditIssueComment(g.owner, g.name, id, gitea.EditIssueCommentOption{Body: body})
		return id, err
	}
	made, _, err := g.within(ctx).CreateIssueComment(g.owner, g.name, int64(number), gitea.CreateIssueCommentOption{Body: body})
	return valueOf(made).ID, err
}

func (g *giteaForge) DeleteComment(ctx context.Context, _ int, id int64) error {
	_, err := g.within(ctx).DeleteIssueComment(g.owner, g.name, id)
	return err
}

func (g *giteaForge) SetStatus(ctx context.Context, status Status) error {
	option := gitea.CreateStatusOption{State: gitea.StatusState(status.State), Context: status.Context, Description: status.Description}
	_, _, err := g.within(ctx).CreateStatus(g.owner, g.name, status.Commit, option)
	return err
}
