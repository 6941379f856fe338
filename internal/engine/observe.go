package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// An observation is a call that could have been shared and runs alone. It lasts until its rows close.
type observation[R any] struct {
	*Engine[R]
	text     *sqltext.Text
	key      flight.Key
	values   ctxvalues.Source
	watch    ctxvalues.Watch
	start    clock.Instant // when it was sent
	began    time.Duration
	sent     time.Duration
	answered time.Duration
	event    Event
	audience *audience
}

// observe runs the call alone, and compares its rows with those of the calls that it could have shared with. That
// shows what a mark would save, and whether something decides the rows which is not in the key.
func (c *call[R]) observe(ctx context.Context) (rows R, err error) {
	if !c.findKey(ctx) {
		rows, err = c.alone(ctx)
		c.report(ctx, err)
		return rows, err
	}
	o := &observation[R]{
		Engine: c.Engine, text: c.Text.Kept(), key: c.key, values: c.values(ctx),
		start: c.clock.Tick(), began: c.began, audience: c.audience,
	}
	o.watch.Init(c.Keys, c.known)
	o.watch.Lend(&o.values)
	c.event.Outcome, c.event.Reason, c.event.Waiters = OutcomeBypassed, ReasonObserve, c.overlaps.start(c.key)
	if c.Tx != nil && !c.cfg.ShareInTx {
		c.event.Detail = string(CauseNotEnabled)
	} else if c.event.Shareable = c.event.Waiters > 1; c.event.Shareable {
		c.counters.shareable.Add(1)
	}

	open := false
	defer func() {
		if !open {
			o.overlaps.end(o.key, nil)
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
	o.answered = c.clock.Elapsed()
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
	o.sent, o.start = o.clock.Elapsed(), o.clock.Tick()
	return nil
}

// fewRows is how many rows PostgreSQL is taken to send at once, when it is done. The time that a caller spends on them
// is then its own. Other databases, and longer results, do work while the rows are read.
const fewRows = 64

func (o *observation[R]) closed(ctx context.Context, d Digest, ok bool) {
	now := o.clock.Elapsed()
	o.event.Execution, o.event.Duration = now-o.sent, now-o.began
	if o.cfg.Dialect == sqltext.Postgres && d.Rows <= fewRows {
		o.event.Execution = o.answered - o.sent
	}
	// If the driver read a value that is not in the key, sharing would have told the calls apart by it.
	if ok && (o.text.Marker.Global || !o.watch.Findings().Matter()) {
		o.compareRows(&read{key: shortKey(o.key), start: o.start, end: o.clock.Tick(), digest: d})
	} else {
		o.overlaps.end(o.key, nil)
	}
	if o.audience != nil {
		o.audience.send(ctx, &o.event)
	}
}

func (o *observation[R]) compareRows(r *read) {
	differs := o.overlaps.end(o.key, r)
	if o.compare(o.text, r) {
		o.event.Diverged = true
		o.divergence.tell(shortKey(o.text.Sum()))
	} else if differs {
		o.event.Inconclusive = true
		o.counters.inconclusive.Add(1)
	}
	if o.audience != nil {
		o.repeats.note(r, o.event.Execution, &o.event)
	}
}
