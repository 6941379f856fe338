package faults

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

func TestRefusedConnectionIsNoOutage(t *testing.T) {
	for _, driver := range append([]string{"pg"}, rig.Drivers...) {
		t.Run(driver, func(t *testing.T) {
			pg := rig.New(t, prices)
			role, dsn := pg.Reader("prices")
			k := newKeeper(t, driver, dsn)
			var database string
			rig.Must(t, pg.Admin.QueryRow("SELECT current_database()").Scan(&database))

			pg.Exec("REVOKE CONNECT ON DATABASE " + database + " FROM PUBLIC")
			pg.Exec("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '" + role + "'")
			_ = k.read(0) // it may meet the connection that was ended, which is an outage
			k.wantRefusal("42501")

			pg.Exec("ALTER ROLE " + role + " NOLOGIN")
			k.wantRefusal("28000")
		})
	}
}

func TestRefusalOfAHookIsNoOutage(t *testing.T) {
	suspended := errors.New("the tenant is suspended")
	var refuse atomic.Bool
	cfg, err := pgxpool.ParseConfig(rig.New(t, prices).DSN)
	rig.Must(t, err)
	cfg.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) {
		if refuse.Load() {
			return true, suspended
		}
		return true, nil
	}
	inner, err := pgxpool.NewWithConfig(t.Context(), cfg)
	rig.Must(t, err)
	pool, err := pgxcollapse.New(inner, sqlcollapse.Config{})
	rig.Must(t, err)
	defer pool.Close()
	read := func() error {
		return pool.QueryRow(ifError(t.Context(), time.Hour), "SELECT price FROM prices WHERE id = 1").Scan(new(int))
	}
	rig.Must(t, read())
	refuse.Store(true)
	if err := read(); !errors.Is(err, suspended) {
		t.Errorf("got error %v, want the hook's", err)
	}
}

func TestDatabaseRemovedFromPgBouncerIsAnOutage(t *testing.T) {
	pg := rig.New(t, prices)
	dsn := pgBouncerWithConsole(t, pg.DSN)
	k := newKeeper(t, "pgx", dsn+"&default_query_exec_mode=exec")
	pg.Lock("LOCK prices")
	k.wantStale("KILL", func() {
		pg.AwaitBlocked(1)
		tellPgBouncer(t, dsn, "KILL")
		tellPgBouncer(t, dsn, "RESUME")
	})
}
