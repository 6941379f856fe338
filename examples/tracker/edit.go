package main

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

// An edit changes each query on its way out of sqlc's code. That shows the service as it was before it had marks, or
// with a mistake in them, and spares it a second query.sql.
type edit func(query string) string

var anyMark = regexp.MustCompile(`/\* sqlcollapse .*?\*/ `)

// edit returns nil for the queries as they are.
func (s instanceSettings) edit() edit {
	switch {
	case s.Variant == observing:
		return func(query string) string { return anyMark.ReplaceAllString(query, "") }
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
