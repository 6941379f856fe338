package asbare

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A stuck link, a full pool or many scopes cost no more failures, waiting or server objects than on the bare driver.

// deadline is for calls that are expected to run into it.
const deadline = 200 * time.Millisecond

func hurried(ctx context.Context, db *sql.DB, query string) error {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	return db.QueryRowContext(ctx, query).Scan(new(any))
}

func TestScopesDoNotMultiplyPreparedStatements(t *testing.T) {
	t.Parallel()
	const conns, scopes = 5, 300
	dsn := testserver.MariaDB(t)
	eachWay(t, func(r *run) {
		db := r.open("mysql", dsn, conns)
		stmt := r.prepare(unmarked, db, "SELECT ?")
		for scope := range scopes {
			var open []*sql.Rows
			for i := range conns {
				rows, err := stmt.QueryContext(sqlcollapse.WithScope([]context.Context{unmarked, allowed}[scope%2], fmt.Sprint(scope)), i)
				r.must(err)
				open = append(open, rows)
			}
			for _, rows := range open {
				r.must(rows.Close())
			}
		}
		for range conns {
			const count = `SELECT sum(IF(variable_name = 'COM_STMT_PREPARE', 1, -1) * variable_value)
				FROM information_schema.session_status WHERE variable_name IN ('COM_STMT_PREPARE', 'COM_STMT_CLOSE')`
			r.want("statements of a connection", text(r.conn(unmarked, db).QueryRowContext(unmarked, count)), "1")
		}
	})
}

// proxied opens a database behind a proxy of its own.
func (r *run) proxied(driverName, postgresDSN string, limit int) (*sql.DB, *testserver.Proxy) {
	r.Helper()
	if driverName != "mysql" {
		proxy := testserver.NewProxy(r, postgresDSN)
		return r.open(driverName, proxy.DSN, limit), proxy
	}
	cfg := r.mysqlConfig()
	proxy := testserver.NewProxy(r, "mysql://"+cfg.Addr)
	u, err := url.Parse(proxy.DSN)
	r.must(err)
	cfg.Addr = u.Host
	return r.open(driverName, cfg.FormatDSN(), limit), proxy
}

func TestHotKeyGetsPastSilentConnections(t *testing.T) {
	t.Parallel()
	const silent = 4
	pg := rig.New(t)
	// lib/pq never returns from a silent link, so with a limit the bare driver would not get past them either.
	for driverName, limit := range map[string]int{"pgx": silent, "mysql": silent, "postgres": noLimit} {
		t.Run(driverName, func(t *testing.T) {
			eachWay(t, func(r *run) {
				r.cfg.MaxFlightAge = time.Hour
				db, proxy := r.proxied(driverName, pg.DSN, limit)
				r.fill(db, silent)
				r.fill(db, silent) // pgx pings a connection before its first reuse, and not again for a second
				proxy.Silence()
				proxy.Resume()

				var callers sync.WaitGroup
				defer callers.Wait()
				defer proxy.Cut()
				var answered atomic.Int64
				rig.Await(r, "calls are answered", true, func() bool {
					callers.Go(func() {
						if hurried(allowed, db, "SELECT 1") == nil {
							answered.Add(1)
						}
					})
					time.Sleep(deadline / 10) // the calls overlap, so the key is never without a waiter
					return answered.Load() >= 2*silent
				})
			})
		})
	}
}

func TestStuckReadBlocksNoOtherStatement(t *testing.T) {
	t.Parallel()
	pg := rig.New(t)
	for name, first := range map[string]string{"after a read": "SELECT 1", "after a setting": "SET search_path = public"} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(r *run) {
				db, proxy := r.proxied("postgres", pg.DSN, noLimit)
				r.exec(db, first)
				proxy.Silence()
				proxy.Resume()

				stuck := rig.Go(r, 1, func(int) error { return hurried(allowed, db, "SELECT 1") })
				defer stuck.Wait()
				defer proxy.Cut()
				if r.way == bare {
					rig.Await(r, "connections in use", 1, func() int { return db.Stats().InUse })
				} else {
					r.want("error", stuck.Wait()[0], context.DeadlineExceeded)
				}
				for _, ctx := range []context.Context{unmarked, allowed} {
					r.want("another statement", text(db.QueryRowContext(r.patient(ctx), "SELECT 2")), "2")
				}
			})
		})
	}
}

// A network makes links that can be watched and dropped.
type network struct {
	mu      sync.Mutex
	links   []*link
	written []string // since forget was called
}

type link struct {
	net.Conn
	network       *network
	used, dropped bool
}

func (n *network) dial(ctx context.Context, kind, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, kind, addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &link{Conn: conn, network: n}
	n.links = append(n.links, l)
	return l, nil
}

// Write loses what is sent on a dropped link. As behind a NAT, the sender finds out only when it reads.
func (l *link) Write(b []byte) (int, error) {
	n := l.network
	n.mu.Lock()
	l.used, n.written = true, append(n.written, string(b))
	dropped := l.dropped
	n.mu.Unlock()
	if dropped {
		return len(b), l.Close()
	}
	return l.Conn.Write(b)
}

// forget returns what has been written, and makes all links count as unused.
func (n *network) forget() (written []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links {
		l.used = false
	}
	written, n.written = n.written, nil
	return written
}

func (n *network) dropUnused() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links {
		l.dropped = !l.used
	}
}

func TestKeptResultsDoNotHideThatALinkIsIdle(t *testing.T) {
	t.Parallel()
	const maxIdleTime = 200 * time.Millisecond
	eachWay(t, func(r *run) {
		var n network
		cfg := r.mysqlConfig()
		if cfg.DialFunc = n.dial; r.way == maxOpen {
			r.cfg.Pool.MaxIdleTime = maxIdleTime
		}
		db := r.openDB(r.mysqlConnector(cfg), noLimit)
		db.SetConnMaxIdleTime(maxIdleTime)

		r.want("first read", text(db.QueryRowContext(keeping, "SELECT 1")), "1")
		n.forget()
		began := time.Now()
		rig.Await(r, "the idle time has passed", true, func() bool {
			r.want("read", text(db.QueryRowContext(keeping, "SELECT 1")), "1")
			return time.Since(began) > maxIdleTime && (r.way != maxOpen || stats(db).Pool.Idle == 0)
		})
		n.dropUnused()
		r.exec(db, "DO 1")
	})
}

// pgx gives a statement five seconds to close, whatever the deadline of the call that is held up by it.
func TestLaterCallDoesNotCloseAStatement(t *testing.T) {
	t.Parallel()
	pg := rig.New(t)
	for name, busy := range map[string]bool{"idle connection": false, "connection in a transaction": true} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(r *run) {
				var n network
				proxy := testserver.NewProxy(r, pg.DSN)
				cfg := r.pgxConfig(proxy.DSN)
				cfg.DialFunc = n.dial
				db := r.openDB(stdlib.GetConnector(cfg), 1)
				stmt := r.prepare(unmarked, db, "SELECT 1")
				r.want("read", text(stmt.QueryRowContext(allowed)), "1")
				if busy {
					tx, err := db.Begin()
					r.must(err)
					r.must(stmt.Close())
					r.must(tx.Commit())
				}
				r.must(stmt.Close())
				if r.way != bare {
					rig.Await(r, "connections in use", 0, func() int { return stats(db).Pool.InUse })
				}

				n.forget()
				proxy.Silence()
				defer proxy.Cut()
				r.want("the call ran into its deadline", errors.Is(hurried(unmarked, db, "SELECT 2"), context.DeadlineExceeded), true)
				for _, message := range n.forget() {
					r.want("the call sent a Close message", message[0] == 'C', false)
				}
			})
		})
	}
}

func TestFullPoolOfOneProcessHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	pg := rig.New(t)
	for name, fill := range map[string]func(*run) (_ *sql.DB, free func()){
		"its own": func(r *run) (*sql.DB, func()) {
			db := r.open("pgx", pg.DSN, 1)
			r.want("the process learns its role", text(db.QueryRowContext(allowed, "SELECT 2")), "2")
			tx, err := db.Begin()
			r.must(err)
			return db, func() { r.must(tx.Rollback()) }
		},
		"a pgxpool": func(r *run) (*sql.DB, func()) {
			pool := r.pgxPool(pg.DSN, func(cfg *pgxpool.Config) { cfg.MaxConns = 1 })
			db := r.openDB(stdlib.GetPoolConnector(pool), noLimit)
			db.SetMaxIdleConns(0)
			r.want("the process learns its role", text(db.QueryRowContext(allowed, "SELECT 2")), "2")
			conn, err := pool.Acquire(unmarked)
			r.must(err)
			return db, conn.Release
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(r *run) {
				var server fakefleet.Server
				fleet := &watchedFleet{Fleet: server.Member()}
				r.cfg.Fleet = fleet
				full, free := fill(r)
				fleet.joined.Store(false)
				r.cfg.Fleet = server.Member()
				healthy := r.open("pgx", pg.DSN, 1)

				queued := rig.Go(r, 1, func(int) string { return text(full.QueryRowContext(allowed, "SELECT 1")) })
				rig.Await(r, "the call has the lease, or never gets as far", true, func() bool {
					return r.way == bare || fleet.joined.Load() || full.Stats().WaitCount > 0
				})
				r.want("the healthy process", text(healthy.QueryRowContext(r.patient(allowed), "SELECT 1")), "1")
				free()
				r.want("the other", queued.Wait()[0], "1")
			})
		})
	}
}

type watchedFleet struct {
	sqlcollapse.Fleet
	joined atomic.Bool
}

func (f *watchedFleet) Join(ctx context.Context, call sqlcollapse.FleetCall) (sqlcollapse.FleetAnswer, error) {
	defer f.joined.Store(true)
	return f.Fleet.Join(ctx, call)
}

// bun's driver sets the socket's deadline from the context's, and does not notice a cancellation.
func TestTimeoutFreesAConnectionOfBun(t *testing.T) {
	t.Parallel()
	pg := rig.New(t)
	pg.Shut(1)
	eachWay(t, func(r *run) {
		r.cfg.Timeout = deadline
		db := r.open("pg", pg.DSN+"&read_timeout=1h", 1)
		r.must(db.Ping())
		if r.way == bare {
			r.want("the call failed", hurried(unmarked, db, "SELECT gate(1)") != nil, true)
		} else {
			r.want("error", db.QueryRowContext(allowed, "SELECT gate(1)").Err(), sqlcollapse.ErrTimeout)
		}
		r.want("the next call", text(db.QueryRowContext(r.patient(unmarked), "SELECT 1")), "1")
	})
}

// A hidingConnector is a wrapper like instrumentedsql, whose connections have no IsValid.
type hidingConnector struct{ driver.Connector }

type connWithoutIsValid interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.SessionResetter
}

func (c hidingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return struct{ connWithoutIsValid }{conn.(connWithoutIsValid)}, nil
}

func (c hidingConnector) Close() error {
	if closer, ok := c.Connector.(interface{ Close() error }); ok {
		return closer.Close()
	}
	return nil
}

// A warningSpy notes whether a line of the log mentions IsValid.
type warningSpy struct{ seen atomic.Bool }

func (s *warningSpy) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "IsValid") {
		s.seen.Store(true)
	}
	return len(line), nil
}

func TestWrapperThatHidesIsValidStallsNobody(t *testing.T) {
	t.Parallel()
	eachWay(t, func(r *run) {
		var spy warningSpy
		r.cfg.Logger = slog.New(slog.NewTextHandler(&spy, nil))
		db := r.adopt(sql.OpenDB(hidingConnector{r.wrap(r.mysqlConnector(r.mysqlConfig()), 2)}), 2)
		ctx := r.patient(unmarked)
		stmt := r.prepare(ctx, db, "SELECT ?")
		calls := []func(i int) error{
			func(i int) error { return db.QueryRowContext(ctx, "SELECT ?", i).Scan(&i) },
			func(i int) error { return db.QueryRowContext(sqlcollapse.Allow(ctx), "SELECT ?", i).Scan(&i) },
			func(i int) error { return stmt.QueryRowContext(ctx, i).Scan(&i) },
			func(i int) error { return stmt.QueryRowContext(sqlcollapse.Allow(ctx), i).Scan(&i) },
			func(i int) error {
				if _, err := stmt.ExecContext(ctx, i, "one too many"); err == nil || ctx.Err() != nil {
					return fmt.Errorf("got %v for too many arguments", err)
				}
				return nil
			},
			func(i int) error {
				tx, err := db.BeginTx(ctx, nil)
				if err != nil {
					return err
				}
				return errors.Join(tx.StmtContext(ctx, stmt).QueryRowContext(ctx, i).Scan(&i), tx.Commit())
			},
		}
		for range 3 {
			rig.Succeed(rig.Go(r, 5*len(calls), func(i int) error { return calls[i%len(calls)](i) }))
		}
		r.want("warned", spy.seen.Load(), r.way != bare)
	})
}
