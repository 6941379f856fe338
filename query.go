package sqlcollapse

import (
	"context"
	"database/sql/driver"
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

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
	if q.tellTx(ctx) {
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
	var stop context.CancelFunc
	if t != nil {
		req.Tx = &t.Tx
		ctx, stop = t.alsoEnds(ctx)
	} else {
		req.Pinned = cn.pinned() || cn.broken || c.readsLeaveTraces() && driverutil.CalledFrom() == driverutil.FromConn
	}
	rows, err := c.engine.Do(ctx, req)
	if err != nil {
		cn.virtual.CallerLeft()
	}
	if stop != nil && err != nil {
		stop()
	} else if stop != nil {
		rows = driverutil.AfterClose(rows, func(error) { stop() })
	}
	*onHeap = query{}
	queries.Put(onHeap)
	return rows, err
}

// queries spares a marked call an allocation. The engine uses a Query only until Do returns.
var queries = sync.Pool{New: func() any { return new(query) }}

// tellTx comes before any statement. If q is setup of a transaction, it makes it part of the key of the reads that
// follow, and reports true.
func (q *query) tellTx(ctx context.Context) (setup bool) {
	t := q.conn.tx
	if t == nil {
		return false
	}
	if t.openRows > 0 {
		t.MakeReal(engine.CauseStatement) // what the driver then does is its own affair
	}
	if setup = engine.IsSetup(q.text, q.args); setup {
		t.AddSetup(ctx, q.text, q.args)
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
	t.hold(&again) // in case the transaction gives its connection up, and begins anew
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
	switch t, setup := q.conn.tx, q.tellTx(ctx); {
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
			end := q.write(ctx, p)
			defer func() { end(err) }()
		}
		res, err = send(ctx, p, &q, driverutil.Exec, driverutil.StmtExec)
		return err
	})
	res = driverutil.Snapshot(res)
	q.conn.done(err)
	return res, err
}
