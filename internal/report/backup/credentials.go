package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7/pkg/credentials"
	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
)

// The keys of the Secret, which are also the environment's.
const (
	accessKeyID     = "AWS_ACCESS_KEY_ID"
	secretAccessKey = "AWS_SECRET_ACCESS_KEY"
	sessionToken    = "AWS_SESSION_TOKEN"
)

var errNoIdentity = errors.New("there is no credential for the store: set state.backup.secretName, or give the pod an identity " +
	"(a web identity token, EKS Pod Identity, or " + accessKeyID + " and " + secretAccessKey + ")")

// ownIdentity is the process's, or nil. One is kept, so that a role is assumed once for as long as its
// keys last. The node's role is not the pod's identity, so the instance metadata service is never asked.
var ownIdentity = sync.OnceValue(func() *credentials.Credentials {
	switch {
	case os.Getenv(accessKeyID) != "":
		return credentials.NewEnvAWS()
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE")+os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")+os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "":
		return credentials.NewIAM("")
	}
	profile := credentials.NewFileAWSCredentials("", "")
	if keys, err := profile.GetWithContext(nil); err != nil || keys.AccessKeyID == "" {
		return nil
	}
	return profile
})

// fromSecret returns the credential in a Secret, or nil if it holds only a CA, and the Secret's data.
func fromSecret(ctx context.Context, secrets kube.Resource[*corev1.Secret], name string) (*credentials.Credentials, map[string][]byte, error) {
	secret, err := secrets.Find(ctx, name)
	if err != nil {
		return nil, nil, err
	} else if secret == nil {
		return nil, nil, fmt.Errorf("state.backup needs the Secret %s, which does not exist: create it with the keys %s and %s", name, accessKeyID, secretAccessKey)
	}
	value := func(key string) string { return strings.TrimSpace(string(secret.Data[key])) }
	switch id, key := value(accessKeyID), value(secretAccessKey); {
	case id != "" && key != "":
		return credentials.NewStaticV4(id, key, value(sessionToken)), secret.Data, nil
	case len(secret.Data) == 1 && value("ca.crt") != "":
		return nil, secret.Data, nil
	}
	return nil, secret.Data, fmt.Errorf("the Secret %s of state.backup needs the keys %s and %s: add them", name, accessKeyID, secretAccessKey)
}
