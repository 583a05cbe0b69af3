package web

import (
	"fmt"
	"strings"

	"github.com/a-h/templ"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
)

// notices are what a page says after a request. An address can name one, and can put in no text of its own.
var notices = map[string]string{
	"plan": "A plan was asked for.", "apply": "A run was asked for. It applies as far as the settings allow.", "cancel": "The cancel was asked for.",
	"suspend": "It is being suspended. An apply that has started goes on.", "resume": "It is being resumed.",
	"approve": "Your approval is set.", "reject": "Your rejection is set.",
	"repeated": "That plan had been decided on already, so the first name and reason stand.",
	"unsigned": "Your approval is set, without your name and reason: the cluster's admission policy is older than those.",
}

// action is a button of a workspace.
type action struct {
	name, label, hint string
	// drastic has the browser ask first, with the hint.
	drastic bool
}

var (
	planAction    = action{"plan", "Plan now", "Makes a new plan, and applies nothing.", false}
	applyAction   = action{"apply", "Apply", "Starts a run that applies as far as the settings allow. It approves nothing.", false}
	suspendAction = action{"suspend", "Suspend", "Lets no run start. An apply that has started goes on.", false}
)

// actions has none above a plan, where they would act on whichever plan has replaced the one that is shown.
func (h header) actions() (actions []action) {
	s := h.status
	if h.tab == "/plan" {
		return nil
	}
	switch {
	case s.Deleted:
	case s.Phase == lifecycle.Suspended:
		actions = []action{{"resume", "Resume", "Lets runs start again.", false}}
	case s.Phase == lifecycle.Destroyed:
		actions = []action{{"apply", "Apply", "This creates everything again, as far as the settings allow.", true}, suspendAction}
	default:
		actions = []action{planAction, applyAction, suspendAction}
	}
	switch {
	case s.Running() || s.AwaitsStart():
		actions = append(actions, action{"cancel", "Cancel run", "This stops the run, even in the middle of an apply.", true})
	case s.Plan+s.ApprovedPlan != "":
		actions = append(actions, action{"cancel", "Discard plan", "This drops the plan. Unlike Reject, it records no reason, and a later run can offer the same changes.", true})
	case s.DestroyIsToCome():
		actions = append(actions, action{"cancel", "Cancel destroy", "This leaves the resources of the deleted workspace as they are.", true})
	case s.Phase == lifecycle.Waiting || s.Phase == lifecycle.Failed && s.Reason.Retried():
		actions = append(actions, action{"cancel", "Cancel retries", "This stops it from going on by itself.", true})
	}
	return actions
}

func ask(v *visit) (templ.Component, error) {
	form := v.request.PostForm
	status, err := v.status()
	if err != nil {
		return nil, err
	}
	// An old page's Apply could undo a destroy that its viewer has not seen. A suspension undoes nothing.
	if form.Get("run") != status.Run && form.Get("action") != "suspend" {
		return nil, fmt.Errorf("run %s has started since this page was shown: look at it first", status.Run)
	}
	switch form.Get("action") {
	case "plan":
		_, err = v.client.Ask(v.ctx, v.name(), lifecycle.Plan)
	case "apply":
		_, err = v.client.Ask(v.ctx, v.name(), lifecycle.Run)
	case "suspend":
		_, err = v.client.Suspend(v.ctx, v.name())
	case "resume":
		_, err = v.client.Resume(v.ctx, v.name())
	case "cancel":
		_, err = v.client.Cancel(v.ctx, v.name())
	default:
		err = errNotFound
	}
	if err == nil {
		v.redirect = v.path() + "?done=" + form.Get("action")
	}
	return nil, err
}

func destroys(operation string) bool { return strings.HasPrefix(operation, "destroy") }

// decide names the plan that the form was made for. The client and the agent both refuse any other.
func decide(v *visit) (templ.Component, error) {
	form := v.request.PostForm
	decision, done := client.Decision{Plan: form.Get("plan"), Reason: form.Get("reason")}, form.Get("decision")
	status, err := v.status()
	var request *client.Request
	switch {
	case err != nil:
	case done == "reject":
		request, err = v.client.Reject(v.ctx, v.name(), decision)
	case done != "approve":
		err = errNotFound
	case decision.Plan == status.Plan && destroys(status.Operation) && strings.TrimSpace(form.Get("confirm")) != v.name():
		err = fmt.Errorf("this plan destroys the workspace, so type its name, %s, to approve it", v.name())
	default:
		request, err = v.client.Approve(v.ctx, v.name(), decision)
	}
	if err != nil {
		return nil, err
	}
	if request.Repeated {
		done = "repeated"
	} else if request.Warning != "" {
		done = "unsigned"
	}
	v.redirect = v.path() + "?done=" + done
	return nil, nil
}
