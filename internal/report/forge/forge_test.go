package forge

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/source/repository"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/testenv/forgemock"
	"github.com/tfagent/tfagent/workspace"
)

type mocked struct {
	*forgemock.Server
	t       *testing.T
	options Options
	forge   Forge
}

func mock(t *testing.T, kind workspace.Forge, server *forgemock.Server, secret map[string][]byte) *mocked {
	m := &mocked{Server: server, t: t, options: Options{
		Settings: workspace.PullRequests{Forge: kind, APIURL: server.URL}, Repository: repository.Repository{Path: forgemock.Repository},
		Secret: secret, SecretName: "forge", Client: &http.Client{Transport: http.DefaultTransport},
	}}
	var err error
	m.forge, err = Open(m.options)
	testenv.Must(t, err)
	return m
}

func withToken(token string) map[string][]byte { return map[string][]byte{"token": []byte(token)} }

func eachForge(t *testing.T, test func(*testing.T, *mocked)) {
	t.Parallel()
	for kind, serve := range map[workspace.Forge]func(testing.TB) *forgemock.Server{
		workspace.GitHub: func(t testing.TB) *forgemock.Server { return forgemock.GitHub(t, nil) }, workspace.GitLab: forgemock.GitLab,
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, mock(t, kind, serve(t), withToken("\ufeff"+forgemock.Token+"\r\n")))
		})
	}
}

func (m *mocked) open() []Pull {
	m.t.Helper()
	pulls, err := m.forge.Open(m.t.Context())
	testenv.Must(m.t, err)
	return pulls
}

func (m *mocked) requests() (count int) {
	m.With(func(s *forgemock.State) { count = len(s.Requests) })
	return count
}

func TestEveryPageOfPullRequestsAndCommentsIsRead(t *testing.T) {
	eachForge(t, func(t *testing.T, m *mocked) {
		m.With(func(s *forgemock.State) {
			for i := range 230 {
				s.Add(forgemock.Pull{Author: forgemock.Writer, Head: fmt.Sprint("head", i), Base: "main", Fork: i == 0, Closed: i == 1})
			}
			for range 100 {
				s.Comment(1, forgemock.Outsider, "theirs")
			}
		})
		pulls := m.open()
		testenv.Equal(t, "the open ones", len(pulls), 229)
		oldest := pulls[228]
		oldest.Activity = ""
		testenv.Equal(t, "the oldest", oldest, Pull{Number: 1, Open: true, Author: User{2, "writer"}, Fork: true, Head: "head0", HeadBranch: "topic", Base: "main"})
		testenv.Equal(t, "that another is no fork", pulls[0].Fork, false)

		// The first page is full and does not change, so its ETag hides the link to the second.
		_, err := m.forge.Comments(t.Context(), 1)
		testenv.Must(t, err)
		id, err := m.forge.Comment(t.Context(), 1, 0, "ours")
		testenv.Must(t, err)
		comments, err := m.forge.Comments(t.Context(), 1)
		testenv.Must(t, err)
		testenv.Equal(t, "the last comment", comments[len(comments)-1], Comment{id, User{1, "bot"}, "ours", true})
		testenv.Equal(t, "that the first is ours", comments[0].Ours, false)
		testenv.Must(t, m.forge.DeleteComment(t.Context(), 1, id))
		m.With(func(s *forgemock.State) {
			testenv.Equal(t, "the comments that are left", len(s.Pulls[0].Comments), 100)
		})
	})
}

func TestOnlyThoseWhoMayPushCanWrite(t *testing.T) {
	eachForge(t, func(t *testing.T, m *mocked) {
		for user, want := range map[User]bool{{1, "bot"}: true, {2, "writer"}: true, {3, "reader"}: false, {4, "outsider"}: false, {99, "renovate[bot]"}: false} {
			can, err := m.forge.CanWrite(t.Context(), user)
			testenv.Must(t, err)
			testenv.Equal(t, "whether "+user.Login+" can write", can, want)
		}
	})
}

func TestAMergeIsToldFromAClose(t *testing.T) {
	eachForge(t, func(t *testing.T, m *mocked) {
		m.With(func(s *forgemock.State) {
			s.Tips["release/1"] = "tip"
			s.Add(forgemock.Pull{Head: "a", Base: "main", Closed: true})
			s.Add(forgemock.Pull{Head: "b", Base: "main", Closed: true, MergeCommit: "squash", FormerBase: "before"})
			s.Add(forgemock.Pull{Head: "c", Base: "main", Closed: true, MergeCommit: "c", FormerBase: "before"})
		})
		for number, want := range map[int]string{1: "false  ", 2: "false squash before", 3: "false c before"} {
			pull, err := m.forge.Pull(t.Context(), number)
			testenv.Must(t, err)
			testenv.Equal(t, fmt.Sprint("pull request ", number), fmt.Sprint(pull.Open, " ", pull.MergeCommit, " ", pull.FormerBase), want)
		}
		closed, err := m.forge.Closed(t.Context())
		testenv.Must(t, err)
		testenv.Equal(t, "the latest merge", closed[0].MergeCommit+fmt.Sprint(closed[0].MergedAt.IsZero()), "cfalse")
		tip, err := m.forge.Tip(t.Context(), "release/1")
		testenv.Equal(t, "the tip", fmt.Sprint(tip, err), "tip<nil>")
		_, err = m.forge.Pull(t.Context(), 4)
		testenv.Equal(t, "the code for none", Code(err), http.StatusNotFound)
	})
}

func TestAStatusCanGoFromAnyStateToAnyOther(t *testing.T) {
	eachForge(t, func(t *testing.T, m *mocked) {
		for _, state := range []State{Pending, Pending, Failure, Pending, Success} {
			testenv.Must(t, m.forge.SetStatus(t.Context(), Status{Commit: "c", Branch: "topic", Context: "tfagent/x", State: state, Description: "d"}))
			m.With(func(s *forgemock.State) {
				testenv.Equal(t, "the state", s.StatusOf("c").State[:4]+" "+s.StatusOf("c").Context, string(state)[:4]+" tfagent/x")
			})
		}
	})
}

func TestNothingIsSentWhileARateLimitHolds(t *testing.T) {
	eachForge(t, func(t *testing.T, m *mocked) {
		m.With(func(s *forgemock.State) { s.Remaining, s.Reset = 1, time.Now().Add(time.Second) })
		m.open()
		_, err := m.forge.Open(t.Context())
		testenv.Contains(t, fmt.Sprint(err), "rate limit")
		testenv.Equal(t, "the code", Code(err), 0)
		testenv.Await(t, "the limit to end", func() bool {
			_, err := m.forge.Open(t.Context())
			return err == nil
		})
		testenv.Equal(t, "the requests", m.requests(), 2)
	})
}

func TestAWriteIsNeverSentTwice(t *testing.T) {
	eachForge(t, func(t *testing.T, m *mocked) {
		m.With(func(s *forgemock.State) {
			s.Fault = func(response http.ResponseWriter, _ *http.Request) bool {
				response.WriteHeader(http.StatusBadGateway)
				return true
			}
		})
		_, err := m.forge.Comment(t.Context(), 1, 0, "text")
		testenv.Equal(t, "the code and the requests", fmt.Sprint(Code(err), m.requests()), "502 1")
	})
}

func TestARefusedTokenNamesItsSecretAndARedirectGetsNone(t *testing.T) {
	eachForge(t, func(t *testing.T, m *mocked) {
		m.With(func(s *forgemock.State) { clear(s.Tokens) })
		_, err := m.forge.Open(t.Context())
		testenv.Contains(t, fmt.Sprint(err), "401", "has not expired in the Secret forge")

		elsewhere := testenv.ServeHTTP(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
		m.With(func(s *forgemock.State) {
			s.Fault = func(response http.ResponseWriter, request *http.Request) bool {
				http.Redirect(response, request, elsewhere, http.StatusMovedPermanently)
				return true
			}
		})
		_, err = m.forge.Open(t.Context())
		testenv.Contains(t, fmt.Sprint(err), "gets no credential")
		testenv.Contains(t, fmt.Sprint(m.forge.SetStatus(t.Context(), Status{Commit: "c", State: Success})), "has moved")
	})
}

func TestAnUnchangedListCostsNothingOnGitHub(t *testing.T) {
	t.Parallel()
	m := mock(t, workspace.GitHub, forgemock.GitHub(t, nil), withToken(forgemock.Token))
	m.With(func(s *forgemock.State) { s.Add(forgemock.Pull{Head: "one"}) })
	m.open()
	testenv.Equal(t, "the head", m.open()[0].Head, "one")
	m.With(func(s *forgemock.State) {
		testenv.Equal(t, "the requests, and those that count", fmt.Sprint(len(s.Requests), s.Counted), "2 1")
		s.Pulls[0].Head = "two"
	})
	testenv.Equal(t, "the head", m.open()[0].Head, "two")
}

func TestAnAppRenewsItsTokenAndKnowsItsComments(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	m := mock(t, workspace.GitHub, forgemock.GitHub(t, &key.PublicKey),
		map[string][]byte{"appID": []byte(forgemock.AppID + "\n"), "privateKey": bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))})
	tokens := func() (issued []string) {
		m.With(func(s *forgemock.State) {
			issued = slices.DeleteFunc(slices.Collect(maps.Keys(s.Tokens)), func(token string) bool { return token == forgemock.Token })
		})
		return issued
	}
	m.With(func(s *forgemock.State) {
		s.Comment(s.Add(forgemock.Pull{}), forgemock.Bot, "theirs")
		s.TokenLife = 4 * time.Second
	})
	testenv.Await(t, "a second token, with no request refused", func() bool { return len(m.open()) == 1 && len(tokens()) == 2 })

	m.With(func(s *forgemock.State) {
		clear(s.Tokens)
		s.TokenLife = time.Hour
	})
	if _, err = m.forge.Open(t.Context()); err != nil { // unless it was due for renewal anyway
		testenv.Equal(t, "the code for a revoked token", Code(err), http.StatusUnauthorized)
	}
	_, err = m.forge.Comment(t.Context(), 1, 0, "ours")
	testenv.Must(t, err)

	// The same holds for an installation's token that something else keeps fresh.
	for _, f := range []Forge{m.forge, mock(t, workspace.GitHub, m.Server, withToken(tokens()[0])).forge} {
		comments, err := f.Comments(t.Context(), 1)
		testenv.Must(t, err)
		testenv.Equal(t, "whose the comments are", fmt.Sprint(comments[0].Ours, comments[1].Ours), "false true")
	}
}

func TestALimitEndsWhenTheForgeSaysByItsOwnClock(t *testing.T) {
	now, theirs := time.Unix(1_000_000, 0), time.Unix(5_000_000, 0).UTC()
	for _, c := range []struct {
		code   int
		header http.Header
		body   string
		want   time.Duration
	}{
		{403, http.Header{"Retry-After": {"30"}, "X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"9"}}, "", 30 * time.Second},
		{200, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"5000090"}, "Date": {theirs.Format(http.TimeFormat)}}, "", 90 * time.Second},
		{429, http.Header{"Retry-After": {"999999999999"}}, "", time.Hour},
		{403, http.Header{}, `{"message": "You have exceeded a secondary rate limit"}`, time.Minute},
		{403, http.Header{"X-Ratelimit-Remaining": {"7"}, "X-Ratelimit-Reset": {"5000090"}}, "", 0},
	} {
		until := limitIn(&http.Response{StatusCode: c.code, Header: c.header}, []byte(c.body), now)
		testenv.Equal(t, fmt.Sprint("the wait after ", c.header), cmp.Or(until, now).Sub(now), c.want)
	}
}

func TestTheAPIIsFoundFromTheSourcesURL(t *testing.T) {
	for url, want := range map[string]string{
		"https://github.com/a/b.git":             "https://api.github.com",
		"ssh://git@ssh.github.com:443/a/b":       "https://api.github.com",
		"git@github.example.com:a/b.git":         "https://github.example.com/api/v3",
		"https://team.ghe.com/a/b/":              "https://api.team.ghe.com",
		"git@gitlab.com:group/sub/b.git":         "https://gitlab.com/api/v4",
		"http://gitea.example.com:3000/git/a/b":  "http://gitea.example.com:3000/git/api/v1",
		"ssh://git@Codeberg.org:2222/a/b.git":    "https://codeberg.org/api/v1",
		"https://user@forgejo.example.com/a/b.c": "https://forgejo.example.com/api/v1",
	} {
		found, _ := repository.Parse(url)
		testenv.Equal(t, "the API of "+url, Options{Repository: found, Settings: workspace.PullRequests{Forge: workspace.Forge(found.Forge())}}.apiURL(), want)
	}
}

func TestACredentialThatCannotWorkIsRefusedByName(t *testing.T) {
	for want, secret := range map[string]map[string][]byte{
		"has no token":        {"username": []byte("a")},
		"a line break":        withToken("a\nb"),
		"the whole .pem file": {"appID": []byte("1"), "privateKey": []byte("canary")},
	} {
		_, err := Open(Options{Settings: workspace.PullRequests{Forge: workspace.GitHub}, Secret: secret, SecretName: "forge", Client: &http.Client{}})
		testenv.Contains(t, fmt.Sprint(err), want, "Secret forge")
		testenv.Lacks(t, err.Error(), "canary")
	}
}
