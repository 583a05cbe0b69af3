package runner

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/engine/launch"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/workspace"
)

// CheckEnv refuses the variables that would make the engine work on other files than the Runner's, and
// each flag in TF_CLI_ARGS* that could not take effect.
func CheckEnv(env []string) error {
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		switch value := proc.Lookup(env, name); {
		case value == "":
		case name == "TF_WORKSPACE":
			return fmt.Errorf("the variable TF_WORKSPACE is set: unset it and use state.workspace in %s", workspace.FileName)
		case name == "TF_DATA_DIR":
			return errors.New("the variable TF_DATA_DIR is set: unset it and use --work-dir")
		case strings.HasPrefix(name, cliargs.General):
			if err := checkFlags(name, value); err != nil {
				return err
			}
		}
	}
	// The apply is that of a saved plan, which has these built in.
	for _, flag := range cliargs.Of(env, "apply").Only("target", "exclude", "replace", "destroy", "refresh-only") {
		if flag.Value != "false" && !slices.Contains(cliargs.Of(env, "plan"), flag) {
			return fmt.Errorf("the variable %s holds -%s, which only a plan takes: move it to %s", cliargs.Variable("apply"), flag.Name, cliargs.Variable("plan"))
		}
	}
	return nil
}

func checkFlags(variable, text string) error {
	flags, err := cliargs.Parse(variable, text)
	for _, flag := range flags {
		switch flag.Name {
		case "state", "state-out", "out", "json", "migrate-state", "from-module":
		case "show-sensitive":
			if !flag.On() {
				continue
			}
		case "backend", "detailed-exitcode", "auto-approve":
			if flag.On() {
				continue
			}
		default:
			continue
		}
		return fmt.Errorf("the variable %s holds -%s, which tfagent must control: remove it", variable, flag.Name)
	}
	return err
}

// UseEnv replaces Config.Env for the commands that follow.
func (r *Runner) UseEnv(env []string) error {
	r.config.Env = env
	return r.setEnv()
}

// setEnv gives the engine its environment for the commands that follow.
func (r *Runner) setEnv() error {
	engine := r.config.Engine
	return r.tf.SetEnv(launch.Env(engine.Path, engine.Version, r.scratch(pidFile), r.env()))
}

func (r *Runner) env() []string {
	env := slices.Concat(r.config.Env, []string{
		"CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_LOG_PATH=" + r.scratch(logPipe), cliargs.General + "=",
	})
	if proc.Lookup(env, "TF_LOG") == "" {
		env = append(env, "TF_LOG=error") // the only place where the engine says how a provider ended
	}
	// A cloud block with a name refuses any other, even the default.
	if r.config.LocalState || r.config.Workspace != defaultWorkspace && !r.beforeWorkspace {
		env = append(env, "TF_WORKSPACE="+r.config.Workspace)
	}
	for _, command := range []string{"init", "plan", "apply", "validate", "show", "state pull", "state push", "state rm", "workspace new", "force-unlock"} {
		env = append(env, cliargs.Variable(command)+"="+r.flags(command).String())
	}
	return env
}

// flags are those that a command gets through its variable: the user's, and ours where terraform-exec
// has no option for them.
func (r *Runner) flags(command string) cliargs.Flags {
	env := r.config.Env
	flags := cliargs.Of(env, command).Without("input") // nobody is there to answer
	switch command {
	case "init":
		flags = r.initFlags(flags)
	case "plan":
		// A person's apply makes its own plan, so that is where they give variables and say not to refresh.
		flags = slices.Concat(cliargs.In(env, cliargs.Variable("apply")).Only("refresh", "var", "var-file"), flags, r.parallelism())
	case "apply":
		if flags = append(flags, r.parallelism()...); !r.config.Engine.takesVariablesAtApply() {
			flags = flags.Without("var", "var-file")
		}
	default:
		// A person would not have run this command, and it refuses most flags that are meant for all.
		flags = cliargs.In(env, cliargs.Variable(command))
		if r.takesVariablesEarly(command) {
			flags = append(flags, cliargs.Variables(env)...)
		}
		if strings.HasPrefix(command, "state ") { // terraform-exec asks for plain text in the others
			flags = append(flags, cliargs.Flag{Name: "no-color"})
		}
	}
	if r.takesVariablesEarly(command) {
		for _, file := range r.config.VariableFiles {
			flags = append(flags, cliargs.With("var-file", file))
		}
	}
	return flags
}

func (r *Runner) initFlags(flags cliargs.Flags) cliargs.Flags {
	if r.initOptions.KeepVersions {
		flags = flags.Without("upgrade")
	}
	if r.initOptions.MayEditLockFile {
		flags = flags.Without("lockfile")
	}
	if r.config.LocalState { // they are for the backend that was replaced
		return flags.Without("backend-config")
	}
	for _, file := range r.config.BackendConfigFiles {
		flags = append(flags, cliargs.With("backend-config", file))
	}
	return flags
}

func (r *Runner) parallelism() cliargs.Flags {
	if r.config.Parallelism == 0 {
		return nil
	}
	return cliargs.Flags{cliargs.With("parallelism", strconv.Itoa(r.config.Parallelism))}
}

// takesVariablesEarly reports a command besides plan and apply that needs the variables.
func (r *Runner) takesVariablesEarly(command string) bool {
	switch command {
	case "plan", "apply":
		return false
	case "workspace new", "force-unlock":
		return r.config.Engine.Name == workspace.OpenTofu && r.config.Engine.EvaluatesEarly()
	}
	return r.config.Engine.EvaluatesEarly()
}

// EvaluatesEarly reports an engine whose init reads variables: in module sources, and for OpenTofu
// also in backends and encryption keys.
func (e Engine) EvaluatesEarly() bool {
	return e.Name == workspace.OpenTofu && atLeast(e, "1.8.0") || atLeast(e, "1.15.0")
}

// takesVariablesAtApply reports an engine that needs the variables again with a saved plan: for ephemeral values
// and encryption keys, and to compare the plan's values with any that the files had overridden. Older ones refuse them.
func (e Engine) takesVariablesAtApply() bool {
	return atLeast(e, "1.11.0") || e.Name == workspace.Terraform && atLeast(e, "1.10.0")
}

// masksVariables reports a version that was seen to mask a sensitive variable which fails its validation.
// Terraform 1.9 prints it.
func (e Engine) masksVariables() bool {
	return e.Name == workspace.OpenTofu && atLeast(e, "1.11.5") || atLeast(e, "1.15.5")
}

// debugging reports whether the user asked for the engine's own log.
func (r *Runner) debugging() bool {
	return slices.ContainsFunc([]string{"TF_LOG", "TF_LOG_CORE", "TF_LOG_PROVIDER"}, func(name string) bool {
		return proc.Lookup(r.config.Env, name) != ""
	})
}

func atLeast(engine Engine, least string) bool {
	have, err := version.NewVersion(engine.Version)
	return err == nil && have.Core().GreaterThanOrEqual(version.Must(version.NewVersion(least)))
}
