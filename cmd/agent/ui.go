package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/web"
)

// uiFlags are those of `tfagent ui`.
type uiFlags struct {
	listen, apiCA     string
	namespaces        []string
	all, viewerTokens bool
}

func newUI(o *options) *cobra.Command {
	var u uiFlags
	command := &cobra.Command{
		Use: "ui", Short: "Serve a web page on which to read the fleet and approve plans", Args: takes,
		Long: `Serve the web page, and print its address. It acts with your kubeconfig's rights, so it listens on loopback only
and needs the token in that address. With --viewer-tokens it has no rights, and passes on each viewer's own token.`,
		Example: "  tfagent ui\n  tfagent ui --namespaces staging,production",
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := o.uiOptions(u)
			if err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(command.Context(), "tcp", u.listen)
			if err != nil {
				return usage("--listen takes a free address like 127.0.0.1:8080: %w", err)
			}
			defer listener.Close()
			address := "http://" + listener.Addr().String() + "/"
			if !u.viewerTokens {
				if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
					return usage("--listen %s would lend your rights to the network: give a loopback address, or add --viewer-tokens", u.listen)
				}
				options.Key = rand.Text()
				address += "?token=" + options.Key
			}
			_, _ = fmt.Fprintln(command.OutOrStdout(), address)
			return web.Serve(command.Context(), listener, options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&u.listen, "listen", "127.0.0.1:0", "the address to listen on; port 0 takes a free one")
	flags.StringSliceVar(&u.namespaces, "namespaces", nil, "the namespaces to show (default: that of --namespace)")
	flags.BoolVarP(&u.all, "all-namespaces", "A", false, "show every namespace, which takes the right to list ConfigMaps across the cluster")
	flags.BoolVar(&u.viewerTokens, "viewer-tokens", false, "use each viewer's bearer token, from a proxy or a login form, and no credential of its own")
	flags.StringVar(&u.apiCA, "api-ca", "", "a file with the CA of the pod's API server, for --viewer-tokens in a pod with no service account token")
	return command
}

func (o *options) uiOptions(u uiFlags) (options web.Options, err error) {
	config, namespace := &rest.Config{}, o.agent.Namespace
	switch host := os.Getenv("KUBERNETES_SERVICE_HOST"); {
	case u.all && len(u.namespaces) > 0:
		return options, usage("give --namespaces or --all-namespaces, not both")
	case u.apiCA == "":
		config, namespace, err = o.cluster()
	case !u.viewerTokens || host == "":
		return options, usage("--api-ca is for --viewer-tokens in a pod: elsewhere the kubeconfig names the cluster")
	default:
		config.Host, config.CAFile = "https://"+net.JoinHostPort(host, cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443")), u.apiCA
	}
	if err != nil {
		return options, err
	}
	if len(u.namespaces) == 0 && !u.all {
		u.namespaces = []string{cmp.Or(namespace, "default")}
	}
	for _, each := range u.namespaces {
		if err := names.CheckObject(strings.TrimSpace(each)); err != nil {
			return options, usage("--namespaces: %w", err)
		}
		options.Namespaces = append(options.Namespaces, strings.TrimSpace(each))
	}
	options.Namespaces = slices.Compact(slices.Sorted(slices.Values(options.Namespaces)))
	if u.viewerTokens {
		options.Client, err = client.ForViewers(config)
	} else {
		options.Client, err = client.New(config, "")
	}
	return options, err
}
