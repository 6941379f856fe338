package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// open also returns the pgxpool, for what only that has, such as Stat and Acquire.
func open(ctx context.Context, dsn string) (*pgxcollapse.Pool, *pgxpool.Pool, error) {
	inner, err := pgxpool.New(ctx, dsn)
	if err != nil {
		return nil, nil, err
	}
	pool, err := pgxcollapse.New(inner, sqlcollapse.Config{ShareInTx: true})
	if err != nil {
		inner.Close()
		return nil, nil, err
	}
	return pool, inner, nil
}

const (
	reportSQL   = "/* sqlcollapse */ SELECT count(*) FROM products a JOIN products b ON a.name < b.name"
	productSQL  = "/* sqlcollapse */ SELECT name FROM products WHERE id = $1"
	greetingSQL = "/* sqlcollapse */ SELECT greeting FROM my_settings"
)

func report(ctx context.Context, pool *pgxcollapse.Pool) (total int64, err error) {
	err = pool.QueryRow(ctx, reportSQL).Scan(&total)
	return total, err
}

func productName(ctx context.Context, pool *pgxcollapse.Pool, id int) (name string, err error) {
	err = pool.QueryRow(ctx, productSQL, id).Scan(&name)
	return name, err
}

func greeting(ctx context.Context, pool *pgxcollapse.Pool, tenant string) (text string, err error) {
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT set_config('app.tenant', $1, true)", tenant); err != nil {
			return err
		}
		return tx.QueryRow(ctx, greetingSQL).Scan(&text)
	})
	return text, err
}
