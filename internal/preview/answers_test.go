package preview

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestARequestIsReadAsPeopleTypeItOrRefusedWithWhatToDo(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff {\"ID\": \"1\",\r\n \"Ref\": \" topic \"}\r\n": "1 topic <nil>",
		" ":                                     "  <nil>",
		`{"id": "1", "cancel": true}`:           "1  <nil>",
		`{"id": "1", "ref": "sha256:ab"}`:       "1 sha256:ab <nil>",
		"topic":                                 `topic  tfagent.dev/preview was not taken: invalid character`,
		`{"ref": "a"}`:                          `{"ref": "a"}  tfagent.dev/preview was not taken: it needs an id`,
		`{"id": "1"}`:                           "1  tfagent.dev/preview was not taken: it needs a ref",
		`{"id": "1", "ref": "--upload-pack=x"}`: "is not a branch",
		`{"id": "1", "ref": "a", "dir": "/"}`:   `unknown field "dir"`,
		`{"id": "1", "upload": {"parts": 9}}`:   "8 MiB gzipped",
		strings.Repeat("[", 1<<18):              "over 2 KiB",
	} {
		request, err := ParseRequest(text)
		testenv.Contains(t, fmt.Sprint(request.ID, " ", request.Ref, " ", err), want)
		testenv.Equal(t, "that the ID is short", len(request.ID) <= maxID, true)
	}
}

func TestAnswersStayBoundedAndNoSlotIsTakenFromAPreviewUnderWay(t *testing.T) {
	var answers Answers
	for i := range 100 {
		id := fmt.Sprint(i)
		taken := answers.take(Request{ID: id}, Outcome{Phase: Planning}, noon)
		if i >= keptResults-1 && i < 50 { // all but the first few end
			answers.Find(id).Phase = Planned
		}
		testenv.Equal(t, "whether "+id+" is refused", taken.Phase == Failed, i > 50)
		testenv.Equal(t, "that the first keeps its slot", answers.Find("0").Slot, 1)
		testenv.Equal(t, "that they are bounded", len(answers.Recent) <= keptAnswers && len(answers.Spent) <= keptIDs, true)
	}
	testenv.Equal(t, "whether one that was dropped is still spent", fmt.Sprint(answers.Find("70"), answers.Taken("70")), "<nil> true")
	stored := answersIn(answers.data())
	testenv.Equal(t, "the answers once stored", fmt.Sprint(stored), fmt.Sprint(answers))
}

func TestAPreviewOfADeadAgentFailsAndEveryAnswerExpires(t *testing.T) {
	var answers Answers
	answers.take(Request{ID: "1"}, Outcome{Phase: Planning}, noon)
	_, next := answers.age(noon.Add(time.Second), time.Minute)
	testenv.Equal(t, "what shows meanwhile", answers.data()["handledPreview"]+answers.data()["phase"], "Planning")
	_, next = answers.age(next, time.Minute)
	testenv.Equal(t, "the answer", answers.data()["handledPreview"]+answers.data()["reason"], "1Interrupted")
	testenv.Equal(t, "its end", next, noon.Add(time.Minute+Lifetime))
	expired, next := answers.age(next, time.Minute)
	testenv.Equal(t, "what is left", fmt.Sprint(expired[0].Slot, len(answers.Recent), next.IsZero(), answers.Taken("1")), "1 0 true true")
}

func TestAnyResultFitsItsSecret(t *testing.T) {
	noise := func(size int) string {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		return base64.StdEncoding.EncodeToString(data)
	}
	result := Result{Outcome: Outcome{Phase: Planned}, Diff: changes.Diff{Counts: changes.Counts{Add: 1}, Text: noise(1 << 20)}, Log: logs.Excerpt{Head: noise(1 << 19)}}.fitting()
	data, err := json.Marshal(result)
	testenv.Equal(t, "its parts", fmt.Sprint(len(gz.Compress(data)), err, result.Counts, result.Warnings), "1 <nil> +1 ~0 -0 [This diff was too large to keep whole.]")
}
