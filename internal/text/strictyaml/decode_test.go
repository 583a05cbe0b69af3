package strictyaml_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/strictyaml"
)

type settings struct {
	Policy  string            `yaml:"policy" default:"Manual" enum:"Manual,Automatic"`
	Timeout time.Duration     `yaml:"timeout" default:"1h"`
	Limit   int32             `yaml:"limit" default:"10"`
	Suspend bool              `yaml:"suspend"`
	Items   []item            `yaml:"items"`
	Labels  map[string]string `yaml:"labels"`
	Extra   *item             `yaml:"extra"`
}

type item struct {
	Name  string `yaml:"name" required:"true"`
	Value string `yaml:"value"`
}

func decode(text string) (settings, *strictyaml.Document) {
	var s settings
	document := strictyaml.Decode("f.yaml", []byte(text), &s)
	return s, document
}

func TestWhatPeopleTypeIsReadAsTheyMeantIt(t *testing.T) {
	const defaults = "{Manual 1h0m0s 10 false [] map[] <nil>}"
	for text, want := range map[string]string{
		"":                                defaults,
		"# only a comment":                defaults,
		"policy:\ntimeout: ''\nextra: ~":  defaults,
		"---\n---\nlimit: 0\n---\n":       "{Manual 1h0m0s 0 false [] map[] <nil>}",
		"policy: AUTOMATIC\ntimeout: 90S": "{Automatic 1m30s 10 false [] map[] <nil>}",
		"suspend: Yes\r\nlimit: '3'\r\n":  "{Manual 1h0m0s 3 true [] map[] <nil>}",
		"\ufeffsuspend: 'true'":           "{Manual 1h0m0s 10 true [] map[] <nil>}",

		"labels: {version: 1.10, country: no, mode: 0644}":    "{Manual 1h0m0s 10 false [] map[country:no mode:0644 version:1.10] <nil>}",
		"items: [&a {name: a, value: v}, {<<: *a, name: b}]":  "{Manual 1h0m0s 10 false [{a v} {b v}] map[] <nil>}",
		"labels: {<<: [{a: first}, {a: second, b: second}]} ": "{Manual 1h0m0s 10 false [] map[a:first b:second] <nil>}",
	} {
		got, document := decode(text)
		testenv.Must(t, document.Err())
		testenv.Equal(t, text, fmt.Sprint(got), want)
	}
}

func TestEachMistakeIsReportedOnceWithItsLineAndFix(t *testing.T) {
	for text, want := range map[string]string{
		"limit: 1\npolcy: Manual":          `f.yaml line 2: polcy: unknown field; did you mean "policy"?`,
		"Policy: Manual":                   `did you mean "policy"?`,
		"zzzzzzzzzzzz: 1":                  "the known ones are policy, timeout, limit, suspend, items, labels, extra",
		"policy: Auto":                     `policy: "Auto" is not one of Manual, Automatic`,
		"timeout: 30":                      `"30" is not a duration`,
		"limit: 1.5":                       `"1.5" is not a whole number`,
		"limit: 4294967297":                "is not a whole number",
		"suspend: ture":                    `"ture" is neither true nor false`,
		"policy: [Manual]":                 "needs a single value",
		"items: a":                         "items: needs a list",
		"labels: [a]":                      "labels: needs a mapping",
		"extra: a":                         "extra: needs a mapping with fields from: name, value",
		"items:\n- name: a\n- value: v":    "f.yaml line 3: items[1].name: is required",
		"items:\n- title: a":               "f.yaml line 2: items[0].title: unknown field",
		"limit: 1\nlimit: 2":               `"limit" is set on line 1 and again on line 2`,
		"labels: {[a]: b}":                 "the key on line 1 is not a single value",
		"limit: 1\n---\nlimit: 2":          "line 2: a second document starts here",
		"extra:\n  name: a\n  limit: 1":    "line 3: extra.limit: unknown field here, but known further out",
		"items:\n  - name: a\n   value: b": "check the indentation",
		"extra:\n\tname: a":                "indent with spaces",
		"limit:\u00a01\nsuspend: true":     "no-break space",
		"```yaml\nlimit: 1\n```":           "remove the Markdown fence",
	} {
		t.Run(text, func(t *testing.T) {
			_, document := decode(text)
			testenv.Contains(t, fmt.Sprint(document.Err()), "f.yaml", want)
			testenv.Lacks(t, document.Err().Error(), "\n")
		})
	}
}

func TestAMergeOfAnythingButAMappingIsRefused(t *testing.T) {
	for _, text := range []string{"items: [&a {name: a}]\nlabels: {<<: a}", "<<: defaults", "labels: {<<: [[key, value]]}"} {
		_, document := decode(text)
		testenv.Contains(t, fmt.Sprint(document.Err()), "f.yaml", "<<", "*name")
	}
}

func TestAProblemInAnAbsentFieldPointsAtItsNearestParent(t *testing.T) {
	for path, want := range map[string]string{
		"items[1].name": "f.yaml line 4: items[1].name: bad", "items[1].value": "f.yaml line 4: items[1].value: bad", "items[7]": "f.yaml line 2: items[7]: bad",
	} {
		_, document := decode("limit: 1\nitems:\n- name: a\n- name: b")
		document.Problem(path, "bad")
		testenv.Equal(t, "the problem", document.Err().Error(), want)
	}
}

func TestOnlyTheFirstTenProblemsAreShown(t *testing.T) {
	_, document := decode("items:\n" + strings.Repeat("- value: v\n", 50))
	testenv.Contains(t, fmt.Sprint(document.Err()), "items[0]", "items[9]")
	testenv.Lacks(t, document.Err().Error(), "items[10]")
}

func TestADocumentThatExpandsWithoutEndIsRefused(t *testing.T) {
	doubling := "a0: &a0 [x, x]\n"
	for i := range 40 {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"a large file":          {strings.Repeat("#", strictyaml.MaxSize+1), "larger than 1 MiB"},
		"aliases that double":   {doubling, "aliases included"},
		"an alias of itself":    {"items: &a [*a]", "100 levels"},
		"deep lists":            {strings.Repeat("[", 200) + strings.Repeat("]", 200), "100 levels"},
		"a long value repeated": {"items: [&a " + strings.Repeat("x", 100_000) + strings.Repeat(", *a", 50) + "]", "4 MiB of text"},
	} {
		t.Run(name, func(t *testing.T) {
			_, document := decode(c.text)
			testenv.Contains(t, fmt.Sprint(document.Err()), c.want)
		})
	}
}

func TestAnyTextGivesValidSettingsOrAnErrorThatNamesTheFile(t *testing.T) {
	pieces := []string{"policy: ", "items: ", "labels: ", "extra: ", "name: ", "<<: ", "&a ", "*a", "- ", "[", "]", "{", "}", ", ", "\n", "\n  ", "automatic", "~", "---\n", "? "}
	random, accepted := rand.New(rand.NewPCG(1, 1)), 0
	for range 5000 {
		var text string
		for range 1 + random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		got, document := decode(text)
		if err := document.Err(); err != nil {
			testenv.Contains(t, err.Error(), "f.yaml")
		} else if accepted++; got.Policy != "Manual" && got.Policy != "Automatic" || got.Extra != nil && got.Extra.Name == "" {
			t.Fatalf("%q was accepted as %+v", text, got)
		}
	}
	testenv.Equal(t, "that many were accepted", accepted > 100, true)
}
