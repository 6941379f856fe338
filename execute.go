package sqlcollapse

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// Execute sends q on its conn, which it pins.
func (q *query) Execute(ctx context.Context, x engine.Execution) (rows driver.Rows, noConn bool, err error) {
	cn := q.conn
	var wrote func(error)
	defer func() {
		if wrote != nil { // it has failed, or panicked
			wrote(err)
		}
		if err != nil {
			cn.done(err)
		}
	}()
	writes := !engine.OnlyReads(q.text) && !engine.IsSetup(q.text, q.args)
	noConn, err = cn.use(ctx, x, q.purpose(), func(p *pin) (err error) {
		if writes {
			wrote = q.write(ctx, p)
		}
		rows, err = send(ctx, p, q, driverutil.Query, driverutil.StmtQuery)
		return err
	})
	switch {
	case err != nil:
		return nil, noConn, err
	case writes: // it may have committed already, or do so only when its rows close
		if cn.tx == nil {
			cn.connector.engine.MayHaveCommitted(&dataOf(cn.pin.conn()).tagged)
		}
		end := wrote
		wrote, rows = nil, driverutil.AfterClose(rows, func(err error) {
			end(err)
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

// write comes before q, which writes, is sent on p, and end once it has ended.
func (q *query) write(ctx context.Context, p *pin) (end func(error)) {
	e, real, t, text := p.connector.engine, p.conn(), q.conn.tx, q.text
	p.wrote = true
	real.Session.Wrote()
	e.TagWrite(ctx, q.conn.engineTx(), text, q.args, &dataOf(real).tagged)
	e.Writes.Begin()
	return func(err error) {
		e.Writes.End()
		if t != nil && text.Has(sqltext.SessionCommit, sqltext.SessionRollback) {
			t.ended = true
		}
		commits := text.Has(sqltext.SessionCommit) || p.connector.dialect == DialectMySQL && text.Has(sqltext.SessionBegin)
		if commits || (!p.inTx || t != nil && t.ended) && !real.Session.InTransaction() {
			e.Committed(ctx, &dataOf(real).tagged, err)
		}
	}
}
