package source

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tfagent/tfagent/internal/proc"
	"github.com/tfagent/tfagent/workspace"
)

// gitSetup builds the environment in which git, ours or the engine's, uses the source's credential.
// Credentials go into private files, never into a URL or an argument.
type gitSetup struct {
	Options
	env      []string
	settings int
	err      error
}

func gitEnv(source workspace.GitSource, options Options) ([]string, error) {
	if err := os.MkdirAll(options.PrivateDir, 0o700); err != nil {
		return nil, err
	}
	s := &gitSetup{Options: options, env: []string{"GIT_TERMINAL_PROMPT=0"}}
	s.settings, _ = strconv.Atoi(proc.Lookup(options.Env, "GIT_CONFIG_COUNT"))
	known := []string{"password", "identity", "ssh-privatekey", "known_hosts", "ca.crt"}
	if options.Secret != nil && !slices.ContainsFunc(known, func(key string) bool { return len(s.Secret[key]) > 0 }) {
		return nil, fmt.Errorf("the Secret %s has no key that git can use: give it username and password, or identity and known_hosts",
			source.SecretName)
	}
	if server, err := url.Parse(source.URL); err == nil && strings.HasPrefix(server.Scheme, "http") {
		s.http(server)
	} else if err == nil && server.Host == "" && filepath.IsAbs(server.Path) {
		s.set("protocol.file.allow", "always") // a local repository may have local submodules
	}
	s.ssh()
	return append(s.env, "GIT_CONFIG_COUNT="+strconv.Itoa(s.settings)), s.err
}

func (s *gitSetup) set(key, value string) {
	s.env = append(s.env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", s.settings, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", s.settings, value))
	s.settings++
}

// file writes text as ssh insists on it: private, with Unix line ends and a final one.
func (s *gitSetup) file(name string, text []byte) string {
	path := filepath.Join(s.PrivateDir, name)
	text = bytes.TrimPrefix(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\ufeff"))
	s.err = errors.Join(s.err, os.WriteFile(path, append(bytes.TrimSpace(text), '\n'), 0o600))
	return path
}

func (s *gitSetup) text(key string) string { return strings.TrimSpace(string(s.Secret[key])) }

// http gives the password to the source's own server and to no other.
func (s *gitSetup) http(server *url.URL) {
	origin := url.URL{Scheme: server.Scheme, Host: server.Host}
	if ca := s.Secret["ca.crt"]; len(ca) > 0 {
		s.set("http."+origin.String()+".sslCAInfo", s.file("ca.crt", ca))
	}
	if password := s.text("password"); password != "" {
		scope := "credential." + origin.String() + ".helper"
		origin.User = url.UserPassword(cmp.Or(s.text("username"), server.User.Username(), "git"), password)
		s.set(scope, "") // no helper of the user's gets to store it
		s.set(scope, "store --file="+shellQuote(s.file("credentials", []byte(origin.String()))))
	}
}

func (s *gitSetup) ssh() {
	command := cmp.Or(proc.Lookup(s.Env, "GIT_SSH_COMMAND"), "ssh") + " -o BatchMode=yes -o StrictHostKeyChecking=yes"
	option := func(name, path string) { command += " -o " + shellQuote(name+"="+strconv.Quote(path)) }
	if key := cmp.Or(s.text("identity"), s.text("ssh-privatekey")); key != "" {
		command += " -F /dev/null -o IdentitiesOnly=yes"
		option("IdentityFile", s.file("identity", []byte(key)))
	}
	if hosts := s.Secret["known_hosts"]; len(hosts) > 0 {
		option("UserKnownHostsFile", s.file("known_hosts", hosts))
	}
	s.env = append(s.env, "GIT_SSH_COMMAND="+command)
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
