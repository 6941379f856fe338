package tenancy

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const (
	tenants, notesEach = 4, 3

	// The view makes the server count each read of it, and hold that while gate 1 is shut.
	schema = `
CREATE TABLE all_notes AS SELECT 't' || t AS tenant FROM generate_series(0, 3) t, generate_series(1, 3);
ALTER TABLE all_notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON all_notes USING (tenant = current_setting('app.tenant', true));
CREATE VIEW notes WITH (security_invoker) AS SELECT * FROM all_notes WHERE (SELECT counted(0.001) AND gate(1))`

	listNotes = "SELECT tenant FROM notes"
)

// newDatabase returns the DSN of a role that the policy binds.
func newDatabase(t *testing.T) (_ *rig.Postgres, dsn string) {
	pg := rig.New(t, schema)
	_, dsn = pg.Reader("all_notes, notes")
	return pg, dsn
}

func throughPgBouncer(t *testing.T, dsn string) string {
	return testserver.PgBouncer(t, dsn) + "&default_query_exec_mode=exec"
}

func hooked(t *testing.T, dsn string, cfg sqlcollapse.Config) (*sql.DB, *sqlcollapse.Connector) {
	pgxConfig, err := pgx.ParseConfig(dsn)
	rig.Must(t, err)
	db, err := openHooked(pgxConfig, rig.Vouch(cfg))
	rig.Must(t, err)
	return db, rig.Adopt(t, db)
}

// caller returns the context of the i-th caller, which marks every read.
func caller(t *testing.T, i int) context.Context {
	return sqlcollapse.Allow(asTenant(t.Context(), fmt.Sprint("t", i%tenants)))
}

var errWrongRows = errors.New("wrong rows")

// own fails unless a query gave all the notes of ctx's tenant and no others.
func own(ctx context.Context) func(*sql.Rows, error) error {
	return func(rows *sql.Rows, err error) error {
		if err != nil {
			return err
		}
		defer rows.Close()
		n := 0
		for ; rows.Next(); n++ {
			var tenant string
			if err := rows.Scan(&tenant); err != nil {
				return err
			}
			if tenant != tenantOf(ctx) {
				return fmt.Errorf("%w: %s got a note of %s", errWrongRows, tenantOf(ctx), tenant)
			}
		}
		if rows.Err() == nil && n != notesEach {
			return fmt.Errorf("%w: %s got %d notes", errWrongRows, tenantOf(ctx), n)
		}
		return rows.Err()
	}
}

func direct(ctx context.Context, db *sql.DB) error { return own(ctx)(db.QueryContext(ctx, listNotes)) }

func withScope(ctx context.Context, db *sql.DB) error {
	return direct(scopedByContext(ctx, tenantOf(ctx), "reader"), db)
}

func inTx(ctx context.Context, db *sql.DB) error {
	return withTenant(ctx, db, tenantOf(ctx), func(tx *sql.Tx) error { return own(ctx)(tx.QueryContext(ctx, listNotes)) })
}

// onConn sets the tenant through a marked Query, which is harder on the wrapper than Exec.
func onConn(ctx context.Context, db *sql.DB) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	err = conn.QueryRowContext(ctx, "SELECT set_config('app.tenant', $1, false)", tenantOf(ctx)).Scan(new(string))
	return errors.Join(err, own(ctx)(conn.QueryContext(ctx, listNotes)), conn.Close())
}

// checkedOut has the tenant only in the context that took the sql.Conn.
func checkedOut(ctx context.Context, db *sql.DB) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	return errors.Join(own(ctx)(conn.QueryContext(sqlcollapse.Allow(context.Background()), listNotes)), conn.Close())
}

// The hook runs when a flight gets its connection. By then the call that started it may be gone.
func TestStarterLeavesBeforeTheHook(t *testing.T) {
	pg, dsn := newDatabase(t)
	cfg := scopedByConfig()
	cfg.Pool.MaxOpen = 1
	db, c := hooked(t, dsn, cfg)

	open := pg.Shut(1)
	other := rig.Go(t, 1, func(int) error { return direct(caller(t, 0), db) })
	pg.AwaitGate(1, 1)
	ctx, cancel := context.WithCancel(caller(t, 1))
	defer cancel()
	starter := rig.Go(t, 1, func(int) error { return direct(ctx, db) })
	rig.AwaitWaiters(t, c, 2)
	waiters := rig.Go(t, 10, func(int) error { return direct(caller(t, 1), db) })
	rig.AwaitWaiters(t, c, 12)
	cancel()
	if err := starter.Wait()[0]; !errors.Is(err, context.Canceled) {
		t.Errorf("the starter got %v, want its cancellation", err)
	}

	open()
	rig.Succeed(other)
	rig.Succeed(waiters)
	if got := pg.Executions(); got != 2 {
		t.Errorf("%d executions, want one for each tenant", got)
	}
}

func TestRowLevelSecurity(t *testing.T) {
	const goroutines, few = 100, 1000
	many := rig.Heavy(10_000, 2000)
	// The ways that share nothing get no scope, so that pinning alone keeps their tenants apart.
	unscoped := rig.MaxOpen(10)
	unscoped.Logger = slog.New(slog.DiscardHandler)
	required := rig.MaxOpen(10)
	required.RequireScope = true

	for _, tt := range []struct {
		name                  string
		cfg                   sqlcollapse.Config
		read                  func(context.Context, *sql.DB) error
		reads                 int
		hook, bouncer, shares bool
	}{
		{name: "transaction", cfg: unscoped, read: inTx, reads: many},
		{name: "Conn", cfg: unscoped, read: onConn, reads: many},
		{name: "hook", cfg: scopedByConfig(), read: direct, reads: many, hook: true, shares: true},
		{name: "hook and no scope", cfg: unscoped, read: direct, reads: many, hook: true, shares: true},
		{name: "hook and WithScope", cfg: required, read: withScope, reads: many, hook: true, shares: true},
		{name: "hook and Conn", cfg: scopedByConfig(), read: checkedOut, reads: many, hook: true, shares: true},
		{name: "hook and Pool zero", cfg: sqlcollapse.Config{Scope: tenantOf}, read: direct, reads: many, hook: true, shares: true},
		{name: "PgBouncer and transaction", cfg: unscoped, read: inTx, reads: few, bouncer: true},
		{name: "PgBouncer and ShareInTx", cfg: sharingInTx(), read: inTx, reads: many, bouncer: true, shares: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			pg, dsn := newDatabase(t)
			if tt.bouncer {
				dsn = throughPgBouncer(t, dsn)
			}
			var db *sql.DB
			var c *sqlcollapse.Connector
			if tt.hook {
				db, c = hooked(t, dsn, tt.cfg)
			} else {
				db, c = rig.Open(t, "pgx", dsn, tt.cfg)
			}

			var wrong atomic.Int64
			rig.Succeed(rig.Go(t, goroutines, func(i int) error {
				for j := range tt.reads / goroutines {
					if err := tt.read(caller(t, i+j), db); errors.Is(err, errWrongRows) {
						wrong.Add(1)
					} else if err != nil {
						return err
					}
				}
				return nil
			}))

			executions, stats := pg.Executions(), c.Stats()
			t.Logf("%d wrong in %d reads, %d executions", wrong.Load(), tt.reads, executions)
			if wrong.Load() > 0 {
				t.Error("want no wrong read")
			}
			if tt.shares && (executions > tt.reads/2 || stats.Shared != int64(tt.reads-executions)) {
				t.Errorf("want most reads shared; Stats is %+v", stats)
			}
			if !tt.shares && (executions != tt.reads || stats.BypassedBy[sqlcollapse.ReasonPinned] != int64(tt.reads)) {
				t.Errorf("want every read to run alone as pinned; Stats is %+v", stats)
			}
		})
	}
}
