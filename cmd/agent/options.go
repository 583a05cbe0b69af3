package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/tfagent/tfagent/agent"
	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/system/memory"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/runner"
)

// options are the flags that commands share.
type options struct {
	kubeconfig, context string
	agent               agent.Config
	logFormat           choice
	terminationLog      string
	// started is set once the command line has been accepted.
	started bool
}

func (o *options) clusterFlags(flags *pflag.FlagSet) {
	o.logFormat = choice{words: []string{"text", "json"}}
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig file (default: KUBECONFIG, the usual file, or the pod's own account)")
	flags.StringVar(&o.context, "context", "", "the kubeconfig context")
	flags.StringVarP(&o.agent.Namespace, "namespace", "n", "", "the workspaces' namespace (default: the context's, or the pod's)")
}

func (o *options) engineFlags(flags *pflag.FlagSet) {
	c := &o.agent
	flags.StringVar(&c.CacheDir, "cache-dir", "", "where engines, providers and sources are cached (default: the user's cache folder, else in --work-dir)")
	flags.StringVar(&c.TerraformMirror.URL, "terraform-mirror", "", "a mirror of Terraform's releases")
	flags.StringVar(&c.TerraformMirror.Key, "terraform-key", "", "a file with the OpenPGP key that signs Terraform's releases (default: HashiCorp's)")
	flags.StringVar(&c.OpenTofuMirror.URL, "opentofu-mirror", "", "a mirror of OpenTofu's releases")
	flags.StringVar(&c.OpenTofuMirror.Key, "opentofu-key", "", "a file with the OpenPGP key that signs OpenTofu's releases (default: OpenTofu's)")
	flags.StringVar(&c.TerragruntMirror.URL, "terragrunt-mirror", "", "a mirror of Terragrunt's releases")
	flags.StringVar(&c.TerragruntMirror.Key, "terragrunt-key", "", "a file with the OpenPGP key that signs Terragrunt's releases (default: Gruntwork's)")
}

// stateFlags are for every command that has to find a workspace's state.
func (o *options) stateFlags(flags *pflag.FlagSet) {
	c := &o.agent
	flags.StringVar(&c.Dir, "dir", "", "a folder with the configuration and workspace.yaml; the ConfigMap's keys win")
	flags.StringVar(&c.WorkDir, "work-dir", "", "a writable folder for the engine (default: in the temporary folder)")
	flags.DurationVar(&c.LeaseDuration, "lease-duration", 30*time.Second, "how long the Lease of an agent that died stands")
	flags.DurationVar(&c.LockTimeout, "lock-timeout", 5*time.Minute, "how long to wait for the Lease; serve waits for ever")
	o.engineFlags(flags)
}

func (o *options) runFlags(flags *pflag.FlagSet) {
	o.stateFlags(flags)
	flags.StringVar(&o.agent.OutputsDir, "outputs-dir", "", "a folder that receives the outputs, a file each")
	flags.DurationVar(&o.agent.StopTimeout, "stop-timeout", 25*time.Second, "from SIGTERM until the engine is killed; keep it 5s under the pod's grace period")
	flags.IntVar(&o.agent.MemoryThreshold, "memory-threshold", memory.DefaultThreshold, "the percentage of the container's memory limit at which the largest engine is stopped; 100 stops none")
	o.agent.CacheLimit = 4 << 30
	flags.Var((*size)(&o.agent.CacheLimit), "cache-limit", "the size that the cache is trimmed to, and the most that work folders keep between runs")
	flags.StringVar(&o.agent.Rollout, "rollout", "", "the rollout that the workspace is in, if this account may not list ConfigMaps")
	flags.StringVar(&o.agent.UIURL, "ui-url", "", "where the web page is served, for links in notifications and comments")
	flags.Var(&o.logFormat, "log-format", "the log's format")
	flags.StringVar(&o.terminationLog, "termination-log", "/dev/termination-log", "a file that receives the last message, if it exists")
}

func (o *options) cluster() (*rest.Config, string, error) {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // every failure that matters comes back as an error
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.context}
	overrides.Context.Namespace = o.agent.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", usage("no cluster is configured: give --kubeconfig, set KUBECONFIG, or mount the pod's service account token")
	} else if err != nil {
		return nil, "", usage("%w: check --kubeconfig and --context", err)
	}
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

func (o *options) client() (*client.Client, error) {
	config, namespace, err := o.cluster()
	if err != nil {
		return nil, err
	}
	return client.New(config, namespace)
}

// completeEngineOptions settles the folders, and reads the key files.
func (o *options) completeEngineOptions() error {
	for _, mirror := range []*runner.Mirror{&o.agent.TerraformMirror, &o.agent.OpenTofuMirror, &o.agent.TerragruntMirror} {
		if mirror.Key != "" && !strings.HasPrefix(mirror.Key, "-----BEGIN") {
			key, err := os.ReadFile(mirror.Key)
			if err != nil {
				return usage("read the signing key: %w", err)
			}
			mirror.Key = string(key)
		}
	}
	if err := settleFolders(&o.agent); err != nil {
		return &exit{exitInvalid, err}
	}
	return nil
}

func (o *options) handler(to io.Writer) slog.Handler {
	if o.logFormat.String() == "json" {
		return slog.NewJSONHandler(to, &slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Value.Kind() == slog.KindDuration {
				return slog.Float64(attr.Key, attr.Value.Duration().Round(time.Millisecond).Seconds())
			}
			return attr
		}})
	}
	return logs.Text{To: to}
}

// withAgent calls use with an agent that logs to out.
func (o *options) withAgent(out io.Writer, use func(*agent.Agent) error) (err error) {
	if o.agent.Cluster, o.agent.Namespace, err = o.cluster(); err != nil {
		return err
	}
	if err := o.completeEngineOptions(); err != nil {
		return err
	}
	// Without a listener, a closed standard output would kill the process in mid-apply.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	sink := logs.NewSink(out, func(count int) { o.agent.Log.Warn("the log's reader fell behind", "linesDropped", count) })
	defer sink.Close(500 * time.Millisecond)
	o.agent.Log = slog.New(o.handler(sink))
	a, err := agent.New(o.agent)
	if err != nil {
		return &exit{exitInvalid, err}
	}
	return use(a)
}

// complain reports an error that no log has.
func (o *options) complain(message string) {
	if o.logFormat.String() == "json" {
		slog.New(o.handler(os.Stdout)).Error(message)
		return
	}
	fmt.Fprintln(os.Stderr, "Error:", message)
}

// terminate leaves the pod's termination message, of which the kubelet keeps the last 4096 bytes.
func (o *options) terminate(message string) {
	if file, err := os.OpenFile(o.terminationLog, os.O_WRONLY|os.O_TRUNC, 0); err == nil {
		_, _ = file.WriteString(logs.Shorten(message, 4000) + "\n")
		_ = file.Close()
	}
}

func installerOf(c agent.Config) runner.Installer {
	return runner.Installer{CacheDir: c.CacheDir, Terraform: c.TerraformMirror, OpenTofu: c.OpenTofuMirror, Terragrunt: c.TerragruntMirror}
}
