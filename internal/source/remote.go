package source

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/system/stall"
	"github.com/tfagent/tfagent/workspace"
)

// Remote is a source that lives on a server. A call fails once the server has sent nothing for 30 s.
type Remote interface {
	// Resolve returns the revision that the settings name at this moment.
	Resolve(ctx context.Context) (string, error)
	// Use calls read with the files of a revision, fetching them unless they are cached. It may call read
	// again, if that has returned an error of the Folder's.
	Use(ctx context.Context, revision string, read func(Folder) error) error
	// Env is what the engine needs in its environment to fetch modules with the same credential.
	Env() []string
}

// Options are what a Remote needs besides its settings.
type Options struct {
	CacheDir string
	// PrivateDir receives credentials that must be files.
	PrivateDir string
	// Secret is the data of the Secret that the settings name.
	Secret map[string][]byte
	// Signers is the data of source.verify's Secret, or nil if any revision will do.
	Signers map[string][]byte
	// Env is the environment of programs that are started. It also names proxies and CAs.
	Env []string
	// silence is how long a server may send nothing. Only tests set it.
	silence time.Duration
}

// Open returns the remote source in settings, or nil if there is none.
func Open(settings workspace.Source, options Options) (Remote, error) {
	options.silence = cmp.Or(options.silence, stall.Limit)
	switch {
	case settings.Verify != nil && options.Signers == nil:
		return nil, errors.New("source.verify is set, and its keys have not been read")
	case settings.Git != nil:
		return openGit(*settings.Git, options)
	case settings.OCI != nil:
		return openOCI(*settings.OCI, settings.Path, options)
	case settings.HTTP != nil:
		return openHTTP(*settings.HTTP, settings.Path, options)
	}
	return nil, nil
}

// SecretName is the Secret that a source's credential is in, if any.
func SecretName(settings workspace.Source) string {
	switch {
	case settings.Git != nil:
		return settings.Git.SecretName
	case settings.OCI != nil:
		return settings.OCI.SecretName
	case settings.HTTP != nil:
		return settings.HTTP.SecretName
	}
	return ""
}

// IsRemote reports whether the settings name a source on a server.
func IsRemote(settings workspace.Source) bool {
	return settings.Git != nil || settings.OCI != nil || settings.HTTP != nil
}

// text is a key of the Secret, less what editors and shells add: a byte-order mark, CRs and outer space.
func (o Options) text(key string) string { return cleanText(o.Secret[key]) }

func cleanText(data []byte) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.ReplaceAll(string(data), "\r\n", "\n"), "\ufeff"))
}

// lacks reports a Secret that has none of these keys.
func (o Options) lacks(keys ...string) bool {
	return o.Secret != nil && !slices.ContainsFunc(keys, func(key string) bool { return o.text(key) != "" })
}
