package service

import (
	"context"
	"database/sql"
	"strconv"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

// OpenSQL takes the place of sql.Open and SetMaxOpenConns.
func OpenSQL(dsn string, cfg sqlcollapse.Config) (*sql.DB, error) {
	cfg.Pool = sqlcollapse.Pool{MaxOpen: MaxConns}
	return sqlcollapse.Open("pgx", dsn, cfg)
}

// NewSQLStore takes any sql.DB: the store is the same with sqlcollapse and without.
func NewSQLStore(db *sql.DB) Store { return &sqlStore{db, sqldb.New(db)} }

type sqlStore struct {
	db      *sql.DB
	queries *sqldb.Queries
}

func (s *sqlStore) Queries() Queries { return s.queries }

func (s *sqlStore) WithTenant(ctx context.Context, tenant int64, f func(Queries) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	q := s.queries.WithTx(tx)
	if err := q.SetTenant(ctx, strconv.FormatInt(tenant, 10)); err != nil {
		return err
	}
	if err := f(q); err != nil {
		return err
	}
	return tx.Commit()
}
