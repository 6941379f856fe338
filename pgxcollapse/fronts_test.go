package pgxcollapse_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// A front is a sql.DB or a Pool, as far as the promises that both make go.
type front struct {
	control
	session
	begin func(context.Context) (_ session, end func(commit bool) error)
}

type control interface {
	Stats() sqlcollapse.Stats
	Mode() sqlcollapse.Mode
	SetMode(sqlcollapse.Mode)
	Subscribe(func(context.Context, sqlcollapse.Event)) func()
	Forget(context.Context, string, ...any)
	ForgetScope(context.Context)
	ForgetAll()
	ForgetTags(context.Context, ...string) error
}

type session struct {
	read func(ctx context.Context, sql string, args ...any) string
	exec func(ctx context.Context, sql string, args ...any) error
}

// An opener returns a front with four connections, whose hooks set the tenant of the context.
type opener func(t *testing.T, dsn string, cfg sqlcollapse.Config) front

func openSQL(t *testing.T, dsn string, cfg sqlcollapse.Config) front {
	connConfig, err := pgx.ParseConfig(dsn)
	check(t, err)
	cfg.Pool.MaxOpen = 4
	inner := stdlib.GetConnector(*connConfig, stdlib.OptionAfterConnect(applyTenant), stdlib.OptionResetSession(applyTenant))
	c, err := sqlcollapse.NewConnector(inner, vouch(cfg))
	check(t, err)
	return sqlFront(t, sql.OpenDB(c), c)
}

func sqlFront(t *testing.T, db *sql.DB, c *sqlcollapse.Connector) front {
	t.Cleanup(func() { db.Close() })
	return front{c, sqlSession(db), func(ctx context.Context) (session, func(bool) error) {
		tx, err := db.BeginTx(ctx, nil)
		check(t, err)
		return sqlSession(tx), func(commit bool) error {
			if commit {
				return tx.Commit()
			}
			return tx.Rollback()
		}
	}}
}

func sqlSession(db interface {
	QueryRowContext(context.Context, string, ...any) *sql.Row
	ExecContext(context.Context, string, ...any) (sql.Result, error)
},
) session {
	return session{
		func(ctx context.Context, sql string, args ...any) string {
			return text(db.QueryRowContext(ctx, sql, args...))
		},
		func(ctx context.Context, sql string, args ...any) error {
			_, err := db.ExecContext(ctx, sql, args...)
			return err
		},
	}
}

func openPgx(t *testing.T, dsn string, cfg sqlcollapse.Config) front {
	return pgxFront(t, wrap(t, bare(t, dsn, 4, beforeAcquire(applyTenant)), cfg))
}

func pgxFront(t *testing.T, p *pgxcollapse.Pool) front {
	return front{p, pgxSession(p), func(ctx context.Context) (session, func(bool) error) {
		tx, err := p.Begin(ctx)
		check(t, err)
		return pgxSession(tx), func(commit bool) error {
			if commit {
				return tx.Commit(ctx)
			}
			return tx.Rollback(ctx)
		}
	}}
}

func pgxSession(db querier) session {
	return session{
		func(ctx context.Context, sql string, args ...any) string { return text(db.QueryRow(ctx, sql, args...)) },
		func(ctx context.Context, sql string, args ...any) error {
			_, err := db.Exec(ctx, sql, args...)
			return err
		},
	}
}
