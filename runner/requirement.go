package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// requirement is a version constraint on one engine.
type requirement struct {
	product     product
	text        string
	constraints version.Constraints
}

func parseRequirement(p product, text string) (requirement, error) {
	r := requirement{product: p, text: text}
	if text == "" {
		r.text = ">= " + p.oldest.String()
	}
	var err error
	if r.constraints, err = version.NewConstraint(r.text); err != nil {
		return r, fmt.Errorf("%q is not a version constraint: %w", text, err)
	}
	// Whatever meets a constraint lies at or just after one of its bounds, or just before one.
	candidates := []*version.Version{p.oldest, version.Must(version.NewVersion("0.0.0"))}
	for _, bound := range r.bounds() {
		s := bound.Segments()
		candidates = append(candidates, bound, version.Must(version.NewVersion(fmt.Sprintf("%d.%d.%d", s[0], s[1], s[2]+1))))
	}
	switch {
	case slices.ContainsFunc(candidates, r.metBy):
		return r, nil
	case slices.ContainsFunc(candidates, r.constraints.Check):
		return r, fmt.Errorf("%s %q is too old: %w", p.name, text, ErrUnsupported)
	default:
		return r, fmt.Errorf("no version of %s can meet %q: correct engine.version or required_version", p.name, text)
	}
}

func (r requirement) bounds() (bounds []*version.Version) {
	for _, constraint := range r.constraints {
		if bound, err := version.NewVersion(strings.Trim(constraint.String(), "=!<>~ ")); err == nil {
			bounds = append(bounds, bound)
		}
	}
	return bounds
}

func (r requirement) metBy(v *version.Version) bool {
	return v.Core().GreaterThanOrEqual(r.product.oldest) && r.constraints.Check(v)
}

// newest returns the newest of versions that meets the requirement, or nil.
func (r requirement) newest(versions []*version.Version) *version.Version {
	versions = slices.DeleteFunc(versions, func(v *version.Version) bool { return !r.metBy(v) })
	if len(versions) == 0 {
		return nil
	}
	return slices.MaxFunc(versions, (*version.Version).Compare)
}

// resolve picks the release to download. An exact version needs no index.
func (r requirement) resolve(ctx context.Context) (*version.Version, error) {
	for _, constraint := range r.constraints {
		if exact, err := version.NewVersion(strings.Trim(constraint.String(), "= ")); err == nil {
			return exact, nil
		}
	}
	p := r.product
	released, err := p.site.Versions(ctx)
	if err != nil {
		return nil, fmt.Errorf("nothing on PATH or in the cache meets %s %q, and the releases cannot be listed: %w "+
			"(set %s-mirror, or put %s on PATH)", p.name, r.text, err, p.flag, p.program)
	}
	chosen := r.newest(released)
	if chosen == nil {
		return nil, fmt.Errorf("no release of %s meets %q: correct engine.version or required_version", p.name, r.text)
	}
	return chosen, nil
}
