package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/text/redact"
)

// problem is why a page, or a part of one, cannot be shown.
type problem struct {
	status      int
	title, text string
	// back is where to go from here, if anywhere.
	back string
}

var unreachable = problem{status: http.StatusBadGateway, title: "The cluster cannot be reached", text: "Its API server does not answer. This page tries again by itself."}

func problemOf(err error) problem {
	call, _ := errors.AsType[*kube.Error](err)
	switch {
	case errors.Is(err, errNotFound):
		return problem{status: http.StatusNotFound, title: "There is no such page", text: "Check the address, and that its namespace is one of those that this page was started with."}
	case kube.Unauthorized(err):
		return problem{status: http.StatusUnauthorized, title: "The cluster does not accept your credentials", text: "They may have expired, or be for another audience. Sign in again, and reload this page."}
	case kube.Transient(err) || errors.Is(err, context.DeadlineExceeded):
		return unreachable
	case kube.Denied(err):
		return problem{status: http.StatusForbidden, title: "You may not read this", text: roleFor(call)}
	}
	return problem{status: http.StatusConflict, title: "This cannot be shown", text: sentence((&redact.Redactor{}).Text(err.Error()))}
}

// roleFor says what a viewer lacks for a call.
func roleFor(call *kube.Error) string {
	switch {
	case call.Verb == "patch":
		return needsApprover(call.Namespace)
	case call.Resource == "secrets":
		return fmt.Sprintf("You need the Role `tfagent-viewer` in namespace %s as `tfagent roles` prints it, which names each workspace's plans, logs and outputs. "+
			"If you have that Role, it is older than this workspace or this release, and must be printed again.", call.Namespace)
	case call.Namespace == "":
		return "Showing all namespaces takes a ClusterRole with `list` on ConfigMaps. Otherwise start the page with `--namespaces`."
	}
	return fmt.Sprintf("You need the Role `tfagent-viewer` in namespace %s, which has `%s` on ConfigMaps.", call.Namespace, call.Verb)
}

func needsApprover(namespace string) string {
	return fmt.Sprintf("You need the Role `tfagent-approver` in namespace %s.", namespace)
}

// partial takes the error of a part that a page can do without. It returns an error only if the whole page must fail.
func partial(err error) (*problem, error) {
	if err == nil || kube.Unauthorized(err) || kube.Transient(err) {
		return nil, err
	}
	return new(problemOf(err)), nil
}
