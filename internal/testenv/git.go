package testenv

import (
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Repository is a git repository with a work tree.
type Repository struct {
	t   testing.TB
	Dir string
}

// NewRepository makes a repository whose branch is main.
func NewRepository(t testing.TB, dir string) Repository {
	t.Helper()
	Must(t, os.MkdirAll(dir, 0o755))
	r := Repository{t, dir}
	r.Git("init", "--quiet", "--initial-branch=main")
	return r
}

// Git runs git in the repository, and returns what it printed.
func (r Repository) Git(arguments ...string) string {
	r.t.Helper()
	settings := []string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"}
	command := exec.Command("git", append(settings, arguments...)...)
	command.Dir, command.Env = r.Dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	output, err := command.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %v: %v\n%s", arguments, err, output)
	}
	return strings.TrimSpace(string(output))
}

// Commit writes files, commits everything and returns the commit's ID.
func (r Repository) Commit(files Files) string {
	r.t.Helper()
	files.WriteTo(r.t, r.Dir)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message=change")
	return r.Git("rev-parse", "HEAD")
}

// Branch makes a branch one commit on top of main. HEAD stays where it is, since a workspace may be following it.
func (r Repository) Branch(name string, files Files) string {
	r.t.Helper()
	aside := Repository{r.t, r.t.TempDir()}
	r.Git("worktree", "add", "--quiet", "-B", name, aside.Dir, "main")
	defer r.Git("worktree", "remove", aside.Dir)
	return aside.Commit(files)
}

// GitServer serves the repositories in a folder to whoever has its credential.
type GitServer struct {
	// URL is followed by /<repository>.
	URL string
	// Secret is the credential, as the data of a Secret.
	Secret map[string]string
	// Sent counts the bytes of the https server's replies.
	Sent atomic.Int64
}

// ServeGitHTTPS serves root through git's own http-backend, with a private CA.
func ServeGitHTTPS(t testing.TB, root, password string) *GitServer {
	t.Helper()
	return serveGit(t, ServeHTTPS, root, password)
}

// ServeGitHTTP does the same without TLS.
func ServeGitHTTP(t testing.TB, root, password string) *GitServer {
	t.Helper()
	return serveGit(t, ServeHTTP, root, password)
}

func serveGit(t testing.TB, serve func(testing.TB, http.HandlerFunc) string, root, password string) *GitServer {
	git, err := exec.LookPath("git")
	Must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard}
	served := &GitServer{Secret: map[string]string{"username": "deploy", "password": password, "ca.crt": PrivateCA()}}
	served.URL = serve(t, func(response http.ResponseWriter, request *http.Request) {
		if user, given, _ := request.BasicAuth(); user != "deploy" || given != password {
			response.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			response.WriteHeader(http.StatusUnauthorized)
			return
		}
		if strings.Contains(request.URL.Path, lfsPath) {
			serveLFS(countingWriter{response, &served.Sent}, request, root)
			return
		}
		backend.ServeHTTP(countingWriter{response, &served.Sent}, request)
	})
	return served
}

// CertificateOf returns a TLS server's certificate in PEM form.
func CertificateOf(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func newKey(t testing.TB) (ssh.Signer, string) {
	_, private, err := ed25519.GenerateKey(nil)
	Must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	Must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	Must(t, err)
	return signer, string(pem.EncodeToMemory(block))
}

// ServeGitSSH serves root through git's own upload-pack, to one key.
func ServeGitSSH(t testing.TB, root string) *GitServer {
	t.Helper()
	host, _ := newKey(t)
	user, identity := newKey(t)
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if string(key.Marshal()) != string(user.PublicKey().Marshal()) {
			return nil, os.ErrPermission
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(host)
	lfs := ServeGitHTTPS(t, root, lfsPassword)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go serveSSH(connection, config, root, lfs.URL)
		}
	}()
	address := listener.Addr().String()
	return &GitServer{URL: "ssh://git@" + address, Secret: map[string]string{
		"identity": identity, "known_hosts": knownhosts.Line([]string{address}, host.PublicKey()),
	}}
}

func serveSSH(connection net.Conn, config *ssh.ServerConfig, root, lfsURL string) {
	defer connection.Close()
	_, channels, requests, err := ssh.NewServerConn(connection, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for opened := range channels {
		if channel, requests, err := opened.Accept(); err == nil {
			go uploadPack(channel, requests, root, lfsURL)
		}
	}
}

func uploadPack(channel ssh.Channel, requests <-chan *ssh.Request, root, lfsURL string) {
	defer channel.Close()
	var env []string
	for request := range requests {
		var variable struct{ Name, Value string }
		var asked struct{ Command string }
		_ = request.Reply(true, nil)
		if request.Type == "env" && ssh.Unmarshal(request.Payload, &variable) == nil && variable.Name == "GIT_PROTOCOL" {
			env = append(env, variable.Name+"="+variable.Value)
		}
		if request.Type != "exec" || ssh.Unmarshal(request.Payload, &asked) != nil {
			continue
		}
		if strings.HasPrefix(asked.Command, "git-lfs-") {
			answerLFS(channel, asked.Command, lfsURL)
			return
		}
		repository := strings.Trim(strings.TrimPrefix(asked.Command, "git-upload-pack "), "'")
		command := exec.Command("git", "upload-pack", filepath.Join(root, filepath.Clean("/"+repository)))
		command.Env, command.Stdout, command.Stderr = append(os.Environ(), env...), channel, channel.Stderr()
		input, _ := command.StdinPipe()
		go func() {
			_, _ = io.Copy(input, channel)
			_ = input.Close()
		}()
		_ = command.Run()
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(command.ProcessState.ExitCode())}))
		return
	}
}
