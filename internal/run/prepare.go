package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/report/backup"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/store/outputs"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/workspace"
)

// openState is a state whose Lease is held.
type openState struct {
	backend state.Backend
	dir     *workdir.Dir
	// vetted is false until the engine has read a Configured state.
	vetted bool
}

// StateOptions are those that every writer of the state shares. The caller adds Saving, Stop and Warn.
func (w *Workspace) StateOptions(config pipeline.Configuration) state.Options {
	settings := config.Source.Spec.Settings.State
	options := state.Options{Labels: state.Labels(config.Backend()), HistoryLimit: int(settings.HistoryLimit), Patience: w.env.LeaseDuration * 2 / 3}
	if settings.Backup != nil {
		options.BackupDestination = backup.FolderOf(*settings.Backup, w.Name).Destination()
	}
	return options
}

// loadState moves to the Lease of the state that the settings name, and reads it if that takes no engine.
func (r *run) loadState(ctx context.Context, config pipeline.Configuration, dir *workdir.Dir) (opened openState, err error) {
	err = r.step(ctx, "state", lifecycle.InternalError, func() ([]any, error) {
		if err := r.moveToState(ctx, config); err != nil {
			return nil, err
		}
		options := r.workspace.StateOptions(config)
		options.Saving, options.Stop, options.Warn = r.saving, r.stop, func(err error) { r.warn("the state has no snapshot", err) }
		opened = openState{dir: dir, backend: state.Open(r.access(dir), options)}
		found, known, err := opened.backend.Load(ctx)
		if opened.vetted = known; err != nil || !known {
			return nil, err
		}
		if err := r.vet(ctx, opened.backend, found); err != nil {
			return nil, err
		}
		return []any{"secret", found.Location.SecretName(), "serial", found.Serial}, state.CheckStray(config, found, r.workspace.Name)
	})
	return opened, err
}

func (r *run) moveToState(ctx context.Context, config pipeline.Configuration) error {
	w, s := r.workspace, r.session
	wanted, err := state.Locate(w.Name, s.Seen.Spec.Settings.State, config.Backend(), config.Source.Env)
	if err != nil || wanted == s.Location {
		return err
	}
	// A move that nobody has accepted should not take, or wait for, another state's Lease.
	if record := r.machine.Record(); wanted.Managed() && record.State().Lineage != "" {
		found, _, err := state.OpenReadOnly(wanted, w.Leases.Store(wanted)).Load(ctx)
		if err != nil {
			return err
		}
		if _, err := record.Vet(found, s.Seen.Observation); explain.Reason(err) == lifecycle.StateMoved {
			return err
		}
	}
	if err := s.MoveTo(ctx, wanted); err != nil {
		return err
	}
	r.stopWith(s.Lock)
	return nil
}

// vet makes sure that a state is the one that the workspace had, and takes it as the run's.
func (r *run) vet(ctx context.Context, backend state.Backend, found lifecycle.State) error {
	w, before := r.workspace, r.machine.Record().State()
	adopted, err := r.machine.Vet(found, now())
	if err != nil {
		return state.Advise(ctx, err, w.Leases.Store(found.Location), w.Name)
	}
	if adopted {
		r.console.Log.Warn("adopting the state", "place", found.Location)
		before = lifecycle.StateMark{}
	}
	accepted, err := backend.Accept(ctx, before)
	r.machine.StateStored(accepted)
	return err
}

// ready is a configuration that can be planned, or whose saved plan can be applied.
type ready struct {
	prepared pipeline.Prepared
	backend  state.Backend
	state    lifecycle.State
	outputs  outputs.Set
	secrets  *secrets
	// ids are the state's, by address, if an apply has left anything out of it.
	ids map[string]string
}

func (r *run) initialise(ctx context.Context, config pipeline.Configuration, engine runner.Engine, opened openState) (result ready, err error) {
	err = r.step(ctx, "init", lifecycle.InitFailed, func() ([]any, error) {
		with := pipeline.Preparation{Engine: engine, Location: r.session.Location, Console: r.console}
		var pins errgroup.Group
		pins.Go(func() (err error) {
			with.Pins, err = r.workspace.Store.Pins(ctx)
			return err
		})
		secrets, err := r.recallSecrets(ctx, config)
		if err = cmp.Or(err, pins.Wait()); err != nil {
			return nil, err
		}
		prepared, reading, err := r.prepare(ctx, config, with, opened)
		// A Configured state can make the saved plan stale only now. The new plan is made from fresh files.
		if _, toApply := r.machine.SavedPlan(); err == nil && prepared.Restored && !toApply {
			opened.vetted = true
			prepared, reading, err = r.prepare(ctx, config, with, opened)
		}
		if err != nil {
			return nil, err
		}
		result = ready{prepared: prepared, backend: opened.backend, state: reading.State, outputs: reading.Content.Outputs(), secrets: secrets}
		secrets.noteState(reading.JSON)
		r.warnOfSize(reading.State, engine)
		r.logDoubtful(r.machine.Verify(reading.Content.IDs), reading.Content)
		if len(r.machine.Record().Lost()) > 0 {
			result.ids = reading.Content.IDs()
		}
		r.lookForBackups(ctx, reading.Content)
		return nil, nil
	})
	return result, err
}

// lookForBackups keeps a cluster that has replaced a lost one from creating everything again.
func (r *run) lookForBackups(ctx context.Context, content tfstate.Content) {
	w, settings := r.workspace, r.session.Seen.Spec.Settings.State.Backup
	if settings != nil && !r.session.Location.Managed() {
		r.machine.Warn("state.backup does nothing, since the state is in " + r.session.Location.String())
	}
	if !r.machine.MayLackState(!content.Empty()) {
		return
	}
	folder, empty := backup.FolderOf(*settings, w.Name), false
	err := folder.Connect(ctx, w.env.Client, w.Name.Namespace, backup.Agent)
	if err == nil {
		empty, err = folder.IsEmpty(ctx)
	}
	r.machine.BackupsListed(folder.String(), empty, err)
}

func (r *run) prepare(ctx context.Context, config pipeline.Configuration, with pipeline.Preparation, opened openState) (pipeline.Prepared, state.Reading, error) {
	bundle, err := r.savedBundle(ctx, opened.dir)
	if err != nil {
		return pipeline.Prepared{}, state.Reading{}, err
	}
	w := r.workspace
	with.Bundle = bundle
	prepared, err := w.Pipeline.Prepare(ctx, config, with)
	if err != nil {
		return prepared, state.Reading{}, err
	}
	r.machine.Examined(prepared.Config.Inputs)
	reading, err := opened.backend.Attach(ctx, prepared)
	if err == nil && !opened.vetted {
		if err = r.vet(ctx, opened.backend, reading.State); err == nil {
			r.machine.Initialised(prepared.BackendDigest())
		}
	}
	if err == nil {
		err = w.Pipeline.Provide(ctx, prepared, reading.Content.Providers())
	}
	if err != nil || prepared.Restored && with.Pins != nil {
		return prepared, reading, err
	}
	r.machine.Pinned(prepared.Installed())
	return prepared, reading, r.storePins(ctx, with.Pins, prepared.Pins())
}

// storePins keeps the providers that init has chosen, so that every pod takes the same.
func (r *run) storePins(ctx context.Context, stored, chosen providers.Pins) error {
	if chosen.Equal(stored) {
		return nil
	}
	err := r.withRoom(ctx, func() error { return r.workspace.Store.SetPins(ctx, chosen) })
	if kube.OverQuota(err) {
		r.warn("another pod may choose other versions of the providers", err)
		return nil
	}
	return err
}

// savedBundle returns the approved plan's files, or nil if the run is to make a plan.
func (r *run) savedBundle(ctx context.Context, dir *workdir.Dir) (bundle gz.Chunks, err error) {
	plan, toApply := r.machine.SavedPlan()
	if !toApply {
		return nil, nil
	}
	if plan.Tree != "" && plan.Tree != dir.Tree() {
		r.machine.Refuse("it holds the path of the work folder where it was made, and this pod's is another")
		return nil, nil
	}
	if bundle, err = r.workspace.Store.Get(ctx, plan.Bundle); errors.Is(err, store.ErrGone) {
		r.machine.Refuse(err.Error())
		return nil, nil
	}
	return bundle, err
}

func (r *run) warnOfSize(stored lifecycle.State, engine runner.Engine) {
	if state.Large(stored) {
		r.console.Log.Warn("the state is past half of its limit of 64 MiB gzipped or 512 MiB of JSON: split the workspace",
			"gzipped", stored.StoredSize, "json", stored.Size)
	}
	if engine.Name == workspace.OpenTofu && state.NearsOneSecret(stored) {
		r.console.Log.Warn("the stock OpenTofu CLI cannot read a state over 1 MiB gzipped; tfagent can, and `tfagent state pull` prints it",
			"gzipped", stored.StoredSize)
	}
}

// logDoubtful names what an apply may have done and the state does not show, with the blocks that import it.
func (r *run) logDoubtful(doubtful lifecycle.Journal, content tfstate.Content) {
	if len(doubtful.Entries) == 0 {
		return
	}
	log, ids := r.console.Log, content.IDs()
	for _, entry := range doubtful.Entries {
		facts := []any{"resource", entry.Address, "action", entry.Action, "id", cmp.Or(entry.ID, "unknown"), "cutOffRun", doubtful.Run}
		if entry.Finished {
			log.Warn("a resource was created and is not in the state; unless the next plan imports it, adopt it with the import block below, or delete it", facts...)
		} else {
			log.Warn("a resource was in flight when the apply was cut off; check what became of it", facts...)
		}
		id := tfstate.Quote(entry.ID)
		if entry.ID == "" {
			id += " # if it was created, fill in its ID"
		}
		if _, stored := ids[entry.Address]; entry.Action == "create" && (entry.Finished || !stored) {
			log.Info(fmt.Sprintf("import {\n  to = %s\n  id = %s\n}", entry.Address, id))
		}
	}
}
