package engine_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// A viewRig is a handle on a fake MySQL that has the view v. A read of it answers with the number of its execution.
type viewRig struct {
	*testing.T
	db *sql.DB

	view         atomic.Value // its text
	questionTime atomic.Int64
	readTime     atomic.Int64
	executions   atomic.Int64
}

// unrecognised keeps the wrapper from seeing a mock, whose catalog it would not ask.
type unrecognised struct{ driver.Connector }

func (unrecognised) Driver() driver.Driver { return struct{ driver.Driver }{} }

func runWithView(t *testing.T, cfg sc.Config, test func(*viewRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &viewRig{T: t}
		r.view.Store("select 1")
		r.readTime.Store(int64(10 * ms))
		cfg.Dialect = sc.DialectMySQL
		c, err := sc.NewConnector(unrecognised{(&fakedb.DB{Handle: r.handle, OnQuestion: r.describe}).Connector()}, cfg)
		if err != nil {
			t.Fatal(err)
		}
		r.db = sql.OpenDB(c)
		defer pass(time.Hour)
		defer r.db.Close()
		test(r)
	})
}

func (r *viewRig) handle(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
	if call.Exec {
		return fakedb.Row(int64(0)), nil
	}
	return fakedb.Row(r.executions.Add(1)), sleep(ctx, time.Duration(r.readTime.Load()))
}

func (r *viewRig) describe(ctx context.Context, _ *fakedb.Conn, _ string) (*fakedb.Result, error) {
	name := hex.EncodeToString([]byte("v"))
	text := hex.EncodeToString([]byte(r.view.Load().(string)))
	answer := fakedb.Table([]string{"kind", "db", "name", "definition"},
		[]driver.Value{"table", "", name, ""}, []driver.Value{"view", "", name, text})
	return answer, sleep(ctx, time.Duration(r.questionTime.Load()))
}

func (r *viewRig) read(ctx context.Context, id int) (execution int64, err error) {
	err = r.db.QueryRowContext(ctx, "SELECT n FROM v WHERE id = ?", id).Scan(&execution)
	return execution, err
}

func (r *viewRig) wantRead(ctx context.Context, id int, want int64) {
	r.Helper()
	if got, err := r.read(ctx, id); got != want || err != nil {
		r.Errorf("got execution %d, %v; want %d", got, err, want)
	}
}

// wantCrowd has 100 callers read at once, and checks how many executions they make.
func (r *viewRig) wantCrowd(ctx context.Context, id int, want int64) {
	r.Helper()
	before := r.executions.Load()
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			if _, err := r.read(ctx, id); err != nil {
				r.Error(err)
			}
		})
	}
	wg.Wait()
	equal(r, "executions", r.executions.Load()-before, want)
}

func TestFirstCallersShareOverASlowLink(t *testing.T) {
	for _, size := range []int{1, 10} {
		runWithView(t, pooled(size), func(r *viewRig) {
			r.questionTime.Store(int64(400 * ms))
			r.wantCrowd(allow(), 1, 1)
		})
	}
}

func TestAHungCatalogLeavesCallsTimeForTheirQuery(t *testing.T) {
	const limit = 400 * ms
	for _, cfg := range []sc.Config{pooled(1), pooled(10), {Timeout: limit}, {MaxWait: limit}} {
		runWithView(t, cfg, func(r *viewRig) {
			r.questionTime.Store(int64(time.Hour))
			r.readTime.Store(int64(ms))
			ctx := allow()
			if cfg.Pool.MaxOpen > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, limit)
				defer cancel()
			}
			r.wantCrowd(ctx, 1, 100)
		})
	}
}

func TestAnIdleHandleNoticesAReplacedViewBeforeItUsesItsCache(t *testing.T) {
	runWithView(t, pooled(4), func(r *viewRig) {
		r.wantRead(keeping(), 1, 1)
		r.questionTime.Store(int64(200 * ms))
		r.view.Store("select rand()")
		pass(time.Minute)
		r.wantRead(keeping(), 1, 2)
	})
}

func TestAnExpiredVerdictServesCachedResultsButSharesNoExecution(t *testing.T) {
	runWithView(t, pooled(4), func(r *viewRig) {
		r.wantRead(keeping(), 1, 1)
		r.view.Store("select rand()")
		r.questionTime.Store(int64(time.Hour))
		pass(time.Minute)
		r.wantRead(keeping(), 1, 1)
		r.wantCrowd(keeping(), 2, 100)
	})
}

func TestTheHandlesOwnChangeOfAViewCountsWhileThePoolIsBusy(t *testing.T) {
	runWithView(t, pooled(1), func(r *viewRig) {
		r.wantRead(keeping(), 1, 1)
		r.view.Store("select rand()")
		if _, err := r.db.Exec("ALTER VIEW v AS SELECT rand()"); err != nil {
			r.Fatal(err)
		}
		tx, err := r.db.Begin()
		if err != nil {
			r.Fatal(err)
		}
		time.AfterFunc(500*ms, func() { _ = tx.Rollback() })
		r.wantRead(keeping(), 1, 2)
	})
}

func TestTimeoutAndStaleIfErrorCoverCallsWhoseVerdictIsLate(t *testing.T) {
	runWithView(t, sc.Config{Timeout: sec}, func(r *viewRig) {
		ctx := sc.WithTags(allow(sc.StaleIfError(time.Hour)), "list")
		r.wantRead(ctx, 1, 1)
		r.questionTime.Store(int64(time.Hour))
		r.readTime.Store(int64(time.Hour))
		pass(time.Minute)
		r.wantRead(ctx, 1, 1)
		if _, err := r.read(allow(), 1); !errors.Is(err, sc.ErrTimeout) {
			r.Errorf("got %v", err)
		}
	})
}
