package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tfagent/tfagent/internal/admin/scaffold"
	"github.com/tfagent/tfagent/workspace"
)

func newInit(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "init [NAME]",
		Short: "Print a workspace and its manifests for a folder of Terraform files",
		Long: `Print a workspace and its manifests for a folder of Terraform files. It needs no cluster and writes no file.
Run it again after each edit. With --mode fleet it prints the workspace alone, labelled for a server that is there.

With --discover it takes no NAME, and prints such a workspace for each root module of the repository that --dir is a clone of.
A workspace.yaml beside a root module gives its other settings.`,
		Example: `  tfagent init network --dir ./infra --image registry.example.com/tfagent:v1 | kubectl apply -f -
  tfagent init network --schedule '0 3 * * *' --apply-policy Automatic > ../network.yaml
  tfagent init --discover --dir . --git-url https://git.example.com/infra.git | kubectl apply -f -`,
	}
	var request scaffold.Request
	mode := &choice{words: []string{string(scaffold.CronJob), string(scaffold.Sidecar), string(scaffold.Deployment), string(scaffold.Fleet)}}
	flags := command.Flags()
	flags.StringVar(&request.Dir, "dir", ".", "the folder with the configuration and workspace.yaml")
	flags.Var(mode, "mode", "what runs the workspace")
	flags.StringVar(&request.Schedule, "schedule", "", "a cron expression (default: workspace.yaml's, else every 15 minutes for a CronJob)")
	flags.StringVar(&request.Image, "image", "", "tfagent's image (default: tfagent:dev)")
	flags.StringVar(&request.ApplyPolicy, "apply-policy", "", "Manual, Automatic or Never (default: workspace.yaml's, else Manual)")
	var discovery scaffold.Discovery
	repository := &discovery.Repository
	discover := flags.Bool("discover", false, "make a workspace of each root module and Terragrunt unit at and below --dir")
	flags.StringVar(&repository.URL, "git-url", "", "with --discover: the repository's URL, as the server reaches it")
	flags.StringVar(&repository.Ref, "git-ref", "", "with --discover: a branch, a tag or a commit (default: the repository's default branch)")
	flags.StringVar(&repository.SecretName, "git-secret", "", "with --discover: the Secret with the repository's credential")
	flags.StringArrayVar(&discovery.Exclude, "exclude", nil, "with --discover: a pattern of folders to leave out, from the top of the repository")
	command.Args = withEnv(func(command *cobra.Command, arguments []string) error {
		switch {
		case !*discover && (*repository != workspace.GitSource{} || len(discovery.Exclude) > 0):
			return errors.New("--git-url, --git-ref, --git-secret and --exclude go with --discover: for one workspace, set source in workspace.yaml")
		case !*discover && len(arguments) == 0:
			return errors.New("NAME is missing")
		case *discover && len(arguments) > 0:
			return fmt.Errorf("unexpected argument %q: --discover names each workspace after its folder", arguments[0])
		case *discover && repository.URL == "":
			return errors.New("--discover needs --git-url")
		case *discover && (request.Image != "" || flags.Changed("mode") && mode.String() != string(scaffold.Fleet)):
			return errors.New("--discover makes workspaces for the server of a fleet, so it takes no --image and no other --mode")
		}
		return takes(command, arguments)
	})
	command.RunE = func(command *cobra.Command, arguments []string) (err error) {
		request.Namespace = o.agent.Namespace
		var result scaffold.Result
		if *discover {
			result, err = scaffold.Discover(command.Context(), request, discovery)
		} else {
			request.Name, request.Mode = arguments[0], scaffold.Mode(mode.String())
			request.Output, _ = os.Stdout.Stat() // without it, no file is left out
			result, err = scaffold.Render(request)
		}
		if err != nil {
			return &exit{exitInvalid, err}
		}
		for _, note := range result.Notes {
			command.PrintErrln(note)
		}
		_, err = command.OutOrStdout().Write(result.YAML)
		return err
	}
	return command
}
