package web

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/a-h/templ"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/text/names"
)

// visit is one request of a viewer who has been let in.
type visit struct {
	ctx     context.Context
	request *http.Request
	query   url.Values
	// client is for the namespace in the path, if there is one.
	client *client.Client
	// namespaces is empty for all of them.
	namespaces []string
	// refresh is set if the page's script asks for the parts that are live, and for no more.
	refresh bool

	// A screen sets these.
	title, section string
	redirect       string
}

// screen reads what a page shows, and returns its main part.
type screen func(*visit) (templ.Component, error)

// frame is what surrounds every screen.
type frame struct {
	title, section string
	user           string
	// canLogOut is set for a viewer who has used the form.
	canLogOut bool
	// notice says what the viewer has just done.
	notice string
}

var errNotFound = errors.New("there is no such page")

func (s *server) showing(show screen) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithTimeout(request.Context(), patience)
		defer cancel()
		v := &visit{
			ctx: ctx, request: request, query: request.URL.Query(), client: s.Client.In(request.PathValue("namespace")), namespaces: s.Namespaces,
			refresh: request.Header.Get("Tfagent-Refresh") != "",
		}
		if _, isLarge := errors.AsType[*http.MaxBytesError](request.ParseForm()); isLarge { // before its turn, which a slow sender would hold
			http.Error(response, "a form can have at most 16 KiB: shorten the reason", http.StatusRequestEntityTooLarge)
			return
		}
		status, page := s.answer(v, show)
		if v.redirect != "" {
			http.Redirect(response, request, v.redirect, http.StatusSeeOther)
			return
		}
		send(response, status, page)
	})
}

// answer renders a whole page within its turn, so that a slow reader holds none.
func (s *server) answer(v *visit, show screen) (status int, page []byte) {
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-v.ctx.Done():
		return http.StatusBadGateway, rendered(layout(frame{title: "Error"}, problemPage(unreachable)))
	}
	f := frame{canLogOut: s.Key == "" && bearerOf(v.request) == "", notice: notices[v.query.Get("done")]}
	var identifying sync.WaitGroup
	if !v.refresh {
		identifying.Go(func() { f.user, _ = s.Client.Whoami(v.ctx) }) // the screen's own calls tell of an error
	}
	main, err := templ.Component(nil), v.checkPath()
	if err == nil {
		main, err = show(v)
	}
	identifying.Wait()
	f.title, f.section, status = v.title, v.section, http.StatusOK
	switch {
	case kube.Unauthorized(err) && f.canLogOut:
		return http.StatusUnauthorized, rendered(loginPage(returnPath(v.request), "The cluster no longer accepts your token. Sign in again."))
	case err != nil:
		p := problemOf(err)
		if v.request.Method == http.MethodPost {
			p.title, p.back = "That was not done", v.path()
		}
		f.title, f.notice, status, main = p.title, "", p.status, problemPage(p)
	case v.redirect != "":
		return status, nil
	}
	return status, rendered(layout(f, main))
}

func (v *visit) checkPath() error {
	namespace := v.request.PathValue("namespace")
	if namespace != "" && (!v.shows(namespace) || names.CheckWorkspace(v.name()) != nil) {
		return errNotFound
	}
	return nil
}

func (v *visit) shows(namespace string) bool {
	return slices.Contains(v.namespaces, namespace) || len(v.namespaces) == 0 && names.CheckObject(namespace) == nil
}

func (v *visit) name() string { return v.request.PathValue("name") }

// path is that of the workspace.
func (v *visit) path() string { return names.Page("", v.request.PathValue("namespace"), v.name()) }

// with returns the address of this page with one parameter changed. Any but the page's own starts at the first page.
func (v *visit) with(key, value string) string {
	query := maps.Clone(v.query)
	query.Del("done")
	query.Del("page")
	if query.Del(key); value != "" {
		query.Set(key, value)
	}
	return (&url.URL{Path: v.request.URL.Path, RawQuery: query.Encode()}).String()
}

// pager is the place of one page in a list.
type pager struct {
	from, to, total int
	// previous and next are addresses, or empty.
	previous, next string
}

func paged[T any](v *visit, items []T, size int) ([]T, pager) {
	number, _ := strconv.Atoi(v.query.Get("page"))
	number = max(min(number, (len(items)+size-1)/size), 1)
	p := pager{from: (number - 1) * size, to: min(number*size, len(items)), total: len(items)}
	if number > 1 {
		p.previous = v.with("page", strconv.Itoa(number-1))
	}
	if p.to < len(items) {
		p.next = v.with("page", strconv.Itoa(number+1))
	}
	return items[p.from:p.to], p
}

func rendered(page templ.Component) []byte {
	var out bytes.Buffer
	_ = page.Render(context.Background(), &out) // a buffer takes anything
	return out.Bytes()
}

func write(response http.ResponseWriter, status int, page templ.Component) {
	send(response, status, rendered(page))
}

func send(response http.ResponseWriter, status int, page []byte) {
	response.Header().Set("Content-Type", "text/html; charset=utf-8")
	response.WriteHeader(status)
	_, _ = response.Write(page) // the viewer has gone
}
