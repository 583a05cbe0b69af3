package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/tfagent/tfagent/internal/text/logs"
)

const (
	requestTimeout = time.Minute
	maxReply       = 32 << 20
	maxCached      = 16 << 20
)

// Error is a forge's refusal, or a request that was not sent because of one.
type Error struct {
	Code int
	// Said is the start of the forge's own message.
	Said string
	// Until is set for a rate limit, to when it ends.
	Until  time.Time
	advice string
}

func (e *Error) Error() string {
	if !e.Until.IsZero() {
		return "the forge's rate limit is reached, so polls wait for it to end: raise source.pollInterval, or give tfagent an account of its own"
	}
	text := fmt.Sprintf("the forge answered %d %s", e.Code, http.StatusText(e.Code))
	if e.Said != "" {
		text += " (" + e.Said + ")"
	}
	return text + ": " + e.advice
}

// Code is the HTTP status of a forge's refusal, or 0 for any other error and for a rate limit.
func Code(err error) int {
	if refusal, refused := errors.AsType[*Error](err); refused && refusal.Until.IsZero() {
		return refusal.Code
	}
	return 0
}

// transport is what the forges' libraries share: it keeps to the rate limits, asks only for what has
// changed, turns each refusal into an Error, and sends the credential to no other server.
type transport struct {
	base       http.RoundTripper
	api        *url.URL
	secretName string
	writes     []*rate.Limiter
	// limitedUntil is when the forge takes requests again.
	limitedUntil time.Time
	cached       map[string]cachedReply
	cachedSize   int
}

type cachedReply struct {
	header http.Header
	body   []byte
}

// spaceWrites keeps to GitHub's secondary limits: a second between writes, and 500 in an hour.
func (t *transport) spaceWrites() {
	t.writes = []*rate.Limiter{rate.NewLimiter(rate.Every(time.Hour/250), 250), rate.NewLimiter(rate.Every(time.Second), 1)}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.admit(request); err != nil {
		return nil, err
	}
	key := request.URL.String()
	earlier, isCached := t.cached[key]
	if isCached = isCached && request.Method == http.MethodGet; isCached {
		request = request.Clone(request.Context())
		request.Header.Set("If-None-Match", earlier.header.Get("ETag"))
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReply))
	if err != nil {
		return nil, fmt.Errorf("read a reply of at most %d MiB: %w", maxReply>>20, err)
	}
	t.limitedUntil = limitIn(response, body, time.Now())
	switch code := response.StatusCode; {
	case code == http.StatusNotModified && isCached:
		response.StatusCode, response.Header, body = http.StatusOK, earlier.header.Clone(), earlier.body
	case code >= 400 || code >= 301 && code <= 303 && request.Method != http.MethodGet: // a client would follow that one with a GET
		return nil, t.refusal(code, body)
	case code == http.StatusOK && request.Method == http.MethodGet && response.Header.Get("ETag") != "":
		t.keep(key, cachedReply{response.Header.Clone(), body})
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func (t *transport) admit(request *http.Request) error {
	if request.URL.Scheme != t.api.Scheme || request.URL.Host != t.api.Host {
		return fmt.Errorf("the forge redirects to %s://%s, which gets no credential: if that is its address, put it in pullRequests.apiURL", request.URL.Scheme, request.URL.Host)
	}
	if time.Now().Before(t.limitedUntil) {
		return &Error{Code: http.StatusTooManyRequests, Until: t.limitedUntil}
	}
	for _, limiter := range t.writes {
		if request.Method != http.MethodGet {
			if err := limiter.Wait(request.Context()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *transport) keep(key string, reply cachedReply) {
	if t.cachedSize += len(reply.body) - len(t.cached[key].body); t.cachedSize > maxCached {
		clear(t.cached)
		t.cachedSize = len(reply.body)
	}
	t.cached[key] = reply
}

// limitIn returns when a rate limit ends that a reply tells of, or zero. The forge's clock may differ from ours.
func limitIn(response *http.Response, body []byte, now time.Time) time.Time {
	header, code := response.Header, response.StatusCode
	refused := code == http.StatusForbidden || code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable
	after := func(wait time.Duration) time.Time { return now.Add(min(max(wait, time.Second), time.Hour)) }
	if seconds, err := strconv.Atoi(header.Get("Retry-After")); err == nil && refused {
		return after(time.Duration(min(seconds, 3600)) * time.Second)
	}
	for _, prefix := range []string{"X-Ratelimit-", "Ratelimit-"} {
		if reset, err := strconv.ParseInt(header.Get(prefix+"Reset"), 10, 64); err == nil && header.Get(prefix+"Remaining") == "0" {
			theirNow, _ := http.ParseTime(header.Get("Date"))
			return after(time.Unix(reset, 0).Sub(cmp.Or(theirNow, now)))
		}
	}
	if code == http.StatusTooManyRequests || refused && bytes.Contains(body, []byte("secondary rate limit")) {
		return after(time.Minute)
	}
	return time.Time{}
}

func (t *transport) refusal(code int, body []byte) *Error {
	var said struct{ Message, Error string }
	_ = json.Unmarshal(body, &said) // a proxy's page says nothing of use
	refusal := &Error{Code: code, Said: logs.Line(cmp.Or(said.Message, said.Error), 1000), Until: t.limitedUntil}
	switch {
	case code == http.StatusUnauthorized:
		refusal.advice = "put a credential that is valid and has not expired in the Secret " + t.secretName
	case code == http.StatusForbidden:
		refusal.advice = "let the credential in the Secret " + t.secretName + " read the repository and its members, and write comments and commit statuses"
	case code == http.StatusNotFound || code == http.StatusMethodNotAllowed:
		refusal.advice = "check pullRequests.forge and apiURL, and that the credential in the Secret " + t.secretName + " may see the repository"
	case code < 400:
		refusal.advice = "the repository has moved, so correct source.git.url"
	default:
		refusal.advice = "tfagent tries again at each poll"
	}
	return refusal
}

// authorizing adds a bearer token that can change.
type authorizing struct {
	base  http.RoundTripper
	token func(context.Context) (string, error)
	// refused, if set, is told of a token that was not accepted.
	refused func()
}

func (a authorizing) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := a.token(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := a.base.RoundTrip(request)
	if Code(err) == http.StatusUnauthorized && a.refused != nil {
		a.refused()
	}
	return response, err
}
