package forgemock

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"
)

// AppID is that of the App which is installed on the repository.
const AppID = "4711"

const (
	appLogin = "tfagent-app[bot]"
	// theApp stands for a request that is signed with the App's key.
	theApp = "the App"
)

// GitHub serves its API for as long as the test lasts. appKey may be nil.
func GitHub(t testing.TB, appKey *rsa.PublicKey) *Server {
	const repo = "/repos/" + Repository
	return serve(t, dialect{
		prefix: "/api/v3", limitHeader: "X-RateLimit-", limitStatus: http.StatusForbidden,
		authenticate: func(s *State, request *http.Request) string { return gitHubAccount(s, request, appKey) },
		routes: []route{
			{"GET /app", func(call) (int, any) { return http.StatusOK, object{"slug": strings.TrimSuffix(appLogin, "[bot]")} }},
			{"GET " + repo + "/installation", func(call) (int, any) { return http.StatusOK, object{"id": 9} }},
			{"POST /app/installations/9/access_tokens", issueToken},
			{"GET /user", gitHubSelf},
			{"GET " + repo, func(call) (int, any) { return http.StatusOK, object{"default_branch": "main"} }},
			{"GET " + repo + "/git/ref/heads/{branch...}", gitHubTip},
			{"GET " + repo + "/pulls", gitHubPulls},
			{"GET " + repo + "/pulls/{number}", onPull(func(_ call, number int, pull *Pull) (int, any) { return http.StatusOK, gitHubPull(number, pull) })},
			{"GET " + repo + "/collaborators/{user}/permission", gitHubPermission},
			{"GET " + repo + "/issues/{number}/comments", onPull(gitHubComments)},
			{"POST " + repo + "/issues/{number}/comments", onPull(func(c call, number int, _ *Pull) (int, any) {
				return gitHubWrite(c, http.StatusCreated, func(body string) Comment { return c.Comment(number, c.user, body) })
			})},
			{"PATCH " + repo + "/issues/comments/{id}", func(c call) (int, any) { return gitHubWrite(c, http.StatusOK, c.edit) }},
			{"DELETE " + repo + "/issues/comments/{id}", deleteComment},
			{"POST " + repo + "/statuses/{commit}", gitHubStatus},
		},
	})
}

// gitHubAccount takes an App's own signature only where GitHub does, and there nothing else.
func gitHubAccount(s *State, request *http.Request, appKey *rsa.PublicKey) string {
	token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	if path := request.URL.Path; !strings.HasPrefix(path, "/api/v3/app") && !strings.HasSuffix(path, "/installation") {
		if expiry, expires := s.expiries[token]; expires && time.Now().After(expiry) {
			return ""
		}
		return s.Tokens[token]
	}
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return appKey, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(AppID), jwt.WithIssuedAt(), jwt.WithExpirationRequired())
	if err != nil || time.Until(claims.ExpiresAt.Time) > 10*time.Minute {
		return ""
	}
	return theApp
}

func issueToken(c call) (int, any) {
	if !slices.Equal(c.read().Repositories, []string{path.Base(Repository)}) {
		return http.StatusUnprocessableEntity, object{"message": "the token is not narrowed to the repository"}
	}
	token, expiry := "ghs_"+rand.Text(), time.Now().Add(c.TokenLife)
	c.Tokens[token], c.expiries[token] = appLogin, expiry
	return http.StatusCreated, object{"token": token, "expires_at": expiry}
}

func gitHubUser(login string) object {
	kind := map[bool]string{true: "Bot", false: "User"}[login == appLogin]
	return object{"id": userIDs[login], "login": login, "type": kind}
}

func gitHubSelf(c call) (int, any) {
	if c.user == appLogin {
		return http.StatusForbidden, object{"message": "Resource not accessible by integration"}
	}
	return http.StatusOK, gitHubUser(c.user)
}

func gitHubTip(c call) (int, any) {
	if tip := c.Tips[c.request.PathValue("branch")]; tip != "" {
		return http.StatusOK, object{"object": object{"sha": tip}}
	}
	return notFound()
}

func gitHubPull(number int, pull *Pull) object {
	const repository = 1
	head := object{"sha": pull.Head, "ref": "topic", "repo": object{"id": repository}}
	if pull.Fork {
		head["repo"] = object{"id": repository + 1}
	}
	shown := object{
		"number": number, "state": "open", "user": gitHubUser(pull.Author), "head": head, "updated_at": pull.updated.Truncate(time.Second),
		"base":             object{"sha": pull.FormerBase, "ref": pull.Base, "repo": object{"id": repository}},
		"merge_commit_sha": strings.Repeat("f", 40), // that of a trial merge, until it is merged
	}
	if pull.Closed {
		shown["state"] = "closed"
	}
	if pull.MergeCommit != "" {
		shown["merge_commit_sha"], shown["merged_at"] = pull.MergeCommit, pull.updated
	}
	return shown
}

func gitHubPage(c call, items []object) (int, any) {
	items, next := c.page(items)
	if next != 0 {
		c.response.Header().Set("Link", fmt.Sprintf(`<http://%s%s?page=%d>; rel="next"`, c.request.Host, c.request.URL.Path, next))
	}
	return http.StatusOK, items
}

func gitHubPulls(c call) (int, any) {
	var items []object
	for i, pull := range slices.Backward(c.Pulls) {
		if pull.Closed == (c.request.URL.Query().Get("state") == "closed") {
			items = append(items, gitHubPull(i+1, pull))
		}
	}
	return gitHubPage(c, items)
}

func gitHubPermission(c call) (int, any) {
	if level := map[string]string{Bot: "write", Writer: "admin", Reader: "read", Outsider: "none"}[c.request.PathValue("user")]; level != "" {
		return http.StatusOK, object{"permission": level}
	}
	return notFound()
}

func gitHubComment(comment Comment) object {
	return object{"id": comment.ID, "user": gitHubUser(comment.Author), "body": comment.Body}
}

func gitHubComments(c call, _ int, pull *Pull) (int, any) {
	var items []object
	for _, comment := range pull.Comments {
		items = append(items, gitHubComment(comment))
	}
	return gitHubPage(c, items)
}

func gitHubWrite(c call, success int, write func(body string) Comment) (int, any) {
	body := c.read().Body
	if body == "" || utf8.RuneCountInString(body) > 65_536 {
		return http.StatusUnprocessableEntity, object{"message": "Validation Failed"}
	}
	if comment := write(body); comment.ID != 0 {
		return success, gitHubComment(comment)
	}
	return notFound()
}

func gitHubStatus(c call) (int, any) {
	given := c.read()
	if !slices.Contains([]string{"error", "failure", "pending", "success"}, given.State) || utf8.RuneCountInString(given.Description) > 140 {
		return http.StatusUnprocessableEntity, object{"message": "Validation Failed"}
	}
	c.Statuses = append(c.Statuses, Status{c.request.PathValue("commit"), given.Context, given.State, given.Description})
	return http.StatusCreated, object{"state": given.State}
}
