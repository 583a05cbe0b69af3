package testenv

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Gitea is a real forge. Its administrator is named owner.
type Gitea struct {
	t   testing.TB
	URL string
}

// GiteaPassword is every account's.
const GiteaPassword = "canary-gitea-password"

const giteaSettings = `I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = http://127.0.0.1:%[1]s/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
`

// StartGitea starts one for as long as the test lasts.
func StartGitea(t testing.TB) *Gitea {
	t.Helper()
	NeedsTools(t)
	addresses, err := freeAddresses(1)
	Must(t, err)
	_, port, _ := net.SplitHostPort(addresses[0])
	dir, err := os.MkdirTemp("", "gitea") // not the test's, whose removal fails while a hook still writes there
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	Files{"custom/conf/app.ini": fmt.Sprintf(giteaSettings, port)}.WriteTo(t, dir)
	gitea := func(arguments ...string) *exec.Cmd {
		command := exec.Command(Tool("bin", "gitea"), arguments...)
		command.Dir, command.Env = dir, append(os.Environ(), "GITEA_WORK_DIR="+dir, "HOME="+dir)
		return command
	}
	for _, arguments := range [][]string{
		{"migrate"}, {"admin", "user", "create", "--admin", "--username=owner", "--password=" + GiteaPassword, "--email=owner@example.com", "--must-change-password=false"},
	} {
		if output, err := gitea(arguments...).CombinedOutput(); err != nil {
			t.Fatalf("gitea %s: %v (`make tools` installs it)\n%s", arguments[0], err, output)
		}
	}
	server := gitea("web")
	Must(t, StartTied(server))
	t.Cleanup(func() { kill(server) })
	g := &Gitea{t, "http://" + addresses[0]}
	Await(t, "Gitea", func() bool { return answers(http.MethodGet, g.URL+"/api/healthz", http.StatusOK) })
	return g
}

// In returns the same server for another test.
func (g *Gitea) In(t testing.TB) *Gitea { return &Gitea{t, g.URL} }

// Try calls the API as a user, and returns the status and the body of the reply.
func (g *Gitea) Try(user, method, path, body string) (int, []byte) {
	g.t.Helper()
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.URL+"/api/v1/"+path, strings.NewReader(body))
	Must(g.t, err)
	request.SetBasicAuth(user, GiteaPassword)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	Must(g.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	Must(g.t, err)
	return response.StatusCode, reply
}

// Call is Try for a call that must succeed.
func (g *Gitea) Call(user, method, path, body string) []byte {
	g.t.Helper()
	status, reply := g.Try(user, method, path, body)
	if status >= http.StatusMultipleChoices {
		g.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

// AddUser makes an account, and returns a token of its.
func (g *Gitea) AddUser(name string) string {
	g.t.Helper()
	g.Call("owner", http.MethodPost, "admin/users", fmt.Sprintf(`{"username": %q, "email": "%[1]s@example.com", "password": %q, "must_change_password": false}`, name, GiteaPassword))
	var token struct{ SHA1 string }
	Must(g.t, json.Unmarshal(g.Call(name, http.MethodPost, "users/"+name+"/tokens", `{"name": "test", "scopes": ["write:repository", "write:issue", "read:user"]}`), &token))
	return token.SHA1
}

// Remote is the URL at which a user pushes to a repository.
func (g *Gitea) Remote(user, repository string) string {
	return strings.Replace(g.URL, "//", "//"+user+":"+GiteaPassword+"@", 1) + "/" + repository + ".git"
}
