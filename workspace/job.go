package workspace

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Job is what a workspace may change in the operator's template for its runs.
type Job struct {
	// The pod's service account, which the operator must have allowed. The default is the template's.
	ServiceAccountName string `yaml:"serviceAccountName"`
	// The service account of its previews, which the operator must have allowed too. The default is that of its runs.
	PreviewServiceAccountName string `yaml:"previewServiceAccountName" json:"-"`
	// The container's resources. The default for each is the template's.
	Resources Resources `yaml:"resources"`
	// Labels that the node must have, besides those in the template.
	NodeSelector map[string]string `yaml:"nodeSelector"`
}

// Resources are a container's requests and limits.
type Resources struct {
	// What is set aside for it.
	Requests Quantities `yaml:"requests"`
	// The most that it may use.
	Limits Quantities `yaml:"limits"`
}

// Quantities are amounts as Kubernetes writes them.
type Quantities struct {
	// Cores, such as 500m.
	CPU string `yaml:"cpu"`
	// Bytes, such as 4Gi.
	Memory string `yaml:"memory"`
}

func (c checker) job(job Job) {
	c.objectName("job.serviceAccountName", job.ServiceAccountName)
	c.objectName("job.previewServiceAccountName", job.PreviewServiceAccountName)
	c.quantities("job.resources.requests", job.Resources.Requests)
	c.quantities("job.resources.limits", job.Resources.Limits)
	for _, key := range slices.Sorted(maps.Keys(job.NodeSelector)) {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(job.NodeSelector[key])) > 0 {
			c.Problem("job.nodeSelector."+key, "is not a label and its value: write one like {kubernetes.io/arch: arm64}")
		}
	}
}

func (c checker) quantities(field string, amounts Quantities) {
	c.quantity(field+".cpu", amounts.CPU, "500m or 2")
	c.quantity(field+".memory", amounts.Memory, "512Mi or 4Gi")
	if strings.HasSuffix(amounts.Memory, "m") {
		c.Problem(field+".memory", "%q is thousandths of a byte: write Mi for mebibytes", amounts.Memory)
	}
}

func (c checker) quantity(field, text, example string) {
	if text == "" {
		return
	}
	// The parser takes minutes over a huge exponent.
	if plainQuantity.MatchString(text) {
		if amount, err := resource.ParseQuantity(text); err == nil && amount.Sign() > 0 {
			return
		}
	}
	c.Problem(field, "%q is not an amount: write one like %s", text, example)
}

var plainQuantity = regexp.MustCompile(`^[0-9.]{1,20}[A-Za-z]{0,2}$`)
