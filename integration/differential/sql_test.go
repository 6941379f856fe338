package differential

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
)

// sqlMethods are those that a sql.DB and a sql.Tx both have.
type sqlMethods interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

type sqlSender struct{ sqlMethods }

func (s sqlSender) send(ctx context.Context, m method, query string, args []any) outcome {
	var rows *sql.Rows
	var err error
	switch m {
	case byExec:
		return s.exec(ctx, query, args)
	case byPrepare:
		var stmt *sql.Stmt
		if stmt, err = s.PrepareContext(ctx, query); err == nil {
			defer stmt.Close()
			rows, err = stmt.QueryContext(ctx, args...)
		}
	default:
		rows, err = s.QueryContext(ctx, query, args...)
	}
	if err != nil {
		return outcome{err: err}
	}
	return readSQLRows(rows, m)
}

func (s sqlSender) exec(ctx context.Context, query string, args []any) outcome {
	result, err := s.ExecContext(ctx, query, args...)
	if err != nil {
		return outcome{err: err}
	}
	affected, err := result.RowsAffected()
	return outcome{fmt.Sprint(affected, " affected"), err}
}

func readSQLRows(rows *sql.Rows, m method) outcome {
	var t table
	names, err := rows.Columns()
	for err == nil && rows.Next() {
		values := make([]any, len(names))
		pointers := make([]any, len(names))
		for i := range values {
			pointers[i] = &values[i]
		}
		err = rows.Scan(pointers...)
		t.add(names, values)
		if m == byFirstRow {
			break
		}
	}
	return outcome{t.String(), cmp.Or(err, rows.Err(), rows.Close())}
}

type sqlPool struct {
	sqlSender
	db *sql.DB
}

func (p sqlPool) ping() error { return p.db.Ping() }
func (p sqlPool) close()      { p.db.Close() }

func (p sqlPool) begin(ctx context.Context, o txOptions) (transaction, error) {
	begin := p.db.BeginTx
	release := func() {}
	if o.onConn {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		begin = conn.BeginTx
		release = func() { conn.Close() }
	}
	tx, err := begin(ctx, &sql.TxOptions{Isolation: o.isolation, ReadOnly: o.readOnly})
	if err != nil {
		release()
		return nil, err
	}
	return sqlTx{sqlSender{tx}, tx, release}, nil
}

type sqlTx struct {
	sqlSender
	tx      *sql.Tx
	release func()
}

func (t sqlTx) commit(context.Context) error {
	defer t.release()
	return t.tx.Commit()
}

func (t sqlTx) rollback(context.Context) error {
	defer t.release()
	return t.tx.Rollback()
}
