// Package connpool keeps the real connections, behind the virtual ones that database/sql sees.
//
// A [Lease] is a place in the pool and, once it is used, a connection. Places and idle connections together stay
// within the limit, and a connection keeps its place while it is dialled and closed, so the limit holds as the
// server sees it.
//
// With Config.MaxOpen, any idle connection serves any lease. Without it, each virtual connection has a [Seat] for
// one real connection, which only it uses and which closes with it. The settings of the sql.DB then apply to the
// real connections just as they would on the bare driver.
package connpool

import (
	"cmp"
	"container/list"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
)

// errClosed has the text of database/sql's own error, which is not exported.
var errClosed = errors.New("sql: database is closed")

// Config sets the limits, and says what is known about the driver.
type Config struct {
	MaxOpen, MaxIdle         int
	MaxLifetime, MaxIdleTime time.Duration

	NoIdle bool // the driver draws on a pool of its own, whose hooks run when a connection is taken from it
	Remote bool // the database is a server, so no data lives in a connection

	Keys *ctxvalues.Keys

	// SessionChanged is called before a connection whose session was changed serves another lease, and when it
	// closes. RolledBack is called likewise after a ROLLBACK of work that other leases may have read.
	SessionChanged, RolledBack func()
}

// A Pool is safe for concurrent use.
type Pool struct {
	// OuterLimit, if it is set before the pool is used, returns the limit of the sql.DB, or zero if it has none.
	OuterLimit func() int

	connector  driver.Connector
	cfg        Config
	statements statements

	dialled      atomic.Bool
	dialSuffices atomic.Bool   // see resetNew
	reused       atomic.Bool   // database/sql is seen to pass virtual connections from one caller to another
	resting      atomic.Int32  // virtual connections that database/sql has taken back; counted only with MaxOpen
	doubts       atomic.Uint32 // how often the idle connections have been called into doubt
	inTx         atomic.Int32  // connections that were given back in a transaction
	altered      atomic.Int32  // connections that were given back with a changed session

	mu        sync.Mutex
	places    int       // taken by leases
	open      int       // connections, other than those being closed
	idle      []*Conn   // the most recently used last
	queue     list.List // of *waiter
	seats     int
	peakSeats int
	stateful  int   // open connections that hold something which a new one would lack
	standby   *Conn // see CloseSeat
	reaper    *time.Timer
	reapAt    time.Time // zero unless reaper is set to fire
	closed    bool
	stats     sql.DBStats // the counters only
}

type waiter struct {
	lease   *Lease
	granted bool
	ready   chan struct{} // closed when it is granted its place, or the pool closes
}

// New returns a pool that has dialled nothing yet.
func New(connector driver.Connector, cfg Config) *Pool {
	if cfg.MaxIdle == 0 {
		cfg.MaxIdle = cfg.MaxOpen
	}
	return &Pool{connector: connector, cfg: cfg}
}

func (p *Pool) seated() bool { return p.cfg.MaxOpen == 0 }

// limitLocked returns how many connections may be open. Without MaxOpen that is as many as database/sql has ever
// had, which its own limit must allow. Only a flight whose starter has gone on to other work can need more.
func (p *Pool) limitLocked() int {
	if p.seated() {
		return max(p.peakSeats, 1)
	}
	return p.cfg.MaxOpen
}

// A Want says what a lease is for.
type Want struct {
	Ticket Ticket
	Shared bool // for a flight, which is served even after Close
	NoWait bool
}

// Reserve makes l, which must not be held, a lease. It waits for a place in order of arrival. It reports false
// with no error if the wait was not wanted.
func (p *Pool) Reserve(ctx context.Context, l *Lease, want Want) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	*l = Lease{want: want}
	p.mu.Lock()
	if p.places >= p.limitLocked() && p.mayExceedLocked() {
		p.mu.Unlock()
		limit := p.OuterLimit() // this takes database/sql's lock, under which the pool's is sometimes taken
		p.mu.Lock()
		if limit == 0 || p.places < limit {
			p.peakSeats = max(p.peakSeats, p.places+1)
			p.grantLocked()
		}
	}
	switch {
	case p.closed && !want.Shared:
		p.mu.Unlock()
		return false, errClosed
	case p.places < p.limitLocked(): // then nobody waits: whatever frees a place grants it at once
		p.placeLocked(l)
		p.mu.Unlock()
		return true, nil
	case want.NoWait:
		p.mu.Unlock()
		return false, nil
	}
	w := &waiter{lease: l, ready: make(chan struct{})}
	place := p.queue.PushBack(w)
	p.stats.WaitCount++
	p.mu.Unlock()
	return p.wait(ctx, w, place)
}

// mayExceedLocked reports whether the sql.DB can be asked if it has room for another connection. A program that has
// only ever had one may rely on what is in it, whatever the limit.
func (p *Pool) mayExceedLocked() bool {
	return p.seated() && p.OuterLimit != nil && !p.reliedOnLocked()
}

func (p *Pool) reliedOnLocked() bool { return p.peakSeats <= 1 && p.stateful > 0 }

func (p *Pool) wait(ctx context.Context, w *waiter, place *list.Element) (bool, error) {
	start := time.Now()
	select {
	case <-w.ready:
	case <-ctx.Done():
	}
	waited := time.Since(start)
	p.mu.Lock()
	p.stats.WaitDuration += waited
	p.queue.Remove(place)
	granted := w.granted
	p.mu.Unlock()

	if err := ctx.Err(); err != nil {
		w.lease.Release()
		return false, err
	}
	if !granted {
		return false, errClosed
	}
	return true, nil
}

// placeLocked gives l a place, and the idle connection that is its due. If there is none and no room to dial, l gets
// another seat's to close.
func (p *Pool) placeLocked(l *Lease) {
	p.places++
	l.pool, l.conn = p, p.takeIdleLocked(l.want.Ticket.seat)
	if l.evicts = l.conn == nil && p.places+len(p.idle) > p.limitLocked(); l.evicts {
		l.conn = p.removeIdleLocked(0)
	}
}

func (p *Pool) takeIdleLocked(seat *Seat) *Conn {
	i := len(p.idle) - 1
	if p.seated() {
		if seat == nil || seat.idle == nil {
			return nil
		}
		for p.idle[i] != seat.idle {
			i--
		}
	}
	if i < 0 {
		return nil
	}
	return p.removeIdleLocked(i)
}

func (p *Pool) removeIdleLocked(i int) *Conn {
	c := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	if c.seat != nil {
		c.seat.idle = nil
	}
	return c
}

func (p *Pool) grantLocked() {
	for p.queue.Len() > 0 && p.places < p.limitLocked() {
		w := p.queue.Remove(p.queue.Front()).(*waiter)
		p.placeLocked(w.lease)
		w.granted = true
		close(w.ready)
	}
}

func (p *Pool) freePlace() {
	p.mu.Lock()
	p.places--
	p.grantLocked()
	p.mu.Unlock()
}

// put frees the place of a connection that is sound, and keeps or closes the connection.
func (p *Pool) put(c *Conn) {
	p.mu.Lock()
	if !p.keepsLocked(c) {
		p.mu.Unlock()
		if !p.standBy(c) {
			_ = p.destroy(c) // as in database/sql, nobody is there to be told
		}
		return
	}
	if p.idle = append(p.idle, c); c.seat != nil {
		c.seat.idle = c
	}
	p.places--
	p.grantLocked()
	p.mu.Unlock()
}

func (p *Pool) keepsLocked(c *Conn) bool {
	wanted := p.queue.Len() > 0
	switch {
	case p.cfg.NoIdle || p.closed && !wanted:
		return false
	case p.seated():
		return c.seat != nil && !c.seat.closed && c.seat.idle == nil
	case p.outlived(c):
		p.stats.MaxLifetimeClosed++
		return false
	case !wanted && len(p.idle) >= p.cfg.MaxIdle:
		p.stats.MaxIdleClosed++
		return false
	}
	p.watchLocked(c)
	return true
}

// destroy closes connections that each have a place, and frees the places.
func (p *Pool) destroy(conns ...*Conn) (err error) {
	for _, c := range conns {
		func() {
			defer p.freePlace()
			if e := c.close(); e != nil {
				err = e
			}
		}()
	}
	return err
}

// Close closes the idle connections, and fails the waiters that are not flights. It does not wait for leases: their
// connections close as they end.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.closed = true
	if p.reaper != nil {
		p.reaper.Stop()
	}
	for place := p.queue.Front(); place != nil; {
		next := place.Next()
		if w := place.Value.(*waiter); !w.lease.want.Shared {
			p.queue.Remove(place)
			close(w.ready)
		}
		place = next
	}
	unused := p.takeIdleWhereLocked(func(*Conn) bool { return true })
	p.mu.Unlock()
	return cmp.Or(p.destroy(unused...), p.closeStandby())
}

// takeIdleWhereLocked takes idle connections out of the pool, and gives each a place.
func (p *Pool) takeIdleWhereLocked(take func(*Conn) bool) (taken []*Conn) {
	for i := len(p.idle) - 1; i >= 0; i-- {
		if take(p.idle[i]) {
			taken = append(taken, p.removeIdleLocked(i))
			p.places++
		}
	}
	return taken
}
