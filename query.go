package sqlcollapse

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

var _ engine.Query[driver.Rows] = (*query)(nil)

// A query is one call of Query on a conn. It is sent on that conn's lease.
type query struct {
	conn *conn
	statement
}

// newQuery returns the conn's one query, which is in use only until its run returns.
func (cn *conn) newQuery(text *sqltext.Text, p *prepared, args engine.Args) *query {
	cn.query = query{cn, statement{text, p, args}}
	return &cn.query
}

// run hands a marked query to the engine, and sends any other itself. Its frame is on the stack of every waiting
// caller, so it leaves what it can to other functions.
func (q *query) run(ctx context.Context) (driver.Rows, error) {
	cn := q.conn
	defer q.clear()
	cn.connector.warnOfOuterLimit()
	if cn.tx != nil && cn.tx.isSetup(&q.statement) {
		return q.querySetup(ctx)
	}
	req := q.request(ctx)
	if req == nil {
		return q.runUnmarked(ctx)
	}
	var rows driver.Rows
	var err error
	if cn.tx == nil {
		rows, err = cn.connector.engine.Do(ctx, req)
	} else {
		rows, err = cn.tx.read(ctx, req)
	}
	if err != nil {
		cn.virtual.CallerLeft()
	}
	return rows, err
}

// clear keeps an idle conn from holding on to its last caller's arguments.
func (q *query) clear() { q.statement = statement{} }

// request returns nil if the query is not marked.
func (q *query) request(ctx context.Context) *engine.Request[driver.Rows] {
	cn, c := q.conn, q.conn.connector
	mark, marked := c.engine.MarkOf(ctx, q.text)
	if !marked {
		return nil
	}
	req := c.engine.NewRequest()
	req.Text = q.text
	req.Args = q.args
	req.Mark = mark
	req.Query = q
	req.Tx = cn.engineTx()
	req.SessionContext = cn.otherContext(ctx)
	req.Binary = q.binary()
	if cn.tx == nil {
		req.OnOwnConn = cn.lease.held() || cn.broken || c.readsLeaveTraces() && driverutil.CalledFrom() == driverutil.FromConn
	}
	return req
}

func (q *query) runUnmarked(ctx context.Context) (driver.Rows, error) {
	if t := q.conn.tx; t != nil {
		t.BeforeStatement(q.text)
	}
	rows, _, err := q.Execute(ctx, engine.Execution{})
	return rows, err
}

// readsLeaveTraces reports whether the next statement on a sql.Conn can ask about the last read, as MySQL's SHOW
// WARNINGS and FOUND_ROWS do. That read must then have run on the same connection.
func (c *Connector) readsLeaveTraces() bool {
	return c.dialect == DialectMySQL || c.dialect == DialectAuto
}

// querySetup runs setup whose row is wanted. The transaction can still be shared.
func (q *query) querySetup(ctx context.Context) (rows driver.Rows, err error) {
	t := q.conn.tx
	execute := func() error {
		rows, _, err = q.Execute(ctx, engine.Execution{})
		return err
	}
	if !t.AddSetup(ctx, q.text, q.args) {
		err = execute()
		return rows, err
	}
	if err := t.QuerySetup(execute); err != nil {
		return nil, err
	}
	return t.reading(rows, func() {}), nil
}

// Execute implements [engine.Sender].
func (q *query) Execute(ctx context.Context, x engine.Execution) (rows driver.Rows, noConn bool, err error) {
	if !x.Shared && !engine.OnlyReads(q.text) && !engine.IsSetup(q.text, q.args) {
		return q.executeWrite(ctx)
	}
	cn := q.conn
	noConn, err = cn.use(ctx, x, q.prepared != nil, func(l *lease) (err error) {
		rows, err = q.query(ctx, l)
		return err
	})
	if err != nil {
		cn.statementEnded(err)
		return nil, noConn, err
	}
	if cn.releaseAfterStatement && !x.Shared {
		rows = driverutil.AfterClose(rows, cn.statementEnded)
	}
	return rows, false, nil
}

// executeWrite sends a query that writes. It may have committed when it returns, or do so only when its rows close.
func (q *query) executeWrite(ctx context.Context) (rows driver.Rows, noConn bool, err error) {
	cn := q.conn
	var w write
	noConn, err = cn.use(ctx, engine.Execution{}, q.prepared != nil, func(l *lease) (err error) {
		w = cn.beginWrite(ctx, &q.statement)
		open := false
		defer func() {
			if !open { // it has failed, or panicked
				w.end(err)
			}
		}()
		rows, err = q.query(ctx, l)
		open = err == nil
		return err
	})
	if err != nil {
		cn.statementEnded(err)
		return nil, noConn, err
	}
	w.RowsOpen()
	return driverutil.AfterClose(rows, func(err error) {
		w.end(err)
		cn.statementEnded(err)
	}), false, nil
}

// Capture implements [engine.Sender].
func (q *query) Capture(ctx context.Context, rows driver.Rows) (engine.Result[driver.Rows], driver.Rows, Reason) {
	cn := q.conn
	if cn.tx == nil {
		return cn.lease.capture(ctx, rows, cn.statementEnded, func(err error) { cn.lease.close(badConn(err)) })
	}
	returned := false
	defer cn.tx.discardUnless(&returned)
	res, stream, why := cn.lease.capture(ctx, rows, cn.statementEnded, func(err error) { _ = cn.tx.note(err) })
	returned = true
	return res, stream, why
}

// AfterClose implements [engine.Query].
func (q *query) AfterClose(rows driver.Rows, done func()) driver.Rows {
	cn := q.conn
	if cn.tx != nil {
		return cn.tx.reading(rows, done)
	}
	return driverutil.AfterClose(rows, func(err error) {
		done()
		cn.statementEnded(err)
	})
}

// Connect implements [engine.Sender].
func (q *query) Connect(ctx context.Context, x engine.Execution) error {
	if q.conn.lease.held() {
		return nil // it must not wait for a second connection
	}
	return q.conn.connector.withLease(ctx, x.Session, q.conn.virtual.Caller(), func(*lease) error { return nil })
}

// Ask implements [engine.Sender].
func (q *query) Ask(ctx context.Context, x engine.Execution, sql string) (engine.Table, error) {
	return q.conn.connector.ask(ctx, x, q.conn.virtual.Caller(), sql)
}

// exec sends s as the bare driver would, unless it is setup that can be held back. An Exec is never shared.
func (cn *conn) exec(ctx context.Context, s statement) (res driver.Result, err error) {
	if t := cn.tx; t != nil && !t.isSetup(&s) {
		t.BeforeStatement(s.text)
	} else if t != nil && t.AddSetup(ctx, s.text, s.args) {
		return setupResult(s.text.Setup), nil
	}
	writes := s.text.Judged().Class != sqltext.Read && !engine.IsSetup(s.text, s.args)
	_, err = cn.use(ctx, engine.Execution{}, s.prepared != nil, func(l *lease) (err error) {
		if writes {
			w := cn.beginWrite(ctx, &s)
			defer func() { w.end(err) }()
		}
		res, err = s.exec(ctx, l)
		return err
	})
	res = driverutil.Snapshot(res)
	cn.statementEnded(err)
	return res, err
}

// setupResult returns what the driver would have for setup that was held back.
func setupResult(s *sqltext.Setup) driver.Result {
	if s.Selects {
		return driver.RowsAffected(1)
	}
	return driver.RowsAffected(0)
}
