package tfconfig

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// A branch, a tag and a plain URL can all come to mean other files.
	fixedSource  = regexp.MustCompile(`^\.\.?/|[?&](ref=[0-9a-f]{40}(&|$)|checksum=(md5|sha\d+):|digest=sha)`)
	exactVersion = regexp.MustCompile(`^\s*=?\s*v?\d+(\.\d+)*(-[\w.-]+)?\s*$`)
)

// installedModule is an entry of the manifest that init writes.
type installedModule struct{ Key, Source, Version, Dir string }

// ManifestPath is where init lists the modules of a root module.
func ManifestPath(root string) string {
	return filepath.Join(root, ".terraform", "modules", "modules.json")
}

// InstalledModules returns the folders of the modules that init has found or fetched, by key, relative to the root module.
func InstalledModules(root string) map[string]string {
	var manifest struct{ Modules []installedModule }
	data, _ := os.ReadFile(ManifestPath(root))
	_ = json.Unmarshal(data, &manifest) // it calls no module
	dirs := map[string]string{}
	for _, m := range manifest.Modules {
		dirs[m.Key] = m.Dir
	}
	return dirs
}

// ModulesCanMove reports whether another init of a root module could install other files than the last one has.
func ModulesCanMove(root string, openTofu bool) bool {
	data, err := os.ReadFile(ManifestPath(root))
	if err != nil {
		return false // it calls no module
	}
	var manifest struct{ Modules []installedModule }
	if json.Unmarshal(data, &manifest) != nil {
		return true
	}
	dirs := InstalledModules(root)
	return slices.ContainsFunc(manifest.Modules, func(m installedModule) bool {
		if m.Key == "" || fixedSource.MatchString(m.Source) {
			return false
		}
		dot := strings.LastIndex(m.Key, ".")
		return m.Version == "" || !exactVersion.MatchString(versionOfCall(filepath.Join(root, dirs[m.Key[:max(dot, 0)]]), m.Key[dot+1:], openTofu))
	})
}

// versionOfCall is the constraint in a module block, or empty if it has none that is a constant.
func versionOfCall(dir, name string, openTofu bool) (constraint string) {
	primary, overrides, _ := files(dir, openTofu) // init has just read them
	var constants evaluator
	for _, file := range slices.Concat(primary, overrides) {
		parsed, err := ParseFile(filepath.Join(dir, file), file)
		if err != nil {
			return ""
		}
		for _, block := range content(parsed.Body, nil, "module name").Blocks {
			if version := content(block.Body, []string{"version"}).Attributes["version"]; block.Labels[0] == name && version != nil {
				constraint, _ = text(constants.literal(version))
			}
		}
	}
	return constraint
}
