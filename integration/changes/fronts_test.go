package changes

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// A read is one call of a query. With a tenant it is made in that tenant's transaction.
type read struct {
	sql    string
	args   []any
	tenant string
}

const setTenant = "SELECT set_config('app.tenant', $1, true)"

// A rowReader returns a read's rows as texts, in no particular order.
type rowReader func(context.Context, read) ([]string, error)

// A readerPair reads one database through one driver, with and without the library.
type readerPair struct {
	wrapped, bare rowReader
	last          sqlcollapse.Event // of the latest wrapped read
}

const pgxPool = "pgxcollapse"

var frontEnds = append([]string{pgxPool}, rig.Drivers...)

func openPair(t *testing.T, frontEnd, dsn string, changes sqlcollapse.Changes) *readerPair {
	t.Helper()
	p := new(readerPair)
	cfg := sqlcollapse.Config{Changes: changes, ShareInTx: true, Logger: slog.New(slog.DiscardHandler)}
	cfg.OnQuery = func(_ context.Context, e sqlcollapse.Event) { p.last = e }
	if frontEnd == pgxPool {
		wrapped, err := pgxcollapse.New(openPool(t, dsn), cfg)
		rig.Must(t, err)
		t.Cleanup(wrapped.Close)
		p.wrapped = pgxReader(wrapped)
		p.bare = pgxReader(openPool(t, dsn))
		return p
	}
	wrapped, _ := rig.Open(t, frontEnd, dsn, cfg)
	bare, err := sql.Open(frontEnd, dsn)
	rig.Must(t, err)
	t.Cleanup(func() { bare.Close() })
	p.wrapped = sqlReader(wrapped)
	p.bare = sqlReader(bare)
	return p
}

func openPool(t *testing.T, dsn string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), dsn)
	rig.Must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// compare returns an error unless the library gives the bare driver's rows.
func (p *readerPair) compare(ctx context.Context, r read) error {
	got, err := p.wrapped(ctx, r)
	if err != nil {
		return err
	}
	want, err := p.bare(ctx, r)
	if err != nil {
		return err
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		return fmt.Errorf("got %.200q, want %.200q; %+v", got, want, p.last.Stream)
	}
	return nil
}

type pgxQuerier interface {
	Begin(context.Context) (pgx.Tx, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
}

func pgxReader(pool pgxQuerier) rowReader {
	return func(ctx context.Context, r read) ([]string, error) {
		db := pool
		if r.tenant != "" {
			tx, err := pool.Begin(ctx)
			if err != nil {
				return nil, err
			}
			defer func() { _ = tx.Rollback(ctx) }()
			if _, err := tx.Exec(ctx, setTenant, r.tenant); err != nil {
				return nil, err
			}
			db = tx
		}
		rows, err := db.Query(ctx, r.sql, r.args...)
		if err != nil {
			return nil, err
		}
		return pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
			values, err := row.Values()
			return fmt.Sprintln(values...), err
		})
	}
}

func sqlReader(db *sql.DB) rowReader {
	return func(ctx context.Context, r read) ([]string, error) {
		query := db.QueryContext
		if r.tenant != "" {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return nil, err
			}
			defer func() { _ = tx.Rollback() }()
			if _, err := tx.ExecContext(ctx, setTenant, r.tenant); err != nil {
				return nil, err
			}
			query = tx.QueryContext
		}
		rows, err := query(ctx, r.sql, r.args...)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		return textsOf(rows)
	}
}

func textsOf(rows *sql.Rows) (texts []string, err error) {
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, dest := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		dest[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return nil, err
		}
		texts = append(texts, fmt.Sprintln(values...))
	}
	return texts, rows.Err()
}
