package history

import (
	"context"
	"database/sql"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// frontEnds are the two drivers of database/sql, and pgx's own pool.
var frontEnds = []string{"pgx", "postgres", "pgxcollapse"}

// A handle sends a statement for a tenant, and returns its rows of id and version.
type handle interface {
	send(ctx context.Context, tenant int, query string, args ...any) (map[int]int, error)
	Stats() sqlcollapse.Stats
	close()
}

const setTenant = "SELECT set_config('app.tenant', $1, true)"

func open(frontEnd, dsn string, cfg sqlcollapse.Config) (handle, error) {
	cfg.ShareInTx = true
	if frontEnd == "pgxcollapse" {
		inner, err := pgxpool.New(context.Background(), dsn)
		if err != nil {
			return nil, err
		}
		pool, err := pgxcollapse.New(inner, cfg)
		return pgxHandle{pool, inner}, err
	}
	db, err := sqlcollapse.Open(frontEnd, dsn, cfg)
	if err != nil {
		return nil, err
	}
	connector, _ := sqlcollapse.ConnectorOf(db)
	return sqlHandle{connector, db}, nil
}

type sqlHandle struct {
	*sqlcollapse.Connector
	db *sql.DB
}

func (h sqlHandle) close() { h.db.Close() }

func (h sqlHandle) send(ctx context.Context, tenant int, query string, args ...any) (map[int]int, error) {
	if tenant == 0 {
		return collect(h.db.QueryContext(ctx, query, args...))
	}
	tx, err := h.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(ctx, setTenant, strconv.Itoa(tenant)); err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	versions, err := collect(tx.QueryContext(ctx, query, args...))
	return versions, errors.Join(err, tx.Commit())
}

type pgxHandle struct {
	*pgxcollapse.Pool
	inner *pgxpool.Pool
}

func (h pgxHandle) close() {
	h.Close()
	h.inner.Close()
}

func (h pgxHandle) send(ctx context.Context, tenant int, query string, args ...any) (versions map[int]int, err error) {
	if tenant == 0 {
		return collect(h.Query(ctx, query, args...))
	}
	err = pgx.BeginFunc(ctx, h, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, setTenant, strconv.Itoa(tenant)); err != nil {
			return err
		}
		versions, err = collect(tx.Query(ctx, query, args...))
		return err
	})
	return versions, err
}

type rows interface {
	Next() bool
	Scan(dest ...any) error
	Err() error
}

// collect reads rows to their end, which closes them.
func collect(rows rows, err error) (map[int]int, error) {
	if err != nil {
		return nil, err
	}
	versions := map[int]int{}
	for rows.Next() {
		var id, version int
		err = errors.Join(err, rows.Scan(&id, &version))
		versions[id] = version
	}
	return versions, errors.Join(err, rows.Err())
}
