package workdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfagent/tfagent/internal/atomicfile"
)

// LockFile is the engine's dependency lock file.
const LockFile = ".terraform.lock.hcl"

// WithProviders calls initialise with the providers that earlier runs installed in place. If the
// source has no lock file it also gets the last one, so that versions do not move from run to run,
// until a changed constraint rules that one out.
func (d *Dir) WithProviders(root, program string, initialise func() error) error {
	kept := d.join("providers", program)
	data := filepath.Join(d.Tree(), root, ".terraform")
	if err := errors.Join(os.MkdirAll(filepath.Join(kept, "providers"), 0o755), os.MkdirAll(data, 0o755)); err != nil {
		return err
	}
	link := filepath.Join(data, "providers")
	if err := errors.Join(os.RemoveAll(link), os.Symlink(filepath.Join(kept, "providers"), link)); err != nil {
		return err
	}
	lock, keptLock := filepath.Join(d.Tree(), root, LockFile), filepath.Join(kept, LockFile)
	if info, err := os.Stat(lock); err == nil && info.ModTime().Equal(pristine) {
		return initialise()
	}
	borrowed := copyFile(keptLock, lock) == nil
	err := initialise()
	if err != nil && borrowed && strings.Contains(err.Error(), "locked provider") {
		if err = os.Remove(lock); err == nil {
			err = initialise()
		}
	}
	if err != nil {
		return err
	}
	if err := copyFile(lock, keptLock); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return atomicfile.Write(to, data, 0o644)
}
