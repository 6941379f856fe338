package pgxcollapse

import (
	"cmp"
	"context"
	"database/sql/driver"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/puddle/v2"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

var _ engine.Query[pgx.Rows] = (*query)(nil)

// A query is one call of Query or QueryRow, or a flight's copy of one. send.go has how it reaches the server.
type query struct {
	pool *Pool
	statement

	tx    *txConn      // nil outside a transaction
	appTx *transaction // the same, if it is the application's and not a detached one

	recorder *replay.Recorder // of the connection that the rows come from

	live      liveRows // these two spare most calls an allocation each
	firstArgs [2]driver.NamedValue
}

// query runs a query outside a transaction.
func (p *Pool) query(ctx context.Context, sql string, args []any) (pgx.Rows, error) {
	if p.closed.Load() {
		return failed(cmp.Or(ctx.Err(), puddle.ErrClosedPool)) // the cache could still answer while Close waits
	}
	q := &query{pool: p, statement: p.statement(sql, args)}
	return orFailed(q.run(ctx))
}

// run hands a marked query to the engine, and sends any other itself.
func (q *query) run(ctx context.Context) (pgx.Rows, error) {
	mark, marked := q.pool.engine.MarkOf(ctx, q.text)
	if !marked {
		if q.tx != nil {
			q.tx.BeforeStatement(q.text)
		}
		rows, _, err := q.Execute(ctx, engine.Execution{})
		return rows, err
	}
	req := q.pool.engine.NewRequest()
	req.Text = q.text
	req.Args = numbered(q.firstArgs[:0], q.args)
	req.Mark = mark
	req.Query = q
	req.OnOwnConn = q.rewritten()
	if q.tx != nil {
		req.Tx = &q.tx.Tx
		req.SessionContext = q.appTx.otherContext(ctx)
	}
	return q.pool.engine.Do(ctx, req)
}

// Connect implements [engine.Sender].
func (q *query) Connect(ctx context.Context, x engine.Execution) error {
	if q.tx != nil && q.tx.Connected() {
		return nil // it must not wait for a second connection
	}
	x.Progress = nil
	c, err := q.pool.connect(ctx, &x, q.txBegan())
	if err == nil {
		c.Release()
	}
	return err
}

// Ask implements [engine.Sender].
func (q *query) Ask(ctx context.Context, x engine.Execution, sql string) (engine.Table, error) {
	return backend{q.pool}.Ask(ctx, x, sql)
}

// Ask implements [engine.Backend]. It tries again after a connection that had died while it was idle.
func (b backend) Ask(ctx context.Context, x engine.Execution, sql string) (table engine.Table, err error) {
	limit, _ := b.Usage()
	for range limit + 1 {
		var lost bool
		table, lost, err = b.askOnce(ctx, x, sql)
		if !lost || ctx.Err() != nil {
			break
		}
	}
	return table, err
}

func (b backend) askOnce(ctx context.Context, x engine.Execution, sql string) (table engine.Table, lost bool, err error) {
	err = b.withConn(ctx, x, func(c conn) (err error) {
		table, err = ask(ctx, c, sql)
		lost = c.Raw.IsClosed()
		return err
	})
	return table, lost, err
}

// Detach implements [engine.Query].
func (q *query) Detach(args engine.Args) (engine.Sender[pgx.Rows], *engine.Tx) {
	d := &query{pool: q.pool, statement: statement{q.text.Owned(), pgxArgs(args)}}
	if q.tx == nil {
		return d, nil
	}
	d.tx = &txConn{pool: q.pool, opts: q.tx.opts}
	if q.tx.roundTrips > 0 {
		d.tx.roundTrips = 1 // it keeps its starter's place in the queue
	}
	q.tx.Detach(&d.tx.Tx, d.tx)
	return d, &d.tx.Tx
}

// Capture implements [engine.Sender].
func (q *query) Capture(ctx context.Context, rows pgx.Rows) (engine.Result[pgx.Rows], pgx.Rows, engine.Reason) {
	if stored, ok := rows.(*replay.Rows); ok {
		return stored.Result(), nil, ""
	}
	returned := false
	defer func() {
		if !returned {
			backend{}.Discard(rows)
		}
	}()
	res, stream, why := q.recorder.Capture(ctx, rows)
	returned = true
	if res == nil {
		return nil, stream, why
	}
	return res, nil, ""
}

// AfterClose implements [engine.Query].
func (q *query) AfterClose(rows pgx.Rows, done func()) pgx.Rows {
	live, isLive := rows.(*liveRows)
	switch {
	case q.appTx != nil:
		live = q.appTx.reading(rows)
	case q.live.Rows == nil:
		q.live.Rows = rows
		live = &q.live
	case !isLive || live.done != nil:
		live = &liveRows{Rows: rows}
	}
	live.done = done
	return live
}
