package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/system/cache"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/workspace"
)

// setUp is what an init has made of a root module. Put into another tree with the same key, it spares
// that tree its init. The zero setUp is none.
type setUp struct {
	key string
	// files can hold a Configured backend's credentials, so those are kept only in memory.
	files workdir.InitFiles
	// fetched identifies the modules that were fetched, if any. movable is set if another init could fetch others.
	fetched string
	movable bool
	// served are the providers of the Configured state that init has seen.
	served []string
}

// setUpFormat goes into the key, so that no release takes up what another has left in a cache.
const setUpFormat = "1"

// sharesSetUp reports an init whose result holds no secret and depends on no credential.
func (p Prepared) sharesSetUp() bool {
	return p.lacksState && !p.Config.tree.reach.found.Remote && !p.Config.tree.module.Requirements.Computed
}

// initKey covers all that init reads, given some pins. It is empty if init must run whatever has gone before.
func (p Prepared) initKey(location string, pins providers.Pins) string {
	config, tree := p.Config, p.Config.tree
	if isOn(cliargs.Of(config.Source.Env, "init"), "upgrade") {
		return ""
	}
	key := digest.New().Text(setUpFormat, p.Engine.Path, p.Engine.String(), location, config.settings().State.Workspace, tree.root, tree.module.Requirements.Digest)
	key.Text(config.backend.files).Text(config.settings().State.BackendFiles()...).Bytes(config.Source.Spec.Values.BackendFile())
	if key.Bytes(tree.lockFile); !config.HasLockFile() {
		key.Bytes(pins.LockFile())
	}
	if tree.module.Requirements.Computed {
		key.Text(config.Source.treeKey()).Text(config.Source.Env...)
	}
	for _, entry := range config.Source.Env {
		forEngine := strings.HasPrefix(entry, "TF_") || strings.HasPrefix(entry, "HOME=")
		if !strings.HasPrefix(entry, "TF_VAR_") && (forEngine || !p.sharesSetUp()) {
			key.Text(entry)
		}
	}
	return key.String()
}

// resume sets the root module up as an earlier init has, if a new one would come out the same.
func (p *Pipeline) resume(ctx context.Context, prepared Prepared, key string) bool {
	last, inPlace := p.warm.setUp, p.warm.inPlace
	if key != last.key && prepared.sharesSetUp() {
		last, inPlace = p.loadSetUp(ctx, key), false
	}
	switch {
	case key == "" || key != last.key:
		return false
	case prepared.Restored: // it brings its own modules and lock file
		return bytes.Equal(last.files.Written[providers.LockFile], prepared.lockFile) && p.dir.PlaceInitData(prepared.Config.tree.root, last.files) == nil &&
			prepared.installed.Resume(ctx)
	case last.movable:
		return false
	case inPlace:
		return p.dir.PlaceBackendRecord(prepared.Config.tree.root, last.files) == nil && prepared.installed.Resume(ctx)
	}
	if !p.place(prepared.Config.tree.root, last) || !prepared.installed.Resume(ctx) {
		return false
	}
	p.warm.setUp, p.warm.inPlace, p.warm.stamp = last, true, p.dir.Stamp(prepared.Config.tree.root)
	return true
}

func (p Prepared) logResumed() {
	var installed []string
	for _, pin := range providers.Pins(nil).Updated(p.Root()) {
		installed = append(installed, pin.Address+" v"+pin.Version)
	}
	p.Console.Log.Info("no init is needed, since the modules, the providers and the backend are unchanged", "providers", cmp.Or(strings.Join(installed, ", "), "none"))
}

func (p *Pipeline) place(root string, last setUp) bool {
	p.warm.inPlace, p.warm.stamp = false, unknownStamp
	if p.dir.ClearInit(root) != nil {
		return false
	}
	if last.fetched != "" && !p.dir.TakeModulesBack(root, last.fetched) {
		return false
	}
	return p.dir.PlaceInit(root, last.files) == nil
}

// keepSetUp notes what init has just done, before a plan can write among it.
func (p *Pipeline) keepSetUp(prepared Prepared, location string) (err error) {
	root := prepared.Config.tree.root
	kept := setUp{key: prepared.initKey(location, prepared.Pins()), movable: tfconfig.ModulesCanMove(prepared.Root(), prepared.Engine.Name == workspace.OpenTofu)}
	if kept.files, err = p.dir.ReadInit(root); err != nil {
		return err
	}
	if prepared.Config.tree.reach.found.Remote || prepared.Config.tree.module.Requirements.Computed {
		if kept.fetched, err = p.dir.FetchedDigest(root); err != nil {
			return err
		}
	}
	if prepared.mayEditLockFile {
		kept.key = ""
	}
	p.warm.setUp, p.warm.inPlace, p.warm.stamp = kept, true, p.dir.Stamp(root)
	if kept.key != "" && prepared.sharesSetUp() && !kept.files.Rooted && !kept.movable {
		_ = cache.Replace(p.setUpEntry(kept.key), func(entry string) error { // without it, another pod runs init
			data, err := json.Marshal(kept.files)
			return errors.Join(err, os.Mkdir(entry, 0o700), os.WriteFile(filepath.Join(entry, setUpFile), data, 0o600))
		})
	}
	return nil
}

const setUpFile = "files.json"

func setUpDir(cacheDir string) string { return filepath.Join(cacheDir, "setups") }

func (p *Pipeline) setUpEntry(key string) string {
	return filepath.Join(setUpDir(p.options.Installer.CacheDir), key)
}

func (p *Pipeline) loadSetUp(ctx context.Context, key string) setUp {
	found := setUp{key: key}
	data, err := os.ReadFile(filepath.Join(p.setUpEntry(key), setUpFile))
	if err != nil || json.Unmarshal(data, &found.files) != nil || len(found.files.Modes) == 0 {
		return setUp{}
	}
	if hold, err := cache.Hold(ctx, p.setUpEntry(key)); err == nil { // which marks it as used
		_ = hold.Close()
	}
	return found
}

// outgrown reports a Configured state that has given up a provider, which a new init would leave out.
func (s *setUp) outgrown(addresses []string) bool {
	gone := slices.ContainsFunc(s.served, func(address string) bool { return !slices.Contains(addresses, address) })
	s.served = addresses
	return gone
}
