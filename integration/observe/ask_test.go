package observe

import (
	"bytes"
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/debugpage"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

func TestPageAsksNothingThroughHooksThatNeedATenant(t *testing.T) {
	cfg, err := pgx.ParseConfig(rig.New(t).DSN)
	rig.Must(t, err)
	hook := func(ctx context.Context, _ *pgx.Conn) error {
		if tenantOf(ctx) == "" {
			t.Error("a hook was called with no tenant")
		}
		return nil
	}
	connector, err := sqlcollapse.NewConnector(stdlib.GetConnector(*cfg, stdlib.OptionAfterConnect(hook), stdlib.OptionResetSession(hook)),
		sqlcollapse.Config{Mode: sqlcollapse.ModeObserve, Pool: sqlcollapse.Pool{MaxOpen: 2}})
	rig.Must(t, err)
	db, page := sql.OpenDB(connector), debugpage.Handler(connector)
	defer db.Close()
	get(page, "/")
	_, err = column(context.WithValue(t.Context(), tenantKey{}, "1"), db, "SELECT 1")
	rig.Must(t, err)
	get(page, "/")
}

func TestPageAsksThroughPgx(t *testing.T) {
	inner, err := pgxpool.New(t.Context(), rig.New(t).DSN)
	rig.Must(t, err)
	defer inner.Close()
	pool, err := pgxcollapse.New(inner, sqlcollapse.Config{Mode: sqlcollapse.ModeObserve})
	rig.Must(t, err)
	defer pool.Close()
	page := debugpage.Handler(pool)
	rig.Must(t, pool.QueryRow(t.Context(), "SELECT 1").Scan(new(int)))
	for start := time.Now(); !bytes.Contains(get(page, "/"), []byte("install the extension")); time.Sleep(time.Second) {
		if time.Since(start) > time.Minute {
			t.Fatal("the page has not found out that pg_stat_statements is missing")
		}
	}
}
