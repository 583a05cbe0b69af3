package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/statestore"
)

// The most that Fetch decompresses.
const (
	maxState   = 1 << 30
	maxHistory = 128 << 20
)

// send stores one snapshot, whose gzip write gives. The state goes last, so a backup that is listed is whole.
func (f *Folder) send(ctx context.Context, snapshot statestore.Snapshot, write func(io.Writer) error, history store.History) error {
	name := Backup{snapshot, f.Keys()}.Name()
	state, err := seal(f.settings.Recipients, labelOf(f.name, name+stateSuffix), snapshot.StoredSize, write)
	if err != nil {
		return err
	}
	text, _ := json.Marshal(history) // it came from JSON
	chunks := gz.Compress(text)
	sealed, err := seal(f.settings.Recipients, labelOf(f.name, name+historySuffix), chunks.Size(), func(to io.Writer) error {
		_, err := io.Copy(to, chunks.Reader())
		return err
	})
	if err == nil {
		err = f.put(ctx, name+historySuffix, sealed)
	}
	if err != nil {
		return err
	}
	return f.put(ctx, name+stateSuffix, state)
}

// Content is all that a backup holds.
type Content struct {
	State   []byte
	History store.History
}

// Fetch reads a backup, and makes sure that it is whole and this workspace's.
func (f *Folder) Fetch(ctx context.Context, backup Backup, identities []age.Identity) (content Content, err error) {
	name := backup.Name()
	if content.State, err = f.open(ctx, name+stateSuffix, identities, maxState); err != nil {
		return Content{}, err
	}
	if _, sum, _ := strings.Cut(backup.Snapshot.ID, "-"); !strings.HasPrefix(digest.Bytes(content.State), sum) {
		return Content{}, fmt.Errorf("%s%s%s holds another state than its name says: name another backup", f, name, stateSuffix)
	}
	history, err := f.open(ctx, name+historySuffix, identities, maxHistory)
	if err == nil {
		err = json.Unmarshal(history, &content.History)
	}
	if err != nil {
		return Content{}, fmt.Errorf("%w; the state itself is whole, and `age -d`, `gunzip` and `tfagent state push` restore it without its history", err)
	}
	return content, nil
}

func (f *Folder) open(ctx context.Context, object string, identities []age.Identity, limit int) ([]byte, error) {
	body, err := f.get(ctx, object)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := unseal(body, identities, labelOf(f.name, object), limit)
	if err != nil {
		return nil, fmt.Errorf("%s%s %w", f, object, err)
	}
	return data, nil
}
