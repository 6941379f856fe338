package engine_test

import (
	"context"
	"database/sql/driver"
	"io"
	"strings"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// table returns a server whose reads give that many rows of (n, value), and then end as end says.
func table(rows int, value driver.Value, end func(context.Context) error) server {
	return func(ctx context.Context, n int64) (*fakedb.Result, error) {
		more := func(ctx context.Context, i int) ([]driver.Value, error) {
			if i == rows {
				return nil, end(ctx)
			}
			return []driver.Value{n, value}, nil
		}
		return &fakedb.Result{Sets: []fakedb.Set{{Columns: []string{"n", "value"}, More: more}}}, sleep(ctx, took)
	}
}

func eof(context.Context) error { return io.EOF }

// kib returns a server whose results have that many rows of 1 KiB.
func kib(rows int) server { return table(rows, strings.Repeat("x", 1<<10), eof) }

func TestUnsharableResultCostsTwoQueryTimes(t *testing.T) {
	for _, c := range []struct {
		name   string
		cfg    sc.Config
		server server
		rows   int
		reason sc.Reason
		passes bool
	}{
		{"MaxResultBytes", sc.Config{MaxResultBytes: 8 << 10}, kib(20), 20, sc.ReasonOversize, true},
		{"with a pool", sc.Config{MaxResultBytes: 8 << 10, Pool: sc.Pool{MaxOpen: 50}}, kib(20), 20, sc.ReasonOversize, true},
		{"8 MiB by default", sc.Config{}, table(9, strings.Repeat("x", 1<<20), eof), 9, sc.ReasonOversize, true},
		{"uncopyable", sc.Config{}, table(3, &uncopyable{}, eof), 3, sc.ReasonUncopyable, true},
		{"MaxBufferedBytes", sc.Config{MaxBufferedBytes: 80 << 10}, kib(100), 100, sc.ReasonBufferFull, false},
	} {
		test := func(r *rig) {
			callers := 50
			if r.pgx && c.cfg.MaxResultBytes+c.cfg.MaxBufferedBytes == 0 { // its fake copies each caller's 9 MiB
				callers = 3
			}
			r.serve(c.server)
			r.read(allow())
			for _, other := range r.crowd(allow(), callers-1) {
				equal(r, "rows", other.as(sc.OutcomeBypassed).because(c.reason).at(2*took).rows, c.rows)
				r.check(other.err)
			}
			equal(r, "executions", len(r.sentAt()), callers)

			r.serve(taking(took))
			equal(r, "the next call skips waiting", r.read(allow()).wait().event.Outcome == sc.OutcomeBypassed, c.passes)
		}
		if c.reason == sc.ReasonUncopyable {
			runSQLCase(t, c.name, "a driver's own values", c.cfg, test)
		} else {
			runCase(t, c.name, c.cfg, test)
		}
	}
}

func TestPassLasts120Seconds(t *testing.T) {
	run(t, sc.Config{MaxResultBytes: 8 << 10}, func(r *rig) {
		r.serve(kib(20))
		r.read(allow()).at(took)
		r.serve(taking(took))
		r.ask(allow(), byID, 1).as(sc.OutcomeExecuted)

		r.at(took + 120*sec - 1)
		inside := r.read(allow())
		pass(1)
		first, second := r.read(allow()), r.read(allow())
		inside.as(sc.OutcomeBypassed).because(sc.ReasonOversize)
		first.as(sc.OutcomeExecuted)
		second.as(sc.OutcomeShared)
	})
}

func TestOversizeReleasesTheQueuedFlight(t *testing.T) {
	run(t, sc.Config{MaxResultBytes: 8 << 10, Pool: sc.Pool{MaxOpen: 50}}, func(r *rig) {
		r.serve(kib(20))
		r.read(allow())
		for _, queued := range r.crowd(allow(sc.Strict()), 10) {
			queued.as(sc.OutcomeBypassed).at(2 * took)
		}
	})
}

func TestOversizeStaysWithinThePool(t *testing.T) {
	run(t, sc.Config{MaxResultBytes: 8 << 10, Pool: sc.Pool{MaxOpen: 2}}, func(r *rig) {
		r.serve(kib(20))
		for _, c := range r.crowd(allow(), 7) {
			equal(r, "rows", c.wait().rows, 20)
		}
		r.wantSent(0, took, took, 2*took, 2*took, 3*took, 3*took)
	})
}

func TestLiveStreamBelongsToItsTaker(t *testing.T) {
	stream := func(r *rig, takersContext context.Context) *call {
		r.serve(table(20, strings.Repeat("x", 1<<10), func(ctx context.Context) error {
			if err := sleep(ctx, time.Minute); err != nil {
				return err
			}
			return io.EOF
		}))
		starter := r.read(allow())
		taker := r.read(takersContext)
		starter.leave()
		return taker
	}
	cfg := sc.Config{MaxResultBytes: 8 << 10, Timeout: sec}
	runCase(t, "Timeout does not end it", cfg, func(r *rig) {
		taker := stream(r, allow()).gets(1).at(took + time.Minute).as(sc.OutcomeExecuted).because(sc.ReasonOversize)
		equal(r, "rows", taker.rows, 20)
	})
	runCase(t, "its cancellation does", cfg, func(r *rig) {
		taker := stream(r, allow())
		pass(2 * sec)
		taker.leave().fails(context.Canceled).at(2 * sec)
	})
	runCase(t, "its deadline does", cfg, func(r *rig) {
		stream(r, r.within(allow(), 2*sec)).fails(context.DeadlineExceeded).at(2 * sec)
	})
}

func TestMaxBufferedBytesCountsOpenRows(t *testing.T) {
	run(t, sc.Config{MaxBufferedBytes: 200 << 10}, func(r *rig) {
		r.serve(kib(140))
		held := must(r.db.QueryContext(allow(), byID, 1))
		defer held.Close()
		if got := r.Stats().BufferedBytes; got < 140<<10 {
			r.Errorf("BufferedBytes is %d with 140 KiB open", got)
		}
		r.read(allow()).because(sc.ReasonBufferFull)

		r.check(held.Close())
		equal(r, "BufferedBytes", r.Stats().BufferedBytes, 0)
		r.read(allow()).because("")
	})
}

func TestMaxBufferedBytesSparesSmallResults(t *testing.T) {
	run(t, sc.Config{MaxBufferedBytes: 1}, func(r *rig) {
		r.serve(kib(50))
		r.read(allow())
		r.read(allow()).gets(1).as(sc.OutcomeShared)
		r.serve(kib(65))
		r.read(allow()).because(sc.ReasonBufferFull)
	})
}
