package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/gate/schedule"
	"github.com/tfagent/tfagent/workspace"
)

// Name names a workspace.
type Name struct{ Namespace, Workspace string }

func (n Name) String() string { return n.Namespace + "/" + n.Workspace }

// annotate is the command that a person types to set an annotation on the workspace.
func (n Name) annotate(annotation Annotation, value string) string {
	return fmt.Sprintf("`kubectl -n %s annotate --overwrite configmap %s %s=%s`", n.Namespace, n.Workspace, annotation, value)
}

// command is the tfagent command that a person types for the workspace.
func (n Name) command(verb string, arguments ...string) string {
	return "`" + strings.Join(slices.Concat([]string{"tfagent", verb, n.Workspace}, arguments, []string{"-n", n.Namespace}), " ") + "`"
}

// Observation is a workspace as it stands at one moment.
type Observation struct {
	Name Name
	// UID is the ConfigMap's. Deleted is set if the workspace needs one and has none.
	UID     string
	Deleted bool
	// Kept is set if a deleted workspace was read from what is kept of it, with the annotations of its status.
	Kept bool
	// Final is the ConfigMap as it was at its deletion, if a server's watch saw that.
	Final *Observation
	// HasKeys reports a ConfigMap with data, and FromDir an agent that was given --dir.
	HasKeys, FromDir bool
	// Labelled reports the label of a fleet, and Served a process that stays up.
	Labelled, Served bool
	Annotations      map[Annotation]string
	// OneOff is what that annotation asks for.
	OneOff OneOffRequest
	// Verified is set if an admission policy is known to keep the approved-by annotation true.
	Verified bool
	// Suspend is set by the annotation or by the settings.
	Suspend bool
	// Settings are the defaults if they are Unreadable.
	Settings   *workspace.Settings
	Unreadable bool
	// Fingerprint is equal for workspaces that would make the same resources.
	Fingerprint string
	Likeness    Likeness
	// Problem is why the workspace cannot run, if there is a reason.
	Problem  error
	Observed Observed
	// Source identifies the remote source, and is empty if there is none.
	Source string
	Poll   Poll

	// AwaitsStart is set while the status shows a run that is due and cannot start.
	AwaitsStart bool
	// MemoryOfCrash is what shows that the last run, which has crashed, ran out of memory, if anything does.
	MemoryOfCrash string
	// Reassigned is set if this process is no longer the one to run the workspace: its Job was made
	// for other settings, or its label was removed.
	Reassigned bool
	// Released is set once the workspaces that the last run waited for are out of the way. Until
	// then HeldBecause may say what it waits for now.
	Released    bool
	HeldBecause string
}

// Observed identifies what a run reads.
type Observed struct {
	// Files covers the settings and the files of the ConfigMap and --dir.
	Files string `json:"files"`
	// References covers the values of referenced objects. Status never shows it: it would let
	// anyone test guesses at a secret.
	References string `json:"references"`
	// Unresolved is set if an object or a dependency that it refers to is missing or refused. References then covers why.
	Unresolved bool `json:"unresolved,omitempty"`
	// Revision is empty with no remote source, and until the source has been asked.
	Revision string `json:"revision,omitempty"`
}

// Poll is what a server has learnt from asking the source. The zero Poll says nothing.
type Poll struct {
	Reachable bool
	// Failed is set for a Job that could not ask. It makes a run, which records why.
	Failed bool
	Outage Outage
	// Inputs is the digest of the record's scope at the observed revision, once that is known.
	Inputs string
	// Forge is why pull requests are not followed, or empty if nothing is wrong. It is nil for an agent that cannot tell.
	Forge *string
}

// Outage is a source that has failed several polls in a row. Error is redacted.
type Outage struct {
	Since time.Time `json:"since"`
	Error string    `json:"error"`
}

// nextSchedule is the first scheduled time after a run that started at the given time. That run
// stands for every time that was missed before it.
func (o Observation) nextSchedule(started time.Time) time.Time {
	if o.Settings.Schedule == nil {
		return time.Time{}
	}
	return schedule.Validated(o.Settings.Schedule.Cron, o.Settings.Schedule.TimeZone).Next(started)
}
