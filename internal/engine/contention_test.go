package engine_test

import (
	"context"
	"errors"
	"testing"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// quiet makes query known as quick and unshared, and returns how many reads that took.
func (r *rig) quiet(reads int) int64 {
	r.serve(func(_ context.Context, n int64) (*fakedb.Result, error) { return fakedb.Row(n), nil })
	for range reads {
		r.check(r.db.QueryRowContext(allow(), query).Scan(new(int64)))
	}
	r.serve(taking(took))
	return int64(reads)
}

func TestQuietStatementRunsOnItsCallersContext(t *testing.T) {
	runSQL(t, "the context that a driver gets", pooled(4), func(r *rig) {
		ctx, cancel := context.WithCancel(allow())
		defer cancel()
		own := func() (own bool) {
			r.serve(func(got context.Context, n int64) (*fakedb.Result, error) {
				own = got.Done() == ctx.Done()
				return fakedb.Row(n), nil
			})
			r.check(r.db.QueryRowContext(ctx, query).Scan(new(int64)))
			return own
		}
		equal(r, "a new statement", own(), false)
		r.quiet(100)
		equal(r, "a quiet statement", own(), true)
		r.serve(taking(took))
		for _, c := range r.crowd(allow(), 2) {
			c.wait()
		}
		equal(r, "after a slow and shared execution", own(), false)
	})
}

func TestQuietStatementThatTurnsSlowCollapses(t *testing.T) {
	for name, c := range map[string]struct {
		starter    func(*rig, *call)
		executions int64
	}{
		"the starter stays":  {func(_ *rig, starter *call) { starter.as(sc.OutcomeExecuted) }, 1},
		"the starter leaves": {func(_ *rig, starter *call) { starter.leave() }, 2},
		"the driver panics": {func(r *rig, starter *call) {
			if err := starter.wait().err; !errors.As(err, new(*sc.PanicError)) {
				r.Errorf("the starter got %v", err)
			}
		}, 2},
	} {
		for _, cfg := range []sc.Config{{}, pooled(4)} {
			runPoolCase(t, name, cfg, func(r *rig) {
				before := r.quiet(sized(10_000, 1000))
				r.serve(func(ctx context.Context, n int64) (*fakedb.Result, error) {
					err := sleep(ctx, took)
					if name == "the driver panics" && n == before+1 {
						panic("in the driver")
					}
					return fakedb.Row(n), err
				})
				starter := r.read(allow())
				var followers []*call
				for range 200 {
					followers = append(followers, r.read(allow()))
				}
				c.starter(r, starter)
				for _, f := range followers {
					f.gets(before + c.executions)
				}
				equal(r, "executions", int64(len(r.sentAt())), before+c.executions)
			})
		}
	}
}

// The caller of a quiet statement reads the driver's own rows, for as long as it likes.
func TestSlowReaderOfOwnRowsHoldsNobodyUp(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		before := r.quiet(100)
		rows, err := r.db.QueryContext(allow(), query)
		if err != nil {
			r.Fatal(err)
		}
		defer rows.Close()
		equal(r, "bytes stored", r.Stats().BufferedBytes, 0)
		for _, c := range []*call{r.read(allow()), r.read(allow()), r.read(allow())} {
			c.gets(before + 2)
		}
	})
}
