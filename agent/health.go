package agent

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

// listen serves the probes and the metrics until the function it returns is called.
func (s *server) listen(listener net.Listener) (stop func()) {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(s.unhealthy))
	mux.Handle("GET /readyz", probe(s.unready))
	mux.Handle("GET /metrics", s.metrics.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	return func() { _ = server.Close() }
}

// probe fails with the problem that it returns, if any.
type probe func() string

func (p probe) ServeHTTP(response http.ResponseWriter, _ *http.Request) {
	if problem := p(); problem != "" {
		http.Error(response, problem, http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(response, "ok")
}

// unhealthy reports only what a restart would cure. A failed run, bad settings and an API outage
// are none of that, and a restart during an apply does harm.
func (s *server) unhealthy() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, workspace := range s.served {
		if overdue := workspace.overdue.Load(); overdue != 0 && time.Now().Unix() > overdue {
			return "the run of " + name + " is stuck long past its timeout"
		}
	}
	return ""
}

func (s *server) unready() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started {
		return "the watches have not caught up yet"
	}
	if name := s.options.Workspace; name != "" && (s.served[name] == nil || !s.served[name].ready.Load()) {
		return "workspace " + name + " has no outputs yet"
	}
	return ""
}
