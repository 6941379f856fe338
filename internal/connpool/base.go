package connpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/stmtcache"
	"github.com/sqlcollapse/sqlcollapse/internal/waitqueue"
)

// A policy is what the two kinds of pool do differently: which connections they keep, and for whom.
type policy interface {
	// awaitOwnLocked comes before a request takes a place. It may unlock the mutex for a while.
	awaitOwnLocked(context.Context, Caller)

	// raiseLimitLocked is called when a request finds no place free. It may unlock the mutex for a while.
	raiseLimitLocked()

	// takeIdleLocked removes the idle connection that is due to a caller, or returns nil.
	takeIdleLocked(Caller) *Conn

	// takeSurplusLocked removes an idle connection if one has to close before another is dialled.
	takeSurplusLocked() *Conn

	// takeIdleWhereLocked removes the idle connections that match.
	takeIdleWhereLocked(match func(*Conn) bool) []*Conn

	// trusts reports whether the lease may use the idle connection that it has just taken.
	trusts(context.Context, *Lease) bool

	// keysToReset returns the context keys that the reset of an idle connection has to read, for it to be reused.
	keysToReset(*Conn) ctxvalues.KeySet

	// afterDial and afterUse follow a dial for a caller, and the last use of a connection by a lease.
	afterDial(*Conn, Caller)
	afterUse(*Conn)

	// put takes a sound connection with its place. It keeps or closes the connection, and frees the place.
	put(*Conn)

	// revokeIfHung implements Lease.RevokeIfHung. It returns nil if the pool never revokes a place.
	revokeIfHung(context.Context) *revocation
}

// base is what the two kinds of pool have in common: the places, the requests that wait for one, and the counts.
type base struct {
	policy     policy // the pool that embeds this
	connector  driver.Connector
	cfg        Config
	statements *stmtcache.Cache

	dialled      atomic.Bool
	dialSuffices atomic.Bool   // a dial reads all the context keys that a reset does
	sawReuse     atomic.Bool   // database/sql passes virtual connections from one caller to another
	doubts       atomic.Uint32 // how often Doubt was called
	inTx         atomic.Int32  // connections that were given back in a transaction
	altered      atomic.Int32  // connections that were given back with a changed session

	mu       sync.Mutex
	limit    int
	places   int // that are taken
	open     int // connections, other than those being closed
	stateful int // open connections that hold something which a new one would lack
	queue    waitqueue.Queue[waitingRequest]
	closed   bool
	stats    sql.DBStats // the counters only
}

// A place is one unit of the limit, with at most one connection that was idle when it was granted.
type place struct {
	idle    *Conn // to be checked and used
	surplus *Conn // another caller's, to be closed before a dial
}

// A waitingRequest is a Request that found no place free.
type waitingRequest struct {
	caller Caller
	shared bool
	done   chan struct{} // closed when it has its lease, or the pool closes
	lease  Lease
}

type waiter = waitqueue.Waiter[waitingRequest]

func (p *base) init(policy policy, connector driver.Connector, cfg Config, limit int) {
	p.policy = policy
	p.connector = connector
	p.cfg = cfg
	p.limit = limit
	p.statements = stmtcache.New(p.closeOnIdleConns)
}

func (p *base) Reserve(ctx context.Context, req Request) (Lease, error) {
	if err := ctx.Err(); err != nil {
		return Lease{}, err
	}
	deadline, _ := ctx.Deadline()
	p.mu.Lock()
	p.policy.awaitOwnLocked(ctx, req.Caller)
	if p.places >= p.limit {
		p.policy.raiseLimitLocked()
	}
	switch {
	case p.closed && !req.Shared:
		p.mu.Unlock()
		return Lease{}, errClosed
	case p.places < p.limit: // then nobody waits, since whatever frees a place grants it at once
		lease := p.leaseLocked(req.Caller, req.Shared)
		p.mu.Unlock()
		return lease, nil
	case req.NoWait:
		p.mu.Unlock()
		return Lease{}, ErrNoneFree
	}
	w := p.queue.Add(waitingRequest{caller: req.Caller, shared: req.Shared, done: make(chan struct{})}, req.Since, deadline)
	p.stats.WaitCount++
	p.mu.Unlock()
	return p.wait(ctx, w)
}

func (p *base) wait(ctx context.Context, w *waiter) (Lease, error) {
	select {
	case <-w.Value.done:
	case <-ctx.Done():
	}
	waited := time.Since(w.Arrived)
	p.mu.Lock()
	p.stats.WaitDuration += waited
	p.queue.Remove(w)
	p.mu.Unlock()

	if err := ctx.Err(); err != nil {
		w.Value.lease.Release()
		return Lease{}, err
	}
	if !w.Value.lease.Held() {
		return Lease{}, errClosed
	}
	return w.Value.lease, nil
}

// leaseLocked takes a place that is free.
func (p *base) leaseLocked(caller Caller, shared bool) Lease {
	p.places++
	l := Lease{pool: p, caller: caller, shared: shared}
	l.idle = p.policy.takeIdleLocked(caller)
	if l.idle == nil {
		l.surplus = p.policy.takeSurplusLocked()
	}
	return l
}

// grantLocked gives the free places to the requests that wait.
func (p *base) grantLocked() {
	for p.queue.Len() > 0 && p.places < p.limit {
		w := p.queue.Next()
		w.Value.lease = p.leaseLocked(w.Value.caller, w.Value.shared)
		w.Value.lease.waiter = w
		close(w.Value.done)
	}
}

func (p *base) freePlace() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.freePlaceLocked()
}

func (p *base) freePlaceLocked() {
	p.places--
	p.grantLocked()
}

// keepsIdleLocked reports whether the pool keeps any idle connections. After Close it does only for waiting flights.
func (p *base) keepsIdleLocked() bool {
	return !p.cfg.NoIdle && (!p.closed || p.queue.Len() > 0)
}

// withdrawLocked removes the idle connections that match, and gives each a place, for put or destroy to free.
func (p *base) withdrawLocked(match func(*Conn) bool) []*Conn {
	conns := p.policy.takeIdleWhereLocked(match)
	p.places += len(conns)
	return conns
}

// destroy closes connections that each have a place, and frees the places. It returns the last error.
func (p *base) destroy(conns ...*Conn) (err error) {
	for _, c := range conns {
		if closeErr := p.destroyOne(c); closeErr != nil {
			err = closeErr
		}
	}
	return err
}

func (p *base) destroyOne(c *Conn) error {
	defer p.freePlace() // even if the driver panics
	return c.close()
}

// closeLocked fails the waiting requests that are not for flights, and returns the idle connections, for destroy.
func (p *base) closeLocked() []*Conn {
	p.closed = true
	for _, w := range p.queue.All() {
		if !w.Value.shared {
			p.queue.Remove(w)
			close(w.Value.done)
		}
	}
	return p.withdrawLocked(func(*Conn) bool { return true })
}

// closeOnIdleConns closes the real statements of one that has ended. Leased connections do so as their leases end.
func (p *base) closeOnIdleConns(s *stmtcache.Statement) {
	p.mu.Lock()
	conns := p.withdrawLocked(func(c *Conn) bool { return c.Statements.Has(s) })
	p.mu.Unlock()
	if len(conns) == 0 {
		return
	}
	var closing []<-chan struct{}
	for _, c := range conns {
		closing = append(closing, inBackground(func() {
			defer p.policy.put(c)
			c.Statements.CloseEnded(p.statements)
		}))
	}
	// This may be the end of somebody's call, which must not hang on a connection that it never used.
	ctx, cancel := context.WithTimeout(context.Background(), maxDelay)
	defer cancel()
	for _, done := range closing {
		waitFor(ctx, done, maxDelay)
	}
}

// countReuse is the part of VirtualReused that both kinds of pool need.
func (p *base) countReuse(v *Virtual) {
	v.reuses.Add(1)
	if !p.sawReuse.Load() { // a store on every call would make the processors contend
		p.sawReuse.Store(true)
	}
}

func (p *base) Statements() *stmtcache.Cache { return p.statements }

func (p *base) Spare() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.places < p.limit
}

func (p *base) Usage() (limit, inUse int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limit, p.places
}

func (p *base) Dialled() bool { return p.dialled.Load() }

func (p *base) InTransaction() bool { return p.inTx.Load() > 0 }

func (p *base) Altered() (some, all bool) {
	altered := int(p.altered.Load())
	if altered == 0 {
		return false, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return true, altered >= p.open
}

func (p *base) Doubt() { p.doubts.Add(1) }

func (p *base) statsLocked(inUse, idle int) sql.DBStats {
	s := p.stats
	s.MaxOpenConnections = p.cfg.MaxOpen
	s.InUse = inUse
	s.Idle = idle
	s.OpenConnections = inUse + idle
	return s
}
