package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/store/outputs"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/workspace"
)

func (r *run) publishOutputs(ctx context.Context, set outputs.Set) error {
	if !r.machine.HasOutputs(len(set) > 0) {
		r.hideOutputs(ctx, set)
		return nil
	}
	return r.step(ctx, "outputs", lifecycle.OutputsFailed, func() ([]any, error) {
		var showing sync.WaitGroup
		showing.Go(func() { r.showOutputs(ctx, set) })
		err := r.storeOutputs(ctx, set)
		if showing.Wait(); err != nil {
			return nil, err
		}
		published := r.workspace.Outputs
		if keyless := set.Keyless(); len(keyless) > 0 && (published.dir != "" || r.session.Seen.Spec.Settings.Outputs != workspace.Outputs{}) {
			r.warn("some outputs are only in outputs.json", fmt.Errorf("rename %s with ASCII letters, digits, dashes and underscores", lifecycle.Some(keyless)))
		}
		err = r.withRoom(ctx, func() error { return published.toObjects(ctx, set, r.session.Seen.Spec.Settings.Outputs, r.console) })
		return nil, errors.Join(err, published.toFiles(set, r.machine.Record()))
	})
}

func (r *run) showOutputs(ctx context.Context, set outputs.Set) {
	if err := r.workspace.Store.SetShownOutputs(ctx, set, r.console.Redactor); err != nil && ctx.Err() == nil {
		r.console.Log.Warn("could not store the outputs for the web page", "error", err)
	}
}

// hideOutputs rewrites the web page's redacted copy of the outputs in a run that publishes none, since its plan
// may have made one of them sensitive.
func (r *run) hideOutputs(ctx context.Context, set outputs.Set) {
	if len(set) > 0 {
		r.showOutputs(ctx, set)
	}
}

// storeOutputs keeps a copy, from which dependants and a restarted sidecar read them with no engine.
func (r *run) storeOutputs(ctx context.Context, set outputs.Set) error {
	chunks, stored := gz.Compress(set.JSON()), r.machine.Record().Facts().Outputs
	if stored.Digest == digest.Bytes(chunks...) {
		if stillStored, err := r.workspace.Store.Has(ctx, stored); stillStored || err != nil {
			return err
		}
	}
	stored, err := r.put(ctx, store.Outputs, chunks)
	if err == nil {
		r.machine.StoredOutputs(stored)
	}
	return err
}

// Outputs publishes a workspace's outputs where its users read them.
type Outputs struct {
	name   lifecycle.Name
	client *kube.Client
	store  store.Store
	// dir is --outputs-dir, and published is the digest of the outputs that are there.
	dir, published string
	ready          atomic.Bool
}

// Ready reports that the outputs are published, and the workspace is not destroyed.
func (o *Outputs) Ready() bool { return o.ready.Load() }

func (o *Outputs) toObjects(ctx context.Context, set outputs.Set, wanted workspace.Outputs, console pipeline.Console) (err error) {
	if wanted.SecretName != "" {
		err = set.ToSecret(ctx, o.client.Secrets(o.name.Namespace), wanted.SecretName, o.name.Workspace)
	}
	if wanted.ConfigMapName == "" {
		return err
	}
	isSecret := func(value string) bool { return console.Redactor.Text(value) != value }
	withheld, configMapErr := set.ToConfigMap(ctx, o.client.ConfigMaps(o.name.Namespace), wanted.ConfigMapName, o.name.Workspace, isSecret)
	for _, name := range withheld {
		console.Log.Warn("an output holds a secret, and is left out of the ConfigMap: mark it sensitive", "output", name)
	}
	return errors.Join(err, configMapErr)
}

func (o *Outputs) toFiles(set outputs.Set, record lifecycle.Record) error {
	if o.dir != "" {
		if err := set.ToDir(o.dir); err != nil {
			return err
		}
	}
	o.published = record.Facts().Outputs.Digest
	o.ready.Store(!record.Destroyed())
	return nil
}

// ServeStored publishes, as files, the outputs of a run that another process made.
func (o *Outputs) ServeStored(ctx context.Context, record lifecycle.Record, log *slog.Logger) error {
	stored := record.Facts().Outputs
	switch stored.Digest {
	case "":
		return nil
	case o.published: // with no outputs, a destroy leaves the digest as it is
		o.ready.Store(!record.Destroyed())
		return nil
	}
	if o.dir == "" {
		return o.toFiles(nil, record)
	}
	set, err := o.store.ReadOutputs(ctx, stored)
	if errors.Is(err, store.ErrGone) {
		log.Warn("the stored outputs cannot be read until the next run", "error", err)
		return nil
	} else if err != nil {
		return err
	}
	return o.toFiles(set, record)
}
