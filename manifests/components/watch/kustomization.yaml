# What `tfagent serve --workspace` needs on top of the base Role.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Role, name: tfagent}
    patch: |-
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [configmaps, secrets], verbs: [watch]}
