package connpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
)

const (
	// tries is how many connections database/sql tries for one call. The last is a new one.
	tries = 3

	// patience is how long a call waits for work that the bare driver would not have done for it, and that a silent
	// link could hold for minutes.
	patience = 100 * time.Millisecond
)

// A Lease is the right to one real connection. It has one holder, and the zero Lease holds nothing.
type Lease struct {
	pool     *Pool
	conn     *Conn
	want     Want
	used     bool // Ready has been called
	evicts   bool // conn is another seat's, and is closed to make room for a dial
	failures int
	orphan   *orphan
}

// Held reports whether l has not ended.
func (l *Lease) Held() bool { return l.pool != nil }

// Conn returns the connection. Before Ready that is an idle one which has yet to be checked, or nil.
func (l *Lease) Conn() *Conn { return l.conn }

// Ready gives l a connection that is fit for use, as database/sql would: an idle one that has been reset with
// ctx, or else a new one. learn asks for the keys that the reset reads to be noted, as those of a dial always are.
func (l *Lease) Ready(ctx context.Context, learn bool) error {
	if l.used = true; l.evicts {
		l.evicts = false
		l.replace(ctx)
	}
	for l.conn != nil && !l.reuse(ctx, learn) {
		if err := ctx.Err(); err != nil {
			l.drop()
			return err
		}
		l.Retry()
	}
	if l.conn != nil {
		return nil
	}
	if err := l.dial(ctx); err != nil || !l.want.Shared {
		return err
	}
	return l.resetNew(ctx)
}

// resetNew resets a flight's new connection, in case only that hook sets the tenant. On the bare driver one caller
// would go without; a flight's rows go to many. It stops once it has seen that the dial reads all that the reset does.
func (l *Lease) resetNew(ctx context.Context) error {
	c, p := l.conn, l.pool
	if c.resetter == nil || p.dialSuffices.Load() {
		return nil
	}
	learner := p.cfg.Keys.Learn(ctx)
	if err := c.resetter.ResetSession(learner); errors.Is(err, driver.ErrBadConn) {
		l.drop()
		return l.dial(ctx) // on the bare driver the call would have gone on without the reset
	}
	p.dialSuffices.Store(c.dialKeys.Covers(learner.Read()))
	return nil
}

// Retry closes a connection that has failed, and reports whether a try is left. Ready must follow.
func (l *Lease) Retry() bool {
	l.drop()
	if l.failures++; l.failures < tries-1 {
		l.pool.mu.Lock()
		l.conn = l.pool.takeIdleLocked(l.want.Ticket.seat)
		l.pool.mu.Unlock()
	}
	return l.failures < tries
}

// reuse checks and resets l's idle connection, and reports false if the reset fails. A connection that has not failed
// but must not be used is closed, which leaves l to dial and costs it no try.
func (l *Lease) reuse(ctx context.Context, learn bool) bool {
	c, p := l.conn, l.pool
	if l.doubts(c) || !l.answers(ctx, c) {
		l.replace(ctx)
		return true
	}
	// A program may set the tenant in the dial, and use SetMaxIdleConns(0) to get a dial for each caller. So unless
	// database/sql is seen to reuse connections, one whose dial read the context is reused only if its reset reads
	// the same keys.
	personal := c.dialKeys != 0 && !p.reused.Load() && !p.seated()
	if c.resetter == nil {
		if personal {
			l.replace(ctx)
		}
		return true
	}
	if !personal && !learn {
		return l.reset(ctx)
	}
	learner := p.cfg.Keys.Learn(ctx)
	if !l.reset(learner) {
		return false
	}
	if personal && !learner.Read().Covers(c.dialKeys) {
		l.replace(ctx)
	}
	return true
}

// reset ignores an error other than driver.ErrBadConn, as database/sql does. A flight cannot: its rows would be
// those of the previous tenant, and go to many.
func (l *Lease) reset(ctx context.Context) bool {
	err := l.conn.resetter.ResetSession(ctx)
	return err == nil || !l.want.Shared && !errors.Is(err, driver.ErrBadConn)
}

// doubts reports whether l must dial because c was idle when Doubt was called. A connection that holds something
// which a new one would lack is always tried.
func (l *Lease) doubts(c *Conn) bool {
	if c.doubts == l.pool.doubts.Load() || c.stateful {
		return false
	}
	return l.want.Shared || !l.pool.seated() && l.want.Ticket.seat.checkouts.Load() == 0
}

// answers pings a connection that has been idle while shared reads kept its virtual connection busy. database/sql
// could not see that, so SetConnMaxIdleTime has not protected it from a network that drops idle links.
func (l *Lease) answers(ctx context.Context, c *Conn) bool {
	if c.seat == nil || c.seat.checkouts.Load()-c.checkouts <= 1 || time.Since(c.idleSince) < patience {
		return true
	}
	if c.stateful { // it is not given up for being slow
		return driverutil.Ping(ctx, c.Inner) == nil
	}
	limit := max(patience, c.dialTook)
	pingCtx, cancel := context.WithTimeout(context.Background(), limit)
	var err error
	done := inBackground(func() {
		defer cancel()
		err = driverutil.Ping(pingCtx, c.Inner)
	})
	if waitFor(ctx, done, limit) {
		return err == nil
	}
	l.conn = nil
	inBackground(func() {
		<-done
		_ = c.close()
	})
	return false
}

// replace closes a connection that may well be sound, so that l dials.
func (l *Lease) replace(ctx context.Context) {
	if c := l.conn; c != nil {
		l.conn = nil
		// Even a call that has ended waits a moment, so that its place is not reused before a sound link has closed.
		closed := inBackground(func() { _ = c.close() })
		_ = waitFor(context.Background(), closed, patience/20) || waitFor(ctx, closed, patience)
	}
}

func (l *Lease) dial(ctx context.Context) error {
	p := l.pool
	learner, began := p.cfg.Keys.Learn(ctx), time.Now()
	inner, err := p.connector.Connect(learner)
	p.dialled.Store(true)
	if err != nil {
		return err
	}
	c := &Conn{Inner: inner, pool: p, dialKeys: learner.Read(), born: time.Now(), dialTook: time.Since(began)}
	c.resetter, _ = inner.(driver.SessionResetter)
	c.validator, _ = inner.(driver.Validator)
	if t := l.want.Ticket; p.seated() && t.seat != nil && (c.dialKeys == 0 || t.turn == t.seat.turn.Load()) {
		c.seat = t.seat
	}
	l.conn = c
	p.mu.Lock()
	p.open++
	p.mu.Unlock()
	_ = p.closeStandby() // the lease has a sound connection, whatever becomes of that one
	return nil
}

// drop closes the connection and keeps the place.
func (l *Lease) drop() {
	if c := l.conn; c != nil {
		l.conn = nil
		_ = c.close() // it is known to be broken
	}
}

// Release ends the lease, if it is held. It reports false if the connection proved invalid and was closed.
func (l *Lease) Release() (valid bool) {
	c := l.conn
	if c == nil || l.used && c.validator != nil && !c.validator.IsValid() {
		l.Discard()
		return c == nil
	}
	if c.shelf.sweep(&l.pool.statements); l.used {
		c.endUse()
	}
	if !l.orphan.reclaim() {
		l.drop()
		*l = Lease{}
		return true
	}
	p := l.pool
	*l = Lease{}
	p.put(c)
	return true
}

// Discard ends the lease, if it is held, and closes its connection.
func (l *Lease) Discard() {
	if !l.Held() {
		return
	}
	defer func() {
		if l.orphan.reclaim() {
			l.pool.freePlace()
		}
		*l = Lease{}
	}()
	l.drop()
}
