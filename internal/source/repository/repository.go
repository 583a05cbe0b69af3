// Package repository finds a forge's repository in the URL of a git source.
package repository

import (
	"net/url"
	"strings"
)

// Repository is the same for each URL by which it can be fetched.
type Repository struct {
	// Host has no port, since ssh and https differ in that. Path is like owner/name.
	Host, Path string
	// Origin is where the forge's web pages probably are.
	Origin string
}

// Parse takes an https, http or ssh URL, or user@host:path. It reports false for any other, or one with no owner.
func Parse(text string) (Repository, bool) {
	if host, path, isSCP := strings.Cut(text, ":"); isSCP && !strings.Contains(text, "://") {
		text = "ssh://" + host + "/" + path
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" {
		return Repository{}, false
	}
	r := Repository{Host: strings.ToLower(parsed.Hostname()), Path: strings.TrimSuffix(strings.Trim(parsed.Path, "/"), ".git")}
	if r.Origin = parsed.Scheme + "://" + parsed.Host; parsed.Scheme == "ssh" {
		r.Host = strings.TrimPrefix(strings.TrimPrefix(r.Host, "altssh."), "ssh.") // the hosted forges' names for ssh on port 443
		r.Origin = "https://" + r.Host
	}
	return r, strings.Contains(r.Path, "/")
}

func (r Repository) String() string { return r.Host + "/" + r.Path }

// Forge is GitHub, GitLab or Gitea if the host's name tells, and else empty.
func (r Repository) Forge() string {
	switch first, _, _ := strings.Cut(r.Host, "."); {
	case first == "github" || strings.HasSuffix(r.Host, ".ghe.com"):
		return "GitHub"
	case first == "gitlab":
		return "GitLab"
	case first == "gitea" || first == "forgejo" || r.Host == "codeberg.org":
		return "Gitea"
	}
	return ""
}
