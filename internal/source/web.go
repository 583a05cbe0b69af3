package source

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/tfagent/tfagent/internal/system/stall"
	"github.com/tfagent/tfagent/internal/text/redact"
)

// web is what the OCI and the HTTP source share: a client, and one way to report its failures.
type web struct {
	client    *http.Client
	transport *http.Transport
	// secrets are the credentials in use. A server's error may repeat them.
	secrets redact.Redactor
	// name says what is fetched, field is the setting that names it, and block is that setting's parent.
	name, block, field string
}

func newWeb(name, block, field string, options Options) (*web, error) {
	transport, err := newTransport(options)
	watched := stall.Transport{Base: transport, Limit: options.silence}
	client := &http.Client{Transport: &retry.Transport{Base: watched, Policy: briefly}, CheckRedirect: checkRedirect}
	return &web{client: client, transport: transport, name: name, block: block, field: field}, err
}

// briefly rides out a server's hiccup. An outage is left to the next run.
func briefly() retry.Policy {
	return &retry.GenericPolicy{Retryable: retry.DefaultPredicate, Backoff: retry.DefaultBackoff, MaxWait: 3 * time.Second, MaxRetry: 2}
}

// Env is empty: the credential is for the source alone.
func (*web) Env() []string { return nil }

// checkRedirect keeps the credential to the first request's origin. By itself, net/http gives it
// to other ports and to subdomains too, and tells the next host the URL with its query.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0].URL
	switch {
	case len(via) >= 10:
		return errors.New("there are more than 10 redirects")
	case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("a redirect leads from https to plain http, and is refused")
	case originOf(next.URL) != originOf(first):
		next.Header.Del("Authorization")
	}
	next.Header.Del("Referer")
	return nil
}

func originOf(address *url.URL) string {
	usual := map[string]string{"http": ":80", "https": ":443"}
	return address.Scheme + "://" + strings.TrimSuffix(strings.ToLower(address.Host), usual[address.Scheme])
}

// advisedError is a failure that says what to do already.
type advisedError struct{ error }

func advised(format string, args ...any) error { return advisedError{fmt.Errorf(format, args...)} }

// statusError is a server's refusal.
type statusError struct {
	code int
	said string
}

func (e *statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the server answered %d %s %s", e.code, http.StatusText(e.code), e.said))
}

// A query may be a signature, the user's or that of the storage behind a registry.
var urlQuery = regexp.MustCompile(`(https?://[^\s"?]*)\?[^\s"]*`)

// finish ends an exchange with the server. It says of a failure what to do, and takes every credential out of it.
func (w *web) finish(ctx context.Context, err error) error {
	w.transport.CloseIdleConnections()
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if call, failed := errors.AsType[*url.Error](err); failed {
		err = call.Err
	}
	said := w.secrets.Text(urlQuery.ReplaceAllString(fmt.Sprintf("fetch %s: %v", w.name, err), "$1"))
	if fix := w.advice(err); fix != "" {
		return fmt.Errorf("%.1000s (%s)", said, fix)
	}
	return fmt.Errorf("%.1500s", said)
}

func (w *web) advice(err error) string {
	secret := "the Secret that " + w.block + ".secretName names"
	_, hasAdvice := errors.AsType[advisedError](err)
	_, isLocal := errors.AsType[*fs.PathError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refusal, _ := errors.AsType[*statusError](err)
	switch {
	case hasAdvice || errors.Is(err, ErrTooLarge):
		return ""
	case stall.Is(err):
		return silenceAdvice
	case isLocal:
		return "check that --cache-dir is writable and has room"
	case untrusted:
		return "put the server's CA under ca.crt in " + secret + ", or in the file that SSL_CERT_FILE names"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "start " + w.block + "." + w.field + " with http:// if the server has no TLS"
	case strings.Contains(err.Error(), "proxyconnect") || refusal != nil && refusal.code == http.StatusProxyAuthRequired:
		return proxyAdvice
	case refusal != nil && (refusal.code == http.StatusUnauthorized || refusal.code == http.StatusForbidden):
		return "put a credential that may read it in " + secret
	case refusal != nil && (refusal.code >= http.StatusInternalServerError || refusal.code == http.StatusTooManyRequests):
		return "try again later"
	}
	return "check " + w.block + "." + w.field
}

// NewClient returns a client that reaches servers as a source does, with its proxies and CAs.
func NewClient(options Options) (*http.Client, error) {
	options.silence = stall.Limit
	transport, err := newTransport(options)
	transport.DisableCompression, transport.IdleConnTimeout = false, 90*time.Second
	return &http.Client{Transport: stall.Transport{Base: transport, Limit: options.silence}, CheckRedirect: checkRedirect}, err
}
