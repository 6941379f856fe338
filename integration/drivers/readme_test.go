package drivers_test

import (
	"context"
	"database/sql"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
)

const (
	getName = "SELECT /* sqlcollapse max-age=1m tag=product:$1 */ name FROM products WHERE id = $1"
	setName = "UPDATE /* sqlcollapse tag=product:$1 */ products SET name = $2 WHERE id = $1"
)

func TestREADME(t *testing.T) {
	doccheck.Quoted(t, "../../README.md", "readme_test.go", "../../walcollapse/example_test.go")
	if slices.Contains(sql.Drivers(), "pgx-shared") {
		t.Skip("a process can register the README's driver only once")
	}
	dsn := rig.New(t, "CREATE TABLE products AS SELECT 7 AS id, 'kettle' AS name").DSN

	rig.Must(t, func(ctx context.Context, id int) error {
		var name string
		sqlcollapse.Register("pgx-shared", stdlib.GetDefaultDriver(), sqlcollapse.Config{ // pgx's driver, or any other
			Pool: sqlcollapse.Pool{MaxOpen: 10}, // replaces db.SetMaxOpenConns(10)
		})
		db, err := sql.Open("pgx-shared", dsn)
		if err != nil {
			return err
		}
		rig.Adopt(t, db)

		err = db.QueryRowContext(ctx, "SELECT /* sqlcollapse */ name FROM products WHERE id = $1", id).Scan(&name)
		rig.Must(t, err)

		ctx = sqlcollapse.Allow(ctx)
		rig.Must(t, db.QueryRowContext(ctx, "SELECT name FROM products WHERE id = $1", id).Scan(&name))

		for _, want := range []string{"kettle", "teapot"} {
			for range 2 {
				rig.Must(t, db.QueryRowContext(ctx, getName, id).Scan(&name))
				if name != want {
					t.Errorf("got %q, want %q", name, want)
				}
			}
			_, err = db.ExecContext(ctx, setName, id, "teapot")
			rig.Must(t, err)
		}
		connector, _ := sqlcollapse.ConnectorOf(db) // fails only if db is not wrapped
		stats := connector.Stats()
		if stats.Executions != 4 || stats.Cached != 2 {
			t.Errorf("%d executions and %d cached results, want 4 and 2", stats.Executions, stats.Cached)
		}
		return nil
	}(t.Context(), 7))
}
