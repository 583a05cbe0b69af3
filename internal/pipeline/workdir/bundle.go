package workdir

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/gz"
)

// maxBundleSize is the most, gzipped, that one saved plan may take in Secrets.
const maxBundleSize = 64 << 20

// ErrBundleTooLarge reports a bundle past that size.
var ErrBundleTooLarge = fmt.Errorf("the plan and its files take more than %d MiB, too much to keep for approval: "+
	"move large files out of the root module", maxBundleSize>>20)

// A bundle is a gzipped tar of tree/..., of some files of private/, and of beside/... for what planning wrote next to the tree.
const (
	treePrefix    = "tree/"
	privatePrefix = "private/"
	besidePrefix  = "beside/"
	// generatedPrefix stands for Bundle.Generated.
	generatedPrefix = "generated/"
)

// Bundle says what goes into a saved plan.
type Bundle struct {
	// Root is the root module.
	Root string
	// Generated, if set, is the folder in which Terragrunt has made the root module. Its name differs from pod to pod.
	Generated string
	// Whole are the folders to keep entire. Elsewhere only what was written after Rebuild is kept,
	// and the source must supply the rest.
	Whole []string
	// Private are the paths of files in Private, such as the plan itself.
	Private []string
}

func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// leftOut reports what a bundle must not hold: state, and what init sets up again.
func (b Bundle) leftOut(name string) bool {
	data := path.Join(b.Root, ".terraform")
	if path.Dir(name) == data {
		return slices.Contains(setUpByInit, path.Base(name))
	}
	// Terragrunt's own notes hold absolute paths, and its other folders are those of dependencies.
	if b.Generated != "" && strings.HasPrefix(path.Base(name), ".terragrunt-") && !within(b.Generated, name) {
		return true
	}
	return path.Base(name) == ".git" || path.Dir(name) == b.Root && slices.Contains(stateFiles, path.Base(name))
}

// Pack returns the bundle.
func (d *Dir) Pack(bundle Bundle) (gz.Chunks, error) {
	var chunks gz.Chunks
	zipped := gz.NewWriter(&chunks)
	archive := tar.NewWriter(zipped)
	checkSize := func() error {
		if chunks.Size() > maxBundleSize {
			return ErrBundleTooLarge
		}
		return nil
	}
	add := func(name, file string) error { return cmp.Or(addFile(archive, name, file), checkSize()) }
	err := fs.WalkDir(os.DirFS(d.Tree()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && bundle.leftOut(name) {
			return cmp.Or(err, fs.SkipDir)
		}
		info, err := entry.Info()
		if err != nil || bundle.leftOut(name) || entry.IsDir() && !isEmpty(filepath.Join(d.Tree(), name)) {
			return err
		}
		if info.ModTime().Equal(Pristine) && !slices.ContainsFunc(bundle.Whole, func(dir string) bool { return within(name, dir) }) {
			return nil
		}
		if inner, isGenerated := strings.CutPrefix(name, bundle.Generated+"/"); isGenerated && bundle.Generated != "" {
			return add(generatedPrefix+inner, filepath.Join(d.Tree(), name))
		}
		return add(treePrefix+name, filepath.Join(d.Tree(), name))
	})
	for _, stray := range d.strays() {
		err = errors.Join(err, fs.WalkDir(os.DirFS(d.path), stray, func(name string, _ fs.DirEntry, err error) error {
			return cmp.Or(err, add(besidePrefix+name, d.join(name)))
		}))
	}
	for _, file := range bundle.Private {
		if err == nil {
			err = add(privatePrefix+filepath.Base(file), file)
		}
	}
	err = errors.Join(err, archive.Close(), zipped.Close())
	return chunks, cmp.Or(err, checkSize())
}

func isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}

func addFile(archive *tar.Writer, name, path string) error {
	file := source.File{Path: path}
	var err error
	if file.Info, err = os.Lstat(path); err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(file.Info.Mode().Perm()), Size: file.Info.Size()}
	switch {
	case file.Info.Mode()&fs.ModeSymlink != 0:
		if file.Link, err = os.Readlink(path); err != nil {
			return err
		}
		header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, file.Link, 0
	case file.Info.IsDir():
		return archive.WriteHeader(&tar.Header{Name: name, Mode: header.Mode, Typeflag: tar.TypeDir})
	case !file.Info.Mode().IsRegular():
		return nil
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	return file.CopyTo(archive)
}

// Unpack lays a bundle over the tree and over Private. Its files count as pristine. generated is this pod's Bundle.Generated.
func (d *Dir) Unpack(chunks gz.Chunks, tree *os.Root, generated string) error {
	privateDir, err := d.Private()
	if err != nil {
		return err
	}
	private, err := os.OpenRoot(privateDir)
	if err != nil {
		return err
	}
	defer private.Close()
	beside, err := os.OpenRoot(d.path)
	if err != nil {
		return err
	}
	defer beside.Close()
	unzipped, err := gzip.NewReader(chunks.Reader())
	if err != nil {
		return err
	}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		into, name := private, strings.TrimPrefix(header.Name, privatePrefix)
		if inTree, found := strings.CutPrefix(header.Name, treePrefix); found {
			into, name = tree, inTree
		} else if inner, found := strings.CutPrefix(header.Name, generatedPrefix); found {
			into, name = tree, path.Join(generated, inner)
		} else if stray, found := strings.CutPrefix(header.Name, besidePrefix); found {
			into, name = beside, stray
		}
		switch header.Typeflag {
		case tar.TypeSymlink:
			err = source.PlaceLink(into, name, header.Linkname)
		case tar.TypeDir:
			err = into.MkdirAll(name, header.FileInfo().Mode().Perm())
		default:
			err = source.PlaceFile(into, name, header.FileInfo().Mode().Perm(), func(to io.Writer) error {
				_, err := io.Copy(to, archive)
				return err
			})
			err = cmp.Or(err, into.Chtimes(name, Pristine, Pristine))
		}
		if err != nil {
			return err
		}
	}
}

// MarkWritten calls write, and then makes sure that no file which that has added or replaced passes for
// one of the source's, as a moved or copied one can. A bundle would leave it out.
func (d *Dir) MarkWritten(write func() error) error {
	eachPristine := func(visit func(path string, info fs.FileInfo) error) error {
		return filepath.WalkDir(d.Tree(), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			info, err := entry.Info()
			if err != nil || !info.ModTime().Equal(Pristine) {
				return err
			}
			return visit(path, info)
		})
	}
	before := map[string]fs.FileInfo{}
	err := eachPristine(func(path string, info fs.FileInfo) error {
		before[path] = info
		return nil
	})
	if err == nil {
		err = write()
	}
	if err != nil {
		return err
	}
	return eachPristine(func(path string, info fs.FileInfo) error {
		if was := before[path]; was != nil && os.SameFile(was, info) && was.Size() == info.Size() && was.Mode() == info.Mode() {
			return nil
		}
		return os.Chtimes(path, time.Time{}, Pristine.Add(time.Second))
	})
}
