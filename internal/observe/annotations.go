package observe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// The limits of what people type into annotations. They bound the record and the audit trail.
const (
	maxUser      = 256
	maxReason    = 500
	maxOneOff    = 16 << 10
	maxAddresses = 100
)

func readAnnotations(seen *lifecycle.Observation, from map[string]string) {
	seen.Annotations = map[lifecycle.Annotation]string{}
	for key, value := range from {
		switch name := lifecycle.Annotation(key); name {
		case lifecycle.Plan, lifecycle.Run, lifecycle.Destroy:
			seen.Annotations[name] = value // the status must give it back exactly
		case lifecycle.Approve, lifecycle.Reject, lifecycle.Override, lifecycle.Signs, lifecycle.Cancel, lifecycle.Suspend, lifecycle.Adopt:
			seen.Annotations[name] = strings.TrimSpace(value)
		case lifecycle.ApprovedBy:
			seen.Annotations[name] = User(value)
		case lifecycle.Why:
			seen.Annotations[name] = Reason(value, nil)
		case lifecycle.OneOff:
			seen.Annotations[name], seen.OneOff = ParseOneOff(value)
		case lifecycle.Preview: // no run may depend on it
		}
	}
}

// Annotations returns a ConfigMap's as an agent reads them.
func Annotations(configMap *corev1.ConfigMap) map[lifecycle.Annotation]string {
	var seen lifecycle.Observation
	readAnnotations(&seen, configMap.Annotations)
	return seen.Annotations
}

// User makes a person's name fit for the audit trail.
func User(name string) string { return logs.Line(name, maxUser) }

// Reason makes what a person gives as a reason fit for the audit trail.
func Reason(text string, secrets []string) string {
	redactor := &redact.Redactor{}
	redactor.Add(secrets...)
	return logs.Line(redactor.Text(text), maxReason)
}

// OneOff is the value of that annotation.
type OneOff struct {
	ID string `json:"id"`
	lifecycle.Operation
}

// ParseOneOff reads a one-off annotation. Text with no ID that can be read is its own ID, so that it gets an answer too.
func ParseOneOff(text string) (id string, request lifecycle.OneOffRequest) {
	if text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); text == "" {
		return "", request
	}
	if len(text) > maxOneOff {
		return text, lifecycle.OneOffRequest{Problem: fmt.Sprintf("it is over %d KiB: target a module, or ask for fewer addresses", maxOneOff>>10)}
	}
	var value OneOff
	err := DecodeRequest(text, &value, `{"id": "1", "targets": ["module.db"], "replace": [], "refreshOnly": false}`)
	if err = cmp.Or(err, value.check()); err != nil {
		return cmp.Or(value.ID, text), lifecycle.OneOffRequest{Problem: logs.Printable(err.Error())}
	}
	return value.ID, lifecycle.OneOffRequest{Operation: value.Operation}
}

// DecodeRequest reads an annotation that holds one JSON object. Its error shows the example.
func DecodeRequest[T any](text string, into *T, example string) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(mistyped.Field, "it"), mistyped.Value)
	} else if err == nil && decoder.InputOffset() != int64(len(text)) {
		err = errors.New("text follows the object")
	}
	if err != nil {
		return fmt.Errorf("%.200s: write it like %s", err.Error(), example)
	}
	return nil
}

func (o OneOff) check() error {
	addresses := slices.Concat(o.Targets, o.Replace)
	switch {
	case o.ID == "":
		return errors.New("it has no id: give it any text that is new")
	case len(addresses) == 0 && !o.RefreshOnly:
		return errors.New("it has no targets, replace or refreshOnly: give one, or ask for an ordinary plan")
	case len(addresses) > maxAddresses:
		return fmt.Errorf("it has over %d addresses: target a module, or ask for fewer", maxAddresses)
	case len(o.Replace) > 0 && o.RefreshOnly:
		return errors.New("a refresh-only plan cannot replace anything: ask for one and then the other")
	}
	for _, address := range addresses {
		if err := changes.CheckAddress(address); err != nil {
			return err
		}
	}
	return nil
}

// suspends takes any value but a clear no, since a typing mistake should stop runs and not start them.
func suspends(value string) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(value))
}

// verifiedPolicy is the name of the admission policy in manifests/verified-approver, which its refusals quote.
const verifiedPolicy = "tfagent-verified-approver"

// NamesAreVerified reports whether that policy holds in the namespace: a dry run with a false name is then refused.
func (r *Reader) NamesAreVerified(ctx context.Context) (bool, error) {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: "tfagent-" + r.name.Workspace + ".probe", Annotations: map[string]string{string(lifecycle.ApprovedBy): "nobody"},
	}}
	err := r.client.ConfigMaps(r.name.Namespace).TryCreate(ctx, probe)
	if kube.Transient(err) {
		return false, err
	}
	return err != nil && strings.Contains(err.Error(), "'"+verifiedPolicy+"'"), nil
}
