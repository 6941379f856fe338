package engine

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// tryToLead returns a flight for the call to execute itself, or nil. Config.Timeout has to return to a caller whose
// driver does not, and the fleet's lease may be wanted by other processes, so both need a goroutine.
func (c *call[R]) tryToLead(w *flight.Waiter) *flight.Flight[product[R]] {
	if paceOf(c.Text).credit() < enoughCredit || c.cfg.Flights.Timeout > 0 || c.cfg.Fleet != nil && !c.local {
		return nil
	}
	return c.flights.Lead(c.key, w)
}

// lead executes f on the caller's goroutine, context and arguments. Others can still join it, and if the caller leaves
// or its driver panics they start again. With no follower and nothing to keep, the answer is the driver's own rows.
func (c *call[R]) lead(ctx context.Context, f *flight.Flight[product[R]], w *flight.Waiter) (a flight.Answer[product[R]]) {
	x := c.newExecution(c.Query)
	x.flight = f
	x.watch.Lend(&w.Values)
	out := new(flight.Outcome[product[R]])
	a.Outcome, a.Started, a.Waiters = out, true, 1

	returned := false
	defer func() {
		if !returned {
			forgetPace(x.text)
			f.Land(flight.Outcome[product[R]]{End: flight.Void})
			a.End, out.Err = flight.Failed, x.cfg.Flights.Panicked(recover(), debug.Stack())
		}
	}()
	watched, how := x.how(ctx)
	rows, noConn, err := x.query.Execute(watched, how)
	switch {
	case err != nil:
		*out = x.failed(err, noConn)
	case w.KeepFor == 0 && f.Unjoined():
		returned = true
		out.Value.stream, out.Value.took = rows, x.clock.Elapsed()-x.connected
		a.End, a.Taken = flight.Streamed, x.rowsClosed
		return a
	default:
		*out = x.capture(watched, rows)
		x.keepOutcome(out)
	}
	returned = true

	if a.End = out.End; out.End == flight.Failed && ended(ctx) {
		a.End = flight.Left
		f.Land(flight.Outcome[product[R]]{End: flight.Void}) // the error is this caller's alone
	} else {
		f.Land(*out)
	}
	if a.End == flight.Streamed {
		a.Taken = func() {}
	}
	a.Waiters = max(f.Waiters(), 1)
	c.noteAnswer(&a)
	return a
}

// rowsClosed ends a flight that nobody joined. Some drivers do their work while the rows are read, so only now is
// it known whether the statement was quick.
func (x *execution[R]) rowsClosed() {
	x.flight.Land(flight.Outcome[product[R]]{End: flight.Void})
	notePace(x.text, x.clock.Elapsed()-x.connected, false)
}

// ended reports whether ctx has ended. A driver that reads the deadline can notice a moment before ctx does.
func ended(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}
