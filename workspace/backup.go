package workspace

import (
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"strings"

	"filippo.io/age"
)

// Backup says where the snapshots of a Managed state are copied to, and who can open the copies.
type Backup struct {
	// A bucket and an optional prefix, as s3://bucket/prefix. Each workspace has the folder NAMESPACE/NAME under it.
	URL string `yaml:"url" required:"true"`
	// The address of an S3-compatible store. The default is AWS.
	Endpoint string `yaml:"endpoint"`
	// The bucket's region. By default the store is asked for it.
	Region string `yaml:"region"`
	// A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally AWS_SESSION_TOKEN and ca.crt. The default is the pod's identity.
	SecretName string `yaml:"secretName"`
	// The age public keys that can open a backup, as `age-keygen -y` prints them.
	Recipients []string `yaml:"recipients" required:"true"`
}

var (
	backupURL  = regexp.MustCompile(`^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](?:/([\w./=@+-]{0,500}))?$`)
	regionName = regexp.MustCompile(`^[\w-]{0,63}$`)
)

func (c checker) backup(s State) {
	const field = "state.backup"
	backup := s.Backup
	if backup == nil {
		return
	}
	if s.Backend == Configured {
		c.Problem(field, "is only for a Managed state: remove it, and back the state up in its own backend")
	}
	if parts := backupURL.FindStringSubmatch(backup.URL); parts == nil || parts[1] != "" && !fs.ValidPath(strings.TrimSuffix(parts[1], "/")) {
		c.Problem(field+".url", "is not of the form s3://bucket/prefix: write the bucket in lower case, the prefix in letters, digits and ._-=@+ with single slashes, and any host under endpoint")
	}
	if endpoint, err := url.Parse(backup.Endpoint); err == nil && endpoint.Host != "" && (strings.Trim(endpoint.Path, "/")+endpoint.RawQuery != "") {
		c.Problem(field+".endpoint", "has more than a host and a port: put the bucket under url")
	} else if backup.Endpoint != "" {
		c.url(field+".endpoint", backup.Endpoint, "https", "http")
	}
	if !regionName.MatchString(backup.Region) {
		c.Problem(field+".region", "is not a region's name: write one like eu-west-1")
	}
	c.objectName(field+".secretName", backup.SecretName)
	c.recipients(field+".recipients", backup.Recipients)
}

// recipients also trims them. It never repeats one, since it may be a private key.
func (c checker) recipients(field string, recipients []string) {
	if len(recipients) == 0 || len(recipients) > maxListLength {
		c.Problem(field, "needs from 1 to %d public keys: make one with `age-keygen -o key.txt`", maxListLength)
		return
	}
	postQuantum := 0
	for i := range recipients {
		item, text := fmt.Sprintf("%s[%d]", field, i), strings.TrimSpace(recipients[i])
		recipients[i] = text
		if strings.HasPrefix(text, "age1pq1") {
			postQuantum++
		}
		if strings.Contains(strings.ToUpper(text), "AGE-SECRET-KEY-") {
			c.Problem(item, "is a private key, and a ConfigMap is not secret: make a new one, and give what `age-keygen -y` prints of it")
		} else if parsed, err := age.ParseRecipients(strings.NewReader(text)); err != nil || len(parsed) != 1 {
			c.Problem(item, "is not one age public key: give what `age-keygen -y key.txt` prints, which starts with age1")
		}
	}
	if postQuantum > 0 && postQuantum < len(recipients) {
		c.Problem(field, "mixes post-quantum keys with others, which age refuses: use one kind")
	}
}
