package observe

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

const (
	notes     = "CREATE TABLE notes AS SELECT i % 3 AS tenant FROM generate_series(1, 10) i, generate_series(1, i)"
	countOwn  = "/* sqlcollapse */ SELECT count(*), counted(0.002) FROM notes WHERE " + ownRows
	callers   = 6
	callsEach = 60
)

var modes = []sqlcollapse.Mode{sqlcollapse.ModeObserve, sqlcollapse.ModeMarked}

type tenantKey struct{}

// openHooked returns a database whose hook sets the tenant. IgnoreValue hides that from the key, so only scope
// can tell tenants apart.
func openHooked(t *testing.T, dsn string, mode sqlcollapse.Mode, scope func(context.Context) string) (*sql.DB, *sqlcollapse.Connector) {
	cfg, err := pgx.ParseConfig(dsn)
	rig.Must(t, err)
	hook := func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SELECT set_config('app.tenant', $1, false)", tenantOf(ctx))
		return err
	}
	connector, err := sqlcollapse.NewConnector(
		stdlib.GetConnector(*cfg, stdlib.OptionAfterConnect(hook), stdlib.OptionResetSession(hook)),
		rig.Vouch(sqlcollapse.Config{
			Mode: mode, Scope: scope, Pool: sqlcollapse.Pool{MaxOpen: callers + 1}, Logger: slog.New(slog.DiscardHandler),
			IgnoreValue: func(key any) bool { return key == tenantKey{} },
			OnQuery:     func(context.Context, sqlcollapse.Event) {},
		}))
	rig.Must(t, err)
	db := sql.OpenDB(connector)
	return db, rig.Adopt(t, db)
}

func tenantOf(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	return tenant
}

// load has three tenants count their notes, while other is repeated beside them.
func load(t *testing.T, db *sql.DB, other func(context.Context) error) {
	done := make(chan struct{})
	beside := rig.Go(t, 1, func(int) error {
		for {
			select {
			case <-done:
				return nil
			default:
			}
			if err := other(context.WithValue(t.Context(), tenantKey{}, "0")); err != nil {
				return err
			}
		}
	})
	defer rig.Succeed(beside)
	defer close(done)
	rig.Succeed(rig.Go(t, callers, func(caller int) (err error) {
		for i := range callsEach {
			_, readErr := column(context.WithValue(t.Context(), tenantKey{}, fmt.Sprint((caller+i)%3)), db, countOwn)
			err = errors.Join(err, readErr)
		}
		return err
	}))
}

func TestAnotherProcessThatWritesRaisesNoAlarm(t *testing.T) {
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			pg := rig.New(t, notes, tenantFunc)
			db, connector := openHooked(t, pg.DSN, mode, tenantOf)
			load(t, db, func(ctx context.Context) error {
				_, err := pg.Admin.ExecContext(ctx, "INSERT INTO notes VALUES (0), (1), (2)")
				return err
			})
			s := connector.Stats()
			t.Logf("%d diverged, %d inconclusive", s.Diverged, s.Inconclusive)
			if s.Diverged > 0 || mode == sqlcollapse.ModeObserve && s.Inconclusive == 0 {
				t.Errorf("%d calls diverged, and %d others differed", s.Diverged, s.Inconclusive)
			}
		})
	}
}

func TestMissingScopeRaisesTheAlarmBesideSetConfig(t *testing.T) {
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			db, connector := openHooked(t, rig.New(t, notes, tenantFunc).DSN, mode, nil)
			load(t, db, func(ctx context.Context) error {
				tx, err := withTenant(ctx, db, 1)
				if err != nil {
					return err
				}
				return tx.Commit()
			})
			s := connector.Stats()
			t.Logf("%d diverged, of %d executions", s.Diverged, s.Executions+s.Bypassed)
			if s.Diverged == 0 {
				t.Errorf("no alarm: %+v", s)
			}
		})
	}
}
