package differential

import (
	"cmp"
	"context"
	"database/sql"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// pgxMethods are those that a pool and a transaction both have.
type pgxMethods interface {
	Query(context.Context, string, ...any) (pgx.Rows, error)
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

type pgxPoolMethods interface {
	pgxMethods
	BeginTx(context.Context, pgx.TxOptions) (pgx.Tx, error)
	Ping(context.Context) error
	Close()
}

type pgxSender struct{ pgxMethods }

func (s pgxSender) send(ctx context.Context, m method, query string, args []any) outcome {
	if m == byExec {
		tag, err := s.Exec(ctx, query, args...)
		return outcome{tag.String(), err}
	}
	rows, err := s.Query(ctx, query, args...)
	if err != nil {
		return outcome{err: err}
	}
	return readPgxRows(rows, m)
}

func readPgxRows(rows pgx.Rows, m method) outcome {
	var t table
	var err error
	for err == nil && rows.Next() {
		var names []string
		for _, field := range rows.FieldDescriptions() {
			names = append(names, field.Name)
		}
		var values []any
		values, err = rows.Values()
		t.add(names, values)
		if m == byFirstRow {
			break
		}
	}
	rows.Close()
	return outcome{strings.TrimSpace(t.String() + rows.CommandTag().String()), cmp.Or(err, rows.Err())}
}

type pgxFront struct {
	pgxSender
	pool pgxPoolMethods
}

func newPgxPool(p pgxPoolMethods) pgxFront { return pgxFront{pgxSender{p}, p} }

func (p pgxFront) ping() error { return p.pool.Ping(context.Background()) }
func (p pgxFront) close()      { p.pool.Close() }

func (p pgxFront) begin(ctx context.Context, o txOptions) (transaction, error) {
	var options pgx.TxOptions
	if o.isolation != sql.LevelDefault {
		options.IsoLevel = pgx.TxIsoLevel(strings.ToLower(o.isolation.String()))
	}
	if o.readOnly {
		options.AccessMode = pgx.ReadOnly
	}
	tx, err := p.pool.BeginTx(ctx, options)
	return newPgxTx(tx), err
}

type pgxTx struct {
	pgxSender
	tx pgx.Tx
}

func newPgxTx(tx pgx.Tx) pgxTx { return pgxTx{pgxSender{tx}, tx} }

func (t pgxTx) commit(ctx context.Context) error   { return t.tx.Commit(ctx) }
func (t pgxTx) rollback(ctx context.Context) error { return t.tx.Rollback(ctx) }
