package connpool

import (
	"database/sql/driver"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

// A Conn is a real connection. Only the holder of its lease may use it.
type Conn struct {
	Inner   driver.Conn
	Cache   sqlrows.ConnCache
	Session Session
	Tagged  cache.Set // by writes that have not committed

	pool      *Pool
	resetter  driver.SessionResetter
	validator driver.Validator
	seat      *Seat            // that it belongs to, without MaxOpen
	dialKeys  ctxvalues.KeySet // the context keys that its dial read
	born      time.Time
	dialTook  time.Duration
	shelf     shelf
	stateful  bool // it holds a setting, a transaction or data that a new connection would lack

	// As of the end of its last lease.
	doubts    uint32    // of the pool
	checkouts uint32    // of its seat
	idleSince time.Time // set only if it has a seat

	// Guarded by the pool's mutex.
	expires time.Time
	closing bool // it no longer counts as open
}

// SurvivesCancel reports whether database/sql would keep the connection after a cancelled transaction.
func (c *Conn) SurvivesCancel() bool { return c.resetter != nil && c.validator != nil }

// endUse records how a lease has left the connection.
func (c *Conn) endUse() {
	p := c.pool
	c.Session.settle(p)
	if stateful := c.Session.altered || c.Session.inTx || c.Session.wrote && !p.cfg.Remote; stateful != c.stateful {
		c.stateful = stateful
		p.mu.Lock()
		p.stateful += step(stateful)
		p.mu.Unlock()
	}
	if c.doubts = p.doubts.Load(); c.seat != nil {
		c.checkouts, c.idleSince = c.seat.checkouts.Load(), time.Now()
	}
}

// step returns how a count changes when something starts or stops being counted.
func step(counted bool) int {
	if counted {
		return 1
	}
	return -1
}

func (c *Conn) closingLocked() {
	if !c.closing {
		c.closing = true
		c.pool.open--
	}
}

func (c *Conn) close() error {
	p := c.pool
	c.Session.end(p)
	p.mu.Lock()
	c.closingLocked()
	if c.stateful {
		p.stateful--
	}
	p.mu.Unlock()
	c.shelf.closeWhere(func(*Statement) bool { return true })
	return c.Inner.Close()
}
