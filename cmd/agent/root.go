package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tfagent/tfagent/internal/client"
)

// version is set by the linker in a release.
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func newRoot(o *options) *cobra.Command {
	root := &cobra.Command{
		Use:   "tfagent",
		Short: "Run Terraform and OpenTofu inside Kubernetes",
		Long: `Run Terraform and OpenTofu inside Kubernetes, as a CronJob, a sidecar or a Deployment.

A workspace is a ConfigMap. Its state is kept in the stock kubernetes backend's Secrets.
Every flag can also be set in the environment: --work-dir is TFAGENT_WORK_DIR.`,
		Example: `  kubectl create configmap network --from-file=main.tf
  tfagent run network
  tfagent approve network --wait=false && tfagent run network`,
		SilenceUsage: true, SilenceErrors: true, Version: currentVersion(),
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			err := flagsFromEnv(command.Flags())
			o.started = err == nil
			return err
		},
	}
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tfagent"}
	}
	o.clusterFlags(root.PersistentFlags())
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run workspaces:", []*cobra.Command{newInit(o), newRun(o), newServe(o), newValidate(o), newRoles(o)}},
		{"Ask an agent:", []*cobra.Command{newPlan(o), newPreview(o), newApply(o), newApprove(o), newReject(o), newDestroy(o), newCancel(o), newSuspend(o), newResume(o)}},
		{"Read:", []*cobra.Command{newUI(o), newStatus(o), newDiff(o), newHistory(o), newAudit(o), newLogs(o), newReport(o), newGraph(o), newRollout(o)}},
		{"Repair:", []*cobra.Command{newDoctor(o), newInputs(o), newState(o), newExec(o), newUnlock(o), newRename(o), newForget(o)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			_, _ = fmt.Fprintf(command.OutOrStdout(), "tfagent %s %s/%s\n", currentVersion(), runtime.GOOS, runtime.GOARCH)
		},
	})
	return root
}

// group is a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}

// flagsFromEnv gives each flag that was not typed its TFAGENT_ variable.
func flagsFromEnv(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "TFAGENT_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := strings.TrimSpace(os.Getenv(name)); value != "" && !flag.Changed && err == nil && flag.Name != "help" {
			if err = flags.Set(flag.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}

// withEnv is for a check of the arguments that looks at flags. Cobra makes it before they get their variables.
func withEnv(check cobra.PositionalArgs) cobra.PositionalArgs {
	return cobra.MatchAll(func(command *cobra.Command, _ []string) error { return flagsFromEnv(command.Flags()) }, check)
}

// takes checks a command's arguments against its usage line, where optional ones are in brackets.
func takes(command *cobra.Command, arguments []string) error {
	wanted := strings.Fields(command.Use)[1:]
	if len(arguments) > len(wanted) {
		return fmt.Errorf("unexpected argument %q", arguments[len(wanted)])
	}
	if len(arguments) < len(wanted) && !strings.HasPrefix(wanted[len(arguments)], "[") {
		return fmt.Errorf("%s is missing", wanted[len(arguments)])
	}
	return nil
}

// onWorkspace finishes a command whose first argument is a workspace.
func (o *options) onWorkspace(command *cobra.Command) *cobra.Command {
	command.Args = takes
	command.ValidArgsFunction = func(command *cobra.Command, typed []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(typed) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		if c, err := o.client(); err == nil {
			statuses, _ := c.Statuses(command.Context(), client.Selection{}) // completion has no way to complain
			for _, status := range statuses {
				names = append(names, status.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return command
}

// choice is a flag that takes one of a few words, in any letter case. The first is the default.
type choice struct {
	words []string
	index int
}

func (c *choice) String() string { return c.words[c.index] }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(text string) error {
	index := slices.Index(c.words, strings.ToLower(text))
	if index < 0 {
		return fmt.Errorf("use one of %s", strings.Join(c.words, ", "))
	}
	c.index = index
	return nil
}

// size is a flag that takes bytes as Kubernetes writes them.
type size int64

func (s *size) String() string { return resource.NewQuantity(int64(*s), resource.BinarySI).String() }
func (s *size) Type() string   { return "size" }

func (s *size) Set(text string) error {
	amount, err := resource.ParseQuantity(text)
	if err != nil || amount.Sign() <= 0 {
		return errors.New("write a size like 500Mi or 4Gi")
	}
	*s = size(amount.Value())
	return nil
}

func outputFlag(command *cobra.Command, formats ...string) *choice {
	format := &choice{words: formats}
	command.Flags().VarP(format, "output", "o", "the output format")
	return format
}
