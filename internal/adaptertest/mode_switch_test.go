package adaptertest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestSetModeAppliesToLaterCalls(t *testing.T) {
	for _, mode := range []sqlcollapse.Mode{sqlcollapse.ModeOff, sqlcollapse.ModeObserve, 99} {
		inBubble(t, mode.String(), func(t *testing.T) {
			r := setup{}.open(t, sqlcollapse.Config{})
			ctx := sqlcollapse.Allow(unmarked, sqlcollapse.MaxAge(time.Hour))
			before := r.askMany(ctx, 3, slowRead)
			r.connector.SetMode(mode)
			after := r.askMany(ctx, 3, slowRead)

			wantEqual(t, "executions for the calls that were waiting", runsOf(r.finish(before)), 1)
			wantEqual(t, "executions in all", runsOf(r.finish(before, after)), 4)
			wantEqual(t, "the execution of a call that a kept result would suit", r.good(r.ask(ctx, slowRead)).run, 5)
			wantEqual(t, "mode", r.connector.Mode(), min(mode, sqlcollapse.ModeOff))

			r.connector.SetMode(sqlcollapse.ModeMarked)
			wantEqual(t, "the execution that answers after switching back", r.good(r.ask(ctx, slowRead)).run, 1)
		})
	}
}

func TestSetModeUnderLoad(t *testing.T) {
	const callers, calls = 24, 60
	eachSetup(t, resetFlavors, func(t *testing.T, s setup) {
		r, events := s.openLogged(t, sqlcollapse.Config{Scope: sessionOf})
		r.hookSessions()
		var version atomic.Int64
		r.fake.Handle = func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			if call.Exec {
				version.Add(1)
				return nil, nil
			}
			row := fakedb.Row(version.Load(), fmt.Sprint(call.Conn.Session, call.Args[0].Value))
			time.Sleep(2 * time.Millisecond)
			return row, nil
		}

		// All wake on whole milliseconds, so that switches and calls run at the same time.
		switching, stop := context.WithCancel(unmarked)
		var switcher, load sync.WaitGroup
		switcher.Go(func() {
			for random := rand.New(rand.NewPCG(0, 0)); switching.Err() == nil; time.Sleep(time.Millisecond) {
				r.connector.SetMode(sqlcollapse.Mode(random.IntN(4)))
				r.connector.Subscribe(func(context.Context, sqlcollapse.Event) {})()
				r.connector.Stats()
			}
		})
		for i := range callers {
			load.Go(func() {
				random, tenant := rand.New(rand.NewPCG(1, uint64(i))), fmt.Sprint("tenant ", i%2)
				ctx := inSession(allowed, tenant)
				for range calls {
					var written, seen int64
					if random.IntN(40) == 0 {
						written = version.Load() + 1
						wantError(t, errOf(r.ExecContext(ctx, "UPDATE t SET n = n + 1")), nil)
					}
					var whose string
					id := random.IntN(2)
					wantError(t, r.QueryRowContext(ctx, fastRead, id).Scan(&seen, &whose), nil)
					if whose != fmt.Sprint(tenant, id) || seen < written {
						t.Errorf("%s asked for %d after write %d, and got %q as of write %d", tenant, id, written, whose, seen)
					}
				}
			})
		}
		load.Wait()
		stop()
		switcher.Wait()
		synctest.Wait()

		stats := r.connector.Stats()
		wantEqual(t, "events", len(events.take()), callers*calls)
		wantEqual(t, "calls counted", stats.Executions+stats.Shared+stats.Bypassed, callers*calls)
		wantEqual(t, "queries", int64(r.fake.Counts().Queries), stats.Executions+stats.Bypassed)
		wantEqual(t, "Stats.Diverged", stats.Diverged, 0)
		if stats.Shared == 0 || stats.Shareable == 0 || stats.BypassedBy[sqlcollapse.ReasonModeOff] == 0 {
			t.Errorf("a mode was not used: %+v", stats)
		}
	})
}
