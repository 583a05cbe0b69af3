package preview

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/digest"
)

// The bounds on what is kept of a workspace's previews.
const (
	// keptResults is also how many may be under way.
	keptResults = 5
	keptAnswers = 20
	keptIDs     = 32
	// Lifetime is how long a result is kept.
	Lifetime = 24 * time.Hour
)

// Answer is what has become of one request. It is a stored format.
type Answer struct {
	ID     string `json:"id"`
	Number int    `json:"number"`
	Ref    string `json:"ref,omitempty"`
	Outcome
	// Slot numbers the Secret with the result, from 1. It is 0 if there is none.
	Slot int `json:"slot,omitempty"`
	// Updated is when it ended, or else when its agent last showed that it is alive.
	Updated time.Time `json:"updated"`
	// Cancelling asks that agent to stop.
	Cancelling bool `json:"cancelling,omitempty"`
}

// Answers are a workspace's, oldest first. They are a stored format. The methods do no I/O.
type Answers struct {
	Recent []Answer `json:"recent"`
	// Spent are the digests of the latest IDs, which outlast their answers, and Count is how many there have been.
	Spent []string `json:"spent"`
	Count int      `json:"count"`
}

// Find returns nil if no answer has this ID.
func (a *Answers) Find(id string) *Answer {
	if at := slices.IndexFunc(a.Recent, func(answer Answer) bool { return answer.ID == id }); at >= 0 {
		return &a.Recent[at]
	}
	return nil
}

// Taken reports an ID that an agent has taken.
func (a *Answers) Taken(id string) bool {
	return a.Find(id) != nil || slices.Contains(a.Spent, digest.Text(id))
}

// take adds the answer to a new request, and gives it a slot unless it has ended.
func (a *Answers) take(request Request, outcome Outcome, now time.Time) Answer {
	a.Count++
	a.Spent = append(a.Spent[max(len(a.Spent)-keptIDs+1, 0):], digest.Text(request.ID))
	answer := Answer{ID: request.ID, Number: a.Count, Ref: request.Ref, Outcome: outcome, Updated: now}
	if !outcome.Ended() {
		if answer.Slot = a.freeSlot(); answer.Slot == 0 {
			answer.Outcome = Outcome{Failed, lifecycle.InvalidRequest, fmt.Sprintf("%d previews of this workspace are under way: ask again when one has ended", keptResults)}
		}
	}
	if len(a.Recent) >= keptAnswers { // at most keptResults have a slot
		oldest := slices.IndexFunc(a.Recent, func(old Answer) bool { return old.Slot == 0 })
		a.Recent = slices.Delete(a.Recent, max(oldest, 0), max(oldest, 0)+1)
	}
	a.Recent = append(a.Recent, answer)
	return answer
}

// freeSlot takes one from the oldest preview that has ended, if it must.
func (a *Answers) freeSlot() int {
	for slot := 1; slot <= keptResults; slot++ {
		if !slices.ContainsFunc(a.Recent, func(answer Answer) bool { return answer.Slot == slot }) {
			return slot
		}
	}
	for i, old := range a.Recent {
		if old.Slot != 0 && old.Ended() {
			a.Recent[i].Slot = 0
			return old.Slot
		}
	}
	return 0
}

// age fails the previews whose agent has gone silent, and drops those that have expired. It returns
// the dropped ones, and when to call it again, or zero.
func (a *Answers) age(now time.Time, patience time.Duration) (expired []Answer, next time.Time) {
	var kept []Answer
	for _, answer := range a.Recent {
		if !answer.Ended() && now.Sub(answer.Updated) >= patience {
			answer.Outcome, answer.Updated = Outcome{Failed, lifecycle.Interrupted, "the agent that had it is gone: ask again"}, now
		}
		due := answer.Updated.Add(patience)
		if answer.Ended() {
			due = answer.Updated.Add(Lifetime)
		}
		if due.After(now) {
			kept, next = append(kept, answer), lifecycle.Earliest(next, due)
		} else {
			expired = append(expired, answer)
		}
	}
	a.Recent = kept
	return expired, next
}

const answersKey = "previews.json"

// data also has the latest answer in keys of its own, for kubectl.
func (a *Answers) data() map[string]string {
	all, _ := json.Marshal(a) // plain data always encodes
	var latest Answer
	if len(a.Recent) > 0 {
		latest = a.Recent[len(a.Recent)-1]
	}
	handled := ""
	if latest.Ended() {
		handled = latest.ID
	}
	return map[string]string{
		answersKey: string(all), "id": latest.ID, "handledPreview": handled,
		"phase": string(latest.Phase), "reason": string(latest.Reason), "message": latest.Message,
	}
}

// answersIn takes data that was edited by hand for none.
func answersIn(data map[string]string) (answers Answers) {
	if json.Unmarshal([]byte(data[answersKey]), &answers) != nil {
		return Answers{}
	}
	return answers
}
