package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

const serverWait = 10 * time.Second

// A postgres is a temporary schema with the workloads' tables.
type postgres struct {
	config   *pgx.ConnConfig
	admin    *sql.DB
	schema   string
	version  string
	slowTime time.Duration // what slowQuery really takes, at best
}

func openPostgres(ctx context.Context, dsn string) (*postgres, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, fmt.Errorf("-dsn must be like postgres://user:password@host:5432/database: %w", err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = serverWait
	}
	pg := &postgres{config: config, schema: "bench_" + strings.ToLower(rand.Text())}
	config.RuntimeParams["search_path"] = pg.schema
	pg.admin = stdlib.OpenDB(*config)
	if err := pg.admin.QueryRowContext(ctx, "SHOW server_version").Scan(&pg.version); err != nil {
		return nil, errors.Join(err, pg.admin.Close())
	}
	pg.version, _, _ = strings.Cut(pg.version, " ")
	if err := pg.create(context.WithoutCancel(ctx)); err != nil { // Ctrl-C must leave no doubt whether there is a schema
		return nil, errors.Join(err, pg.close())
	}
	return pg, nil
}

func (pg *postgres) create(ctx context.Context) error {
	// The table is unlogged, so that the disk does not set the pace of the writes.
	_, err := pg.admin.ExecContext(ctx, fmt.Sprintf(`
		CREATE SCHEMA %[1]s;
		CREATE UNLOGGED TABLE %[1]s.products (id bigint PRIMARY KEY, version bigint, name text) WITH (fillfactor = 70);
		INSERT INTO %[1]s.products SELECT i, 0, 'product ' || i %% %[2]d FROM generate_series(0, %[3]d - 1) i;
		ANALYZE %[1]s.products;
		CREATE UNLOGGED TABLE %[1]s.orders (id bigint, tenant text);
		CREATE VIEW %[1]s.tenant_products AS
			SELECT * FROM %[1]s.products WHERE (id %% %[6]d)::text = current_setting('app.tenant');
		CREATE VIEW %[1]s.slow_products AS SELECT p.* FROM %[1]s.products p, pg_sleep(%[4]f);
		CREATE VIEW %[1]s.busy_products AS SELECT p.* FROM %[1]s.products p, pg_sleep(%[5]f)`,
		pg.schema, len(names), products, slowTime.Seconds(), busyTime.Seconds(), pgxTenants))
	if err != nil {
		return err
	}
	_, err = pg.admin.ExecContext(ctx, fmt.Sprintf(`
		CREATE UNLOGGED TABLE %[1]s.wide AS
			SELECT id, id * 1000003 AS total, (id %% 7)::int AS stock, id / 4::float8 AS price,
				id * 1.5::float8 AS weight, id %% 2 = 0 AS active, to_timestamp(%[2]d + id) AS created,
				name, '%[3]s'::text AS summary, convert_to(name, 'UTF8') AS digest
			FROM %[1]s.products WHERE id < %[4]d ORDER BY id;
		ALTER TABLE %[1]s.wide ADD PRIMARY KEY (id);
		ANALYZE %[1]s.wide`, pg.schema, epoch.Unix(), summary, wideRows))
	if err != nil {
		return err
	}

	var times [9]time.Duration
	for i := range times {
		start := time.Now()
		if _, err := pg.admin.ExecContext(ctx, slowQuery, i); err != nil {
			return err
		}
		times[i] = time.Since(start)
	}
	pg.slowTime = slices.Min(times[:])
	return nil
}

func (pg *postgres) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), serverWait)
	defer cancel()
	_, err := pg.admin.ExecContext(ctx, "DROP SCHEMA IF EXISTS "+pg.schema+" CASCADE")
	if err != nil {
		err = fmt.Errorf("dropping schema %s: %w", pg.schema, err)
	}
	return errors.Join(err, pg.admin.Close())
}

// connector returns pgx's own connector. The reads are counted inside pgx, since a counting driver would
// hide pgx's connections and rows from sqlcollapse, which treats them specially.
func (pg *postgres) connector(reads *atomic.Int64) driver.Connector {
	config := pg.config.Copy()
	config.Tracer = readCounter{reads}
	return stdlib.GetConnector(*config)
}

type readCounter struct{ reads *atomic.Int64 }

func (c readCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, q pgx.TraceQueryStartData) context.Context {
	if strings.HasPrefix(q.SQL, "SELECT") {
		c.reads.Add(1)
	}
	return ctx
}

func (readCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
