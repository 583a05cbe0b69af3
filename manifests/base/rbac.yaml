apiVersion: v1
kind: ServiceAccount
metadata:
  name: tfagent
---
# All that `tfagent run` needs. Everything is read by name, so there is no `list`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tfagent
rules:
  # The workspace, its status and its outputs.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
  # State, snapshots, plans and logs, and the Secrets that the settings refer to.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tfagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tfagent}
subjects:
  - {kind: ServiceAccount, name: tfagent}
