package drivers_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// The view tells each reader which execution it saw, as the server counts them.
const countingView = `CREATE SEQUENCE executions;
	CREATE FUNCTION execution() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('executions') $$;
	CREATE VIEW counted AS SELECT execution() AS n`

func readFirstExecution(ctx context.Context, db *sql.DB) error {
	var n int
	if err := db.QueryRowContext(sqlcollapse.Allow(ctx), "/* sqlcollapse */ SELECT n FROM counted").Scan(&n); err != nil || n != 1 {
		return fmt.Errorf("got execution %d, %v", n, err)
	}
	return nil
}

func TestPostgresExecutesOnce(t *testing.T) {
	for name, open := range map[string]func(dsn string) (*sql.DB, error){
		"pgx": openPostgres,
		"pq":  func(dsn string) (*sql.DB, error) { return sqlcollapse.Open("postgres", dsn, rig.MaxOpen(2)) },
	} {
		t.Run(name, func(t *testing.T) {
			db, err := open(pgxEngine.database(t, countingView))
			opened(t, db, err)
			crowd.Run(t, db, 1000, func(int) error { return readFirstExecution(t.Context(), db) })
		})
	}
}

func newPgxPool(t *testing.T, size int) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), pgxEngine.database(t, countingView)+fmt.Sprint("&pool_max_conns=", size))
	rig.Must(t, err)
	t.Cleanup(func() {
		if n := pool.Stat().AcquiredConns(); n != 0 {
			t.Fatalf("%d connections did not go back to the pgxpool", n) // Close would wait for them
		}
		pool.Close()
	})
	return pool
}

func TestPgxPool(t *testing.T) {
	t.Run("callers share while others use the pgxpool", func(t *testing.T) {
		pool := newPgxPool(t, 1)
		db, err := openPgxPool(pool)
		opened(t, db, err)
		native, err := pool.Acquire(t.Context())
		rig.Must(t, err)
		var calls sync.WaitGroup
		defer calls.Wait()
		defer native.Release()
		for range 100 {
			calls.Go(func() {
				if err := readFirstExecution(t.Context(), db); err != nil {
					t.Error(err)
				}
			})
		}
		rig.Await(t, "waiters", 100, func() int { return stats(db).Waiters })
	})

	t.Run("no connection is kept from the pgxpool", func(t *testing.T) {
		pool := newPgxPool(t, 2)
		db, err := openPgxPool(pool)
		opened(t, db, err)
		mixedLoad(t, db)
		if n := pool.Stat().AcquiredConns(); n != 0 {
			t.Errorf("%d connections are held at rest", n)
		}
	})

	t.Run("Pool.MaxOpen within the pgxpool's size", func(t *testing.T) {
		c, err := sqlcollapse.NewConnector(stdlib.GetPoolConnector(newPgxPool(t, 2)), rig.MaxOpen(2))
		rig.Must(t, err)
		db := opened(t, sql.OpenDB(c), nil)
		crowd.Run(t, db, 100, func(int) error { return readFirstExecution(t.Context(), db) })
		mixedLoad(t, db)
	})
}

// mixedLoad has more callers than connections read, some sharing and some alone. A starved one fails.
func mixedLoad(t *testing.T, db *sql.DB) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var calls sync.WaitGroup
	for caller := range 20 {
		ctx := ctx
		if caller%2 == 0 {
			ctx = sqlcollapse.Allow(ctx)
		}
		calls.Go(func() {
			for i := range 20 {
				var got int
				if err := db.QueryRowContext(ctx, "SELECT $1::int", i%3).Scan(&got); err != nil || got != i%3 {
					t.Errorf("got %d, %v; want %d", got, err, i%3)
					return
				}
			}
		})
	}
	calls.Wait()
}

func TestCopy(t *testing.T) {
	for _, tt := range []struct {
		engine
		copy func(context.Context, *sql.DB, [][]any) error
	}{
		{pgxEngine, copyWithPgx},
		{pqEngine, func(ctx context.Context, db *sql.DB, rows [][]any) error {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer func() { _ = tx.Rollback() }()
			if err := copyWithPq(ctx, tx, rows); err != nil {
				return err
			}
			return tx.Commit()
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			db := tt.wrapped(t, tt.database(t, tt.notes("body text UNIQUE")), rig.MaxOpen(1))
			ctx := sqlcollapse.Allow(t.Context())
			rows := make([][]any, 1000)
			for i := range rows {
				rows[i] = []any{fmt.Sprint("note\t", i)}
			}
			rig.Must(t, tt.copy(ctx, db, rows))

			var state interface{ SQLState() string }
			if err := tt.copy(ctx, db, [][]any{{"new"}, rows[0]}); !errors.As(err, &state) || state.SQLState() != "23505" {
				t.Errorf("copying a duplicate: %v, want the server's unique violation", err)
			}
			crowd.Run(t, db, 10, func(int) error {
				var n int
				if err := db.QueryRowContext(ctx, "SELECT count(DISTINCT body) FROM notes").Scan(&n); err != nil || n != len(rows) {
					return fmt.Errorf("%d rows, %v", n, err)
				}
				return nil
			})
			if s := stats(db); s.Executions != 1 {
				t.Errorf("%d executions after the copy, want 1", s.Executions)
			}
		})
	}
}
