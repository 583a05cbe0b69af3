// Package stall gives up on a server that has gone silent. It never hurries one that is only slow.
package stall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Limit is how long a server may send nothing.
const Limit = 30 * time.Second

// Error reports a server that went silent. It is no net.Error, which HTTP clients would retry.
type Error struct{ For time.Duration }

func (e *Error) Error() string { return fmt.Sprintf("the server sent nothing for %s", e.For) }

// Is reports whether err comes from a silent server.
func Is(err error) bool {
	_, silent := errors.AsType[*Error](err)
	return silent
}

// Transport fails a request with an *Error when the answer, or its next bytes, take longer than Limit.
type Transport struct {
	Base  http.RoundTripper
	Limit time.Duration
}

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	alarm := time.AfterFunc(t.Limit, func() { cancel(&Error{t.Limit}) })
	request = request.WithContext(ctx)
	if request.ContentLength > 0 {
		request.Body = upload{request.Body, func() { alarm.Reset(t.Limit) }}
	}
	response, err := t.Base.RoundTrip(request)
	alarm.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, explain(ctx, err)
	}
	response.Body = &body{source: response.Body, ctx: ctx, cancel: cancel, alarm: alarm, limit: t.Limit}
	return response, nil
}

// upload is a request's body. While the server takes it, the server is not silent.
type upload struct {
	io.ReadCloser
	moved func()
}

func (u upload) Read(into []byte) (int, error) {
	count, err := u.ReadCloser.Read(into)
	if count > 0 {
		u.moved()
	}
	return count, err
}

// explain prefers the silence to the cancellation that it caused.
func explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && Is(cause) {
		return cause
	}
	return err
}

type body struct {
	source io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	alarm  *time.Timer
	limit  time.Duration
}

// Read counts only the time that it waits, so a slow disk is not taken for a silent server.
func (b *body) Read(into []byte) (int, error) {
	b.alarm.Reset(b.limit)
	count, err := b.source.Read(into)
	b.alarm.Stop()
	return count, explain(b.ctx, err)
}

func (b *body) Close() error {
	defer b.cancel(nil)
	return b.source.Close()
}
