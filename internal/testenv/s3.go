package testenv

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"
)

// The one account and the one bucket of an S3 store.
const (
	S3AccessKey = "deploy"
	S3SecretKey = "canary-s3-secret"
	S3Bucket    = "states"
)

// StartS3 starts SeaweedFS for as long as the test lasts, and returns the URL of its S3 API.
func StartS3(t testing.TB) string {
	t.Helper()
	NeedsTools(t)
	ports := []string{"s3.port", "filer.port", "master.port", "volume.port", "s3.port.grpc", "filer.port.grpc", "master.port.grpc", "volume.port.grpc"}
	addresses, err := freeAddresses(len(ports))
	Must(t, err)
	command := exec.Command(Tool("bin", "weed"), "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-s3.port.iceberg=0",
		"-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-master.raftHashicorp", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock")
	for i, flag := range ports {
		_, port, _ := net.SplitHostPort(addresses[i])
		command.Args = append(command.Args, "-"+flag+"="+port)
	}
	command.Dir = t.TempDir()
	command.Env = append(os.Environ(), "TMPDIR="+command.Dir, "AWS_ACCESS_KEY_ID="+S3AccessKey, "AWS_SECRET_ACCESS_KEY="+S3SecretKey)
	if err := StartTied(command); err != nil {
		t.Fatalf("%v (`make tools` installs it)", err)
	}
	t.Cleanup(func() { kill(command) })
	s3, filer := "http://"+addresses[0], "http://"+addresses[1]
	// A bucket is a folder of the filer, which wants no signature.
	Await(t, "the bucket", func() bool { return answers(http.MethodPost, filer+"/buckets/"+S3Bucket+"/", http.StatusCreated) })
	Await(t, "the S3 API", func() bool { return answers(http.MethodGet, s3+"/"+S3Bucket, http.StatusForbidden) })
	return s3
}

func answers(method, url string, status int) bool {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == status
}

// AgeRecipient is a valid public key, for tests that decrypt nothing.
const AgeRecipient = "age1nzvzctrlgqq35mwm5c4skd7lksvv4vrymnnxjhug0uqjduc3a4fs3qr80y"
