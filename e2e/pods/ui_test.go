//go:build pods

package pods

import (
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestThePagesPodHasNoTokenAndPassesOnTheViewers(t *testing.T) {
	s := newSpace(t)
	s.install("ui")
	s.install("people")
	s.kubectl("create", "serviceaccount", "viewer")
	s.kubectl("set", "subject", "rolebinding", "tfagent-viewer", "--serviceaccount="+s.namespace+":viewer")
	s.kubectl("rollout", "status", "deployment/tfagent-ui", "--timeout="+patience.String())
	const get = `read -r token; ls /var/run/secrets 2> /dev/null; exec 3<> /dev/tcp/127.0.0.1/8080
		printf 'GET / HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n' "$token" >&3; cat <&3`
	page, err := s.try(strings.TrimSpace(s.kubectl("create", "token", "viewer"))+"\n", "exec", "--stdin", "deployment/tfagent-ui", "--", "bash", "-c", get)
	testenv.Must(t, err)
	testenv.Contains(t, page, "200 OK", s.namespace+":viewer", "No workspaces yet")
	testenv.Lacks(t, page, "kubernetes.io")
}
