# cronjob, deployment: one workspace.
# sidecar: one workspace's rights and ConfigMap, and templates for the pod of a parent chart.
# fleet: one server for every ConfigMap labelled tfagent.dev/workspace: "true".
# jobs: a fleet with a Job for each run.
mode: cronjob

# For the modes with one workspace. With no settings and no files, you create the ConfigMap yourself.
workspace:
  # Default: the release's name. The state is kept under it.
  name: ""
  # The content of workspace.yaml.
  settings: {}
  # Text by file name: --set-file 'workspace.files.main\.tf=main.tf'
  files: {}

image:
  repository: tfagent
  # Default: the chart's appVersion. A digest wins over it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

cronjob:
  schedule: "*/15 * * * *"
  timeZone: ""
  suspend: false
  # Keep it above the workspace's timeout and --lock-timeout together.
  activeDeadlineSeconds: 4500

# For fleet and jobs.
fleet:
  replicas: 1
  # Runs at a time. Under fleet, they share `resources`.
  concurrency: 2
  # Flags that only the server takes, such as --spread.
  extraArgs: []

jobs:
  # Existing accounts that a workspace may name in job.serviceAccountName. They are bound to the base Role.
  serviceAccounts: []
  # Accounts that a workspace may name in job.previewServiceAccountName. `tfagent roles --previews` prints them with their Roles.
  previewServiceAccounts: []
  serverResources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

sidecar:
  # Hold the application back until the outputs are there.
  waitForOutputs: true

# The web page: a Deployment and a Service with no rights of their own. Publish it only behind TLS.
ui:
  enabled: false
  # Where people open it. Notifications and pull request comments link there, even if another release serves it.
  url: ""
  # Default: the release's.
  namespaces: []
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}

# The account under which configurations run.
serviceAccount:
  create: true
  name: ""
  # For cloud identity, such as eks.amazonaws.com/role-arn. A sidecar's pod then needs the template
  # tfagent.sidecarAnnotations, or the application gets that role too.
  annotations: {}
rbac:
  create: true
  # RoleBinding subjects, such as {kind: Group, name: platform}. The Roles tfagent-viewer and
  # tfagent-approver cover the namespace, so set these in one release only.
  viewers: []
  approvers: []

# --stop-timeout is 10 s less. A sidecar, which is stopped after its application, gets four fifths.
terminationGracePeriodSeconds: 300
# For the container that runs the engine.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}

# A ConfigMap with PEM certificates that tfagent, git, the engine and providers trust beside the public ones.
ca:
  configMapName: ""
  key: ca.crt
# The API server is always reached directly. Give a proxy with a password through `env` and a Secret.
proxy:
  url: ""
  noProxy: []

# For every tfagent container.
extraArgs: []
env: []
envFrom: []
volumes: []
volumeMounts: []

# Set these to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
