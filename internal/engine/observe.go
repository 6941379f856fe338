package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// An observation is a call that could have been shared and runs alone. It lasts until its rows close.
type observation[R any] struct {
	*Engine[R]
	key      flight.Key
	values   ctxvalues.Source
	watch    ctxvalues.Watch
	global   bool
	start    clock.Instant
	began    time.Duration
	sent     time.Duration
	event    Event
	audience *audience
}

// observe runs the call alone, and compares its rows with those of the calls that it would have shared with. Rows
// that differ show that something decides them which is not in the key.
func (c *call[R]) observe(ctx context.Context) (rows R, err error) {
	if !c.findKey(ctx) {
		rows, err = c.alone(ctx)
		c.report(ctx, err)
		return rows, err
	}
	o := &observation[R]{
		Engine: c.Engine, key: c.key, values: c.values(ctx), global: c.Text.Marker.Global,
		start: c.clock.Tick(), began: c.began, audience: c.audience,
	}
	o.watch.Init(c.Keys, c.known)
	o.watch.Lend(&o.values)
	c.event.Outcome, c.event.Reason, c.event.Waiters = OutcomeBypassed, ReasonObserve, c.overlaps.start(c.key)
	if c.event.Shareable = c.event.Waiters > 1; c.event.Shareable {
		c.counters.shareable.Add(1)
	}

	open := false
	defer func() {
		if !open {
			o.overlaps.end(o.key, nil, 0)
		}
	}()
	session, begin, statement := o.watch.Contexts(ctx)
	if rows, _, err = c.Query.Execute(statement, Execution{Session: session, Begin: begin, Progress: o}); err != nil {
		if c.Tx != nil {
			c.Tx.Fail()
		}
		c.report(ctx, err)
		return rows, err
	}
	c.counters.count(&c.event)
	if o.audience != nil {
		c.finishEvent(nil)
	}
	o.event, open = c.event, true
	return c.backend.Digesting(rows, func(d Digest, ok bool) { o.closed(ctx, d, ok) }), nil
}

// Connecting and Sending implement [Progress].
func (o *observation[R]) Connecting(bool) {}

func (o *observation[R]) Sending() error {
	o.sent = o.clock.Elapsed()
	return nil
}

func (o *observation[R]) closed(ctx context.Context, d Digest, ok bool) {
	var r *read
	// If the driver read a value that is not in the key, sharing would have told the calls apart by it.
	if ok && (o.global || !o.watch.Findings().Matter()) {
		r = &read{start: o.start, end: o.clock.Tick(), digest: d}
	}
	switch differs, written := o.overlaps.end(o.key, r, o.Writes.lastActive()); {
	case differs && written:
		o.event.Inconclusive = true
		o.counters.inconclusive.Add(1)
	case differs:
		o.event.Diverged = true
		o.counters.diverged.Add(1)
	}
	if o.audience != nil {
		now := o.clock.Elapsed()
		o.event.Execution, o.event.Duration = now-o.sent, now-o.began
		o.audience.send(ctx, &o.event)
	}
}
