// Package gate answers "may this plan be applied?". A Gate judges the plan by the
// workspace's own settings, and Turn then asks about other workspaces.
package gate

import (
	"fmt"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/changes"
	"github.com/tfagent/tfagent/workspace"
)

// Proposal is a plan with changes, and its circumstances.
type Proposal struct {
	Summary changes.Summary
	// Plan is the JSON plan. It is set whenever the settings have rules.
	Plan    string
	Reports changes.Reports
	Consent lifecycle.Consent
	Now     time.Time
}

// Gate may hold a plan back.
type Gate interface {
	Check(Proposal) lifecycle.Verdict
}

// Decide returns the strongest verdict, with the grounds of every gate that gave it. An approval
// answers RequireApproval and nothing else.
func Decide(proposal Proposal, gates ...Gate) (strongest lifecycle.Verdict) {
	for _, gate := range gates {
		switch verdict := gate.Check(proposal); {
		case verdict.Action == lifecycle.RequireApproval && proposal.Consent.Approved:
		case verdict.Action > strongest.Action:
			strongest = verdict
		case verdict.Action == strongest.Action && verdict.Message != "":
			strongest.Message = strings.TrimPrefix(strongest.Message+"; "+verdict.Message, "; ")
		}
	}
	return strongest
}

// Gates returns the gates that validated settings call for. They are for one proposal.
func Gates(settings *workspace.Settings) []Gate {
	return append([]Gate{applyPolicy{settings}, Windows(settings), reports{}}, rulesOf(settings)...)
}

// Verdicts asks each rule apart, for people to read.
func Verdicts(settings *workspace.Settings, proposal Proposal, redactor *redact.Redactor) (verdicts []changes.Verdict) {
	actions := map[lifecycle.Action]workspace.Action{lifecycle.RequireApproval: workspace.RequireApproval, lifecycle.Deny: workspace.Deny}
	for _, rule := range rulesOf(settings) {
		if verdict := rule.Check(proposal); verdict.Action != lifecycle.Allow {
			verdicts = append(verdicts, changes.Verdict{Action: string(actions[verdict.Action]), Message: logs.Line(redactor.Text(verdict.Message), 2000)})
		}
	}
	return verdicts
}

func rulesOf(settings *workspace.Settings) (gates []Gate) {
	input := &ruleInput{}
	for i, r := range settings.Rules {
		gates = append(gates, rule{r, i, input})
	}
	return gates
}

// reports holds back a plan that a hook has failed.
type reports struct{}

func (reports) Check(p Proposal) lifecycle.Verdict {
	var asking []string
	for _, report := range p.Reports {
		if report.Fails() {
			return lifecycle.Verdict{Action: lifecycle.Deny, Reason: lifecycle.HookFailed, Message: report.String()}
		} else if report.AsksApproval() {
			asking = append(asking, report.String())
		}
	}
	if len(asking) == 0 {
		return lifecycle.Verdict{}
	}
	return ask(lifecycle.ApprovalRequired, strings.Join(asking, "; "))
}

// Windows is the one gate whose verdict time alone can change.
func Windows(settings *workspace.Settings) Gate { return newWindows(settings.ApplyWindows) }

// applyPolicy is the setting of that name, and the cases that await a person whatever it says.
type applyPolicy struct{ settings *workspace.Settings }

func ask(reason lifecycle.Reason, why string) lifecycle.Verdict {
	return lifecycle.Verdict{Action: lifecycle.RequireApproval, Reason: reason, Message: why}
}

func (a applyPolicy) Check(p Proposal) lifecycle.Verdict {
	policy, consent := a.settings.ApplyPolicy, p.Consent
	switch doubt := a.doubt(consent); {
	case consent.InAdvance:
		return doubt
	case consent.Destroy && consent.Doubt != "":
		return ask(lifecycle.ApprovalRequired, "it destroys a deleted workspace, and "+consent.Doubt)
	case consent.Destroy:
		return ask(lifecycle.ApprovalRequired, "it destroys the workspace")
	case policy == workspace.Never && consent.Approved:
		return lifecycle.Verdict{Action: lifecycle.Deny, Reason: lifecycle.PolicyDenied, Message: "applyPolicy is Never"}
	case policy == workspace.Never:
		return lifecycle.Verdict{Action: lifecycle.Report}
	case consent.Rejected:
		return lifecycle.Verdict{Action: lifecycle.Report, Reason: lifecycle.Rejected}
	case doubt.Action != lifecycle.Allow:
		return doubt
	case p.Summary.DeletesAll && !consent.OneOff:
		return ask(lifecycle.ApprovalRequired, "it deletes every resource")
	case policy == workspace.Manual || consent.PlanOnly || consent.OneOff:
		return ask(lifecycle.ApprovalRequired, "")
	default:
		return lifecycle.Verdict{}
	}
}

// doubt asks for a person if the workspace's past speaks against an apply that nobody watches.
func (a applyPolicy) doubt(c lifecycle.Consent) lifecycle.Verdict {
	switch limit := a.settings.ApplyRetryLimit; {
	case c.Unrestored != "":
		return ask(lifecycle.StateMissing, c.Unrestored)
	case c.Review == lifecycle.StateMissing:
		return ask(lifecycle.StateMissing, "it may have a state in backups that was never restored, and so may create something twice (approve only if the workspace is new)")
	case c.Review == lifecycle.StateRestored:
		return ask(lifecycle.StateRestored, "the state was restored from a backup, which may lack what was made after it")
	case c.Review == lifecycle.RecordLost:
		return ask(lifecycle.RecordLost, "the workspace's record was lost, with any cancel or unfinished apply that it knew of")
	case c.Review == lifecycle.StateOutdated:
		return ask(lifecycle.StateOutdated, "the adopted state is an old copy, so it may create something twice")
	case c.Review == lifecycle.StateEdited:
		return ask(lifecycle.StateEdited, "the state was edited by hand, so it may create or delete something that it should not")
	case c.Recovers:
		return ask(lifecycle.Interrupted, "the last apply was cut off before it had stored all that it made")
	case c.Review == lifecycle.Interrupted && a.settings.InterruptionPolicy != workspace.InterruptionContinue:
		return ask(lifecycle.Interrupted, "the last apply was cut off, so it may create something twice")
	case c.Review == lifecycle.PossibleRename:
		return ask(lifecycle.PossibleRename, "it looked like a deleted workspace, and only a part of it has been approved since")
	case c.Doubt != "":
		return ask(lifecycle.PossibleRename, c.Doubt)
	case c.OneOff:
	case limit != nil && c.FailedApplies >= int(*limit):
		return ask(lifecycle.RetryLimitReached, fmt.Sprintf("applyRetryLimit is %d, and that many applies of these inputs have failed", *limit))
	case c.Declined:
		return ask(lifecycle.ApprovalRequired, "a plan of the same inputs was rejected")
	case c.ReplacesAgain:
		return ask(lifecycle.ApprovalRequired, "TF_CLI_ARGS still holds a -replace that has been applied (remove it, and next time use --replace)")
	}
	return lifecycle.Verdict{}
}
