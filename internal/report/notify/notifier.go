// Package notify tells webhooks when a workspace's phase changes. It sends in the background, so
// that a slow webhook holds up no run.
package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report"
	"github.com/tfagent/tfagent/workspace"
)

const (
	// SignatureHeader holds "sha256=" and the HMAC-SHA256 of the body, in hex.
	SignatureHeader = "X-Tfagent-Signature"
	deliveryTimeout = 30 * time.Second
	maxPending      = 1000
)

// Notifier is a reporter that posts to webhooks.
type Notifier struct {
	// Page is the address of the web page, if it has one.
	Page string

	secrets kube.Resource[*corev1.Secret]
	client  *retryablehttp.Client

	mu      sync.Mutex
	pending map[*delivery]bool
	// last closes when a webhook's latest delivery has ended. The next waits for it, to keep their order.
	last map[workspace.KeyRef]chan struct{}
}

// New returns a Notifier that finds URLs and keys in secrets.
func New(secrets kube.Resource[*corev1.Secret]) *Notifier {
	client := retryablehttp.NewClient()
	client.Logger, client.ErrorHandler = nil, retryablehttp.PassthroughErrorHandler // both would print the URL
	client.RetryWaitMin, client.HTTPClient.Timeout = 500*time.Millisecond, 10*time.Second
	// A redirected POST arrives as a GET with no body, and would count as delivered.
	client.HTTPClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Notifier{secrets: secrets, client: client, pending: map[*delivery]bool{}, last: map[workspace.KeyRef]chan struct{}{}}
}

// Tell implements report.Reporter.
func (n *Notifier) Tell(ctx context.Context, news report.News) {
	for index, hook := range news.Notifications {
		if !news.Changed || !wants(hook, news.Outcome) {
			continue
		}
		body := messageOf(news, n.Page).as(hook.Format)
		sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
		d := &delivery{hook: hook.URLFrom.SecretKeyRef, log: news.Log.With("notification", index), cancel: cancel, done: make(chan struct{})}
		n.inTurn(d, func() error { return n.deliver(sending, hook, body) })
	}
}

func wants(hook workspace.Notification, outcome lifecycle.Outcome) bool {
	if outcome.Reason.Chosen() || outcome.Reason == lifecycle.InvalidRequest { // whoever typed it has the answer
		return slices.Contains(hook.Reasons, string(outcome.Reason))
	}
	return slices.Contains(hook.Phases, string(outcome.Phase))
}

// delivery is one message on its way to one webhook.
type delivery struct {
	hook   workspace.KeyRef
	log    *slog.Logger
	cancel context.CancelFunc
	done   chan struct{}
}

func (n *Notifier) inTurn(d *delivery, send func() error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.pending) == maxPending {
		d.cancel()
		d.log.Warn("too many notifications are waiting; dropped one")
		return
	}
	before := n.last[d.hook]
	n.pending[d], n.last[d.hook] = true, d.done
	go func() {
		if before != nil {
			<-before
		}
		n.ended(d, send())
	}()
}

// ended warns under the lock, so that Flush cannot return between a failure and its warning.
func (n *Notifier) ended(d *delivery, err error) {
	d.cancel()
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil && n.pending[d] {
		d.log.Warn("could not send a notification", "error", err)
	}
	delete(n.pending, d)
	if n.last[d.hook] == d.done {
		delete(n.last, d.hook)
	}
	close(d.done)
}

// Flush waits until what has been told is delivered or given up. If ctx ends first, it drops each
// delivery that is still pending, with a warning in the log of its news.
func (n *Notifier) Flush(ctx context.Context) {
	n.mu.Lock()
	waiting := slices.Collect(maps.Values(n.last))
	n.mu.Unlock()
	for _, done := range waiting {
		select {
		case <-done:
		case <-ctx.Done():
			n.dropPending()
			return
		}
	}
}

func (n *Notifier) dropPending() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for d := range n.pending {
		d.cancel()
		d.log.Warn("stopping before a webhook has answered; dropped a notification")
	}
	clear(n.pending)
}

func (n *Notifier) secret(ctx context.Context, ref workspace.KeyRef) (string, error) {
	secret, err := n.secrets.Find(ctx, ref.Name)
	if err != nil {
		return "", err
	}
	if secret == nil || len(secret.Data[ref.Key]) == 0 {
		return "", fmt.Errorf("the key %q of the Secret %s is missing: create it", ref.Key, ref.Name)
	}
	return strings.TrimSpace(string(secret.Data[ref.Key])), nil
}

// deliver's errors never hold the URL, which is the webhook's credential.
func (n *Notifier) deliver(ctx context.Context, hook workspace.Notification, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	address, err := n.secret(ctx, hook.URLFrom.SecretKeyRef)
	if err != nil {
		return err
	}
	request, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil || !strings.HasPrefix(request.URL.Scheme, "http") {
		return fmt.Errorf("the Secret %s does not hold an http or https URL", hook.URLFrom.SecretKeyRef.Name)
	}
	request.Header.Set("Content-Type", "application/json")
	if hook.SigningKeyFrom != nil {
		key, err := n.secret(ctx, hook.SigningKeyFrom.SecretKeyRef)
		if err != nil {
			return err
		}
		signature := hmac.New(sha256.New, []byte(key))
		signature.Write(body)
		request.Header.Set(SignatureHeader, "sha256="+hex.EncodeToString(signature.Sum(nil)))
	}
	response, err := n.client.Do(request)
	if withURL, has := errors.AsType[*url.Error](err); has {
		return withURL.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered %d", response.StatusCode)
	}
	return nil
}
