package workspace

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Stage is when a hook runs.
type Stage string

// The stages.
const (
	BeforePlan   Stage = "BeforePlan"
	AfterPlan    Stage = "AfterPlan"
	BeforeApply  Stage = "BeforeApply"
	AfterApply   Stage = "AfterApply"
	AfterFailure Stage = "AfterFailure"
)

// FailurePolicy says what a hook's failure does to its run.
type FailurePolicy string

// The failure policies.
const (
	FailureFail            FailurePolicy = "Fail"
	FailureRequireApproval FailurePolicy = "RequireApproval"
	FailureIgnore          FailurePolicy = "Ignore"
)

// Hook is a command that runs in the root module at one stage of a run.
type Hook struct {
	// What logs and messages call it.
	Name string `yaml:"name" required:"true"`
	// When it runs. Hooks of one stage run in the order in which they are listed.
	Stage Stage `yaml:"stage" required:"true" enum:"BeforePlan,AfterPlan,BeforeApply,AfterApply,AfterFailure"`
	// The program and its arguments. No shell reads them.
	Command []string `yaml:"command" required:"true"`
	// How long it may take. The default is what is left of the run's timeout.
	Timeout time.Duration `yaml:"timeout"`
	// What its failure does. RequireApproval is only for AfterPlan.
	FailurePolicy FailurePolicy `yaml:"failurePolicy" default:"Fail" enum:"Fail,RequireApproval,Ignore"`
}

// HooksAt returns the hooks of some stages.
func (s *Settings) HooksAt(stages ...Stage) []Hook {
	return slices.DeleteFunc(slices.Clone(s.Hooks), func(hook Hook) bool { return !slices.Contains(stages, hook.Stage) })
}

func (c checker) hooks(hooks []Hook) {
	const longestName = 63
	if len(hooks) > maxListLength {
		c.Problem("hooks", "takes at most %d items", maxListLength)
		return
	}
	for i, hook := range hooks {
		field := fmt.Sprintf("hooks[%d]", i)
		if !reportName.MatchString(hook.Name) || len(hook.Name) > longestName {
			c.Problem(field+".name", "%.80q cannot name a hook: use at most %d letters and digits, with single dashes, dots or underscores between them", hook.Name, longestName)
		} else if slices.ContainsFunc(hooks[:i], func(other Hook) bool { return other.Name == hook.Name }) {
			c.Problem(field+".name", "%q is used twice: rename one", hook.Name)
		}
		switch {
		case len(hook.Command) == 0 || hook.Command[0] == "" || strings.Contains(strings.Join(hook.Command, ""), "\x00"):
			c.Problem(field+".command", "needs a program and its arguments, as in [make, lambda.zip]")
		case len(hook.Command) == 1 && strings.ContainsAny(hook.Command[0], " \n") && !strings.Contains(strings.Fields(hook.Command[0] + " x")[0], "/"):
			c.Problem(field+".command", "is one item with spaces, and no shell splits it: write [make, lambda.zip], or [sh, -c, TEXT]")
		}
		if hook.Timeout < 0 {
			c.Problem(field+".timeout", "cannot be negative")
		}
		if hook.FailurePolicy == FailureRequireApproval && hook.Stage != AfterPlan {
			c.Problem(field+".failurePolicy", "RequireApproval is only for the stage AfterPlan: use Fail or Ignore")
		}
	}
}
