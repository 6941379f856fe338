package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// A call that is not shared behaves as on the bare driver, in identity, retries, errors and resources.

var postgres = sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres}

func TestTenantThatIsSetByTheDialIsNotPassedOn(t *testing.T) {
	for _, mode := range []sqlcollapse.Mode{sqlcollapse.ModeMarked, sqlcollapse.ModeAll, sqlcollapse.ModeOff} {
		t.Run(mode.String(), func(t *testing.T) {
			besideBare(t, sqlcollapse.Config{Mode: mode}, func(t *testing.T, r *rig) {
				r.SetMaxIdleConns(0)
				r.fake.OnConnect = func(ctx context.Context, c *fakedb.Conn) error {
					c.Session = sessionOf(ctx)
					return nil
				}
				open, err := r.QueryContext(inSession(unmarked, "a"), fastRead)
				noError(t, err)
				defer open.Close()
				for _, tenant := range []string{"b", "c", "b"} {
					wantEqual(t, "session", r.good(r.ask(inSession(unmarked, tenant), fastRead)).session, tenant)
					wantEqual(t, "session when marked", r.good(r.ask(inSession(keeping, tenant+"2"), fastRead)).session, tenant+"2")
				}
			})
		})
	}
}

func TestHooksThatAlsoResetNeedNoDialForEachCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 2}}.open(t, sqlcollapse.Config{})
		r.hookSessions()
		r.finish(launch(20, func(i int) reply { return r.ask(inSession(unmarked, fmt.Sprint(i)), slowRead) }))
		wantEqual(t, "dials", r.fake.Counts().Dials, 2)
	})
}

func TestStatementIsSentAgainOnlyWhenDatabaseSQLWould(t *testing.T) {
	for name, c := range map[string]struct {
		write func(*rig) error
		sent  int
	}{
		"DB": {func(r *rig) error { return errOf(r.Exec("INSERT INTO t VALUES (1)")) }, 3},
		"Conn": {func(r *rig) error {
			return errOf(r.checkOut(unmarked).ExecContext(unmarked, "INSERT INTO t VALUES (1)"))
		}, 1},
		"Conn and Query": {func(r *rig) error {
			return errOf(r.checkOut(unmarked).QueryContext(allowed, "INSERT INTO t VALUES (1) RETURNING n"))
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			besideBare(t, postgres, func(t *testing.T, r *rig) {
				sent := 0
				r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) {
					sent++
					return nil, driver.ErrBadConn
				}
				wantEqual(t, "error", c.write(r), driver.ErrBadConn)
				wantEqual(t, "times sent", sent, c.sent)
			})
		})
	}
}

// The next statement on a sql.Conn can be MySQL's SHOW WARNINGS.
func TestMarkedReadOnAConnRunsOnThatConnection(t *testing.T) {
	for _, dialect := range []sqlcollapse.Dialect{sqlcollapse.DialectMySQL, sqlcollapse.DialectAuto} {
		for _, prepared := range []bool{false, true} {
			besideBare(t, sqlcollapse.Config{Dialect: dialect}, func(t *testing.T, r *rig) {
				r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
					if call.SQL != "SHOW WARNINGS" {
						call.Conn.Session = fmt.Sprint(call.Args[0].Value)
					}
					return r.echo(ctx, call)
				}
				r.good(r.ask(keeping, fastRead, "own"))
				r.good(r.ask(keeping, fastRead, "earlier"))
				conn := r.checkOut(unmarked)
				if prepared {
					stmt, err := conn.PrepareContext(keeping, fastRead)
					noError(t, err)
					defer stmt.Close()
					r.good(replyOf(stmt.QueryRowContext(keeping, "own")))
				} else {
					r.good(replyOf(conn.QueryRowContext(keeping, fastRead, "own")))
				}
				r.good(r.ask(keeping, fastRead, "another request's"))
				wantEqual(t, "warning", r.good(replyOf(conn.QueryRowContext(unmarked, "SHOW WARNINGS"))).session, "own")
			})
		}
	}
}

// roleDriver adds a hook to another driver's connector, whose Driver method still names that other driver.
type roleDriver struct {
	driver.Driver
	opened *atomic.Int64
}

func (d roleDriver) OpenConnector(dsn string) (driver.Connector, error) {
	d.opened.Add(1)
	inner, err := d.Driver.(driver.DriverContext).OpenConnector(dsn)
	return roleConnector{inner}, err
}

type roleConnector struct{ driver.Connector }

func (c roleConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	fakedb.ConnOf(conn).Session = "reader"
	return conn, err
}

func TestOpenUsesTheRegisteredDriversOwnConnector(t *testing.T) {
	r := &rig{t: t}
	r.fake = &fakedb.DB{Handle: r.echo}
	d := roleDriver{r.fake.Driver(), new(atomic.Int64)}
	var err error
	r.DB, err = sqlcollapse.Open(Registered(d), "", sqlcollapse.Config{})
	noError(t, err)
	defer r.Close()
	for _, ctx := range []context.Context{unmarked, allowed} {
		wantEqual(t, "role", r.good(r.ask(ctx, fastRead)).session, "reader")
	}
	wantEqual(t, "connectors opened", d.opened.Load(), 1)
}

func TestEachPrepareReachesTheDriver(t *testing.T) {
	besideBare(t, postgres, func(t *testing.T, r *rig) {
		schema := "old"
		r.fake.OnPrepare = func(_ context.Context, c *fakedb.Conn, _ string) error {
			c.Session = schema
			return nil
		}
		first := r.prepare(fastRead)
		schema = "new" // by another handle
		for _, ctx := range []context.Context{unmarked, allowed} {
			again, err := r.PrepareContext(ctx, fastRead)
			noError(t, err)
			wantEqual(t, "schema of the new statement", r.good(replyOf(again.QueryRowContext(ctx))).preparedIn, "new")
			noError(t, again.Close())
		}
		wantEqual(t, "schema of the first", r.good(replyOf(first.QueryRow())).preparedIn, "old")
		noError(t, first.Close())
		wantEqual(t, "open statements", r.fake.Counts().OpenStmts, 0)
	})
}

func TestScopesDoNotMultiplyStatements(t *testing.T) {
	for _, hooked := range []bool{false, true} {
		besideBare(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectMySQL}, func(t *testing.T, r *rig) {
			if r.SetMaxIdleConns(4); hooked {
				r.hookSessions()
			}
			stmt := r.prepare(slowRead)
			for round := range 30 {
				r.gate = fakedb.NewGate()
				r.finish(launch(4, func(i int) reply {
					tenant := fmt.Sprint(round, i)
					return replyOf(stmt.QueryRowContext(sqlcollapse.WithScope(inSession(unmarked, tenant), tenant)))
				}))
			}
			n := r.fake.Counts()
			if wantEqual(t, "open statements", n.OpenStmts, 4); !hooked {
				wantEqual(t, "prepares", n.Prepares, 4)
			}
		})
	}
}

func TestClosedStatementCostsALaterCallNothing(t *testing.T) {
	besideBare(t, postgres, func(t *testing.T, r *rig) {
		noError(t, r.prepare(fastRead).Close())
		r.fake.OnStmtClose = func(*fakedb.Conn, string) error { // the link has gone silent
			time.Sleep(5 * time.Second)
			return nil
		}
		ctx, cancel := context.WithTimeout(unmarked, 100*time.Millisecond)
		defer cancel()
		start := time.Now()
		wantError(t, r.ask(ctx, slowRead).err, context.DeadlineExceeded)
		wantEqual(t, "the call's time", time.Since(start), 100*time.Millisecond)
	})
}

// silence makes the connections that exist now hang until their context ends, after which they are invalid.
func (r *rig) silence() {
	dead := r.fake.Counts().Dials
	r.fake.OnValid = func(c *fakedb.Conn) bool { return c.ID > dead }
	r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		if call.Conn.ID <= dead {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		time.Sleep(time.Millisecond)
		return r.echo(ctx, call)
	}
}

func TestSilentConnectionsCostAHotKeyOneDeadline(t *testing.T) {
	const deadline = 300 * time.Millisecond
	besideBare(t, postgres, func(t *testing.T, r *rig) {
		r.SetMaxIdleConns(4)
		r.finish(r.askMany(unmarked, 4, slowRead))
		r.silence()
		start := time.Now()
		for _, failedAt := range launch(1000, func(i int) time.Duration {
			time.Sleep(time.Duration(i) * 5 * time.Millisecond)
			ctx, cancel := context.WithTimeout(allowed, deadline)
			defer cancel()
			if r.ask(ctx, fastRead).err == nil {
				return 0
			}
			return time.Since(start)
		})() {
			if failedAt > deadline+50*time.Millisecond {
				t.Fatalf("a call failed after %v", failedAt)
			}
		}
	})
}

func TestSlowQueryOutlastsShortDeadlines(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, postgres)
		noError(t, r.Ping())
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			return r.echo(ctx, call)
		}
		errs := launch(200, func(i int) error {
			time.Sleep(time.Duration(i) * 10 * time.Millisecond)
			ctx, cancel := context.WithTimeout(keeping, 100*time.Millisecond)
			defer cancel()
			return r.ask(ctx, fastRead).err
		})()
		noError(t, errors.Join(errs[110:]...))
		wantEqual(t, "executions", r.fake.Counts().Queries, 2)
	})
}

// lib/pq does not return from a silent link, even when its context ends.
func TestStuckFlightBlocksNothingElse(t *testing.T) {
	for way, open := range WaysToOpen {
		inBubble(t, way, func(t *testing.T) {
			r := &rig{t: t, gate: fakedb.NewGate()}
			r.fake = &fakedb.DB{Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) { return r.echo(unmarked, call) }}
			var err error
			r.DB, err = open(r.fake.Driver(), "", postgres)
			noError(t, err)
			defer r.Close()
			defer r.gate.Open()
			noError(t, errOf(r.Exec("CREATE TABLE t (n int)")))

			for _, mark := range []context.Context{allowed, unmarked, allowed} {
				ctx, cancel := context.WithTimeout(allowed, time.Second)
				wantError(t, r.ask(ctx, slowRead).err, context.DeadlineExceeded)
				cancel()
				ctx, cancel = context.WithTimeout(mark, 200*time.Millisecond)
				r.good(r.ask(ctx, fastRead))
				cancel()
			}
		})
	}
}

func TestSharedReadsDoNotHideThatAConnectionIsIdle(t *testing.T) {
	for _, silent := range []bool{false, true} {
		inBubble(t, fmt.Sprint("silent=", silent), func(t *testing.T) {
			r := setup{}.open(t, postgres)
			r.SetConnMaxIdleTime(200 * time.Millisecond)
			use := func(ctx context.Context, c *fakedb.Conn) error {
				if last, used := c.Session.(time.Time); used && time.Since(last) > 300*time.Millisecond {
					if silent {
						time.Sleep(time.Minute)
					}
					return errDriver
				}
				c.Session = time.Now()
				return nil
			}
			r.fake.OnPing = use
			r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
				if err := use(ctx, call.Conn); err != nil {
					return nil, err
				}
				return r.echo(ctx, call)
			}
			for range 100 {
				r.good(r.ask(keeping, fastRead))
				time.Sleep(10 * time.Millisecond)
			}
			start := time.Now()
			r.good(r.ask(unmarked, fastRead))
			wantEqual(t, "the call waited for a dead link", time.Since(start) > 200*time.Millisecond, false)
			time.Sleep(time.Hour)
		})
	}
}

// bun's driver sets the socket's deadline from the context's, and does not watch Done.
func TestTimeoutReachesADriverThatReadsOnlyTheDeadline(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{Timeout: 200 * time.Millisecond})
		r.fake.Handle = func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
			wait := 4 * time.Second
			if deadline, ok := ctx.Deadline(); ok {
				wait = time.Until(deadline)
			}
			time.Sleep(wait)
			return nil, errDriver
		}
		wantError(t, r.ask(allowed, fastRead).err, sqlcollapse.ErrTimeout)
		synctest.Wait()
		wantEqual(t, "connections in use", r.connector.Stats().Pool.InUse, 0)
	})
}

func TestWrapperThatHidesIsValidStallsNobody(t *testing.T) {
	type queryingConn interface {
		driver.Conn
		driver.QueryerContext
	}
	for name, hide := range map[string]func(driver.Conn) driver.Conn{
		"IsValid":                  withoutIsValid,
		"IsValid and ResetSession": func(c driver.Conn) driver.Conn { return struct{ queryingConn }{c.(queryingConn)} },
		"all that it can":          func(c driver.Conn) driver.Conn { return oldConn{c} },
	} {
		inBubble(t, name, func(t *testing.T) {
			r := setup{pool: sqlcollapse.Pool{MaxOpen: 2}}.open(t, postgres)
			db := r.under(hide)
			db.SetMaxIdleConns(100)
			for range 20 {
				r.gate = fakedb.NewGate()
				r.finish(launch(9, func(i int) reply {
					switch i % 3 {
					case 0:
						return replyOf(db.QueryRowContext(unmarked, slowRead))
					case 1:
						return replyOf(db.QueryRowContext(allowed, fastRead, i))
					}
					return inTx(db, slowRead)
				}))
			}
			wantEqual(t, "connections in use", r.connector.Stats().Pool.InUse, 0)
			r.wantWarning("hides IsValid")

			conn, err := db.Conn(unmarked)
			noError(t, err)
			defer conn.Close()
			r.good(replyOf(conn.QueryRowContext(unmarked, fastRead)))
			wantEqual(t, "connections that a sql.Conn holds", r.connector.Stats().Pool.InUse, 1)
		})
	}
}

func inTx(db *sql.DB, query string) reply {
	tx, err := db.Begin()
	if err != nil {
		return reply{err: err}
	}
	_, err = tx.Exec(query)
	p := replyOf(tx.QueryRow(query))
	p.err = errors.Join(err, p.err, tx.Commit())
	return p
}
