package forge

import (
	"context"
	"net/http"
	"net/url"

	"github.com/google/go-github/v93/github"
)

type gitHub struct {
	client      *github.Client
	owner, name string
	app         *gitHubApp
	// login is our own, once it is known. It is anyBot for a token that may not ask.
	login string
}

const (
	anyBot     = "*"
	gitHubPage = 100
)

func openGitHub(options Options, client *http.Client, token string, isApp bool) (_ Forge, err error) {
	g := &gitHub{}
	g.owner, g.name = options.ownerAndName()
	authorizer := authorizing{base: client.Transport, token: func(context.Context) (string, error) { return token, nil }}
	if isApp {
		if g.app, err = openGitHubApp(options, client.Transport); err != nil {
			return nil, err
		}
		authorizer.token, authorizer.refused = g.app.installationToken, g.app.dropToken
	}
	g.client, err = newGitHubClient(options, authorizer)
	return g, err
}

func newGitHubClient(options Options, authorizer authorizing) (*github.Client, error) {
	api := options.apiURL() + "/"
	return github.NewClient(github.WithHTTPClient(&http.Client{Transport: authorizer, Timeout: requestTimeout}), github.WithURLs(&api, &api),
		github.WithUserAgent("tfagent"), github.WithDisableRateLimitCheck())
}

func (g *gitHub) DefaultBranch(ctx context.Context) (string, error) {
	found, _, err := g.client.Repositories.Get(ctx, g.owner, g.name)
	return found.GetDefaultBranch(), err
}

func (g *gitHub) Tip(ctx context.Context, branch string) (string, error) {
	ref, _, err := g.client.Git.GetRef(ctx, g.owner, g.name, "heads/"+branch)
	return ref.GetObject().GetSHA(), err
}

func fromGitHubUser(user *github.User) User { return User{user.GetID(), user.GetLogin()} }

func fromGitHub(from *github.PullRequest) Pull {
	head, base := from.GetHead(), from.GetBase()
	pull := Pull{
		Number: from.GetNumber(), Open: from.GetState() == "open", Author: fromGitHubUser(from.GetUser()),
		Fork: head.GetRepo() == nil || head.GetRepo().GetID() != base.GetRepo().GetID(),
		Head: head.GetSHA(), HeadBranch: head.GetRef(), Base: base.GetRef(), FormerBase: base.GetSHA(),
		Activity: from.GetUpdatedAt().String(), MergedAt: from.GetMergedAt().Time,
	}
	if !pull.MergedAt.IsZero() { // until then it is a trial merge
		pull.MergeCommit = from.GetMergeCommitSHA()
	}
	return pull
}

// nextGitHubPage also follows a full page, since the link to the next can be new though the page has not changed.
func nextGitHubPage(page, items int, response *github.Response) int {
	if items == gitHubPage {
		return page + 1
	}
	return valueOf(response).NextPage
}

func (g *gitHub) Open(ctx context.Context) ([]Pull, error) {
	return allPages("open pull requests", maxOpenPulls, fromGitHub, func(page int) ([]*github.PullRequest, int, error) {
		options := &github.PullRequestListOptions{State: "open", ListOptions: github.ListOptions{Page: page, PerPage: gitHubPage}}
		pulls, response, err := g.client.PullRequests.List(ctx, g.owner, g.name, options)
		return pulls, nextGitHubPage(page, len(pulls), response), err
	})
}

func (g *gitHub) Closed(ctx context.Context) ([]Pull, error) {
	options := &github.PullRequestListOptions{State: "closed", Sort: "updated", Direction: "desc", ListOptions: github.ListOptions{PerPage: closedPulls}}
	pulls, _, err := g.client.PullRequests.List(ctx, g.owner, g.name, options)
	return each(pulls, fromGitHub), err
}

func (g *gitHub) Pull(ctx context.Context, number int) (Pull, error) {
	pull, _, err := g.client.PullRequests.Get(ctx, g.owner, g.name, number)
	return fromGitHub(pull), err
}

// CanWrite does not go by author_association, which hides an organisation's private members.
func (g *gitHub) CanWrite(ctx context.Context, user User) (bool, error) {
	level, _, err := g.client.Repositories.GetPermissionLevel(ctx, g.owner, g.name, url.PathEscape(user.Login))
	if Code(err) == http.StatusNotFound {
		return false, nil
	}
	return level.GetPermission() == "admin" || level.GetPermission() == "write", err
}

func (g *gitHub) identify(ctx context.Context) (login string, err error) {
	if g.app != nil {
		return g.app.login(ctx)
	}
	user, _, err := g.client.Users.Get(ctx, "")
	if Code(err) == http.StatusForbidden { // an installation's token, which something else keeps fresh
		return anyBot, nil
	}
	return user.GetLogin(), err
}

func (g *gitHub) Comments(ctx context.Context, number int) (_ []Comment, err error) {
	if g.login == "" {
		if g.login, err = g.identify(ctx); err != nil {
			return nil, err
		}
	}
	convert := func(from *github.IssueComment) Comment {
		author := from.GetUser()
		ours := author.GetLogin() == g.login || g.login == anyBot && author.GetType() == "Bot"
		return Comment{ID: from.GetID(), Author: fromGitHubUser(author), Body: from.GetBody(), Ours: ours}
	}
	return allPages("comments", maxComments, convert, func(page int) ([]*github.IssueComment, int, error) {
		options := &github.IssueListCommentsOptions{ListOptions: github.ListOptions{Page: page, PerPage: gitHubPage}}
		comments, response, err := g.client.Issues.ListComments(ctx, g.owner, g.name, number, options)
		return comments, nextGitHubPage(page, len(comments), response), err
	})
}

func (g *gitHub) Comment(ctx context.Context, number int, id int64, body string) (int64, error) {
	if id != 0 {
		_, _, err := g.client.Issues.UpdateComment(ctx, g.owner, g.name, id, github.IssueCommentRequest{Body: body})
		return id, err
	}
	made, _, err := g.client.Issues.CreateComment(ctx, g.owner, g.name, number, github.IssueCommentRequest{Body: body})
	return made.GetID(), err
}

func (g *gitHub) DeleteComment(ctx context.Context, _ int, id int64) error {
	_, err := g.client.Issues.DeleteComment(ctx, g.owner, g.name, id)
	return err
}

func (g *gitHub) SetStatus(ctx context.Context, status Status) error {
	_, _, err := g.client.Repositories.CreateStatus(ctx, g.owner, g.name, status.Commit,
		github.RepoStatus{State: new(string(status.State)), Context: &status.Context, Description: &status.Description})
	return err
}
