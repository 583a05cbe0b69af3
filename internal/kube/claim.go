package kube

import (
	"context"
	"fmt"
	"math"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/google/uuid"

	"github.com/tfagent/tfagent/internal/system/clock"
)

// Claim is a Lease by which one of several agents takes on a job that is no run. It does not fence: the
// work must stop when its context ends. Expiry is timed on the observer's own clock.
type Claim struct {
	Leases   Resource[*coordinationv1.Lease]
	Name     string
	Duration time.Duration
	// Group is the same for agents that can stand in for each other.
	Group string
	// Waiting, if set, is told of each try that fails: of the holder's group, or of an error.
	Waiting func(holdersGroup string, err error)
}

const groupAnnotation = "tfagent.dev/group"

// Hold waits for the claim, and calls work while it has it. It returns an error only if ctx ends first.
func (c Claim) Hold(ctx context.Context, work func(context.Context)) error {
	holder := uuid.NewString()
	lease, err := c.await(ctx, holder)
	if err != nil {
		return err
	}
	held, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	unrenewed := time.AfterFunc(c.Duration*2/3, func() { lose(fmt.Errorf("the Lease %s could not be renewed", c.Name)) })
	defer unrenewed.Stop()
	stopRenewing := clock.Every(held, c.Duration/4, func(ctx context.Context) {
		began := time.Now()
		renewed, err := c.write(ctx, lease, holder)
		if Raced(err) { // perhaps with a write of our own that seemed to fail
			if renewed, err = c.Leases.Find(ctx, c.Name); err == nil && HolderOf(renewed) != holder {
				lose(fmt.Errorf("another agent has taken the Lease %s", c.Name))
			} else if err == nil {
				renewed, err = c.write(ctx, renewed, holder)
			}
		}
		if err == nil && ctx.Err() == nil {
			lease = renewed
			unrenewed.Reset(c.Duration*2/3 - time.Since(began))
		}
	})
	work(held)
	stopRenewing()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if lease, err = c.Leases.Find(ctx, c.Name); err == nil && HolderOf(lease) == holder {
		_, _ = c.write(ctx, lease, "") // or else it expires
	}
	return nil
}

// HolderOf is empty for a Lease that is free or absent.
func HolderOf(lease *coordinationv1.Lease) string {
	if lease == nil || lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func (c Claim) await(ctx context.Context, holder string) (*coordinationv1.Lease, error) {
	var version string
	for unchangedSince := time.Now(); ; {
		lease, err := c.Leases.Find(ctx, c.Name)
		if err == nil && lease == nil {
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: c.Name}}
		}
		if err == nil && lease.ResourceVersion != version {
			version, unchangedSince = lease.ResourceVersion, time.Now()
		}
		switch {
		case err == nil && (HolderOf(lease) == "" || HolderOf(lease) == holder || time.Since(unchangedSince) > c.durationOf(lease)):
			if lease, err = c.write(ctx, lease, holder); err == nil {
				return lease, nil
			} else if !Raced(err) {
				c.tell("", err)
			}
		case err == nil:
			c.tell(lease.Annotations[groupAnnotation], nil)
		default:
			c.tell("", err)
		}
		if !clock.Pause(ctx, c.Duration/10) {
			return nil, context.Cause(ctx)
		}
	}
}

func (c Claim) durationOf(lease *coordinationv1.Lease) time.Duration {
	if lease.Spec.LeaseDurationSeconds == nil {
		return c.Duration
	}
	return time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
}

func (c Claim) tell(group string, err error) {
	if c.Waiting != nil {
		c.Waiting(group, err)
	}
}

func (c Claim) write(ctx context.Context, lease *coordinationv1.Lease, holder string) (*coordinationv1.Lease, error) {
	lease = lease.DeepCopy()
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, FormatAnnotation, FormatVersion)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, groupAnnotation, c.Group)
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(math.Ceil(c.Duration.Seconds()))), RenewTime: new(metav1.NowMicro())}
	return c.Leases.Write(ctx, lease)
}
