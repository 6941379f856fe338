package tenancy

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// Two callers of each tenant overlap, with the tenant set by the hook.
func TestForgottenScope(t *testing.T) {
	const callers = 2 * tenants
	for _, tt := range []struct {
		name                string
		cfg                 sqlcollapse.Config
		executions, waiters int
	}{
		{name: "no scope", executions: tenants, waiters: callers},
		{name: "Scope", cfg: sqlcollapse.Config{Scope: tenantOf}, executions: tenants, waiters: callers},
		{name: "RequireScope", cfg: sqlcollapse.Config{RequireScope: true}, executions: callers},
		{name: "ModeObserve", cfg: sqlcollapse.Config{Mode: sqlcollapse.ModeObserve}, executions: callers},
	} {
		t.Run(tt.name, func(t *testing.T) {
			pg, dsn := newDatabase(t)
			tt.cfg.Pool.MaxOpen, tt.cfg.Logger = callers, slog.New(slog.DiscardHandler)
			db, c := hooked(t, dsn, tt.cfg)

			open := pg.Shut(1)
			crowd := rig.Go(t, callers, func(i int) error { return direct(caller(t, i), db) })
			pg.AwaitGate(1, tt.executions)
			rig.AwaitWaiters(t, c, tt.waiters)
			open()
			rig.Succeed(crowd)
			if got, s := pg.Executions(), c.Stats(); got != tt.executions || s.Diverged != 0 {
				t.Errorf("%d executions, want %d; Stats is %+v", got, tt.executions, s)
			}
		})
	}
}

func TestKeptResultStaysWithItsTenant(t *testing.T) {
	pg, dsn := newDatabase(t)
	db, _ := hooked(t, dsn, sqlcollapse.Config{})
	for i := range 3 * tenants {
		rig.Must(t, direct(sqlcollapse.Allow(caller(t, i), sqlcollapse.MaxAge(time.Hour)), db))
	}
	if got := pg.Executions(); got != tenants {
		t.Errorf("%d executions, want one for each of %d tenants", got, tenants)
	}
}

// openers open a connector as it is and wrapped, for mistakes that go wrong in both.
var openers = map[string]func(*testing.T, driver.Connector) *sql.DB{
	"bare": func(t *testing.T, inner driver.Connector) *sql.DB {
		db := sql.OpenDB(inner)
		t.Cleanup(func() { db.Close() })
		return db
	},
	"wrapped": func(t *testing.T, inner driver.Connector) *sql.DB {
		c, err := sqlcollapse.NewConnector(inner, scopedByConfig())
		rig.Must(t, err)
		db := sql.OpenDB(c)
		rig.Adopt(t, db)
		return db
	},
}

func connector(t *testing.T, dsn string, opts ...stdlib.OptionOpenDB) driver.Connector {
	pgxConfig, err := pgx.ParseConfig(dsn)
	rig.Must(t, err)
	return stdlib.GetConnector(*pgxConfig, opts...)
}

func TestResetSessionMissesNewConnections(t *testing.T) {
	_, dsn := newDatabase(t)
	for name, open := range openers {
		db := open(t, connector(t, dsn, stdlib.OptionResetSession(setTenant)))
		if err := direct(asTenant(t.Context(), "t0"), db); !errors.Is(err, errWrongRows) {
			t.Errorf("%s: the read on a new connection ended in %v, want wrong rows", name, err)
		}
		rig.Must(t, direct(caller(t, 0), db))
	}
}

// A hook that fails must cost the connection, or the query runs as its last tenant.
func TestFailedHook(t *testing.T) {
	_, dsn := newDatabase(t)
	// The server refuses this tenant, which is not UTF-8, and the connection stays sound.
	bad := asTenant(t.Context(), "\xff")
	for name, open := range openers {
		db := open(t, connector(t, dsn, stdlib.OptionAfterConnect(setTenant), stdlib.OptionResetSession(setTenant)))
		for _, ctx := range []context.Context{bad, sqlcollapse.Allow(bad)} {
			rig.Must(t, direct(caller(t, 0), db))
			if err := direct(ctx, db); err == nil || errors.Is(err, errWrongRows) {
				t.Errorf("%s: the read ended in %v, want the hook's error", name, err)
			}
		}
	}
}

func TestHookLeaksBehindPgBouncer(t *testing.T) {
	for name, open := range openers {
		t.Run(name, func(t *testing.T) {
			_, dsn := newDatabase(t)
			var db *sql.DB
			// Another tenant gets in between one tenant's hook and its query, on the same server connection.
			hook := func(ctx context.Context, conn *pgx.Conn) error {
				err := setTenant(ctx, conn)
				if err == nil && tenantOf(ctx) == "t0" {
					err = direct(caller(t, 1), db)
				}
				return err
			}
			db = open(t, connector(t, throughPgBouncer(t, dsn), stdlib.OptionAfterConnect(hook)))
			if err := direct(caller(t, 0), db); !errors.Is(err, errWrongRows) {
				t.Errorf("the read ended in %v, want another tenant's rows", err)
			}
		})
	}
}
