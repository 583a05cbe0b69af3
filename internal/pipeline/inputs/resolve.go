// Package inputs turns the settings' references into values: variables, environment and credentials.
package inputs

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/workspace"
)

// Kind is Secret or ConfigMap.
type Kind string

// The kinds of object that settings refer to.
const (
	Secret    Kind = "Secret"
	ConfigMap Kind = "ConfigMap"
)

// Object names an object in the workspace's namespace.
type Object struct {
	Kind Kind
	Name string
}

// Lookup returns an object's data, or nil if there is no such object.
type Lookup func(context.Context, Object) (map[string][]byte, error)

// Outputs are the outputs of other workspaces, by workspace and name.
type Outputs map[string]map[string]tfstate.Output

// Error reports a reference that leads to no usable value.
type Error struct{ message string }

func (e *Error) Error() string { return e.message }

// Values are the settings' inputs with every reference resolved.
type Values struct {
	variables []variable
	// Env is NAME=value entries. Later ones win.
	Env []string
	// BackendConfig is state.backendConfig.
	BackendConfig []Argument
	// SourceSecret is the data of the source's credential.
	SourceSecret map[string][]byte
	// Signers is the data of source.verify's Secret.
	Signers map[string][]byte
	// Units are set by WithUnits.
	Units []Unit
	// Secrets are the values that came from Secrets.
	Secrets []string
	// Digest changes when a referenced value does, or appears or goes.
	Digest string
}

// Argument is one argument of the backend block.
type Argument struct {
	Name string
	JSON json.RawMessage
}

// BackendFile is a file for -backend-config, or nil if there are no arguments. A flag would show
// the values to every process.
func (v Values) BackendFile() (file []byte) {
	// JSON is HCL but for templates. OpenTofu would evaluate those in a JSON file too, and Terraform would not.
	literal := strings.NewReplacer("${", "$${", "%{", "%%{")
	for _, argument := range v.BackendConfig {
		file = fmt.Appendf(file, "%s = %s\n", argument.Name, literal.Replace(string(argument.JSON)))
	}
	return file
}

// variable has a YAML value, or the text of a referenced key.
type variable struct {
	name   string
	value  workspace.Value
	text   string
	secret bool
	// origin is set for another workspace's output.
	origin *workspace.OutputRef
}

type resolver struct {
	ctx     context.Context
	lookup  Lookup
	outputs Outputs
	// objects holds each object as it was first read, so that all its keys are of one version.
	objects map[Object]map[string][]byte
	sum     digest.Builder
	values  Values
	err     error
}

// Resolve reads every reference. After an error it still tries the others, so that a Lookup which
// watches what it is asked for learns of them all. A variable whose output is absent stays unset.
func Resolve(ctx context.Context, settings *workspace.Settings, lookup Lookup, outputs Outputs) (Values, error) {
	r := &resolver{ctx: ctx, lookup: lookup, outputs: outputs, objects: map[Object]map[string][]byte{}, sum: digest.New()}
	if name := source.SecretName(settings.Source); name != "" {
		r.credential(name)
	}
	if verify := settings.Source.Verify; verify != nil {
		r.signers(verify.SecretName)
	}
	for i, v := range settings.Variables {
		r.variable(fmt.Sprintf("variables[%d] (%s)", i, v.Name), v)
	}
	for i, from := range settings.EnvFrom {
		r.envFrom(fmt.Sprintf("envFrom[%d]", i), from)
	}
	for i, env := range settings.Env {
		value, set := env.Value, true
		if from := env.ValueFrom; from != nil {
			value, set = r.key(fmt.Sprintf("env[%d] (%s)", i, env.Name), from.SecretKeyRef, from.ConfigMapKeyRef, isIdentifier(env.Name))
		}
		if set {
			r.setEnv(env.Name, value)
		}
	}
	for i, argument := range settings.State.BackendArguments() {
		r.backendArgument(fmt.Sprintf("state.backendConfig[%d] (%s)", i, argument.Name), argument)
	}
	r.values.Digest = r.sum.String()
	return r.values, r.err
}

func (r *resolver) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *resolver) missing(format string, args ...any) {
	r.fail(&Error{workspace.FileName + ": " + fmt.Sprintf(format, args...)})
}

func (r *resolver) object(field string, object Object, optional bool) map[string][]byte {
	data, read := r.objects[object]
	if !read {
		var err error
		if data, err = r.lookup(r.ctx, object); err != nil {
			r.fail(err)
		}
		r.objects[object] = data
	}
	if r.sum.Text(field, fmt.Sprint(data == nil)); data == nil && !optional {
		r.missing("%s needs the %s %s, which does not exist: create it in the workspace's namespace", field, object.Kind, object.Name)
	}
	return data
}

// use notes that the run depends on a value. public is set for one that is no secret wherever it is kept.
func (r *resolver) use(kind Kind, key string, value []byte, public bool) string {
	r.sum.Text(key).Bytes(value)
	if kind == Secret && !public {
		r.values.Secrets = append(r.values.Secrets, string(value))
	}
	return string(value)
}

func (r *resolver) key(field string, secret, configMap *workspace.KeyRef, public bool) (string, bool) {
	kind, ref := Secret, secret
	if secret == nil {
		kind, ref = ConfigMap, configMap
	}
	data := r.object(field, Object{kind, ref.Name}, ref.Optional)
	value, found := data[ref.Key]
	if found {
		return r.use(kind, ref.Key, value, public), true
	}
	if data != nil && !ref.Optional {
		r.missing("%s needs the key %q of the %s %s, whose keys are [%s]: add it, or correct the name",
			field, ref.Key, kind, ref.Name, strings.Join(slices.Sorted(maps.Keys(data)), ", "))
	}
	return "", false
}

func (r *resolver) credential(name string) {
	r.values.SourceSecret = r.object("the source", Object{Secret, name}, false)
	for _, key := range slices.Sorted(maps.Keys(r.values.SourceSecret)) {
		r.use(Secret, key, r.values.SourceSecret[key], key == "username" || key == "known_hosts" || key == "ca.crt")
	}
}

func (r *resolver) signers(name string) {
	r.values.Signers = r.object("source.verify", Object{Secret, name}, false)
	for _, key := range slices.Sorted(maps.Keys(r.values.Signers)) {
		r.use(Secret, key, r.values.Signers[key], true)
	}
}

func (r *resolver) variable(field string, v workspace.Variable) {
	resolved, set := variable{name: v.Name, value: v.Value}, true
	if from := v.ValueFrom; from != nil && from.OutputRef != nil {
		output := r.outputs[from.OutputRef.Workspace][from.OutputRef.Name]
		set = output.Value != nil
		resolved.value.JSON, resolved.secret, resolved.origin = output.Value, output.Sensitive, from.OutputRef
		r.sum.Text(field, fmt.Sprint(output.Sensitive)).Bytes(output.Value)
	} else if from != nil {
		resolved.text, set = r.key(field, from.SecretKeyRef, from.ConfigMapKeyRef, false)
		resolved.secret = from.SecretKeyRef != nil
	}
	if set {
		r.values.variables = append(r.values.variables, resolved)
	}
}

func (r *resolver) backendArgument(field string, argument workspace.BackendArgument) {
	value, text, set := argument.Value.JSON, argument.Value.Text, true
	if from := argument.ValueFrom; from != nil {
		text, set = r.key(field, from.SecretKeyRef, from.ConfigMapKeyRef, argument.Name == "region")
	}
	// The engine turns text into a number or a boolean where it needs one, and a key of 1.10 must stay so.
	if value == nil || text != "" {
		value, _ = json.Marshal(trimmed(text)) // a string always encodes
	}
	if set {
		r.values.BackendConfig = append(r.values.BackendConfig, Argument{argument.Name, value})
	}
}

// identifiers are the environment variables that say where a cloud account is, and let nobody in. They
// are often kept beside its credentials, and are part of most IDs and endpoints.
var identifiers = regexp.MustCompile(`^(AWS_(DEFAULT_REGION|REGION|ACCOUNT_ID|PROFILE|ROLE_ARN|ENDPOINT_URL\w*)|` +
	`(ARM|AZURE)_(SUBSCRIPTION_ID|TENANT_ID|CLIENT_ID|ENVIRONMENT|LOCATION)|` +
	`(GOOGLE|GOOGLE_CLOUD|GCLOUD|CLOUDSDK_CORE|CLOUDSDK_COMPUTE)_(PROJECT|REGION|ZONE)|` +
	`CLOUDFLARE_(ACCOUNT|ZONE)_ID|OS_(REGION_NAME|AUTH_URL|PROJECT_(ID|NAME))|OCI_REGION|ALICLOUD_REGION|SCW_DEFAULT_(REGION|ZONE|PROJECT_ID)|` +
	`GITHUB_OWNER|VAULT_(ADDR|NAMESPACE)|KUBE_NAMESPACE)$`)

func isIdentifier(name string) bool { return identifiers.MatchString(name) }

func (r *resolver) envFrom(field string, from workspace.EnvFromSource) {
	kind, ref := Secret, from.SecretRef
	if ref == nil {
		kind, ref = ConfigMap, from.ConfigMapRef
	}
	data := r.object(field, Object{kind, ref.Name}, ref.Optional)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		r.setEnv(from.Prefix+key, r.use(kind, key, data[key], isIdentifier(from.Prefix+key)))
	}
}

// Linux refuses to start a program with a longer variable.
const maxEnvLength = 127 << 10

func (r *resolver) setEnv(name, value string) {
	if strings.Contains(value, "\x00") || len(value) > maxEnvLength {
		r.missing("the environment variable %s is binary or over 127 KiB: encode it, or pass it under `variables`", name)
	}
	r.values.Env = append(r.values.Env, name+"="+value)
}
