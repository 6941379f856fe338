package connpool

import (
	"database/sql/driver"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/session"
	"github.com/sqlcollapse/sqlcollapse/internal/stmtcache"
)

// A Conn is a real connection. Only the holder of its lease may use it.
type Conn struct {
	Inner      driver.Conn
	Session    session.State
	Statements stmtcache.Prepared
	Data       any // whatever the pool's user keeps with the connection

	pool      *base
	resetter  driver.SessionResetter
	validator driver.Validator
	dialKeys  ctxvalues.KeySet // the context keys that its dial read
	dialledAt time.Time
	dialTook  time.Duration

	// As of the end of its last lease.
	state  connState
	doubts uint32 // base.doubts

	// For the dedicated pool.
	owner       *Virtual  // the only virtual connection that it may serve, or nil if it serves no further lease
	ownerReuses uint32    // owner.reuses at the end of its last lease
	idleSince   time.Time // the end of its last lease

	// Guarded by the pool's mutex.
	expires time.Time     // for the bounded pool
	closing bool          // it no longer counts as open
	back    chan struct{} // nil unless a request waits for it in particular
}

// A connState says which of the pool's counts include a connection.
type connState struct {
	inTx     bool
	altered  bool
	stateful bool // it holds a setting, a transaction or data that a new connection would lack
}

// SurvivesCancel reports whether database/sql would keep the connection after a cancelled transaction.
func (c *Conn) SurvivesCancel() bool { return c.resetter != nil && c.validator != nil }

func (c *Conn) isValid() bool { return c.validator == nil || c.validator.IsValid() }

// inDoubt reports whether c was idle when Doubt was called. A connection that holds something which a new one would
// lack is always worth a try.
func (c *Conn) inDoubt() bool { return c.doubts != c.pool.doubts.Load() && !c.state.stateful }

// endUse records how a lease has left the connection.
func (c *Conn) endUse() {
	p := c.pool
	now := connState{inTx: c.Session.InTransaction(), altered: c.Session.Altered()}
	now.stateful = now.inTx || now.altered || c.Session.HasWritten() && !p.cfg.Remote
	c.report(now, c.Session.TakeChanges())
	c.doubts = p.doubts.Load()
	p.policy.afterUse(c)
}

// report brings the pool's counts up to date, and tells its user of changes. A setting that one lease has both set and
// reset is no change.
func (c *Conn) report(now connState, changes session.Changes) {
	p := c.pool
	before := c.state
	if changes.RolledBack {
		p.cfg.RolledBack()
	}
	if now != before {
		c.state = now
		p.inTx.Add(int32(count(now.inTx) - count(before.inTx)))
		p.altered.Add(int32(count(now.altered) - count(before.altered)))
		p.mu.Lock()
		p.stateful += count(now.stateful) - count(before.stateful)
		p.mu.Unlock()
	}
	if changes.DroppedUnseen || changes.Settings && (now.altered || before.altered) {
		p.statements.UnpublishAll()
		p.cfg.SessionChanged()
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (c *Conn) markClosingLocked() {
	if !c.closing {
		c.closing = true
		c.pool.open--
	}
	if c.owner != nil && c.owner.own == c {
		c.owner.own = nil
	}
	c.endWaitsLocked()
}

// whenBackLocked returns a channel that is closed when c becomes idle, or closes.
func (c *Conn) whenBackLocked() <-chan struct{} {
	if c.back == nil {
		c.back = make(chan struct{})
	}
	return c.back
}

func (c *Conn) endWaitsLocked() {
	if c.back != nil {
		close(c.back)
		c.back = nil
	}
}

func (c *Conn) close() error {
	changes := c.Session.TakeChanges()
	changes.Settings = true // any that it has go with it
	changes.DroppedUnseen = c.Session.HasDroppedUnseen()
	c.report(connState{}, changes)

	c.pool.mu.Lock()
	c.markClosingLocked()
	c.pool.mu.Unlock()
	c.Statements.CloseAll()
	return c.Inner.Close()
}

// An idleList has the most recently used connection last.
type idleList []*Conn

// index returns where c is, which must be in the list.
func (l *idleList) index(c *Conn) int {
	i := len(*l) - 1
	for (*l)[i] != c {
		i--
	}
	return i
}

func (l *idleList) remove(i int) *Conn {
	c := (*l)[i]
	*l = slices.Delete(*l, i, i+1)
	return c
}

func (l *idleList) removeWhere(match func(*Conn) bool) (removed []*Conn) {
	for i := len(*l) - 1; i >= 0; i-- {
		if match((*l)[i]) {
			removed = append(removed, l.remove(i))
		}
	}
	return removed
}
