package pulls

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
)

// gather is how long a burst of news is left to collect, so that it takes one pass.
const gather = 100 * time.Millisecond

// drive runs a repository's follower for as long as this replica has its Lease.
func (s *Server) drive(ctx context.Context, r *followed) {
	env := s.options.Env
	log := slog.New(logs.Redacting(env.Log.Handler(), &redact.Redactor{})).With("name", r.channel.name)
	stored := &storedLedger{blobs: blob.NewStore(env.Client, env.Namespace, r.owner), log: log}
	remembered, err := stored.read(ctx)
	for ; err != nil; remembered, err = stored.read(ctx) {
		if s.report(r, new(err.Error())); !clock.Pause(ctx, env.Patience/3) {
			return
		}
	}
	world := &cluster{options: s.options, news: make(chan news, 64), known: map[string]*known{}, unreadableNames: s.unreadableNames}
	defer world.previews.Wait()
	f := newFollower(world, r.channel, remembered, log, time.Now())
	log.Info("following pull requests", "lease", "tfagent-"+r.owner)
	// A comment that is on its way must land before the Lease is freed, or the next holder would make another.
	writing, stopWriting := clock.Outlive(ctx, env.Patience/3)
	defer stopWriting()
	for polled := (time.Time{}); ctx.Err() == nil; {
		members := s.membersOf(r)
		if len(members) == 0 { // it is being stopped
			<-ctx.Done()
			return
		}
		if time.Since(polled) >= f.interval(members) {
			f.poll(ctx, members, time.Now())
			polled = time.Now()
		}
		if f.assess(ctx, members); ctx.Err() != nil {
			return
		}
		next := lifecycle.Earliest(f.publish(writing, time.Now()), polled.Add(f.interval(members)))
		stored.write(ctx, f.ledger)
		s.report(r, f.health.opinion())
		select {
		case <-ctx.Done():
			return
		case n := <-world.news:
			f.note(ctx, s.membersOf(r), n)
		case <-r.changed:
		case <-time.After(time.Until(next)):
		}
		for clock.Pause(ctx, gather); len(world.news) > 0; {
			f.note(ctx, s.membersOf(r), <-world.news)
		}
	}
}

// storedLedger is the ledger's Secrets. Only the holder of the Lease writes them.
type storedLedger struct {
	blobs blob.Store
	log   *slog.Logger
	// written identifies what is stored, and failing is set once a failure to store it has been logged.
	written string
	failing bool
}

const (
	ledgerKey     = "ledger"
	maxLedgerSize = 256 << 20
)

// read takes a ledger that was left half written for none.
func (s *storedLedger) read(ctx context.Context) (remembered ledger, err error) {
	chunks, err := s.blobs.Find(ctx, ledgerKey)
	if err != nil || chunks == nil {
		return ledger{}, err
	}
	data, _, err := chunks.Decompress(maxLedgerSize)
	if err = cmp.Or(err, json.Unmarshal(data, &remembered)); err != nil {
		s.log.Warn("what was remembered of the pull requests is damaged, so the open ones are previewed again", "error", err)
		return ledger{}, nil
	}
	return remembered, nil
}

// write goes on without it if it must: that costs only new previews after a restart.
func (s *storedLedger) write(ctx context.Context, current ledger) {
	data, _ := json.Marshal(current) // plain data always encodes
	if digest.Bytes(data) == s.written || ctx.Err() != nil {
		return
	}
	_, err := s.blobs.Put(ctx, ledgerKey, gz.Compress(data))
	if err == nil {
		s.written = digest.Bytes(data)
	} else if !s.failing && ctx.Err() == nil {
		s.log.Warn("could not store what is known of the pull requests", "error", err)
	}
	s.failing = err != nil
}
