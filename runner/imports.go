package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/diagnose"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
)

// Import is an import block that is added to the configuration for one plan.
type Import struct{ Address, ID string }

// ImportError is a plan with Imports that has failed because of some of them. Its errors are not logged.
type ImportError struct {
	// Refused says why, by address.
	Refused map[string]string
}

func (e *ImportError) Error() string { return fmt.Sprintf("%d imports were refused", len(e.Refused)) }

// HasImportBlocks is false of an engine that takes no Imports.
func (e Engine) HasImportBlocks() bool { return atLeast(e, "1.5.0") }

const (
	importsFile    = "~tfagent_imports.tf"
	linesPerImport = 4
)

// importing is the Imports of one plan, and how far the engine has come with each.
type importing struct {
	imports []Import
	// asked are the addresses that a provider was asked to import, and has not answered for.
	asked   map[string]bool
	refused map[string]string
}

// write puts the blocks into the root module until remove is called. The plan file has its own copy.
func (i *importing) write(dir string) (remove func(), err error) {
	if len(i.imports) == 0 {
		return func() {}, nil
	}
	var text []byte
	for _, each := range i.imports {
		text = fmt.Appendf(text, "import {\n  to = %s\n  id = %s\n}\n", each.Address, tfstate.Quote(each.ID))
	}
	path := filepath.Join(dir, importsFile)
	i.asked, i.refused = map[string]bool{}, map[string]string{}
	return func() { _ = os.Remove(path) }, errors.Join(os.RemoveAll(path), os.WriteFile(path, text, 0o600))
}

// progress takes a line of the plan's output. A provider's refusal to import names no resource, so only this tells.
func (i *importing) progress(line string) {
	if len(i.imports) == 0 {
		return
	}
	if address, _, found := strings.Cut(line, ": Preparing import..."); found {
		i.asked[address] = true
	} else if address, _, found := strings.Cut(line, ": Refreshing state..."); found {
		delete(i.asked, address)
	}
}

// blame finds the imports that a failed plan's errors are about.
func (i *importing) blame(failures []diagnose.Diagnostic) {
	var unplaced []string
	for _, d := range failures {
		placed := false
		for index, each := range i.imports {
			if d.File == importsFile && (d.Line-1)/linesPerImport == index || d.Address == each.Address || mentions(d.Summary+" "+d.Detail, each.Address) {
				i.refused[each.Address], placed = reasonOf(d), true
			}
		}
		if !placed && d.File == "" && !slices.Contains(unplaced, d.Summary) {
			unplaced = append(unplaced, d.Summary)
		}
	}
	for _, each := range i.imports {
		if i.asked[each.Address] && i.refused[each.Address] == "" && len(unplaced) > 0 {
			i.refused[each.Address] = "the provider cannot import it by that ID (" + strings.Join(unplaced[:min(len(unplaced), 3)], ", or ") + ")"
		}
	}
}

func mentions(text, address string) bool {
	return strings.Contains(text, address) && regexp.MustCompile(`(^|[\s"'])`+regexp.QuoteMeta(address)+`($|[\s"',]|\.(\s|$))`).MatchString(text)
}

func reasonOf(d diagnose.Diagnostic) string {
	if strings.HasPrefix(d.Summary, "Duplicate import configuration") {
		return "the configuration has an import block for it already"
	}
	return "the engine refuses the import (" + d.Summary + ")"
}
