package tenancy

import (
	"context"
	"database/sql"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"go.opentelemetry.io/otel/baggage"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

func TestTenantFromBaggage(t *testing.T) {
	pg := rig.New(t, "CREATE VIEW me AS SELECT current_setting('app.tenant') AS tenant")
	fromBaggage := func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SELECT set_config('app.tenant', $1, false)", baggage.FromContext(ctx).Member("tenant").Value())
		return err
	}
	for scoped, wantCached := range map[bool]int64{false: 0, true: 2} {
		cfg, err := pgx.ParseConfig(pg.DSN)
		rig.Must(t, err)
		inner := stdlib.GetConnector(*cfg, stdlib.OptionAfterConnect(fromBaggage), stdlib.OptionResetSession(fromBaggage))
		c, err := sqlcollapse.NewConnector(inner, sqlcollapse.Config{Logger: slog.New(slog.DiscardHandler)})
		rig.Must(t, err)
		db := sql.OpenDB(c)
		rig.Adopt(t, db)
		for _, tenant := range []string{"a", "b", "a", "b"} {
			bag, err := baggage.Parse("tenant=" + tenant)
			rig.Must(t, err)
			ctx := sqlcollapse.Allow(baggage.ContextWithBaggage(t.Context(), bag), sqlcollapse.MaxAge(time.Hour))
			if scoped {
				ctx = sqlcollapse.WithScope(ctx, tenant)
			}
			var got string
			rig.Must(t, db.QueryRowContext(ctx, "SELECT tenant FROM me").Scan(&got))
			if got != tenant {
				t.Errorf("with a scope %t: %s got the row of %s", scoped, tenant, got)
			}
		}
		if got := c.Stats().Cached; got != wantCached {
			t.Errorf("with a scope %t: %d cached results, want %d", scoped, got, wantCached)
		}
	}
}
