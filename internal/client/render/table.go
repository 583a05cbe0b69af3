// Package render turns what the client reads into text for terminals, pull requests and bug reports.
package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tfagent/tfagent/internal/admin/validate"
	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/statestore"
)

// JSON prints a value for programs.
func JSON[T any](to io.Writer, value T) error {
	encoder := json.NewEncoder(to)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Table prints rows in columns, with a dash for an empty cell.
func Table(to io.Writer, rows ...[]string) error {
	columns := tabwriter.NewWriter(to, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, text := range row {
			cells[i] = cell(text)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // Flush reports it
	}
	return columns.Flush()
}

func cell(text string) string {
	return cmp.Or(strings.Join(strings.Fields(logs.Printable(text)), " "), "-")
}

func shortRevision(revision string) string {
	return fmt.Sprintf("%.12s", strings.TrimPrefix(revision, "sha256:"))
}

// Status prints one workspace in full.
func Status(to io.Writer, s client.Status) error {
	rows := [][]string{
		{"Workspace:", s.Name}, {"Phase:", fmt.Sprintf("%s (%s)", s.Phase, s.Reason)}, {"Message:", s.Message}, {"Run:", s.Run},
		{"Operation:", s.Operation}, {"Changes:", s.Changes}, {"Plan:", s.Plan}, {"Approved plan:", s.ApprovedPlan},
		{"Queued:", strings.Join(s.Queued, ", ")}, {"Drifted:", strings.ReplaceAll(s.Drifted, "\n", ", ")},
		{"Revision:", s.Revision}, {"Engine:", s.Engine}, {"Last success:", s.LastSuccessTime}, {"Next run:", s.NextRunTime},
		{"Pull requests:", s.ForgeProblem}, {"Backup owed since:", s.BackupOwedTime}, {"Backup problem:", s.BackupProblem},
	}
	if s.DestroyIsToCome() {
		rows[0][1] += " (its ConfigMap was deleted, and its destroy is to come)"
	} else if s.Deleted {
		rows[0][1] += " (its ConfigMap was deleted, and this is its last status)"
	}
	return Table(to, slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })...)
}

// History prints a row for each run.
func History(to io.Writer, runs []lifecycle.RunSummary) error {
	rows := [][]string{{"RUN", "STARTED", "TRIGGER", "SET BY", "PHASE", "REASON", "CHANGES", "REVISION", "ENGINE", "STEPS", "OPERATION", "MEMORY"}}
	for _, run := range runs {
		rows = append(rows, []string{
			strconv.Itoa(run.Number), timestamp(run.Started), string(run.Trigger), cmp.Or(run.User, run.SetBy), string(run.Outcome.Phase),
			string(run.Outcome.Reason), changesOf(run), shortRevision(run.Revision), run.Engine, steps(run), run.Operation, run.Memory(),
		})
	}
	return Table(to, rows...)
}

// Audit prints a row for each entry.
func Audit(to io.Writer, entries []lifecycle.AuditEntry) error {
	rows := [][]string{{"TIME", "ACTION", "USER", "RUN", "PLAN", "CHANGES", "RESULT", "OPERATION", "REASON", "COMMIT"}}
	for _, e := range entries {
		if e.User != "" && !e.Verified {
			e.User += " (unverified)"
		}
		run, commit := "", shortRevision(e.Revision)
		if e.Run != 0 {
			run = strconv.Itoa(e.Run)
		}
		if e.Author != "" {
			commit += fmt.Sprintf(" %s: %s", e.Author, e.Subject)
		}
		rows = append(rows, []string{timestamp(e.Time), string(e.Action), e.User, run, e.Plan, e.Changes, e.Result, e.Operation, e.Reason, commit})
	}
	return Table(to, rows...)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

func changesOf(run lifecycle.RunSummary) string {
	if run.Changes == nil {
		return ""
	}
	return run.Changes.String()
}

func steps(run lifecycle.RunSummary) string {
	var parts []string
	for _, step := range run.Steps {
		parts = append(parts, fmt.Sprintf("%s=%.1fs", step.Name, step.Seconds))
	}
	return strings.Join(parts, " ")
}

// Version is a state that is kept as a snapshot, as a backup, or both.
type Version struct {
	statestore.Snapshot
	// Backup is the name of its backup. BackupOnly is set if it has no snapshot in the cluster.
	Backup     string `json:"backup,omitempty"`
	BackupOnly bool   `json:"backupOnly,omitempty"`
}

// Versions prints a row for each, with a column for backups if there are any.
func Versions(to io.Writer, versions []Version) error {
	rows := [][]string{{"SERIAL", "ID", "TIME", "CAUSE", "GZIPPED", "LINEAGE"}}
	anyBackup := slices.ContainsFunc(versions, func(v Version) bool { return v.Backup != "" })
	if anyBackup {
		rows[0] = append(rows[0], "KEPT AS", "BACKUP")
	}
	for _, v := range versions {
		row := []string{strconv.FormatUint(v.Serial, 10), v.ID, v.Time.Format(time.RFC3339), string(v.Cause), strconv.Itoa(v.StoredSize), v.Lineage}
		switch {
		case v.BackupOnly:
			row = append(row, "backup", v.Backup)
		case v.Backup != "":
			row = append(row, "both", v.Backup)
		case anyBackup:
			row = append(row, "snapshot", "")
		}
		rows = append(rows, row)
	}
	return Table(to, rows...)
}

// Validation prints a row for each engine version.
func Validation(to io.Writer, results []validate.Row) error {
	rows := [][]string{{"ENGINE", "RESULT", "DETAIL"}}
	for _, row := range results {
		if row.Valid {
			rows = append(rows, []string{row.Engine, "ok", row.Message})
		} else {
			rows = append(rows, []string{row.Engine, "failed", row.Message})
		}
	}
	return Table(to, rows...)
}
