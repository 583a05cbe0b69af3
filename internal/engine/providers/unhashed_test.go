package providers

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestALockFileLacksItsHashesForOneCommandOnly(t *testing.T) {
	const whole = "provider \"a/b/c\" {\n  version = \"1.0.0\"\n  hashes = [\n    \"h1:x\",\n  ]\n}\nprovider \"a/b/d\" {\n  hashes = [\"zh:y\"]\n  version = \"2.0.0\"\n}\n"
	root, failure := testenv.Files{LockFile: whole}.WriteTo(t, t.TempDir()), errors.New("the command failed")
	content := func() string {
		text, err := os.ReadFile(filepath.Join(root, LockFile))
		testenv.Must(t, err)
		return string(text)
	}
	err := Unhashed(root, filepath.Join(t.TempDir(), "aside"), func() error {
		testenv.Equal(t, "the lock file meanwhile", content(), "provider \"a/b/c\" {\n  version = \"1.0.0\"\n  \n}\nprovider \"a/b/d\" {\n  \n  version = \"2.0.0\"\n}\n")
		return failure
	})
	testenv.Equal(t, "that the error is passed on", errors.Is(err, failure), true)
	testenv.Equal(t, "the lock file afterwards", content(), whole)
}
