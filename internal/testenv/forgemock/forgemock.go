// Package forgemock has local stand-ins for the APIs of GitHub and GitLab, written from their
// documentation: paging, ETags, rate limits, tokens that expire and the transitions of commit statuses.
package forgemock

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
)

// The one repository, the token of the account bot, and the accounts.
const (
	Repository = "team/infra"
	Token      = "canary-forge-token"

	Bot      = "bot"
	Writer   = "writer"
	Reader   = "reader"
	Outsider = "outsider"
)

var userIDs = map[string]int64{Bot: 1, Writer: 2, Reader: 3, Outsider: 4, appLogin: 5}

// Pull is a pull request.
type Pull struct {
	Author, Head, Base string
	Fork, Closed       bool
	// MergeCommit and FormerBase are set once it is merged.
	MergeCommit, FormerBase string
	Comments                []Comment
	updated                 time.Time
}

// Comment is one on a pull request.
type Comment struct {
	ID           int64
	Author, Body string
}

// Status is a commit status.
type Status struct{ Commit, Context, State, Description string }

// State is all that a Server holds.
type State struct {
	// Pulls are numbered from 1.
	Pulls    []*Pull
	Tips     map[string]string
	Statuses []Status
	// Requests are all that have come, and Counted those that count against the rate limit.
	Requests []string
	Counted  int
	// Remaining is how many more count before the limit is reached, and Reset is when it then ends.
	Remaining int
	Reset     time.Time
	// Fault, if set, may answer a request in the API's place.
	Fault func(http.ResponseWriter, *http.Request) (answered bool)
	// Tokens are the accounts by token, and TokenLife is that of an App's.
	Tokens    map[string]string
	TokenLife time.Duration

	comments int64
	expiries map[string]time.Time
}

// Server is one forge.
type Server struct {
	// URL is that of the API.
	URL   string
	mu    sync.Mutex
	state State
}

// With reads or edits the state.
func (s *Server) With(use func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(&s.state)
}

// Add opens a pull request, and returns its number.
func (s *State) Add(pull Pull) int {
	pull.updated = time.Now()
	s.Pulls = append(s.Pulls, &pull)
	return len(s.Pulls)
}

// Comment adds a comment.
func (s *State) Comment(number int, author, body string) Comment {
	s.comments++
	pull, comment := s.Pulls[number-1], Comment{s.comments, author, body}
	pull.Comments, pull.updated = append(pull.Comments, comment), time.Now()
	return comment
}

// StatusOf returns a commit's latest.
func (s *State) StatusOf(commit string) (latest Status) {
	for _, status := range s.Statuses {
		if status.Commit == commit {
			latest = status
		}
	}
	return latest
}

// call is one request, with the account that has made it.
type call struct {
	*State
	response http.ResponseWriter
	request  *http.Request
	user     string
}

// object is JSON.
type object map[string]any

type route struct {
	pattern string
	answer  func(call) (status int, body any)
}

// dialect is what the two differ in before a request reaches its route.
type dialect struct {
	prefix, limitHeader string
	limitStatus         int
	authenticate        func(*State, *http.Request) (user string)
	routes              []route
}

func serve(t testing.TB, d dialect) *Server {
	s := &Server{state: State{Tips: map[string]string{}, Remaining: 5000, Tokens: map[string]string{Token: Bot}, TokenLife: time.Hour, expiries: map[string]time.Time{}}}
	mux := http.NewServeMux()
	for _, r := range d.routes {
		method, path, _ := strings.Cut(r.pattern, " ")
		mux.HandleFunc(method+" "+d.prefix+path, func(response http.ResponseWriter, request *http.Request) {
			c := call{&s.state, response, request, d.authenticate(&s.state, request)}
			c.answer(d, r)
		})
	}
	s.URL = testenv.ServeHTTP(t, func(response http.ResponseWriter, request *http.Request) {
		s.With(func(state *State) {
			if state.Requests = append(state.Requests, request.Method+" "+request.URL.Path); state.Fault == nil || !state.Fault(response, request) {
				mux.ServeHTTP(response, request)
			}
		})
	}) + d.prefix
	return s
}

func (c call) answer(d dialect, r route) {
	if c.Remaining == 0 && time.Now().After(c.Reset) {
		c.Remaining = 5000
	}
	status, body := http.StatusUnauthorized, any(object{"message": "Bad credentials"})
	if c.Remaining == 0 {
		status, body = d.limitStatus, object{"message": "API rate limit exceeded"}
	} else if c.user != "" {
		status, body = r.answer(c)
	}
	data, _ := json.Marshal(body) // plain data always encodes
	header, etag := c.response.Header(), fmt.Sprintf(`W/"%x"`, sha256.Sum256(data))
	if status == http.StatusOK && c.request.Method == http.MethodGet && d.limitStatus == http.StatusForbidden { // only GitHub promises this
		if header.Set("ETag", etag); c.request.Header.Get("If-None-Match") == etag {
			status, data = http.StatusNotModified, nil
		}
	}
	if status != http.StatusNotModified && c.Remaining > 0 {
		c.Remaining, c.Counted = c.Remaining-1, c.Counted+1
	}
	header.Set("Content-Type", "application/json")
	header.Set(d.limitHeader+"Remaining", strconv.Itoa(c.Remaining))
	header.Set(d.limitHeader+"Reset", strconv.FormatInt(c.Reset.Unix()+1, 10))
	c.response.WriteHeader(status)
	_, _ = c.response.Write(data)
}

func notFound() (int, any) { return http.StatusNotFound, object{"message": "Not Found"} }

// onPull answers for the pull request that the path names.
func onPull(answer func(call, int, *Pull) (int, any)) func(call) (int, any) {
	return func(c call) (int, any) {
		number, _ := strconv.Atoi(c.request.PathValue("number"))
		if number < 1 || number > len(c.Pulls) {
			return notFound()
		}
		return answer(c, number, c.Pulls[number-1])
	}
}

// page returns the part of a list that is asked for, and the number of the next, or 0.
func (c call) page(items []object) (_ []object, next int) {
	query := c.request.URL.Query()
	number, _ := strconv.Atoi(query.Get("page"))
	size, _ := strconv.Atoi(query.Get("per_page"))
	number, size = max(number, 1), min(cmp.Or(size, 20), 100)
	if len(items) > number*size {
		next = number + 1
	}
	return append([]object{}, items[min((number-1)*size, len(items)):min(number*size, len(items))]...), next
}

// written is the body of any request.
type written struct {
	Body, State, Context, Name, Description, Ref string
	Repositories                                 []string
}

func (c call) read() (w written) {
	_ = json.NewDecoder(c.request.Body).Decode(&w) // a field that is missing is refused
	return w
}

// edit changes a comment of the caller's.
func (c call) edit(body string) (found Comment) {
	id, _ := strconv.ParseInt(c.request.PathValue("id"), 10, 64)
	for _, pull := range c.Pulls {
		if at := slices.IndexFunc(pull.Comments, func(comment Comment) bool { return comment.ID == id && comment.Author == c.user }); at >= 0 {
			pull.Comments[at].Body, pull.updated = body, time.Now()
			found = pull.Comments[at]
		}
	}
	return found
}

func deleteComment(c call) (int, any) {
	found := c.edit("")
	if found.ID == 0 {
		return notFound()
	}
	for _, pull := range c.Pulls {
		pull.Comments = slices.DeleteFunc(pull.Comments, func(comment Comment) bool { return comment == found })
	}
	return http.StatusNoContent, nil
}
