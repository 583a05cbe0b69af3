// Package names holds the rules for the names of workspaces and of what is stored for them.
package names

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	maxWorkspaceLength = 57 // leaves room for "-state" in a label value
	statusSuffix       = "-status"
)

var (
	kustomizeHash = regexp.MustCompile(`-[245-9bcdfghkmt]{10}$`)
	// Terraform takes a number at the end of a Secret's name for a chunk index, and panics or refuses.
	endsInNumber = regexp.MustCompile(`(^|-)\d+$`)
)

// WorkspaceLabel marks the ConfigMaps that a server takes when it is given no workspace.
const (
	WorkspaceLabel    = "tfagent.dev/workspace"
	WorkspaceSelector = WorkspaceLabel + " in (true,True,TRUE)"
)

// HowToStart says how a workspace that no agent has run gets one.
func HowToStart(namespace, name string) string {
	return fmt.Sprintf("start `tfagent run %[2]s`, or give it to a fleet with `kubectl -n %[1]s label configmap %[2]s %[3]s=true`", namespace, name, WorkspaceLabel)
}

// Status is the name of a workspace's status ConfigMap.
func Status(workspace string) string { return workspace + statusSuffix }

// OfStatus is the workspace whose status ConfigMap has this name.
func OfStatus(name string) (workspace string, isStatus bool) {
	return strings.CutSuffix(name, statusSuffix)
}

// CheckWorkspace says why name cannot be a workspace's.
func CheckWorkspace(name string) error {
	switch {
	case len(name) > maxWorkspaceLength || len(validation.IsDNS1123Label(name)) > 0:
		return fmt.Errorf("%q cannot name a workspace: use at most %d lower-case letters, digits and dashes", name, maxWorkspaceLength)
	case kustomizeHash.MatchString(name):
		return fmt.Errorf("%q ends in a kustomize hash, so each edit would start from an empty state: "+
			"set disableNameSuffixHash: true in the generator's options", name)
	}
	return CheckUnreserved(name)
}

// CheckObject says why name cannot be a Secret's or a ConfigMap's.
func CheckObject(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not an object's name: use lower-case letters, digits, dashes and dots", name)
	}
	return nil
}

// CheckUnreserved also refuses the names that tfagent keeps for itself.
func CheckUnreserved(name string) error {
	if strings.HasSuffix(name, statusSuffix) || strings.HasPrefix(name, "tfstate-") || strings.HasPrefix(name, "tfagent-") {
		return fmt.Errorf("%q is reserved: choose a name that does not start with tfstate- or tfagent-, or end in %s", name, statusSuffix)
	}
	return CheckObject(name)
}

// DefaultSuffix is the state suffix of a workspace that names none.
func DefaultSuffix(workspace string) string {
	if endsInNumber.MatchString(workspace) {
		return workspace + "-state"
	}
	return workspace
}

// EndsInNumber reports a state suffix that stock Terraform 1.6 and later cannot use. OpenTofu can.
func EndsInNumber(suffix string) bool { return endsInNumber.MatchString(suffix) }

var likeAPart = regexp.MustCompile(`(^|-)part-\d+$`)

// CheckSuffix says why a Managed state cannot have a suffix.
func CheckSuffix(suffix string) error {
	if likeAPart.MatchString(suffix) {
		return fmt.Errorf("the suffix %q would name a part of another state, which could overwrite it: if a state with this suffix exists, "+
			"keep it in the backend block and set state.backend to Configured; otherwise choose another", suffix)
	}
	return CheckStatePart(suffix)
}

// CheckStatePart says why text cannot be part of a state Secret's name and labels.
func CheckStatePart(text string) error {
	if len(validation.IsDNS1123Subdomain(text)) > 0 || len(validation.IsValidLabelValue(text)) > 0 {
		return fmt.Errorf("%q cannot be part of a Secret's name: use at most 63 lower-case letters, digits and dashes", text)
	}
	return nil
}

// State is the name of the first Secret in which the stock kubernetes backend keeps a state.
func State(workspace, suffix string) string { return "tfstate-" + workspace + "-" + suffix }

var gitRef = regexp.MustCompile(`^[^\s~^:?*\[\\+-][^\s~^:?*\[\\]*$`)

// CheckGitRef says why text cannot be given to git as a ref.
func CheckGitRef(ref string) error {
	if !gitRef.MatchString(ref) || strings.Contains(ref, "..") {
		return fmt.Errorf("%q is not a branch, a tag or a full commit ID", ref)
	}
	return nil
}

// Previews is the name of the ConfigMap that answers a workspace's requests for previews.
func Previews(workspace string) string { return "tfagent-" + workspace + ".previews" }

// Page is the address of a workspace on the web page that is served at base. With an empty base it is a path.
func Page(base, namespace, workspace string) string {
	return strings.TrimSuffix(base, "/") + "/n/" + url.PathEscape(namespace) + "/w/" + url.PathEscape(workspace)
}

// PlanPage is that of its plan. id is the one that the reader expects there, if any.
func PlanPage(base, namespace, workspace, id string) string {
	if id != "" {
		id = "?id=" + url.QueryEscape(id)
	}
	return Page(base, namespace, workspace) + "/plan" + id
}

// Link is where a message points: to the plan that waits, if there is one, and else to the workspace. It is empty if base is.
func Link(base, namespace, workspace, plan string) string {
	switch {
	case base == "":
		return ""
	case plan != "":
		return PlanPage(base, namespace, workspace, plan)
	}
	return Page(base, namespace, workspace)
}

var pageBase = regexp.MustCompile(`^https?://[\w.:\[\]-]+/?$`)

// CheckPageBase says why text cannot be the address of the web page.
func CheckPageBase(text string) error {
	if text != "" && !pageBase.MatchString(text) {
		return errors.New("--ui-url takes a scheme and a host with no path, like https://tfagent.example.com")
	}
	return nil
}
