package engine

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A product is what an execution gives its waiters.
type product[R any] struct {
	result   Result[R]          // unless the execution failed before its first row, or gave a stream
	stream   R                  // with flight.Streamed
	why      Reason             // the rows are a stream
	findings ctxvalues.Findings // context values that each waiter has yet to be checked for
	tags     []cache.Name       // of the starter, for a remote result

	arrived time.Duration // on the clock
	keptFor time.Duration // under the flight's key
	took    time.Duration

	server  serverAnswer // given in the transaction that it ran in
	starter identity     // whose error it is; set only for a global statement

	private bool // the rows are for the leader alone, whose transaction cannot share them

	noConn, remote, fleetDown bool
}

// An execution is the work of one flight.
type execution[R any] struct {
	*Engine[R]
	query  Sender[R]
	tx     *Tx // that query runs in, or nil
	text   *sqltext.Text
	args   Args
	tags   []cache.Name
	names  []cache.Name // all that its result can be forgotten by
	scope  scope
	key    flight.Key
	party  string
	local  bool // it must not go through the fleet
	watch  ctxvalues.Watch
	flight *flight.Flight[product[R]]

	unjudged *sqltext.Text // see call

	// Only with a fleet.
	session string
	origin  origin

	// Only for a global statement.
	starter identity
	lenders atomic.Int32 // how many callers' context values the driver may have seen

	// Only for a refresh.
	noWait     bool
	hooksDone  chan struct{}
	hooksEnded bool
	sameTenant func() bool

	// Only for a leader.
	outcome flight.Outcome[product[R]]
	timeout *time.Timer
	cancel  context.CancelFunc

	handOver  *time.Timer // gives up the fleet's lease if no connection comes
	connected time.Duration
	sentAt    clock.Instant
}

// newExecution returns an execution that must end before the call returns.
func (c *call[R]) newExecution(values *ctxvalues.Source) *execution[R] {
	x := &execution[R]{Engine: c.Engine, query: c.Query, text: c.Text, args: c.Args, tags: c.tags, scope: c.scope, key: c.key, local: c.local}
	x.party = c.party
	x.tx = c.Tx
	if c.Text.Marker.Global {
		x.starter = c.identity(values)
	}
	if c.fleet != nil && c.Text.Marker.Global {
		x.session = globalSession
	} else if c.fleet != nil {
		x.session, _ = c.SessionID(values.Session)
	}
	x.watch.Init(c.Keys, c.known)
	return x
}

// detach returns an execution that shares no memory with the caller, who may reuse any of it on returning.
func (c *call[R]) detach(values *ctxvalues.Source) *execution[R] {
	x := c.newExecution(values)
	x.text, x.args, x.scope.tenant = c.Text.Kept(), argkey.Copy(c.Args), strings.Clone(c.scope.tenant)
	x.query, x.tx = c.Query.Detach(x.args)
	if c.unjudged != nil {
		x.unjudged = c.unjudged.Kept()
	}
	return x
}

// noteNames must come before the query is sent, since the driver converts the arguments in place.
func (x *execution[R]) noteNames() { x.names = namesOf(x.text, &x.scope, x.args, x.tags) }

// Lend implements [flight.Work].
func (x *execution[R]) Lend(values *ctxvalues.Source) {
	if values != nil {
		x.lenders.Add(1)
	}
	x.watch.Lend(values)
}

// Run implements [flight.Work].
func (x *execution[R]) Run(ctx context.Context, f *flight.Flight[product[R]]) flight.Outcome[product[R]] {
	x.flight = f
	return x.run(ctx)
}

func (x *execution[R]) run(ctx context.Context) (out flight.Outcome[product[R]]) {
	x.noteNames()
	release := x.holdNames()
	defer release()
	if x.unjudged != nil {
		if out, ok := x.awaitVerdict(ctx); !ok {
			return out
		}
	}
	if x.superseded() {
		return flight.Outcome[product[R]]{End: flight.Void}
	}
	if x.usesFleet() {
		out = x.throughFleet(ctx)
	} else {
		out = x.execute(ctx)
	}
	x.keepOutcome(&out)
	if out.End == flight.Failed && outage.LostConn(out.Err) {
		x.backend.Doubt() // whatever ended this connection may have ended the idle ones too
	}
	return out
}

// superseded reports whether an earlier flight, which landed after the starter had looked, has left something
// behind that makes this one needless.
func (x *execution[R]) superseded() bool {
	if x.oversize.has(&x.key, x.clock) {
		return true
	}
	need, _ := x.flight.Need()
	return need.MaxAge > 0 && !x.noWait && x.isCached(&need)
}

// execute sends the query and stores its rows.
func (x *execution[R]) execute(ctx context.Context) flight.Outcome[product[R]] {
	ctx, how := x.how(ctx)
	rows, noConn, err := x.query.Execute(ctx, how)
	if err != nil {
		return x.failed(err, noConn)
	}
	return x.capture(ctx, rows)
}

// how returns the context and the settings to give the front end.
func (x *execution[R]) how(ctx context.Context) (context.Context, Execution) {
	session, begin, statement := x.watch.Contexts(ctx)
	return statement, Execution{Session: session, Begin: begin, Shared: true, NoWait: x.noWait, Progress: x, Party: x}
}

// Party implements [Party].
func (x *execution[R]) Party() (string, bool) {
	return x.party, x.text.Marker.Global || !x.watch.Findings().Matter()
}

// Connecting implements [Progress].
func (x *execution[R]) Connecting(idle bool) {
	if x.handOver != nil {
		x.handOver.Reset(maxDialWait)
	}
	x.connected = x.clock.Elapsed()
	x.flight.Connecting(idle)
}

// Sending implements [Progress].
func (x *execution[R]) Sending() error {
	if x.handOver != nil {
		x.handOver.Stop()
	}
	if !x.text.Marker.Global {
		if !x.watch.SessionSound() {
			return ErrWrongSession
		}
		// Later calls have the new values in their key, and could not find this flight.
		if found := x.watch.Findings(); found.Matter() && found.Listed() {
			return ErrAgain
		}
	}
	x.endHookWait()
	if x.tx != nil {
		x.tx.server.sending()
	}
	if x.sentAt == 0 {
		x.counters.executions.Add(1)
	}
	x.sentAt = x.flight.Sending()
	return nil
}

func (x *execution[R]) endHookWait() {
	if x.hooksDone != nil && !x.hooksEnded {
		x.hooksEnded = true
		close(x.hooksDone)
	}
}

// failed returns a Void outcome, so that the waiters ask again, if err is none of theirs.
func (x *execution[R]) failed(err error, noConn bool) (out flight.Outcome[product[R]]) {
	if err != ErrAgain && err != ErrWrongSession && x.finish(&out.Value, true) {
		out.End, out.Err, out.Value.noConn = flight.Failed, err, noConn
	}
	return out
}

func (x *execution[R]) capture(ctx context.Context, rows R) (out flight.Outcome[product[R]]) {
	p := &out.Value
	if x.tx != nil {
		p.server = x.tx.server.answer // a detached transaction ends with the capture, and forgets it
	}
	p.result, p.stream, p.why = x.query.Capture(ctx, rows)
	sound := x.finish(p, p.result != nil && p.result.Err() != nil)
	if p.result == nil {
		stream := p.stream
		out.End, out.Discard = flight.Streamed, func() { x.backend.Discard(stream) }
		if !sound {
			out.End = flight.Void
			out.Discard()
			out.Discard = nil
		} else if p.why != ReasonBufferFull {
			x.oversize.add(x.key, x.clock)
		}
		return out
	}
	p.result.Release() // each reader counts itself
	if out.Err, out.SentAt = p.result.Err(), x.sentAt; !sound {
		out.End = flight.Void
	} else if out.End = flight.Complete; out.Err != nil {
		out.End = flight.Failed
	}
	if out.End == flight.Complete && x.tx != nil && x.tx.HeldBack() && x.tx.onConn.open {
		p.private = !x.tx.checkOwnConn(ctx, false)
		p.server = x.tx.server.answer
	}
	return out
}

// finish completes p once the driver has returned. It reports false if the driver saw values of no real call, so
// that neither its rows nor its error are anybody's.
func (x *execution[R]) finish(p *product[R], failed bool) (sound bool) {
	if p.arrived = x.clock.Elapsed(); x.connected > 0 || x.sentAt > 0 {
		p.took = p.arrived - x.connected
	}
	if x.text.Marker.Global {
		if failed && x.lenders.Load() <= 1 && !x.watch.Blind() {
			p.starter = x.starter
			p.findings = x.watch.Findings()
		}
		return true
	}
	p.findings = x.watch.Findings()
	return !x.watch.Blind() && (x.sameTenant == nil || x.sameTenant())
}

// keepOutcome stores a complete result before the flight lands, so that no call falls between the two.
func (x *execution[R]) keepOutcome(out *flight.Outcome[product[R]]) {
	if out.End != flight.Complete || out.Value.private || out.Value.findings.Matter() || x.names == nil {
		return
	}
	if need, running := x.flight.Need(); running && need.KeepFor > 0 {
		out.Value.keptFor = need.KeepFor
		x.keep(x.key, x.names, out, need.KeepFor)
	}
}
