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
	Refused map[string]Refusal
}

// Refusal is why an import has failed. Final is false if another try might succeed.
type Refusal struct {
	Why   string
	Final bool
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
	refused map[string]Refusal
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
	i.asked, i.refused = map[string]bool{}, map[string]Refusal{}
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
				i.refused[each.Address], placed = enginesRefusal(d.Summary), true
			} else if d.File == "" && i.asked[each.Address] && (mentions(d.Summary+" "+d.Detail, each.ID) || mentions(d.Summary, typeOf(each.Address))) {
				i.refused[each.Address], placed = providersRefusal(d.Summary), true
			}
		}
		if !placed && d.File == "" && !slices.Contains(unplaced, d.Summary) {
			unplaced = append(unplaced, d.Summary)
		}
	}
	for _, each := range i.imports {
		if i.asked[each.Address] && i.refused[each.Address].Why == "" && len(unplaced) > 0 {
			i.refused[each.Address] = providersRefusal(unplaced...)
		}
	}
}

var isFinal = regexp.MustCompile(`(?i)not implemented|support import|does not exist|non-existent`).MatchString

// providersRefusal makes a Refusal from error summaries, one of which is about the import. It is Final only if all
// of them are.
func providersRefusal(said ...string) Refusal {
	mayPass := slices.ContainsFunc(said, func(summary string) bool { return !isFinal(summary) })
	return Refusal{"the provider cannot import it by that ID (" + strings.Join(said[:min(len(said), 3)], ", or ") + ")", !mayPass}
}

var modulePath = regexp.MustCompile(`^(module\.[\w-]+(\[("(\\.|[^"\\])*"|\d+)\])?\.)*`)

func typeOf(address string) string {
	resourceType, _, _ := strings.Cut(modulePath.ReplaceAllString(address, ""), ".")
	return resourceType
}

// mentions reports a name that stands by itself in a text.
func mentions(text, name string) bool {
	return strings.Contains(text, name) && regexp.MustCompile(`(^|[\s"'(])`+regexp.QuoteMeta(name)+`($|[\s"',)]|\.(\s|$))`).MatchString(text)
}

func enginesRefusal(summary string) Refusal {
	if strings.HasPrefix(summary, "Duplicate import configuration") {
		return Refusal{"the configuration has an import block for it already", true}
	}
	return Refusal{"the engine refuses the import (" + summary + ")", isFinal(summary)}
}
