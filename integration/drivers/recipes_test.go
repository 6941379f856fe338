package drivers_test

import (
	"context"
	"database/sql"

	"github.com/XSAM/otelsql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"

	"github.com/sqlcollapse/sqlcollapse"
)

// The recipes of docs/integrations.md for drivers. The other files run them.

func openPostgres(dsn string) (*sql.DB, error) {
	db, err := sqlcollapse.Open("pgx", dsn, sqlcollapse.Config{
		Pool: sqlcollapse.Pool{MaxOpen: 10},
	})
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(100) // these are virtual, and cost the server nothing
	return db, nil
}

func openPgxConfig(config *pgx.ConnConfig, cfg sqlcollapse.Config, opts ...stdlib.OptionOpenDB) (*sql.DB, error) {
	connector, err := sqlcollapse.NewConnector(stdlib.GetConnector(*config, opts...), cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func openPgxPool(pool *pgxpool.Pool) (*sql.DB, error) {
	connector, err := sqlcollapse.NewConnector(stdlib.GetPoolConnector(pool), sqlcollapse.Config{})
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(0) // an idle connection would keep its place in the pgxpool
	return db, nil
}

func copyWithPgx(ctx context.Context, db *sql.DB, rows [][]any) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(driverConn any) error {
		raw, err := sqlcollapse.RawConn(ctx, driverConn)
		if err != nil {
			return err
		}
		_, err = raw.(*stdlib.Conn).Conn().CopyFrom(ctx, pgx.Identifier{"notes"}, []string{"body"}, pgx.CopyFromRows(rows))
		return err
	})
}

func copyWithPq(ctx context.Context, tx *sql.Tx, rows [][]any) error {
	stmt, err := tx.PrepareContext(ctx, pq.CopyIn("notes", "body")) //nolint:staticcheck // It is what applications call.
	if err != nil {
		return err
	}
	for _, row := range rows {
		if _, err := stmt.ExecContext(ctx, row...); err != nil {
			return err
		}
	}
	return stmt.Close() // ends the COPY and reports its error
}

func openMemory() (*sql.DB, error) {
	return sqlcollapse.Open("sqlite", ":memory:", sqlcollapse.Config{
		Pool: sqlcollapse.Pool{MaxOpen: 1},
	})
}

func openOtelBelow(dsn string, opts ...otelsql.Option) (*sql.DB, error) {
	name, err := otelsql.Register("pgx", opts...)
	if err != nil {
		return nil, err
	}
	return sqlcollapse.Open(name, dsn, sqlcollapse.Config{
		Dialect: sqlcollapse.DialectPostgres, // otelsql hides which driver this is
		Pool:    sqlcollapse.Pool{MaxOpen: 10},
	})
}

func openOtelAbove(config *pgx.ConnConfig, opts ...otelsql.Option) (*sql.DB, *sqlcollapse.Connector, error) {
	connector, err := sqlcollapse.NewConnector(stdlib.GetConnector(*config), sqlcollapse.Config{
		Pool: sqlcollapse.Pool{MaxOpen: 10},
	})
	if err != nil {
		return nil, nil, err
	}
	return otelsql.OpenDB(connector, opts...), connector, nil // keep connector for Stats and Forget
}

const (
	getStock = "SELECT /* sqlcollapse max-age=1m tag=stock:$1 */ count FROM stock WHERE id = ?"
	setStock = "UPDATE /* sqlcollapse tag=stock:$2 */ stock SET count = ? WHERE id = ?"
)
