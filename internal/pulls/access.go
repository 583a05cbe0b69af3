package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/source/repository"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/workspace"
)

// Access is how a workspace reaches its repository and its forge.
type Access struct {
	Spec  pipeline.Spec
	Forge forge.Options
}

// ReadAccess reads the forge's Secret. A run never does, so nothing of it reaches an engine or stops a run.
func ReadAccess(ctx context.Context, client *kube.Client, namespace string, spec pipeline.Spec) (Access, error) {
	settings, git := *spec.Settings.PullRequests, spec.Settings.Source.Git
	options := forge.Options{Settings: settings, SecretName: cmp.Or(settings.SecretName, git.SecretName)}
	options.Repository, _ = repository.Parse(git.URL) // the settings are valid
	secret, err := client.Secrets(namespace).Find(ctx, options.SecretName)
	if err == nil && secret == nil {
		err = fmt.Errorf("pullRequests needs the Secret %s, which does not exist: create it in the workspace's namespace", options.SecretName)
	}
	options.Secret = observe.SecretData(secret)
	return Access{spec, options}, err
}

// Open returns the forge, through the source's proxies and with its CA unless the forge's Secret has one.
func (a Access) Open() (_ forge.Forge, err error) {
	trusted := a.Spec.Values.SourceSecret
	if _, hasOwn := a.Forge.Secret["ca.crt"]; hasOwn {
		trusted = a.Forge.Secret
	}
	if a.Forge.Client, err = source.NewClient(source.Options{Secret: trusted, Env: a.Spec.Env()}); err != nil {
		return nil, err
	}
	return forge.Open(a.Forge)
}

// key changes when the forge must be opened anew.
func (a Access) key() string {
	settings := a.Forge.Settings
	sum := digest.New().Text(string(settings.Forge), settings.APIURL, a.Forge.Repository.Origin, a.Forge.SecretName).Bytes(a.Spec.Values.SourceSecret["ca.crt"])
	for _, key := range slices.Sorted(maps.Keys(a.Forge.Secret)) {
		sum.Text(key).Bytes(a.Forge.Secret[key])
	}
	return sum.Text(a.Spec.Values.Env...).String()
}

// Redact makes an error fit for a status or a comment.
func (a Access) Redact(err error) string {
	redactor := &redact.Redactor{}
	if a.Spec.Settings != nil {
		redactor.Add(a.Spec.Secrets()...)
	}
	for _, key := range []string{"token", "password", "privateKey"} {
		redactor.Add(string(a.Forge.Secret[key]))
	}
	message := err.Error()
	if call, failed := errors.AsType[*url.Error](err); failed { // the request's URL adds only noise
		cause := call.Err.Error()
		if _, answered := errors.AsType[*forge.Error](err); !answered {
			cause = "the forge cannot be reached: " + cause + ": check pullRequests.apiURL, the proxy, and ca.crt in its Secret"
		}
		message = strings.Replace(message, call.Error(), cause, 1)
	}
	return explain.Tidy(lifecycle.Outcome{Message: message}, redactor).Message
}

// LeaseName is that of the Lease whose holder follows a workspace's pull requests.
func LeaseName(namespace string, settings *workspace.Settings) string {
	return "tfagent-" + ownerOf(namespace, settings)
}

// ownerOf is the same for the workspaces that share a comment. No workspace has such a name, because of the dot.
func ownerOf(namespace string, settings *workspace.Settings) string {
	found, _ := repository.Parse(settings.Source.Git.URL) // the settings are valid
	return fmt.Sprintf("pulls.%.16s", digest.Text(strings.ToLower(found.String()), cmp.Or(settings.PullRequests.Name, namespace)))
}
