package reads

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// role is what may become of a value.
type role int

const (
	// unused values are only passed on.
	unused role = iota
	// toProgram values go to a program that has the whole source, and whose work no plan shows.
	toProgram
	// toProvider values may be paths, and count if they look like one.
	toProvider
	// asPath values are read as paths.
	asPath
)

var (
	// runsAtPlan are the types of resources, data sources and provider functions that run a program, or
	// that read a language in which a file can include any other.
	runsAtPlan = oneOf(`external \w+_external (shell|script|command|exec|ansible|packer|ko|apko|jsonnet|cue|nix|pulumi|bazel)(_\w+)? local_(command|exec)`)
	// namesFile are the arguments that are paths in any provider, and typeNamesFile those that are in one type.
	namesFile     = oneOf(`filename source_dir source_file source_path dockerfile chart working_dir config_path`)
	typeNamesFile = oneOf(`(aws_s3_object|aws_s3_bucket_object|google_storage_bucket_object|azurerm_storage_blob|azurerm_storage_share_file):source
		(alicloud_oss_bucket_object|digitalocean_spaces_bucket_object|oci_objectstorage_object|minio_s3_object|local_file|local_sensitive_file):source
		docker_(image|registry_image):(context|path) kubectl_(path_documents|filename_list):pattern kustomization_\w+:(path|resources)
		helm_(release|template):path azurerm_\w+_app:zip_deploy_file cloudflare_workers_script:content_file databricks_(notebook|workspace_file|file):source`)
	isWritten = oneOf(`resource\.local_(sensitive_)?file:filename`)
	// isInnerName are the arguments that name a part of an archive or a message.
	isInnerName = oneOf(`\w+\.(archive_file|(template_)?cloudinit_config):filename`)
)

func roleOfBlock(kind string) role {
	switch kind {
	case "resource", "data", "ephemeral", "provider", "terraform":
		return toProvider
	case "action":
		return toProgram
	}
	return unused
}

func roleOfFunction(name string) role {
	switch function := name[strings.LastIndex(name, ":")+1:]; {
	case strings.HasPrefix(name, "provider::terraform::") || strings.HasPrefix(name, "provider::time::"):
		return toProgram
	case strings.HasPrefix(name, "provider::local::") || strings.Contains(function, "file") || strings.Contains(function, "read") || strings.Contains(function, "exec"):
		return asPath
	}
	return toProvider
}

// block evaluates a block and those within it. resource is the kind and the type of the one around it, if any.
func (s *scope) block(block *hclsyntax.Block, resource string, use role) {
	a, kind, label := s.instance.analysis, block.Type, ""
	a.depth++
	defer func() { a.depth-- }()
	if len(block.Labels) > 0 {
		label = block.Labels[0]
	}
	at := site{strings.TrimSpace(kind + " " + label), block.TypeRange}
	if kind == "dynamic" {
		s, kind, label = s.iterating(block), label, ""
	}
	switch {
	case len(block.Labels) == 2 && roleOfBlock(kind) == toProvider:
		if resource, use = kind+"."+label, toProvider; runsAtPlan(label) {
			a.unbounded(at, "runs a program")
		}
	case kind == "provisioner" || kind == "postrender" || kind == "action" && label != "" || resource == "" && (kind == "exec" || label == "external"):
		use = toProgram
		a.needsAll(at, "runs a program")
	}
	for _, name := range slices.Sorted(maps.Keys(block.Body.Attributes)) {
		attribute := block.Body.Attributes[name]
		if name == "exec" && resource == "" || name == "postrender" { // newer providers take them as objects
			a.needsAll(site{name, attribute.SrcRange}, "runs a program")
		}
		a.pass(s.value(attribute.Expr), roleOfArgument(resource, name, use), site{name, attribute.SrcRange})
	}
	for _, inner := range block.Body.Blocks {
		if a.spend(1) {
			s.block(inner, resource, use)
		}
	}
}

func roleOfArgument(resource, name string, use role) role {
	switch {
	case use != toProvider:
		return use
	case name == "for_each" || name == "count" || name == "depends_on" || name == "error_message" || name == "condition":
		return unused
	case name == "output_path" || isWritten(resource+":"+name):
		return toProgram
	case isInnerName(resource + ":" + name):
		return unused
	case resource != "" && (namesFile(name) || typeNamesFile(resource[strings.Index(resource, ".")+1:]+":"+name)):
		return asPath
	}
	return toProvider
}

// iterating adds the iterator of a dynamic block.
func (s *scope) iterating(block *hclsyntax.Block) *scope {
	over, name := block.Body.Attributes["for_each"], strings.Join(block.Labels, "")
	if over == nil {
		return s
	}
	if iterator := block.Body.Attributes["iterator"]; iterator != nil {
		named := iterator.Expr
		if wrapped, isJSON := named.(*hclsyntax.TemplateWrapExpr); isJSON {
			named = wrapped.Wrapped
		}
		name = cmp.Or(hcl.ExprAsKeyword(named), name)
	}
	a, elements := s.instance.analysis, s.value(over.Expr)
	return s.withValue(name, a.iterator(a.positions(elements), elements))
}

func (a *analysis) needsAll(at site, why string) {
	a.findings.Program = cmp.Or(a.findings.Program, at.String()+" "+why)
}
