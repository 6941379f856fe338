package engine_test

import (
	"context"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// with returns cfg with a pool of that size.
func with(maxOpen int, cfg sc.Config) sc.Config {
	cfg.Pool.MaxOpen = maxOpen
	return cfg
}

func TestTimeout(t *testing.T) {
	cfg := with(1, sc.Config{Timeout: sec})
	runCase(t, "ends the flight for all its waiters", cfg, func(r *rig) {
		r.serve(taking(time.Hour, took))
		first := r.read(allow())
		pass(900 * ms)
		r.read(allow()).fails(sc.ErrTimeout).fails(context.DeadlineExceeded).at(sec)
		first.fails(sc.ErrTimeout).at(sec)
		r.read(allow()).gets(2).at(sec + took)
		s := r.Stats()
		equal(r, "TimedOut, Failed", [2]int64{s.TimedOut, s.Failed}, [2]int64{1, 0})
	})
	runCase(t, "includes the wait for a connection", cfg, func(r *rig) {
		release := r.occupy()
		r.read(allow()).fails(sc.ErrTimeout).at(sec)
		release()
		r.wantSent()
	})
	runCase(t, "counts from the end of the queue", cfg, func(r *rig) {
		r.serve(taking(time.Hour, 900*ms))
		r.read(allow())
		r.read(allow(sc.Strict())).gets(2).at(1900 * ms)
	})
	runCase(t, "does not wait for a driver that ignores it", cfg, func(r *rig) {
		r.serve(func(_ context.Context, n int64) (*fakedb.Result, error) {
			time.Sleep(time.Hour)
			return fakedb.Row(n), nil
		})
		r.read(allow(sc.MaxAge(24 * time.Hour))).fails(sc.ErrTimeout).at(sec)
		pass(time.Hour)
		equal(r, "CacheBytes", r.Stats().CacheBytes, 0)
	})
	runCase(t, "gives no part of a result", cfg, func(r *rig) {
		r.serve(table(3, nil, func(ctx context.Context) error { return sleep(ctx, time.Hour) }))
		equal(r, "rows", r.read(allow()).fails(sc.ErrTimeout).at(sec).rows, 0)
	})
	runCase(t, "spares a call that runs alone", cfg, func(r *rig) {
		r.serve(taking(time.Hour))
		r.read(sc.Bypass(bg)).gets(1)
	})
	runCase(t, "is off by default", sc.Config{}, func(r *rig) {
		r.serve(taking(time.Hour))
		r.read(allow())
		r.read(allow()).gets(1).at(time.Hour)
	})
}

func TestMaxFlightAge(t *testing.T) {
	runCase(t, "a newer flight answers the older one's waiters", pooled(4), func(r *rig) {
		r.serve(taking(time.Hour, took))
		first := r.read(allow())
		r.at(5*sec - 1)
		joined := r.read(allow())
		r.wantSent(0)
		pass(1)
		for _, c := range []*call{r.read(allow()), first, joined} {
			c.gets(2).at(5*sec + took)
		}
		first.as(sc.OutcomeShared)
		pass(ms)
		r.check(leftOver(r.Stats()))
	})
	cfg := with(4, sc.Config{MaxFlightAge: sec})
	runCase(t, "but not with its error", cfg, func(r *rig) {
		r.serve(taking(time.Minute))
		first := r.read(allow())
		r.at(sec)
		r.serve(failing(denied))
		r.read(allow()).fails(denied)
		first.gets(1).at(time.Minute)
	})
	runCase(t, "the older one answers only its own", cfg, func(r *rig) {
		r.serve(taking(1500 * ms))
		first := r.read(allow())
		r.at(sec)
		r.write()
		r.read(allow()).gets(2)
		first.gets(1)
	})
	runCase(t, "frees the lane", cfg, func(r *rig) {
		r.serve(taking(time.Hour, took))
		r.read(allow())
		r.read(allow(sc.Strict())).gets(2).at(sec + took)
	})
	runCase(t, "includes the dial", cfg, func(r *rig) {
		r.fake.OnConnect = func(ctx context.Context, c *fakedb.Conn) error {
			if c.ID == 1 {
				return sleep(ctx, time.Hour)
			}
			return nil
		}
		first := r.read(allow())
		r.at(sec)
		r.read(allow())
		first.gets(1).at(sec + took)
	})
	runCase(t, "doubles, so that a locked table leaves the pool room", pooled(10), func(r *rig) {
		r.serve(taking(time.Hour))
		for ; r.now() < 150*sec; pass(sec) {
			r.read(allow())
		}
		r.wantSent(0, 5*sec, 15*sec, 35*sec, 75*sec)
	})
}

func TestMaxWait(t *testing.T) {
	cfg := with(4, sc.Config{MaxWait: sec})
	runCase(t, "sheds each waiter in its own time, but not the starter", cfg, func(r *rig) {
		r.serve(taking(3 * sec))
		starter, early := r.read(allow()), r.read(allow())
		r.at(sec)
		r.read(allow()).fails(sc.ErrOverloaded).at(2 * sec).as(sc.OutcomeRefused).because(sc.ReasonMaxWait)
		early.fails(sc.ErrOverloaded).at(sec)
		pass(1)
		r.read(allow()).gets(1)
		starter.gets(1)
		equal(r, "Refused", r.Stats().Refused, 2)
	})
	runCase(t, "sheds a starter that is still queued", cfg, func(r *rig) {
		r.serve(taking(3 * sec))
		first := r.read(allow())
		r.read(allow(sc.Strict())).fails(sc.ErrOverloaded).at(sec)
		first.wait()
		r.wantSent(0)
	})
	cfg.MaxOverflow = 1
	runCase(t, "lets MaxOverflow run alone", cfg, func(r *rig) {
		r.serve(taking(3*sec, took))
		r.read(allow())
		first := r.read(allow())
		pass(ms)
		r.read(allow()).fails(sc.ErrOverloaded)
		first.gets(2).at(sec + took).as(sc.OutcomeBypassed).because(sc.ReasonMaxWait)
	})
}

func TestMaxWaiters(t *testing.T) {
	run(t, with(4, sc.Config{MaxWaiters: 3}), func(r *rig) {
		r.read(allow())
		joined, queued := r.read(allow()), r.read(allow(sc.Strict()))
		r.read(allow()).fails(sc.ErrOverloaded).at(0).as(sc.OutcomeRefused).because(sc.ReasonMaxWaiters)
		otherKey := r.ask(allow(), byID, 1)
		joined.leave()
		r.read(allow()).gets(1)
		otherKey.gets(2)
		queued.gets(3)
	})
}

func TestMaxOverflow(t *testing.T) {
	cfg := sc.Config{MaxWaiters: 1, MaxOverflow: 2}
	runCase(t, "bounds a crowd", cfg, func(r *rig) {
		for _, c := range r.crowd(allow(), 100) {
			c.wait()
		}
		s := r.Stats()
		equal(r, "Executions, Bypassed, Refused", [3]int64{s.Executions, s.Bypassed, s.Refused}, [3]int64{1, 2, 97})
	})
	// crowded leaves two keys that take no more waiters.
	crowded := func(r *rig) {
		r.serve(taking(time.Hour, time.Hour, took))
		r.read(allow())
		r.ask(allow(), byID, 1)
	}
	runCase(t, "counts all keys, until the rows close", cfg, func(r *rig) {
		crowded(r)
		held := must(r.db.QueryContext(allow(), query))
		defer must(r.db.QueryContext(allow(), query)).Close()
		r.ask(allow(), byID, 1).fails(sc.ErrOverloaded)
		r.check(held.Close())
		r.ask(allow(), byID, 1).gets(5).because(sc.ReasonMaxWaiters)
	})
	runCase(t, "gets its places back from calls that fail or leave", cfg, func(r *rig) {
		crowded(r)
		r.serve(failing(denied))
		for range 3 {
			r.read(allow()).fails(denied)
			r.read(allow()).leave().fails(context.Canceled)
		}
	})
}
