package scaffold

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

type files = testenv.Files

const configuration = "variable \"token\" {\n  sensitive = true\n}\n"

// request is for a folder with main.tf and more.
func request(t *testing.T, mode Mode, more files) Request {
	return Request{Name: "net", Mode: mode, Dir: more.WriteTo(t, files{"main.tf": configuration}.WriteTo(t, t.TempDir()))}
}

// object has the fields of a ConfigMap and of a Deployment that say where the files are.
type object struct {
	metav1.PartialObjectMetadata
	Data       map[string]string
	BinaryData map[string][]byte
	Spec       struct{ Template corev1.PodTemplateSpec }
}

func render(t *testing.T, r Request) ([]object, Result) {
	t.Helper()
	result, err := Render(r)
	testenv.Must(t, err)
	return objectsIn(t, result), result
}

// objectsIn reads a result as kubectl does, whose parser is not the one that wrote it.
func objectsIn(t *testing.T, result Result) (objects []object) {
	for reader := kubeyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(result.YAML))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		var next object
		testenv.Must(t, errors.Join(err, kubeyaml.Unmarshal(document, &next)))
		objects = append(objects, next)
	}
}

func (o object) keys() files {
	all := files{}
	maps.Copy(all, o.Data)
	for key, data := range o.BinaryData {
		all[key] = string(data)
	}
	return all
}

// delivered is the files that an agent gets, from the workspace's keys and from its volume.
func delivered(objects []object) files {
	all := objects[0].keys()
	for _, volume := range objects[len(objects)-1].Spec.Template.Spec.Volumes {
		if volume.ConfigMap != nil && volume.ConfigMap.Name == objects[1].Name {
			keys := objects[1].keys()
			for _, item := range volume.ConfigMap.Items {
				all[item.Path] = keys[item.Key]
			}
		}
	}
	return all
}

func TestEveryFileArrivesByteForByte(t *testing.T) {
	pieces := []string{
		"\n", "\n", "\n", "\r\n", "\r", " ", "  ", "\t", "---", "...", "\n---\nkind: Secret\n", "#", ": ", "- ", "|", ">", `"`, "'", `\`, "*a", "&a", "!!", "%", "{", "]",
		"yes", "n", "null", "~", "1e3", "0644", "1:20", "word", "$(A)", "é", "😀", "\ufeff", "\u0085", "\u2028", "\u00a0", "\ufffe", "\ufffd", "\x00", "\x1b", "\x7f", "\xff",
		strings.Repeat("a long line ", 30),
	}
	keys := []string{"y", "Off", "null", "1", "1e3", "0x1f", "2026-01-01", "-", ".inf", "a.txt", ".hidden"}
	paths := slices.Concat(keys, []string{"a b", "a_b", "a/b", "d/e/f.tftpl", "ü: #x", "<<", "line\nbreak", "[q],'"})
	random := rand.New(rand.NewPCG(1, 2))
	for round := range testenv.Size(30, 300) {
		want := files{"main.tf": configuration}
		for _, name := range [][]string{keys, paths}[round%2] {
			var content strings.Builder
			for range random.IntN(8) {
				content.WriteString(pieces[random.IntN(len(pieces))])
			}
			want[name] = content.String() + strings.Repeat("\n", random.IntN(2))
		}
		objects, _ := render(t, request(t, Deployment, want))
		if got := delivered(objects); !maps.Equal(got, want) || len(objects) != 5+round%2 {
			t.Fatalf("round %d: %d objects deliver\n%q\nwant\n%q", round, len(objects), got, want)
		}
	}
}

func TestWhatIsLeftOutAndWhatIsFollowed(t *testing.T) {
	r := request(t, Deployment, files{
		".git/HEAD": "", ".terraform/terraform.tfstate": "", "m/.terraform/x": "", "m/.git": "", ".terraform.lock.hcl": "lock", "m/a": "a", "out.yaml": "",
	})
	testenv.Must(t, errors.Join(os.Symlink("m", filepath.Join(r.Dir, "n")), os.Symlink("m/a", filepath.Join(r.Dir, "b"))))
	r.Output, _ = os.Stat(filepath.Join(r.Dir, "out.yaml"))
	objects, result := render(t, r)
	testenv.Equal(t, "the files", fmt.Sprint(delivered(objects)),
		fmt.Sprint(files{"main.tf": configuration, ".terraform.lock.hcl": "lock", "m/a": "a", "n/a": "a", "b": "a"}))
	testenv.Contains(t, strings.Join(result.Notes, "\n"), "out.yaml is left out", "the pod mounts all the files")
}

func TestMountedFilesAreRenamedByAnyEdit(t *testing.T) {
	name := func(more files) string {
		objects, _ := render(t, request(t, CronJob, more))
		return objects[1].Name
	}
	first := name(files{"m/a": "1"})
	testenv.Equal(t, "the name for the same files", name(files{"m/a": "1"}), first)
	if name(files{"m/a": "2"}) == first || name(files{"m/b": "1"}) == first {
		t.Fatal("other files have the same name")
	}
}

func TestNoTwoWorkspacesShareAName(t *testing.T) {
	long := strings.Repeat("a", 56)
	owners := map[string]string{}
	for _, name := range []string{"net", "net-tfagent", "tfagent", "run", long + "a", long + "b", long[:44], long[:45]} {
		r := request(t, CronJob, files{"m/a": ""})
		r.Name = name
		objects, _ := render(t, r)
		for _, o := range objects {
			id := o.Kind + " " + o.Name
			if owners[id] != "" || o.Kind == "CronJob" && (len(o.Name) > maxCronJobName || o.Name == "tfagent" || o.Name == "tfagent-run") {
				t.Errorf("workspace %s cannot have the %s", name, id)
			}
			owners[id] = name
		}
	}
}

func TestFlagsOverrideTheSettingsAndKeepTheRest(t *testing.T) {
	const rest = "timeout: 2h # slow\nschedule: {cron: '0 1 * * *', timeZone: Asia/Tokyo}\n"
	for _, settings := range []string{rest, "---\napplyPolicy: Never\n" + rest + "---\n", "\ufeff" + strings.ReplaceAll(rest, "\n", "\r\n")} {
		r := request(t, CronJob, files{"workspace.yaml": settings})
		r.ApplyPolicy, r.Schedule = "automatic", " @Daily"
		objects, result := render(t, r)
		got, err := workspace.Parse([]byte(objects[0].Data["workspace.yaml"]))
		testenv.Must(t, err)
		testenv.Equal(t, "the settings", fmt.Sprintln(got.ApplyPolicy, got.Timeout, *got.Schedule), "Automatic 2h0m0s {@daily Asia/Tokyo}\n")
		testenv.Contains(t, string(result.YAML), "# slow", `schedule: "@daily"`, "\n  timeZone: Asia/Tokyo", "activeDeadlineSeconds: 8100")
	}
	r := request(t, Fleet, nil)
	r.Schedule, r.Namespace = "0 3 * * *", "team"
	objects, _ := render(t, r)
	testenv.Contains(t, objects[0].Data["workspace.yaml"], `cron: "0 3 * * *"`)
	testenv.Equal(t, "the objects", fmt.Sprintln(len(objects), objects[0].Namespace, objects[0].Labels["tfagent.dev/workspace"]), "1 team true\n")
}

func TestWarningsNameTheFileAndNeverTheSecret(t *testing.T) {
	_, result := render(t, request(t, CronJob, files{
		"prod.tfvars": "", "notes.txt": "https://me:canary-canary@example.com/", "big": strings.Repeat("<", 50<<10),
		"workspace.yaml": "variables: [{name: token, value: canary}]",
	}))
	notes := strings.Join(result.Notes, "\n")
	testenv.Contains(t, notes, "may hold secrets: notes.txt, prod.tfvars.", "variable token is sensitive", "--server-side")
	testenv.Lacks(t, notes, "canary")
	_, result = render(t, request(t, CronJob, nil))
	testenv.Lacks(t, strings.Join(result.Notes, "\n"), "Warning")
}

func TestRefusals(t *testing.T) {
	link := func(target string) func(*Request) {
		return func(r *Request) { testenv.Must(t, os.Symlink(target, filepath.Join(r.Dir, "link"))) }
	}
	many := files{}
	for i := range maxFiles {
		many[fmt.Sprint("z", i)] = ""
	}
	for _, c := range []struct {
		want  string
		files files
		edit  func(*Request)
	}{
		{want: "cannot name a workspace", edit: func(r *Request) { r.Name = "Net" }},
		{want: "cannot name a namespace", edit: func(r *Request) { r.Namespace = "a.b" }},
		{want: "--schedule: ", edit: func(r *Request) { r.Schedule = "0 25 * * *" }},
		{want: "--apply-policy: ", edit: func(r *Request) { r.ApplyPolicy = "Always" }},
		{want: "--image: ", edit: func(r *Request) { r.Image = "a\nb: c" }},
		{want: "takes no --image", edit: func(r *Request) { r.Mode, r.Image = Fleet, "a" }},
		{want: "--dir takes the folder", edit: func(r *Request) { r.Dir += "/main.tf" }},
		{want: "has no configuration files", edit: func(r *Request) { r.Dir = t.TempDir() }},
		{want: "link is a link that cannot be followed", edit: link("..")},
		{want: "is a link that cannot be followed", edit: link(".")},
		{want: "a fleet mounts no files", files: files{"m/a": ""}, edit: func(r *Request) { r.Mode = Fleet }},
		{want: "cannot be written", files: files{"workspace.yaml": "applyPolicy: &p Never\nenv: [{name: A, value: *p}]"}, edit: func(r *Request) { r.ApplyPolicy = "Manual" }},
		{want: "tfagent state push net", files: files{"m/Terraform.TFSTATE.backup": ""}},
		{want: "old.json is state", files: files{"old.json": `{"version": 4, "serial": 2, "lineage": "x"}`}},
		{want: "workspace.yaml line 1", files: files{"workspace.yaml": "aplyPolicy: Never"}},
		{want: "rename it to workspace.yaml", files: files{"workspace.yml": ""}},
		{want: "nobody", files: files{"workspace.yaml": "variables: [{name: nobody, value: 1}]"}},
		{want: "absent.tfvars", files: files{"workspace.yaml": "variableFiles: [absent.tfvars]"}},
		{want: "bare CR", files: files{"b.tf": "# a\rlocals {}\r"}},
		{want: "b.tf line 1", files: files{"b.tf": "}"}},
		{want: "leaves the source", files: files{"b.tf": `module "m" { source = "../m" }`}},
		{want: "big alone has 1024 KiB", files: files{"big": strings.Repeat("a", maxBytes)}},
		{want: "more than 1000 files", files: many},
	} {
		r := request(t, CronJob, c.files)
		if c.edit != nil {
			c.edit(&r)
		}
		if _, err := Render(r); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("the error is %v, want one with %q", err, c.want)
		}
	}
}
