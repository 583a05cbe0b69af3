package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/workspace"
)

// This file takes an order to a Job, and its result back.

// orderParts is how many Secrets an order may take: an upload, a ConfigMap and the values that the settings refer to.
const orderParts = 12

// handedOrder is an Order in a Secret. It is a stored format.
type handedOrder struct {
	ID            string            `json:"id"`
	Label         string            `json:"label"`
	Change        source.Change     `json:"change"`
	Upload        gz.Chunks         `json:"upload,omitempty"`
	Settings      []byte            `json:"settings"`
	Keys          map[string][]byte `json:"keys"`
	Digest        string            `json:"digest"`
	Values        inputs.Values     `json:"values"`
	Record        lifecycle.Record  `json:"record"`
	Pins          providers.Pins    `json:"pins"`
	FormerSecrets [][]byte          `json:"formerSecrets"`
}

// JobSecrets names the Secrets that a preview's Job reads, and the one of them that it updates.
func JobSecrets(workspace string) (read []string, updated string) {
	reply := blob.PartNames(workspace, replyKey, 1)
	return append(blob.PartNames(workspace, orderKey, orderParts), reply...), reply[0]
}

// HandOver stores an order for a Job under an ID, with an empty reply: the Job's account can create no Secret.
func (s Store) HandOver(ctx context.Context, id string, order Order) error {
	handed := handedOrder{
		ID: id, Label: order.Task.Label, Change: order.Task.Change, Upload: order.Task.Upload, Settings: order.settings, Keys: order.Spec.Keys,
		Digest: order.Spec.Digest, Values: order.Spec.Values, Record: order.Record, Pins: order.Pins,
	}
	if order.Spec.Settings.Source.Git != nil { // git uses none of these, and the forge's API may
		handed.Values = handed.Values.WithoutSourceKeys("token", "appID", "privateKey")
	}
	for _, value := range order.FormerSecrets {
		handed.FormerSecrets = append(handed.FormerSecrets, []byte(value))
	}
	data, err := json.Marshal(handed)
	if err != nil {
		return err
	}
	chunks := gz.Compress(data)
	if len(chunks) > orderParts {
		return lifecycle.Fail(lifecycle.InvalidRequest, "the folder, the ConfigMap and the values take more than %d MiB gzipped: preview a ref instead", orderParts)
	}
	if _, err := s.blobs.Put(ctx, orderKey, chunks); err != nil {
		return err
	}
	empty, _ := json.Marshal(Result{ID: id}) // plain data always encodes
	_, err = s.blobs.Put(ctx, replyKey, gz.Compress(empty))
	return err
}

// Reply returns what the Job has stored so far. That comes from a pod that runs the change's code.
func (s Store) Reply(ctx context.Context) (Result, error) {
	document, err := blob.Open[Result](ctx, s.blobs, replyKey)
	if err != nil {
		return Result{}, err
	}
	reply := document.Value
	reply.ID, reply.Reason, reply.Message = "", lifecycle.Reason(logs.Line(string(reply.Reason), 40)), logs.Line(reply.Message, 2000)
	return reply, nil
}

// Withdraw deletes the order and the reply. The first holds secrets.
func (s Store) Withdraw(ctx context.Context) error {
	return errors.Join(s.blobs.Delete(ctx, orderKey), s.blobs.Delete(ctx, replyKey))
}

var errWithdrawn = errors.New("the server has withdrawn this preview")

func (s Store) takeOrder(ctx context.Context, id string) (Order, error) {
	const maxOrderSize = 128 << 20
	chunks, err := s.blobs.Find(ctx, orderKey)
	if err != nil || chunks == nil {
		return Order{}, cmp.Or(err, errWithdrawn)
	}
	var handed handedOrder
	data, _, err := chunks.Decompress(maxOrderSize)
	if err = cmp.Or(err, json.Unmarshal(data, &handed)); err != nil || handed.ID != id {
		return Order{}, cmp.Or(err, errWithdrawn)
	}
	order := Order{
		Task: Task{Workspace: s.workspace, Label: handed.Label, Change: handed.Change, Upload: handed.Upload},
		Spec: pipeline.Spec{Keys: handed.Keys, Digest: handed.Digest, Values: handed.Values}, Record: handed.Record, Pins: handed.Pins,
	}
	for _, value := range handed.FormerSecrets {
		order.FormerSecrets = append(order.FormerSecrets, string(value))
	}
	order.Spec.Settings, err = workspace.Parse(handed.Settings)
	return order, err
}

func (s Store) reply(ctx context.Context, id string, result Result) error {
	document, err := blob.Open[Result](ctx, s.blobs, replyKey)
	if err != nil || document.Value.ID != id {
		return cmp.Or(err, errWithdrawn)
	}
	result.ID = id
	document.Value = result.fitting()
	return document.Save(ctx)
}

// CarryOut is a preview's Job. A plan that fails is no error here, since the reply says so.
func (e Environment) CarryOut(ctx context.Context, workspace, id string) error {
	stored := NewStore(e.Client, e.name(workspace))
	order, err := stored.takeOrder(ctx, id)
	if kube.Denied(err) {
		return fmt.Errorf("the preview's account may not read its order: apply what `tfagent roles --previews %s -n %s` prints", workspace, e.Namespace)
	} else if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	planner := e.Planner(workspace)
	defer planner.Close()
	planner.LogsDiff = true
	result := planner.Execute(ctx, order, func(sofar Result) {
		if err := stored.reply(ctx, id, sofar); errors.Is(err, errWithdrawn) {
			stop(err)
		}
	})
	ctx, cancel := clock.Outlive(ctx, 2*time.Second)
	defer cancel()
	return kube.Persist(ctx, func() error { return stored.reply(ctx, id, result) })
}
