// Package workspace defines a workspace's settings, the file workspace.yaml: their types, defaults
// and validation. It does no I/O.
package workspace

import (
	"cmp"
	"encoding/json"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tfagent/tfagent/internal/text/strictyaml"
)

// FileName is the ConfigMap key, or the file in --dir, that holds the settings.
const FileName = "workspace.yaml"

// Settings say where a workspace's configuration comes from and how it is run.
type Settings struct {
	// The version of this format.
	APIVersion string `yaml:"apiVersion" default:"tfagent.dev/v1alpha1" enum:"tfagent.dev/v1alpha1"`
	// Where the configuration comes from, beside the ConfigMap's own keys.
	Source Source `yaml:"source"`
	// Which engine runs it.
	Engine Engine `yaml:"engine"`
	// Runs the folder as a Terragrunt unit. `terragrunt: {}` is enough.
	Terragrunt *Terragrunt `yaml:"terragrunt"`
	// Where its state is kept.
	State State `yaml:"state"`
	// Input variables. They win over variable files and TF_VAR_ variables.
	Variables []Variable `yaml:"variables"`
	// Variable files, relative to the root module. Later ones win.
	VariableFiles []string `yaml:"variableFiles"`
	// Environment variables for the engine, on top of the pod's.
	Env []EnvVar `yaml:"env"`
	// Secrets and ConfigMaps whose keys become environment variables. env wins over them.
	EnvFrom []EnvFromSource `yaml:"envFrom"`
	// What becomes of a plan with changes: it awaits approval, is applied, or is only reported.
	ApplyPolicy ApplyPolicy `yaml:"applyPolicy" default:"Manual" enum:"Manual,Automatic,Never"`
	// Whether the first changes after an apply was cut off await approval even under Automatic.
	InterruptionPolicy InterruptionPolicy `yaml:"interruptionPolicy" default:"RequireApproval" enum:"RequireApproval,Continue"`
	// How many applies of the same inputs may fail before the next awaits approval. The default is no limit.
	ApplyRetryLimit *int32 `yaml:"applyRetryLimit"`
	// Whether `tfagent approve --now` may pass apply windows, dependencies and rollouts.
	OverridePolicy Action `yaml:"overridePolicy" default:"Deny" enum:"Deny,Allow"`
	// Whether a server destroys the workspace's resources once its ConfigMap has been gone for deletionDelay.
	DeletionPolicy DeletionPolicy `yaml:"deletionPolicy" default:"Keep" enum:"Keep,Destroy"`
	// How long a deleted ConfigMap has to come back before that destroy starts.
	DeletionDelay time.Duration `yaml:"deletionDelay" default:"10m"`
	// Whether people may ask an agent for a preview, which runs their code in its pod. Pull requests do not need it.
	PreviewPolicy Action `yaml:"previewPolicy" default:"Deny" enum:"Deny,Allow"`
	// Has `tfagent serve` preview the pull requests into source.git.ref, and report on them.
	PullRequests *PullRequests `yaml:"pullRequests"`
	// When `tfagent serve` plans without being asked.
	Schedule *Schedule `yaml:"schedule"`
	// While true, an apply finishes and nothing new starts.
	Suspend bool `yaml:"suspend"`
	// How long one run may take before the engine is stopped gracefully.
	Timeout time.Duration `yaml:"timeout" default:"1h"`
	// Where the root module's outputs are published.
	Outputs Outputs `yaml:"outputs"`
	// Workspaces that must be in sync before this one applies, and that are destroyed after it.
	DependsOn []string `yaml:"dependsOn"`
	// Commands that run before and after the plan and the apply.
	Hooks []Hook `yaml:"hooks"`
	// Conditions under which a plan needs approval or is denied.
	Rules []Rule `yaml:"rules"`
	// When applies may start. Planning goes on at all times.
	ApplyWindows []Window `yaml:"applyWindows"`
	// Webhooks that are told when the phase changes.
	Notifications []Notification `yaml:"notifications"`
	// The pod of each run, under `tfagent serve --job-template`.
	Job Job `yaml:"job"`
}

// ApplyPolicy says what becomes of a plan that has changes.
type ApplyPolicy string

// The apply policies.
const (
	Manual    ApplyPolicy = "Manual"
	Automatic ApplyPolicy = "Automatic"
	Never     ApplyPolicy = "Never"
)

// InterruptionPolicy says what follows an apply that was cut off.
type InterruptionPolicy string

// The interruption policies.
const (
	InterruptionRequireApproval InterruptionPolicy = "RequireApproval"
	InterruptionContinue        InterruptionPolicy = "Continue"
)

// DeletionPolicy says what becomes of a workspace's resources when its ConfigMap is deleted.
type DeletionPolicy string

// The deletion policies.
const (
	DeletionKeep    DeletionPolicy = "Keep"
	DeletionDestroy DeletionPolicy = "Destroy"
)

// EngineName is Terraform or OpenTofu.
type EngineName string

// The engines.
const (
	Terraform EngineName = "Terraform"
	OpenTofu  EngineName = "OpenTofu"
)

// Engine chooses the program that plans and applies.
type Engine struct {
	// Terraform 1.0 or later, or OpenTofu 1.6 or later.
	Name EngineName `yaml:"name" default:"Terraform" enum:"Terraform,OpenTofu"`
	// A version or a constraint such as "~> 1.9.0". The default is the configuration's required_version.
	Version string `yaml:"version"`
	// How many resources the engine works on at once. The default is the engine's own, 10.
	Parallelism int32 `yaml:"parallelism"`
}

// Backend says who writes the state.
type Backend string

// The backends.
const (
	// Managed state is written by the agent, to the stock kubernetes backend's Secrets.
	Managed Backend = "Managed"
	// Configured state is written by the engine, to the backend that the configuration declares.
	Configured Backend = "Configured"
)

// State says where the state is kept.
type State struct {
	// What terraform.workspace returns.
	Workspace string `yaml:"workspace" default:"default"`
	// The end of the state Secret's name. The default is the backend block's secret_suffix, else the workspace's name.
	SecretSuffix string `yaml:"secretSuffix"`
	// Who writes the state. The default is Managed for no backend, `local` and `kubernetes`, and else Configured.
	Backend Backend `yaml:"backend" enum:"Managed,Configured"`
	// How many snapshots are kept, at most 100.
	HistoryLimit int32 `yaml:"historyLimit" default:"10"`
	// Arguments for the configuration's backend block, as with -backend-config. They win over the files.
	BackendConfig *[]BackendArgument `yaml:"backendConfig"`
	// Files of arguments for the backend block, relative to the root module. Later ones win.
	BackendConfigFiles *[]string `yaml:"backendConfigFiles"`
	// Copies each snapshot of a Managed state, encrypted, to a store outside the cluster.
	Backup *Backup `yaml:"backup"`
}

// BackendArguments returns BackendConfig, which is a pointer so that a State can be compared.
func (s State) BackendArguments() []BackendArgument {
	return *cmp.Or(s.BackendConfig, new([]BackendArgument))
}

// BackendFiles returns BackendConfigFiles.
func (s State) BackendFiles() []string { return *cmp.Or(s.BackendConfigFiles, new([]string)) }

// BackendArgument gives one argument of the backend block its value.
type BackendArgument struct {
	// The argument's name, such as bucket.
	Name string `yaml:"name" required:"true"`
	// Any YAML value.
	Value Value `yaml:"value"`
	// Where the value is read from, as text less any white space around it.
	ValueFrom *EnvVarSource `yaml:"valueFrom"`
}

// Variable gives one input variable its value.
type Variable struct {
	// The variable's name in the root module.
	Name string `yaml:"name" required:"true"`
	// Any YAML value.
	Value Value `yaml:"value"`
	// Where the value is read from. Text for a list, map or object is read as HCL or JSON.
	ValueFrom *VariableSource `yaml:"valueFrom"`
}

// Value is any YAML value.
type Value struct {
	// JSON is nil if no value was given.
	JSON json.RawMessage
	// Text is a number or a boolean as it was typed: a string variable must get 1.10, not 1.1.
	Text string
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (v *Value) UnmarshalYAML(node *yaml.Node) (err error) {
	if tag := node.ShortTag(); tag == "!!int" || tag == "!!float" || tag == "!!bool" {
		v.Text = node.Value
	}
	v.JSON, err = strictyaml.JSON(node)
	return err
}

// VariableSource names one place that holds a variable's value.
type VariableSource struct {
	// A key of a Secret. Its value is redacted from all output.
	SecretKeyRef *KeyRef `yaml:"secretKeyRef"`
	// A key of a ConfigMap.
	ConfigMapKeyRef *KeyRef `yaml:"configMapKeyRef"`
	// An output of another workspace, which this one then depends on.
	OutputRef *OutputRef `yaml:"outputRef"`
}

// KeyRef names a key of a Secret or a ConfigMap in the workspace's namespace.
type KeyRef struct {
	// The object's name.
	Name string `yaml:"name" required:"true"`
	// The key.
	Key string `yaml:"key" required:"true"`
	// Whether the value is left unset, not an error, when the object or the key is missing.
	Optional bool `yaml:"optional"`
}

// EnvVar is one environment variable.
type EnvVar struct {
	// Its name.
	Name string `yaml:"name" required:"true"`
	// Its value, taken literally.
	Value string `yaml:"value"`
	// Where the value is read from.
	ValueFrom *EnvVarSource `yaml:"valueFrom"`
}

// EnvVarSource names one place that holds an environment variable's value.
type EnvVarSource struct {
	// A key of a Secret. Its value is redacted from all output.
	SecretKeyRef *KeyRef `yaml:"secretKeyRef"`
	// A key of a ConfigMap.
	ConfigMapKeyRef *KeyRef `yaml:"configMapKeyRef"`
}

// EnvFromSource turns every key of one object into an environment variable.
type EnvFromSource struct {
	// Text put before each key.
	Prefix string `yaml:"prefix"`
	// A Secret. Its values are redacted from all output.
	SecretRef *ObjectRef `yaml:"secretRef"`
	// A ConfigMap.
	ConfigMapRef *ObjectRef `yaml:"configMapRef"`
}

// ObjectRef names a Secret or a ConfigMap in the workspace's namespace.
type ObjectRef struct {
	// The object's name.
	Name string `yaml:"name" required:"true"`
	// Whether a missing object is skipped, not an error.
	Optional bool `yaml:"optional"`
}

// Schedule is a cron schedule.
type Schedule struct {
	// Five fields, or @hourly, @daily, @weekly, @monthly, @yearly or @every DURATION.
	Cron string `yaml:"cron" required:"true"`
	// An IANA time zone.
	TimeZone string `yaml:"timeZone" default:"UTC"`
}

// Outputs names the objects that receive the outputs: a key each, and outputs.json with their types.
type Outputs struct {
	// A Secret for all outputs.
	SecretName string `yaml:"secretName"`
	// A ConfigMap for the outputs that are not sensitive.
	ConfigMapName string `yaml:"configMapName"`
}

// Action is what a rule, a window, overridePolicy or previewPolicy does.
type Action string

// The actions.
const (
	Allow           Action = "Allow"
	RequireApproval Action = "RequireApproval"
	Deny            Action = "Deny"
)

// Rule holds back the plans for which a condition is true. A condition that fails denies.
type Rule struct {
	// A CEL expression over `plan`, the JSON plan, and the counts in `changes`.
	When string `yaml:"when" required:"true"`
	// What becomes of such a plan. Deny outranks an approval.
	Action Action `yaml:"action" default:"RequireApproval" enum:"RequireApproval,Deny"`
	// What the status says. The default is the expression.
	Message string `yaml:"message"`
}

// Window is a recurring stretch of time.
type Window struct {
	// When it starts, as five cron fields or a descriptor such as @daily.
	Cron string `yaml:"cron" required:"true"`
	// How long it lasts.
	Duration time.Duration `yaml:"duration" required:"true"`
	// An IANA time zone.
	TimeZone string `yaml:"timeZone" default:"UTC"`
	// With any Allow window, applies start only within one. They never start within a Deny window.
	Action Action `yaml:"action" default:"Allow" enum:"Allow,Deny"`
}

// Format is the shape of a notification.
type Format string

// The formats.
const (
	Generic Format = "Generic"
	Slack   Format = "Slack"
	Teams   Format = "Teams"
)

// Notification is one webhook.
type Notification struct {
	// The shape of the request's body.
	Format Format `yaml:"format" default:"Generic" enum:"Generic,Slack,Teams"`
	// The webhook's URL.
	URLFrom SecretSource `yaml:"urlFrom"`
	// A key with which a Generic body is signed, as HMAC-SHA256.
	SigningKeyFrom *SecretSource `yaml:"signingKeyFrom"`
	// The phases to tell of. The default is AwaitingApproval, Drifted and Failed.
	Phases []string `yaml:"phases" enum:"AwaitingApproval,InSync,Drifted,Waiting,Suspended,Destroyed,Failed"`
	// The reasons to tell of although a person chose them. By default these two notify nobody.
	Reasons []string `yaml:"reasons" enum:"Rejected,PartiallyApplied"`
}

// SecretSource names a value that is kept in a Secret.
type SecretSource struct {
	// A key of a Secret.
	SecretKeyRef KeyRef `yaml:"secretKeyRef"`
}
