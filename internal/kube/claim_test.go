package kube_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/testenv"
)

func TestAClaimHasOneHolderAndPassesOnWhenThatIsGone(t *testing.T) {
	cluster := testenv.SharedCluster(t)
	leases := cluster.Client.Leases(cluster.Namespace(t))
	claim := kube.Claim{Leases: leases, Name: "job", Duration: 3 * time.Second, Group: "first"}
	rival, waits := claim, make(chan string, 1000)
	rival.Group, rival.Waiting = "second", func(group string, _ error) { waits <- group }
	rivalHolds := make(chan struct{})
	var rivalling sync.WaitGroup
	defer rivalling.Wait()

	testenv.Must(t, claim.Hold(t.Context(), func(held context.Context) {
		rivalling.Go(func() { _ = rival.Hold(t.Context(), func(context.Context) { close(rivalHolds) }) })
		for range 15 { // which takes longer than the claim lasts without a renewal
			select {
			case group := <-waits:
				testenv.Equal(t, "the holder's group", group, "first")
			case <-rivalHolds:
				t.Fatal("both hold it")
			}
		}
		// An agent takes it and dies.
		_, err := leases.Patch(t.Context(), "job", []byte(`{"spec": {"holderIdentity": "dead"}}`))
		testenv.Must(t, err)
		<-held.Done()
		testenv.Contains(t, context.Cause(held).Error(), "Lease job")
	}))
	<-rivalHolds
	rivalling.Wait()
	lease, err := leases.Find(t.Context(), "job")
	testenv.Equal(t, "the holder in the end", fmt.Sprint(kube.HolderOf(lease), err), "<nil>")
}
