package scaffold

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/internal/testenv"
)

func TestAUnitGetsTheEngineOfItsLockFileOrElseTheOneThatTerragruntWouldStart(t *testing.T) {
	lock := func(registry string) string { return `provider "` + registry + `/hashicorp/null" {}` }
	for name, c := range map[string]struct {
		unit, lock, variable string
		tofuOnPath, want     bool
	}{
		"nothing says":                   {},
		"tofu is on PATH":                {tofuOnPath: true, want: true},
		"the unit names Terraform":       {unit: `terraform_binary = "terraform"`, tofuOnPath: true},
		"the unit names OpenTofu":        {unit: `terraform_binary = "/opt/tofu-1.11"`, want: true},
		"the variable wins over it":      {unit: `terraform_binary = "tofu"`, variable: "/opt/terraform"},
		"Terraform's lock file wins":     {lock: lock("registry.terraform.io"), variable: "tofu", tofuOnPath: true},
		"OpenTofu's lock file does, too": {lock: lock("registry.opentofu.org"), variable: "terraform", want: true},
	} {
		top := testenv.Files{"a/terragrunt.hcl": c.unit, "a/.terraform.lock.hcl": c.lock, "bin/tofu": ""}.WriteTo(t, t.TempDir())
		if c.tofuOnPath {
			testenv.Must(t, os.Chmod(filepath.Join(top, "bin", "tofu"), 0o755))
		}
		t.Setenv("PATH", filepath.Join(top, "bin"))
		t.Setenv("TG_TF_PATH", c.variable)
		testenv.Equal(t, "OpenTofu if "+name, usesOpenTofu(top, terragrunt.Listing{Path: "a"}), c.want)
	}
}

func TestBesideUnitsAFolderNeedsABackendOrSettings(t *testing.T) {
	top := testenv.Files{"own/workspace.yaml": ""}.WriteTo(t, t.TempDir())
	kept, dropped := besideUnits(top, []candidate{{dir: "own"}, {dir: "deployed"}, {dir: "unit"}}, []candidate{{dir: "unit"}})
	testenv.Equal(t, "the folders", fmt.Sprint(len(kept), " ", kept[0].dir, " ", kept[1].dir, " ", dropped), "2 own unit [deployed]")
}
