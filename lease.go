package sqlcollapse

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

// A lease is the use of one real connection. Only two types have one: a conn, for its caller, and a detachedQuery, for
// a flight. It can be opened again once it has been closed.
type lease struct {
	connector *Connector
	pooled    connpool.Lease
	session   context.Context // that the connection was dialled or reset with
	stmts     []realStmt      // in use during this lease

	inTx  bool // the driver has a transaction open
	wrote bool
	lent  bool // the connection was given to RawConn
}

func (l *lease) held() bool { return l != nil && l.pooled.Held() }

func (l *lease) conn() *connpool.Conn { return l.pooled.Conn() }

// connData is what stays with a real connection from one lease to the next.
type connData struct {
	types   sqlrows.ConnCache
	pending engine.Uncommitted
	server  engine.ConnState
}

func (l *lease) data() *connData {
	c := l.conn()
	if c.Data == nil {
		c.Data = new(connData)
	}
	return c.Data.(*connData)
}

// A leaseRequest says whom a lease is for, and what it is first used for.
type leaseRequest struct {
	caller    connpool.Caller
	tx        *engine.Tx // that was held back and is about to begin, or nil
	prepares  bool       // a statement, which may be bound to the session
	forFlight bool       // no caller's goroutine waits for the driver
}

// open gets a connection and runs op on it. The lease is held afterwards, unless noConn is set or op has had all its
// tries and failed.
//
// A call that runs alone gets one try at op, since database/sql knows best whether it may be sent again. A shared
// one is sent again here, once for all its callers, and so is a BEGIN that database/sql takes to have succeeded.
func (l *lease) open(ctx context.Context, x engine.Execution, req leaseRequest, op func(*lease) error) (noConn bool, err error) {
	want := connpool.Request{Caller: req.caller, Shared: x.Shared || req.tx != nil, NoWait: x.NoWait}
	if req.tx != nil {
		want.Since = req.tx.Began()
	}
	want.Since = x.QueueTime(want.Since)
	l.pooled, err = l.connector.pool.Reserve(ctx, want)
	if err == connpool.ErrNoneFree {
		return true, engine.ErrAgain
	}
	if err != nil {
		return true, err
	}
	l.session = x.Session
	if x.Progress != nil {
		x.Progress.Connecting(l.pooled.HasIdle())
	}
	if req.forFlight {
		l.pooled.RevokeIfHung(ctx)
	}
	if want.Shared {
		return l.tryUntilSound(ctx, x, op)
	}
	return l.tryOnce(ctx, x, req.prepares, op)
}

func (l *lease) tryOnce(ctx context.Context, x engine.Execution, prepares bool, op func(*lease) error) (noConn bool, err error) {
	defer func() {
		if l.conn() == nil {
			l.close(true)
		}
	}()
	if err := l.ready(ctx, x, prepares); err != nil {
		return true, err
	}
	if x.Progress != nil {
		_ = x.Progress.Sending() // only a shared execution is ever stopped
	}
	err = op(l)
	if badConn(err) && ctx.Err() == nil {
		l.connector.pool.Doubt()
	}
	return false, err
}

func (l *lease) tryUntilSound(ctx context.Context, x engine.Execution, op func(*lease) error) (noConn bool, err error) {
	returned := false
	defer l.discardUnless(&returned)
	for {
		noConn, err = l.try(ctx, x, op)
		if !badConn(err) {
			break
		}
		l.putStmtsBack()
		if ctx.Err() != nil || !l.pooled.Retry() {
			break
		}
	}
	if err != nil {
		l.close(badConn(err) || err == engine.ErrWrongSession)
	}
	returned = true
	if badConn(err) {
		return noMoreTries(ctx, noConn, err)
	}
	return noConn, err
}

func (l *lease) try(ctx context.Context, x engine.Execution, op func(*lease) error) (noConn bool, err error) {
	if err := l.ready(ctx, x, false); err != nil {
		return true, err
	}
	if x.Shared && l.conn().Session.InTransaction() {
		return false, engine.ErrAgain
	}
	if x.Progress != nil {
		if err := x.Progress.Sending(); err != nil {
			return false, err
		}
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	return false, op(l)
}

// ready dials or resets the connection, and lets the engine check which server it has reached.
func (l *lease) ready(ctx context.Context, x engine.Execution, prepares bool) error {
	e := l.connector.engine
	err := l.pooled.Ready(x.Session, prepares)
	if err != nil || !e.FollowsChanges() || l.conn().Session.InTransaction() {
		return err
	}
	tryAnother, err := e.CheckConn(&l.data().server, func(sql string) (engine.Table, error) { return l.Ask(ctx, sql) })
	if err == nil {
		return nil
	}
	if tryAnother {
		err = driver.ErrBadConn // nothing of the caller's has been sent
	}
	return cmp.Or(ctx.Err(), err)
}

// noMoreTries returns what takes the place of the last driver.ErrBadConn of a call that was retried here.
func noMoreTries(ctx context.Context, noConn bool, err error) (bool, error) {
	if ctx.Err() != nil {
		return noConn, ctx.Err() // pgx then answers so on a sound connection
	}
	return true, retriedError{err}
}

// discardUnless is deferred around driver code whose panic must not cost the pool a place.
func (l *lease) discardUnless(returned *bool) {
	if !*returned && l.held() {
		l.stmts = nil
		l.inTx = false
		l.pooled.DiscardAfterPanic()
	}
}

// close ends the lease. It reports whether the connection was sound.
func (l *lease) close(broken bool) (valid bool) {
	e := l.connector.engine
	l.putStmtsBack()
	var pending engine.Uncommitted
	if l.lent {
		data := l.data()
		pending = data.pending
		*data = connData{} // the application may have given the connection new types
		broken = broken || driverutil.HasClosed(l.conn().Inner)
	}
	if broken {
		l.pooled.Discard()
	} else {
		valid = l.pooled.Release()
	}
	switch {
	case l.lent && valid:
		e.TakeBackConn(context.Background(), &pending, nil)
	case l.lent:
		e.TakeBackConn(context.Background(), &pending, driver.ErrBadConn)
	case l.wrote:
		e.Writes.Note() // closing a statement or the connection can be what commits
	}
	*l = lease{connector: l.connector, stmts: l.stmts}
	return valid
}

// lend gives the connection to the application, for the rest of the lease. tx may be nil.
func (l *lease) lend(ctx context.Context, tx *engine.Tx) driver.Conn {
	l.connector.engine.LendConn(ctx, tx, &l.data().pending, l.lent)
	l.lent = true
	l.wrote = true
	l.conn().Session.Wrote()
	l.conn().Session.Doubt()
	return l.conn().Inner
}

// Exec implements [engine.Conn].
func (l *lease) Exec(ctx context.Context, s engine.Statement) error {
	// The driver gets a copy, because it converts in place and a flight may be sending these arguments too.
	_, err := driverutil.Exec(ctx, l.conn().Inner, s.SQL, argkey.Copy(s.Args))
	return err
}

// Ask implements [engine.Conn].
func (l *lease) Ask(ctx context.Context, sql string) (engine.Table, error) {
	return driverutil.QueryTable(ctx, driverutil.Untraced(l.conn().Inner), sql)
}

// withLease runs op on a connection that it leases for no longer than that. op must leave nothing in the session.
func (c *Connector) withLease(ctx, session context.Context, caller connpool.Caller, op func(*lease) error) error {
	l := lease{connector: c}
	_, err := l.open(ctx, engine.Execution{Session: session, Shared: true}, leaseRequest{caller: caller}, op)
	if err == nil {
		l.close(false)
	}
	return err
}

// ask sends a question of the engine's on a connection that it leases for that alone.
func (c *Connector) ask(ctx context.Context, x engine.Execution, caller connpool.Caller, sql string) (table engine.Table, err error) {
	l := lease{connector: c}
	_, err = l.open(ctx, x, leaseRequest{caller: caller, forFlight: true}, func(l *lease) (err error) {
		table, err = l.Ask(ctx, sql)
		return err
	})
	if err == nil {
		l.close(false)
	}
	return table, err
}

// A retriedError is the driver.ErrBadConn of a flight that has had all its tries. It does not match that error, or
// database/sql would try again for each waiter. So it has no Unwrap.
type retriedError struct{ err error }

func (e retriedError) Error() string { return e.err.Error() }

func (e retriedError) Is(target error) bool {
	return target != driver.ErrBadConn && errors.Is(e.err, target)
}

func (e retriedError) As(target any) bool { return errors.As(e.err, target) }

func badConn(err error) bool { return err != nil && errors.Is(err, driver.ErrBadConn) }
