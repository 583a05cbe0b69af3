package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/tfagent/tfagent/internal/source/ociref"
	"github.com/tfagent/tfagent/workspace"
)

// Change is other code than a source's settings name, for a preview. Exactly one field is set.
type Change struct {
	// Ref stands in for a git source's ref, or an artifact's tag.
	Ref   string `json:"ref,omitempty"`
	Merge Merge  `json:"merge,omitzero"`
	// Folder stands in for the whole source.
	Folder string `json:"-"`
}

// ErrUnsignable refuses a folder for a source whose revisions must be signed.
var ErrUnsignable = errors.New("source.verify is set, and a folder has no signature: push a signed commit, and preview that with --ref")

// OpenChange is Open for a change.
func OpenChange(settings workspace.Source, change Change, options Options) (Remote, error) {
	switch {
	case change.Folder != "" && settings.Verify != nil:
		return nil, ErrUnsignable
	case change.Folder != "":
		replaced, err := Open(settings, options)
		return standIn{Folder{Path: change.Folder, Skip: workspace.FileName}, replaced}, err
	case settings.Git != nil:
		return openGitChange(settings, change, options)
	case settings.OCI != nil && change.Ref != "":
		artifact := *settings.OCI
		artifact.Reference, settings.OCI = ociref.At(artifact.Reference, change.Ref), &artifact
		if _, err := ociref.Parse(artifact.Reference); err != nil {
			return nil, fmt.Errorf("%q is not a tag or a digest", change.Ref)
		}
		return Open(settings, options)
	}
	return nil, errors.New("the workspace has no git or OCI source, so it has no refs: preview a folder with --dir")
}

func openGitChange(settings workspace.Source, change Change, options Options) (*git, error) {
	remote, err := Open(settings, options)
	if err != nil {
		return nil, err
	}
	g := remote.(*git)
	if g.use, g.merge = forMerges, change.Merge; change.Ref != "" {
		g.use, g.Ref = forPreviews, change.Ref
	}
	return g, nil
}

// standIn is a folder in place of a source. Modules are still fetched with that source's credential.
type standIn struct {
	folder   Folder
	replaced Remote
}

// Resolve returns no revision that a person could use, only one that changes with the files.
func (s standIn) Resolve(context.Context) (string, error) { return s.folder.Stamp(), nil }

func (s standIn) Use(_ context.Context, _ string, read func(Folder) error) error {
	return read(s.folder)
}

func (s standIn) Env() []string {
	if s.replaced == nil {
		return nil
	}
	return s.replaced.Env()
}
