package main

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

// An edit changes each query on its way out of sqlc's code. That shows the service as it was before it had marks, with
// other marks, or with a mistake in them, and spares it a second copy of that code.
type edit func(query string) string

var anyMark = regexp.MustCompile(`/\* sqlcollapse .*?\*/ `)

// edit returns nil for the queries as they are.
func (s instanceSettings) edit() edit {
	switch {
	case s.Variant == observing:
		return func(query string) string { return anyMark.ReplaceAllString(query, "") }
	case s.Variant == following:
		return fromChangesFile
	case s.DropTag != "":
		return strings.NewReplacer("UPDATE /* sqlcollapse tag="+s.DropTag+":$1 */", "UPDATE").Replace
	}
	return nil
}

type editedSQLStore struct {
	db   *sql.DB
	edit edit
}

func (s editedSQLStore) Queries() service.Queries { return sqldb.New(editedSQL{s.db, s.edit}) }

func (s editedSQLStore) WithTenant(ctx context.Context, tenant int64, f func(service.Queries) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	q := sqldb.New(editedSQL{tx, s.edit})
	if err := q.SetTenant(ctx, strconv.FormatInt(tenant, 10)); err != nil {
		return err
	}
	if err := f(q); err != nil {
		return err
	}
	return tx.Commit()
}

type editedSQL struct {
	sqldb.DBTX
	edit edit
}

func (e editedSQL) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return e.DBTX.QueryContext(ctx, e.edit(query), args...)
}

func (e editedSQL) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return e.DBTX.QueryRowContext(ctx, e.edit(query), args...)
}

func (e editedSQL) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return e.DBTX.ExecContext(ctx, e.edit(query), args...)
}

type editedPool struct {
	service.PgxPool
	edit edit
}

func (e editedPool) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	return e.PgxPool.Query(ctx, e.edit(query), args...)
}

func (e editedPool) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	return e.PgxPool.QueryRow(ctx, e.edit(query), args...)
}

func (e editedPool) Begin(ctx context.Context) (pgx.Tx, error) {
	tx, err := e.PgxPool.Begin(ctx)
	return editedTx{tx, e.edit}, err
}

type editedTx struct {
	pgx.Tx
	edit edit
}

func (e editedTx) Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	return e.Tx.Exec(ctx, e.edit(query), args...)
}

func (e editedTx) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	return e.Tx.Query(ctx, e.edit(query), args...)
}

func (e editedTx) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	return e.Tx.QueryRow(ctx, e.edit(query), args...)
}
