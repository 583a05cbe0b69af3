//go:build soak

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// unitsOnAWS is a repository in the usual layout: one included file gives each unit its provider and its key in a bucket.
func unitsOnAWS(endpoint string) files {
	unit := func(module, more string) string {
		return hcl(`include "root" { path = find_in_parent_folders("root.hcl") }; terraform { source = "../../modules//` + module + `" }; ` + more)
	}
	return files{
		"root.hcl": hcl(fmt.Sprintf(`remote_state { backend = "s3"; generate = { path = "backend.tf"; if_exists = "overwrite" }; `+
			`config = { bucket = "states"; key = "${path_relative_to_include()}/terraform.tfstate"; region = "us-east-1"; use_lockfile = true; `+
			`endpoints = { s3 = %q }; use_path_style = true; skip_bucket_enforced_tls = true; skip_bucket_root_access = true } }; `+
			`generate "provider" { path = "provider.tf"; if_exists = "overwrite"; contents = file("${get_parent_terragrunt_dir()}/provider.txt") }`, endpoint)),
		"provider.txt":            hcl(`provider "aws" { region = "us-east-1" }`),
		"modules/vpc/main.tf":     hcl(`variable "name" {}; resource "aws_vpc" "a" { cidr_block = "10.0.0.0/16"; tags = { Name = var.name } }; output "id" { value = aws_vpc.a.id }`),
		"modules/subnet/main.tf":  hcl(`variable "vpc" {}; resource "aws_subnet" "a" { vpc_id = var.vpc; cidr_block = "10.0.1.0/24" }`),
		"live/vpc/terragrunt.hcl": unit("vpc", `inputs = { name = "first" }`),
		"live/app/terragrunt.hcl": unit("subnet", `dependency "vpc" { config_path = "../vpc" }; inputs = { vpc = dependency.vpc.outputs.id }`),
	}
}

func TestSoakUnitsOnAWSShareTheirBucketWithBareTerragrunt(t *testing.T) {
	endpoint := testenv.StartMoto(t)
	w := newWorld(t).withTerragrunt().with("AWS_ENDPOINT_URL="+endpoint, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test-secret", "AWS_EC2_METADATA_DISABLED=true")
	repository, units := testenv.NewRepository(t, t.TempDir()), unitsOnAWS(endpoint)
	repository.Commit(units)
	clone := filepath.Join(units.WriteTo(t, t.TempDir()), "live")
	w.with("TG_BACKEND_BOOTSTRAP=true").terragrunt(filepath.Join(clone, "vpc"), "apply", "-auto-approve").wantExit(0)

	vpc, app := w.named("vpc"), w.named("app")
	vpc.put(unitIn(repository, "live/vpc"), "")
	app.put(automatic+unitIn(repository, "live/app"), "")
	vpc.run(0)
	vpc.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	app.run(0)
	app.wantStatus(lifecycle.InSync, lifecycle.Applied)
	w.terragrunt(filepath.Join(clone, "app"), "plan", "-detailed-exitcode").wantExit(0)

	edit := files{"provider.txt": hcl(`provider "aws" { region = "us-east-1"; default_tags { tags = { Team = "net" } } }`)}
	repository.Commit(edit)
	vpc.run(0)
	testenv.Equal(t, "the changes", vpc.wantStatus(lifecycle.AwaitingApproval, lifecycle.ApprovalRequired).Changes, "+0 ~1 -0")
	vpc.approve(vpc.status().Plan)
	vpc.wantStatus(lifecycle.InSync, lifecycle.Applied)
	edit.WriteTo(t, filepath.Dir(clone))
	w.terragrunt(filepath.Join(clone, "vpc"), "plan", "-detailed-exitcode").wantExit(0)
}
