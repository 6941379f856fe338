package connpool

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"math"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
)

// dedicated is the pool without Config.MaxOpen. It keeps an idle connection only for the virtual connection that
// dialled it, and closes it with that.
//
// Its limit is the most virtual connections that database/sql has ever had, which the limit of the sql.DB must allow.
// Only a flight whose starter has gone on to other work can need more.
type dedicated struct {
	base
	outerLimit func() int // nil if the sql.DB is not known

	// Guarded by mu.
	idle     idleList // each is also its owner's Virtual.idle
	virtuals int      // that are open
	standby  *Conn    // see keepAsStandby
}

func newDedicated(connector driver.Connector, cfg Config) *dedicated {
	p := new(dedicated)
	p.init(p, connector, cfg, 1)
	return p
}

func (p *dedicated) SetOuterLimit(limit func() int) { p.outerLimit = limit }

func (p *dedicated) VirtualOpened() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.virtuals++
	p.limit = max(p.limit, p.virtuals)
	p.grantLocked()
}

func (*dedicated) VirtualReturned(*Virtual) {}

func (p *dedicated) VirtualReused(v *Virtual) { p.countReuse(v) }

// VirtualClosed closes v's idle connection, and returns the error of that.
func (p *dedicated) VirtualClosed(v *Virtual) (err error) {
	p.mu.Lock()
	v.closed = true
	p.virtuals--
	wasLast := p.virtuals == 0
	c := p.takeIdleLocked(v.Caller())
	if c != nil {
		p.places++
	}
	p.mu.Unlock()

	if c != nil {
		err = p.retire(c)
	}
	if wasLast {
		_ = p.closeStandby() // the error of v's own connection is the one that database/sql would see
	}
	return err
}

func (*dedicated) Busy() bool { return false }

// Usage counts the places that raiseLimitLocked would add.
func (p *dedicated) Usage() (limit, inUse int) {
	p.mu.Lock()
	limit, inUse = p.limit, p.places
	mayRaise := p.outerLimit != nil && !p.reliesOnOneConnLocked()
	p.mu.Unlock()
	if mayRaise {
		limit = cmp.Or(p.outerLimit(), math.MaxInt)
	}
	return limit, inUse
}

func (p *dedicated) Stats() sql.DBStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.standby != nil { // it has a place, but nobody uses it
		return p.statsLocked(p.places-1, len(p.idle)+1)
	}
	return p.statsLocked(p.places, len(p.idle))
}

func (p *dedicated) Close() error {
	p.mu.Lock()
	idle := p.closeLocked()
	p.mu.Unlock()
	return cmp.Or(p.destroy(idle...), p.closeStandby())
}

// awaitOwnLocked waits for the caller's connection if another lease has that, for about as long as a dial would take.
// Work in the background, such as a refresh, uses a caller's connection after the call has returned. Without the wait,
// each such use would cost a dial.
func (p *dedicated) awaitOwnLocked(ctx context.Context, caller Caller) {
	v := caller.virtual
	if v == nil || !v.ownIsLeased() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, min(v.own.dialTook, maxDelay))
	defer cancel()
	for v.ownIsLeased() && ctx.Err() == nil {
		back := v.own.whenBackLocked()
		p.mu.Unlock()
		select {
		case <-back:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
}

// raiseLimitLocked adds a place if the sql.DB has room for another connection.
func (p *dedicated) raiseLimitLocked() {
	if p.outerLimit == nil || p.reliesOnOneConnLocked() {
		return
	}
	p.mu.Unlock()
	outer := p.outerLimit() // this takes database/sql's lock, under which the pool's is sometimes taken
	p.mu.Lock()
	if outer == 0 || p.places < outer {
		p.limit = max(p.limit, p.places+1)
		p.grantLocked()
	}
}

// reliesOnOneConnLocked reports whether the program has only ever had one connection, and has left something in it.
// Its next call may then expect that, whatever the limit of the sql.DB.
func (p *dedicated) reliesOnOneConnLocked() bool { return p.limit == 1 && p.stateful > 0 }

func (p *dedicated) takeIdleLocked(caller Caller) *Conn {
	if caller.anyone && len(p.idle) > 0 {
		return p.removeIdleLocked(0) // its owner is the least likely to need it meanwhile
	}
	if caller.virtual == nil || caller.virtual.idle == nil {
		return nil
	}
	return p.removeIdleLocked(p.idle.index(caller.virtual.idle))
}

func (p *dedicated) takeSurplusLocked() *Conn {
	if p.places+len(p.idle) <= p.limit {
		return nil
	}
	return p.removeIdleLocked(0)
}

func (p *dedicated) removeIdleLocked(i int) *Conn {
	c := p.idle.remove(i)
	c.owner.idle = nil
	return c
}

func (p *dedicated) takeIdleWhereLocked(match func(*Conn) bool) []*Conn {
	taken := p.idle.removeWhere(match)
	for _, c := range taken {
		c.owner.idle = nil
	}
	return taken
}

// trusts keeps a connection that may be dead from flights. It also pings one that has been idle while shared reads kept
// its virtual connection busy. database/sql could not see that, so SetConnMaxIdleTime has not protected it from a
// network that drops idle links.
func (*dedicated) trusts(ctx context.Context, l *Lease) bool {
	c := l.conn
	if l.shared && c.inDoubt() {
		return false
	}
	idleUnseen := c.owner.reuses.Load()-c.ownerReuses > 1 && time.Since(c.idleSince) >= maxDelay
	if !idleUnseen {
		return true
	}
	if c.state.stateful { // it is not given up for being slow
		return driverutil.Ping(ctx, c.Inner) == nil
	}
	return l.pingBriefly(ctx)
}

// keysToReset asks for none, since a connection passes only between callers who would share it on the bare driver.
func (*dedicated) keysToReset(*Conn) ctxvalues.KeySet { return 0 }

// afterDial makes c the own connection of the caller's virtual one, unless it may have been dialled for another tenant.
func (p *dedicated) afterDial(c *Conn, caller Caller) {
	if caller.virtual != nil && (c.dialKeys == 0 || !caller.hasLeft()) {
		c.owner = caller.virtual
	}
	_ = p.closeStandby() // the lease has a sound connection, whatever becomes of that one
}

func (*dedicated) afterUse(c *Conn) {
	if c.owner != nil {
		c.ownerReuses = c.owner.reuses.Load()
		c.idleSince = time.Now()
	}
}

func (p *dedicated) put(c *Conn) {
	if !p.keep(c) {
		_ = p.retire(c) // as in database/sql, nobody is there to be told
	}
}

// keep makes c idle and frees its place, if it has an owner that wants it.
func (p *dedicated) keep(c *Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.keepsIdleLocked() || c.owner == nil || c.owner.closed || c.owner.idle != nil {
		return false
	}
	c.owner.idle = c
	c.owner.own = c
	c.endWaitsLocked()
	p.idle = append(p.idle, c)
	p.freePlaceLocked()
	return true
}

// retire takes a connection that no virtual one wants, with its place.
func (p *dedicated) retire(c *Conn) error {
	if p.keepAsStandby(c) {
		return nil
	}
	return p.destroy(c)
}

// keepAsStandby keeps c and its place if the database might vanish with it. A shared in-memory database does so with
// its last connection, and the virtual connections that database/sql keeps may all be without a real one. So the last
// one stays open, unused, until another has been dialled.
func (p *dedicated) keepAsStandby(c *Conn) bool {
	if p.cfg.Remote || !p.sawReuse.Load() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.virtuals == 0 || p.open > 1 || p.limit == 1 {
		c.markClosingLocked() // at once, or two that close together would each rely on the other
		return false
	}
	p.standby = c
	return true
}

func (p *dedicated) closeStandby() error {
	p.mu.Lock()
	c := p.standby
	if c == nil {
		p.mu.Unlock()
		return nil
	}
	p.standby = nil
	c.markClosingLocked()
	p.mu.Unlock()
	return p.destroy(c)
}

// revokeIfHung makes up for what flights change. On the bare driver a call that hangs keeps its virtual connection, and
// database/sql makes another. A flight's callers have gone on with theirs, and would queue behind it.
func (p *dedicated) revokeIfHung(ctx context.Context) *revocation {
	r := new(revocation)
	r.stop = context.AfterFunc(ctx, func() {
		time.AfterFunc(maxDelay, func() {
			if p.mayRevoke() && r.takePlace() {
				p.freePlace()
			}
		})
	})
	return r
}

// mayRevoke reports whether the next call may go without the session of a connection that hangs. A server's session
// does not outlast a cancelled call on the bare driver either, so only a pool of one has to wait for it.
func (p *dedicated) mayRevoke() bool {
	p.mu.Lock()
	relies := p.reliesOnOneConnLocked()
	p.mu.Unlock()
	if !relies {
		return true
	}
	return p.cfg.Remote && p.outerLimit != nil && p.outerLimit() != 1
}
