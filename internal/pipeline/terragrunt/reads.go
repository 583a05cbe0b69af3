package terragrunt

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfagent/tfagent/internal/tf/reads"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

// Reads is what a unit's configuration can read. Terragrunt itself lists only the files that it has parsed.
type Reads struct {
	// Paths start at the top of the source, and Patterns match a name in any folder.
	Paths, Patterns []reads.Finding
	// Unbounded is why it could read any file, or empty.
	Unbounded string
	// Volatile is set if it can come out otherwise from the same files and environment.
	Volatile bool
	// Mocking names the dependency blocks that could mix mocks into a plan.
	Mocking []string
	// Constraint is a literal terraform_version_constraint, and Binary a literal terraform_binary.
	Constraint, Binary string
}

var readsAFile = regexp.MustCompile(`^(file|fileexists|filebase64|file(base64)?(md5|sha\d+)|templatefile|sops_decrypt_file|read_tfvars_file|read_terragrunt_config|mark_as_read)$`)

var (
	isVolatile = regexp.MustCompile(`^(run_cmd|timestamp|uuid|bcrypt|sops_decrypt_file|get_aws_\w+)$`)
	// callsOut finds, in a template, what may be a call that reads more.
	callsOut = regexp.MustCompile(`\b(file\w*|templatefile|read_\w+|run_cmd|sops_decrypt_file)\s*\(`)
)

// FindReads examines a unit's configuration, and those among some files that Terragrunt has parsed for it.
func FindReads(tree string, unit Listing) (found Reads) {
	for _, name := range append([]string{path.Join(unit.Path, FileName), path.Join(unit.Path, FileName+".json")}, unit.Reading...) {
		if !filepath.IsLocal(name) || !exists(filepath.Join(tree, name)) {
			continue
		}
		found.Paths = append(found.Paths, reads.Finding{Path: name, Why: "Terragrunt reads it"})
		if !strings.HasSuffix(strings.TrimSuffix(name, ".json"), ".hcl") {
			continue
		}
		var body *hclsyntax.Body
		if file, err := tfconfig.ParseFile(filepath.Join(tree, name), name); err == nil {
			body, _ = file.Body.(*hclsyntax.Body)
		}
		if body == nil {
			found.Unbounded = cmp.Or(found.Unbounded, name+" cannot be examined")
			continue
		}
		found.Constraint, found.Binary = cmp.Or(found.Constraint, literalAttribute(body, "terraform_version_constraint")), cmp.Or(found.Binary, literalAttribute(body, "terraform_binary"))
		_ = hclsyntax.VisitAll(body, func(node hclsyntax.Node) hcl.Diagnostics {
			if call, isCall := node.(*hclsyntax.FunctionCallExpr); isCall {
				found.Volatile = found.Volatile || isVolatile.MatchString(call.Name)
				found.examine(call, tree, unit.Path, path.Dir(name))
			} else if block, isBlock := node.(*hclsyntax.Block); isBlock && mayMixMocks(block) {
				found.Mocking = append(found.Mocking, block.Labels[0])
			}
			return nil
		})
	}
	return found
}

// mayMixMocks reports a dependency whose mocks a plan could get although it has outputs.
func mayMixMocks(block *hclsyntax.Block) bool {
	given := block.Body.Attributes
	if block.Type != "dependency" || len(block.Labels) != 1 || given["mock_outputs"] == nil {
		return false
	}
	if allowed := given["mock_outputs_allowed_terraform_commands"]; allowed != nil {
		commands, _ := hcl.ExprList(allowed.Expr) // without a list, any command may be among them
		if len(commands) > 0 && !slices.ContainsFunc(commands, func(each hcl.Expression) bool {
			command, isLiteral := literal(each)
			return !isLiteral || command == "plan"
		}) {
			return false
		}
	}
	const strategy = "mock_outputs_merge_strategy_with_state"
	return given["skip_outputs"] != nil || given["mock_outputs_merge_with_state"] != nil || given[strategy] != nil && literalAttribute(block.Body, strategy) != "no_merge"
}

func literalAttribute(body *hclsyntax.Body, name string) (text string) {
	if attribute := body.Attributes[name]; attribute != nil {
		text, _ = literal(attribute.Expr)
	}
	return text
}

func literal(expression hcl.Expression) (string, bool) {
	switch e := expression.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.String {
			return e.Val.AsString(), true
		}
	case *hclsyntax.TemplateExpr:
		if len(e.Parts) == 1 {
			return literal(e.Parts[0])
		}
	}
	return "", false
}

// examine takes a call in a file of the folder dir. A relative path starts there or at the unit, so both count.
func (r *Reads) examine(call *hclsyntax.FunctionCallExpr, tree, unit, dir string) {
	why := fmt.Sprintf("%s in %s line %d", call.Name, call.NameRange.Filename, call.NameRange.Start.Line)
	add := func(name string) {
		if !filepath.IsLocal(name) {
			r.Volatile = true
			return
		}
		if r.Paths = append(r.Paths, reads.Finding{Path: name, Why: why}); call.Name == "templatefile" {
			if template, _ := os.ReadFile(filepath.Join(tree, name)); callsOut.Match(template) { // it is in one of two folders
				r.Unbounded = cmp.Or(r.Unbounded, why+" has a template that reads other files")
			}
		}
	}
	text, isLiteral := FileName, true
	if len(call.Args) > 0 {
		text, isLiteral = literal(call.Args[0])
	}
	switch searches := call.Name == "find_in_parent_folders"; {
	case call.Name == "run_cmd" || call.Name == "fileset" || strings.HasPrefix(call.Name, "mark_glob"):
		r.Unbounded = cmp.Or(r.Unbounded, why+" can read any file")
	case !searches && (!readsAFile.MatchString(call.Name) || len(call.Args) == 0):
	case searches && isLiteral: // a file that is added nearer the unit would take the place of the one that is found
		for _, from := range []string{unit, dir} {
			for ; from != "."; from = path.Dir(from) {
				add(path.Join(path.Dir(from), text))
			}
		}
	case isLiteral && path.IsAbs(text): // such as a mounted Secret
		r.Volatile = true
	case isLiteral:
		add(path.Join(unit, text))
		add(path.Join(dir, text))
	case call.Name == "templatefile":
		r.Unbounded = cmp.Or(r.Unbounded, why+" has a computed path")
	case isSearch(call.Args[0]): // which is examined by itself
	case lastName(call.Args[0]) != "":
		r.Patterns = append(r.Patterns, reads.Finding{Path: "**/" + lastName(call.Args[0]), Why: why})
		r.Volatile = r.Volatile || !startsInSource(call.Args[0])
	default:
		r.Unbounded = cmp.Or(r.Unbounded, why+" has a computed path")
	}
}

func isSearch(expression hcl.Expression) bool {
	if wrapped, isWrapped := expression.(*hclsyntax.TemplateWrapExpr); isWrapped {
		expression = wrapped.Wrapped
	}
	call, isCall := expression.(*hclsyntax.FunctionCallExpr)
	if !isCall || call.Name != "find_in_parent_folders" {
		return false
	}
	return len(call.Args) < 2 // the second is a path to fall back on
}

var givesAFolderOfTheSource = regexp.MustCompile(`^get_(repo_root|(parent_|original_)?terragrunt_dir)$`)

// startsInSource reports a template such as "${get_terragrunt_dir()}/a.yaml". Any other could be a path outside the source.
func startsInSource(expression hcl.Expression) bool {
	template, isTemplate := expression.(*hclsyntax.TemplateExpr)
	if !isTemplate || len(template.Parts) == 0 {
		return false
	}
	call, isCall := template.Parts[0].(*hclsyntax.FunctionCallExpr)
	return isCall && (givesAFolderOfTheSource.MatchString(call.Name) || call.Name == "dirname" && len(call.Args) == 1 && isSearch(call.Args[0]))
}

var plainName = regexp.MustCompile(`^[\w.-]*\w$`)

// lastName returns a pattern for the file's own name in a template such as "${local.dir}/${local.env}.yaml", or "".
func lastName(expression hcl.Expression) string {
	template, isTemplate := expression.(*hclsyntax.TemplateExpr)
	if !isTemplate || len(template.Parts) == 0 {
		return ""
	}
	end, _ := literal(template.Parts[len(template.Parts)-1])
	name := end[strings.LastIndex(end, "/")+1:]
	switch {
	case !plainName.MatchString(name):
		return ""
	case name == end:
		return "*" + name
	}
	return name
}
