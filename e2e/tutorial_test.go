package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/testenv"
)

// TestTheTutorial runs the page's blocks in turn, and between them does what it asks of its reader.
func TestTheTutorial(t *testing.T) {
	w, gitea := newWorld(t), testenv.StartGitea(t)
	token := gitea.AddUser("bot")
	gitea.AddUser("writer")
	p := newProject(t, gitea, "tutorial", files{"README.md": "new"})
	files{"token": token + "\n", "backup.env": fmt.Sprintf("AWS_ACCESS_KEY_ID=%s\nAWS_SECRET_ACCESS_KEY=%s\n", testenv.S3AccessKey, testenv.S3SecretKey)}.
		WriteTo(t, filepath.Dir(p.clone.Dir))
	programs := t.TempDir()
	testenv.Must(t, os.Symlink(binary, filepath.Join(programs, "tfagent")))
	w = w.with("PATH="+programs+":"+proc.Lookup(w.env, "PATH"), "GIT_URL="+gitea.URL+"/"+p.name+".git", "FORGE=Gitea", "EXAMPLES="+filepath.Join(testenv.Root(), "examples"),
		"S3_URL=s3://"+testenv.S3Bucket+"/tutorial", "S3_ENDPOINT="+testenv.StartS3(t))
	w.namespace = "tutorial"
	files{".gitconfig": "[user]\nname = test\nemail = test@example.com\n"}.WriteTo(t, proc.Lookup(w.env, "HOME"))

	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(read(t, testenv.Root(), "docs", "tutorial.md"), -1)
	start := func(first string) *process {
		t.Helper()
		text := blocks[0][1]
		if blocks = blocks[1:]; !strings.HasPrefix(text, first) {
			t.Fatalf("the next block does not start with %q:\n%s", first, text)
		}
		command := w.command("bash", "-euo", "pipefail", "-c", strings.TrimSpace(text))
		command.Dir = p.clone.Dir
		return w.launch(command)
	}
	do := func(first string) string {
		t.Helper()
		return start(first).wantExit(0).output()
	}

	do("kubectl create namespace")
	do("cp -r")
	agent := start("tfagent serve")
	testenv.Contains(t, words(do("tfagent init")), "database InSync", "network InSync")
	do("git switch")
	number := p.open("writer", "upgrade")
	testenv.Lacks(t, p.awaitComment(number, "| `database` | Planned; a rule asks for approval", "terraform_data.primary"), "| `network`")
	p.merge(number, "merge")

	database := w.named("database")
	plan, page, b := database.awaitPlan(""), start("tfagent ui"), testenv.StartBrowser(t)
	page.awaitText("\n")
	address := strings.TrimSpace(page.output())
	b.Open(address)
	b.AwaitText("main", "Needs a person")
	b.Open(strings.Split(address, "/?")[0] + database.page() + "/plan")
	b.AwaitText("#approve", plan)
	b.Eval(`document.getElementById("approve").click()`)
	testenv.Contains(t, do("kubectl wait"), "Approve", plan)
	p.awaitComment(number, "Applied")
	testenv.Await(t, "the newest backup", func() bool { return database.status().Data()["backupOwedTime"] == "" })

	agent.signal(syscall.SIGINT).wait()
	do("kubectl delete")
	start("tfagent serve")
	testenv.Contains(t, do("kubectl wait"), "Approve", plan)
	database.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	testenv.Equal(t, "the restored output", database.output("version"), `"16"`)
	testenv.Equal(t, "the blocks that were not run", len(blocks), 0)
}
