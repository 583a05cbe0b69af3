package markdown

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestNoLineOfABlockCanEndItOrRunACommand(t *testing.T) {
	pieces := []string{"`", "```", "````", "\n", "\r", "\r\n", "/merge", "\x00", "\x1b", " ", "~~~", "@all", "</details>"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text string
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		lines := strings.Split(strings.TrimSuffix(Block("text", text), "\n"), "\n")
		fence := lines[len(lines)-1]
		testenv.Equal(t, "the first line", lines[0], fence+"text")
		for _, line := range lines[1 : len(lines)-1] {
			if strings.Contains(line, fence) || strings.HasPrefix(line, "/") || strings.HasPrefix(line, "`") || strings.Contains(line, "\r") {
				t.Fatalf("%q gives the line %q", text, line)
			}
		}
	}
}
