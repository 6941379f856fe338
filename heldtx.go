package sqlcollapse

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

var _ engine.TxConn = (*tx)(nil)

// heldBack is what a transaction has yet to send, under Config.ShareInTx.
type heldBack struct {
	setup     []setupStatement
	sent      int  // of setup, on this connection
	sentAbort bool // see engine.Tx.Aborted
	erred     bool // something has failed on this connection
	broken    bool // and it must not be used again
	openRows  int  // that are being read from a connection
	opening   time.Duration
	cancel    context.CancelFunc // of the context that BEGIN was given, if that is not the transaction's
}

type setupStatement struct {
	sql  string
	args engine.Args
}

// beginTries is how many connections a shared read tries, as database/sql would outside a transaction.
const beginTries = 3

var errAborted = errors.New("sqlcollapse: the transaction is aborted, because one of its reads has failed")

// hold takes a setup statement, which is sent before the next statement that needs the server.
func (t *tx) hold(q *query) {
	t.setup = append(t.setup, setupStatement{q.text.Kept().SQL, argkey.Copy(q.args)})
}

// standIn returns a transaction with the same setup, for a flight on cn.
func (t *tx) standIn(cn *conn) *tx {
	return &tx{conn: cn, opts: t.opts, heldBack: heldBack{setup: slices.Clip(t.setup)}}
}

// alsoEnds returns a context for a marked read that also ends with the transaction's, and what to call once the
// read is over, or nil. On the bare driver it is BeginTx that waits for a connection, under that context.
func (t *tx) alsoEnds(ctx context.Context) (context.Context, context.CancelFunc) {
	if done := t.ctx.Done(); !t.Held() || done == nil || done == ctx.Done() {
		return ctx, nil
	}
	both := &inTxContext{tx: t.ctx}
	both.Context, both.cancel = context.WithCancel(ctx)
	unlink := context.AfterFunc(t.ctx, both.cancel)
	return both, func() {
		unlink()
		both.cancel()
	}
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

// use is conn.use in a transaction. A shared read is sent again after a bad connection, as it is outside one: the
// transaction has done nothing yet that a new one would lack.
func (t *tx) use(ctx context.Context, x engine.Execution, op func(*pin) error) (noConn bool, err error) {
	returned := !x.Shared // as on the bare driver, a lone call's panic leaves the connection with the transaction
	defer t.conn.discardUnless(&returned)
	for try := 1; ; try++ {
		if noConn, err = t.catchUp(ctx, x); err == nil && x.Progress != nil {
			err = x.Progress.Sending()
		}
		if err == nil {
			err = op(t.conn.pin)
		}
		if err != engine.ErrAgain {
			t.note(err)
		}
		if x.Shared && badConn(err) {
			if t.GiveUp(); ctx.Err() != nil {
				err = ctx.Err() // pgx answers so on a sound connection
			} else if try < beginTries && !t.Aborted() {
				continue
			} else {
				noConn, err = true, spentError{err}
			}
		}
		returned = true
		return noConn, err
	}
}

// note follows anything that was done on the transaction's connection.
func (t *tx) note(err error) {
	if err != nil && t.inner != nil {
		t.erred, t.broken = true, t.broken || badConn(err) || err == engine.ErrWrongSession
	}
}

// catchUp sends what is held back, on a connection that it leases if there is none.
func (t *tx) catchUp(ctx context.Context, x engine.Execution) (noConn bool, err error) {
	if t.inner == nil {
		if err := t.open(ctx, x); err != nil {
			if err != engine.ErrAgain {
				t.Abort()
			}
			return true, err
		}
	} else if x.Progress != nil {
		x.Progress.Connecting(false)
	}
	real := t.conn.pin.conn().Inner
	if t.Aborted() && !t.sentAbort {
		// Only the server's own error shows that it will now refuse what follows.
		if _, err := driverutil.Exec(ctx, real, engine.AbortSQL, nil); err == nil || outage.SQLState(err) == "" {
			return false, cmp.Or(err, errAborted)
		}
		t.sent, t.sentAbort = len(t.setup), true
	}
	if t.sent == len(t.setup) {
		return false, nil
	}
	began, values := time.Now(), t.beginValues(x)
	for _, s := range t.setup[t.sent:] {
		// The driver gets a copy, because it converts in place and a flight may be sending these too.
		if _, err := driverutil.Exec(&ctxvalues.Mixed{Context: ctx, Values: values}, real, s.sql, argkey.Copy(s.args)); err != nil {
			t.Abort() // nothing may run without its setup, even if the error never reached the server
			return false, err
		}
		t.sent++
	}
	t.opening += time.Since(began)
	return false, nil
}

// open leases a connection and sends BEGIN. As database/sql would have, it tries others after a bad one.
func (t *tx) open(ctx context.Context, x engine.Execution) error {
	cn, life := t.conn, ctx
	if t.ctx != nil && t.ctx.Done() != ctx.Done() {
		// Drivers watch BEGIN's context until the transaction ends. The statement's ends only the wait for it.
		life, t.cancel = context.WithCancel(t.ctx)
		defer context.AfterFunc(ctx, t.cancel)()
	}
	if x.Session == nil {
		x.Session = cn.connector.engine.Keys.Learn(cn.sessionContext(ctx))
	}
	x.Progress = connecting{x.Progress}
	_, err := cn.lease(life, x, toBegin, func(p *pin) error {
		began := time.Now()
		defer func() { t.opening = max(time.Since(began), 1) }()
		return t.begin(&ctxvalues.Mixed{Context: life, Values: t.beginValues(x)}, p)
	})
	if err != nil {
		t.lostConn()
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return err
}

// beginValues returns the context whose values BEGIN and the setup get.
func (t *tx) beginValues(x engine.Execution) context.Context {
	if x.Begin != nil {
		return x.Begin
	}
	return t.conn.connector.engine.Keys.LearnBegin(t.ctx)
}

// connecting passes on only the first step, since the read itself is sent later.
type connecting struct{ engine.Progress }

func (c connecting) Connecting(idle bool) {
	if c.Progress != nil {
		c.Progress.Connecting(idle)
	}
}

func (connecting) Sending() error { return nil }

// Reopening implements [engine.TxConn].
func (t *tx) Reopening() time.Duration { return t.opening }

// GiveUp implements [engine.TxConn].
func (t *tx) GiveUp() {
	if t.inner == nil {
		return
	}
	p, end := t.conn.pin, t.inner.Commit
	if t.erred {
		end = t.inner.Rollback
	}
	p.closeTxStmts()
	t.inner = nil
	p.close(end() != nil || t.broken)
	t.lostConn()
}

func (t *tx) lostConn() {
	t.stopWatching()
	t.inner, t.conn.pin.inTx, t.heldBack = nil, false, heldBack{setup: t.setup, openRows: t.openRows}
}

func (t *tx) stopWatching() {
	if t.cancel != nil {
		t.cancel()
	}
}

// Isolation implements [engine.TxConn].
func (t *tx) Isolation(ctx context.Context) (level string, err error) {
	_, err = t.use(ctx, engine.Execution{}, func(p *pin) (err error) {
		level, err = driverutil.QueryText(ctx, p.conn().Inner, "SHOW transaction_isolation")
		return err
	})
	return level, err
}

// reading returns rows that come from a connection, and so can still fail the transaction.
func (t *tx) reading(rows driver.Rows, done func()) driver.Rows {
	t.openRows++
	return driverutil.AfterClose(rows, func(err error) {
		if t.openRows--; err != nil {
			t.Fail()
		}
		done()
	})
}
