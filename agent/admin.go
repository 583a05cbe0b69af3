package agent

import (
	"context"

	"github.com/tfagent/tfagent/internal/admin"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/statestore"
)

// Finding is what one check of a workspace came to.
type Finding struct {
	// Check is settings, source, engine, state, lease, rights or last run, and where they are used, backups, previews or pull requests.
	Check string `json:"check"`
	// Result is OK, Warning, Failed, or Skipped if the check cannot be made.
	Result string `json:"result"`
	// Reason is the one that the status would give, if anything is wrong.
	Reason string `json:"reason,omitempty"`
	// Message says what was found and, if it is wrong, what to do.
	Message string `json:"message"`
}

// Doctor checks whether a workspace could run. It writes nothing to the cluster, takes no Lease and
// downloads no engine; it does fetch the source into the cache. Rights are checked for a service
// account in the agent's namespace or, if that is empty, for the agent's own identity.
// The error is set exactly when a check has failed.
func (a *Agent) Doctor(ctx context.Context, name, serviceAccount string) ([]Finding, error) {
	found, err := admin.Doctor(ctx, a.env, name, serviceAccount)
	var findings []Finding
	for _, each := range found {
		findings = append(findings, Finding(each))
	}
	return findings, err
}

// Input is a path of a source on which a workspace's plans depend.
type Input struct {
	// Path starts at the top of the source. It is a pattern if it comes from source.watch, and ** if the whole source counts.
	Path string `json:"path"`
	Why  string `json:"why"`
}

// Inputs lists the paths that count as a workspace's inputs, at the source's latest revision. It fetches
// that into the cache, and writes nothing to the cluster.
func (a *Agent) Inputs(ctx context.Context, name string) ([]Input, error) {
	found, err := admin.Inputs(ctx, a.env, name)
	var inputs []Input
	for _, each := range found {
		inputs = append(inputs, Input(each))
	}
	return inputs, err
}

// PullState returns a workspace's state, or else the snapshot with this serial or ID. It takes no Lease.
func (a *Agent) PullState(ctx context.Context, name, snapshot string) ([]byte, error) {
	return admin.PullState(ctx, a.env, name, snapshot)
}

// Snapshots lists the snapshots of a workspace's state, oldest first.
func (a *Agent) Snapshots(ctx context.Context, name string) ([]statestore.Snapshot, error) {
	return admin.Snapshots(ctx, a.env, name)
}

// Unlock frees a workspace's Lease, or the lock of its Configured backend, if lockID holds it. It reports
// false if that was free already.
func (a *Agent) Unlock(ctx context.Context, name, lockID string) (bool, error) {
	return admin.Unlock(ctx, a.env, name, lockID)
}

// PushState replaces a workspace's state, under its Lease and after taking a snapshot. Without force it
// refuses a state of another lineage or an older serial, and to replace one that is damaged or another's.
func (a *Agent) PushState(ctx context.Context, name string, state []byte, force bool) (statestore.Snapshot, error) {
	return admin.PushState(ctx, a.env, name, state, force)
}

// RestoreState makes a snapshot the workspace's state, with a serial above every earlier one.
// snapshot is a serial, or an ID where two snapshots have the same serial.
func (a *Agent) RestoreState(ctx context.Context, name, snapshot string) (statestore.Snapshot, error) {
	return admin.RestoreState(ctx, a.env, name, snapshot)
}

// ExecOptions describe a command for Exec.
type ExecOptions struct {
	// Arguments are the engine's: state list, state mv, state rm, import, output, console or force-unlock, with their own.
	Arguments []string
	// Reason goes into the audit trail.
	Reason   string
	Terminal runner.Terminal
}

// Exec runs a command of the engine in this process, on a workspace's configuration, variables and state, under
// its Lease. It takes a snapshot before an edit, and the next changes then await approval. It returns the engine's exit status.
func (a *Agent) Exec(ctx context.Context, name string, options ExecOptions) (int, error) {
	return admin.Exec(ctx, a.env, name, admin.ExecOptions(options))
}

// Rename moves a workspace's state, history and dependants to another name. If it is cut off, neither name
// runs until it is repeated. reason goes into the audit trail.
func (a *Agent) Rename(ctx context.Context, from, to, reason string) error {
	return admin.Rename(ctx, a.env, from, to, reason)
}

// Forget removes all that is kept of a deleted workspace but its state, and calls off any destroy that is to
// come. It returns where a state that may still have resources is, or "".
func (a *Agent) Forget(ctx context.Context, name string) (string, error) {
	return admin.Forget(ctx, a.env, name)
}
