package web

import (
	"cmp"
	"context"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/kube"
)

func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}

// cookieName has the port, since browsers share cookies among the ports of a host.
func cookieName(request *http.Request) string {
	return "tfagent" + (&url.URL{Host: request.Host}).Port()
}

func cookieOf(request *http.Request) string {
	if cookie, err := request.Cookie(cookieName(request)); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie makes one that ends with the browser's session. An empty value removes it.
func setCookie(response http.ResponseWriter, request *http.Request, value string) {
	// Lax, so that a link in a chat opens the page. No GET changes anything.
	cookie := &http.Cookie{Name: cookieName(request), Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if cookie.Secure = request.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(request.Header.Get("Origin"), "https:"); value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(response, cookie)
}

func bearerOf(request *http.Request) string {
	if scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// admitted lets a request through with the key, or with a token that its calls will carry.
func (s *server) admitted(next http.Handler) http.Handler {
	isKey := func(text string) bool { return subtle.ConstantTimeCompare([]byte(text), []byte(s.Key)) == 1 }
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		query, token := request.URL.Query(), cmp.Or(bearerOf(request), cookieOf(request))
		switch {
		case s.Key == "" && token == "":
			write(response, http.StatusUnauthorized, loginPage(returnPath(request), ""))
		case s.Key == "":
			next.ServeHTTP(response, request.WithContext(client.WithToken(request.Context(), token)))
		case isKey(query.Get("token")): // it leaves the address, and so the history and any link that is copied
			setCookie(response, request, s.Key)
			query.Del("token")
			http.Redirect(response, request, within((&url.URL{Path: request.URL.Path, RawQuery: query.Encode()}).String()), http.StatusSeeOther)
		case isKey(token):
			next.ServeHTTP(response, request)
		default:
			write(response, http.StatusUnauthorized, keyPage())
		}
	})
}

func returnPath(request *http.Request) string {
	if request.Method != http.MethodGet {
		return "/"
	}
	return request.URL.RequestURI()
}

var ownPath = regexp.MustCompile(`^/($|[\w?][^\s\\]*$)`)

// within keeps a redirect on this site.
func within(path string) string {
	if ownPath.MatchString(path) {
		return path
	}
	return "/"
}

// A browser keeps a cookie of about 4,096 bytes.
var cookieSafe = regexp.MustCompile(`^[\w.~+/=:-]+$`)

const maxToken = 4000

func (s *server) logIn(response http.ResponseWriter, request *http.Request) {
	token, back := strings.TrimPrefix(strings.TrimSpace(request.PostFormValue("token")), "Bearer "), within(request.PostFormValue("back"))
	refuse := func(why string) { write(response, http.StatusUnauthorized, loginPage(back, why)) }
	if !cookieSafe.MatchString(token) || len(token) > maxToken {
		refuse("That is not a bearer token of at most 4,000 characters. Paste the token alone.")
		return
	}
	ctx, cancel := context.WithTimeout(client.WithToken(request.Context(), token), patience)
	defer cancel()
	switch _, err := s.Client.Whoami(ctx); {
	case kube.Unauthorized(err):
		refuse("The cluster does not accept that token. It may have expired, or be for another audience.")
	case kube.Transient(err):
		refuse("The cluster cannot be reached. Try again in a moment.")
	default:
		setCookie(response, request, token)
		http.Redirect(response, request, back, http.StatusSeeOther)
	}
}

func logOut(response http.ResponseWriter, request *http.Request) {
	setCookie(response, request, "")
	http.Redirect(response, request, "/", http.StatusSeeOther)
}
