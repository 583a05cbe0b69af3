package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/system/atomicfile"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/runner"
)

func (p Prepared) backendRecord() string {
	return filepath.Join(p.Root(), ".terraform", "terraform.tfstate")
}

// initialise runs init as in a fresh folder, but for the modules of a saved plan.
func (p *Pipeline) initialise(ctx context.Context, prepared *Prepared, location string) (err error) {
	root := prepared.Config.tree.root
	p.warm.inPlace, p.warm.stamp = false, unknownStamp
	if prepared.Restored {
		err = errors.Join(os.RemoveAll(prepared.backendRecord()), os.RemoveAll(filepath.Join(prepared.Root(), ".terraform", "environment")))
	} else {
		p.warm.setUp = setUp{}
		err = errors.Join(p.dir.ClearInit(root), p.dir.DropModulesAside())
	}
	if err != nil {
		return err
	}
	if err = prepared.init(ctx); err != nil && prepared.lacksState && changesLockFile(err.Error()) {
		// What the lock file has too many may be there for the state, so the check waits for Provide.
		prepared.mayEditLockFile = true
		err = prepared.init(ctx)
	}
	if err != nil || prepared.Restored {
		return err
	}
	return p.keepSetUp(*prepared, location)
}

func (p Prepared) init(ctx context.Context) error { return p.withProviders(ctx, p.Runner.InitWith) }

func changesLockFile(message string) bool {
	return strings.Contains(message, "Provider dependency changes detected")
}

// Provide installs the providers that a state needs and the configuration no longer names, so that their
// resources can be destroyed. The state must be attached. A Managed one is not there at the first init,
// which would take it for one to migrate, and read it several times over.
func (p *Pipeline) Provide(ctx context.Context, prepared Prepared, addresses []string) error {
	outgrown := !prepared.lacksState && p.warm.setUp.outgrown(addresses) && prepared.resumed && !prepared.Restored
	if !providers.Lacks(prepared.Root(), addresses) && !prepared.mayEditLockFile && !outgrown {
		return nil
	}
	// What this init makes depends on the state, so the next run starts over.
	p.warm.setUp, p.warm.inPlace, p.warm.stamp = setUp{}, false, unknownStamp
	return prepared.initWithState(ctx)
}

func (p Prepared) initWithState(ctx context.Context) error {
	p.lacksState, p.mayEditLockFile = false, false
	return p.init(ctx)
}

var asksForInit = regexp.MustCompile(`(terraform|tofu)\s+init|lock\s+file|not\s+installed|plugins`)

// initAfter runs the init that was spared, once a plan has failed. Then a fault is reported as a fresh
// pod would report it. again is set if init may have put it right.
func (p Prepared) initAfter(ctx context.Context, failure error) (again bool, err error) {
	if engine, failed := errors.AsType[*runner.Error](failure); !p.resumed || !failed || engine.Ending != runner.Failed || ctx.Err() != nil {
		return false, failure
	}
	if _, locked := runner.HeldLock(failure); locked {
		return false, failure
	}
	p.Console.Log.Info("the plan has failed with the set-up of an earlier init, so init runs to check that")
	if err := p.initWithState(ctx); err != nil && ctx.Err() == nil {
		return false, &lifecycle.Failure{Reason: lifecycle.InitFailed, Err: err}
	}
	return ctx.Err() == nil && asksForInit.MatchString(failure.Error()), failure
}

// withProviders calls initialise with the source's lock file, or else with the pins. A pin that a
// changed constraint rules out is chosen anew, and the others stay.
func (p Prepared) withProviders(ctx context.Context, initialise func(context.Context, runner.InitOptions) error) error {
	var pins providers.Pins
	if p.lockFile == nil {
		pins = p.pins
	}
	for {
		text := p.lockFile
		if text == nil {
			text = pins.LockFile()
		}
		if err := p.placeLockFile(text); err != nil {
			return err
		}
		options := runner.InitOptions{KeepVersions: p.Restored, MayEditLockFile: p.mayEditLockFile, Handled: func(message string) bool {
			return pins.RuledOut(message) >= 0 || p.lacksState && changesLockFile(message)
		}}
		err := p.installed.Install(ctx, func() error { return initialise(ctx, options) })
		if err == nil && p.lockFile == nil { // so that it is the same whether or not the engine has had to write it
			return p.placeLockFile(p.Pins().LockFile())
		} else if err == nil {
			return nil
		}
		out := pins.RuledOut(err.Error())
		if out < 0 {
			return withAdviceOnPins(err, pins)
		}
		p.Console.Log.Info("a provider's constraint has changed, so its version is chosen anew", "provider", pins[out].Address, "was", pins[out].Version)
		pins = slices.Delete(slices.Clone(pins), out, out+1)
	}
}

func (p Prepared) placeLockFile(text []byte) error {
	path := filepath.Join(p.Root(), providers.LockFile)
	if len(text) == 0 {
		return os.RemoveAll(path)
	}
	return atomicfile.Write(path, text, 0o644)
}

func withAdviceOnPins(err error, pins providers.Pins) error {
	if message := err.Error(); len(pins) == 0 || !strings.Contains(message, "previously-selected version") && !strings.Contains(message, "checksums") {
		return err
	}
	return fmt.Errorf("%w (the source has no lock file, so tfagent keeps the providers of earlier runs: to choose them anew, run once with %s=-upgrade)",
		err, cliargs.Variable("init"))
}

// Pins are the providers that init has chosen. A source with a lock file of its own needs none, but
// any that it had follow that file, so that deleting it takes no provider back.
func (p Prepared) Pins() providers.Pins {
	if p.Config.HasLockFile() && len(p.pins) == 0 {
		return nil
	}
	return p.pins.Updated(p.Root())
}

// Installed identifies the modules and the providers' versions that init has chosen.
func (p Prepared) Installed() string {
	sum := digest.New().Text(p.modules)
	for _, pin := range providers.Pins(nil).Updated(p.Root()) {
		sum.Text(pin.Address, pin.Version)
	}
	return sum.String()
}
