// Package changes says what a plan would do, in forms that are safe to show.
package changes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// Counts are a plan's totals. A replace also counts in Add and in Destroy.
type Counts struct {
	Add       int `json:"add"`
	Change    int `json:"change"`
	Destroy   int `json:"destroy"`
	Replace   int `json:"replace"`
	Imported  int `json:"imported"`
	Moved     int `json:"moved"`
	Forgotten int `json:"forgotten"`
	Outputs   int `json:"outputs"`
	// Actions are the invocations of providers' actions.
	Actions int `json:"actions"`
	// Refreshed are the resources that a refresh-only plan updates in the state.
	Refreshed int `json:"refreshed,omitempty"`
}

// String starts with the adds, changes and destroys, and names the other kinds of change if there are any.
func (c Counts) String() string {
	text := fmt.Sprintf("+%d ~%d -%d", c.Add, c.Change, c.Destroy)
	for _, other := range []struct {
		count int
		kind  string
	}{{c.Imported, "imported"}, {c.Moved, "moved"}, {c.Forgotten, "forgotten"}, {c.Actions, "invoked"}, {c.Refreshed, "refreshed"}} {
		if other.count > 0 {
			text += fmt.Sprintf(", %d %s", other.count, other.kind)
		}
	}
	return text
}

// Describe also says so if only outputs change.
func (c Counts) Describe() string {
	text := c.String()
	if c.Outputs > 0 && c == (Counts{Outputs: c.Outputs}) {
		text += ", only outputs"
	}
	return text
}

// Resource is the change to one resource.
type Resource struct {
	Address string `json:"address"`
	// Action is create, update, replace, delete, forget, import, move, refresh, or invoke for a provider's action.
	Action string `json:"action"`
	// Drifted reports that the change undoes one that was made outside.
	Drifted bool `json:"drifted,omitempty"`
	// ForcedBy names the attributes that force a replacement.
	ForcedBy []string `json:"forcedBy,omitempty"`
	// Before and After have their sensitive values masked. A plan that was applied as soon as it was
	// made may have neither.
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
}

// Summary is what a plan would do.
type Summary struct {
	Counts    Counts
	Resources []Resource
	// DeletesAll reports a plan that deletes every resource and creates none.
	DeletesAll bool
	// Digest is equal for plans that would do the same.
	Digest string
}

// Drifted returns the addresses of the resources that were changed outside.
func (s Summary) Drifted() (addresses []string) {
	for _, resource := range s.Resources {
		if resource.Drifted {
			addresses = append(addresses, resource.Address)
		}
	}
	return addresses
}

// Of summarises a JSON plan.
func Of(plan *tfjson.Plan) Summary {
	var s Summary
	drift := map[string]*tfjson.Change{}
	for _, drifted := range plan.ResourceDrift {
		drift[drifted.Address] = drifted.Change
	}
	sum, kept := digest.New(), 0
	for _, change := range plan.ResourceChanges {
		if change.Mode != tfjson.ManagedResourceMode {
			continue
		}
		action := s.Counts.count(change)
		if action != "delete" && action != "forget" {
			kept++
		}
		if action != "" {
			s.Resources = append(s.Resources, Resource{
				Address: change.Address, Action: action, Drifted: undoes(change.Change, drift[change.Address]), ForcedBy: forcing(change.Change),
			})
			addJSON(sum, change)
		}
	}
	// The engine lists them in no fixed order.
	for _, invoked := range slices.SortedFunc(slices.Values(plan.ActionInvocations), compareInvocations) {
		s.Counts.Actions++
		s.Resources = append(s.Resources, Resource{Address: invoked.Address, Action: "invoke"})
		addJSON(sum, invoked)
	}
	for _, name := range slices.Sorted(maps.Keys(plan.OutputChanges)) {
		if change := plan.OutputChanges[name]; !change.Actions.NoOp() {
			s.Counts.Outputs++
			addJSON(sum.Text(name), change)
		}
	}
	s.DeletesAll, s.Digest = kept == 0 && s.Counts.Destroy > 0, sum.String()
	return s
}

// forcing takes only the first step of each path, which is from the schema: a later one can be a sensitive key.
func forcing(change *tfjson.Change) (attributes []string) {
	for _, path := range change.ReplacePaths {
		if steps, _ := path.([]any); len(steps) > 0 {
			attributes = append(attributes, fmt.Sprint(steps[0]))
		}
	}
	slices.Sort(attributes)
	return slices.Compact(attributes)
}

// OfRefresh summarises a refresh-only plan, whose changes are what it has found outside.
func OfRefresh(plan *tfjson.Plan) Summary {
	s := Of(plan)
	sum := digest.New().Text(s.Digest)
	for _, drifted := range plan.ResourceDrift {
		s.Counts.Refreshed++
		s.Resources = append(s.Resources, Resource{Address: drifted.Address, Action: "refresh"})
		addJSON(sum, drifted)
	}
	s.Digest = sum.String()
	return s
}

func compareInvocations(a, b *tfjson.ActionInvocation) int {
	return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(fmt.Sprint(a.LifecycleActionTrigger), fmt.Sprint(b.LifecycleActionTrigger)))
}

func addJSON[T any](sum digest.Builder, value T) {
	data, _ := json.Marshal(value) // it came from JSON
	sum.Bytes(data)
}

// count adds one resource to the totals and names its action, which is empty if it has none.
func (c *Counts) count(change *tfjson.ResourceChange) (action string) {
	tally := func(happens bool, total *int, name string) {
		if happens {
			*total++
			action = name
		}
	}
	has := func(action tfjson.Action) bool { return slices.Contains(change.Change.Actions, action) }
	tally(change.PreviousAddress != "" && change.PreviousAddress != change.Address, &c.Moved, "move")
	tally(change.Change.Importing != nil, &c.Imported, "import")
	tally(has(tfjson.ActionForget), &c.Forgotten, "forget")
	tally(has(tfjson.ActionUpdate), &c.Change, "update")
	tally(has(tfjson.ActionCreate), &c.Add, "create")
	tally(has(tfjson.ActionDelete), &c.Destroy, "delete")
	tally(has(tfjson.ActionCreate) && has(tfjson.ActionDelete), &c.Replace, "replace")
	return action
}

// undoes reports whether a planned change touches what drifted. Providers also report drift in
// attributes that nobody manages, and in those that they have only normalised.
func undoes(planned, drift *tfjson.Change) bool {
	if drift == nil || drift.Actions.NoOp() {
		return false
	}
	if drift.Actions.Delete() {
		return true
	}
	return !planned.Actions.Delete() && overlap(drift.Before, planned.Before, planned.After)
}

// overlap reports whether some value both moved from recorded to found, and is to move from found to wanted.
func overlap(recorded, found, wanted any) bool {
	// Only leaves are compared, and each once, which keeps the work linear however deep the value.
	inner := children(found)
	if len(inner) == 0 {
		return !same(recorded, found) && !same(found, wanted)
	}
	before, after := children(recorded), children(wanted)
	for key := range inner {
		if overlap(before[key], inner[key], after[key]) {
			return true
		}
	}
	for key := range before {
		if _, visited := inner[key]; !visited && overlap(before[key], nil, after[key]) {
			return true
		}
	}
	return false
}

// children returns the members of a JSON object, or the items of a list by index.
func children(value any) map[string]any {
	object, _ := value.(map[string]any)
	if list, isList := value.([]any); isList {
		object = map[string]any{}
		for i, item := range list {
			object[fmt.Sprint(i)] = item
		}
	}
	return object
}

func same(a, b any) bool {
	blank := func(value any) bool {
		switch value := value.(type) {
		case map[string]any:
			return len(value) == 0
		case []any:
			return len(value) == 0
		default:
			return value == nil || value == "" || value == false
		}
	}
	return blank(a) && blank(b) || reflect.DeepEqual(a, b)
}
