package connpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
)

// maxTries is how many connections database/sql tries for one call. The last is a new one.
const maxTries = 3

// Ready gives l a connection that is fit for use, as database/sql would: an idle one that has been reset with
// ctx, or else a new one. learn asks for the keys that the reset reads to be noted, as those of a dial always are.
func (l *Lease) Ready(ctx context.Context, learn bool) error {
	if l.surplus != nil {
		l.closeSoundConn(ctx)
	}
	for l.idle != nil {
		l.conn = l.takeConn()
		switch l.checkAndReset(ctx, learn) {
		case fit:
			return nil
		case unsuitable:
			l.closeSoundConn(ctx)
		case broken:
			if err := ctx.Err(); err != nil {
				l.closeConn()
				return err
			}
			l.Retry()
		}
	}
	if err := l.dial(ctx); err != nil {
		return err
	}
	if l.shared {
		return l.resetNew(ctx)
	}
	return nil
}

// Retry closes a connection that has failed, and reports whether a try is left. Ready must follow.
func (l *Lease) Retry() bool {
	l.closeConn()
	l.failures++
	if l.failures < maxTries-1 {
		l.pool.mu.Lock()
		l.idle = l.pool.policy.takeIdleLocked(l.caller)
		l.pool.mu.Unlock()
	}
	return l.failures < maxTries
}

// A fitness is what became of an attempt to reuse an idle connection.
type fitness uint8

const (
	fit        fitness = iota
	unsuitable         // it has not failed, so the dial that replaces it costs no try
	broken
)

func (l *Lease) checkAndReset(ctx context.Context, learn bool) fitness {
	p := l.pool
	if !p.policy.trusts(ctx, l) {
		return unsuitable
	}
	required := p.policy.keysToReset(l.conn)
	if l.conn.resetter == nil {
		if required != 0 {
			return unsuitable
		}
		return fit
	}
	if required == 0 && !learn {
		return l.reset(ctx)
	}
	learner := p.cfg.Keys.Learn(ctx)
	if l.reset(learner) == broken {
		return broken
	}
	if required != 0 && !learner.Read().Covers(required) {
		return unsuitable
	}
	return fit
}

// reset ignores an error other than driver.ErrBadConn, as database/sql does. A flight cannot: its rows would be
// those of the previous tenant, and go to many.
func (l *Lease) reset(ctx context.Context) fitness {
	err := l.conn.resetter.ResetSession(ctx)
	if err != nil && (l.shared || errors.Is(err, driver.ErrBadConn)) {
		return broken
	}
	return fit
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
		l.closeConn()
		return l.dial(ctx) // on the bare driver the call would have gone on without the reset
	}
	p.dialSuffices.Store(c.dialKeys.Covers(learner.Read()))
	return nil
}

// pingBriefly reports whether the connection answers in about the time that a dial would take. If no answer comes by
// then, l is left without the connection, which closes once the driver returns.
func (l *Lease) pingBriefly(ctx context.Context) bool {
	c := l.conn
	limit := max(maxDelay, c.dialTook)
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

// closeSoundConn closes a connection that the bare driver would have left open, so it does not wait long for that.
func (l *Lease) closeSoundConn(ctx context.Context) {
	c := l.takeConn()
	if c == nil {
		return
	}
	closed := inBackground(func() { _ = c.close() })
	// Even a call that has ended waits a moment, so that its place is not reused before a sound link has closed.
	if !waitFor(context.Background(), closed, maxDelay/20) {
		waitFor(ctx, closed, maxDelay)
	}
}

func (l *Lease) dial(ctx context.Context) error {
	p := l.pool
	learner := p.cfg.Keys.Learn(ctx)
	began := time.Now()
	inner, err := p.connector.Connect(learner)
	p.dialled.Store(true)
	if err != nil {
		return err
	}
	c := &Conn{Inner: inner, pool: p, dialKeys: learner.Read(), dialledAt: time.Now(), dialTook: time.Since(began)}
	c.Session = p.cfg.NewSession
	c.resetter, _ = inner.(driver.SessionResetter)
	c.validator, _ = inner.(driver.Validator)
	l.conn = c
	p.mu.Lock()
	p.open++
	p.mu.Unlock()
	p.policy.afterDial(c, l.caller)
	return nil
}
