package source

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/tfagent/tfagent/internal/text/gz"
)

// Limits on a folder that is sent to an agent.
const (
	MaxUpload         = 8 << 20
	maxUploadUnpacked = 128 << 20
)

// ErrUploadTooLarge reports a folder past those limits.
var ErrUploadTooLarge = fmt.Errorf("a folder to preview may hold %d MiB, and %d MiB gzipped: push it and use --ref, or use --here", maxUploadUnpacked>>20, MaxUpload>>20)

// Pack makes a tar.gz of the folder, less its state files.
func (f Folder) Pack() (gz.Chunks, error) {
	var chunks gz.Chunks
	compressed := gz.NewWriter(&chunks)
	archive, left := tar.NewWriter(compressed), int64(maxUploadUnpacked)
	err := f.Walk(func(file File) error {
		if strings.HasSuffix(strings.TrimSuffix(file.Name, ".backup"), ".tfstate") {
			return nil
		}
		header := &tar.Header{Name: file.Name, Mode: int64(file.Mode()), Size: file.Info.Size()}
		if file.Link != "" {
			header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, file.Link, 0
		}
		if left -= header.Size; left < 0 || chunks.Size() > MaxUpload {
			return ErrUploadTooLarge
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		return file.CopyTo(archive)
	})
	if err = cmp.Or(err, archive.Close(), compressed.Close()); err == nil && chunks.Size() > MaxUpload {
		err = ErrUploadTooLarge
	}
	return chunks, err
}

// Unpack writes what Pack has made into an empty folder. It trusts nothing of it.
func Unpack(ctx context.Context, chunks gz.Chunks, dir string) error {
	tree, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer tree.Close()
	stream, err := gzip.NewReader(chunks.Reader())
	if err != nil {
		return err
	}
	files := newUnpacker(tree)
	files.bytesLeft = maxUploadUnpacked
	if err = files.tar(ctx, stream); errors.Is(err, ErrTooLarge) {
		return ErrUploadTooLarge
	}
	return err
}
