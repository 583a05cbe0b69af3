package pulls

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/report/forge"
)

// trust says whether a pull request's code may run with the pod's rights. It is a stored format.
type trust struct {
	// Head is the commit that this was found for.
	Head string `json:"head"`
	// Refusal is why it may not, or empty.
	Refusal string `json:"refusal,omitempty"`
	// Command is the ID of the latest comment in which a writer has asked for a preview of it.
	Command int64 `json:"command,omitempty"`
}

func (t trust) allows(head string) bool { return head != "" && t.Head == head && t.Refusal == "" }

// A command is a comment's first line, so that quoting one does not repeat it. It names the whole commit,
// since anyone can push another with the same first digits.
var command = regexp.MustCompile(`(?i)\A\s*/tfagent[ \t]+preview[ \t]+([0-9a-f]{40})[ \t]*(\r?\n|\z)`)

func commandFor(head string) string { return "/tfagent preview " + head }

// trustOf asks canWrite only about those who matter.
func trustOf(pull forge.Pull, comments []forge.Comment, canWrite func(forge.User) (bool, error)) (trust, error) {
	found := trust{Head: pull.Head}
	for _, comment := range slices.Backward(comments) {
		if asked := command.FindStringSubmatch(comment.Body); asked == nil || !strings.EqualFold(asked[1], pull.Head) {
			continue
		}
		if writer, err := canWrite(comment.Author); err != nil {
			return trust{}, err
		} else if writer {
			found.Command = comment.ID
			return found, nil
		}
	}
	if pull.Fork {
		found.Refusal = "it comes from a fork"
		return found, nil
	}
	writer, err := canWrite(pull.Author)
	if err != nil {
		return trust{}, err
	} else if !writer {
		found.Refusal = "its author may not write to the repository"
	}
	return found, nil
}
