// Package metrics exposes runs and workspaces to Prometheus. Labels hold only workspaces' names and
// fixed words.
package metrics

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report"
)

// Metrics is a reporter, and the source of /metrics.
type Metrics struct {
	runs    *prometheus.CounterVec
	steps   *prometheus.HistogramVec
	waits   prometheus.Histogram
	watches prometheus.Gauge

	mu         sync.Mutex
	workspaces map[string]*standing
}

// standing is a workspace at this moment.
type standing struct {
	phase                                                       lifecycle.Phase
	drifted, stateSize, forgeFailing                            int
	lastSuccess, waitingFrom, unreachableSince, backupOwedSince time.Time
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tfagent_"+name, help, append([]string{"workspace"}, labels...), nil)
}

var (
	phase        = gauge("workspace_phase", "1 for the workspace's present phase.", "phase")
	drifted      = gauge("drifted_resources", "Resources that were changed outside and are not yet corrected, up to 100.")
	lastSuccess  = gauge("last_success_timestamp_seconds", "When the last run that did not fail ended, or 0.")
	unreachable  = gauge("source_unreachable_timestamp_seconds", "Since when every poll of the source has failed, or 0.")
	forgeFailing = gauge("forge_failing", "1 while the workspace's pull requests cannot be followed, and else 0.")
	backupOwed   = gauge("backup_owed_timestamp_seconds", "When the oldest snapshot that could not be backed up was taken, or 0.")
	stateSize    = gauge("state_size_bytes", "The gzipped size of a managed state.")
	waiting      = gauge("lease_waiting_seconds", "How long a run has been waiting for the Lease, or 0.")
)

// New returns empty Metrics.
func New() *Metrics {
	seconds := []float64{0.1, 0.5, 2, 10, 30, 120, 600, 3600}
	return &Metrics{
		runs: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "tfagent_runs_total", Help: "Runs that have ended."},
			[]string{"workspace", "phase", "reason"}),
		steps: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "tfagent_step_duration_seconds", Help: "How long steps took.", Buckets: seconds},
			[]string{"step"}),
		waits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "tfagent_lease_wait_duration_seconds", Help: "Waits for a Lease that have ended.", Buckets: seconds,
		}),
		watches: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "tfagent_watch_failing_timestamp_seconds", Help: "Since when a watch of the API server has failed, or 0.",
		}),
		workspaces: map[string]*standing{},
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.runs, m.steps, m.waits, m.watches, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A gzip writer alone is a twentieth of an idle sidecar's memory.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}

// Tell implements report.Reporter.
func (m *Metrics) Tell(_ context.Context, news report.News) {
	if news.Run == nil {
		return
	}
	m.runs.WithLabelValues(news.Workspace, string(news.Outcome.Phase), string(news.Outcome.Reason)).Inc()
	for _, step := range news.Run.Steps {
		m.steps.WithLabelValues(step.Name).Observe(step.Seconds)
	}
	m.Show(news.Workspace, news.Record, news.Outcome.Phase)
}

func (m *Metrics) update(workspace string, change func(*standing)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.workspaces[workspace] == nil {
		m.workspaces[workspace] = &standing{}
	}
	change(m.workspaces[workspace])
}

// Show sets a workspace's gauges from its record, so that they are right after a restart too. phase is
// the status's, which also knows of runs that could not start.
func (m *Metrics) Show(workspace string, record lifecycle.Record, phase lifecycle.Phase) {
	m.update(workspace, func(s *standing) {
		facts := record.Facts()
		s.phase, s.drifted, s.stateSize = phase, len(facts.Drifted), record.State().StoredSize
		s.lastSuccess, s.unreachableSince, s.backupOwedSince = facts.LastSuccess, record.Outage().Since, facts.Backup.Since
		if s.forgeFailing = 0; facts.ForgeProblem != "" {
			s.forgeFailing = 1
		}
		if phase == lifecycle.InSync || record.Status().Reason.Chosen() {
			s.drifted = 0
		}
	})
}

// WatchesFailing notes since when the server's watches have failed. The zero time means that they work.
func (m *Metrics) WatchesFailing(since time.Time) { m.watches.Set(timestamp(since)) }

func timestamp(t time.Time) float64 { return float64(max(t.Unix(), 0)) }

// Waiting notes that a workspace has started or stopped waiting for its Lease.
func (m *Metrics) Waiting(workspace string, waits bool) {
	m.update(workspace, func(s *standing) {
		if waits && s.waitingFrom.IsZero() {
			s.waitingFrom = time.Now()
		} else if !waits && !s.waitingFrom.IsZero() {
			m.waits.Observe(time.Since(s.waitingFrom).Seconds())
			s.waitingFrom = time.Time{}
		}
	})
}

// Forget drops a workspace that is no longer served.
func (m *Metrics) Forget(workspace string) {
	m.runs.DeletePartialMatch(prometheus.Labels{"workspace": workspace})
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.workspaces, workspace)
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{phase, drifted, lastSuccess, unreachable, forgeFailing, backupOwed, stateSize, waiting} {
		descriptions <- description
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, s := range m.workspaces {
		emit := func(description *prometheus.Desc, value float64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, append([]string{name}, labels...)...)
		}
		if s.phase != "" {
			emit(phase, 1, string(s.phase))
			emit(drifted, float64(s.drifted))
			emit(stateSize, float64(s.stateSize))
			emit(lastSuccess, timestamp(s.lastSuccess))
			emit(forgeFailing, float64(s.forgeFailing))
			emit(backupOwed, timestamp(s.backupOwedSince))
			emit(unreachable, timestamp(s.unreachableSince))
		}
		if s.waitingFrom.IsZero() {
			emit(waiting, 0)
		} else {
			emit(waiting, time.Since(s.waitingFrom).Seconds())
		}
	}
}
