package connpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
)

// bounded is the pool with Config.MaxOpen. Its idle connections belong to the pool, and serve any caller.
type bounded struct {
	base
	returned atomic.Int32 // virtual connections that database/sql has taken back, and keeps

	// Guarded by mu.
	idle        idleList
	expiryTimer *time.Timer
	nextExpiry  time.Time // zero unless expiryTimer is set to fire
}

func newBounded(connector driver.Connector, cfg Config) *bounded {
	if cfg.MaxIdle == 0 {
		cfg.MaxIdle = cfg.MaxOpen
	}
	p := new(bounded)
	p.init(p, connector, cfg, cfg.MaxOpen)
	return p
}

func (*bounded) VirtualOpened() {}

func (p *bounded) VirtualReturned(v *Virtual) {
	if !v.returned {
		v.returned = true
		p.returned.Add(1)
	}
}

func (p *bounded) VirtualReused(v *Virtual) {
	p.uncountReturned(v)
	p.countReuse(v)
}

func (p *bounded) VirtualClosed(v *Virtual) error {
	p.uncountReturned(v)
	if p.returned.Load() == 0 {
		p.sawReuse.Store(false) // database/sql may have been told to keep no connections from now on
	}
	return nil
}

func (p *bounded) uncountReturned(v *Virtual) {
	if v.returned {
		v.returned = false
		p.returned.Add(-1)
	}
}

func (p *bounded) Busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return 2*p.places >= p.limit
}

func (p *bounded) Stats() sql.DBStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.statsLocked(p.places, len(p.idle))
}

func (p *bounded) Close() error {
	p.mu.Lock()
	if p.expiryTimer != nil {
		p.expiryTimer.Stop()
	}
	idle := p.closeLocked()
	p.mu.Unlock()
	return p.destroy(idle...)
}

// The limit is fixed, and holds even while a driver hangs.
func (*bounded) SetOuterLimit(func() int)                 {}
func (*bounded) raiseLimitLocked()                        {}
func (*bounded) revokeIfHung(context.Context) *revocation { return nil }

// A connection is nobody's in particular. So a request dials only if none is idle, and none has to make room.
func (*bounded) awaitOwnLocked(context.Context, Caller) {}
func (*bounded) afterDial(*Conn, Caller)                {}
func (*bounded) afterUse(*Conn)                         {}
func (*bounded) takeSurplusLocked() *Conn               { return nil }

func (p *bounded) takeIdleLocked(Caller) *Conn {
	if len(p.idle) == 0 {
		return nil
	}
	return p.idle.remove(len(p.idle) - 1)
}

func (p *bounded) takeIdleWhereLocked(match func(*Conn) bool) []*Conn {
	return p.idle.removeWhere(match)
}

// trusts keeps a connection that may be dead from flights, and from the first call on a new virtual connection. That
// is what database/sql asks for on its last try, and it expects a dial.
func (*bounded) trusts(_ context.Context, l *Lease) bool {
	if !l.conn.inDoubt() {
		return true
	}
	return !l.shared && l.caller.virtual.reuses.Load() > 0
}

// keysToReset allows for a program that sets the tenant in the dial, and uses SetMaxIdleConns(0) to get a dial for each
// caller. Unless database/sql is seen to reuse connections, the reset has to read all the keys that the dial did.
func (p *bounded) keysToReset(c *Conn) ctxvalues.KeySet {
	if p.sawReuse.Load() {
		return 0
	}
	return c.dialKeys
}

func (p *bounded) put(c *Conn) {
	if !p.keep(c) {
		_ = p.destroy(c) // as in database/sql, nobody is there to be told
	}
}

// keep makes c idle and frees its place, unless a limit forbids that.
func (p *bounded) keep(c *Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.keepsIdleLocked():
		return false
	case p.outlived(c):
		p.stats.MaxLifetimeClosed++
		return false
	case p.queue.Len() == 0 && len(p.idle) >= p.cfg.MaxIdle:
		p.stats.MaxIdleClosed++
		return false
	}
	p.setExpiryLocked(c)
	p.idle = append(p.idle, c)
	p.freePlaceLocked()
	return true
}

func (p *bounded) outlived(c *Conn) bool {
	return p.cfg.MaxLifetime > 0 && time.Since(c.dialledAt) >= p.cfg.MaxLifetime
}

// setExpiryLocked sets the time at which c, now becoming idle, is to be closed.
func (p *bounded) setExpiryLocked(c *Conn) {
	lifetime, idleTime := p.cfg.MaxLifetime, p.cfg.MaxIdleTime
	if lifetime == 0 && idleTime == 0 {
		return
	}
	c.expires = time.Now().Add(idleTime)
	endOfLife := c.dialledAt.Add(lifetime)
	if lifetime > 0 && (idleTime == 0 || endOfLife.Before(c.expires)) {
		c.expires = endOfLife
	}
	p.scheduleExpiryLocked(c.expires)
}

// scheduleExpiryLocked makes closeExpired run no later than t.
func (p *bounded) scheduleExpiryLocked(t time.Time) {
	scheduled := !p.nextExpiry.IsZero() && !t.Before(p.nextExpiry)
	if p.closed || scheduled {
		return
	}
	p.nextExpiry = t
	if p.expiryTimer == nil {
		p.expiryTimer = time.AfterFunc(time.Until(t), p.closeExpired)
	} else {
		p.expiryTimer.Reset(time.Until(t))
	}
}

func (p *bounded) closeExpired() {
	p.mu.Lock()
	now := time.Now()
	expired := p.withdrawLocked(func(c *Conn) bool { return !now.Before(c.expires) })
	for _, c := range expired {
		if p.outlived(c) {
			p.stats.MaxLifetimeClosed++
		} else {
			p.stats.MaxIdleTimeClosed++
		}
	}
	p.nextExpiry = time.Time{}
	for _, c := range p.idle {
		p.scheduleExpiryLocked(c.expires)
	}
	p.mu.Unlock()
	_ = p.destroy(expired...) // as in database/sql, nobody is there to be told
}
