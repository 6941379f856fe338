package sqlcollapse

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

var _ interface {
	driver.Tx
	engine.TxConn
} = (*tx)(nil)

// A tx is the application's transaction. Whatever connection it has is that of its conn's lease.
type tx struct {
	txConn
	conn *conn

	cancelBegin context.CancelFunc // of the context that BEGIN was given, if that is not the transaction's
	openRows    int                // that are being read from the connection
	onSQLConn   bool               // it was begun on a sql.Conn; set only while IsValid has not been seen
}

func (cn *conn) Begin() (driver.Tx, error) {
	return cn.BeginTx(context.Background(), driver.TxOptions{})
}

func (cn *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	t := &tx{txConn: txConn{opts: opts}, conn: cn}
	cn.connector.engine.BeginTx(ctx, &t.Tx, t, isolationOf(opts), opts.ReadOnly)
	if cn.tx != nil {
		cn.tx.MakeOrdinary(engine.CauseStatement) // a sql.Conn can begin a second one
	}
	if cn.lease.held() || cn.broken || cn.tx != nil {
		t.MakeOrdinary(engine.CauseSession)
		t.Finish() // it needs no new connection later
	}
	if t.HeldBack() {
		t.onSQLConn = !cn.connector.sawIsValid.Load() && driverutil.CalledFrom() == driverutil.FromConn
		if cn.callerCtx == nil {
			cn.callerCtx = ctx
		}
	} else if err := t.beginNow(ctx); err != nil {
		return nil, err
	}
	cn.tx = t
	return t, nil
}

func isolationOf(opts driver.TxOptions) engine.Isolation {
	switch sql.IsolationLevel(opts.Isolation) {
	case sql.LevelDefault:
		return engine.DefaultIsolation
	case sql.LevelReadCommitted:
		return engine.ReadCommitted
	}
	return engine.OtherIsolation
}

// beginNow begins a transaction that is not held back, as the bare driver would.
func (t *tx) beginNow(ctx context.Context) error {
	_, err := t.conn.use(ctx, engine.Execution{}, false, func(l *lease) error {
		t.lease = l
		return t.beginOnLease(ctx)
	})
	if err != nil {
		t.conn.statementEnded(err)
		return err
	}
	t.Opened()
	return nil
}

// Begin implements [engine.TxConn].
func (t *tx) Begin(ctx context.Context, x engine.Execution) (time.Duration, error) {
	cn, life := t.conn, ctx
	if t.Context().Done() != ctx.Done() {
		// Drivers watch BEGIN's context until the transaction ends. The statement's ends only the wait for BEGIN.
		life, t.cancelBegin = context.WithCancel(t.Context())
		defer context.AfterFunc(ctx, t.cancelBegin)()
	}
	if x.Session == nil {
		x.Session = cn.connector.engine.Keys.Learn(cn.sessionContext(ctx))
	}
	req := cn.newLease()
	t.lease = cn.lease
	took, err := t.beginOnNewLease(life, x, req)
	if err == nil {
		return took, nil
	}
	t.releaseBeginContext()
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return 0, err
}

// End implements [engine.TxConn].
func (t *tx) End(how engine.Ending) {
	t.txConn.End(how)
	t.releaseBeginContext()
}

func (t *tx) releaseBeginContext() {
	if t.cancelBegin != nil {
		t.cancelBegin()
	}
}

func (t *tx) Commit() error {
	if t.Aborted() {
		// The driver then reports the failed commit in its own way.
		if _, err := t.CatchUp(t.Context(), engine.Execution{}); err != nil {
			_ = t.Rollback() // the first error says more
			return err
		}
	}
	return t.finish(true)
}

func (t *tx) Rollback() error {
	// database/sql would have dropped this connection, but it sees the virtual one, which looks safe to keep.
	if t.Connected() && t.Context().Err() != nil && !t.lease.conn().SurvivesCancel() {
		t.conn.broken = true
	}
	return t.finish(false)
}

func (t *tx) finish(commit bool) (err error) {
	defer t.Finish()
	cn, l := t.conn, t.lease
	if cn.tx == t {
		cn.tx = nil
	}
	if !t.Connected() {
		return nil
	}
	defer func() {
		t.releaseBeginContext()
		cn.statementEnded(err)
	}()
	if l.wrote {
		write := cn.connector.engine.BeginWrite(&t.Tx, &l.data().pending)
		defer func() { write.EndTx(t.Context(), commit, err) }()
	}
	l.inTx = false
	if commit {
		err = t.inner.Commit()
	} else {
		err = t.inner.Rollback()
	}
	l.conn().Session.EndTx(commit, err)
	return err
}

// isSetup comes before any statement, and reports whether that is setup.
func (t *tx) isSetup(s *statement) bool {
	if t.openRows > 0 {
		t.MakeOrdinary(engine.CauseStatement) // what the driver then does is its own affair
	}
	return engine.IsSetup(s.text, s.args)
}

// reading returns rows that come from the connection, and so can still fail the transaction.
func (t *tx) reading(rows driver.Rows, done func()) driver.Rows {
	t.openRows++
	return driverutil.AfterClose(rows, func(err error) {
		t.openRows--
		if err != nil {
			t.Fail()
		}
		done()
	})
}

// read hands a marked read to the engine, under a context that also ends with the transaction's. On the bare driver it
// is BeginTx that waits for a connection, under that context.
func (t *tx) read(ctx context.Context, req *engine.Request[driver.Rows]) (driver.Rows, error) {
	e := t.conn.connector.engine
	if done := t.Context().Done(); !t.HeldBack() || done == nil || done == ctx.Done() {
		return e.Do(ctx, req)
	}
	both := &inTxContext{tx: t.Context()}
	both.Context, both.cancel = context.WithCancel(ctx)
	unlink := context.AfterFunc(t.Context(), both.cancel)
	stop := func(error) {
		unlink()
		both.cancel()
	}
	rows, err := e.Do(both, req)
	if err != nil {
		stop(err)
		return nil, err
	}
	return driverutil.AfterClose(rows, stop), nil
}

type inTxContext struct {
	context.Context
	cancel context.CancelFunc
	tx     context.Context
}

// Err does not wait for AfterFunc, since a driver that watches the transaction's context may be quicker.
func (c *inTxContext) Err() error {
	if err := c.tx.Err(); err != nil {
		c.cancel()
		return err
	}
	return c.Context.Err()
}
