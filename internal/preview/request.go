package preview

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/names"
)

// Request is the value of the preview annotation.
type Request struct {
	ID  string `json:"id"`
	Ref string `json:"ref,omitempty"`
	// Upload names a folder that the client has stored.
	Upload *Upload `json:"upload,omitempty"`
	// Cancel stops the preview that was asked for with this ID.
	Cancel bool `json:"cancel,omitempty"`
}

// Upload proves a stored folder whole.
type Upload struct {
	Parts  int    `json:"parts"`
	Digest string `json:"digest"`
}

// The limits of a request.
const (
	maxRequest = 2 << 10
	maxID      = 200
)

// ParseRequest reads the annotation. Text with no ID that can be read is its own ID, so that it gets an
// answer too. An empty ID asks for nothing.
func ParseRequest(text string) (Request, error) {
	if text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); text == "" {
		return Request{}, nil
	}
	var request Request
	err := errors.New("it is over 2 KiB: give only an id and a ref")
	if len(text) <= maxRequest {
		err = observe.DecodeRequest(text, &request, `{"id": "1", "ref": "my-branch"}`)
	}
	if request.Ref = strings.TrimSpace(request.Ref); err == nil {
		err = request.check()
	}
	if err == nil {
		return request, nil
	}
	if request.ID == "" || len(request.ID) > maxID {
		request.ID = logs.Line(text, maxID)
	}
	return Request{ID: cmp.Or(request.ID, "?")}, lifecycle.Fail(lifecycle.InvalidRequest, "%s was not taken: %w", lifecycle.Preview, err)
}

func (r Request) check() error {
	switch {
	case r.ID == "" || len(r.ID) > maxID:
		return fmt.Errorf("it needs an id: give it any text that is new, of at most %d bytes", maxID)
	case r.Cancel:
		return nil
	case (r.Ref == "") == (r.Upload == nil):
		return errors.New("it needs a ref: give a branch, a tag or a full commit ID, or preview a folder with `tfagent preview --dir`")
	case r.Upload != nil && (r.Upload.Parts < 1 || r.Upload.Parts > source.MaxUpload/gz.ChunkSize):
		return source.ErrUploadTooLarge
	case r.Upload != nil:
		return nil
	}
	return CheckRef(r.Ref)
}

// CheckRef takes what git does, and an artifact's digest.
func CheckRef(ref string) error { return names.CheckGitRef(strings.TrimPrefix(ref, "sha256:")) }
