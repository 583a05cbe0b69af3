package workspace_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

func parse(t *testing.T, text string) *workspace.Settings {
	t.Helper()
	settings, err := workspace.Parse([]byte(text))
	testenv.Must(t, err)
	return settings
}

func TestEveryEmptyValueHasItsDefault(t *testing.T) {
	want := &workspace.Settings{
		APIVersion: "tfagent.dev/v1alpha1", Source: workspace.Source{Path: ".", PollInterval: time.Minute, Trigger: workspace.OnInputs},
		Engine: workspace.Engine{Name: workspace.Terraform}, State: workspace.State{Workspace: "default", HistoryLimit: 10},
		ApplyPolicy: workspace.Manual, InterruptionPolicy: workspace.InterruptionRequireApproval, Timeout: time.Hour,
		OverridePolicy: workspace.Deny, DeletionPolicy: workspace.DeletionKeep, DeletionDelay: 10 * time.Minute, PreviewPolicy: workspace.Deny,
	}
	for _, text := range []string{"", "# nothing\n", "---\n", "applyPolicy:\nstate:\ntimeout: ''\nvariables:"} {
		if got := parse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	const clean = "applyPolicy: Automatic\nsuspend: true\ntimeout: 90m\nengine:\n  name: OpenTofu\n  version: \"1.10\"\nvariables:\n  - name: text\n    value: |\n      é\n      b\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	testenv.Must(t, err)
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "byte-order mark": "\ufeff" + clean, "UTF-16": utf16,
		"markers":     "\n\n---\n" + clean + "---\n\n",
		"letter case": strings.NewReplacer("Automatic", "AUTOMATIC", "OpenTofu", "opentofu", "true", "Yes", "90m", "1H30M").Replace(clean),
		"no quotes":   strings.ReplaceAll(clean, `"`, ""),
		"a merge":     "<<: {suspend: false, applyPolicy: Automatic}\n" + strings.TrimPrefix(clean, "applyPolicy: Automatic\n"),
	} {
		if got := parse(t, text); !reflect.DeepEqual(got, parse(t, clean)) {
			t.Errorf("%s gave %+v", name, got)
		}
	}
}

func TestValuesKeepWhatWasTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"no": `"no"`, "null": "null", "012345678901": `"012345678901"`, "2024-01-02": `"2024-01-02"`, "1e3": "1e3",
		"123456789012345678901234567890": "123456789012345678901234567890", "{1: &a [x], b: *a}": `{"1":["x"],"b":["x"]}`,
	} {
		testenv.Equal(t, typed, string(parse(t, "variables: [{name: v, value: "+typed+"}]").Variables[0].Value.JSON), want)
	}
}

func TestAMistakeIsNamedWithItsLineAndItsFix(t *testing.T) {
	bomb := "variables:\n- name: v\n  value:\n    a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("    a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for _, c := range [][2]string{
		{"\nsource:\n  git:\n    URL: x", `line 4: source.git.URL: unknown field; did you mean "url"?`},
		{"pullRequests: {}", "needs a git source"},
		{"hooks: [{name: a, stage: BeforePlan, command: make lambda.zip}]", "hooks[0].command"},
		{"hooks: [{name: a, stage: BeforePlan, command: [make lambda.zip]}]", "no shell splits it"},
		{"hooks: [{name: a, stage: BeforePlan, command: []}]", "hooks[0].command"},
		{"hooks: [{name: a, stage: Before, command: [make]}]", "BeforePlan"},
		{"hooks: [{name: a, stage: AfterApply, command: [make], failurePolicy: RequireApproval}]", "only for the stage AfterPlan"},
		{"hooks: [{name: a, stage: AfterPlan, command: [x]}, {name: a, stage: AfterPlan, command: [y]}]", `hooks[1].name: "a" is used twice`},
		{"state: {backup: {url: 's3://vault'}}", "recipients"},
		{"state: {backup: {url: 'https://vault', recipients: [x]}}", "state.backup.url: is not of the form s3://bucket/prefix"},
		{"state: {backup: {url: 's3://vault/a/../b', recipients: [x]}}", "state.backup.url: is not of the form"},
		{"state: {backup: {url: 's3://vault', endpoint: 'https://store/vault', recipients: [x]}}", "put the bucket under url"},
		{"state: {backup: {url: 's3://vault', recipients: [age1typo]}}", "state.backup.recipients[0]: is not one age public key"},
		{"state: {backup: {url: 's3://vault', recipients: [AGE-SECRET-KEY-1ABC]}}", "is a private key"},
		{"state: {backend: Configured, backup: {url: 's3://vault', recipients: [" + testenv.AgeRecipient + "]}}", "only for a Managed state"},
		{"pullRequests: {}\nsource: {git: {url: /srv/infra}}", "names no repository on a forge"},
		{"pullRequests: {secretName: s}\nsource: {git: {url: 'git@example.com:a/b'}}", "set forge to GitHub, GitLab or Gitea"},
		{"pullRequests: {}\nsource: {git: {url: 'git@github.com:a/b'}}", "needs a credential"},
		{"pullRequests: {name: a-->b}\nsource: {git: {url: 'git@github.com:a/b', secretName: s}}", "cannot name a commit status"},
		{"pullRequests: {apiURL: 'https://a:b@c'}\nsource: {git: {url: 'git@github.com:a/b', secretName: s}}", "holds a password"},
		{"source: {verify: {secretName: s}}", "only git and OCI sources have signatures"},
		{"kind: ConfigMap", "the known ones are apiVersion, source"},
		{"apiVersion: v1", `"v1" is not one of tfagent.dev/v1alpha1`},
		{"applyPolicy: auto", "is not one of Manual, Automatic, Never"},
		{"dependsOn: [Base]", `dependsOn[0]: "Base" cannot name a workspace`},
		{"variables: [{name: a, valueFrom: {outputRef: {workspace: b}}}]", "outputRef.name: is required"},
		{"job: {resources: {limits: {memory: 4GB}}}", "write one like 512Mi or 4Gi"},
		{"job: {resources: {limits: {memory: 512m}}}", "write Mi for mebibytes"},
		{"job: {resources: {requests: {cpu: 1e999999999}}}", "is not an amount"},
		{"job: {nodeSelector: [a]}", "needs a mapping"},
		{"job:\n  nodeSelector:\n    a b: c", "line 3: job.nodeSelector.a b: is not a label"},
		{"suspend: maybe", "neither true nor false"},
		{"timeout: 30", "write one like 90s"},
		{"timeout: -1s", "must be more than zero"},
		{"schedule: '0 3 * * *'", "needs a mapping with fields from: cron, timeZone"},
		{"schedule: {cron: '0 3 30 2 *'}", "never comes"},
		{"schedule: {cron: '@daily', timeZone: Europe/Berlim}", `schedule.timeZone: "Europe/Berlim" is not a time zone`},
		{"variableFiles: prod.tfvars", "needs a list"},
		{"variableFiles: [../x]", "leaves the source"},
		{"variables:\n- name: a\n  value: 1\n- name: a\n  value: 2", `line 4: variables[1].name: "a" is set twice`},
		{"variables: [{name: a}]", "needs exactly one of value and valueFrom"},
		{"variables: [{value: 1}]", "variables[0].name: is required"},
		{"suspend: true\nsuspend: false", "on line 1 and again on line 2"},
		{"suspend: true\n---\nsuspend: false", "a second document"},
		{"state:\n\tworkspace: a", "indent with spaces"},
		{"timeout:\u00a01h\nsuspend: true", "no-break space"},
		{"```yaml\nsuspend: true\n```", "Markdown fence"},
		{"state: {historyLimit: 1000}", "from 0 to 100"},
		{"state: {workspace: ../x}", "not a workspace name"},
		{"source: {git: {url: 'https://u:hunter2@example.com/x'}}", "holds a password"},
		{"source: {git: {url: '--upload-pack=x'}}", "is not a URL"},
		{"source: {git: {url: 'ext::sh -c x'}}", "is not a URL"},
		{"source: {git: {url: 'git@example.com:x', ref: '--all'}}", "is not a branch"},
		{"engine: {version: latest}", "not a version"},
		{"outputs: {secretName: tfstate-default-net}", "is reserved"},
		{"rules: [{when: changes.destroy}]", "must give true or false"},
		{"applyWindows: [{cron: nightly, duration: 1h, action: Deny}]", "is not a schedule"},
		{"applyWindows: [{cron: '@every 1h', duration: 1m}]", "not @every"},
		{"notifications: [{format: Slack}]", "urlFrom.secretKeyRef.name: is required"},
		{bomb, "aliases included"},
		{"variables: &a [*a]", "aliases included"},
		{strings.Repeat("#", 2<<20), "larger than 1 MiB"},
	} {
		_, err := workspace.Parse([]byte(c[0]))
		if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q gave %v, want %s", c[0], err, c[1])
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("variables: [{name: a, value: {b: [1, &x y, *x]}}]\nschedule: {cron: 'TZ=UTC'}\n<<: [{suspend: no}]")
	f.Fuzz(func(t *testing.T, text string) {
		if settings, err := workspace.Parse([]byte(text)); (settings == nil) == (err == nil) {
			t.Fatalf("got %v and %v", settings, err)
		}
	})
}

func TestAWatchedPathMustBeWithinTheSource(t *testing.T) {
	testenv.Equal(t, "the patterns", len(parse(t, "source: {watch: [config/**, ./a/, '{a,b}/*.yaml']}").Source.Watched()), 3)
	for pattern, want := range map[string]string{
		"../shared": "from the source's top", "/config": "from the source's top", `config\\a`: "forward slashes", "a/../b": "from the source's top",
		"!README.md": "only adds", "a[": "not closed", "**/a/**/a/**/a/**/a/**": "split it",
	} {
		_, err := workspace.Parse(fmt.Appendf(nil, "source: {watch: ['%s']}", pattern))
		testenv.Contains(t, fmt.Sprint(err), "source.watch[0]", want)
	}
}
