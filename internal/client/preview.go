package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/text/gz"
)

// previewPoll is short, since a warm preview can take less than a second.
const previewPoll = 25 * time.Millisecond

// PreviewAccount is the service account of a workspace's previews, with the state that it is to read.
type PreviewAccount struct {
	Workspace lifecycle.Name
	// Name is empty if the settings give none.
	Name  string
	State lifecycle.Location
}

// PreviewAccount reads the record, so it is for an operator.
func (c *Client) PreviewAccount(ctx context.Context, name string) (PreviewAccount, error) {
	account := PreviewAccount{Workspace: lifecycle.Name{Namespace: c.namespace, Workspace: name}}
	configMap, err := c.configMaps.Find(ctx, name)
	settings := settingsIn(configMap)
	if err != nil || settings == nil || settings.Job.PreviewServiceAccountName == "" {
		return account, err
	}
	record, err := c.store(name).ReadRecord(ctx)
	if account.Name, account.State = settings.Job.PreviewServiceAccountName, record.State().Location; err == nil && account.State == (lifecycle.Location{}) {
		err = fmt.Errorf("no run of %s has found its state yet: let one go first", name)
	}
	return account, err
}

// SourceTop returns the folder that stands for the top of a workspace's source. dir may be that, or the root module within it.
func (c *Client) SourceTop(ctx context.Context, name, dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
		return "", lifecycle.Fail(lifecycle.InvalidRequest, "--dir %s is not a folder", dir)
	}
	configMap, err := c.workspace(ctx, name)
	settings := settingsIn(configMap)
	if settings == nil {
		return dir, err
	}
	root := filepath.FromSlash(settings.Source.Path)
	if _, err := os.Stat(filepath.Join(dir, root)); err == nil {
		return dir, nil
	}
	if top, isRoot := strings.CutSuffix(dir, string(filepath.Separator)+root); isRoot {
		return top + string(filepath.Separator), nil
	}
	return "", lifecycle.Fail(lifecycle.InvalidRequest, "%s has no folder %s, which is the workspace's source.path: give --dir the top of the source", dir, settings.Source.Path)
}

// asking is one request for a preview, and the wait for its answer.
type asking struct {
	client  *Client
	name    string
	store   preview.Store
	request preview.Request
	// log takes the preview's log, and word of anything that holds it up.
	log      io.Writer
	printed  int
	lastNote string
}

func (c *Client) newPreview(name string, request preview.Request, log io.Writer) *asking {
	return &asking{client: c, name: name, store: c.previews(name), request: request, log: log}
}

// Preview asks an agent for a preview of a ref, or else of a packed folder, and follows it. If ctx ends, it cancels it.
func (c *Client) Preview(ctx context.Context, name, ref string, packed gz.Chunks, log io.Writer) (result preview.Result, err error) {
	const tries = 8
	for try := 1; ; try++ {
		p := c.newPreview(name, preview.Request{ID: newValue(), Ref: ref}, log)
		if err = p.ask(ctx, packed); err == nil {
			result, err = p.follow(ctx)
		}
		if ctx.Err() != nil {
			return result, p.cancel(ctx)
		}
		if err != nil || result.Reason != preview.UploadReplaced || try == tries {
			return result, err
		}
		clock.Pause(ctx, rand.N(time.Duration(try)*time.Second)) // or those that have collided would again
	}
}

// EarlierPreview follows one that has been asked for.
func (c *Client) EarlierPreview(ctx context.Context, name, id string, log io.Writer) (preview.Result, error) {
	p := c.newPreview(name, preview.Request{ID: id}, log)
	if err := p.awaitTaken(ctx); err != nil {
		return preview.Result{}, err
	}
	return p.follow(ctx)
}

// pending returns the ID of the request that is set and not yet taken, if any, and whether ours is taken.
func (p *asking) pending(ctx context.Context) (id string, taken bool, err error) {
	configMap, err := p.client.workspace(ctx, p.name)
	if err != nil {
		return "", false, err
	}
	answers, err := p.store.Answers(ctx)
	if set, _ := preview.ParseRequest(configMap.Annotations[string(lifecycle.Preview)]); !answers.Taken(set.ID) {
		id = set.ID
	}
	return id, answers.Taken(p.request.ID), err
}

var errNotAsked = errors.New("no agent has taken such a preview, and the annotation does not ask for it")

// ask sets the annotation, and sets it again if someone replaces it before an agent has seen it.
func (p *asking) ask(ctx context.Context, packed gz.Chunks) error {
	// An agent takes a request at once. One that stays is given up on, unless it has replaced ours: the two would never end.
	for patience := 2 * time.Second; ; patience = math.MaxInt64 {
		for began := time.Now(); time.Since(began) < patience; {
			if other, taken, err := p.pending(ctx); err != nil || taken {
				return err
			} else if other == "" {
				break
			}
			if err := p.pause(ctx, began, "another request for a preview waits for an agent"); err != nil {
				return err
			}
		}
		if err := p.send(ctx, packed); err != nil {
			return err
		}
		if err := p.awaitTaken(ctx); !errors.Is(err, errNotAsked) {
			return err
		}
	}
}

func (p *asking) send(ctx context.Context, packed gz.Chunks) (err error) {
	if packed != nil {
		if p.request.Upload, err = p.store.PutUpload(ctx, packed); kube.Denied(err) {
			return fmt.Errorf("sending a folder takes `get`, `create`, `update` and `delete` on the Secrets %s: push it and use --ref instead", preview.UploadSecrets(p.name))
		} else if err != nil {
			return err
		}
	}
	if err = p.set(ctx, p.request); err != nil {
		p.dropUpload(ctx)
	}
	return err
}

func (p *asking) dropUpload(ctx context.Context) {
	if p.request.Upload != nil {
		_, _ = p.store.TakeUpload(ctx, *p.request.Upload) // at worst the next one replaces it
	}
}

func (p *asking) set(ctx context.Context, request preview.Request) error {
	text, _ := json.Marshal(request) // strings always encode
	_, err := p.client.request(p.name, lifecycle.Preview, request.ID, 0).set(ctx, annotations{lifecycle.Preview: string(text)})
	return err
}

func (p *asking) awaitTaken(ctx context.Context) error {
	for began := time.Now(); ; {
		switch pending, taken, err := p.pending(ctx); {
		case kube.Transient(err):
		case err != nil || taken:
			return err
		case pending != p.request.ID:
			return errNotAsked
		}
		if err := p.pause(ctx, began, "no agent has taken the request yet: it needs a `tfagent serve`, or the next `tfagent run`"); err != nil {
			return err
		}
	}
}

// pause asks less often the longer it has waited, and then says why, if there is a reason.
func (p *asking) pause(ctx context.Context, began time.Time, why string) error {
	waited := time.Since(began)
	if why != "" && why != p.lastNote && waited > 3*time.Second {
		p.lastNote = why
		_, _ = fmt.Fprintln(p.log, why)
	}
	if !clock.Pause(ctx, min(max(waited/50, previewPoll), time.Second)) {
		return context.Cause(ctx)
	}
	return nil
}

func (p *asking) follow(ctx context.Context) (preview.Result, error) {
	var logged time.Time
	for began := time.Now(); ; {
		answers, err := p.store.Answers(ctx)
		answer := answers.Find(p.request.ID)
		switch {
		case kube.Transient(err):
			answer = &preview.Answer{}
		case err != nil:
			return preview.Result{}, err
		case answer == nil:
			return preview.Result{}, errors.New("the preview has expired: ask for it again")
		case answer.Ended():
			return p.result(ctx, *answer)
		case time.Since(answer.Updated) > 10*time.Minute:
			return preview.Result{}, errors.New("the agent that had the preview is gone, and no other has started: ask again when one has")
		case time.Since(logged) > 2*pollInterval:
			sofar, _ := p.store.Result(ctx, *answer) // the end reports a lasting error
			p.print(sofar)
			logged = time.Now()
		}
		if err := p.pause(ctx, began, answer.Message); err != nil {
			return preview.Result{}, err
		}
	}
}

func (p *asking) print(result preview.Result) {
	_, _ = io.WriteString(p.log, result.Log.From(p.printed))
	p.printed = max(p.printed, result.Log.Length())
}

func (p *asking) result(ctx context.Context, answer preview.Answer) (preview.Result, error) {
	result, err := p.store.Result(ctx, answer)
	switch {
	case err != nil:
		return result, fmt.Errorf("the preview ended as %s, and its result cannot be read: %w", answer.Outcome, err)
	case !result.Ended() && answer.Phase == preview.Planned:
		return result, errors.New("later previews have replaced its result: ask for it again")
	}
	p.print(result)
	result.ID, result.Workspace, result.Outcome = answer.ID, p.name, answer.Outcome
	return result, nil
}

// cancel is for a ctx that has ended.
func (p *asking) cancel(ctx context.Context) error {
	why := context.Cause(ctx)
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer stop()
	pending, taken, err := p.pending(ctx)
	if p.dropUpload(ctx); err == nil && !taken && pending != p.request.ID {
		return why
	}
	if err = cmp.Or(err, p.set(ctx, preview.Request{ID: p.request.ID, Cancel: true})); err != nil {
		return fmt.Errorf("%w, and the preview could not be cancelled: %w", why, err)
	}
	return fmt.Errorf("the preview is cancelled: %w", why)
}
