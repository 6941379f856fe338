package connpool

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// A Lease is the right to one real connection. It is held from Reserve until Release or Discard, by one holder, who
// must not copy it. The zero Lease is not held.
type Lease struct {
	pool *base // nil unless it is held

	// It has at most one connection: first the one that came with its place, and after Ready its own.
	place
	conn *Conn

	caller     Caller
	shared     bool
	failures   uint8
	waiter     *waiter     // nil unless it had to wait
	revocation *revocation // see RevokeIfHung
}

// Held reports whether l has begun and not ended.
func (l *Lease) Held() bool { return l.pool != nil }

// HasIdle reports whether Ready will try an idle connection before it dials.
func (l *Lease) HasIdle() bool { return l.idle != nil }

// Conn returns the connection that Ready has provided, or nil.
func (l *Lease) Conn() *Conn { return l.conn }

// Release ends the lease, if it is held. It reports false if the connection proved invalid and was closed.
func (l *Lease) Release() (valid bool) {
	c := l.anyConn()
	if c == nil {
		l.Discard()
		return true
	}
	used := c == l.conn
	if used && !c.isValid() {
		l.Discard()
		return false
	}
	c.Statements.CloseEnded(l.pool.statements)
	if used {
		c.endUse()
	}
	p := l.pool
	if l.end() {
		p.policy.put(c)
	} else {
		_ = c.close() // there is no room for it any more
	}
	return true
}

// Discard ends the lease, if it is held, and closes its connection.
func (l *Lease) Discard() {
	if !l.Held() {
		return
	}
	p := l.pool
	defer func() { // even if the driver panics
		if l.end() {
			p.freePlace()
		}
	}()
	l.closeConn()
}

// DiscardAfterPanic is Discard for a driver that has panicked, and may now hang or panic again.
func (l *Lease) DiscardAfterPanic() {
	moved := *l
	*l = Lease{}
	waitFor(context.Background(), inBackground(moved.Discard), time.Second)
}

// end leaves l not held. It reports whether its place is still to be freed, which it is unless it was revoked.
func (l *Lease) end() (hasPlace bool) {
	if l.waiter != nil {
		l.pool.queue.Finished(l.waiter)
	}
	r := l.revocation
	*l = Lease{}
	if r == nil {
		return true
	}
	r.stop()
	return r.takePlace()
}

func (l *Lease) anyConn() *Conn { return cmp.Or(l.conn, l.idle, l.surplus) }

// takeConn leaves l with its place but no connection, and returns the one that it had, or nil.
func (l *Lease) takeConn() *Conn {
	c := l.anyConn()
	l.conn = nil
	l.place = place{}
	return c
}

// closeConn closes a connection that is known to be broken, and keeps the place.
func (l *Lease) closeConn() {
	if c := l.takeConn(); c != nil {
		_ = c.close()
	}
}

// RevokeIfHung lets the pool give l's place to others if the driver does not return soon after ctx has ended. It is for
// flights, and does nothing under MaxOpen. The holder still ends the lease as usual.
func (l *Lease) RevokeIfHung(ctx context.Context) { l.revocation = l.pool.policy.revokeIfHung(ctx) }

// A revocation ensures that a place is freed once, by its holder or by the timer of RevokeIfHung.
type revocation struct {
	taken atomic.Bool
	stop  func() bool // keeps the timer from starting
}

// takePlace reports true to its first caller, who must then free the place.
func (r *revocation) takePlace() bool { return r.taken.CompareAndSwap(false, true) }
