//go:build go1.27

package drivers_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

func scanArray(ctx context.Context, db *sql.DB) error {
	var got []int32
	if err := db.QueryRowContext(sqlcollapse.Allow(ctx), "SELECT ARRAY[1, 2]").Scan(&got); err != nil {
		return err
	}
	if !slices.Equal(got, []int32{1, 2}) {
		return fmt.Errorf("got %v", got)
	}
	got[0] = 99 // which no other caller may see
	return nil
}

func TestPgxScansArrays(t *testing.T) {
	dsn, ctx := pgxEngine.database(t), t.Context()

	t.Run("directly below", func(t *testing.T) {
		db := pgxEngine.wrapped(t, dsn, rig.MaxOpen(1))
		rig.Must(t, scanArray(sqlcollapse.Bypass(ctx), db))
		crowd.Run(t, db, 10, func(int) error { return scanArray(ctx, db) })
		if s := stats(db); s.Shared != 9 {
			t.Errorf("%d calls shared, want 9", s.Shared)
		}
	})

	t.Run("otelsql above", func(t *testing.T) {
		db, c := otelAbove(t, dsn)
		crowd.RunOn(t, db, c, 10, func(int) error { return scanArray(ctx, db) })
	})

	t.Run("otelsql below", func(t *testing.T) {
		db, _ := otelBelow(t, dsn)
		rig.Must(t, scanArray(sqlcollapse.Bypass(ctx), db))
		crowd.Run(t, db, 10, func(int) error { return scanArray(ctx, db) })
		if s := stats(db); s.Shared != 9 {
			t.Errorf("%d calls shared, want 9", s.Shared)
		}
	})
}
