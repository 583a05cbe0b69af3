package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfagent/tfagent/internal/engine/diagnose"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

const defaultWorkspace = "default"

// The block names no path: a saved plan would remember it, and write there from another pod.
const overrideText = "terraform {\n  backend \"local\" {}\n}\n"

// StatePath is the local state file. The engine rewrites it in place, so it is often empty.
func (r *Runner) StatePath() string {
	if r.config.Workspace == defaultWorkspace {
		return filepath.Join(r.config.Dir, "terraform.tfstate")
	}
	return filepath.Join(r.config.Dir, "terraform.tfstate.d", r.config.Workspace, "terraform.tfstate")
}

// InitOptions adjust InitWith and ValidateWith.
type InitOptions struct {
	// KeepVersions ignores -upgrade, for the modules and providers of a saved plan.
	KeepVersions bool
	// MayEditLockFile ignores -lockfile=readonly.
	MayEditLockFile bool
	// Handled reports the text of an error that the caller will deal with, and that is not to be logged.
	Handled func(message string) bool
}

// Init installs modules and providers, sets up the backend and selects the workspace.
func (r *Runner) Init(ctx context.Context) error { return r.InitWith(ctx, InitOptions{}) }

// InitWith is Init, with options.
func (r *Runner) InitWith(ctx context.Context, with InitOptions) error {
	if !r.config.LocalState {
		return r.initConfigured(ctx, with)
	}
	path := filepath.Join(r.config.Dir, tfconfig.OwnOverride)
	err := errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(overrideText), 0o600), os.MkdirAll(filepath.Dir(r.StatePath()), 0o700))
	if err == nil {
		err = r.init(ctx, with)
	}
	if err != nil {
		return err
	}
	return r.checkOverride()
}

func lacksWorkspace(message string) bool {
	return strings.Contains(message, "Currently selected workspace") || strings.Contains(message, "No existing workspaces")
}

// initConfigured selects the workspace before init, which then sees its state. One that does not
// exist can only be made afterwards.
func (r *Runner) initConfigured(ctx context.Context, with InitOptions) error {
	if r.config.Workspace == defaultWorkspace {
		return r.init(ctx, with)
	}
	first := with
	first.Handled = func(message string) bool {
		return lacksWorkspace(message) || with.Handled != nil && with.Handled(message)
	}
	err := r.init(ctx, first)
	if err == nil || !lacksWorkspace(err.Error()) {
		return err
	}
	r.beforeWorkspace = true
	if err = r.init(ctx, with); err == nil {
		err = r.run(ctx, command{name: "workspace new", do: func(ctx context.Context) error { return r.tf.WorkspaceNew(ctx, r.config.Workspace) }})
	}
	r.beforeWorkspace = false
	return cmp.Or(err, r.setEnv())
}

func (r *Runner) init(ctx context.Context, with InitOptions, options ...tfexec.InitOption) error {
	r.initOptions = with
	if err := r.setEnv(); err != nil {
		return err
	}
	// Terraform prints an error for a missing cache folder, and goes on without it.
	if cache := proc.Lookup(r.config.Env, "TF_PLUGIN_CACHE_DIR"); cache != "" {
		if err := os.MkdirAll(cache, 0o700); err != nil {
			return fmt.Errorf("TF_PLUGIN_CACHE_DIR: %w", err)
		}
	}
	err := r.run(ctx, command{
		name:    "init",
		handled: func(report *diagnose.Report) bool { return with.Handled != nil && with.Handled(report.Summary()) },
		do:      func(ctx context.Context) error { return r.tf.Init(ctx, options...) },
		stdout: func(line string, report *diagnose.Report) {
			if strings.HasSuffix(line, "has been successfully initialized!") || report.Stdout(line) {
				return
			}
			if strings.HasPrefix(line, "- Installed ") || strings.HasPrefix(line, "- Using ") || strings.HasPrefix(line, "Downloading ") {
				r.print(line)
			}
		},
	})
	if failed, isEngines := errors.AsType[*Error](err); isEngines && strings.Contains(failed.message, "checksums") {
		failed.message += fmt.Sprintf(" (if the lock file was made on another platform, run `%s providers lock -platform=%s_%s` and commit it)",
			filepath.Base(r.config.Engine.Path), runtime.GOOS, runtime.GOARCH)
	}
	return err
}

// checkOverride makes sure that no override file of the user's has beaten ours.
func (r *Runner) checkOverride() error {
	data, err := os.ReadFile(filepath.Join(r.config.Dir, ".terraform", "terraform.tfstate"))
	if err != nil {
		return fmt.Errorf("read the backend that init set up: %w", err)
	}
	var recorded struct {
		Backend struct {
			Type   string
			Config struct {
				Path         string
				WorkspaceDir string `json:"workspace_dir"`
			}
		}
	}
	if err := json.Unmarshal(data, &recorded); err != nil {
		return fmt.Errorf("read the backend that init set up: %w", err)
	}
	if backend := recorded.Backend; backend.Type != "local" || backend.Config.Path+backend.Config.WorkspaceDir != "" {
		return fmt.Errorf("init set up another backend (%s) than tfagent's: remove the override file that sorts after %s, "+
			"or move its backend block to a file that sorts before", backend.Type, tfconfig.OwnOverride)
	}
	return nil
}

// Validate checks the configuration with no backend or state.
func (r *Runner) Validate(ctx context.Context) error { return r.ValidateWith(ctx, InitOptions{}) }

// ValidateWith is Validate, with options for its init.
func (r *Runner) ValidateWith(ctx context.Context, with InitOptions) error {
	r.beforeWorkspace = true
	defer func() { r.beforeWorkspace = false }()
	if err := r.init(ctx, with, tfexec.Backend(false)); err != nil {
		return err
	}
	report := &diagnose.Report{}
	err := r.run(ctx, command{name: "validate", do: func(ctx context.Context) error {
		result, err := r.tf.Validate(ctx)
		if err == nil {
			for _, diagnostic := range result.Diagnostics {
				report.Add(diagnose.FromJSON(diagnostic, ""))
			}
		}
		return err
	}})
	if err == nil && report.Failed() {
		return &Error{message: report.Summary()}
	}
	return err
}

// PullState returns the state as the engine reads it: from any backend, and decrypted.
func (r *Runner) PullState(ctx context.Context) ([]byte, error) {
	var state string
	err := r.run(ctx, command{name: "state pull", do: func(ctx context.Context) (err error) {
		state, err = r.tf.StatePull(ctx)
		return err
	}})
	return []byte(state), err
}

// PushState writes a state through the engine, which encrypts it if the configuration says so.
func (r *Runner) PushState(ctx context.Context, state []byte) error {
	path := r.scratch("pushed.tfstate")
	if err := os.WriteFile(path, state, 0o600); err != nil {
		return err
	}
	err := r.run(ctx, command{name: "state push", do: func(ctx context.Context) error { return r.tf.StatePush(ctx, path) }})
	return errors.Join(err, os.Remove(path))
}
