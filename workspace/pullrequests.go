package workspace

import (
	"cmp"
	"regexp"

	"github.com/tfagent/tfagent/internal/source/repository"
)

// Forge is the kind of server that has a repository's pull requests.
type Forge string

// The forges. Parse turns Forgejo into Gitea, whose API it has.
const (
	GitHub Forge = "GitHub"
	GitLab Forge = "GitLab"
	Gitea  Forge = "Gitea"
)

// PullRequests say where a git source's pull requests are found, and under what name they are reported on.
type PullRequests struct {
	// Keeps this comment and commit status apart from those of other namespaces or clusters. The default is the namespace.
	Name string `yaml:"name"`
	// The kind of server. The default is known from the source's host, where it can be.
	Forge Forge `yaml:"forge" enum:"GitHub,GitLab,Gitea,Forgejo"`
	// The address of the forge's API. The default is the usual one on the source's host.
	APIURL string `yaml:"apiURL"`
	// A Secret with `token`, or a GitHub App's `appID` and `privateKey`, and optionally `ca.crt`. The default is the source's, whose `password` also serves as a token.
	SecretName string `yaml:"secretName"`
}

var reportName = regexp.MustCompile(`^[A-Za-z0-9]+([._-][A-Za-z0-9]+)*$`)

// pullRequests also fills in the forge.
func (c checker) pullRequests(s *Settings) {
	const longestName = 63
	pulls, git := s.PullRequests, s.Source.Git
	if pulls == nil {
		return
	}
	if git == nil {
		c.Problem("pullRequests", "needs a git source: set source.git, or remove it")
		return
	}
	if pulls.Forge == "Forgejo" {
		pulls.Forge = Gitea
	}
	found, isHosted := repository.Parse(git.URL)
	if pulls.Forge = cmp.Or(pulls.Forge, Forge(found.Forge())); !isHosted {
		c.Problem("pullRequests", "source.git.url names no repository on a forge: give one like https://host/owner/name.git")
	} else if pulls.Forge == "" {
		c.Problem("pullRequests", "the host %s does not tell which forge it is: set forge to GitHub, GitLab or Gitea", found.Host)
	}
	if pulls.Name != "" && (!reportName.MatchString(pulls.Name) || len(pulls.Name) > longestName) {
		c.Problem("pullRequests.name", "%.80q cannot name a commit status: use at most %d letters and digits, with single dashes, dots or underscores between them", pulls.Name, longestName)
	}
	if pulls.APIURL != "" {
		c.url("pullRequests.apiURL", pulls.APIURL, "https", "http")
	}
	if c.objectName("pullRequests.secretName", pulls.SecretName); pulls.SecretName == "" && git.SecretName == "" {
		c.Problem("pullRequests", "needs a credential to comment with: set secretName to a Secret with a token")
	}
}
