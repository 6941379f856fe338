package main

import (
	"context"
	"database/sql/driver"
	"errors"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

var errNoServer = errors.New("there is no server")

func connect(inner driver.Connector) (_ *sqlcollapse.Connector, verify func()) {
	connector, err := sqlcollapse.NewConnector(inner, sqlcollapse.Config{})
	must(err)
	return connector, verifyPool
}

// verifyPool needs no server: a transaction holds its setup back, and only its read asks for a connection.
func verifyPool() {
	ctx := context.Background()
	cfg, err := pgxpool.ParseConfig("host=localhost")
	must(err)
	cfg.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { return errNoServer }
	inner, err := pgxpool.NewWithConfig(ctx, cfg)
	must(err)
	pool, err := pgxcollapse.New(inner, sqlcollapse.Config{ShareInTx: true})
	must(err)
	defer pool.Close()

	tx, err := pool.Begin(ctx)
	must(err)
	_, err = tx.Exec(ctx, "SET LOCAL ROLE reader")
	must(err)
	if err := tx.QueryRow(ctx, "/* sqlcollapse */ SELECT 1").Scan(nil); !errors.Is(err, errNoServer) {
		log.Fatalf("got %v, want %v", err, errNoServer)
	}
	must(tx.Rollback(ctx))
}
