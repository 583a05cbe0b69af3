package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfagent/tfagent/agent"
	"github.com/tfagent/tfagent/internal/client/render"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/statestore"
)

const fromNamespaceUsage = "the namespace that the backups were made in, if it was another"

func newStateHistory(o *options) *cobra.Command {
	command := &cobra.Command{Use: "history NAME", Short: "List the state's snapshots and backups", Example: "  tfagent state history network"}
	format := outputFlag(command, "table", "json")
	namespace := command.Flags().String("from-namespace", "", fromNamespaceUsage)
	return o.onState(command, func(ctx context.Context, a *agent.Agent, arguments []string) error {
		snapshots, err := a.Snapshots(ctx, arguments[0])
		if err != nil {
			return err
		}
		backups, err := a.Backups(ctx, arguments[0], *namespace)
		if err != nil {
			command.PrintErrln("Warning: the backups are not listed:", logs.Printable(err.Error()))
		}
		return show(command, format, versionsOf(snapshots, backups), render.Versions)
	})
}

// versionsOf gives each snapshot its newest backup, and puts before them the backups that have no snapshot here.
func versionsOf(snapshots []statestore.Snapshot, backups []agent.Backup) []render.Version {
	kept, others := make([]render.Version, len(snapshots)), []render.Version{}
	for i, snapshot := range snapshots {
		kept[i].Snapshot = snapshot
	}
	for _, backup := range backups {
		if at := slices.IndexFunc(snapshots, func(s statestore.Snapshot) bool { return s.ID == backup.Snapshot.ID }); at >= 0 {
			kept[at].Backup = backup.Name
		} else {
			others = append(others, render.Version{Snapshot: backup.Snapshot, Backup: backup.Name, BackupOnly: true})
		}
	}
	return append(others, kept...)
}

// restoreFlags are those of `state restore`.
type restoreFlags struct {
	fromBackup, all     bool
	identity, namespace string
}

func (f *restoreFlags) check(command *cobra.Command, arguments []string) error {
	switch {
	case !f.fromBackup && (f.all || f.identity+f.namespace != ""):
		return errors.New("--all, --identity and --from-namespace are for backups: add --from-backup")
	case f.fromBackup && f.identity == "":
		return errors.New("--from-backup needs --identity, a file with the age private key")
	case f.all && len(arguments) > 0:
		return errors.New("--all takes the newest backup of every workspace: leave it out, or the name")
	case !f.all && len(arguments) == 0:
		return errors.New("NAME is missing; --all --from-backup takes every workspace")
	case !f.fromBackup && len(arguments) == 1:
		return errors.New("SERIAL is missing: `tfagent state history NAME` lists them, and --from-backup takes the newest backup")
	}
	return takes(command, arguments)
}

func newStateRestore(o *options) *cobra.Command {
	command := &cobra.Command{
		Use: "restore [NAME] [SERIAL]", Short: "Make a snapshot or a backup the state again",
		Long: `Make a snapshot the state again, under a new serial. With --from-backup, restore the newest backup, or the one
that SERIAL names, into any cluster that has the workspace's ConfigMap. The next changes then await approval.`,
		Example: "  tfagent state restore network 41\n  tfagent state restore --all --from-backup --identity key.txt",
	}
	var f restoreFlags
	command.Flags().BoolVar(&f.fromBackup, "from-backup", false, "restore from the store that state.backup names")
	command.Flags().StringVar(&f.identity, "identity", "", "a file with the age private key, or - for standard input")
	command.Flags().BoolVar(&f.all, "all", false, "restore every workspace of the namespace whose newest backup is ahead of its state")
	command.Flags().StringVar(&f.namespace, "from-namespace", "", fromNamespaceUsage)
	o.onState(command, func(ctx context.Context, a *agent.Agent, arguments []string) error {
		if !f.fromBackup {
			return stored(command)(a.RestoreState(ctx, arguments[0], arguments[1]))
		}
		debug.SetGCPercent(10) // or the garbage of each step would add up to another copy of a large state
		identity, err := readFile(command, f.identity)
		if err != nil {
			return &exit{exitInvalid, fmt.Errorf("--identity: %w", withoutKey(err))}
		}
		choice := agent.BackupChoice{Identity: identity, Namespace: f.namespace}
		if f.all {
			return restoreAll(ctx, command, a, choice)
		}
		choice.Backup = strings.Join(arguments[1:], "")
		return stored(command)(a.RestoreBackup(ctx, arguments[0], choice))
	}).Args = withEnv(f.check)
	return command
}

// withoutKey keeps a key that was given in place of its file out of the message.
func withoutKey(err error) error {
	if strings.Contains(err.Error(), "AGE-SECRET-KEY-") {
		return errors.New("give the file that holds the key, and not the key")
	}
	return err
}

// restoreAll goes on after a failure, since no workspace may stop another. It can be repeated.
func restoreAll(ctx context.Context, command *cobra.Command, a *agent.Agent, choice agent.BackupChoice) error {
	names, err := a.Workspaces(ctx)
	if err != nil {
		return err
	}
	var failed []string
	backedUp := 0
	for _, name := range names {
		written, err := a.RestoreBackup(ctx, name, choice)
		result := fmt.Sprintf("restored serial %d of lineage %s", written.Serial, written.Lineage)
		switch {
		case ctx.Err() != nil || explain.Reason(err) == lifecycle.InvalidRequest:
			return cmp.Or(err, ctx.Err())
		case errors.Is(err, agent.ErrNoBackup):
			result = "skipped: " + err.Error()
		case errors.Is(err, agent.ErrStateIsAhead):
			result, backedUp = "skipped: "+agent.ErrStateIsAhead.Error(), backedUp+1
		case err != nil:
			result, failed = "failed: "+err.Error(), append(failed, name)
		default:
			backedUp++
		}
		_, _ = fmt.Fprintf(command.OutOrStdout(), "%s: %s\n", name, logs.Printable(result)) // the restore matters more than its report
	}
	if len(failed) > 0 {
		return fmt.Errorf("these are not restored: %s; fix the cause and repeat the command", lifecycle.Some(failed))
	} else if backedUp == 0 {
		return errors.New("no workspace of this namespace has a backup: create their ConfigMaps first, and check -n and --from-namespace")
	}
	return nil
}
