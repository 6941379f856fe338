package engine_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

var sharingInTx = sc.Config{ShareInTx: true, Pool: sc.Pool{MaxOpen: 4}}

// tenantTx begins a transaction and makes a setting.
func (r *rig) tenantTx(ctx context.Context, tenant string) *transaction {
	r.Helper()
	tx, err := r.db.BeginTx(ctx, nil)
	if err != nil {
		r.Fatal(err)
	}
	_, err = tx.ExecContext(ctx, setLocal+tenant)
	r.check(err)
	return tx
}

func (r *rig) askIn(ctx context.Context, tx *transaction, text string) *call {
	defer synctest.Wait()
	return r.begin(ctx, func(ctx context.Context) (resultRows, error) { return tx.QueryContext(ctx, text) })
}

// readOnce reads in a transaction of its own.
func (r *rig) readOnce(ctx context.Context, tenant, text string) *call {
	r.Helper()
	tx := r.tenantTx(ctx, tenant)
	defer func() { r.check(tx.Commit()) }()
	return r.askIn(ctx, tx, text).wait()
}

func TestShareInTxNeedsPostgres(t *testing.T) {
	for _, dialect := range []sc.Dialect{sc.DialectAuto, sc.DialectMySQL, sc.DialectSQLite} {
		_, err := sc.NewConnector(new(fakedb.DB).Connector(), sc.Config{ShareInTx: true, Dialect: dialect})
		if err == nil || !strings.Contains(err.Error(), "ShareInTx needs PostgreSQL") {
			t.Errorf("dialect %d: got %v", dialect, err)
		}
	}
}

func TestWithoutShareInTx(t *testing.T) {
	runLogged(t, sc.Config{}, func(r *rig, log *strings.Builder) {
		r.readOnce(allow(), "1", query).because(sc.ReasonPinned)
		r.readOnce(allow(), "1", query+" LIMIT 1").because(sc.ReasonPinned)
		equal(r, "warnings", strings.Count(log.String(), "set Config.ShareInTx"), 1)

		// The setup is no write, so it keeps nobody from joining.
		r.read(allow())
		r.check(r.tenantTx(bg, "1").Commit())
		r.read(allow()).gets(3).as(sc.OutcomeShared)
	})
}

func TestWhatHoldsNothingBack(t *testing.T) {
	for name, c := range map[string]struct {
		ctx    context.Context
		mode   sc.Mode
		level  sql.IsolationLevel
		begins int
	}{
		"the default":     {ctx: bg},
		"READ COMMITTED":  {ctx: bg, level: sql.LevelReadCommitted},
		"REPEATABLE READ": {ctx: bg, level: sql.LevelRepeatableRead, begins: 1},
		"ModeOff":         {ctx: bg, mode: sc.ModeOff, begins: 1},
		"ModeObserve":     {ctx: bg, mode: sc.ModeObserve, begins: 1},
		"Bypass":          {ctx: sc.Bypass(bg), begins: 1},
	} {
		runCase(t, name, sharingInTx, func(r *rig) {
			r.SetMode(c.mode)
			tx, err := r.db.BeginTx(c.ctx, &sql.TxOptions{Isolation: c.level})
			r.check(err)
			_, err = tx.Exec(setLocal + "1")
			r.check(err)
			r.check(tx.Commit())
			n := r.fake.Counts()
			equal(r, "BEGIN, setup and COMMIT", [3]int{n.Begins, n.Execs, n.Commits}, [3]int{c.begins, c.begins, c.begins})
		})
	}
}

func TestGlobalReadIsSharedAcrossSettings(t *testing.T) {
	run(t, sharingInTx, func(r *rig) {
		const flags = "/* sqlcollapse global max-age=1h */ " + query
		r.readOnce(bg, "1", flags).gets(1)
		r.readOnce(bg, "2", flags).gets(1)
		r.ask(bg, flags).gets(1)
	})
}

func TestFollowersOutliveTheTransactionThatExecutes(t *testing.T) {
	run(t, sharingInTx, func(r *rig) {
		ctx := allow(sc.Relaxed())
		txs := []*transaction{r.tenantTx(bg, "1"), r.tenantTx(bg, "1"), r.tenantTx(bg, "1")}
		leader, followers := r.askIn(ctx, txs[0], query), []*call{r.askIn(ctx, txs[1], query), r.askIn(ctx, txs[2], query)}
		leader.leave().fails(context.Canceled)
		_ = txs[0].Rollback() // as on pgxpool, it fails if the cancelled read has closed the connection
		for i, f := range followers {
			f.gets(2)
			r.check(txs[i+1].Commit())
		}
	})
}

func TestStaleIfErrorLetsTheTransactionGoOn(t *testing.T) {
	run(t, sharingInTx, func(r *rig) {
		r.readOnce(fallingBack(), "1", query).gets(1)
		pass(2 * sec)
		r.serve(failing(shutdown))
		tx := r.tenantTx(bg, "1")
		r.askIn(fallingBack(), tx, query).gets(1).as(sc.OutcomeStale)
		r.serve(taking(took))
		r.askIn(allow(), tx, query).gets(3).as(sc.OutcomeExecuted)
		r.check(tx.Commit())
	})
}

func TestTransactionThatHasReadDoesNotBeginAgainAfterABadConnection(t *testing.T) {
	runSQL(t, "only database/sql has ErrBadConn", sharingInTx, func(r *rig) {
		r.readOnce(allow(), "1", query).gets(1)
		tx := r.tenantTx(bg, "1")
		r.askIn(allow(), tx, query).gets(2)
		var failed atomic.Bool
		r.serve(func(ctx context.Context, n int64) (*fakedb.Result, error) {
			if !failed.Swap(true) {
				return nil, driver.ErrBadConn
			}
			return taking(took)(ctx, n)
		})
		r.askIn(allow(), tx, query).wait()
		if tx.Commit() == nil {
			r.Error("it has committed, though its first read may have written on the connection that was lost")
		}
	})
}

// A beginTracer reads a value from the context of each BEGIN.
type beginTracer struct{ key any }

func (t beginTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if strings.HasPrefix(data.SQL, "begin") {
		ctx.Value(t.key)
	}
	return ctx
}

func (beginTracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// Some wrappers set the tenant themselves, from the context that a transaction begins with.
func TestValuesThatBeginReadsCount(t *testing.T) { eachFront(t, testValuesThatBeginReads) }

func testValuesThatBeginReads(t *testing.T, f front) {
	type key struct{}
	f.tune = func(cfg *pgxpool.Config) { cfg.ConnConfig.Tracer = beginTracer{key{}} }
	f.run(t, sharingInTx, func(r *rig) {
		r.fake.OnBegin = func(ctx context.Context, _ *fakedb.Conn, _ driver.TxOptions) error {
			ctx.Value(key{})
			return nil
		}
		for _, step := range []struct {
			tenant string
			gets   int64
		}{{"a", 1}, {"b", 2}, {"a", 1}, {"b", 2}} {
			tx := r.tenantTx(context.WithValue(bg, key{}, step.tenant), "1")
			r.askIn(keeping(), tx, query).gets(step.gets)
			r.check(tx.Commit())
		}
	})
}

func TestWaitForAConnectionEndsWithTheTransaction(t *testing.T) {
	runSQL(t, "a transaction that ends with its context", sc.Config{ShareInTx: true, Pool: sc.Pool{MaxOpen: 1}}, func(r *rig) {
		holder := r.tenantTx(sc.Bypass(bg), "1")
		ctx, cancel := context.WithCancel(bg)
		tx := r.tenantTx(ctx, "1")
		write := r.askIn(bg, tx, update+" RETURNING n")
		cancel()
		write.fails(context.Canceled)
		r.check(holder.Rollback())
	})
}

func TestKeptResultsOutlastTheAnswerOnIsolation(t *testing.T) {
	run(t, sharingInTx, func(r *rig) {
		ctx := allow(sc.MaxAge(time.Hour))
		r.readOnce(ctx, "1", query).gets(1)
		pass(2 * time.Minute)
		r.fake.OnBegin = func(context.Context, *fakedb.Conn, driver.TxOptions) error { return pgError("53200") }
		begins := r.fake.Counts().Begins
		for range 3 {
			r.readOnce(ctx, "1", query).gets(1)
		}
		equal(r, "transactions that asked again", r.fake.Counts().Begins-begins, 1)
	})
}

func TestSetupUnderBypassIsNotHeldBack(t *testing.T) {
	run(t, sharingInTx, func(r *rig) {
		tx := r.tenantTx(bg, "1")
		_, err := tx.ExecContext(sc.Bypass(bg), setLocal+"2")
		r.check(err)
		equal(r, "statements sent", r.fake.Counts().Execs, 2)
		r.check(tx.Commit())
	})
}

func TestReadHasTheTagsOfItsTransaction(t *testing.T) {
	run(t, sharingInTx, func(r *rig) {
		read := func() *call {
			tx := r.tenantTx(sc.WithTags(bg, "list"), "1")
			defer func() { r.check(tx.Commit()) }()
			return r.askIn(keeping(), tx, query).wait()
		}
		read().gets(1)
		read().gets(1)
		r.check(r.ForgetTags(bg, "LIST"))
		read().gets(2)
	})
}
