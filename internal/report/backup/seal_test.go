package backup

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/statestore"
)

var ours = labelOf(lifecycle.Name{Namespace: "team", Workspace: "net"}, "object")

func newIdentity(t *testing.T) *age.X25519Identity {
	identity, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	return identity
}

func sealed(t *testing.T, data []byte, l label, to ...*age.X25519Identity) []byte {
	var recipients []string
	for _, identity := range to {
		recipients = append(recipients, identity.Recipient().String())
	}
	chunks := gz.Compress(data)
	object, err := seal(recipients, l, chunks.Size(), func(to io.Writer) error {
		_, err := io.Copy(to, chunks.Reader())
		return err
	})
	testenv.Must(t, err)
	return object
}

func TestAnObjectOpensWholeOrNotAtAll(t *testing.T) {
	noise, first, second := rand.NewChaCha8([32]byte{1}), newIdentity(t), newIdentity(t)
	random := rand.New(noise)
	for _, size := range []int{1, 300, 64<<10 - 200, 200 << 10} {
		data := make([]byte, size)
		_, _ = noise.Read(data)
		object := sealed(t, data, ours, first, second)
		opened, err := unseal(bytes.NewReader(object), []age.Identity{second}, ours, size+100)
		testenv.Equal(t, "that it opens", err == nil && bytes.Equal(opened, data), true)

		decrypted, err := age.Decrypt(bytes.NewReader(object), first)
		testenv.Must(t, err)
		unzipped, err := gzip.NewReader(decrypted)
		testenv.Must(t, err)
		opened, err = io.ReadAll(unzipped)
		testenv.Equal(t, "that any gunzip gives only the content", err == nil && bytes.Equal(opened, data), true)

		for range 40 {
			at, flipped := random.IntN(len(object)), slices.Clone(object)
			flipped[at] ^= 1 << random.IntN(8)
			for _, spoilt := range [][]byte{object[:at], flipped, append(slices.Clone(object), 0)} {
				if _, err := unseal(bytes.NewReader(spoilt), []age.Identity{first}, ours, 1<<20); err == nil {
					t.Fatalf("an object of %d bytes opens after damage at %d", len(object), at)
				}
			}
		}
	}
}

func TestAnObjectThatIsNotTheOneWantedSaysWhy(t *testing.T) {
	key := newIdentity(t)
	open := func(object []byte, limit int) string {
		_, err := unseal(bytes.NewReader(object), []age.Identity{key}, ours, limit)
		return fmt.Sprint(err)
	}
	state := []byte(strings.Repeat("x", 2<<20))
	testenv.Contains(t, open(sealed(t, state, ours, newIdentity(t)), 1<<30), "another key")
	testenv.Contains(t, open(sealed(t, state, label{"2", ours.Workspace, ours.Object}, key), 1<<30), `format version "2"`)
	testenv.Contains(t, open(sealed(t, state, label{"1", "other/net", ours.Object}, key), 1<<30), `workspace "other/net", and not of team/net`)
	testenv.Contains(t, open(sealed(t, state, ours, key), 1<<20), "past the limit")
	testenv.Lacks(t, open([]byte(`{"password": "canary"}`+"\n"), 1<<20), "canary", "<nil>")
	_, err := seal([]string{key.Recipient().String()}, ours, 0, func(io.Writer) error { return io.ErrNoProgress })
	testenv.Equal(t, "that a snapshot which cannot be read fails it", errors.Is(err, io.ErrNoProgress), true)
}

func TestAKeyFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	key := newIdentity(t).String()
	for _, file := range []string{key, "# created\r\n\r\n" + key + "\r\n", "  " + strings.ToLower(key) + "\t\n \n"} {
		identities, err := ParseIdentities([]byte(file))
		testenv.Equal(t, file, fmt.Sprint(identities, err), "["+key+"] <nil>")
	}
	for _, file := range []string{"", testenv.AgeRecipient, key[:len(key)-1]} {
		_, err := ParseIdentities([]byte(file))
		testenv.Contains(t, fmt.Sprint(err), "age-keygen")
		testenv.Lacks(t, fmt.Sprint(err), key[20:50])
	}
}

// The names are a stored format.
func TestANameSaysWhatItIsOfAndNamesSortByAge(t *testing.T) {
	const name = "20300102T030405.000Z_41-0a1b2c3d_Applied_5e6f7a8b_9f8e7d"
	found, isBackup := parseName(name + ".tfstate.gz.age")
	taken := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	testenv.Equal(t, "the backup", found, Backup{statestore.Snapshot{ID: "41-0a1b2c3d", Serial: 41, Cause: statestore.Applied, Lineage: "5e6f7a8b", Time: taken}, "9f8e7d"})
	testenv.Equal(t, "its name", fmt.Sprint(found.Name(), isBackup), name+"true")
	for _, other := range []string{name, name + ".history.json.gz.age", "inner/" + name + ".tfstate.gz.age"} {
		_, isBackup := parseName(other)
		testenv.Equal(t, other, isBackup, false)
	}
	sameSecond := Backup{Snapshot: statestore.Snapshot{ID: "100-00000000", Serial: 100, Time: taken}}
	pushedBack := Backup{Snapshot: statestore.Snapshot{ID: "2-00000000", Serial: 2, Time: taken.Add(time.Millisecond)}}
	testenv.Equal(t, "the order", fmt.Sprint(compare(found, sameSecond), compare(sameSecond, pushedBack)), "-1 -1")
	testenv.Equal(t, "the keys in another order", keysOf([]string{"a", "b", "a"}), keysOf([]string{"b", "a"}))
}
