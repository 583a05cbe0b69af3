package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/workspace"
)

// tree is what was learnt of the work folder's files when they were fresh.
type tree struct {
	// root is the root module's folder, with links followed.
	root   string
	module *tfconfig.Config
	// lockFile is the source's own, or nil.
	lockFile []byte
	// own is the root module, its local modules and the files that the settings name. files identifies
	// them, and formerFiles does as an earlier release did.
	own                source.Subset
	files, formerFiles string
	reach              reach
	// complete is set if all of the source is there.
	complete bool
	// strayState is a state file that the source holds, if any.
	strayState string
	// commit is not redacted.
	commit    lifecycle.Commit
	generated generated
	// unit is what layOutUnit keeps for its next run, or nil.
	unit *unit
}

func (s Source) layers() source.Layers {
	return source.Layers{Remote: s.remote, Revision: s.Revision, Folder: s.Spec.Folder, Keys: s.Spec.Keys, Root: s.Spec.Settings.Source.Path}
}

// treeKey covers the variables and the environment, since they can name files.
func (s Source) treeKey() string {
	settings := s.Spec.Settings
	chosen, _ := json.Marshal(struct { // plain data always encodes
		Source     workspace.Source
		Variables  []workspace.Variable
		Hooks      []workspace.Hook
		Terragrunt *workspace.Terragrunt
		Engine     string
		Mocks      bool
	}{settings.Source, settings.Variables, settings.Hooks, settings.Terragrunt, s.unitsEngine(), s.Spec.Purpose.Mocks})
	sum := digest.New().Text(s.Spec.Digest, s.Revision, s.Spec.Values.Digest, string(settings.Engine.Name), settings.State.Workspace).Bytes(chosen)
	return sum.Text(settings.VariableFiles...).Text(settings.State.BackendFiles()...).Text(s.givenEnv()...).String()
}

// unitsEngine is the engine's version, if the files depend on it.
func (s Source) unitsEngine() string {
	if s.Spec.Settings.Terragrunt == nil {
		return ""
	}
	return s.Spec.Settings.Engine.Version
}

// layOut puts what the configuration needs of its source into the work folder, unless that is there.
func (p *Pipeline) layOut(ctx context.Context, from Source, console Console) (err error) {
	if from.Spec.Settings.Terragrunt != nil {
		return p.layOutUnit(ctx, from, console)
	}
	key := from.treeKey()
	// What an earlier plan or apply has written there, a fresh pod would not find.
	if key == p.warm.treeKey && (p.warm.checked || p.warm.stamp == "" || p.warm.stamp == p.dir.Stamp(p.warm.tree.root)) {
		p.warm.checked = true
		return nil
	}
	var laid tree
	err = p.rebuild(ctx, from, func(layout source.Layout) (err error) {
		laid, err = growTree(p.dir, layout, from)
		return err
	})
	if err != nil {
		return err
	}
	if laid.commit.Author, laid.commit.Subject, err = source.Describe(ctx, from.remote, from.Revision); err != nil {
		return err
	}
	p.warm.tree, p.warm.treeKey, p.warm.checked = laid, key, true
	return nil
}

// rebuild replaces the tree with the source's root module, to which grow adds.
func (p *Pipeline) rebuild(ctx context.Context, from Source, grow func(source.Layout) error) error {
	if p.warm.inPlace {
		p.dir.SetModulesAside(p.warm.tree.root)
	}
	p.warm.treeKey, p.warm.inPlace, p.warm.stamp = "", false, ""
	return from.layers().Use(ctx, func(start func(*os.Root) (source.Layout, error)) error {
		return p.dir.Rebuild(func(into *os.Root) error {
			layout, err := start(into)
			if err != nil {
				return err
			}
			return grow(layout)
		})
	})
}

// growTree reads the root module, and adds to the tree whatever that leads to.
func growTree(dir *workdir.Dir, layout source.Layout, from Source) (t tree, err error) {
	settings := from.Spec.Settings
	t.root, t.own.Modules = filepath.ToSlash(tfconfig.Physical(dir.Tree(), settings.Source.Path)), []string{path.Clean(settings.Source.Path)}
	t.lockFile, _ = os.ReadFile(filepath.Join(dir.Tree(), t.root, providers.LockFile)) // many sources have none
	t.module, err = tfconfig.ReadWith(dir.Tree(), t.root, settings.Engine.Name == workspace.OpenTofu, func(called string) error {
		t.own.Modules = append(t.own.Modules, called)
		return layout.Add(source.Subset{Modules: []string{called}})
	})
	switch {
	case errors.Is(err, tfconfig.ErrNoFiles) && terragrunt.IsUnit(filepath.Join(dir.Tree(), t.root)):
		return t, lifecycle.Invalid(fmt.Errorf("the root module %w, but it is a Terragrunt unit: add `terragrunt: {}` to the settings", err))
	case errors.Is(err, tfconfig.ErrNoFiles):
		return t, lifecycle.Invalid(fmt.Errorf("the root module %w, and planning it would destroy everything: "+
			"add a .tf key to the ConfigMap, or correct source, source.path or --dir (.tofu files need engine.name: OpenTofu)", err))
	case err != nil:
		return t, err
	}
	t.own.Modules = slices.Compact(slices.Sorted(slices.Values(t.own.Modules)))
	for _, file := range slices.Concat(settings.VariableFiles, settings.State.BackendFiles()) {
		t.own.Paths = append(t.own.Paths, path.Join(t.root, file))
	}
	if err := layout.Add(source.Subset{Paths: slices.Concat(t.own.Paths, t.filesInFlags(from.Env))}); err != nil {
		return t, err
	}
	if t.reach, err = findReach(dir.Tree(), layout, t, from); err != nil {
		return t, err
	}
	if t.complete = from.remote == nil || t.reach.needsAll(); t.complete {
		if err := layout.Add(source.Subset{Paths: []string{"."}}); err != nil {
			return t, err
		}
	}
	t.strayState = t.findStrayState(dir, settings)
	if err := dir.ClearState(t.root); err != nil {
		return t, err
	}
	return t, t.identify(dir)
}

// filesInFlags are the variable files in TF_CLI_ARGS*.
func (t tree) filesInFlags(env []string) (names []string) {
	for _, flag := range cliargs.Variables(env).Only("var-file") {
		if !path.IsAbs(flag.Value) {
			names = append(names, path.Join(t.root, flag.Value))
		}
	}
	return names
}

func (t tree) findStrayState(dir *workdir.Dir, settings *workspace.Settings) (found string) {
	for _, name := range []string{"terraform.tfstate", path.Join("terraform.tfstate.d", settings.State.Workspace, "terraform.tfstate"), t.module.Backend.Path} {
		if info, err := os.Stat(filepath.Join(dir.Tree(), t.root, name)); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			found = name
		}
	}
	return found
}

func (t *tree) identify(dir *workdir.Dir) (err error) {
	files := source.Folder{Path: dir.Tree()}
	if t.files, err = t.own.Digest(files); err != nil {
		return err
	}
	if t.reach.digest, err = t.reach.named.Digest(files); err != nil {
		return err
	}
	t.formerFiles, err = workdir.Digest(dir.Tree(), slices.Concat(t.module.ModuleDirs, t.own.Paths))
	return err
}

// Complete adds the rest of the source to a tree that has no state attached yet.
func (p *Pipeline) Complete(ctx context.Context, from Source) error {
	if p.warm.tree.complete {
		return nil
	}
	err := p.dir.Edit(func(into *os.Root) error { return from.layers().Complete(ctx, into, workdir.Pristine) })
	if err != nil {
		return &lifecycle.Failure{Reason: lifecycle.FetchFailed, Err: err}
	}
	p.warm.tree.complete = true
	if p.warm.stamp != unknownStamp {
		p.warm.stamp = p.dir.Stamp(p.warm.tree.root)
	}
	return p.dir.ClearState(p.warm.tree.root)
}
