// Package outputs publishes a root module's outputs: a key or a file for each, and outputs.json,
// which keeps their types in the form of `terraform output -json`.
package outputs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/system/atomicfile"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
)

// No output's name has a dot, so none collides with this.
const allKey = "outputs.json"

// Set is a root module's outputs by name. As JSON it is a stored format.
type Set map[string]tfstate.Output

// JSON is the content of outputs.json.
func (s Set) JSON() []byte {
	data, _ := json.Marshal(s) // every part came from JSON
	return append(data, '\n')
}

func isKey(name string) bool { return len(validation.IsConfigMapKey(name)) == 0 }

// Keyless returns the names that no key can have. Those outputs are in outputs.json only.
func (s Set) Keyless() []string { return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), isKey) }

// entries gives a string as it is and any other value as JSON.
func (s Set) entries() map[string][]byte {
	entries := map[string][]byte{allKey: s.JSON()}
	for name, output := range s {
		if !isKey(name) {
			continue
		}
		var text string
		var value bytes.Buffer
		if bytes.HasPrefix(output.Value, []byte(`"`)) && json.Unmarshal(output.Value, &text) == nil {
			value.WriteString(text)
		} else {
			_ = json.Compact(&value, output.Value)
		}
		entries[name] = append([]byte{}, value.Bytes()...)
	}
	return entries
}

func checkSize(entries map[string][]byte, kind, name string) error {
	size := 0
	for _, value := range entries {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return fmt.Errorf("the outputs take %d KiB and the %s %s holds at most 1024: make them smaller, or use --outputs-dir", size>>10, kind, name)
	}
	return nil
}

// ToSecret makes a workspace's Secret hold exactly these outputs.
func (s Set) ToSecret(ctx context.Context, secrets kube.Resource[*corev1.Secret], name, owner string) error {
	entries := s.entries()
	if err := checkSize(entries, "Secret", name); err != nil {
		return err
	}
	_, err := secrets.Ensure(ctx, name, owner, func(secret *corev1.Secret) bool {
		changed := !maps.EqualFunc(secret.Data, entries, bytes.Equal)
		secret.Data = entries
		return changed
	})
	return err
}

// Holds reports whether an output is secret as JSON, or any key or string in it is. JSON's escapes can hide one.
func (s Set) Holds(name string, secret func(string) bool) bool {
	if secret(string(s[name].Value)) {
		return true
	}
	decoder := json.NewDecoder(bytes.NewReader(s[name].Value))
	for decoder.UseNumber(); ; {
		token, err := decoder.Token()
		if text, isText := token.(string); err != nil || isText && secret(text) {
			return err == nil
		}
	}
}

// ToConfigMap makes a workspace's ConfigMap hold the outputs that are neither sensitive nor secret.
// An output can lose its mark on the way, or be made from a Secret that no variable calls sensitive.
// It returns the names of those that it left out for being secret.
func (s Set) ToConfigMap(ctx context.Context, configMaps kube.Resource[*corev1.ConfigMap], name, owner string, secret func(string) bool) ([]string, error) {
	public, withheld := Set{}, []string{}
	for key, output := range s {
		switch {
		case output.Sensitive:
		case s.Holds(key, secret):
			withheld = append(withheld, key)
		default:
			public[key] = output
		}
	}
	entries, data := public.entries(), map[string]string{}
	if err := checkSize(entries, "ConfigMap", name); err != nil {
		return nil, err
	}
	for key, value := range entries {
		data[key] = string(value)
	}
	_, err := configMaps.Ensure(ctx, name, owner, func(configMap *corev1.ConfigMap) bool {
		changed := !maps.Equal(configMap.Data, data)
		configMap.Data = data
		return changed
	})
	return withheld, err
}

// ToDir makes a folder hold these outputs, each file replaced in one step and outputs.json last.
// It removes the files of outputs that are gone, and no others.
func (s Set) ToDir(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var earlier Set
	if data, err := os.ReadFile(filepath.Join(dir, allKey)); err == nil {
		_ = json.Unmarshal(data, &earlier)
	}
	entries := s.entries()
	var err error
	for name := range earlier {
		if _, kept := s[name]; !kept && !strings.ContainsAny(name, `./\`) && name != "" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	secret := false
	for name, output := range s {
		if content, hasFile := entries[name]; hasFile {
			err = errors.Join(err, writeFile(filepath.Join(dir, name), content, output.Sensitive))
		}
		secret = secret || output.Sensitive
	}
	return errors.Join(err, writeFile(filepath.Join(dir, allKey), entries[allKey], secret))
}

// writeFile leaves an unchanged file alone, so that an application which watches it is not woken.
func writeFile(path string, content []byte, sensitive bool) error {
	mode := os.FileMode(0o644)
	if sensitive {
		mode = 0o640
	}
	present, err := os.ReadFile(path)
	if err == nil && bytes.Equal(present, content) {
		return os.Chmod(path, mode)
	}
	return atomicfile.Write(path, content, mode)
}
