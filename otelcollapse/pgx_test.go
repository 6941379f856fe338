package otelcollapse

import (
	"context"
	"database/sql/driver"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakepg"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// openPgx returns a pool of three connections whose queries take a second. It fails those that say "broken".
func openPgx(t *testing.T) *pgxcollapse.Pool {
	fake := &fakedb.DB{Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		time.Sleep(time.Second)
		if strings.Contains(call.SQL, "broken") {
			return nil, &codedError{"42P01", "no such table"}
		}
		return fakedb.Row(int64(1)), nil
	}}
	server := &fakepg.Server{DB: fake, Sample: func(string) []driver.Value { return []driver.Value{int64(0)} }}
	cfg := server.PoolConfig()
	cfg.MaxConns = 3
	inner, err := pgxpool.NewWithConfig(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	pool, err := pgxcollapse.New(inner, sqlcollapse.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

func TestPgxPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, reader := newProvider()
		pool := openPgx(t)
		if _, err := Register(pool, Config{MeterProvider: provider}); err != nil {
			t.Fatal(err)
		}
		span := traced(t, func(ctx context.Context) {
			for query, callers := range map[string]int{"SELECT 1": 5, "SELECT broken": 3} {
				var wg sync.WaitGroup
				for range callers {
					wg.Go(func() { _ = pool.QueryRow(sqlcollapse.Allow(ctx), query).Scan(new(int)) })
				}
				wg.Wait()
			}
		})
		if len(span.Events) != 8 {
			t.Errorf("the span has %d events for 8 calls", len(span.Events))
		}

		const name = "db.client.connection.pool.name=default"
		const failure = ",db.response.status_code=42P01,error.type=*pgconn.PgError"
		got := collect(t, reader)
		for series, want := range map[string]float64{
			"counter sqlcollapse.call.shared{" + name + "}":                                      6,
			"counter sqlcollapse.flight.failed{" + name + "}":                                    1,
			"sum sqlcollapse.call.duration{" + name + ",sqlcollapse.outcome=shared}":             4,
			"count sqlcollapse.call.duration{" + name + failure + ",sqlcollapse.outcome=shared}": 2,
			"level db.client.connection.limit{" + name + "}":                                     3,
		} {
			if got[series] != want {
				t.Errorf("%s = %v, want %v", series, got[series], want)
			}
		}
	})
}
