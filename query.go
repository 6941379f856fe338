package sqlcollapse

import (
	"context"
	"database/sql/driver"
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

var _ engine.Query[driver.Rows] = (*query)(nil)

// A query is one call of Query or Exec, direct or prepared.
type query struct {
	conn *conn
	text *sqltext.Text
	stmt *stmt // nil for a direct call
	args engine.Args
}

// run hands a marked query to the engine, and sends any other itself.
func (q query) run(ctx context.Context) (driver.Rows, error) {
	cn, c, t := q.conn, q.conn.connector, q.conn.tx
	c.warnOfOuterLimit()
	if q.joinTx() {
		return q.querySetup(ctx)
	}
	mark, marked := c.engine.MarkOf(ctx, q.text)
	if !marked {
		if t != nil {
			t.MakeReal(engine.CauseStatement)
		}
		rows, _, err := q.Execute(ctx, engine.Execution{})
		return rows, err
	}
	onHeap := queries.Get().(*query)
	*onHeap = q
	req := engine.Request[driver.Rows]{
		Text: q.text, Args: q.args, Mark: mark, Query: onHeap, Checkout: cn.otherCheckout(ctx), Binary: q.binary(),
	}
	if t != nil {
		req.Tx = &t.Tx
	} else {
		req.Pinned = cn.pinned() || cn.broken || c.readsLeaveTraces() && driverutil.CalledFrom() == driverutil.FromConn
	}
	rows, err := c.engine.Do(ctx, req)
	if err != nil {
		cn.seat.Leave()
	}
	*onHeap = query{}
	queries.Put(onHeap)
	return rows, err
}

// queries spares a marked call an allocation. The engine uses a Query only until Do returns.
var queries = sync.Pool{New: func() any { return new(query) }}

// joinTx tells q's transaction, if it has one, about it. It reports whether q is part of that's setup.
func (q *query) joinTx() (setup bool) {
	t := q.conn.tx
	if t == nil {
		return false
	}
	if t.openRows > 0 {
		t.MakeReal(engine.CauseStatement) // what the driver then does is its own affair
	}
	if setup = engine.IsSetup(q.text, q.args); setup {
		t.AddSetup(q.text, q.args)
	}
	return setup
}

// querySetup runs setup whose row is wanted. The transaction can still be shared.
func (q *query) querySetup(ctx context.Context) (driver.Rows, error) {
	t, again := q.conn.tx, *q
	if !t.Held() {
		rows, _, err := q.Execute(ctx, engine.Execution{})
		return rows, err
	}
	again.args = argkey.Copy(q.args)
	rows, _, err := q.Execute(ctx, engine.Execution{})
	if err != nil {
		t.Fail()
		return nil, err
	}
	t.hold(&again)
	t.sent++
	return t.reading(rows, func() {}), nil
}

// readsLeaveTraces reports whether the next statement on a sql.Conn can ask about the last read, as MySQL's SHOW
// WARNINGS and FOUND_ROWS do. That read must then have run on the same connection.
func (c *Connector) readsLeaveTraces() bool {
	return c.dialect == DialectMySQL || c.dialect == DialectAuto
}

// exec sends q as the bare driver would, unless it is setup that can be held back. An Exec is never shared.
func (q query) exec(ctx context.Context) (res driver.Result, err error) {
	switch t, setup := q.conn.tx, q.joinTx(); {
	case setup && t.Held():
		if t.hold(&q); q.text.Setup.Selects {
			return driver.RowsAffected(1), nil
		}
		return driver.RowsAffected(0), nil
	case t != nil && !setup:
		t.MakeReal(engine.CauseStatement)
	}
	writes := q.text.Class != sqltext.Read && !engine.IsSetup(q.text, q.args)
	_, err = q.conn.use(ctx, engine.Execution{}, q.purpose(), func(p *pin) (err error) {
		if writes {
			defer p.write(ctx, &q)()
		}
		res, err = send(ctx, p, &q, driverutil.Exec, driverutil.StmtExec)
		return err
	})
	res = driverutil.Snapshot(res)
	q.conn.done(err)
	return res, err
}

// Execute sends q on its conn, which it pins.
func (q *query) Execute(ctx context.Context, x engine.Execution) (rows driver.Rows, noConn bool, err error) {
	cn := q.conn
	var wrote func()
	defer func() {
		if wrote != nil { // it has failed, or panicked
			wrote()
		}
		if err != nil {
			cn.done(err)
		}
	}()
	writes := !engine.OnlyReads(q.text) && !engine.IsSetup(q.text, q.args)
	noConn, err = cn.use(ctx, x, q.purpose(), func(p *pin) (err error) {
		if writes {
			wrote = p.write(ctx, q)
		}
		rows, err = send(ctx, p, q, driverutil.Query, driverutil.StmtQuery)
		return err
	})
	switch {
	case err != nil:
		return nil, noConn, err
	case writes: // a write may commit only when its rows close
		end := wrote
		wrote, rows = nil, driverutil.AfterClose(rows, func(err error) {
			end()
			cn.done(err)
		})
	case cn.pin.brief && !x.Shared:
		rows = driverutil.AfterClose(rows, cn.done)
	}
	return rows, false, nil
}

func (q *query) purpose() purpose {
	if q.stmt != nil {
		return toPrepare
	}
	return toSend
}

// send is the one way in which a statement reaches the driver: by whichever of the two functions fits its form.
func send[T any](ctx context.Context, p *pin, q *query,
	direct func(context.Context, driver.Conn, string, []driver.NamedValue) (T, error),
	prepared func(context.Context, driver.Conn, driver.Stmt, []driver.NamedValue) (T, error),
) (out T, err error) {
	real, changesSession := p.conn(), len(q.text.Session) > 0 && !engine.IsSetup(q.text, q.args)
	if q.stmt == nil {
		out, err = direct(ctx, real.Inner, q.text.SQL, q.args)
	} else if s, prepareErr := p.realStmt(ctx, q.stmt); prepareErr != nil {
		return out, prepareErr
	} else {
		out, err = prepared(ctx, real.Inner, s, q.args)
	}
	if changesSession {
		real.Session.Ran(q.text, p.inTx, err != nil)
	}
	return out, err
}

// Connect implements [engine.Query].
func (q *query) Connect(ctx context.Context, x engine.Execution) error {
	ticket := q.conn.seat.Ticket()
	if p := q.conn.pin; p != nil && p.forFlight {
		ticket = p.ticket
	}
	return q.conn.connector.backend.lend(ctx, x.Session, ticket, func(*connpool.Conn) {})
}

type unwatched struct{}

func (unwatched) Connecting(bool) {}
func (unwatched) Sending() error  { return nil }

// Detach returns a query on a virtual connection of its own, which takes its real one from the same seat.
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
	res, stream := sqlrows.Capture(ctx, p.conn().Inner, &p.conn().Cache, rows, c.backend.maxResultBytes, &c.budget)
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
