package asbare

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A connection, its session or a result passes only between callers who would have shared it on the bare driver.

const (
	tenantView = "CREATE VIEW tenant AS SELECT current_setting('app.tenant', true) AS name"
	whoAmI     = "SELECT name FROM tenant"
)

type tenantKey struct{}

func as(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

func setTenant(ctx context.Context, conn *pgx.Conn) error {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	_, err := conn.Exec(ctx, "SELECT set_config('app.tenant', $1, false)", tenant)
	return err
}

func (r *run) pgxConfig(dsn string) pgx.ConnConfig {
	r.Helper()
	cfg, err := pgx.ParseConfig(dsn)
	r.must(err)
	return *cfg
}

func (r *run) pgxPool(dsn string, adjust func(*pgxpool.Config)) *pgxpool.Pool {
	r.Helper()
	cfg, err := pgxpool.ParseConfig(dsn)
	r.must(err)
	adjust(cfg)
	pool, err := pgxpool.NewWithConfig(unmarked, cfg)
	r.must(err)
	r.Cleanup(pool.Close)
	return pool
}

// wantOwnTenants has tenants take turns at each kind of call, while another has rows open.
func (r *run) wantOwnTenants(db *sql.DB) {
	open, err := db.QueryContext(as(unmarked, "holder"), whoAmI)
	r.must(err)
	defer open.Close()
	stmt := r.prepare(as(unmarked, "preparer"), db, whoAmI)

	for kind, call := range map[string]func(context.Context) string{
		"read":     func(ctx context.Context) string { return text(db.QueryRowContext(ctx, whoAmI)) },
		"prepared": func(ctx context.Context) string { return text(stmt.QueryRowContext(ctx)) },
		"write": func(ctx context.Context) string {
			return text(db.QueryRowContext(ctx, "INSERT INTO visits "+whoAmI+" RETURNING name"))
		},
		"transaction": func(ctx context.Context) string {
			tx, err := db.BeginTx(ctx, nil)
			r.must(err)
			defer func() { r.must(tx.Rollback()) }()
			return text(tx.QueryRowContext(ctx, whoAmI))
		},
	} {
		for _, mark := range []context.Context{unmarked, keeping} {
			for _, tenant := range []string{"a", "b"} {
				r.want("tenant of a "+kind, call(as(mark, tenant)), tenant)
			}
		}
	}
}

func TestPgxpoolHookRunsForEachCaller(t *testing.T) {
	t.Parallel()
	pg := rig.New(t, tenantView, "CREATE TABLE visits (name text)")
	for name, c := range map[string]struct {
		mode sqlcollapse.Mode
		hook func(*pgxpool.Config)
	}{
		"PrepareConn":            {sqlcollapse.ModeMarked, hookPrepareConn},
		"PrepareConn in ModeOff": {sqlcollapse.ModeOff, hookPrepareConn},
		"BeforeAcquire in ModeAll": {sqlcollapse.ModeAll, func(cfg *pgxpool.Config) {
			//nolint:staticcheck // Programs still use it.
			cfg.BeforeAcquire = func(ctx context.Context, conn *pgx.Conn) bool { return setTenant(ctx, conn) == nil }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(r *run) {
				r.cfg.Mode = c.mode
				pool := r.pgxPool(pg.DSN, c.hook)
				db := r.openDB(stdlib.GetPoolConnector(pool), noLimit)
				db.SetMaxIdleConns(0)
				r.wantOwnTenants(db)
				for i, got := range rig.Go(r, 30, func(i int) string {
					return text(db.QueryRowContext(as(allowed, fmt.Sprint(i%3)), whoAmI))
				}).Wait() {
					r.want("tenant in a crowd", got, fmt.Sprint(i%3))
				}
				rig.Await(r, "connections kept from the pgxpool", 0, func() int32 { return pool.Stat().AcquiredConns() })
			})
		})
	}
}

func hookPrepareConn(cfg *pgxpool.Config) {
	cfg.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) { return true, setTenant(ctx, conn) }
}

func TestConnectionDialledForOneTenantServesNoOther(t *testing.T) {
	t.Parallel()
	pg := rig.New(t, tenantView, "CREATE TABLE visits (name text)")
	eachWay(t, func(r *run) {
		db := r.openDB(stdlib.GetConnector(r.pgxConfig(pg.DSN), stdlib.OptionAfterConnect(setTenant)), noLimit)
		// A program may migrate its database before it sets the pool up, and the tool may hold on to a connection.
		r.exec(r.conn(unmarked, db), "SELECT 1")
		r.exec(db, "SELECT 2", "SELECT 3")
		db.SetMaxIdleConns(0)
		r.wantOwnTenants(db)
	})
}

func TestConnKeepsTheTenantThatItWasTakenAs(t *testing.T) {
	t.Parallel()
	pg := rig.New(t, tenantView)
	eachWay(t, func(r *run) {
		hooks := []stdlib.OptionOpenDB{stdlib.OptionAfterConnect(setTenant), stdlib.OptionResetSession(setTenant)}
		hooked := r.openDB(stdlib.GetConnector(r.pgxConfig(pg.DSN), hooks...), noLimit)
		pooled := r.openDB(stdlib.GetPoolConnector(r.pgxPool(pg.DSN, hookPrepareConn)), noLimit)
		pooled.SetMaxIdleConns(0)

		for first, call := range map[string]func(context.Context, *sql.Conn) string{
			"query": func(ctx context.Context, conn *sql.Conn) string { return text(conn.QueryRowContext(ctx, whoAmI)) },
			"ping": func(ctx context.Context, conn *sql.Conn) string {
				r.must(conn.PingContext(ctx))
				return text(conn.QueryRowContext(ctx, whoAmI))
			},
			"prepare": func(ctx context.Context, conn *sql.Conn) string {
				stmt := r.prepare(ctx, conn, whoAmI)
				defer stmt.Close()
				return text(stmt.QueryRowContext(ctx))
			},
			"begin": func(ctx context.Context, conn *sql.Conn) string {
				tx, err := conn.BeginTx(ctx, nil)
				r.must(err)
				defer func() { r.must(tx.Rollback()) }()
				return text(tx.QueryRowContext(ctx, whoAmI))
			},
		} {
			for _, db := range []*sql.DB{hooked, pooled} {
				for _, request := range []context.Context{as(unmarked, "admin"), as(keeping, "admin")} {
					taking, cancel := context.WithCancel(as(request, "target"))
					conn := r.conn(taking, db)
					cancel()
					r.want("the request's own tenant", text(db.QueryRowContext(request, whoAmI)), "admin")
					r.want("tenant of a sql.Conn that begins with a "+first, call(request, conn), "target")
					r.must(conn.Close())
				}
			}
		}
	})
}

// roleDriver adds a hook to pgx's connector, whose Driver method still returns the stock driver.
type roleDriver struct{ driver.Driver }

func init() { sql.Register("pgx as a reader", roleDriver{stdlib.GetDefaultDriver()}) }

func (roleDriver) OpenConnector(dsn string) (driver.Connector, error) {
	cfg, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	return stdlib.GetConnector(*cfg, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SET ROLE pg_read_all_data")
		return err
	})), nil
}

func TestRegisteredDriverKeepsItsRole(t *testing.T) {
	t.Parallel()
	pg := rig.New(t, "CREATE VIEW role AS SELECT current_user AS name")
	eachWay(t, func(r *run) {
		db := r.open("pgx as a reader", pg.DSN, noLimit)
		for _, ctx := range []context.Context{unmarked, allowed} {
			r.want("role", text(db.QueryRowContext(ctx, "SELECT name FROM role")), "pg_read_all_data")
		}
	})
}

func TestConnSeesWhatItsOwnReadLeft(t *testing.T) {
	t.Parallel()
	dsn := testserver.MariaDB(t)
	eachWay(t, func(r *run) {
		const cast = "SELECT CAST(? AS SIGNED)"
		db := r.open("mysql", dsn, noLimit)
		for _, prepared := range []bool{false, true} {
			r.want("an earlier request", text(db.QueryRowContext(keeping, cast, "1 own")), "1")
			r.exec(db, "SELECT CAST('0 earlier' AS SIGNED)")
			conn := r.conn(unmarked, db)
			if prepared {
				r.want("own read", text(r.prepare(keeping, conn, cast).QueryRowContext(keeping, "1 own")), "1")
			} else {
				r.want("own read", text(conn.QueryRowContext(keeping, cast, "1 own")), "1")
			}
			r.want("another request", text(db.QueryRowContext(allowed, cast, "2 secret")), "2")

			var level, code, message string
			if r.must(conn.QueryRowContext(allowed, "SHOW WARNINGS").Scan(&level, &code, &message)); !strings.Contains(message, "1 own") {
				r.Errorf("got the warning %q", message)
			}
			r.must(conn.Close())
		}
	})
}
