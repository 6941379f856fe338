package sqlcollapse

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

// This file has what a query does only if it is shared.

var _ engine.Query[driver.Rows] = (*query)(nil)

// Connect implements [engine.Query].
func (q *query) Connect(ctx context.Context, x engine.Execution) error {
	caller := q.conn.virtual.Caller()
	if p := q.conn.pin; p != nil && p.forFlight {
		caller = p.caller
	}
	return q.conn.connector.backend.lend(ctx, x.Session, caller, func(*connpool.Conn) {})
}

type unwatched struct{}

func (unwatched) Connecting(bool) {}
func (unwatched) Sending() error  { return nil }

// Detach returns a query on a virtual connection of its own, which leases a real one on behalf of the same caller.
func (q *query) Detach(args engine.Args) engine.Query[driver.Rows] {
	d := &query{conn: q.conn.standIn(), text: q.text.Kept(), args: args}
	if q.stmt != nil {
		d.stmt = &stmt{conn: d.conn, text: d.text, pooled: q.stmt.pooled, ofTx: q.stmt.ofTx}
	}
	return d
}

// Capture implements [engine.Query].
func (q *query) Capture(ctx context.Context, rows driver.Rows) (_ engine.Result[driver.Rows], _ driver.Rows, why Reason) {
	cn, c, p := q.conn, q.conn.connector, q.conn.pin
	returned := false
	defer cn.discardUnless(&returned)
	res, stream := sqlrows.Capture(ctx, p.conn().Inner, &dataOf(p.conn()).types, rows, c.backend.maxResultBytes, &c.budget)
	if stream != nil {
		returned = true
		return nil, driverutil.AfterClose(stream.Rows(), cn.done), streamReasons[stream.Cause]
	}
	defer func() {
		if !returned {
			res.Release()
		}
	}()
	// This comes before the waiters wake: with a pool of one, their next statements expect the same session.
	if cn.tx == nil {
		p.close(badConn(res.Err()))
	} else {
		cn.tx.note(res.Err())
		cn.done(res.Err())
	}
	returned = true
	return res, nil, ""
}

// AfterClose implements [engine.Query].
func (q *query) AfterClose(rows driver.Rows, done func()) driver.Rows {
	cn := q.conn
	if cn.tx != nil {
		return cn.tx.reading(rows, done)
	}
	return driverutil.AfterClose(rows, func(err error) {
		done()
		cn.done(err)
	})
}

var streamReasons = map[sqlrows.Cause]Reason{
	sqlrows.TooLarge:   ReasonOversize,
	sqlrows.OverBudget: ReasonBufferFull,
	sqlrows.Uncopyable: ReasonUncopyable,
}
