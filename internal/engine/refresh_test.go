package engine_test

import (
	"context"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// revalidating accepts a result for a second, and while it is refreshed for an hour more.
func revalidating(ctx context.Context) context.Context {
	return sc.Allow(ctx, sc.MaxAge(sec), sc.StaleWhileRevalidate(time.Hour))
}

func TestNobodyWaitsForARefresh(t *testing.T) {
	for name, cfg := range map[string]sc.Config{"Pool zero": {}, "MaxOpen": pooled(4)} {
		runPoolCase(t, name, cfg, func(r *rig) {
			r.read(revalidating(bg)).gets(1)
			r.at(2 * sec)
			for _, c := range r.crowd(revalidating(bg), 1000) {
				c.gets(1).as(sc.OutcomeStale).at(2 * sec)
			}
			pass(took)
			r.read(revalidating(bg)).gets(2).as(sc.OutcomeCached)
			r.wantSent(0, 2*sec)
			s := r.Stats()
			equal(r, "Executions, Stale, Cached", [3]int64{s.Executions, s.Stale, s.Cached}, [3]int64{2, 1000, 1001})
		})
	}
}

func TestFailingRefreshesBackOffAndExtendNothing(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		ctx := allow(sc.MaxAge(sec), sc.StaleWhileRevalidate(time.Minute))
		r.read(ctx).gets(1)
		r.serve(func(context.Context, int64) (*fakedb.Result, error) { return nil, shutdown })
		for r.at(took + sec); r.now() < took+sec+time.Minute; pass(20 * ms) {
			r.read(ctx).gets(1).as(sc.OutcomeStale)
		}
		refreshes := r.sentAt()[1:]
		for i, want := 1, 100*ms; i < len(refreshes); i, want = i+1, min(2*want, 5*sec) {
			equal(r, "the pause between refreshes", refreshes[i]-refreshes[i-1], want)
		}
		equal(r, "refreshes for 3,000 calls", len(refreshes), 17)
		r.read(ctx).fails(shutdown)
	})
}

func TestRefreshesLeaveRoomInThePool(t *testing.T) {
	for name, c := range map[string]struct{ maxOpen, refreshes int }{
		"Pool zero": {0, 1}, "MaxOpen 3": {3, 1}, "MaxOpen 4": {4, 1}, "MaxOpen 12": {12, 3},
	} {
		runPoolCase(t, name, pooled(c.maxOpen), func(r *rig) {
			everyKey := func(outcome sc.Outcome) {
				for id := range 20 {
					r.ask(revalidating(bg), byID, id).as(outcome)
				}
			}
			// With Pool zero, a sql.DB that has a single connection cannot be told from a pool of one.
			if !r.pgx {
				defer must(r.sql.Conn(bg)).Close()
			}
			everyKey(sc.OutcomeExecuted)
			pass(sec)
			r.serve(taking(10 * sec)) // the table is locked
			began := r.now()
			everyKey(sc.OutcomeStale)
			equal(r, "refreshes", len(r.sentAt())-20, c.refreshes)

			r.serve(taking(took))
			r.read(bg).at(began + took)

			pass(10 * sec)
			r.ask(revalidating(bg), byID, 19).as(sc.OutcomeStale)
			pass(took)
			r.ask(revalidating(bg), byID, 19).as(sc.OutcomeCached)
		})
	}
}

func TestRefreshNeverQueues(t *testing.T) {
	run(t, pooled(1), func(r *rig) {
		r.read(revalidating(bg)).gets(1)
		r.at(2 * sec)
		release := r.occupy()
		waits := r.Stats().Pool.WaitCount // pgxpool counts its dial as one
		r.read(revalidating(bg)).gets(1)
		release()
		r.at(3 * sec)
		r.read(revalidating(bg)).gets(1)
		r.wantSent(0, 3*sec)
		equal(r, "waits for a connection", r.Stats().Pool.WaitCount, waits)
	})
}

func TestPoolOfOneKeepsItsSessionThroughARefresh(t *testing.T) {
	for name, maxOpen := range map[string]int{"SetMaxOpenConns": 0, "MaxOpen": 1} {
		runPoolCase(t, name, pooled(maxOpen), func(r *rig) {
			if maxOpen == 0 {
				r.sql.SetMaxOpenConns(1)
			}
			r.serve(taking(took, 3*sec, took))
			r.read(revalidating(bg)).gets(1)
			r.at(2 * sec)
			r.read(revalidating(bg)).gets(1)
			r.read(allow()).leave() // the refresh's only waiter
			r.read(bg).gets(3).at(5*sec + took)
			r.read(allow(sc.MaxAge(sec))).gets(2)
			equal(r, "dials", r.fake.Counts().Dials, 1)
		})
	}
}

func TestHungRefreshEnds(t *testing.T) {
	for name, c := range map[string]struct {
		timeout, want time.Duration
		close         bool
	}{"after 30 s": {0, 30 * sec, false}, "after Timeout": {time.Minute, time.Minute, false}, "at Close": {0, 0, true}} {
		runCase(t, name, sc.Config{Timeout: c.timeout}, func(r *rig) {
			r.read(revalidating(bg)).gets(1)
			r.at(2 * sec)
			ended := make(chan time.Duration, 1)
			r.serve(func(ctx context.Context, _ int64) (*fakedb.Result, error) {
				defer func() { ended <- r.now() }()
				return nil, sleep(ctx, time.Hour)
			})
			r.read(revalidating(bg)).gets(1)
			if c.close {
				r.check(r.db.Close())
			}
			equal(r, "the refresh's time", <-ended-2*sec, c.want)
		})
	}
}

func TestCallThatJoinsARefresh(t *testing.T) {
	join := func(r *rig, refreshTakes time.Duration) *call {
		r.serve(taking(took, refreshTakes))
		r.read(revalidating(bg)).gets(1)
		r.at(2 * sec)
		r.read(revalidating(bg)).gets(1)
		return r.read(allow())
	}
	runCase(t, "outlasts Close", pooled(4), func(r *rig) {
		c := join(r, sec)
		r.check(r.db.Close())
		c.gets(2).as(sc.OutcomeShared).at(3 * sec)
	})
	runCase(t, "gets no timeout that nobody set", pooled(4), func(r *rig) {
		r.check(join(r, 40*sec).wait().err)
	})
}
