package pgxcollapse

import (
	"context"
	"database/sql/driver"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

var _ engine.Query[pgx.Rows] = (*query)(nil)

// A query is one call of Query or QueryRow that is not simply passed on.
type query struct {
	pool *Pool
	tx   *transaction // nil outside one
	statement

	from conn // where the rows of a shared execution come from

	live      liveRows // these two spare most calls an allocation each
	firstArgs [2]driver.NamedValue
}

// query hands a marked query to the engine, and sends any other itself.
func (p *Pool) query(ctx context.Context, t *transaction, sql string, args []any) (rows pgx.Rows, err error) {
	s := p.statement(sql, args)
	mark, marked := p.engine.MarkOf(ctx, s.text)
	if !marked && t == nil && !s.queryWrites() {
		return p.inner.Query(ctx, sql, args...)
	}
	q := &query{pool: p, tx: t, statement: s}
	switch {
	case t != nil && t.addSetup(ctx, &s):
		rows, err = t.querySetup(ctx, q)
	case marked:
		req := engine.Request[pgx.Rows]{
			Text: s.text, Args: numbered(q.firstArgs[:0], args), Mark: mark, Query: q, Pinned: s.rewritten(),
		}
		if t != nil {
			if req.Tx = &t.Tx; !ctxvalues.Same(ctx, t.ctx) {
				req.Checkout = t.ctx
			}
		}
		// A replay ends with its transaction too, or rows that were left open would count against the budget for ever.
		if rows, err = p.engine.Do(ctx, req); err == nil && t != nil && t.open == nil && (t.Held() || t.Aborted()) {
			rows = t.reading(rows)
		}
	default:
		if t != nil {
			t.MakeReal(engine.CauseStatement)
		}
		rows, _, err = q.Execute(ctx, engine.Execution{})
	}
	if err != nil {
		return failed(err)
	}
	return rows, nil
}

// Execute implements [engine.Query].
func (q *query) Execute(ctx context.Context, x engine.Execution) (_ pgx.Rows, noConn bool, err error) {
	switch {
	case q.tx != nil && (!q.tx.mayTravel(q) || !x.Shared):
		return q.tx.execute(ctx, q, &x)
	case x.Shared:
		return q.executeShared(ctx, &x)
	}
	c, err := q.pool.connect(ctx, &x)
	if err != nil {
		return nil, true, err
	}
	_ = sending(c, &x) // only a shared execution is ever stopped
	if !q.queryWrites() {
		rows, _, err := q.sendAlone(ctx, c, &x)
		return rows, false, err
	}
	w := &writer{pool: q.pool, conn: c.Raw}
	rows, err := w.query(ctx, c, &q.statement, func() {
		c.Release()
		w.forget(ctx)
	})
	return rows, false, err
}

// executeShared sends a read with others that wait for a connection, or else by itself.
func (q *query) executeShared(ctx context.Context, x *engine.Execution) (rows pgx.Rows, noConn bool, err error) {
	outcome, err := q.joinQueue(ctx, x)
	switch {
	case err != nil:
		return nil, true, err
	case outcome.Err != nil:
		return nil, false, outcome.Err
	case outcome.Result != nil:
		return outcome.Result.Open(ctx), false, nil
	}
	c := outcome.Conn
	// On pgxpool a dead connection fails one call, and here it would fail all who wait. So the read gets a second try.
	for retried := false; ; retried = true {
		if c.Conn == nil {
			if c, err = q.connect(ctx, x, retried); err != nil {
				return nil, true, err
			}
		}
		rows, lost, err := q.sendAlone(ctx, c, x)
		if !lost || retried || ctx.Err() != nil {
			return rows, false, err
		}
		if c = (conn{}); err == nil {
			rows.Close()
		}
	}
}

// connect returns a connection on which the execution may be sent. Once one was dead, the others are in doubt.
func (q *query) connect(ctx context.Context, x *engine.Execution, inDoubt bool) (conn, error) {
	for doubted := int32(0); ; doubted++ {
		c, err := q.pool.connect(ctx, x)
		if err != nil {
			return conn{}, err
		}
		if inDoubt && doubted < q.pool.inner.Stat().MaxConns() && c.Ping(ctx) != nil {
			c.Release()
			continue
		}
		if err := sending(c, x); err != nil {
			c.Release()
			return conn{}, err
		}
		return c, nil
	}
}

// sendAlone leaves c to the rows. lost says that the connection died before the first of them.
func (q *query) sendAlone(ctx context.Context, c conn, x *engine.Execution) (rows pgx.Rows, lost bool, err error) {
	defer q.pool.queues.StartStopwatch(q.text.SQL).Stop()
	if q.tx != nil {
		return q.sendTx(ctx, c, x)
	}
	open := false
	defer func() {
		if !open {
			lost = c.Raw.IsClosed()
			c.Release()
		}
	}()
	if rows, err = c.Query(ctx, q.text.SQL, q.args...); err != nil {
		return nil, false, err
	}
	q.from, q.live, open = c, liveRows{Rows: rows, conn: c}, true
	return &q.live, c.Raw.IsClosed(), nil
}

// Connect implements [engine.Query].
func (q *query) Connect(ctx context.Context, x engine.Execution) error {
	if q.tx != nil && q.tx.inner != nil {
		return nil // it must not wait for a second connection
	}
	x.Progress = nil
	c, err := q.pool.connect(ctx, &x)
	if err == nil {
		c.Release()
	}
	return err
}

// Detach implements [engine.Query].
func (q *query) Detach(args engine.Args) engine.Query[pgx.Rows] {
	d := &query{pool: q.pool, statement: q.detached(args)}
	if q.tx != nil {
		d.tx = q.tx.standIn()
	}
	return d
}

// Capture implements [engine.Query].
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
	res, stream, why := q.from.Recorder.Capture(ctx, rows)
	if returned = true; res == nil {
		return nil, stream, why
	}
	return res, nil, ""
}

// AfterClose implements [engine.Query].
func (q *query) AfterClose(rows pgx.Rows, done func()) pgx.Rows {
	live, ok := rows.(*liveRows)
	if q.tx != nil {
		live = q.tx.reading(rows)
	} else if q.live.Rows == nil {
		live, q.live.Rows = &q.live, rows
	} else if !ok || live.done != nil {
		live = &liveRows{Rows: rows}
	}
	live.done = done
	return live
}
