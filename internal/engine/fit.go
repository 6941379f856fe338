package engine

import (
	"context"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// maxMisfits is how many answers that are not for it a call waits for, before it runs alone. The context keys that
// make the difference are learnt each time, so that takes several only if reading one key leads to another.
const maxMisfits = 4

// maxLostConns is how many flights that lose their connection a call waits for, before it takes their error. The query
// itself may be what crashes the server.
const maxLostConns = 3

// fits checks what was not known when the call joined its flight.
func (c *call[R]) fits() bool {
	a, w := &c.answer, &c.waiter
	p := &a.Outcome.Value
	if !c.verdictAllows(a) || c.refusedHiddenWrite() {
		return false
	}
	if p.led && a.Started {
		return true // it ran in the call's own transaction, with its own values
	}
	if a.End == flight.Failed && c.Tx != nil && c.Tx.makeOrdinaryIfClosing() {
		return false // the flight may have been refused a connection that the transaction will get
	}
	wrongTags := p.remote && !cache.Covers(p.tags, c.tags) // the fleet has checked only the starter's
	if wrongTags || !p.findings.Fit(&w.Values) || a.End == flight.Failed && !c.ownsError() {
		c.misfits++
		return false
	}
	if c.Tx == nil || a.End != flight.Complete && a.Taken == nil {
		return true
	}
	if !c.Tx.accept(&p.server) {
		return false
	}
	c.Tx.server.readElsewhere = true
	return true
}

// misfitReason says why the call runs alone after maxMisfits.
func (c *call[R]) misfitReason() Reason {
	if c.answer.End == flight.Failed {
		return ReasonFailures
	}
	return ReasonScope
}

// ownsError reports whether the call would have had the flight's error if it had run the query itself.
func (c *call[R]) ownsError() bool {
	a, w := &c.answer, &c.waiter
	p := &a.Outcome.Value
	switch {
	case a.Started:
		return true
	case c.Tx == nil && refusedAsWrite(a.Outcome.Err):
		return false // the flight may have run in a read-only transaction
	case outage.MayBeOldStatement(a.Outcome.Err):
		return false // on the bare driver that fails one call on each connection
	case c.Text.Marker.Global && (p.starter == identity{} || p.starter != c.identity(&w.Values)):
		return false // the rows are the same for everyone, but a hook's refusal or a timeout is not
	}
	// On the bare driver a connection that dies fails one call.
	return p.noConn || !outage.LostConn(a.Outcome.Err) || c.misfits >= maxLostConns-1
}

// refusedHiddenWrite reports whether the server has refused to run a transaction's read in a read-only one. The
// transaction is then an ordinary one, and runs the read itself.
func (c *call[R]) refusedHiddenWrite() bool {
	a := &c.answer
	if c.Tx == nil || c.Tx.onConn.open || a.End != flight.Failed || !refusedAsWrite(a.Outcome.Err) {
		return false
	}
	c.hiddenWrites.add(c.Text.Sum(), c.clock)
	c.Tx.MakeOrdinary(CauseWrites)
	return true
}

// staleInsteadOfRetry answers from the cache after another caller's flight has found the database unavailable, if
// StaleIfError allows that. Trying again would keep the caller waiting through an outage.
func (c *call[R]) staleInsteadOfRetry(ctx context.Context) (rows R, ok bool) {
	a := &c.answer
	if a.End != flight.Failed || !outage.Is(a.Outcome.Err) {
		return rows, false
	}
	rows, ok = c.fallBack(ctx)
	if ok {
		c.result.Err = a.Outcome.Err
	}
	return rows, ok
}
