package workspace

import (
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfagent/tfagent/internal/source/ociref"
	"github.com/tfagent/tfagent/internal/text/names"
)

// Source is a remote configuration, and the root module's place in it.
type Source struct {
	// A git repository. Set at most one of git, oci and http.
	Git *GitSource `yaml:"git"`
	// An artifact in an OCI registry.
	OCI *OCISource `yaml:"oci"`
	// A tar.gz or zip archive on a web server.
	HTTP *HTTPSource `yaml:"http"`
	// The root module's folder within the source or --dir. Modules at ../ within the source work.
	Path string `yaml:"path" default:"."`
	// How often `tfagent serve` looks for a new revision.
	PollInterval time.Duration `yaml:"pollInterval" default:"1m"`
	// Paths within the source that count as inputs, besides those that tfagent finds. * matches within a name, and ** any number of folders.
	Watch *[]string `yaml:"watch"`
	// Which commits start a run: those that change the workspace's inputs, or all.
	Trigger SourceTrigger `yaml:"trigger" default:"Inputs" enum:"Inputs,AnyCommit"`
	// Plans only revisions that one of some keys has signed.
	Verify *Verify `yaml:"verify"`
}

// Verify names the keys that may sign a source.
type Verify struct {
	// A Secret with SSH keys under `allowed_signers`, or armoured OpenPGP keys under names that end in `.asc`; for an artifact, keys under `cosign.pub`.
	SecretName string `yaml:"secretName" required:"true"`
}

// Watched returns Watch, which is a pointer so that a Source can be compared.
func (s Source) Watched() []string {
	if s.Watch == nil {
		return nil
	}
	return *s.Watch
}

// SourceTrigger says which commits start a run.
type SourceTrigger string

// The source triggers.
const (
	OnInputs    SourceTrigger = "Inputs"
	OnAnyCommit SourceTrigger = "AnyCommit"
)

// GitSource is one revision of a git repository.
type GitSource struct {
	// An https, http, ssh or file URL, or user@host:path.
	URL string `yaml:"url" required:"true"`
	// A branch, a tag or a full commit ID. HEAD is the repository's default branch.
	Ref string `yaml:"ref" default:"HEAD"`
	// A Secret with `username` and `password`, or `identity` and `known_hosts`, and optionally `ca.crt`.
	SecretName string `yaml:"secretName"`
}

// OCISource is an artifact in a registry, such as one of `flux push artifact` or `oras push`.
type OCISource struct {
	// host/repository:tag or host/repository@sha256:digest. Start it with http:// for a registry without TLS.
	Reference string `yaml:"reference" required:"true"`
	// A pull Secret, or one with `username` and `password`, and optionally `ca.crt`.
	SecretName string `yaml:"secretName"`
}

// HTTPSource is an archive on a web server.
type HTTPSource struct {
	// An https or http URL.
	URL string `yaml:"url" required:"true"`
	// The archive's SHA-256, in hex. Without it, the workspace follows whatever the URL serves.
	SHA256 string `yaml:"sha256"`
	// A Secret with `username` and `password`, or a bearer `token`, and optionally `ca.crt`.
	SecretName string `yaml:"secretName"`
}

func (c checker) source(s Source) {
	if !filepath.IsLocal(s.Path) || strings.Contains(s.Path, `\`) {
		c.Problem("source.path", "%q leaves the source: give a folder within it, relative to its top and with forward slashes", s.Path)
	}
	if s.PollInterval < time.Second {
		c.Problem("source.pollInterval", "must be at least 1s")
	}
	for i, pattern := range s.Watched() {
		c.watch(fmt.Sprintf("source.watch[%d]", i), pattern)
	}
	if s.Git != nil {
		c.git(*s.Git)
	}
	if s.Verify != nil {
		if c.objectName("source.verify.secretName", s.Verify.SecretName); s.Git == nil && s.OCI == nil {
			c.Problem("source.verify", "only git and OCI sources have signatures to check: remove it, or set source.git or source.oci")
		}
	}
	if s.OCI != nil {
		_, err := ociref.Parse(s.OCI.Reference)
		c.check("source.oci.reference", err)
		c.objectName("source.oci.secretName", s.OCI.SecretName)
	}
	if s.HTTP != nil {
		c.http(s.HTTP)
	}
	if s.Git != nil && s.OCI != nil || s.HTTP != nil && (s.Git != nil || s.OCI != nil) {
		c.Problem("source", "takes at most one of git, oci and http")
	}
}

func (c checker) watch(field, pattern string) {
	const mostAlternatives, longest = 4, 255
	switch {
	case strings.HasPrefix(pattern, "!"):
		c.Problem(field, "%q would leave paths out, and watch only adds to those that tfagent finds: remove it", pattern)
	case !filepath.IsLocal(pattern) || strings.Contains(pattern, `\`) || slices.Contains(strings.Split(pattern, "/"), ".."):
		c.Problem(field, "%q is not within the source: give a path from the source's top, not from the root module, with forward slashes and none in front", pattern)
	case !doublestar.ValidatePattern(pattern):
		c.Problem(field, "%q has a bracket that is not closed: write one like config/**/*.yaml", pattern)
	case len(pattern) > longest:
		c.Problem(field, "is longer than %d bytes: split it", longest)
	case strings.Count(pattern, "{") > mostAlternatives || strings.Count(pattern, "**") > mostAlternatives:
		c.Problem(field, "%q has more than %d of ** or of {: split it", pattern, mostAlternatives)
	}
}

// http also brings the checksum into one form, since tools print it in several.
func (c checker) http(archive *HTTPSource) {
	c.url("source.http.url", archive.URL, "https", "http")
	if archive.SHA256 != "" {
		archive.SHA256 = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(archive.SHA256)), "sha256:")
		if len(archive.SHA256) != 64 || strings.Trim(archive.SHA256, "0123456789abcdef") != "" {
			c.Problem("source.http.sha256", "is not 64 hex digits: give the first word that sha256sum prints for the archive")
		}
	}
	c.objectName("source.http.secretName", archive.SecretName)
}

var scpLike = regexp.MustCompile(`^(\w[\w.-]*@)?\w[\w.-]*:[^:]+$`)

func (c checker) git(git GitSource) {
	if strings.Contains(git.URL, "://") || !scpLike.MatchString(git.URL) && !path.IsAbs(git.URL) {
		c.url("source.git.url", git.URL, "https", "http", "ssh", "file")
	}
	c.check("source.git.ref", names.CheckGitRef(git.Ref))
	c.objectName("source.git.secretName", git.SecretName)
}

// url never repeats the text, which may hold a password.
func (c checker) url(field, text string, schemes ...string) {
	parsed, err := url.Parse(text)
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || strings.HasPrefix(parsed.Host, "-") {
		c.Problem(field, "is not a URL that starts with one of %s://", strings.Join(schemes, "://, "))
	} else if _, hasPassword := parsed.User.Password(); hasPassword {
		c.Problem(field, "holds a password, and a ConfigMap is not secret: move it to a Secret and set secretName")
	}
}
