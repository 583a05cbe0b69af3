package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/workspace"
)

const (
	// callTimeout bounds a call that moves little. An upload gets a second more for each slowestUpload bytes.
	callTimeout   = 15 * time.Second
	slowestUpload = 128 << 10
)

// Folder is where one workspace's backups are.
type Folder struct {
	settings       workspace.Backup
	name           lifecycle.Name
	bucket, prefix string
	// clients each have a credential. The next is tried when the store refuses one.
	clients  []minio.Core
	redactor redact.Redactor
}

// FolderOf returns a workspace's Folder, which is of use once it is connected.
func FolderOf(settings workspace.Backup, name lifecycle.Name) *Folder {
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(settings.URL, "s3://"), "/")
	return &Folder{settings: settings, name: name, bucket: bucket, prefix: path.Join(prefix, name.Namespace, name.Workspace) + "/"}
}

func (f *Folder) String() string { return "s3://" + f.bucket + "/" + f.prefix }

// Destination changes with anything that makes the backups so far the wrong ones.
func (f *Folder) Destination() string {
	return digest.Text(strings.TrimSuffix(f.settings.Endpoint, "/"), f.String(), f.Keys())
}

// Keys returns the short digest of the current recipients, which is part of each new backup's name.
func (f *Folder) Keys() string { return keysOf(f.settings.Recipients) }

// Caller says whose credentials a Folder uses.
type Caller int

// The callers.
const (
	// Agent has the Secret's, or without one the pod's.
	Agent Caller = iota
	// Person has the Secret's and then their own, since an agent need not be allowed to read.
	Person
)

// Connect finds the credentials. The Secret is in namespace. It does not contact the store.
func (f *Folder) Connect(ctx context.Context, cluster *kube.Client, namespace string, caller Caller) (err error) {
	var stored, own *credentials.Credentials
	var secret map[string][]byte
	if f.settings.SecretName != "" {
		stored, secret, err = fromSecret(ctx, cluster.Secrets(namespace), f.settings.SecretName)
	}
	if caller == Person || stored == nil && err == nil {
		own = ownIdentity()
	}
	if stored == nil && own == nil {
		return cmp.Or(err, errNoIdentity)
	}
	for _, key := range []string{accessKeyID, secretAccessKey, sessionToken} {
		f.redactor.Add(strings.TrimSpace(string(secret[key])), os.Getenv(key))
	}
	web, err := source.NewClient(source.Options{Env: os.Environ(), Secret: secret})
	if err != nil {
		return err
	}
	endpoint, _ := url.Parse(cmp.Or(f.settings.Endpoint, "https://s3.amazonaws.com")) // the settings are valid
	for _, identity := range slices.DeleteFunc([]*credentials.Credentials{stored, own}, func(c *credentials.Credentials) bool { return c == nil }) {
		client, err := minio.NewCore(endpoint.Host, &minio.Options{
			Creds: identity, Secure: endpoint.Scheme == "https", Region: f.settings.Region, Transport: web.Transport, MaxRetries: 2,
		})
		if err != nil {
			return fmt.Errorf("state.backup.endpoint: %w", err)
		}
		f.clients = append(f.clients, *client)
	}
	return nil
}

// call makes a request. Its error says what to do, and holds no credential. right is what the request needs.
func (f *Folder) call(right, object string, request func(minio.Core) error) (err error) {
	for _, client := range f.clients {
		if err = request(client); answerTo(err).StatusCode != http.StatusForbidden {
			break
		}
	}
	if err == nil {
		return nil
	}
	if call, failed := errors.AsType[*url.Error](err); failed {
		err = call.Err
	}
	return &refusal{
		text:  fmt.Sprintf("%s on %s%s: %s (%s)", right, f, object, strings.TrimSuffix(logs.Line(f.redactor.Text(err.Error()), 300), "."), adviceOn(err, right)),
		cause: err,
	}
}

// refusal is a request that has failed.
type refusal struct {
	text  string
	cause error
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.cause }

// answerTo is empty unless the store has answered.
func answerTo(err error) minio.ErrorResponse {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	return answer
}

// RulesOutWriting reports whether a failed listing shows that uploads would fail too. A denied listing, throttling
// and an unreachable store do not show that.
func RulesOutWriting(err error) bool {
	answer := answerTo(err)
	return errors.Is(err, http.ErrSchemeMismatch) || answer.StatusCode/100 == 4 && answer.Code != minio.AccessDenied && answer.StatusCode != http.StatusTooManyRequests
}

func adviceOn(err error, right string) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch answer := answerTo(err); {
	case answer.Code == minio.NoSuchBucket:
		return "create the bucket, or correct state.backup.url"
	case answer.Code == minio.NoSuchKey:
		return "name another backup"
	case answer.Code == minio.AuthorizationHeaderMalformed || answer.StatusCode == http.StatusMovedPermanently:
		return "set state.backup.region to the bucket's"
	case answer.StatusCode == http.StatusForbidden && right == "s3:GetObject":
		return "set " + accessKeyID + " and " + secretAccessKey + ", or AWS_PROFILE, to a credential that may read the backups"
	case answer.StatusCode == http.StatusForbidden:
		return "check the credential, and that it has this right"
	case untrusted:
		return "put the store's CA under ca.crt in the Secret that state.backup.secretName names"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "start state.backup.endpoint with http:// if the store has no TLS"
	}
	return "check the store and state.backup.endpoint"
}

// put stores an object unless there is one of that name. It sends an MD5 too, which Object Lock requires.
func (f *Folder) put(ctx context.Context, object string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+time.Duration(len(data)/slowestUpload)*time.Second)
	defer cancel()
	weak, strong := md5.Sum(data), sha256.Sum256(data)
	options := minio.PutObjectOptions{DisableContentSha256: true} // which leaves the digest to us, and sends the body whole
	options.SetMatchETagExcept("*")
	err := f.call("s3:PutObject", "", func(client minio.Core) error {
		_, err := client.PutObject(ctx, f.bucket, f.prefix+object, bytes.NewReader(data), int64(len(data)),
			base64.StdEncoding.EncodeToString(weak[:]), hex.EncodeToString(strong[:]), options)
		return err
	})
	if answerTo(err).StatusCode == http.StatusPreconditionFailed {
		return nil
	}
	return err
}

func (f *Folder) get(ctx context.Context, object string) (body io.ReadCloser, err error) {
	err = f.call("s3:GetObject", object, func(client minio.Core) (err error) {
		body, _, _, err = client.GetObject(ctx, f.bucket, f.prefix+object, minio.GetObjectOptions{})
		return err
	})
	return body, err
}

// list calls each for the folder's objects, until it returns false.
func (f *Folder) list(ctx context.Context, each func(object string, size int64) bool) error {
	return f.call("s3:ListBucket", "", func(client minio.Core) error {
		for object := range client.ListObjectsIter(ctx, f.bucket, minio.ListObjectsOptions{Prefix: f.prefix, Recursive: true}) {
			if object.Err != nil || !each(strings.TrimPrefix(object.Key, f.prefix), object.Size) {
				return object.Err
			}
		}
		return ctx.Err() // the library ends the listing without a word
	})
}

// List returns the backups, oldest first.
func (f *Folder) List(ctx context.Context) (backups []Backup, err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*callTimeout)
	defer cancel()
	err = f.list(ctx, func(object string, size int64) bool {
		if found, isBackup := parseName(object); isBackup {
			found.Snapshot.StoredSize = int(size)
			backups = append(backups, found)
		}
		return true
	})
	isCurrent := func(b Backup) int { return strings.Count(b.Keys, f.Keys()) } // of a snapshot's backups, that one is last
	slices.SortFunc(backups, func(a, b Backup) int { return cmp.Or(compare(a, b), isCurrent(a)-isCurrent(b)) })
	return backups, err
}

// IsEmpty counts any object as a backup, since a later release may name them otherwise.
func (f *Folder) IsEmpty(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	empty := true
	err := f.list(ctx, func(object string, _ int64) bool {
		empty = object == "" // consoles make an object for the folder itself
		return empty
	})
	return empty && err == nil, err
}
