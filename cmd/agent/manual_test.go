package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

// anchors returns the fragments that GitHub makes of a page's headings.
func anchors(page []byte) (found []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllSubmatch(page, -1) {
		text := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(string(heading[1])), "")
		found = append(found, strings.ReplaceAll(text, " ", "-"))
	}
	return found
}

func TestEveryLinkOfTheManualLeadsSomewhereAndTheREADMEListsEveryPage(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))
	testenv.Must(t, err)
	readme, listed := filepath.Join(testenv.Root(), "README.md"), map[string]bool{}
	for _, page := range append(pages, readme) {
		text, err := os.ReadFile(page)
		testenv.Must(t, err)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(string(text), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			listed[target] = listed[target] || page == readme
			content, _ := os.ReadFile(target) // it may be a folder
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.Contains(anchors(content), link[2]) {
				t.Errorf("%s has the broken link %s", filepath.Base(page), link[0][1:])
			}
		}
	}
	for _, page := range pages {
		testenv.Equal(t, "that the README lists "+filepath.Base(page), listed[page], true)
	}
}
