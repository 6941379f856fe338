package engine

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// An execResult is what an execution gives its waiters.
type execResult[R any] struct {
	result   Result[R]          // unless the execution failed before its first row, or gave a stream
	stream   R                  // with flight.Streamed
	why      Reason             // the rows are a stream
	findings ctxvalues.Findings // context values that each waiter has yet to be checked for
	tags     []cache.Name       // of the starter, for a remote result

	arrived   time.Duration // on the clock
	cachedFor time.Duration // under the flight's key
	took      time.Duration

	server  serverAnswer // given in the transaction that it ran in
	starter identity     // whose error it is; set only for a global statement

	led     bool // a leader has executed it
	private bool // the rows are for the leader alone, whose transaction cannot share them

	noConn, remote, fleetDown bool
}

// An execution is the work of one flight.
type execution[R any] struct {
	*Engine[R]
	query    Sender[R]
	tx       *Tx // that query runs in, or nil
	text     *sqltext.Text
	args     Args
	tags     []cache.Name
	names    []cache.Name        // all that its result can be forgotten by
	depends  *match.Dependencies // nil unless the change stream is to vouch for the result
	scope    scope
	key      flight.Key
	groupKey string
	local    bool // it must not go through the fleet
	watch    ctxvalues.Watch
	flight   *flight.Flight[execResult[R]]

	contextTags int // how many of its tags are from a context

	// See call.
	unjudged    *sqltext.Text
	verdictWait time.Duration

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

	handOver  *time.Timer // gives up the fleet's lease if no connection comes
	connected time.Duration
	sentAt    clock.Instant
}

// init readies x to send the call's query. Unless x is then detached, it must do so before the call returns.
func (x *execution[R]) init(c *call[R], values *ctxvalues.Source) {
	x.Engine = c.Engine
	x.query = c.Query
	x.text = c.Text
	x.args = c.Args
	x.tags = slices.Clone(c.tags)
	x.contextTags = contextTags(c.Mark.labels, c.Tx)
	x.scope = c.scope
	x.key = c.key
	x.local = c.local
	x.groupKey = c.groupKey
	x.tx = c.Tx
	x.depends = c.findDependencies(values.Statement)
	if c.Text.Marker.Global {
		x.starter = c.identity(values)
		x.groupKey = x.starter.caller // another caller's hooks could make it fail
	}
	if c.fleet != nil && c.Text.Marker.Global {
		x.session = globalSession
	} else if c.fleet != nil {
		x.session, _ = c.SessionID(values.Session)
	}
	x.watch.Init(c.Keys, c.known)
}

// detach returns an execution that shares no memory with the caller, who may reuse any of it on returning.
func (c *call[R]) detach(values *ctxvalues.Source) *execution[R] {
	x := new(execution[R])
	x.init(c, values)
	x.text = c.Text.Owned()
	x.args = argkey.Copy(c.Args)
	x.scope.tenant = strings.Clone(c.scope.tenant)
	x.query, x.tx = c.Query.Detach(x.args)
	if c.unjudged != nil {
		x.unjudged = c.unjudged.Owned()
		x.verdictWait = c.verdictWait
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
func (x *execution[R]) Run(ctx context.Context, f *flight.Flight[execResult[R]]) *flight.Outcome[execResult[R]] {
	x.flight = f
	defer func() { x.flight = nil }() // a driver may keep ctx for as long as its connection is idle, and f has the rows
	if x.tx != nil && !x.noWait {
		x.tx.began = f.Status().TxBegan
	}
	return x.run(ctx)
}

func (x *execution[R]) run(ctx context.Context) (out *flight.Outcome[execResult[R]]) {
	x.noteNames()
	release := x.holdNames()
	defer release()
	if x.unjudged != nil {
		if out, ok := x.awaitVerdict(ctx); !ok {
			return out
		}
	}
	if x.superseded() {
		return x.again()
	}
	if x.usesFleet() {
		out = x.throughFleet(ctx)
	} else {
		out = x.execute(ctx)
	}
	x.cacheOutcome(out)
	x.doubtAfterLostConn(out)
	return out
}

// doubtAfterLostConn has the next flight dial, since whatever has ended one connection may have ended the idle ones too.
func (x *execution[R]) doubtAfterLostConn(out *flight.Outcome[execResult[R]]) {
	if out.End == flight.Failed && outage.LostConn(out.Err) {
		x.backend.Doubt()
	}
}

// superseded reports whether an earlier flight, which ended after the starter had looked, has left something
// behind that makes this one needless.
func (x *execution[R]) superseded() bool {
	if x.oversize.has(&x.key, x.clock) {
		return true
	}
	need := x.flight.Status().Need
	return need.MaxAge > 0 && !x.noWait && x.isCached(&need)
}

// execute sends the query and stores its rows.
func (x *execution[R]) execute(ctx context.Context) *flight.Outcome[execResult[R]] {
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
	return statement, Execution{Session: session, Begin: begin, Shared: true, NoWait: x.noWait, Progress: x, Group: x}
}

// GroupKey implements [Group].
func (x *execution[R]) GroupKey() (string, bool) {
	if x.text.Marker.Global && (x.starter == identity{} || x.lenders.Load() > 1) {
		return "", false
	}
	return x.groupKey, !x.watch.Findings().ChangesKey()
}

// Connecting implements [Progress].
func (x *execution[R]) Connecting(idle bool) {
	if x.handOver != nil {
		x.handOver.Reset(maxDialWait)
	}
	x.connected = x.clock.Elapsed()
	x.flight.Connecting(x.connected, idle)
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
		if found := x.watch.Findings(); found.ChangesKey() && found.Listed() {
			return ErrAgain
		}
	}
	x.endHookWait()
	if x.tx != nil {
		x.tx.server.sending()
	}
	if x.sentAt == 0 {
		x.counters.Executions.Add(1)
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

// failed returns the outcome for an error. If that is none of the waiters' own, they start again.
func (x *execution[R]) failed(err error, noConn bool) *flight.Outcome[execResult[R]] {
	out := x.again()
	if err != ErrAgain && err != ErrWrongSession && x.finish(&out.Value, true) {
		out.End = flight.Failed
		out.Err = err
		out.Value.noConn = noConn
	}
	return out
}

// again returns an outcome after which the waiters start again.
func (*execution[R]) again() *flight.Outcome[execResult[R]] {
	return &flight.Outcome[execResult[R]]{End: flight.Again}
}

// capture stores the rows that Execute has returned.
func (x *execution[R]) capture(ctx context.Context, rows R) *flight.Outcome[execResult[R]] {
	out := x.again()
	p := &out.Value
	if x.tx != nil {
		p.server = x.tx.server.answer // a detached transaction ends with the capture, and forgets it
	}
	p.result, p.stream, p.why = x.query.Capture(ctx, rows)
	if p.result == nil {
		x.finishStream(out)
		return out
	}
	p.result.Release() // each reader counts itself
	out.Err = p.result.Err()
	out.SentAt = x.sentAt
	switch sound := x.finish(p, out.Err != nil); {
	case !sound:
	case out.Err != nil:
		out.End = flight.Failed
	default:
		out.End = flight.Complete
		x.checkOwnTx(ctx, out)
	}
	return out
}

// finishStream completes the outcome of rows that could not be stored.
func (x *execution[R]) finishStream(out *flight.Outcome[execResult[R]]) {
	p := &out.Value
	if !x.finish(p, false) {
		x.backend.Discard(p.stream)
		return
	}
	out.End = flight.Streamed
	out.Discard = func() { x.backend.Discard(p.stream) }
	if p.why != ReasonBufferFull {
		x.oversize.add(x.key, x.clock)
	}
}

// checkOwnTx keeps rows that a leader has read in its own transaction from others, unless the server confirms that they
// would have been the same in theirs.
func (x *execution[R]) checkOwnTx(ctx context.Context, out *flight.Outcome[execResult[R]]) {
	if x.tx == nil || !x.tx.HeldBack() || !x.tx.onConn.open {
		return
	}
	p := &out.Value
	err := x.tx.checkOwnConn(ctx, false)
	p.private = err != nil || !x.tx.HeldBack()
	p.server = x.tx.server.answer
	if x.tx.Aborted() { // the caller has to know, so the read fails with it
		out.End = flight.Failed
		out.Err = err
		p.result = nil
	}
}

// finish completes p once the driver has returned. It reports false if the driver saw values of no real call, so
// that neither its rows nor its error are anybody's.
func (x *execution[R]) finish(p *execResult[R], failed bool) (sound bool) {
	p.arrived = x.clock.Elapsed()
	if x.connected > 0 || x.sentAt > 0 {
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

// cacheOutcome stores a complete result before the flight ends, so that no call falls between the two.
func (x *execution[R]) cacheOutcome(out *flight.Outcome[execResult[R]]) {
	if out.End != flight.Complete || out.Value.private || out.Value.findings.ChangesKey() || x.names == nil {
		return
	}
	x.noteServerOfTx(&out.Value.server, out.SentAt)
	depends := x.depends
	if out.Value.remote { // it may be from another server, or older than the plan
		depends = nil
	}
	if status := x.flight.Status(); !status.Ended && (status.CacheFor > 0 || depends != nil) {
		out.Value.cachedFor = status.CacheFor
		x.putCached(x.key, x.names, out, status.CacheFor, depends)
		x.checkAgainstLast(out, status.CacheFor)
	}
}
