//go:build bench

package e2e

import (
	"fmt"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestBenchBackups(t *testing.T) {
	v := newVault(t, testenv.StartS3(t))
	eachWorkload(t, func(on string, fresh func() *world, main workload) {
		edits, backedUp, plain := 0, fresh(), fresh()
		edited := func(w *world) string {
			edits++
			return main(w, fmt.Sprint(edits))
		}
		backedUp.putBackupSecret()
		settings := map[*world]string{backedUp: automatic + v.settings(""), plain: automatic}
		apply := func(w *world) func() float64 {
			return func() float64 {
				w.put(settings[w], edited(w))
				return timed(func() { w.run(0) })
			}
		}
		apply(backedUp)()
		apply(plain)()
		row{"`run` that applies and backs up ÷ one with no backup", on, 1.05}.compare(15, apply(backedUp), apply(plain))

		defer backedUp.serve().kill()
		defer plain.serve().kill()
		ask, askPlain, made := backedUp.requester(), plain.requester(), len(v.states(backedUp))
		row{"Warm apply with a backup ÷ one with none", on, 1.05}.compare(15, func() float64 {
			defer func() { made++; v.await(backedUp, made) }()
			return ask(edited(backedUp))
		}, func() float64 { return askPlain(edited(plain)) })
	})
}

// Each is compared with the same work without a backup, and the difference is given in copies of the state.
func TestBenchBackupOf100MB(t *testing.T) {
	v, state := newVault(t, testenv.StartS3(t)), stateHolding(bulkOf(100)...)
	push := func(settings string) (*world, cost) {
		w := newWorldWith(t, testenv.Terraform)
		w.putBackupSecret()
		w.put(never+settings, value("x"))
		return w, w.answering(state, "state", "push", "net", "-").cost()
	}
	plain, pushed := push("")
	backedUp, pushedAndSent := push(v.settings(""))
	v.await(backedUp, 1)
	copies := func(with, without cost) float64 {
		return (with.resident - without.resident) * (1 << 20) / float64(len(state))
	}
	limit("Extra copies in memory of a 100 MB state", "`state push` with a backup, over one without", copies(pushedAndSent, pushed), 1)

	// With nothing else to do, the whole peak is the backup's.
	v.identity, v.key = newAgeKey(t)
	backedUp.put("suspend: true\n"+v.settings(""), value("x"))
	plain.put("suspend: true\n", value("x"))
	idle := plain.startRun().cost()
	limit("Extra copies in memory of a 100 MB state", "a `run` that only backs up, over an idle one", copies(backedUp.startRun().cost(), idle), 1)
	v.await(backedUp, 2)

	fresh := newWorldWith(t, testenv.Terraform)
	fresh.putBackupSecret()
	fresh.put(never+v.settings(""), value("x"))
	restored := fresh.start("state", "restore", "net", "--from-backup", "--from-namespace", backedUp.namespace, "--identity", v.key).cost()
	limit("Extra copies in memory of a 100 MB state", "a restore, over an idle `run` and the state itself", copies(restored, idle)-1, 1)
}
