package runner

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/tfagent/tfagent/internal/engine/release"
)

// InstallTerragrunt is Install for Terragrunt 1.0 or later, and returns its path. A build on PATH that
// reports no version, as some distributions' do, is taken as it is.
func (i Installer) InstallTerragrunt(ctx context.Context, log *slog.Logger, constraint string) (string, error) {
	p := product{
		name: "Terragrunt", program: "terragrunt", oldest: version.Must(version.NewVersion("1.0.0")), flag: "--terragrunt", setting: "terragrunt.version",
		site: release.Terragrunt{URL: i.Terragrunt.URL, Key: i.Terragrunt.Key}, askVersion: askTerragrunt,
	}
	if _, err := parseAlternatives(p, constraint); err != nil {
		return "", fmt.Errorf("terragrunt.version %q allows no release from 1.0: correct it", constraint)
	}
	if path, err := exec.LookPath(p.program); err == nil {
		if found, err := i.versionOf(ctx, p, path); err == nil && found.Equal(unversioned) {
			log.Debug("Terragrunt on PATH reports no version, and is taken as it is", "path", path)
			return path, nil
		}
	}
	installed, err := i.install(ctx, log, p, constraint)
	return installed.Path, err
}

var unversioned = version.Must(version.NewVersion("0.0.0"))

func askTerragrunt(ctx context.Context, path string) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	text, isTerragrunt := strings.CutPrefix(strings.TrimSpace(string(output)), "terragrunt version ")
	if err == nil && isTerragrunt && text == "latest" {
		return unversioned, nil
	} else if err != nil {
		return nil, err
	}
	return version.NewVersion(text)
}
