package statestore

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
)

// writer is what a Lock knows of the state's Secrets.
type writer struct {
	parts  map[int]part // nil until Load
	labels map[string]string
	// owning is set once writes name this Store's owner, and claimed once every part does.
	owning, claimed bool
	// whole is how many parts hold a whole state. It is 0 if there is none, or a write may have begun.
	whole int
	// unfinished is a write whose recovery copy is stored and whose parts may not be.
	unfinished gz.Chunks
	recovery   blob.Ref
}

func (w *writer) indexes() []int { return slices.Sorted(maps.Keys(w.parts)) }

const unfinishedAnnotation = "tfagent.dev/unfinished-write"

// placeholder is the head's data while later parts are overwritten. Stock Terraform does not check
// gzip's checksum, so it could read the old head joined to new parts. This makes every engine fail.
const placeholder = "tfagent has not finished writing this state. Its next run will, and `tfagent state pull` prints it.\n"

// mark stands on the head while a write of several parts is under way.
type mark struct {
	// Replaces is the digest of the head's data during the write. If the head has other data, the
	// stock CLI has written since, and the mark is void.
	Replaces string   `json:"replaces"`
	Owner    Owner    `json:"owner"`
	Copy     blob.Ref `json:"copy"`
}

func markOf(head *corev1.Secret) (found mark, ok bool) {
	return found, head != nil && json.Unmarshal([]byte(head.Annotations[unfinishedAnnotation]), &found) == nil
}

func (m mark) blobs(s *Store) blob.Store {
	return blob.NewStore(s.client, m.Owner.Namespace, m.Owner.Name)
}

// Each holder has a recovery copy of its own, so one that was fenced off cannot spoil its successor's.
func recoveryKey(lockID string) string { return "recovery." + lockID }

// Load reads the state for a holder that may go on to write it, and finishes a write that an earlier
// holder left half done. If a quota leaves no room for that, the state stays Unfinished and the
// next Save tries again. After a *DamagedError, Save can still replace the state.
func (l *Lock) Load(ctx context.Context) (State, error) {
	found, err := l.store.read(ctx, 2)
	if _, damaged := errors.AsType[*DamagedError](err); damaged || found.unfinished != nil {
		found, err = l.store.read(ctx, sweepParts)
	}
	l.writer = writer{}
	if _, damaged := errors.AsType[*DamagedError](err); err != nil && !damaged {
		return State{}, err
	}
	l.parts = map[int]part{}
	for index, secret := range found.parts {
		if secret != nil {
			l.parts[index] = partOf(secret)
		}
	}
	if err != nil {
		return found.state, err
	}
	l.whole = found.used
	err = l.tidy(ctx, found)
	if left, _ := markOf(found.parts.head()); kube.OverQuota(err) && found.unfinished != nil && left.Owner == l.store.owner {
		l.unfinished, l.recovery = found.unfinished, left.Copy // the holder can still plan, and prune
		return found.state, nil
	}
	found.state.Unfinished = found.state.Unfinished && err != nil
	return found.state, err
}

// tidy shuts out a holder that did not end well, and clears up after it.
func (l *Lock) tidy(ctx context.Context, found reading) error {
	left, marked := markOf(found.parts.head())
	if l.previous == "" && !marked && found.used == len(found.parts) {
		return nil
	}
	if err := l.fence(ctx); err != nil {
		return err
	}
	var err error
	switch {
	case found.unfinished != nil:
		err = l.rewrite(ctx, left, found.unfinished, len(found.unfinished))
	case marked:
		err = errors.Join(l.keepOvertaken(ctx, left), l.dropFrom(ctx, found.used))
	default:
		err = l.dropFrom(ctx, found.used)
	}
	if err == nil && marked {
		err = left.blobs(l.store).Delete(ctx, left.Copy.Key)
	}
	if err == nil && l.previous != "" {
		err = l.store.blobs.Delete(ctx, recoveryKey(l.previous))
	}
	return err
}

// keepOvertaken keeps the recovery copy of a write that the stock CLI has since written over.
func (l *Lock) keepOvertaken(ctx context.Context, left mark) error {
	data, err := left.blobs(l.store).Read(ctx, left.Copy, maxJSONSize)
	if err == nil {
		_, err = l.store.Snapshot(ctx, data, Lost)
	}
	if err != nil && !errors.Is(err, blob.ErrGone) {
		return err
	}
	return l.reseal(ctx, 0, unmark)
}

func unmark(meta *metav1.ObjectMeta) { delete(meta.Annotations, unfinishedAnnotation) }

// Claim fences off every earlier holder, names this Store's owner on the state, and adds labels to
// its Secrets. It fails with ErrLost if the state has changed since Load. Where no state is stored
// it writes nothing, and the first Save is the fence.
func (l *Lock) Claim(ctx context.Context, labels map[string]string) error {
	if l.parts == nil {
		return errors.New("the state must be loaded before it is written")
	}
	if err := l.Confirm(ctx); err != nil || l.claimed {
		return err
	}
	l.owning, l.labels = true, labels
	err := l.fence(ctx)
	l.claimed = err == nil
	return err
}

// Save stores a state in place of the loaded one, and returns its gzipped size. No size is refused.
// After ErrLost nothing of another writer's has been touched; after any other error, call it again.
// If a quota leaves no room, the old state stays as it was.
func (l *Lock) Save(ctx context.Context, state []byte) (int, error) {
	if _, err := tfstate.ParseHeader(state); err != nil {
		return 0, err
	}
	chunks := gz.Compress(state)
	err := l.save(ctx, chunks)
	if errors.Is(err, ErrLost) && l.recovery.Key != "" {
		l.withdraw(ctx)
	}
	return chunks.Size(), err
}

// HandOver names another owner on the stored state, if there is one.
func (l *Lock) HandOver(ctx context.Context, to Owner) error {
	if _, err := l.Load(ctx); err != nil {
		return err
	}
	for _, index := range l.indexes() {
		if err := l.reseal(ctx, index, func(meta *metav1.ObjectMeta) { meta.Annotations[ownerAnnotation] = to.String() }); err != nil {
			return err
		}
	}
	return nil
}

// Delete removes the loaded state's Secrets. It fails with ErrLost if they have changed since Load.
func (l *Lock) Delete(ctx context.Context) error {
	if err := l.Confirm(ctx); err != nil {
		return err
	}
	return l.dropFrom(ctx, 0)
}

func (l *Lock) save(ctx context.Context, chunks gz.Chunks) error {
	if err := l.Claim(ctx, l.labels); err != nil {
		return err
	}
	// The recovery copy that the head points to must not be replaced before its write is whole.
	if err := l.finish(ctx, len(l.unfinished)); err != nil {
		return err
	}
	if len(chunks) == 1 {
		return l.commit(ctx, chunks, 1)
	}
	unwritten, err := l.makeRoom(ctx, chunks)
	if err != nil {
		l.giveBackRoom(ctx, err)
		return err
	}
	l.unfinished = chunks
	return l.finish(ctx, unwritten)
}

// finish carries out the write whose recovery copy is stored, if there is one.
func (l *Lock) finish(ctx context.Context, unwritten int) error {
	if l.unfinished == nil {
		return nil
	}
	err := l.rewrite(ctx, mark{Owner: l.store.owner, Copy: l.recovery}, l.unfinished, unwritten)
	if l.noRoomForHead(ctx, err) {
		l.unfinished = nil
		l.giveBackRoom(ctx, err)
	}
	if err != nil {
		return err
	}
	l.unfinished = nil
	return l.dropCopy(ctx)
}

// rewrite points the head to the recovery copy of chunks, and then writes them.
func (l *Lock) rewrite(ctx context.Context, pending mark, chunks gz.Chunks, unwritten int) error {
	head, err := l.refresh(ctx, 0)
	if err != nil {
		return err
	}
	// A head that is a whole state by itself stays readable. With no head at all, older engines
	// would take the other parts for no state.
	data := []byte(placeholder)
	if l.whole == 1 && head != nil {
		data = head.Data[stateKey]
	}
	pending.Replaces = digest.Bytes(data)
	text, err := json.Marshal(pending)
	if err != nil {
		return err
	}
	l.whole = 0
	if err := l.put(ctx, 0, data, func(meta *metav1.ObjectMeta) { meta.Annotations[unfinishedAnnotation] = string(text) }); err != nil {
		return err
	}
	return l.commit(ctx, chunks, unwritten)
}

// commit writes the leading parts that are unwritten. The head goes last, which clears its mark in the same step.
func (l *Lock) commit(ctx context.Context, chunks gz.Chunks, unwritten int) error {
	for index := 1; index < unwritten; index++ {
		if err := l.put(ctx, index, chunks[index], nil); err != nil {
			return err
		}
	}
	if err := l.put(ctx, 0, chunks[0], unmark); err != nil {
		return err
	}
	l.whole = len(chunks)
	return l.dropFrom(ctx, len(chunks))
}

// withdraw removes the extra parts and the recovery copy of a write that failed with ErrLost. It does nothing
// while the head is marked, since a successor may need them. The next Load removes what is left.
func (l *Lock) withdraw(ctx context.Context) {
	found, err := l.store.read(ctx, 2)
	if _, marked := markOf(found.parts.head()); err != nil || marked {
		return
	}
	for _, index := range slices.Backward(l.indexes()) {
		if meta := l.parts[index].meta; index >= max(found.used, 1) {
			_ = l.store.secrets.Delete(ctx, meta.Name, meta.ResourceVersion)
		}
	}
	_ = l.store.blobs.Delete(ctx, l.recovery.Key)
}
