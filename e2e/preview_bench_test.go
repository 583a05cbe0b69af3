//go:build bench

package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/testenv/forgemock"
)

// comparePreviews times the whole command, from a push until it has printed the diff.
func comparePreviews(w *world, on string, rounds int, edited func() string) {
	repository := testenv.NewRepository(w.t, w.t.TempDir())
	first := edited()
	repository.Commit(files{"main.tf": first})
	w.put(automatic+allowPreviews+fmt.Sprintf("source: {git: {url: 'file://%s'}}", repository.Dir), "")
	defer w.serve().kill()
	w.awaitOutcome(lifecycle.InSync, lifecycle.Applied, "")
	bare := w.bare(first)
	ours := func() float64 {
		repository.Branch("topic", files{"main.tf": edited()})
		return timed(func() { w.preview(2, "--ref=topic", "--detailed-exitcode") })
	}
	ours()
	row{"A warm preview ÷ plan -out, show -json", on, 1.15}.compare(rounds, ours, func() float64 {
		files{"main.tf": edited()}.WriteTo(w.t, bare.dir)
		return bare.timed("plan -out=plan; show -json plan")
	})
}

func TestBenchPreviewAWS(t *testing.T) {
	cloud := &network{endpoint: testenv.StartMoto(t)}
	comparePreviews(newWorldWith(t, testenv.Terraform).with("AWS_EC2_METADATA_DISABLED=true"), "AWS", 5, cloud.edited)
}

func TestBenchPreviewSmall(t *testing.T) {
	w, edits := newWorldWith(t, testenv.Terraform), 0
	comparePreviews(w, "Terraform, kubernetes provider", 15, func() string {
		edits++
		return withKubernetes(w, fmt.Sprint(edits))
	})
}

func TestBenchPullRequests(t *testing.T) {
	const size, open, polls = 200, 50, 20
	const on = "200 workspaces, 50 pull requests"
	w, engine := newWorldWith(t, testenv.Terraform).counted()
	content, names := monorepoOf(size, 10)
	p := w.mockProject(forgemock.GitLab(t), content)
	for _, name := range names {
		w.enlist(name, automatic+p.settings("GitLab", name), "")
	}
	w.serveFleet(fmt.Sprint("--concurrency=", runtime.NumCPU()+1))
	awaitEach(t, names, func(name string) bool { return w.named(name).status().Phase == lifecycle.InSync })
	push := func(number int, text string) {
		head := p.repository.Branch(fmt.Sprint("topic", number), files{names[number] + "/main.tf": value(text)})
		p.With(func(s *forgemock.State) {
			if number > len(s.Pulls) {
				s.Add(forgemock.Pull{Author: forgemock.Writer, Base: "main"})
			}
			s.Pulls[number-1].Head = head
		})
	}
	first := timed(func() {
		for number := 1; number <= open; number++ {
			push(number, "two")
		}
		for number := 1; number <= open; number++ {
			awaitAll(t, p.shown(number), "success")
		}
	})
	figure("Opening them all", on, "%.0f s until each has its status", first)

	// awaitPolls returns the requests from the start of one poll to that of another.
	awaitPolls := func(count int) (between int) {
		p.With(func(s *forgemock.State) { s.Requests = nil })
		testenv.Await(t, "the polls", func() bool {
			var starts []int
			p.With(func(s *forgemock.State) {
				for i, request := range s.Requests {
					if strings.HasSuffix(request, "/merge_requests") {
						starts = append(starts, i)
					}
				}
			})
			if len(starts) > count {
				between = starts[count] - starts[0]
			}
			return len(starts) > count
		})
		return between
	}
	awaitPolls(3)
	engine.taken()
	limit("An idle poll, in requests", on, float64(awaitPolls(polls))/polls, 3)
	testenv.Equal(t, "the engine's commands while idle", engine.taken(), "")
	took := timed(func() {
		push(25, "three")
		awaitAll(t, p.shown(25), `"three"`, "success")
	})
	awaitPolls(3)
	limit("A push that touches one workspace, in plans", on, float64(strings.Count(engine.taken(), "plan")), 1)
	figure("That push", on, "%.1f s until its comment, with a poll each second", took)

	tip := p.repository.Commit(files{"README.md": "more"})
	p.With(func(s *forgemock.State) { s.Tips["main"], s.Requests = tip, nil })
	awaitEach(t, names, func(name string) bool { return w.named(name).status().Revision == tip })
	awaitPolls(3)
	testenv.Equal(t, "the engine's commands for a README commit to the base", engine.taken(), "")
}
