package client

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/gate/graph"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/names"
)

// listing is the namespace's workspaces: those that have a status, and those that are labelled.
type listing struct {
	statuses map[string]lifecycle.Status
	// configMaps lacks those that were deleted.
	configMaps map[string]*corev1.ConfigMap
	parsed     map[string][]string
}

func (c *Client) list(ctx context.Context) (listing, error) {
	listings, err := c.listIn(ctx, c.namespace)
	return listings[c.namespace], err
}

// listIn returns a listing for this client's namespace, and for each other one with workspaces if namespace is empty.
func (c *Client) listIn(ctx context.Context, namespace string) (map[string]listing, error) {
	var owned, labelled corev1.ConfigMapList
	configMaps := c.kube.ConfigMaps(namespace)
	err := cmp.Or(configMaps.List(ctx, metav1.ListOptions{LabelSelector: kube.OwnerLabel}, &owned),
		configMaps.List(ctx, metav1.ListOptions{LabelSelector: names.WorkspaceSelector}, &labelled))
	listings := map[string]listing{}
	of := func(namespace string) listing {
		if _, listed := listings[namespace]; !listed {
			listings[namespace] = listing{map[string]lifecycle.Status{}, map[string]*corev1.ConfigMap{}, map[string][]string{}}
		}
		return listings[namespace]
	}
	of(c.namespace)
	for i, configMap := range labelled.Items {
		l := of(configMap.Namespace)
		l.statuses[configMap.Name], l.configMaps[configMap.Name] = lifecycle.Status{}, &labelled.Items[i]
	}
	for _, configMap := range owned.Items {
		if name, isStatus := names.OfStatus(configMap.Name); isStatus {
			l := of(configMap.Namespace)
			if l.statuses[name] = lifecycle.StatusOf(configMap.Data); l.configMaps[name] == nil && err == nil {
				l.configMaps[name], err = c.kube.ConfigMaps(configMap.Namespace).Find(ctx, name)
			}
		}
	}
	return listings, err
}

// needs takes a workspace's dependencies from its settings, or else from its last run.
func (l listing) needs(name string) []string {
	if needs, known := l.parsed[name]; known {
		return needs
	}
	l.parsed[name] = strings.Fields(l.statuses[name].DependsOn)
	if settings := settingsIn(l.configMaps[name]); settings != nil {
		named, missing := settings.Dependencies(), func(need string) bool { return l.configMaps[need] == nil }
		// Only the status has the present name of a dependency that was renamed.
		if settings.Terragrunt != nil { // a run may have found more
			l.parsed[name] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.DeleteFunc(named, missing), l.parsed[name]))))
		} else if renamed := slices.ContainsFunc(named, missing) && len(named) == len(l.parsed[name]); !renamed {
			l.parsed[name] = named
		}
	}
	return l.parsed[name]
}

// Node is one workspace in the order of dependencies.
type Node struct {
	Name string `json:"name"`
	// Stage is from 1. Workspaces of one stage do not depend on each other.
	Stage     int             `json:"stage"`
	DependsOn []string        `json:"dependsOn"`
	Phase     lifecycle.Phase `json:"phase"`
	// Missing is set for a dependency that was deleted, or is not labelled and has never run.
	Missing bool `json:"missing"`
}

// Graph returns the workspaces, each after those that it depends on.
func (c *Client) Graph(ctx context.Context) ([]Node, error) {
	l, err := c.list(ctx)
	if err != nil {
		return nil, err
	}
	needs := map[string][]string{}
	for name := range l.statuses {
		if l.configMaps[name] != nil {
			needs[name] = l.needs(name)
		}
	}
	stages, err := graph.Stages(needs)
	nodes := []Node{}
	for i, stage := range stages {
		for _, name := range stage {
			nodes = append(nodes, Node{name, i + 1, append([]string{}, needs[name]...), l.statuses[name].Phase, l.configMaps[name] == nil})
		}
	}
	return nodes, err
}

// OwingBackups names the workspaces whose backups have failed.
func OwingBackups(statuses []Status) (owing []string) {
	for _, s := range statuses {
		if s.BackupProblem != "" && !s.Deleted {
			owing = append(owing, s.Name)
		}
	}
	return owing
}
