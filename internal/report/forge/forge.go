// Package forge reads a repository's pull requests from GitHub, GitLab or Gitea, and writes comments
// and commit statuses there.
package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/source/repository"
	"github.com/tfagent/tfagent/workspace"
)

// Forge is one repository. One goroutine at a time may use it.
type Forge interface {
	DefaultBranch(ctx context.Context) (string, error)
	// Tip returns the commit that a branch is at.
	Tip(ctx context.Context, branch string) (string, error)
	// Open lists all open pull requests, and Closed those that were closed or merged and have changed last.
	Open(ctx context.Context) ([]Pull, error)
	Closed(ctx context.Context) ([]Pull, error)
	Pull(ctx context.Context, number int) (Pull, error)
	CanWrite(ctx context.Context, user User) (bool, error)
	// Comments lists a pull request's, oldest first.
	Comments(ctx context.Context, number int) ([]Comment, error)
	// Comment edits the comment with this ID, or makes one if that is 0. It never sends a request twice.
	Comment(ctx context.Context, number int, id int64, body string) (int64, error)
	DeleteComment(ctx context.Context, number int, id int64) error
	SetStatus(ctx context.Context, status Status) error
}

// User is an account on the forge.
type User struct {
	ID    int64
	Login string
}

// Pull is a pull request, or a merge request.
type Pull struct {
	Number int
	Open   bool
	Author User
	// Fork is set if the head is in another repository, or in one that has been deleted.
	Fork bool
	// Head is a commit, and the other two are branches.
	Head, HeadBranch, Base string
	// Activity changes when someone comments.
	Activity string
	// MergeCommit is the merge, the squash or the rebased tip, or empty if it was not merged.
	MergeCommit string
	MergedAt    time.Time
	// FormerBase is a commit of the base from before the merge. Only Forge.Pull is sure to set it.
	FormerBase string
}

// Comment is one on a pull request. Ours is set if this credential's account has written it.
type Comment struct {
	ID     int64
	Author User
	Body   string
	Ours   bool
}

// State is that of a commit status.
type State string

// The states.
const (
	Pending State = "pending"
	Success State = "success"
	Failure State = "failure"
)

// Status is a commit status.
type Status struct {
	// Branch is one that has the commit.
	Commit, Branch string
	Context        string
	State          State
	Description    string
}

// Options say which repository to open, and how.
type Options struct {
	Settings   workspace.PullRequests
	Repository repository.Repository
	// Secret has the credential. SecretName is for messages.
	Secret     map[string][]byte
	SecretName string
	Client     *http.Client
}

func (o Options) text(key string) string {
	return strings.TrimSpace(strings.TrimPrefix(string(o.Secret[key]), "\ufeff"))
}

// ownerAndName takes the last two parts, since Gitea can be served under a path.
func (o Options) ownerAndName() (owner, name string) {
	above, name := path.Split(o.Repository.Path)
	return path.Base(above), name
}

func (o Options) apiURL() string {
	origin := o.Repository.Origin
	switch host := o.Repository.Host; {
	case o.Settings.APIURL != "":
		return strings.TrimSuffix(o.Settings.APIURL, "/")
	case o.Settings.Forge == workspace.GitLab:
		return origin + "/api/v4"
	case o.Settings.Forge == workspace.Gitea:
		return origin + path.Join("/", path.Dir(path.Dir(o.Repository.Path)), "api/v1")
	case host == "github.com" || strings.HasSuffix(host, ".ghe.com"):
		return "https://api." + host
	}
	return origin + "/api/v3"
}

// Open does not contact the forge.
func Open(options Options) (Forge, error) {
	api, err := url.Parse(options.apiURL())
	if err != nil {
		return nil, errors.New("pullRequests.apiURL is not a URL")
	}
	token, isApp := cmp.Or(options.text("token"), options.text("password")), options.text("appID")+options.text("privateKey") != ""
	switch {
	case isApp && options.Settings.Forge != workspace.GitHub:
		return nil, fmt.Errorf("the Secret %s has appID or privateKey, which are for GitHub: give it a token", options.SecretName)
	case token == "" && !isApp:
		return nil, fmt.Errorf("the Secret %s has no token: give it one, or set pullRequests.secretName to a Secret that has", options.SecretName)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, fmt.Errorf("the token in the Secret %s has a space, a line break or a letter that is not ASCII within it: give the token alone", options.SecretName)
	}
	t := &transport{base: options.Client.Transport, api: api, secretName: options.SecretName, cached: map[string]cachedReply{}}
	client := &http.Client{Transport: t, Timeout: requestTimeout}
	switch options.Settings.Forge {
	case workspace.GitLab:
		return openGitLab(options, client, token)
	case workspace.Gitea:
		return openGitea(options, client, token)
	default:
		t.spaceWrites()
		return openGitHub(options, client, token, isApp)
	}
}

// The most that is listed.
const (
	maxOpenPulls = 1000
	maxComments  = 3000
	// closedPulls is how many Closed looks at.
	closedPulls = 30
)

// allPages converts every item of a list. page returns the number of the next page, or 0.
func allPages[From, To any](what string, limit int, convert func(From) To, page func(number int) ([]From, int, error)) (all []To, err error) {
	for number := 1; ; {
		items, next, err := page(number)
		if err != nil {
			return nil, err
		}
		if all = append(all, each(items, convert)...); len(all) > limit {
			return nil, fmt.Errorf("there are more than %d %s, which is more than tfagent follows", limit, what)
		}
		if next <= number || len(items) == 0 {
			return all, nil
		}
		number = next
	}
}

func each[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// valueOf takes a field that the forge may leave out.
func valueOf[T any](field *T) T { return *cmp.Or(field, new(T)) }
