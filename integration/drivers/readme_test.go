package drivers_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

const (
	getName = "SELECT /* sqlcollapse max-age=1m tag=product:$1 */ name FROM products WHERE id = $1"
	setName = "UPDATE /* sqlcollapse tag=product:$1 */ products SET name = $2 WHERE id = $1"
)

func TestREADME(t *testing.T) {
	doccheck.Quoted(t, "../../README.md", "readme_test.go")
	dsn := rig.New(t, "CREATE TABLE products AS SELECT 7 AS id, 'kettle' AS name").DSN

	rig.Must(t, func(ctx context.Context, id int) error {
		var name string
		db, err := sqlcollapse.Open("pgx", dsn, sqlcollapse.Config{ // any driver that you import
			Pool: sqlcollapse.Pool{MaxOpen: 10}, // in place of db.SetMaxOpenConns(10)
		})
		if err != nil {
			return err
		}
		db.SetMaxIdleConns(1000) // these are now virtual, and cost the server nothing
		connector := rig.Adopt(t, db)

		ctx = sqlcollapse.Allow(ctx) // marks the reads under ctx
		err = db.QueryRowContext(ctx, "SELECT name FROM products WHERE id = $1", id).Scan(&name)

		if n := connector.Stats().Executions; name != "kettle" || n != 1 {
			t.Errorf("got %q from %d shared executions, want kettle from 1", name, n)
		}
		return err
	}(t.Context(), 7))

	inner, err := pgxpool.New(t.Context(), dsn)
	rig.Must(t, err)
	rig.Must(t, func(ctx context.Context, id int) error {
		var name string
		pool, err := pgxcollapse.New(inner, sqlcollapse.Config{}) // inner is your *pgxpool.Pool
		if err != nil {
			return err
		}
		defer pool.Close()

		err = pool.QueryRow(sqlcollapse.Allow(ctx), "SELECT name FROM products WHERE id = $1", id).Scan(&name)
		rig.Must(t, err)

		for _, want := range []string{"kettle", "teapot"} {
			for range 2 {
				if rig.Must(t, pool.QueryRow(ctx, getName, id).Scan(&name)); name != want {
					t.Errorf("got %q, want %q", name, want)
				}
			}
			_, err = pool.Exec(ctx, setName, id, "teapot")
			rig.Must(t, err)
		}
		if s := pool.Stats(); s.Executions != 3 || s.Cached != 2 {
			t.Errorf("%d executions and %d cached results, want 3 and 2", s.Executions, s.Cached)
		}
		return nil
	}(t.Context(), 7))
}
