package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// An observation is a call that could have been shared and runs alone. It lasts until its rows close.
type observation[R any] struct {
	*Engine[R]
	text      *sqltext.Text
	key       flight.Key
	values    ctxvalues.Source
	watch     ctxvalues.Watch
	sentAt    clock.Instant
	began     time.Duration
	sent      time.Duration
	answered  time.Duration
	noAge     bool // an age would not apply to the call
	report    Report
	listeners *listeners
}

// observe runs the call alone, and compares its rows with those of the calls that it could have shared with. That
// shows what a mark would save, and whether something decides the rows which is not in the key.
func (c *call[R]) observe(ctx context.Context) (rows R, err error) {
	if !c.findKey(ctx) {
		rows, err = c.alone(ctx)
		c.report(ctx, err)
		return rows, err
	}
	o := c.newObservation(ctx)
	open := false
	defer func() {
		if !open {
			o.overlaps.End(o.key, nil)
		}
	}()
	session, begin, statement := o.watch.Contexts(ctx)
	rows, _, err = c.Query.Execute(statement, Execution{Session: session, Begin: begin, Progress: o})
	if err != nil {
		if c.Tx != nil {
			c.Tx.Fail()
		}
		c.report(ctx, err)
		return rows, err
	}
	open = true
	o.answered = c.clock.Elapsed()
	c.counters.count(&c.result)
	if o.listeners != nil {
		o.report = c.newReport(nil)
		o.report.Text = o.text
	}
	return c.backend.Digesting(rows, func(d observe.Digest, ok bool) { o.closed(ctx, d, ok) }), nil
}

func (c *call[R]) newObservation(ctx context.Context) *observation[R] {
	o := &observation[R]{
		Engine:    c.Engine,
		text:      c.Text.Owned(),
		key:       c.key,
		values:    c.values(ctx),
		sentAt:    c.clock.Tick(),
		began:     c.began,
		noAge:     c.refusesAge(),
		listeners: c.listeners,
	}
	o.watch.Init(c.Keys, c.known)
	o.watch.Lend(&o.values)
	c.ranAlone(ReasonObserve)
	c.result.Waiters = c.overlaps.Start(c.key)
	if c.Tx != nil && !c.cfg.ShareInTx {
		c.result.Detail = string(CauseNotEnabled)
	} else if c.result.Waiters > 1 {
		c.result.Shareable = true
		c.counters.Shareable.Add(1)
	}
	return o
}

// refusesAge reports whether the call names an option that wins over any age which is added to its comment.
func (c *call[R]) refusesAge() bool {
	named := c.Mark.fresh.with(&c.Text.Marker, &Freshness{})
	return named.level > relaxed || named.given[MaxAge] && named.windows[MaxAge] == 0
}

// Connecting implements [Progress].
func (o *observation[R]) Connecting(bool) {}

// Sending implements [Progress].
func (o *observation[R]) Sending() error {
	o.sent = o.clock.Elapsed()
	o.sentAt = o.clock.Tick()
	return nil
}

// fewRows is how many rows PostgreSQL is taken to send at once, when it is done. The time that a caller spends on them
// is then its own. Other databases, and longer results, do work while the rows are read.
const fewRows = 64

func (o *observation[R]) closed(ctx context.Context, d observe.Digest, ok bool) {
	now := o.clock.Elapsed()
	o.report.Duration = now - o.began
	o.report.Execution = now - o.sent
	if o.cfg.Dialect == sqltext.Postgres && d.Rows <= fewRows {
		o.report.Execution = o.answered - o.sent
	}
	// If the driver read a value that is not in the key, sharing would have told the calls apart by it.
	if ok && (o.text.Marker.Global || !o.watch.Findings().ChangesKey()) {
		o.compareRows(d)
	} else {
		o.overlaps.End(o.key, nil)
	}
	if o.listeners != nil {
		o.listeners.tell(ctx, &o.report)
	}
}

func (o *observation[R]) compareRows(d observe.Digest) {
	r := observe.NewRead(o.key, o.sentAt, o.clock.Tick())
	r.Digest = d
	differs := o.overlaps.End(o.key, &r)
	if o.diverges(o.text, &r) {
		o.report.Diverged = true
		o.divergence.Tell(o.text.Sum())
	} else if differs {
		o.report.Inconclusive = true
		o.counters.Inconclusive.Add(1)
	}
	if o.listeners != nil {
		o.report.Prediction = o.repeats.Predict(&r, o.report.Execution)
		if o.noAge {
			clear(o.report.Repeated[1:])
		}
	}
}

// diverges judges a read of t, and counts and warns if the rows of t seem to go by who asks.
func (e *Engine[R]) diverges(t *sqltext.Text, r *observe.Read) bool {
	if !e.divergence.Judge(t.Sum(), r, e.Writes.lastActive()) {
		return false
	}
	e.counters.Diverged.Add(1)
	const message = "identical calls keep getting different rows, so sharing can give a caller another's"
	if e.Warnings.firstAbout(t, message) {
		e.Warnings.Warn(message, "statement", t.Redacted(),
			"fix", "put what decides its rows in the scope, with WithScope or Config.Scope, or add the comment /* sqlcollapse off */")
	}
	return true
}

// watchForDivergence compares the rows of a shared execution with those of the key's earlier ones, as its starter reads
// them. Each was made for another starter, so a missing scope shows without any further execution. The report is sent
// before the rows are read, so the statement's next one has the finding.
func (c *call[R]) watchForDivergence(rows R) R {
	out := c.answer.Outcome
	quiet := c.answer.Waiters == 1 && paceOf(c.Text).credit() == maxCredit // nobody has lately had another's rows
	if c.result.Outcome != OutcomeExecuted || quiet || out.Value.findings.ChangesKey() {
		return rows
	}
	e, text := c.Engine, c.Text.Owned()
	r := observe.NewRead(c.key, out.SentAt, c.clock.Tick())
	c.result.Diverged = e.divergence.Tell(text.Sum())
	return e.backend.Digesting(rows, func(d observe.Digest, ok bool) {
		if ok {
			r.Digest = d
			e.diverges(text, &r)
		}
	})
}
