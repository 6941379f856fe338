package engine

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// A leader is an execution on its caller's goroutine, context and arguments. Others can still join it, and if the caller
// leaves or its driver panics they start again.
type leader[R any] struct {
	execution[R]
	values ctxvalues.Source // the driver may read them for as long as it has rows or a transaction open

	txHadRead bool // its transaction has locks and a history of its own, which may be what fails the read

	timeout *time.Timer // nil without Config.Timeout
	cancel  context.CancelFunc
}

// tryToLead returns a flight for the call to execute itself, or nil.
func (c *call[R]) tryToLead() *flight.Flight[execResult[R]] {
	if c.unjudged != nil {
		return nil // the question to the catalog may outlast the call
	}
	pace := paceOf(c.Text)
	if c.Tx != nil {
		// A flight of its own would cost each read a BEGIN, the setup and a COMMIT. And with a connection in hand, a
		// statement that is quicker than beginning again is not worth waiting for.
		if c.restarted && !c.waiter.HasConn {
			return nil
		}
		isQuick := 0 < pace.last() && pace.last() < c.Tx.onConn.took
		return c.flights.Lead(&c.key, &c.waiter, isQuick || c.wouldLosePlace())
	}
	// Config.Timeout has to return to a caller whose driver does not, and other processes may want the fleet's lease.
	if pace.credit() < enoughCredit || c.restarted || c.cfg.Flights.Timeout > 0 || c.fleet != nil && !c.local {
		return nil
	}
	return c.flights.Lead(&c.key, &c.waiter, false)
}

// wouldLosePlace reports whether waiting for a flight would send a transaction that has read to the back of a full
// pool's queue. Under overload each would then get half way, and none would commit.
func (c *call[R]) wouldLosePlace() bool {
	return c.Tx.server.hasRead() && c.flights.WouldLosePlace(&c.key, &c.waiter) && !c.backend.Spare()
}

// lead executes f. If nobody has joined and there is nothing to cache, it returns the driver's own rows. Otherwise it
// ends the flight and sets c.answer.
func (c *call[R]) lead(caller context.Context, f *flight.Flight[execResult[R]]) (rows R, ownRows bool) {
	l := &leader[R]{values: c.waiter.Values}
	l.init(c, &l.values)
	l.flight = f
	l.watch.Lend(&l.values)
	l.txHadRead = c.Tx != nil && c.Tx.server.hasRead()
	ctx := l.startTimeout(caller)

	returned := false
	defer func() {
		if !returned {
			c.leaderPanicked(l, recover())
		}
	}()
	var out *flight.Outcome[execResult[R]]
	if c.waiter.CacheFor > 0 || l.depends != nil || l.usesFleet() {
		out = l.run(ctx)
	} else {
		rows, out = l.executeUnlessJoined(ctx)
	}
	returned = true

	timedOut := l.timeout != nil && !l.timeout.Stop() // the timer has then ended the flight
	if out == nil && !timedOut {
		c.result.Outcome = OutcomeExecuted
		c.result.Execution = l.timeSinceConnected(c.listeners != nil)
		c.result.Waiters = 1
		return c.Query.AfterClose(rows, l.rowsClosed), true
	}
	if out == nil {
		out = &flight.Outcome[execResult[R]]{End: flight.Streamed, Value: execResult[R]{stream: rows}}
	}
	c.endLead(caller, l, out, timedOut)
	return rows, false
}

// endLead gives out to the callers that it is good for, and sets c.answer.
func (c *call[R]) endLead(caller context.Context, l *leader[R], out *flight.Outcome[execResult[R]], timedOut bool) {
	f, a := l.flight, &c.answer
	out.Value.led = true
	*a = flight.Answer[execResult[R]]{End: out.End, Outcome: out, Started: true}
	forOthers := false
	switch {
	case timedOut && out.End != flight.Complete:
		a.End = flight.TimedOut
		if out.End == flight.Streamed {
			c.backend.Discard(c.Query.AfterClose(out.Value.stream, func() {}))
		}
	case out.End == flight.Failed && ended(caller): // the error is this caller's alone
		a.End = flight.Left
	case out.End == flight.Failed && c.waiter.HasConn && outage.Is(out.Err): // another connection may well work
	case out.End == flight.Failed && l.txHadRead: // and so may another transaction
	default:
		forOthers = !out.Value.private
	}
	if forOthers {
		f.Finish(out)
	} else {
		f.FinishAlone(c.clock.Elapsed())
	}
	a.Waiters = max(f.Status().Waiters, 1)
	l.flight = nil // a driver may keep the context for as long as its connection is idle, and the flight has the rows
	if a.End == flight.Streamed {
		a.Taken = l.stopTimeout
	} else {
		l.stopTimeout()
	}
}

func (c *call[R]) leaderPanicked(l *leader[R], value any) {
	l.flight.FinishAlone(c.clock.Elapsed())
	l.stopTimeout()
	out := &flight.Outcome[execResult[R]]{End: flight.Failed, Err: c.cfg.Flights.Panicked(value, debug.Stack())}
	out.Value.led = true
	c.answer = flight.Answer[execResult[R]]{End: flight.Failed, Outcome: out, Started: true, Waiters: 1}
}

// executeUnlessJoined is execute, but returns the driver's rows and no outcome if nobody has joined by the time that
// they come.
func (l *leader[R]) executeUnlessJoined(ctx context.Context) (none R, out *flight.Outcome[execResult[R]]) {
	ctx, how := l.how(ctx)
	rows, noConn, err := l.query.Execute(ctx, how)
	switch {
	case err != nil:
		out = l.failed(err, noConn)
	case l.tx != nil && !l.tx.onConn.open: // it ran read-only, and has to run again if any of its rows is refused
		out = l.capture(ctx, rows)
	case l.flight.CloseIfNoWaiters():
		return rows, nil
	default:
		out = l.capture(ctx, rows)
	}
	l.doubtAfterLostConn(out)
	return none, out
}

// timeSinceConnected returns zero unless the time is wanted, since reading the clock is not free.
func (l *leader[R]) timeSinceConnected(wanted bool) time.Duration {
	if !wanted {
		return 0
	}
	return l.clock.Elapsed() - l.connected
}

// startTimeout returns ctx, ending after Config.Timeout unless l.timeout is stopped. stopTimeout must follow.
func (l *leader[R]) startTimeout(ctx context.Context) context.Context {
	timeout := l.cfg.Flights.Timeout
	if timeout == 0 {
		return ctx
	}
	f := l.flight
	ctx, l.cancel = context.WithCancel(ctx)
	l.timeout = time.AfterFunc(timeout, func() {
		f.Finish(&flight.Outcome[execResult[R]]{End: flight.TimedOut})
		l.cancel()
	})
	return ctx
}

func (l *leader[R]) stopTimeout() {
	if l.timeout != nil {
		l.timeout.Stop()
		l.cancel()
	}
}

// rowsClosed ends a flight that nobody joined. Some drivers do their work while the rows are read, so only now is
// it known whether the statement was quick.
func (l *leader[R]) rowsClosed() {
	l.stopTimeout() // lead has stopped the timer before it could fire, so nothing else has the flight
	now := l.clock.Elapsed()
	l.flight.FinishAndReuse(now)
	l.flight = nil
	notePace(l.text, now-l.connected, false)
}

// ended reports whether ctx has ended. A driver that reads the deadline can notice a moment before ctx does.
func ended(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}
