package adaptertest

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestFailureReachesEveryWaiter(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.Handle = func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
			_ = r.gate.Wait(ctx)
			return nil, errDriver
		}
		wait := r.askMany(allowed, 100, slowRead, 1)
		r.gate.Open()
		for _, p := range wait() {
			wantEqual(t, "error", p.err, errDriver)
		}
		wantEqual(t, "queries", r.fake.Counts().Queries, 1)
		wantEqual(t, "InFlight", r.connector.Stats().InFlight, 0)

		r.fake.Handle = r.echo
		r.good(r.ask(allowed, slowRead, 1))
	})
}

func TestFailedDialReachesEveryWaiter(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.OnConnect = func(ctx context.Context, _ *fakedb.Conn) error {
			_ = r.gate.Wait(ctx)
			return errDriver
		}
		wait := r.askMany(allowed, 10, fastRead)
		r.gate.Open()
		for _, p := range wait() {
			wantEqual(t, "error", p.err, errDriver)
		}
		wantEqual(t, "dials", r.fake.Counts().Dials, 1)
		wantEqual(t, "leases", r.connector.Stats().Pool.InUse, 0)
	})
}

func TestQueuedFlightRunsAfterAFailure(t *testing.T) {
	inBubble(t, "one lane", func(t *testing.T) {
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 4}}.open(t, sqlcollapse.Config{})
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			res, err := r.echo(ctx, call)
			if r.runs.Load() == 1 {
				return nil, errDriver
			}
			return res, err
		}
		failing := r.askMany(allowed, 1, slowRead)
		queued := r.askMany(sqlcollapse.Allow(unmarked, sqlcollapse.Strict()), 3, slowRead)
		wantEqual(t, "executions", runsOf(r.finish(queued)), 1)
		wantError(t, failing()[0].err, errDriver)
	})
}

func TestErrorComesAfterItsRows(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.Handle = func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
			res := fakedb.Table([]string{"n"}, []driver.Value{int64(1)}, []driver.Value{int64(2)})
			res.Sets[0].Err = errDriver
			return res, r.gate.Wait(ctx)
		}
		all := launch(5, func(int) string {
			rows, err := r.QueryContext(allowed, slowRead)
			if err != nil {
				return err.Error()
			}
			var got []int
			for n := 0; rows.Next() && rows.Scan(&n) == nil; {
				got = append(got, n)
			}
			return fmt.Sprint(got, rows.Err())
		})
		first := launch(1, func(int) error { return r.QueryRowContext(allowed, slowRead).Scan(new(int)) })
		r.gate.Open()
		for _, got := range all() {
			wantEqual(t, "rows and error", got, fmt.Sprint([]int{1, 2}, errDriver))
		}
		wantError(t, first()[0], errDriver)
		wantEqual(t, "queries", r.fake.Counts().Queries, 1)
	})
}

func TestDriverPanicsOrEndsItsGoroutine(t *testing.T) {
	answer := func(change func(*fakedb.Result)) func(context.Context, *fakedb.Call) (*fakedb.Result, error) {
		res := fakedb.Row("x")
		change(res)
		return func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return res, nil }
	}
	places := map[string]func(f *fakedb.DB, die func()){
		"ResetSession": func(f *fakedb.DB, die func()) {
			f.OnReset = func(context.Context, *fakedb.Conn) error { die(); return nil }
		},
		"Connect": func(f *fakedb.DB, die func()) {
			f.OnReset = func(context.Context, *fakedb.Conn) error { return driver.ErrBadConn }
			f.OnConnect = func(context.Context, *fakedb.Conn) error { die(); return nil }
		},
		"Query": func(f *fakedb.DB, die func()) {
			f.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) { die(); return nil, nil }
		},
		"Next": func(f *fakedb.DB, die func()) {
			f.Handle = answer(func(res *fakedb.Result) {
				res.Sets[0].More = func(context.Context, int) ([]driver.Value, error) { die(); return nil, nil }
			})
		},
		"Rows.Close": func(f *fakedb.DB, die func()) {
			f.Handle = answer(func(res *fakedb.Result) { res.OnClose = die })
		},
		"IsValid": func(f *fakedb.DB, die func()) {
			f.OnValid = func(*fakedb.Conn) bool { die(); return true }
		},
	}
	for place, arm := range places {
		for _, value := range []any{"a secret", nil} {
			t.Run(fmt.Sprintf("%s/Goexit=%t", place, value == nil), func(t *testing.T) {
				eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
					r := s.open(t, sqlcollapse.Config{})
					noError(t, r.Ping())
					arm(r.fake, func() {
						if _ = r.gate.Wait(unmarked); value == nil {
							runtime.Goexit()
						}
						panic(value)
					})
					wait := r.askMany(allowed, 3, fastRead)
					r.gate.Open()
					for _, p := range wait() {
						var pe *sqlcollapse.PanicError
						if !errors.As(p.err, &pe) {
							t.Fatalf("got %v, want a PanicError", p.err)
						}
						wantEqual(t, "Value", pe.Value, value)
						wantEqual(t, "the driver is in Stack", strings.Contains(string(pe.Stack), "fakedb"), true)
						wantEqual(t, "Value is in the text", strings.Contains(pe.Error(), "secret"), false)
					}
					wantEqual(t, "open connections", r.fake.Counts().Open, 0)

					r.fake.Handle, r.fake.OnConnect, r.fake.OnReset, r.fake.OnValid = r.echo, nil, nil, nil
					r.good(r.ask(allowed, fastRead))
				})
			})
		}
	}
}

// firstOperations are the ways to begin a lease. Each calls one of the hooks that breakWhen sets.
var firstOperations = map[string]func(*rig) error{
	"shared query": func(r *rig) error { return r.ask(allowed, fastRead, 1).err },
	"lone query":   func(r *rig) error { return r.ask(unmarked, fastRead, 1).err },
	"Exec":         func(r *rig) error { return errOf(r.Exec("DELETE FROM t")) },
	"Ping":         func(r *rig) error { return r.Ping() },
	"Prepare": func(r *rig) error {
		stmt, err := r.Prepare(fastRead)
		if err != nil {
			return err
		}
		return stmt.Close()
	},
	"Begin": func(r *rig) error {
		tx, err := r.Begin()
		if err != nil {
			return err
		}
		return tx.Commit()
	},
}

func (r *rig) breakWhen(fail func(*fakedb.Conn) error) {
	r.fake.OnPing = func(_ context.Context, c *fakedb.Conn) error { return fail(c) }
	r.fake.OnPrepare = func(_ context.Context, c *fakedb.Conn, _ string) error { return fail(c) }
	r.fake.OnBegin = func(_ context.Context, c *fakedb.Conn, _ driver.TxOptions) error { return fail(c) }
	r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		if err := fail(call.Conn); err != nil {
			return nil, err
		}
		return r.echo(ctx, call)
	}
}

// As on the bare driver, two idle connections are tried at most, and then a new one.
func TestBadConnectionsCostThreeTries(t *testing.T) {
	for name, op := range firstOperations {
		if name == "Ping" { // database/sql gives that one try
			continue
		}
		t.Run(name, func(t *testing.T) {
			besideBare(t, sqlcollapse.Config{}, func(t *testing.T, r *rig) {
				r.SetMaxIdleConns(4)
				r.finish(r.askMany(unmarked, 4, slowRead))

				tries, lastBad := 0, 4
				r.breakWhen(func(c *fakedb.Conn) error {
					if tries++; c.ID <= lastBad {
						return fmt.Errorf("%w: %w", errDriver, driver.ErrBadConn)
					}
					return nil
				})
				noError(t, op(r))
				if dials := r.fake.Counts().Dials; tries > 3 || dials != 5 {
					t.Errorf("it took %d tries and %d dials", tries, dials)
				}

				tries, lastBad = 0, 100
				wantError(t, op(r), errDriver)
				wantEqual(t, "tries", tries, 3)
			})
		})
	}
}

// database/sql would not retry this either: the statement has run. So each connection that dies fails one caller.
func TestConnectionLostAmongTheRowsIsDiscarded(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.Handle = func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
			res := fakedb.Table([]string{"name"})
			res.Sets[0].Err = driver.ErrBadConn
			return res, r.gate.Wait(ctx)
		}
		wait := r.askMany(allowed, 3, slowRead)
		r.gate.Open()
		for _, p := range wait() {
			wantError(t, p.err, driver.ErrBadConn)
		}
		n := r.fake.Counts()
		wantEqual(t, "queries and open connections", [2]int{n.Queries, n.Open}, [2]int{3, 0})
	})
}

func TestFlightRetriesOnceForAllItsWaiters(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			res, err := r.echo(ctx, call)
			if call.Conn.ID == 1 {
				return nil, driver.ErrBadConn
			}
			return res, err
		}
		for _, p := range r.finish(r.askMany(allowed, 20, slowRead, 7)) {
			wantEqual(t, "reply", p, reply{run: 2, conn: 2, sql: slowRead, args: "[7]"})
		}
	})
}

func TestPinnedConnectionPassesBadConnUp(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		conn := r.checkOut(unmarked)
		noError(t, errOf(conn.ExecContext(unmarked, "SET ROLE reader")))
		r.breakWhen(func(*fakedb.Conn) error { return driver.ErrBadConn })

		wantError(t, replyOf(conn.QueryRowContext(allowed, fastRead)).err, driver.ErrBadConn)
		n := r.fake.Counts()
		wantEqual(t, "queries, dials and open connections", [3]int{n.Queries, n.Dials, n.Open}, [3]int{1, 1, 0})
	})
}
