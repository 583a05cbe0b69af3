package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

// Options say how a process sees a workspace. Each may be left out.
type Options struct {
	// Dir is --dir.
	Dir string
	// Served is set for a process that stays up, and so may destroy a workspace that was deleted.
	Served bool
	// CheckJob refuses job settings that this process cannot honour.
	CheckJob func(workspace.Job) error
	// Assigned reports whether this process is still the one to run the workspace.
	Assigned func(Workspace) bool
}

// Reader reads one workspace, and spares reading again what has not changed. One goroutine at a time
// may use it, but for Annotations.
type Reader struct {
	client  *kube.Client
	name    lifecycle.Name
	options Options
	// folderDigest is that of --dir, as long as its stamp is folderStamp.
	folderStamp, folderDigest string
	outputs                   map[string]cachedOutputs
}

// NewReader returns a Reader. It does not contact the cluster.
func NewReader(client *kube.Client, name lifecycle.Name, options Options) *Reader {
	return &Reader{client: client, name: name, options: options}
}

// Read reads the workspace and its record, straight from the API server.
func (r *Reader) Read(ctx context.Context) (Workspace, *store.Record, error) {
	configMap, record, err := r.readObjects(ctx)
	if err != nil {
		return Workspace{ConfigMap: configMap}, nil, err
	}
	w, err := r.resolved(ctx, configMap, record.Value())
	return w, record, err
}

func (r *Reader) resolved(ctx context.Context, configMap *corev1.ConfigMap, record lifecycle.Record) (Workspace, error) {
	w, err := r.Of(ctx, configMap, record)
	if err != nil {
		return w, err
	}
	return r.Resolve(ctx, w, record, r.Lookup, r.Peer), nil
}

// Reread is Read for one who has the record.
func (r *Reader) Reread(ctx context.Context, record lifecycle.Record) (Workspace, error) {
	configMap, err := r.configMap(ctx)
	if err != nil {
		return Workspace{}, err
	}
	return r.resolved(ctx, configMap, record)
}

// Annotations reads only what the ConfigMap itself says. It is safe to call during any other method.
func (r *Reader) Annotations(ctx context.Context, record lifecycle.Record) (lifecycle.Observation, error) {
	configMap, err := r.configMap(ctx)
	if err != nil || configMap == nil && r.options.Dir != "" && !record.Facts().HadKeys {
		return lifecycle.Observation{}, err
	}
	w, err := NewReader(r.client, r.name, Options{Assigned: r.options.Assigned}).Of(ctx, configMap, record)
	return w.Observation, err
}

func (r *Reader) configMap(ctx context.Context) (*corev1.ConfigMap, error) {
	return r.client.ConfigMaps(r.name.Namespace).Find(ctx, r.name.Workspace)
}

func (r *Reader) readObjects(ctx context.Context) (configMap *corev1.ConfigMap, record *store.Record, err error) {
	var reads errgroup.Group
	reads.Go(func() (err error) {
		configMap, err = r.configMap(ctx)
		return err
	})
	reads.Go(func() (err error) {
		record, err = store.New(r.client, r.name).OpenRecord(ctx)
		return err
	})
	err = reads.Wait()
	return configMap, record, err
}

// Lookup reads an object that the settings refer to, straight from the API server.
func (r *Reader) Lookup(ctx context.Context, object inputs.Object) (map[string][]byte, error) {
	if object.Kind == inputs.Secret {
		secret, err := r.client.Secrets(r.name.Namespace).Find(ctx, object.Name)
		return SecretData(secret), err
	}
	configMap, err := r.client.ConfigMaps(r.name.Namespace).Find(ctx, object.Name)
	return ConfigMapData(configMap), err
}

// Files reads the settings and the files, and nothing that they refer to.
func (r *Reader) Files(configMap *corev1.ConfigMap, record lifecycle.Record) Workspace {
	w := Workspace{ConfigMap: configMap, Observation: lifecycle.Observation{Name: r.name, FromDir: r.options.Dir != "", Served: r.options.Served}}
	seen := &w.Observation
	w.Spec.Keys = ConfigMapData(configMap)
	if seen.Labelled = record.InFleet(); configMap != nil {
		seen.UID, seen.HasKeys, seen.Labelled = string(configMap.UID), len(w.Spec.Keys) > 0, strings.EqualFold(configMap.Labels[names.WorkspaceLabel], "true")
		readAnnotations(seen, configMap.Annotations)
	}
	var problem error
	if seen.Deleted = configMap == nil && (r.options.Dir == "" || record.Facts().HadKeys); seen.Deleted {
		problem = r.missingConfigMap(record)
	} else {
		w.Spec.Settings, problem = r.readSettings(&w)
	}
	if w.HasSettings = problem == nil; w.HasSettings {
		seen.Fingerprint = fingerprint(w.Spec)
	} else {
		w.Spec.Settings, _ = workspace.Parse(nil) // the defaults are valid
		seen.Problem, seen.Unreadable = lifecycle.Invalid(problem), true
	}
	seen.Settings, seen.Source = w.Spec.Settings, source.Identity(w.Spec.Settings.Source)
	seen.Suspend = seen.Settings.Suspend || suspends(seen.Annotations[lifecycle.Suspend])
	seen.Reassigned = r.options.Assigned != nil && !r.options.Assigned(w)
	return w
}

func (r *Reader) missingConfigMap(record lifecycle.Record) error {
	if record.Latest().Number > 0 {
		return fmt.Errorf("the ConfigMap %s is gone from namespace %s: nothing was destroyed and the state is kept; create it again to go on",
			r.name.Workspace, r.name.Namespace)
	}
	return fmt.Errorf("there is no ConfigMap %s in namespace %s: check the name, create it with `kubectl -n %[2]s create configmap %[1]s --from-file=main.tf`, or give --dir",
		r.name.Workspace, r.name.Namespace)
}

func (r *Reader) readSettings(w *Workspace) (*workspace.Settings, error) {
	text, err := r.readFiles(w)
	w.Observation.Observed.Files = digest.Text(w.Spec.Digest, string(text))
	if err != nil {
		return nil, err
	}
	settings, err := workspace.Parse(text)
	if err == nil && settings.Source.Path != "." && r.options.Dir == "" && !source.IsRemote(settings.Source) {
		err = fmt.Errorf("%s: source.path is set, and a ConfigMap has no folders: remove it, or add a source", workspace.FileName)
	}
	return settings, err
}

// readFiles fills in the files of the Spec, and returns the text of the settings.
func (r *Reader) readFiles(w *Workspace) (text []byte, err error) {
	spec, sum := &w.Spec, digest.New()
	defer func() { spec.Digest = sum.String() }()
	text, inKeys := spec.Keys[workspace.FileName]
	delete(spec.Keys, workspace.FileName)
	for _, key := range slices.Sorted(maps.Keys(spec.Keys)) {
		sum.Text(key).Bytes(spec.Keys[key])
		err = errors.Join(err, checkKey(key))
	}
	if r.options.Dir == "" || err != nil {
		return text, err
	}
	spec.Folder = source.Folder{Path: r.options.Dir, Skip: workspace.FileName}.Pinned()
	if stamp := spec.Folder.Stamp(); stamp != r.folderStamp {
		found, err := spec.Folder.Digest()
		if err != nil {
			return text, fmt.Errorf("read --dir: %w", err)
		}
		r.folderStamp, r.folderDigest = stamp, found
	}
	sum.Text(r.folderDigest)
	if inKeys {
		return text, nil
	}
	return spec.Folder.Settings()
}

func checkKey(key string) error {
	if strings.Contains(strings.ToLower(key), ".tfstate") {
		return fmt.Errorf("the ConfigMap has the key %s, and a ConfigMap is not secret: remove the key, and store state with `tfagent state push`", key)
	}
	return source.CheckSettingsName(key)
}
