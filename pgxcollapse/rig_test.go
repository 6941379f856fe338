package pgxcollapse_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // for testserver

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

// counted() counts an execution, even one that fails, and gate(id) waits while that gate is shut.
const schema = `
CREATE FUNCTION counted() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN PERFORM count_execution(); RETURN true; END $$;
CREATE FUNCTION gate(id int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(id); RETURN true; END $$;
CREATE FUNCTION tenant() RETURNS text LANGUAGE sql AS $$ SELECT coalesce(current_setting('app.tenant', true), '') $$;
CREATE UNLOGGED TABLE users (id int PRIMARY KEY, name text)`

const (
	setTenant = "SELECT set_config('app.tenant', $1, true)"
	patience  = time.Minute // after which a wait counts as a hang
)

// A database is one test's, which its subtests use in turn.
type database struct {
	dsn   string
	admin *pgxpool.Pool
}

func newDatabase(t *testing.T) *database {
	d := &database{dsn: testserver.Postgres(t)}
	d.admin = bare(t, d.dsn, 4)
	d.exec(t, testserver.Counter(d.dsn))
	d.exec(t, schema)
	d.reset(t)
	return d
}

func (d *database) reset(t *testing.T) {
	d.exec(t, "DELETE FROM users; INSERT INTO users VALUES (1, 'ann'), (2, 'bob'); SELECT setval('executions', 1, false)")
}

func (d *database) exec(t *testing.T, sql string) {
	t.Helper()
	_, err := d.admin.Exec(t.Context(), sql)
	check(t, err)
}

func (d *database) count(t *testing.T, sql string) (n int) {
	t.Helper()
	check(t, d.admin.QueryRow(t.Context(), sql).Scan(&n))
	return n
}

func (d *database) executions(t *testing.T) int {
	return d.count(t, "SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM executions")
}

// shut makes gate(1) wait until open is called.
func (d *database) shut(t *testing.T) (open func()) {
	tx, err := d.admin.Begin(t.Context())
	check(t, err)
	open = func() { _ = tx.Rollback(context.Background()) } // it fails only the second time
	t.Cleanup(open)
	_, err = tx.Exec(t.Context(), "SELECT pg_advisory_xact_lock(1)")
	check(t, err)
	return open
}

const atGate = ` FROM pg_locks WHERE NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

func (d *database) awaitGate(t *testing.T, n int) {
	t.Helper()
	await(t, "backends at the gate", n, func() int { return d.count(t, "SELECT count(*)"+atGate) })
}

type tweak = func(*pgxpool.Config)

func inMode(mode pgx.QueryExecMode) tweak {
	return func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = mode }
}

var execModes = []pgx.QueryExecMode{
	pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
	pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
}

type tenantKey struct{}

func asTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

func applyTenant(ctx context.Context, c *pgx.Conn) error {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	_, err := c.Exec(ctx, "SELECT set_config('app.tenant', $1, false)", tenant)
	return err
}

func beforeAcquire(hook func(context.Context, *pgx.Conn) error) tweak {
	return func(c *pgxpool.Config) {
		//nolint:staticcheck // the oldest pgx has no PrepareConn
		c.BeforeAcquire = func(ctx context.Context, c *pgx.Conn) bool { return hook(ctx, c) == nil }
	}
}

func bare(t *testing.T, dsn string, conns int32, tweaks ...tweak) *pgxpool.Pool {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(dsn)
	check(t, err)
	cfg.MaxConns = conns
	for _, tweak := range tweaks {
		tweak(cfg)
	}
	inner, err := pgxpool.NewWithConfig(context.Background(), cfg)
	check(t, err)
	t.Cleanup(inner.Close) // it hangs if a connection was not given back
	return inner
}

func vouch(cfg sqlcollapse.Config) sqlcollapse.Config {
	cfg.ReadOnlyFuncs, cfg.Logger = []string{"counted", "gate", "tenant"}, slog.New(slog.DiscardHandler)
	return cfg
}

func wrap(t *testing.T, inner *pgxpool.Pool, cfg sqlcollapse.Config) *pgxcollapse.Pool {
	t.Helper()
	p, err := pgxcollapse.New(inner, vouch(cfg))
	check(t, err)
	t.Cleanup(func() {
		await(t, "connections in use", 0, func() int { return p.Stats().Pool.InUse })
		await(t, "buffered bytes", 0, func() int64 { return p.Stats().BufferedBytes })
		p.Close()
	})
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func await[T comparable](t *testing.T, what string, want T, get func() T) {
	t.Helper()
	for start := time.Now(); get() != want; time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("%s: still %v, want %v", what, get(), want)
		}
	}
}

// start runs f on a goroutine, and returns a function that waits for its result.
func start[T any](f func() T) func() T {
	done := make(chan T, 1)
	go func() { done <- f() }()
	return sync.OnceValue(func() T {
		select {
		case v := <-done:
			return v
		case <-time.After(patience):
			panic("a call hangs")
		}
	})
}

// text returns a row's one value, or else its error's SQLSTATE or words.
func text(row interface{ Scan(...any) error }) (s string) {
	if err := row.Scan(&s); err != nil {
		return describe(err)
	}
	return s
}

func describe(err error) string {
	var refusal *pgconn.PgError
	switch {
	case errors.As(err, &refusal):
		return refusal.Code
	case errors.Is(err, context.Canceled):
		return "canceled"
	}
	return fmt.Sprint(err)
}

type querier interface {
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
	Begin(context.Context) (pgx.Tx, error)
}

// inTenant makes one read in a tenant's transaction.
func inTenant(ctx context.Context, db querier, tenant, sql string, args ...any) (s string) {
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, setTenant, tenant); err != nil {
			return err
		}
		return tx.QueryRow(ctx, sql, args...).Scan(&s)
	})
	if err != nil {
		return describe(err)
	}
	return s
}
