// Package rig holds what the tests on PostgreSQL share: a database that counts and gates executions, and ways
// to run and await many callers.
package rig

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq" // registers "postgres"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// Drivers are the registered names of pgx and lib/pq.
var Drivers = []string{"pgx", "postgres"}

// A statement calls these functions once its snapshot is taken, so what it reads is from before any wait.
const schema = `
CREATE FUNCTION counted(seconds float8) RETURNS bool LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
	PERFORM public.count_execution(), pg_sleep(seconds);
	RETURN true;
END $$;

CREATE FUNCTION gate(id int) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	PERFORM pg_advisory_xact_lock_shared(id);
	RETURN true;
END $$`

// A Postgres is one test's database. It has two SQL functions, which return true: counted(seconds) counts an
// execution and sleeps, and gate(id) waits while that gate is shut. Call its methods from the test's goroutine.
type Postgres struct {
	DSN   string
	Admin *sql.DB // bare pgx
	t     testing.TB
}

// New makes a database on the shared server and runs setup in it.
func New(t testing.TB, setup ...string) *Postgres {
	t.Helper()
	return At(t, testserver.Postgres(t), setup...)
}

// At is New for the empty database at dsn.
func At(t testing.TB, dsn string, setup ...string) *Postgres {
	t.Helper()
	cfg, err := pgx.ParseConfig(dsn)
	Must(t, err)
	// Always pinging lets Admin outlive a restart.
	ping := stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return true })
	p := &Postgres{DSN: dsn, Admin: stdlib.OpenDB(*cfg, ping), t: t}
	t.Cleanup(func() { p.Admin.Close() })
	p.Exec(testserver.Counter(dsn))
	p.Exec(schema)
	for _, statement := range setup {
		p.Exec(statement)
	}
	return p
}

// Exec runs a statement as the administrator.
func (p *Postgres) Exec(statement string) {
	p.t.Helper()
	_, err := p.Admin.Exec(statement)
	Must(p.t, err)
}

func (p *Postgres) count(query string) (n int) {
	p.t.Helper()
	Must(p.t, p.Admin.QueryRow(query).Scan(&n))
	return n
}

// Executions returns how often the server has run counted.
func (p *Postgres) Executions() int {
	p.t.Helper()
	return p.count("SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM executions")
}

// Reader makes a role that may only read the given tables and is subject to their policies.
func (p *Postgres) Reader(tables string) (role, dsn string) {
	p.t.Helper()
	role, password := "reader_"+strings.ToLower(rand.Text()), rand.Text()
	p.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'; GRANT SELECT ON %s TO %[1]s", role, password, tables))
	p.t.Cleanup(func() { p.Exec(fmt.Sprintf("DROP OWNED BY %s; DROP ROLE %[1]s", role)) })
	u, err := url.Parse(p.DSN)
	Must(p.t, err)
	u.User = url.UserPassword(role, password)
	return role, u.String()
}

// Lock runs statement in a transaction that lasts until unlock is called or the test ends.
func (p *Postgres) Lock(statement string) (unlock func()) {
	p.t.Helper()
	tx, err := p.Admin.Begin()
	Must(p.t, err)
	unlock = func() { _ = tx.Rollback() } // it fails only if the lock is gone already
	p.t.Cleanup(unlock)
	_, err = tx.Exec(statement)
	Must(p.t, err)
	return unlock
}

// Shut makes gate(id) wait until open is called.
func (p *Postgres) Shut(id int) (open func()) {
	p.t.Helper()
	return p.Lock(fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", id))
}

const blocked = ` FROM pg_locks WHERE NOT granted
	AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// AwaitGate returns once exactly n backends wait at gate(id).
func (p *Postgres) AwaitGate(id, n int) {
	p.t.Helper()
	query := fmt.Sprintf("SELECT count(*) %s AND objid = %d", blocked, id)
	Await(p.t, fmt.Sprint("backends at gate ", id), n, func() int { return p.count(query) })
}

// AwaitBlocked returns once exactly n backends wait for a locked table.
func (p *Postgres) AwaitBlocked(n int) {
	p.t.Helper()
	query := "SELECT count(*)" + blocked + " AND locktype = 'relation'"
	Await(p.t, "backends at a locked table", n, func() int { return p.count(query) })
}

// TerminateBlocked ends the backends that wait at a gate or for a table, and returns when they are gone.
func (p *Postgres) TerminateBlocked() {
	p.t.Helper()
	p.Exec(fmt.Sprintf("SELECT pg_terminate_backend(pid, %d) %s", Patience.Milliseconds(), blocked))
}

// Vouch returns cfg with the functions of a Postgres declared read-only.
func Vouch(cfg sqlcollapse.Config) sqlcollapse.Config {
	cfg.ReadOnlyFuncs = append([]string{"counted", "gate"}, cfg.ReadOnlyFuncs...)
	return cfg
}

// Open opens dsn through the wrapper until the test ends.
func Open(t testing.TB, driver, dsn string, cfg sqlcollapse.Config) (*sql.DB, *sqlcollapse.Connector) {
	t.Helper()
	db, err := sqlcollapse.Open(driver, dsn, Vouch(cfg))
	Must(t, err)
	return db, Adopt(t, db)
}

// Adopt closes a wrapped db when the test ends, and returns its Connector.
func Adopt(t testing.TB, db *sql.DB) *sqlcollapse.Connector {
	t.Helper()
	t.Cleanup(func() { db.Close() })
	db.SetMaxIdleConns(1000)
	c, ok := sqlcollapse.ConnectorOf(db)
	if !ok {
		t.Fatal("the database is not wrapped")
	}
	return c
}

// MaxOpen returns a Config with only Pool.MaxOpen set.
func MaxOpen(n int) sqlcollapse.Config {
	return sqlcollapse.Config{Pool: sqlcollapse.Pool{MaxOpen: n}}
}
