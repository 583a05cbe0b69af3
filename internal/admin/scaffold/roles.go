package scaffold

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/names"
)

// maxRoleWorkspaces keeps a Role well within the size of one object.
const maxRoleWorkspaces = 300

// Roles returns the Roles and bindings of manifests/people, which also let people read the plans, logs
// and audit trails of these workspaces. With an empty namespace the objects name none.
func Roles(namespace string, workspaces []string) ([]byte, error) {
	workspaces = slices.Compact(slices.Sorted(slices.Values(workspaces)))
	switch {
	case len(workspaces) == 0: // a rule with no names would grant every Secret
		return nil, errors.New("there is no workspace to grant: name those that are to come, or check -n and --context")
	case len(workspaces) > maxRoleWorkspaces:
		return nil, fmt.Errorf("a Role can name at most %d workspaces, and there are %d: name fewer, and give each group's Roles their own names", maxRoleWorkspaces, len(workspaces))
	}
	secrets := sequence()
	for _, name := range workspaces {
		if err := names.CheckWorkspace(name); err != nil {
			return nil, err
		}
		for _, secret := range append(store.RedactedSecrets(name), preview.ResultSecrets(name)...) {
			secrets.add(text(secret))
		}
	}
	objects := shipped("people/rbac.yaml")
	for _, object := range objects {
		if namespace != "" {
			object.at("metadata").set("namespace", text(namespace))
		}
		if object.at("kind").Value == "Role" {
			object.at("rules").add(mustDecode([]byte(`{apiGroups: [""], resources: [secrets], verbs: [get]}`))[0].set("resourceNames", secrets))
		}
	}
	return encode(objects...)
}

// stateParts is how many Secrets of a state a preview may read: all of the largest, and the one that shows its end.
const stateParts = 66

// PreviewRoles returns a service account that can make one workspace's previews in Jobs, and do nothing else.
func PreviewRoles(name lifecycle.Name, account string, state lifecycle.Location) ([]byte, error) {
	metadata := func(namespace, name string) node {
		return mapping().set("name", text(name)).set("namespace", text(namespace))
	}
	rule := func(verb string, secrets ...string) node {
		listed := sequence()
		for _, secret := range secrets {
			listed.add(text(secret))
		}
		return mustDecode([]byte(`{apiGroups: [""], resources: [secrets], verbs: [` + verb + `]}`))[0].set("resourceNames", listed)
	}
	objects := []node{mustDecode([]byte("apiVersion: v1\nkind: ServiceAccount"))[0].set("metadata", metadata(name.Namespace, account))}
	grant := func(namespace, role string, rules ...node) {
		const version = "apiVersion: rbac.authorization.k8s.io/v1\n"
		objects = append(objects,
			mustDecode([]byte(version + "kind: Role"))[0].set("metadata", metadata(namespace, role)).set("rules", sequence(rules...)),
			mustDecode([]byte(version + "kind: RoleBinding"))[0].set("metadata", metadata(namespace, role)).
				set("roleRef", mustDecode([]byte("{apiGroup: rbac.authorization.k8s.io, kind: Role}"))[0].set("name", text(role))).
				set("subjects", sequence(metadata(name.Namespace, account).set("kind", text("ServiceAccount")))))
	}
	read, updated := preview.JobSecrets(name.Workspace)
	grant(name.Namespace, "tfagent-"+name.Workspace+".previews", rule("get", read...), rule("update", updated))
	if state.Managed() {
		parts := []string{state.SecretName()}
		for index := 1; index < stateParts; index++ {
			parts = append(parts, state.SecretName()+"-part-"+strconv.Itoa(index))
		}
		grant(state.Address.Namespace, "tfagent-"+name.Workspace+".previews."+name.Namespace, rule("get", parts...))
	}
	return encode(objects...)
}
