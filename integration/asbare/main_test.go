// Package asbare runs programs on real drivers three times: bare, wrapped with Pool zero, and wrapped with
// Pool.MaxOpen. The same expectations hold for all three, so the bare run shows that they are the driver's.
package asbare

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/uptrace/bun/driver/pgdriver"
	_ "modernc.org/sqlite"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // many tests mark what must run alone
	_ = mysql.SetLogger(new(mysql.NopLogger))      // it fails only for nil
	os.Exit(testserver.PatientMain(m))
}

var (
	unmarked = context.Background()
	allowed  = sqlcollapse.Allow(unmarked)
	keeping  = sqlcollapse.Allow(unmarked, sqlcollapse.MaxAge(time.Hour))
)

// A way is one of the three ways to open a database.
type way string

const (
	bare     way = "bare"
	poolZero way = "Pool zero"
	maxOpen  way = "MaxOpen"
)

// noLimit stands for a limit that a test never reaches.
const noLimit = 0

// A run is one test in one way.
type run struct {
	*testing.T
	way way
	cfg sqlcollapse.Config // for the databases that are opened from now on
}

func eachWay(t *testing.T, test func(*run)) {
	for _, w := range []way{bare, poolZero, maxOpen} {
		t.Run(string(w), func(t *testing.T) {
			t.Parallel()
			test(&run{T: t, way: w})
		})
	}
}

// open opens a database that has at most limit real connections.
func (r *run) open(driverName, dsn string, limit int) *sql.DB {
	r.Helper()
	db, err := sql.Open(driverName, dsn)
	if r.must(err); r.way != bare {
		r.must(db.Close())
		db, err = sqlcollapse.Open(driverName, dsn, r.config(limit))
		r.must(err)
	}
	return r.adopt(db, limit)
}

// openDB is open for a connector.
func (r *run) openDB(c driver.Connector, limit int) *sql.DB {
	r.Helper()
	return r.adopt(sql.OpenDB(r.wrap(c, limit)), limit)
}

func (r *run) wrap(c driver.Connector, limit int) driver.Connector {
	r.Helper()
	if r.way == bare {
		return c
	}
	wrapped, err := sqlcollapse.NewConnector(c, r.config(limit))
	r.must(err)
	return wrapped
}

func (r *run) config(limit int) sqlcollapse.Config {
	cfg := rig.Vouch(r.cfg)
	if r.way == maxOpen {
		cfg.Pool.MaxOpen = cmp.Or(limit, 16)
	}
	return cfg
}

func (r *run) adopt(db *sql.DB, limit int) *sql.DB {
	r.Cleanup(func() { db.Close() })
	if db.SetMaxIdleConns(100); r.way != maxOpen {
		db.SetMaxOpenConns(limit)
	}
	return db
}

func (r *run) must(err error) {
	r.Helper()
	rig.Must(r, err)
}

// A handle is a sql.DB, a sql.Conn or a sql.Tx.
type handle interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

func (r *run) exec(h handle, statements ...string) {
	r.Helper()
	for _, s := range statements {
		if _, err := h.ExecContext(unmarked, s); err != nil {
			r.Fatalf("%s: %v", s, err)
		}
	}
}

func (r *run) prepare(ctx context.Context, h handle, query string) *sql.Stmt {
	r.Helper()
	stmt, err := h.PrepareContext(ctx, query)
	r.must(err)
	r.Cleanup(func() { stmt.Close() })
	return stmt
}

func (r *run) conn(ctx context.Context, db *sql.DB) *sql.Conn {
	r.Helper()
	conn, err := db.Conn(ctx)
	r.must(err)
	r.Cleanup(func() { conn.Close() })
	return conn
}

// fill leaves db with n idle connections.
func (r *run) fill(db *sql.DB, n int) {
	r.Helper()
	for range n {
		conn := r.conn(unmarked, db)
		defer conn.Close()
		r.exec(conn, "SELECT 1")
	}
}

// text returns the only value of a row, or else its error.
func text(row *sql.Row) string {
	var s sql.NullString
	if err := row.Scan(&s); err != nil {
		return "error: " + err.Error()
	}
	return s.String
}

func (r *run) want(what string, got, want any) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// patient returns a context that ends only if the test hangs.
func (r *run) patient(ctx context.Context) context.Context {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	r.Cleanup(cancel)
	return ctx
}

// stats must not be called for a bare db.
func stats(db *sql.DB) sqlcollapse.Stats {
	c, _ := sqlcollapse.ConnectorOf(db)
	return c.Stats()
}

// together makes n calls that have all begun before any gets a connection, so that those which can share do. db
// must have a limit of conns.
func (r *run) together(db *sql.DB, conns, n int, call func(i int) string) []string {
	r.Helper()
	var held []*sql.Conn
	for range conns {
		held = append(held, r.conn(unmarked, db))
		r.exec(held[len(held)-1], "SELECT 1")
	}
	waiting := func() int {
		n := int(db.Stats().WaitCount)
		if r.way == maxOpen {
			s := stats(db)
			n += s.Waiters + int(s.Pool.WaitCount) - s.InFlight // each flight is in the pool's queue too
		}
		return n
	}
	before := waiting()
	crowd := rig.Go(r, n, call)
	rig.Await(r, "all the calls wait", true, func() bool { return waiting()-before >= n })
	for _, conn := range held {
		r.must(conn.Close())
	}
	return crowd.Wait()
}

func (r *run) mysqlConfig() *mysql.Config {
	r.Helper()
	cfg, err := mysql.ParseDSN(testserver.MariaDB(r))
	r.must(err)
	return cfg
}

func (r *run) mysqlConnector(cfg *mysql.Config) driver.Connector {
	r.Helper()
	c, err := mysql.NewConnector(cfg)
	r.must(err)
	return c
}
