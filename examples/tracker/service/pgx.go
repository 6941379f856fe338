package service

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/pgxdb"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// OpenPgx wraps the pool that the service had before.
func OpenPgx(ctx context.Context, dsn string, cfg sqlcollapse.Config) (*pgxcollapse.Pool, error) {
	pool, err := NewPgxPool(ctx, dsn)
	if err != nil {
		return nil, err
	}
	return pgxcollapse.New(pool, cfg)
}

// NewPgxPool returns a pool without sqlcollapse.
func NewPgxPool(ctx context.Context, dsn string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config.MaxConns = MaxConns
	return pgxpool.NewWithConfig(ctx, config)
}

// A PgxPool is a *pgxcollapse.Pool or a *pgxpool.Pool.
type PgxPool interface {
	pgxdb.DBTX
	Begin(context.Context) (pgx.Tx, error)
}

// NewPgxStore takes either pool: the store is the same with sqlcollapse and without.
func NewPgxStore(pool PgxPool) Store { return &pgxStore{pool, pgxdb.New(pool)} }

type pgxStore struct {
	pool    PgxPool
	queries *pgxdb.Queries
}

func (s *pgxStore) Queries() Queries { return pgxQueries{s.queries} }

func (s *pgxStore) WithTenant(ctx context.Context, tenant int64, f func(Queries) error) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		q := s.queries.WithTx(tx)
		if err := q.SetTenant(ctx, strconv.FormatInt(tenant, 10)); err != nil {
			return err
		}
		return f(pgxQueries{q})
	})
}

// pgxQueries converts the one type of row that sqlc's two packages do not have in common.
type pgxQueries struct{ *pgxdb.Queries }

func (q pgxQueries) Dashboard(ctx context.Context, since time.Time) (converted []sqldb.DashboardRow, _ error) {
	rows, err := q.Queries.Dashboard(ctx, since)
	for _, row := range rows {
		converted = append(converted, sqldb.DashboardRow(row))
	}
	return converted, err
}
