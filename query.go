package sqlcollapse

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/result"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

var _ engine.Query[driver.Rows] = (*query)(nil)

// A query is one call of Query or Exec, direct or prepared.
type query struct {
	conn *conn
	text *sqltext.Text
	stmt *stmt // nil for a direct call
	arguments
}

// run hands a marked query to the engine, and sends any other itself.
func (q query) run(ctx context.Context) (driver.Rows, error) {
	cn, c := q.conn, q.conn.connector
	c.warnOfOuterLimit()
	mark, marked := c.engine.MarkOf(ctx, q.text)
	if !marked {
		rows, _, err := q.Execute(ctx, engine.Execution{})
		return rows, err
	}
	onHeap := q // only a marked query pays for the allocation
	rows, err := c.engine.Do(ctx, engine.Request[driver.Rows]{
		Text:     q.text,
		Mark:     mark,
		Query:    &onHeap,
		Checkout: cn.otherCheckout(ctx),
		Pinned:   cn.pinned() || cn.broken || c.readsLeaveTraces() && driverutil.CalledFrom() == driverutil.FromConn,
		Binary:   q.binary(),
	})
	if err != nil {
		cn.seat.Leave()
	}
	return rows, err
}

// readsLeaveTraces reports whether the next statement on a sql.Conn can ask about the last read, as MySQL's SHOW
// WARNINGS and FOUND_ROWS do. That read must then have run on the same connection.
func (c *Connector) readsLeaveTraces() bool {
	return c.dialect == DialectMySQL || c.dialect == DialectAuto
}

// exec sends q as the bare driver would. An Exec is never shared.
func (q query) exec(ctx context.Context) (res driver.Result, err error) {
	_, err = q.conn.use(ctx, engine.Execution{}, q.stmt != nil, func(p *pin) (err error) {
		res, err = send(ctx, p, &q, q.text.Class != sqltext.Read, driverutil.Exec, driverutil.StmtExec)
		return err
	})
	res = driverutil.Snapshot(res)
	q.conn.done(err)
	return res, err
}

// Execute sends q on its conn, which it pins.
func (q *query) Execute(ctx context.Context, x engine.Execution) (rows driver.Rows, noConn bool, err error) {
	cn, writes := q.conn, !engine.OnlyReads(q.text)
	noConn, err = cn.use(ctx, x, q.stmt != nil, func(p *pin) (err error) {
		rows, err = send(ctx, p, q, writes, driverutil.Query, driverutil.StmtQuery)
		return err
	})
	switch {
	case err != nil:
		cn.done(err)
		return nil, noConn, err
	case writes:
		// A write may commit only when its rows close.
		cn.connector.engine.Writes.Begin()
		rows = driverutil.AfterClose(rows, func(err error) {
			cn.connector.engine.Writes.End()
			cn.done(err)
		})
	case cn.pin.brief && !x.Shared:
		rows = driverutil.AfterClose(rows, cn.done)
	}
	return rows, false, nil
}

// send is the one way in which a statement reaches the driver: by whichever of the two functions fits its form.
func send[T any](ctx context.Context, p *pin, q *query, writes bool,
	direct func(context.Context, driver.Conn, string, []driver.NamedValue) (T, error),
	prepared func(context.Context, driver.Conn, driver.Stmt, []driver.NamedValue) (T, error),
) (out T, err error) {
	real := p.conn()
	if writes {
		p.wrote = true
		real.Session.Wrote()
		p.connector.engine.Writes.Begin()
		defer p.connector.engine.Writes.End()
	}
	if q.stmt == nil {
		out, err = direct(ctx, real.Inner, q.text.SQL, q.arguments)
	} else if s, prepareErr := p.realStmt(ctx, q); prepareErr != nil {
		return out, prepareErr
	} else {
		out, err = prepared(ctx, real.Inner, s, q.arguments)
	}
	real.Session.Ran(q.text, p.inTx, err != nil)
	return out, err
}

// Connect implements [engine.Query].
func (q *query) Connect(ctx context.Context, x engine.Execution) error {
	x.Progress = unwatched{}
	_, err := q.conn.use(ctx, x, false, func(*pin) error { return nil })
	q.conn.unpin()
	return err
}

type unwatched struct{}

func (unwatched) Connecting(bool) {}
func (unwatched) Sending() error  { return nil }

// Detach returns a query on a virtual connection of its own, which takes its real one from the same seat.
func (q *query) Detach() engine.Query[driver.Rows] {
	d := &query{conn: q.conn.standIn(), text: q.text.Kept(), arguments: argkey.Copy(q.arguments)}
	if q.stmt != nil {
		d.stmt = &stmt{conn: d.conn, text: d.text, pooled: q.stmt.pooled}
	}
	return d
}

// Capture implements [engine.Query].
func (q *query) Capture(ctx context.Context, rows driver.Rows) (_ engine.Result[driver.Rows], _ driver.Rows, why Reason) {
	cn, c, p := q.conn, q.conn.connector, q.conn.pin
	returned := false
	defer p.discardUnless(&returned)
	res, stream := result.Capture(ctx, p.conn().Inner, &p.conn().Cache, rows, c.backend.maxResultBytes, &c.budget)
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
	p.close(badConn(res.Err()))
	returned = true
	return res, nil, ""
}

// AfterClose implements [engine.Query].
func (q *query) AfterClose(rows driver.Rows, done func()) driver.Rows {
	return driverutil.AfterClose(rows, func(err error) {
		done()
		q.conn.done(err)
	})
}

var streamReasons = map[result.Cause]Reason{
	result.TooLarge:   ReasonOversize,
	result.OverBudget: ReasonBufferFull,
	result.Uncopyable: ReasonUncopyable,
}
