package source

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/workspace"
)

// Merge is a commit, and the one that it would be merged into. Both are full IDs.
type Merge struct {
	Base string `json:"base"`
	Head string `json:"head"`
}

// Merged is what a merge comes to.
type Merged struct {
	// Commit is empty if there are Conflicts.
	Commit    string
	Conflicts []string
	// Changed are the files that differ from the base. With conflicts they are those that the head has changed.
	Changed []string
}

// History is a git source with all its commits. It checks no signature and runs nothing of the repository's.
type History struct{ git *git }

// OpenHistory takes the settings of a git source.
func OpenHistory(settings workspace.Source, options Options) (History, error) {
	settings.Verify, options.Signers = nil, nil
	g, err := openGitChange(settings, Change{}, options)
	return History{g}, err
}

// Merge checks nothing out, so it is safe for a head that nobody trusts.
func (h History) Merge(ctx context.Context, merge Merge) (merged Merged, err error) {
	err = h.git.withObjects(ctx, func(dir string) (err error) {
		if merged, err = h.git.mergeIn(ctx, dir, merge); err != nil {
			return err
		}
		compared := []string{merge.Base, merged.Commit}
		if merged.Commit == "" {
			compared = []string{merge.Base + "..." + merge.Head}
		}
		merged.Changed, err = h.git.diff(ctx, dir, compared...)
		return err
	})
	return merged, err
}

// Contains reports whether a commit is the tip or among its ancestors.
func (h History) Contains(ctx context.Context, tip, commit string) (contains bool, err error) {
	err = h.git.withObjects(ctx, func(dir string) error {
		if err := h.git.fetchAll(ctx, dir, tip, commit); err != nil {
			return err
		}
		lacking, err := h.git.run(ctx, dir, "rev-list", "--max-count=1", commit, "^"+tip, "--")
		contains = err == nil && lacking == ""
		return err
	})
	return contains, err
}

// Changed lists the files in which a commit differs from an earlier one, or with none from its first parent.
func (h History) Changed(ctx context.Context, since, commit string) (changed []string, err error) {
	err = h.git.withObjects(ctx, func(dir string) (err error) {
		if err = h.git.fetchAll(ctx, dir, cmp.Or(since, commit), commit); err == nil {
			changed, err = h.git.diff(ctx, dir, cmp.Or(since, commit+"^"), commit)
		}
		return err
	})
	return changed, err
}

func (g *git) diff(ctx context.Context, dir string, commits ...string) ([]string, error) {
	listed, err := g.run(ctx, dir, slices.Concat([]string{"diff", "--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", "-z"}, commits, []string{"--"})...)
	return splitAtNULs(listed), err
}

// Use is Remote.Use.
func (h History) Use(ctx context.Context, commit string, read func(Folder) error) error {
	return h.git.Use(ctx, commit, read)
}

func splitAtNULs(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// fetchAll takes commits that a forge has named, and gives git nothing else.
func (g *git) fetchAll(ctx context.Context, dir string, commits ...string) error {
	for _, commit := range commits {
		if !fullCommit.MatchString(commit) {
			return fmt.Errorf("%.80q is not a commit ID of 40 digits", commit)
		}
		if err := g.fetch(ctx, dir, commit); err != nil {
			return err
		}
	}
	return nil
}

// mergeIn makes the same commit each time.
func (g *git) mergeIn(ctx context.Context, dir string, merge Merge) (Merged, error) {
	if merge.Base == merge.Head {
		return Merged{Commit: merge.Base}, g.fetchAll(ctx, dir, merge.Base)
	}
	if err := g.fetchAll(ctx, dir, merge.Base, merge.Head); err != nil {
		return Merged{}, err
	}
	printed, err := g.run(ctx, dir, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", merge.Base, merge.Head)
	lines := splitAtNULs(printed)
	switch {
	case len(lines) == 0 || !fullCommit.MatchString(lines[0]):
		return Merged{}, fmt.Errorf("merge %.12s into %.12s, which takes git 2.38 or later: %w", merge.Head, merge.Base, err)
	case err != nil && len(lines) == 1: // as when a folder was renamed in two ways
		return Merged{Conflicts: []string{"."}}, nil
	case err != nil:
		return Merged{Conflicts: lines[1:]}, nil
	}
	const maker = "tfagent <> 0 +0000"
	path := filepath.Join(dir, ".git", "tfagent-merge")
	text := fmt.Appendf(nil, "tree %s\nparent %s\nparent %s\nauthor %s\ncommitter %[4]s\n\nMerge %[3]s into %[2]s\n", lines[0], merge.Base, merge.Head, maker)
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return Merged{}, err
	}
	commit, err := g.run(ctx, dir, "hash-object", "-t", "commit", "-w", path)
	return Merged{Commit: strings.TrimSpace(commit)}, err
}

func (g *git) mergeCommit(ctx context.Context) (string, error) {
	var merged Merged
	err := g.withObjects(ctx, func(dir string) (err error) {
		merged, err = g.mergeIn(ctx, dir, g.merge)
		return err
	})
	if err == nil && merged.Commit == "" {
		err = fmt.Errorf("%.12s conflicts with %.12s in %s: resolve that in the branch", g.merge.Head, g.merge.Base, merged.Conflicts[0])
	}
	return merged.Commit, err
}
