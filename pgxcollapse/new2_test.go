//go:build newestpgx

// These tests need pgx 5.14 or later.

package pgxcollapse_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/pipeline"
)

func TestPoolsFromNew2(t *testing.T) {
	d := newDatabase(t)
	exec := pgx.QueryExecModeExec
	for name, test := range map[string]struct {
		settings string
		option   *pgx.QueryExecMode
	}{
		"default":                {},
		"mode in the string":     {settings: "&default_query_exec_mode=cache_describe"},
		"mode in the options":    {settings: "&default_query_exec_mode=simple_protocol", option: &exec},
		"mode without pipelines": {settings: "&default_query_exec_mode=simple_protocol"},
	} {
		t.Run(name, func(t *testing.T) {
			c := &convoy{T: t, database: d, proxy: testserver.NewProxy(t, d.dsn), inTx: true, stall: patience, sql: point}
			c.arg = func(id int) any { return id }
			opts := pgxpool.Options{MaxConns: 2, Connection: pgx.ConnectOptions2{DefaultQueryExecMode: test.option, Tracer: &c.tracer}}
			var err error
			c.inner, err = pgxpool.New2(context.Background(), c.proxy.DSN+test.settings, opts)
			check(t, err)
			t.Cleanup(c.inner.Close)
			c.Pool = wrap(t, c.inner, sqlcollapse.Config{ShareInTx: true})

			trips := c.fewestRoundTrips(func() { want(t, "answer", c.read(t.Context(), 1), "t1:1") })
			want(t, "traced reads", c.tracer.ended.Load(), 6)
			mode := pipeline.ModeOf(c.inner.Config())
			c.onEachConn(func(conn *pgx.Conn) error {
				want(t, "the pool's mode", mode, conn.Config().DefaultQueryExecMode)
				return nil
			})
			if pipeline.Supports(mode) {
				want(t, "round trips", trips, 1)
				want(t, "reads that wait", c.readTogether(), "t1:1t2:2t3:3")
			}
		})
	}
}
