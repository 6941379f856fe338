package engine_test

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakepg"
)

// transact reads each of the ids in a tenant's transaction, then writes and commits.
func (r *rig) transact(ctx context.Context, ids ...int) error {
	tx, err := r.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it fails after Commit
	if _, err := tx.ExecContext(ctx, setLocal+"1"); err != nil {
		return err
	}
	for _, id := range ids {
		if err := tx.QueryRowContext(ctx, byID, id).Scan(new(int64)); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, update); err != nil {
		return err
	}
	return tx.Commit()
}

// The bare pools commit 52 of these: two connections for two seconds, at 75 ms each.
func TestTransactionsThatHaveBegunFinishUnderOverload(t *testing.T) {
	for name, ids := range map[string]func(i int) []int{
		"no read is shared":                                     func(i int) []int { return []int{3 * i, 3*i + 1, 3*i + 2} },
		"the second read is shared":                             func(i int) []int { return []int{3 * i, -1, 3*i + 2} },
		"a later transaction has asked for the last read first": func(i int) []int { return []int{-1 - i, 3 * i, -100 + i} },
	} {
		runCase(t, name, sc.Config{ShareInTx: true, Pool: sc.Pool{MaxOpen: 2}}, func(r *rig) {
			r.serve(taking(25 * ms))
			var committed atomic.Int64
			var wg sync.WaitGroup
			for i := range 100 {
				ctx := r.within(allow(), 2*sec)
				wg.Go(func() {
					if r.transact(ctx, ids(i)...) == nil {
						committed.Add(1)
					}
				})
				pass(time.Microsecond)
			}
			wg.Wait()
			if committed.Load() < 48 {
				r.Errorf("%d transactions committed", committed.Load())
			}
		})
	}
}

// The transactions ask in another order than they began in, as they do once a shared read has woken them all.
func TestTransactionsAreServedInTheOrderInWhichTheyBegan(t *testing.T) {
	run(t, sc.Config{ShareInTx: true, Pool: sc.Pool{MaxOpen: 1}}, func(r *rig) {
		r.check(r.transact(allow(), 0))
		var txs []*transaction
		for range 100 {
			txs = append(txs, r.tenantTx(bg, "1"))
			pass(time.Microsecond)
		}
		var wg sync.WaitGroup
		began := r.now()
		for i, tx := range slices.Backward(txs) {
			wg.Go(func() {
				r.check(tx.QueryRowContext(allow(), byID, i).Scan(new(int64)))
				r.check(tx.Commit())
				if turn := int((r.now() - began) / took); i == 0 && turn > 5 {
					r.Errorf("the oldest transaction had turn %d", turn)
				}
			})
			synctest.Wait()
		}
		wg.Wait()
	})
}

// If it ran the read itself, a slow statement could fill the pool.
func TestTransactionLendsItsPlaceToTheQueuedFlightThatItJoins(t *testing.T) {
	run(t, sc.Config{ShareInTx: true, MaxFlightAge: time.Minute, Pool: sc.Pool{MaxOpen: 2}}, func(r *rig) {
		r.serve(taking(sec))
		oldest := r.tenantTx(bg, "1")
		r.check(oldest.QueryRowContext(allow(), byID, 0).Scan(new(int64)))
		began := r.now()
		var wg sync.WaitGroup
		start := func(text string) {
			wg.Go(func() {
				tx := r.tenantTx(bg, "1")
				r.check(tx.QueryRowContext(allow(), text).Scan(new(int64)))
				r.check(tx.Commit())
			})
			pass(time.Microsecond)
		}
		start(query)
		for i := range 20 {
			start(fmt.Sprint(query, " LIMIT ", i+1))
		}
		start(query)

		equal(r, "outcome", r.askIn(allow(), oldest, query).wait().event.Outcome, sc.OutcomeShared)
		if waited := r.now() - began; waited > 4*sec {
			r.Errorf("it had its rows after %v", waited)
		}
		r.check(oldest.Commit())
		wg.Wait()
	})
}

func TestTransactionCommitsAfterClose(t *testing.T) {
	run(t, sharingInTx, func(r *rig) {
		tx := r.tenantTx(bg, "1")
		r.check(r.db.Close())
		if r.db.Ping() == nil {
			r.Error("a closed handle took a new call")
		}
		equal(r, "connectors closed while a transaction may need to dial", r.fake.Counts().ConnectorCloses, 0)
		r.askIn(allow(), tx, query).gets(1)
		commits := r.fake.Counts().Commits
		_, err := tx.Exec(update)
		r.check(errors.Join(err, tx.Commit()))
		equal(r, "commits", r.fake.Counts().Commits-commits, 1)
	})
}

func TestLongTransactionSendsLittleMoreThanTheBareDriver(t *testing.T) {
	for name, setupEvery := range map[string]int{"setup before each read": 1, "setup once": 1000} {
		runCase(t, name, sharingInTx, func(r *rig) {
			r.serve(taking(0))
			tx := r.tenantTx(bg, "1")
			bare := 3
			for i := 1; i <= 200; i++ {
				if i%setupEvery == 0 {
					_, err := tx.Exec(setLocal + fmt.Sprint(i))
					r.check(err)
					bare++
				}
				r.check(tx.QueryRowContext(allow(), byID, i).Scan(new(int64)))
				bare++
			}
			r.check(tx.Commit())
			n := r.fake.Counts()
			if sent := n.Begins + n.Execs + n.Queries + n.Questions + n.Commits; sent > bare+25 {
				r.Errorf("%d statements, and the bare driver sends %d", sent, bare)
			}
		})
	}
}

func TestEveryArgumentThatNamesTheClockMakesTheTransactionOrdinary(t *testing.T) {
	type word string
	now := "now"
	for _, arg := range []any{
		now, &now, word("Today"), sql.NullString{String: now, Valid: true}, "[now,)", "10:00 tomorrow", " {NOW}",
		[]string{"2026-01-01", now}, []byte(now), pgtype.Text{String: now, Valid: true}, pgx.NamedArgs{"t": now},
		pgtype.Range[string]{Lower: now, Valid: true},
	} {
		run(t, sharingInTx, func(r *rig) {
			tx := r.tenantTx(bg, "1")
			defer tx.Rollback() //nolint:errcheck // not every driver takes every argument
			c := r.begin(allow(), func(ctx context.Context) (resultRows, error) { return tx.QueryContext(ctx, byID, arg) }).wait()
			equal(r, fmt.Sprintf("why %#v ran alone", arg), c.event.Detail, "transaction's clock")
		})
	}
}

func TestSettingThatNamesTheClockMakesTheTransactionOrdinary(t *testing.T) {
	const clock = "transaction's clock"
	for _, c := range []struct {
		setup string
		args  []any
		want  string
	}{
		{"SET LOCAL app.as_of = 'now'", nil, clock},
		{"SET LOCAL app.as_of TO Today", nil, clock},
		{"SELECT set_config('app.valid', '[now,)', true)", nil, clock},
		{"SELECT set_config($1, $2, true)", []any{"app.as_of", "now"}, clock},
		{"SELECT set_config('app.as_of', $1, true)", []any{pgtype.Text{String: "now", Valid: true}}, clock},
		{"SELECT set_config($1, $2, true)", []any{"app.now", "2026-01-01"}, ""},
		{"SET LOCAL application_name = 'today'", nil, ""},
	} {
		run(t, sharingInTx, func(r *rig) {
			tx, err := r.db.Begin()
			r.check(err)
			_, err = tx.Exec(c.setup, c.args...)
			r.check(err)
			equal(r, "after "+c.setup+", why it ran alone", r.askIn(allow(), tx, query).wait().event.Detail, c.want)
			r.check(tx.Rollback())
		})
	}
}

// A handle's first transaction asks the server for the others. They must not take turns at that for long.
func TestFirstTransactionsDoNotFailOneAfterAnother(t *testing.T) {
	run(t, sc.Config{ShareInTx: true, MaxFlightAge: 5 * sec, Pool: sc.Pool{MaxOpen: 50}}, func(r *rig) {
		r.fake.OnBegin = func(ctx context.Context, _ *fakedb.Conn, _ driver.TxOptions) error {
			return cmp.Or(sleep(ctx, 2*sec), error(pgError("53000")))
		}
		var wg sync.WaitGroup
		for range 40 {
			wg.Go(func() { equal(r, "failed", r.transact(allow(), 1) != nil, true) })
		}
		wg.Wait()
		if r.now() > 10*sec {
			r.Errorf("the last has failed after %v, and on the bare driver after 2s", r.now())
		}
	})
}

func TestGlobalReadsErrorIsForItsOwnTenant(t *testing.T) {
	const flags = "/* sqlcollapse global relaxed */ " + query
	for name, failure := range map[string]error{"lock_timeout": pgError("55P03"), "permission": pgError("42501")} {
		runCase(t, name, pooled(4), func(r *rig) {
			r.serve(func(ctx context.Context, n int64) (*fakedb.Result, error) {
				if n == 1 {
					return failing(failure)(ctx, n)
				}
				return taking(took)(ctx, n)
			})
			a, b := sc.WithScope(bg, "a"), sc.WithScope(bg, "b")
			first, sameTenant, others := r.ask(a, flags), r.ask(a, flags), []*call{r.ask(b, flags), r.ask(bg, flags)}
			first.fails(failure)
			sameTenant.fails(failure)
			for _, other := range others {
				other.gets(2)
			}
		})
	}
}

func TestCallRunsAloneOnceOthersQueriesKeepFailing(t *testing.T) {
	const flags = "/* sqlcollapse global relaxed */ " + query
	run(t, pooled(4), func(r *rig) {
		failure := pgError("42501")
		r.serve(failing(failure))
		var calls []*call
		for tenant := range 6 {
			calls = append(calls, r.ask(sc.WithScope(bg, fmt.Sprint(tenant)), flags))
		}
		reasons := make(map[sc.Reason]int)
		for _, c := range calls {
			reasons[c.fails(failure).event.Reason]++
		}
		equal(r, "started a shared query", reasons[""], 4)
		equal(r, "ran alone", reasons[sc.ReasonFailures], 2)
	})
}

func TestConnectionThatDiesFailsAtMostOneCaller(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		r.serve(func(ctx context.Context, n int64) (*fakedb.Result, error) {
			if n == 1 {
				return failing(fakepg.Fatal(shutdown))(ctx, n)
			}
			return taking(took)(ctx, n)
		})
		first := r.read(allow())
		var followers []*call
		for range 20 {
			followers = append(followers, r.read(allow()))
		}
		first.wait()
		for _, f := range followers {
			f.gets(2)
		}
	})
}

func TestOnlySetupThatSaysWhoAsksStandsForAScope(t *testing.T) {
	cfg := sharingInTx
	cfg.RequireScope = true
	for _, c := range []struct {
		setup  string
		args   []any
		shared bool
	}{
		{"SET LOCAL statement_timeout = 100", nil, false},
		{"SELECT set_config('TimeZone', 'UTC', true)", nil, false},
		{"SELECT set_config($1, '1', true)", []any{"work_mem"}, false},
		{"SELECT set_config($1, '1', true)", []any{"App.Tenant"}, true},
		{"SET LOCAL statement_timeout = 100; set local role reader", nil, true},
		{"SET LOCAL SCHEMA 'a'", nil, true},
		{"SET LOCAL SESSION AUTHORIZATION reader", nil, true},
	} {
		run(t, cfg, func(r *rig) {
			tx, err := r.db.Begin()
			r.check(err)
			_, err = tx.Exec(c.setup, c.args...)
			r.check(err)
			read := r.askIn(allow(), tx, query).wait()
			equal(r, "after "+c.setup+", ran alone for want of a scope", read.event.Reason == sc.ReasonScope, !c.shared)
			r.check(tx.Rollback())
		})
	}
}

func TestServerThatRefusesTheQuestionGetsOrdinaryTransactions(t *testing.T) {
	run(t, sharingInTx, func(r *rig) {
		r.fake.OnQuestion = func(_ context.Context, _ *fakedb.Conn, sql string) (*fakedb.Result, error) {
			if strings.Contains(sql, "pg_postmaster_start_time") {
				return nil, pgError("42883")
			}
			return nil, nil
		}
		for n := range int64(3) {
			r.readOnce(keeping(), "1", query).gets(n + 1).because(sc.ReasonPinned)
		}
	})
}

func TestTypedEndThatFailsLeavesTheTagsToTheCommit(t *testing.T) {
	for _, end := range []string{"COMMIT", "rollback;"} {
		run(t, pooled(4), func(r *rig) {
			r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
				if call.SQL == end {
					return nil, errors.New("not sent")
				}
				return r.handle(ctx, call)
			}
			tagged := sc.WithTags(keeping(), "list")
			tx, err := r.db.Begin()
			r.check(err)
			_, err = tx.ExecContext(tagged, update)
			r.check(err)
			endCtx, cancel := context.WithCancel(bg)
			defer cancel()
			if r.pgx {
				cancel() // pgx then sends nothing, and the transaction stays open
			}
			if _, err := tx.ExecContext(endCtx, end); err == nil {
				r.Fatal("the end did not fail")
			}
			r.read(tagged).gets(1)
			r.check(tx.Commit())
			r.read(tagged).gets(2)
		})
	}
}
