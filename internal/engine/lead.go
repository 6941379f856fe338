package engine

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// tryToLead returns a flight for the call to execute itself, or nil.
func (c *call[R]) tryToLead(w *flight.Waiter) *flight.Flight[product[R]] {
	if c.unjudged != nil {
		return nil // the question may outlast the call
	}
	pace := paceOf(c.Text)
	if c.Tx != nil {
		// A flight of its own would cost each read a BEGIN, the setup and a COMMIT. And with a connection in hand, a
		// statement that is quicker than beginning again is not worth waiting for.
		if c.restarted && !c.Tx.conn.Connected() {
			return nil
		}
		return c.flights.Lead(c.key, w, 0 < pace.last() && pace.last() < c.Tx.onConn.took)
	}
	// Config.Timeout has to return to a caller whose driver does not, and other processes may want the fleet's lease.
	if pace.credit() < enoughCredit || c.restarted || c.cfg.Flights.Timeout > 0 || c.fleet != nil && !c.local {
		return nil
	}
	return c.flights.Lead(c.key, w, false)
}

// lead executes f on the caller's goroutine, context and arguments. Others can still join it, and if the caller leaves
// or its driver panics they start again. With no follower and nothing to keep, the answer is the driver's own rows.
func (c *call[R]) lead(caller context.Context, f *flight.Flight[product[R]], w *flight.Waiter) (a flight.Answer[product[R]]) {
	x := c.newExecution(&w.Values)
	x.flight = f
	x.watch.Lend(&w.Values)
	out := &x.outcome
	a.Outcome, a.Started, a.Waiters = out, true, 1
	oldConn := c.Tx != nil && c.Tx.conn.Connected()
	ctx := x.limit(caller)

	returned := false
	defer func() {
		if !returned {
			forgetPace(x.text)
			f.Land(flight.Outcome[product[R]]{End: flight.Void})
			a.End, out.Err = flight.Failed, x.cfg.Flights.Panicked(recover(), debug.Stack())
		}
		if a.Taken == nil {
			x.unlimit()
		}
	}()
	ownRows := false
	if w.KeepFor > 0 || x.usesFleet() {
		*out = x.run(ctx)
	} else {
		*out, ownRows = x.executeUnlessJoined(ctx)
	}
	returned = true

	switch a.End = out.End; {
	case x.timeout != nil && !x.timeout.Stop() && out.End != flight.Complete: // the timer has landed the flight
		if a.End = flight.TimedOut; out.End == flight.Streamed {
			x.backend.Discard(c.Query.AfterClose(out.Value.stream, func() {}))
		}
		if ownRows {
			f.Finish()
		}
	case ownRows: // the flight ends when they close
		a.Taken = x.rowsClosed
		return a
	case out.End == flight.Failed && ended(caller): // the error is this caller's alone
		a.End = flight.Left
		f.Land(flight.Outcome[product[R]]{End: flight.Void})
	case out.End == flight.Failed && oldConn && outage.Is(out.Err):
		f.Land(flight.Outcome[product[R]]{End: flight.Void}) // another connection may well work
	case out.Value.private:
		f.Land(flight.Outcome[product[R]]{End: flight.Void})
	default:
		if f.Land(*out); a.End == flight.Streamed {
			a.Taken = x.unlimit
		}
	}
	a.Waiters = max(f.Waiters(), 1)
	c.noteAnswer(&a)
	return a
}

// executeUnlessJoined is execute, but leaves the rows to the leader if nobody has joined by the time that they come.
func (x *execution[R]) executeUnlessJoined(ctx context.Context) (out flight.Outcome[product[R]], ownRows bool) {
	ctx, how := x.how(ctx)
	rows, noConn, err := x.query.Execute(ctx, how)
	switch {
	case err != nil:
		return x.failed(err, noConn), false
	case x.tx != nil && !x.tx.onConn.open: // it ran read-only, and has to run again if any of its rows is refused
		return x.capture(ctx, rows), false
	case !x.flight.Unjoined():
		return x.capture(ctx, rows), false
	}
	out.End, out.Value.stream, out.Value.took = flight.Streamed, rows, x.clock.Elapsed()-x.connected
	return out, true
}

// limit returns ctx, ending after Config.Timeout unless x.timeout is stopped. unlimit must follow.
func (x *execution[R]) limit(ctx context.Context) context.Context {
	if timeout := x.cfg.Flights.Timeout; timeout > 0 {
		ctx, x.cancel = context.WithCancel(ctx)
		x.timeout = time.AfterFunc(timeout, func() {
			x.flight.Land(flight.Outcome[product[R]]{End: flight.TimedOut})
			x.cancel()
		})
	}
	return ctx
}

func (x *execution[R]) unlimit() {
	if x.timeout != nil {
		x.timeout.Stop()
		x.cancel()
	}
}

// rowsClosed ends a flight that nobody joined. Some drivers do their work while the rows are read, so only now is
// it known whether the statement was quick.
func (x *execution[R]) rowsClosed() {
	x.unlimit()
	notePace(x.text, x.flight.Finish()-x.connected, false)
}

// ended reports whether ctx has ended. A driver that reads the deadline can notice a moment before ctx does.
func ended(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}
