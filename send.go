package sqlcollapse

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A statement is what one call of Query or Exec sends.
type statement struct {
	text     *sqltext.Text
	prepared *prepared // nil for a direct call
	args     engine.Args
}

func (s *statement) query(ctx context.Context, l *lease) (driver.Rows, error) {
	return send(ctx, l, s, driverutil.Query, driverutil.StmtQuery)
}

func (s *statement) exec(ctx context.Context, l *lease) (driver.Result, error) {
	return send(ctx, l, s, driverutil.Exec, driverutil.StmtExec)
}

// send is the one way in which a statement reaches the driver: by whichever of the two functions fits its form.
func send[T any](ctx context.Context, l *lease, s *statement,
	sendDirect func(context.Context, driver.Conn, string, []driver.NamedValue) (T, error),
	sendPrepared func(context.Context, driver.Conn, driver.Stmt, []driver.NamedValue) (T, error),
) (out T, err error) {
	real := l.conn()
	changesSession := len(s.text.Session) > 0 && !engine.IsSetup(s.text, s.args) // before the driver converts the arguments
	if s.prepared == nil {
		out, err = sendDirect(ctx, real.Inner, s.text.SQL, s.args)
	} else {
		realStmt, prepareErr := l.realStmt(ctx, s.prepared)
		if prepareErr != nil {
			return out, prepareErr
		}
		out, err = sendPrepared(ctx, real.Inner, realStmt, s.args)
	}
	if changesSession {
		real.Session.Ran(l.inTx, err, s.text)
	}
	return out, err
}

// A write is a statement that writes, from before it is sent until it has ended.
type write struct {
	engine.Write[driver.Rows]
	ctx  context.Context
	conn *connpool.Conn
}

// beginWrite comes before s is sent on cn's lease.
func (cn *conn) beginWrite(ctx context.Context, s *statement) write {
	l := cn.lease
	l.wrote = true
	l.conn().Session.Wrote()
	w := write{cn.connector.engine.BeginWrite(cn.engineTx(), &l.data().pending), ctx, l.conn()}
	w.Add(ctx, s.text, s.args)
	if cn.commitsUnseenTx(s.text) {
		w.CommitsUnknownWrites()
	}
	return w
}

// commitsUnseenTx reports whether t commits a transaction that no statement was seen to begin. On MySQL a procedure can
// begin one, autocommit can be off by the DSN, and XA COMMIT can end another connection's.
func (cn *conn) commitsUnseenTx(t *sqltext.Text) bool {
	if cn.connector.dialect != DialectMySQL || cn.tx != nil || cn.lease.conn().Session.InTransaction() {
		return false
	}
	return t.Has(sqltext.SessionCommit) && !t.Has(sqltext.SessionBegin, sqltext.SessionManualCommit)
}

func (w *write) end(err error) {
	status := engine.TxUnknown // a driver does not tell
	if w.conn.Session.InTransaction() {
		status = engine.TxOpen
	}
	w.End(w.ctx, err != nil, err, status)
}
