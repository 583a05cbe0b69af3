package providers

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfagent/tfagent/internal/system/atomicfile"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

// LockFile is the engine's dependency lock file.
const LockFile = ".terraform.lock.hcl"

type lockFile struct {
	path      string
	text      []byte
	providers []locked
}

// locked is one provider of a lock file.
type locked struct {
	address, version, constraints string
	hashes                        []string
	// hashesAt is the offset just inside the list of hashes.
	hashesAt int
	// hashesRange is the whole argument.
	hashesRange hcl.Range
}

// unpackedHashes are those of a package's files. The others are of archives.
func (p locked) unpackedHashes() []string {
	return slices.DeleteFunc(slices.Clone(p.hashes), func(hash string) bool { return !strings.HasPrefix(hash, "h1:") })
}

func (p locked) identity() string {
	return strings.Join(slices.Concat([]string{p.address, p.version, platform}, p.hashes), " ")
}

// readLockFile leaves out whatever it cannot read. The engine will say what is wrong with that.
func readLockFile(root string) *lockFile {
	file := &lockFile{path: filepath.Join(root, LockFile)}
	parsed, err := tfconfig.ParseFile(file.path, LockFile)
	if err != nil {
		return file
	}
	file.text = parsed.Bytes
	for _, block := range parsed.Body.(*hclsyntax.Body).Blocks {
		version, hashes := block.Body.Attributes["version"], block.Body.Attributes["hashes"]
		if block.Type != "provider" || len(block.Labels) != 1 || version == nil || hashes == nil {
			continue
		}
		p := locked{address: block.Labels[0], version: textOf(version.Expr), hashesAt: hashes.Expr.Range().Start.Byte + 1, hashesRange: hashes.SrcRange}
		if constraints := block.Body.Attributes["constraints"]; constraints != nil {
			p.constraints = textOf(constraints.Expr)
		}
		list, _ := hcl.ExprList(hashes.Expr)
		for _, hash := range list {
			p.hashes = append(p.hashes, textOf(hash))
		}
		if strings.Count(filepath.Join(p.address, p.version), string(filepath.Separator)) == 3 && filepath.IsLocal(filepath.Join(p.address, p.version)) {
			file.providers = append(file.providers, p)
		}
	}
	return file
}

// textOf evaluates only a plain string, which is all that the engine writes. Any other expression may take for ever.
func textOf(expression hcl.Expression) string {
	if template, isTemplate := expression.(*hclsyntax.TemplateExpr); !isTemplate || !template.IsStringLiteral() {
		return ""
	}
	if value, _ := expression.Value(nil); value.Type() == cty.String && value.IsKnown() && !value.IsNull() {
		return value.AsString()
	}
	return ""
}

func (f *lockFile) find(address, version string) locked {
	for _, p := range f.providers {
		if p.address == address && p.version == version {
			return p
		}
	}
	return locked{}
}

func (f *lockFile) addHash(p locked, hash string) error {
	f.text = slices.Insert(f.text, p.hashesAt, []byte("\n    "+strconv.Quote(hash)+",")...)
	return atomicfile.Write(f.path, f.text, 0o644)
}

// Unhashed calls run while a root module's lock file has no hashes. The engine reads every provider whole to check
// them at each start, which takes a second for a large one. So this is for a command right after one that has checked.
// aside is a path on the same volume.
func Unhashed(root, aside string, run func() error) error {
	file := readLockFile(root)
	if len(file.providers) == 0 || os.Rename(file.path, aside) != nil {
		return run()
	}
	for _, p := range slices.Backward(file.providers) {
		file.text = slices.Delete(file.text, p.hashesRange.Start.Byte, p.hashesRange.End.Byte)
	}
	err := os.WriteFile(file.path, file.text, 0o600)
	if err == nil {
		err = run()
	}
	return errors.Join(err, os.Rename(aside, file.path))
}
