package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

var (
	ErrOverloaded = errors.New("sqlcollapse: overloaded: too many callers or too long a wait for one query")
	ErrTimeout    = fmt.Errorf("sqlcollapse: shared query timed out: %w", context.DeadlineExceeded)
)

// takeAnswer reports whether c.answer ends the call.
func (c *call[R]) takeAnswer() bool {
	a := &c.answer
	c.notePace()
	if a.Outcome == nil || a.End == flight.Again {
		return a.End != flight.Again
	}
	if c.fits() {
		return true
	}
	if a.Taken != nil {
		a.Outcome.Discard()
		a.Taken()
	}
	return false
}

// notePace has the starter of a flight note how its statement's execution went.
func (c *call[R]) notePace() {
	switch a := &c.answer; {
	case a.End == flight.Left || a.Started && a.End != flight.Complete && a.End != flight.Again:
		forgetPace(c.Text)
	case a.Started && a.End == flight.Complete && !a.Outcome.Value.remote:
		notePace(c.Text, a.Outcome.Value.took, a.Waiters > 1)
	}
}

// deliver turns c.answer into the call's rows or error.
func (c *call[R]) deliver(ctx context.Context) (rows R, err error) {
	a := &c.answer
	switch a.End {
	case flight.Left:
		if a.Silent {
			c.backend.Doubt()
		}
		c.result.Outcome = OutcomeCanceled
		return rows, ctx.Err()
	case flight.Crowded:
		return c.aloneAfterAll(ctx, ReasonMaxWaiters)
	case flight.Late:
		return c.aloneAfterAll(ctx, ReasonMaxWait)
	}

	p := &a.Outcome.Value
	c.result.Execution = p.took
	c.result.Waiters = a.Waiters
	c.result.Remote = p.remote
	c.result.FleetDown = p.fleetDown
	c.result.Outcome = OutcomeShared
	if a.Started && !p.remote {
		c.result.Outcome = OutcomeExecuted
	}
	switch a.End {
	case flight.Complete:
		c.cacheForCaller(ctx, a.Outcome)
		rows = open(ctx, p.result)
		if c.listeners != nil {
			rows = c.watchForDivergence(rows)
		}
		return rows, nil
	case flight.Streamed:
		if a.Taken == nil {
			return c.aloneAfterAll(ctx, p.why)
		}
		c.result.Outcome = OutcomeExecuted
		c.result.Reason = p.why
		return c.Query.AfterClose(p.stream, a.Taken), nil
	case flight.TimedOut:
		return c.failed(ctx, ErrTimeout, false)
	}
	rows, err = c.failed(ctx, a.Outcome.Err, p.noConn)
	if err != nil && p.result != nil {
		return open(ctx, p.result), nil // the error follows the rows that came before it
	}
	return rows, err
}

// failed returns err, or a cached result in its place if the database is unavailable and the call accepts one.
func (c *call[R]) failed(ctx context.Context, err error, noConn bool) (rows R, _ error) {
	c.result.Err = err
	if err == ErrTimeout || err == ErrOverloaded || outage.Is(err) || noConn && outage.WhileConnecting(err) {
		if rows, ok := c.fallBack(ctx); ok {
			return rows, nil
		}
	}
	return rows, err
}
