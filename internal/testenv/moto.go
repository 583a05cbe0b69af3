package testenv

import (
	"net"
	"net/http"
	"os/exec"
	"testing"
)

// StartMoto starts a mock of AWS for as long as the test lasts, and returns its URL.
func StartMoto(t testing.TB) string {
	t.Helper()
	addresses, err := freeAddresses(1)
	Must(t, err)
	host, port, _ := net.SplitHostPort(addresses[0])
	command := exec.Command(Tool("bin", "moto_server"), "-H", host, "-p", port)
	if err := StartTied(command); err != nil {
		t.Fatalf("%v (`hack/tools.sh bench` installs it)", err)
	}
	t.Cleanup(func() { kill(command) })
	url := "http://" + addresses[0]
	Await(t, "moto", func() bool { return answers(http.MethodGet, url+"/moto-api/", http.StatusOK) })
	return url
}
