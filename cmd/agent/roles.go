package main

import (
	"bytes"

	"github.com/spf13/cobra"

	"github.com/tfagent/tfagent/internal/admin/scaffold"
	"github.com/tfagent/tfagent/internal/client"
)

func newRoles(o *options) *cobra.Command {
	var previews bool
	command := &cobra.Command{
		Use: "roles [NAME...]", Short: "Print viewer and approver Roles that can read those workspaces' plans and logs",
		Long: `Print the Roles tfagent-viewer and tfagent-approver, with the right to read the redacted plans, logs and
audit trails of the named workspaces, or of all that the namespace has now. Applying them replaces the
workspaces that they named before.

With --previews it prints instead each workspace's job.previewServiceAccountName, with Roles by which it
reads that workspace's state and nothing else.`,
		Example: "  tfagent roles | kubectl apply --server-side --force-conflicts -f -",
		RunE: func(command *cobra.Command, workspaces []string) error {
			if len(workspaces) == 0 {
				c, err := o.client()
				if err != nil {
					return err
				}
				statuses, err := c.Statuses(command.Context(), client.Selection{})
				if err != nil {
					return err
				}
				for _, status := range statuses {
					workspaces = append(workspaces, status.Name)
				}
			}
			if previews {
				return o.printPreviewRoles(command, workspaces)
			}
			manifest, err := scaffold.Roles(o.agent.Namespace, workspaces)
			if err != nil {
				return &exit{exitInvalid, err}
			}
			_, err = command.OutOrStdout().Write(manifest)
			return err
		},
	}
	command.Flags().BoolVar(&previews, "previews", false, "print the service accounts and Roles of previews in Jobs")
	return command
}

func (o *options) printPreviewRoles(command *cobra.Command, workspaces []string) error {
	c, err := o.client()
	if err != nil {
		return err
	}
	var manifests [][]byte
	for _, name := range workspaces {
		account, err := c.PreviewAccount(command.Context(), name)
		if err != nil {
			return err
		} else if account.Name == "" {
			continue
		}
		manifest, err := scaffold.PreviewRoles(account.Workspace, account.Name, account.State)
		if err != nil {
			return err
		}
		manifests = append(manifests, manifest)
	}
	if len(manifests) == 0 {
		return usage("no such workspace has job.previewServiceAccountName: set that to a name of its own first")
	}
	_, err = command.OutOrStdout().Write(bytes.Join(manifests, []byte("---\n")))
	return err
}
