package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
	"github.com/klauspost/compress/gzip"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/gz"
)

// label says whose an object is. It is encrypted with the content, so it stays true when the object is
// copied or renamed. It is the comment of an empty gzip member before the content, which gunzip passes over.
type label struct {
	FormatVersion string `json:"formatVersion"`
	// Workspace is namespace/name, and Object is the name that it was stored under.
	Workspace string `json:"workspace"`
	Object    string `json:"object"`
}

func labelOf(name lifecycle.Name, object string) label {
	return label{FormatVersion: "1", Workspace: name.String(), Object: object}
}

// seal encrypts the gzip stream that write gives, of about size bytes.
func seal(recipients []string, l label, size int, write func(io.Writer) error) ([]byte, error) {
	keys, err := age.ParseRecipients(strings.NewReader(strings.Join(recipients, "\n")))
	if err != nil {
		return nil, err
	}
	const perKey = 2 << 10
	sealed := bytes.NewBuffer(make([]byte, 0, size+size>>10+perKey*(len(keys)+1))) // so that it is never copied as it grows
	plain, err := age.Encrypt(sealed, keys...)
	if err != nil {
		return nil, err
	}
	comment, _ := json.Marshal(l) // strings always encode
	member, _ := gzip.NewWriterLevel(plain, gzip.StatelessCompression)
	member.Comment = string(comment)
	err = cmp.Or(member.Close(), write(plain), plain.Close())
	return sealed.Bytes(), err
}

// ErrWrongKey reports an object that none of the identities can open.
var ErrWrongKey = errors.New("is encrypted to another key: give --identity the private key of one of the recipients that state.backup had when it was made")

// unseal returns the content of an object that has the wanted label, if it decompresses to at most limit bytes.
func unseal(sealed io.Reader, identities []age.Identity, wanted label, limit int) ([]byte, error) {
	decrypted, err := age.Decrypt(sealed, identities...)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, ErrWrongKey
	} else if err != nil {
		return nil, damaged(errors.New("it does not start as an age file does")) // age's own error quotes the object
	}
	plain := bufio.NewReader(decrypted)
	found, err := readLabel(plain)
	switch {
	case err != nil:
		return nil, damaged(err)
	case found.FormatVersion != wanted.FormatVersion:
		return nil, fmt.Errorf("has format version %.10q, which this release does not know: use a newer tfagent", found.FormatVersion)
	case found.Workspace != wanted.Workspace:
		return nil, fmt.Errorf("is a backup of workspace %.130q, and not of %s: remove it from that folder, or name another backup", found.Workspace, wanted.Workspace)
	case found.Object != wanted.Object:
		return nil, fmt.Errorf("is a copy of %.130q: give it that name again, or name another backup", found.Object)
	}
	var chunks gz.Chunks
	if size, err := io.Copy(&chunks, io.LimitReader(plain, int64(limit)+1)); err != nil {
		return nil, damaged(err)
	} else if size > int64(limit) {
		return nil, fmt.Errorf("is over the limit of %d MiB", limit>>20)
	}
	data, _, err := chunks.Decompress(limit)
	if err != nil {
		return nil, damaged(err)
	}
	return data, nil
}

func readLabel(plain *bufio.Reader) (found label, err error) {
	member, err := gzip.NewReader(plain)
	if err != nil {
		return found, err
	}
	member.Multistream(false)
	if size, err := io.CopyN(io.Discard, member, 1); size > 0 || !errors.Is(err, io.EOF) || json.Unmarshal([]byte(member.Comment), &found) != nil {
		return found, errors.New("it does not say whose it is")
	}
	return found, nil
}

func damaged(err error) error {
	return fmt.Errorf("is cut off or damaged (%w): try again, or name an earlier backup", err)
}

// ParseIdentities reads the private keys in a file as age-keygen writes it.
func ParseIdentities(file []byte) ([]age.Identity, error) {
	var keys strings.Builder
	for line := range strings.Lines(string(file)) {
		keys.WriteString(strings.ToUpper(strings.TrimSpace(line)) + "\n") // a key means the same in either case
	}
	identities, err := age.ParseIdentities(strings.NewReader(keys.String()))
	if err != nil {
		return nil, lifecycle.Fail(lifecycle.InvalidRequest, "--identity holds no usable private key (%w): give the file that age-keygen wrote, whose key starts with AGE-SECRET-KEY-; "+
			"if that is encrypted, pipe `age -d FILE` to `--identity -`", err)
	}
	return identities, nil
}
