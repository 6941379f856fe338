package main

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
)

// A transactFunc runs work in a transaction, and commits if that succeeds.
type transactFunc func(ctx context.Context, work func(statements) error) error

// statements are what the transactions of database/sql and of pgx have in common.
type statements interface {
	exec(ctx context.Context, query string, args ...any) error
	queryRow(ctx context.Context, query string, args ...any) pgx.Row
}

func transactOnSQL(db *sql.DB) transactFunc {
	return func(ctx context.Context, work func(statements) error) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it fails after Commit
		if err := work(sqlStatements{tx}); err != nil {
			return err
		}
		return tx.Commit()
	}
}

type sqlStatements struct{ tx *sql.Tx }

func (s sqlStatements) exec(ctx context.Context, query string, args ...any) error {
	_, err := s.tx.ExecContext(ctx, query, args...)
	return err
}

func (s sqlStatements) queryRow(ctx context.Context, query string, args ...any) pgx.Row {
	return s.tx.QueryRowContext(ctx, query, args...)
}

func transactOnPgx(db pgxDB) transactFunc {
	return func(ctx context.Context, work func(statements) error) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return work(pgxStatements{tx}) })
	}
}

type pgxStatements struct{ tx pgx.Tx }

func (s pgxStatements) exec(ctx context.Context, query string, args ...any) error {
	_, err := s.tx.Exec(ctx, query, args...)
	return err
}

func (s pgxStatements) queryRow(ctx context.Context, query string, args ...any) pgx.Row {
	return s.tx.QueryRow(ctx, query, args...)
}
