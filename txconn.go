package sqlcollapse

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// A txConn is the driver's side of a transaction, which is the application's or a flight's detached one. It uses the
// lease of the conn or detachedQuery that it belongs to. With their Begin it makes an [engine.TxConn].
type txConn struct {
	engine.Tx
	opts  driver.TxOptions
	lease *lease    // nil until it first begins
	inner driver.Tx // nil while it has no connection

	broken bool // the connection must not be used again
}

// maxConnTries is how many connections a shared read tries, as database/sql would outside a transaction.
const maxConnTries = 3

// use sends what is held back, and runs op on the transaction's connection. A shared read is sent again after a bad
// connection, as it is outside a transaction, if this one has done nothing yet that a new one would lack.
func (t *txConn) use(ctx context.Context, x engine.Execution, op func(*lease) error) (noConn bool, err error) {
	if !x.Shared {
		return t.try(ctx, x, op) // as on the bare driver, a panic leaves the connection with the transaction
	}
	returned := false
	defer t.discardUnless(&returned)
	tries := 1
	if t.CanBeginAgain() {
		tries = maxConnTries
	}
	for try := 1; ; try++ {
		noConn, err = t.try(ctx, x, op)
		if !badConn(err) {
			break
		}
		t.GiveUpConn()
		if ctx.Err() != nil || try == tries || t.Failed() {
			noConn, err = noMoreTries(ctx, noConn, err)
			break
		}
	}
	returned = true
	return noConn, err
}

func (t *txConn) try(ctx context.Context, x engine.Execution, op func(*lease) error) (noConn bool, err error) {
	noConn, err = t.CatchUp(ctx, x)
	if err == nil && x.Progress != nil {
		err = x.Progress.Sending()
	}
	if err == nil {
		err = op(t.lease)
	}
	return noConn, t.note(err)
}

// note follows anything that was done on the transaction's connection, and returns err.
func (t *txConn) note(err error) error {
	t.NoteError(err)
	if t.Connected() && (badConn(err) || err == engine.ErrWrongSession) {
		t.broken = true
	}
	return err
}

// discardUnless is deferred around driver code whose panic must not cost the pool a place.
func (t *txConn) discardUnless(returned *bool) {
	if !*returned {
		t.lease.discardUnless(returned)
		t.inner = nil
		t.GiveUpConn()
	}
}

// beginOnNewLease opens t.lease and sends BEGIN. As database/sql would have, it tries others after a bad connection.
// The driver watches life until the transaction ends.
func (t *txConn) beginOnNewLease(life context.Context, x engine.Execution, req leaseRequest) (took time.Duration, err error) {
	req.tx = &t.Tx
	if x.Progress != nil {
		x.Progress = onlyConnecting{x.Progress}
	}
	_, err = t.lease.open(life, x, req, func(*lease) error {
		start := time.Now()
		defer func() { took = time.Since(start) }()
		err := t.beginOnLease(&ctxvalues.Mixed{Context: life, Values: x.Begin})
		if outage.LostConn(err) && !badConn(err) {
			return fmt.Errorf("%w: %w", driver.ErrBadConn, err) // drivers do not know that BEGIN is safe to send again
		}
		return err
	})
	return took, err
}

// onlyConnecting keeps BEGIN from counting as the read, which is sent later.
type onlyConnecting struct{ engine.Progress }

func (onlyConnecting) Sending() error { return nil }

func (t *txConn) beginOnLease(ctx context.Context) error {
	inner, err := driverutil.Begin(ctx, t.lease.conn().Inner, t.opts)
	if err != nil {
		return err
	}
	t.inner = inner
	t.lease.inTx = true
	return nil
}

// Connected implements [engine.TxConn].
func (t *txConn) Connected() bool { return t.inner != nil }

// Exec implements [engine.TxConn].
func (t *txConn) Exec(ctx context.Context, s engine.Statement) error {
	return t.note(t.lease.Exec(ctx, s))
}

// Ask implements [engine.TxConn].
func (t *txConn) Ask(ctx context.Context, sql string) (engine.Table, error) {
	table, err := t.lease.Ask(ctx, sql)
	return table, t.note(err)
}

// End implements [engine.TxConn].
func (t *txConn) End(how engine.Ending) {
	broken := t.broken || how == engine.Discard
	t.broken = false
	if !t.Connected() {
		return
	}
	end := t.inner.Rollback
	if how == engine.Commit {
		end = t.inner.Commit
	}
	t.inner = nil
	t.lease.closeTxStmts()
	failed := end() != nil
	t.lease.close(broken || failed)
}
