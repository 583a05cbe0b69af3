package workspace

import (
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/tfagent/tfagent/internal/gate/rules"
	"github.com/tfagent/tfagent/internal/gate/schedule"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/text/strictyaml"
)

const (
	maxHistoryLimit = 100
	maxListLength   = 50
)

// Parse reads workspace.yaml, fills in the defaults and validates it. No data gives the default
// settings. Each line of the error names a mistake's line, its field and the fix.
func Parse(data []byte) (*Settings, error) {
	settings := &Settings{}
	document := strictyaml.Decode(FileName, data, settings)
	if document.Err() == nil {
		checker{document}.settings(settings)
	}
	if err := document.Err(); err != nil {
		return nil, err
	}
	settings.Source.Path = path.Clean(settings.Source.Path)
	return settings, nil
}

type checker struct{ *strictyaml.Document }

func (c checker) check(field string, err error) {
	if err != nil {
		c.Problem(field, "%v", err)
	}
}

func (c checker) settings(s *Settings) {
	c.source(s.Source)
	c.state(s.State)
	c.backup(s.State)
	c.backendConfig(s)
	c.variables(s)
	c.dependencies(s)
	c.job(s.Job)
	c.pullRequests(s)
	c.env(s)
	c.gates(s)
	c.hooks(s.Hooks)
	c.terragrunt(s)
	c.notifications(s.Notifications)
	if _, err := version.NewConstraint(s.Engine.Version); s.Engine.Version != "" && err != nil {
		c.Problem("engine.version", `%q is not a version or a constraint: write one like "1.9.8" or "~> 1.9.0"`, s.Engine.Version)
	}
	if s.Engine.Parallelism < 0 {
		c.Problem("engine.parallelism", "must be at least 1")
	}
	if s.Timeout <= 0 {
		c.Problem("timeout", "must be more than zero")
	}
	if s.ApplyRetryLimit != nil && *s.ApplyRetryLimit < 1 {
		c.Problem("applyRetryLimit", "must be at least 1, which allows no retry; remove it for no limit")
	}
	if s.DeletionDelay < 0 {
		c.Problem("deletionDelay", "cannot be negative")
	}
	if s.Schedule != nil {
		c.schedule("schedule", s.Schedule.Cron, s.Schedule.TimeZone)
	}
	c.outputName("outputs.secretName", s.Outputs.SecretName)
	c.outputName("outputs.configMapName", s.Outputs.ConfigMapName)
}

// schedule reports whether the schedule is valid and counts from the last run.
func (c checker) schedule(field, cron, zone string) (interval bool) {
	location, err := schedule.Zone(zone)
	if c.check(field+".timeZone", err); err != nil {
		return false
	}
	parsed, err := schedule.Parse(cron, location)
	c.check(field+".cron", err)
	return err == nil && parsed.Interval()
}

func (c checker) gates(s *Settings) {
	if len(s.Rules) > maxListLength || len(s.ApplyWindows) > maxListLength || len(s.Notifications) > maxListLength {
		c.Problem("", "rules, applyWindows and notifications take at most %d items each", maxListLength)
		return
	}
	for i, rule := range s.Rules {
		_, err := rules.Compile(rule.When)
		c.check(fmt.Sprintf("rules[%d].when", i), err)
	}
	for i, window := range s.ApplyWindows {
		field := fmt.Sprintf("applyWindows[%d]", i)
		if c.schedule(field, window.Cron, window.TimeZone) {
			c.Problem(field+".cron", "a window needs times on the clock, not @every")
		}
		if window.Duration < time.Second {
			c.Problem(field+".duration", "must be at least 1s")
		}
	}
}

func (c checker) notifications(all []Notification) {
	for i := range all {
		field, notification := fmt.Sprintf("notifications[%d]", i), &all[i]
		c.keyRefs(field+".urlFrom", &notification.URLFrom.SecretKeyRef, nil)
		if notification.SigningKeyFrom != nil && notification.Format != Generic {
			c.Problem(field+".signingKeyFrom", "only the Generic format is signed: remove it")
		}
		if len(notification.Phases) == 0 {
			notification.Phases = []string{"AwaitingApproval", "Drifted", "Failed"}
		}
	}
}

func (c checker) outputName(field, name string) {
	if name != "" {
		c.check(field, names.CheckUnreserved(name))
	}
}

func (c checker) objectName(field, name string) {
	if name != "" {
		c.check(field, names.CheckObject(name))
	}
}

func (c checker) state(s State) {
	if s.SecretSuffix != "" {
		c.check("state.secretSuffix", names.CheckSuffix(s.SecretSuffix))
	}
	if url.PathEscape(s.Workspace) != s.Workspace || strings.Trim(s.Workspace, ".") == "" {
		c.Problem("state.workspace", "%q is not a workspace name: use letters, digits and dashes", s.Workspace)
	}
	if s.HistoryLimit < 0 || s.HistoryLimit > maxHistoryLimit {
		c.Problem("state.historyLimit", "must be from 0 to %d", maxHistoryLimit)
	}
}

func (c checker) exactlyOne(field, choices string, given ...bool) {
	count := 0
	for _, isGiven := range given {
		if isGiven {
			count++
		}
	}
	if count != 1 {
		c.Problem(field, "needs exactly one of %s", choices)
	}
}

func (c checker) keyRefs(field string, secret, configMap *KeyRef) {
	if secret != nil {
		c.objectName(field+".secretKeyRef.name", secret.Name)
	}
	if configMap != nil {
		c.objectName(field+".configMapKeyRef.name", configMap.Name)
	}
}

func (c checker) variables(s *Settings) {
	seen := map[string]bool{}
	for i, variable := range s.Variables {
		field := fmt.Sprintf("variables[%d]", i)
		if seen[variable.Name] {
			c.Problem(field+".name", "%q is set twice: keep one", variable.Name)
		}
		seen[variable.Name] = true
		c.exactlyOne(field, "value and valueFrom", variable.Value.JSON != nil, variable.ValueFrom != nil)
		if from := variable.ValueFrom; from != nil {
			c.exactlyOne(field+".valueFrom", "secretKeyRef, configMapKeyRef and outputRef",
				from.SecretKeyRef != nil, from.ConfigMapKeyRef != nil, from.OutputRef != nil)
			c.keyRefs(field+".valueFrom", from.SecretKeyRef, from.ConfigMapKeyRef)
		}
	}
	c.files("variableFiles", s.Source.Path, s.VariableFiles)
}

func (c checker) files(field, root string, files []string) {
	for i, file := range files {
		if file == "" || path.IsAbs(file) || !filepath.IsLocal(path.Join(root, file)) {
			c.Problem(fmt.Sprintf("%s[%d]", field, i), "%q leaves the source: give a path relative to the root module", file)
		}
	}
}

var argumentName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

func (c checker) backendConfig(s *Settings) {
	seen := map[string]bool{}
	for i, argument := range s.State.BackendArguments() {
		field := fmt.Sprintf("state.backendConfig[%d]", i)
		if seen[argument.Name] {
			c.Problem(field+".name", "%q is set twice: keep one", argument.Name)
		} else if argument.Name != "" && !argumentName.MatchString(argument.Name) {
			c.Problem(field+".name", "%q is no argument's name: give one such as endpoints, and any parts of it as a mapping under value", argument.Name)
		}
		seen[argument.Name] = true
		c.exactlyOne(field, "value and valueFrom", argument.Value.JSON != nil, argument.ValueFrom != nil)
		if from := argument.ValueFrom; from != nil {
			c.exactlyOne(field+".valueFrom", "secretKeyRef and configMapKeyRef", from.SecretKeyRef != nil, from.ConfigMapKeyRef != nil)
			c.keyRefs(field+".valueFrom", from.SecretKeyRef, from.ConfigMapKeyRef)
		}
	}
	c.files("state.backendConfigFiles", s.Source.Path, s.State.BackendFiles())
	for i, file := range s.State.BackendFiles() {
		if strings.Contains(file, "=") {
			c.Problem(fmt.Sprintf("state.backendConfigFiles[%d]", i), "%q is no file's name to the engine: put a value under state.backendConfig", file)
		}
	}
}

func (c checker) env(s *Settings) {
	for i, env := range s.Env {
		field := fmt.Sprintf("env[%d]", i)
		if strings.ContainsAny(env.Name, "=\x00") {
			c.Problem(field+".name", "%q cannot name an environment variable: put the value under `value`", env.Name)
		}
		if from := env.ValueFrom; from != nil {
			c.exactlyOne(field, "value and valueFrom", env.Value != "", true)
			c.exactlyOne(field+".valueFrom", "secretKeyRef and configMapKeyRef", from.SecretKeyRef != nil, from.ConfigMapKeyRef != nil)
			c.keyRefs(field+".valueFrom", from.SecretKeyRef, from.ConfigMapKeyRef)
		}
	}
	for i, from := range s.EnvFrom {
		field := fmt.Sprintf("envFrom[%d]", i)
		c.exactlyOne(field, "secretRef and configMapRef", from.SecretRef != nil, from.ConfigMapRef != nil)
		for _, ref := range []*ObjectRef{from.SecretRef, from.ConfigMapRef} {
			if ref != nil {
				c.objectName(field, ref.Name)
			}
		}
	}
}
