package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A call is one marked query on its way through the engine.
//
// It is not on its caller's stack. database/sql leaves about 1,600 bytes of a 4 KiB stack, and growing the stack of
// every waiting caller would double the cost of a stampede. For the same reason Do, share and joinOrStart keep their
// frames small: they leave all else to functions that return before the wait.
type call[R any] struct {
	*Engine[R]
	Request[R]

	// Only for a call that has no verdict yet. Its Text then assumes that unjudged only reads.
	unjudged      *sqltext.Text
	verdictWait   time.Duration // how long its flight may wait for the catalog
	verdictIsLate bool
	skipsCache    bool

	scope     scope
	fresh     Freshness
	notBefore clock.Instant
	anyLevel  clock.Instant // what notBefore would be for a Relaxed call
	tags      []cache.Name
	tagRoom   [3]cache.Name // spares most cache hits an allocation

	key      flight.Key
	known    *ctxvalues.List // the context keys whose values are in key
	groupKey string          // the scope and the context values in key

	waiter flight.Waiter
	answer flight.Answer[execResult[R]]

	result    callResult
	listeners *listeners    // nil if nobody listens
	began     time.Duration // set only for listeners

	local     bool  // key means nothing to another process
	checking  bool  // it is making the execution that checks its hit
	restarted bool  // a flight has had nothing for it
	misfits   uint8 // how many flights had an answer that was not for it
}

// NewRequest returns an empty Request, which must be filled in and given to Do.
func (e *Engine[R]) NewRequest() *Request[R] {
	c := e.calls.Get().(*call[R])
	c.Engine = e
	c.call = c
	return &c.Request
}

// Do answers a query for which [Engine.MarkOf] has returned a mark. req must not be used afterwards.
func (e *Engine[R]) Do(ctx context.Context, req *Request[R]) (rows R, err error) {
	c := req.call
	c.listeners = e.subscribers.current.Load()
	if c.listeners != nil {
		c.began = e.clock.Elapsed()
	}
	admitted, err := c.admit(ctx)
	switch {
	case err != nil: // its transaction could not begin
		c.ranAlone(ReasonPinned)
	case !admitted:
		rows, err = c.alone(ctx)
	case c.Mark.mode == ModeObserve:
		return c.observe(ctx)
	default:
		rows, err = c.share(ctx)
	}
	c.end(ctx, err)
	return rows, err
}

func (c *call[R]) end(ctx context.Context, err error) {
	if c.Tx != nil {
		c.leaveTx(err)
	}
	c.report(ctx, err)
	if !c.waiter.Lent() {
		e := c.Engine
		*c = call[R]{}
		e.calls.Put(c)
	}
}

// share answers the call from a cached result or a flight. It starts again after a flight that had nothing for it.
func (c *call[R]) share(ctx context.Context) (rows R, err error) {
	c.findInstant()
	for ctx.Err() == nil {
		if !c.findKey(ctx) {
			return c.alone(ctx)
		}
		if rows, ok := c.fromCache(ctx); ok {
			return rows, nil
		}
		if c.verdictIsLate {
			return c.aloneWithoutVerdict(ctx)
		}
		if c.oversize.has(&c.key, c.clock) {
			return c.aloneAfterAll(ctx, ReasonOversize)
		}
		if rows, ownRows := c.joinOrStart(ctx); ownRows {
			return rows, nil
		}
		if c.takeAnswer() {
			return c.deliver(ctx)
		}
		if rows, done, err := c.restart(ctx); done {
			return rows, err
		}
	}
	c.result.Outcome = OutcomeCanceled
	return rows, ctx.Err()
}

// joinOrStart sets c.answer to that of a flight. Only a leader that nobody has joined gets the driver's rows instead.
func (c *call[R]) joinOrStart(ctx context.Context) (rows R, ownRows bool) {
	c.readyWaiter(ctx)
	if f := c.tryToLead(); f != nil {
		return c.lead(ctx, f)
	}
	if c.Tx == nil || c.Tx.prepareToWait(ctx) {
		c.flights.Join(ctx, &c.key, &c.waiter, c, &c.answer)
	}
	return rows, false
}

func (c *call[R]) readyWaiter(ctx context.Context) {
	c.answer = flight.Answer[execResult[R]]{End: flight.Again}
	c.waiter.Need = c.need()
	if c.Tx != nil {
		c.waiter.TxBegan = c.Tx.began
		c.waiter.HasConn = c.Tx.conn.Connected()
	}
	if !c.restarted { // an earlier flight may still be reading them
		c.waiter.Values = c.values(ctx)
	}
}

func (c *call[R]) need() flight.Need {
	return flight.Need{
		NotBefore:   c.notBefore,
		ForgottenAt: c.cache.Forgotten(c.namesThatMatter()),
		MaxAge:      c.fresh.freshFor(),
		CacheFor:    c.fresh.cacheFor(),
	}
}

// NewWork implements [flight.Starter].
func (c *call[R]) NewWork() flight.Work[execResult[R]] { return c.detach(&c.waiter.Values) }

// restart follows a flight that had nothing for the call. Unless it reports done, the call looks for another.
func (c *call[R]) restart(ctx context.Context) (rows R, done bool, err error) {
	c.restarted = true
	if rows, ok := c.staleInsteadOfRetry(ctx); ok {
		return rows, true, nil
	}
	if c.misfits == maxMisfits {
		rows, err = c.aloneAfterAll(ctx, c.misfitReason())
		return rows, true, err
	}
	admitted := true
	switch {
	case ctx.Err() != nil:
	case c.Tx != nil && !c.Tx.HeldBack():
		admitted = c.refuseInTx(c.Tx.why)
	case c.unjudged != nil:
		admitted, err = c.admitAgain(ctx)
	}
	if err != nil {
		c.ranAlone(ReasonPinned)
		return rows, true, err
	}
	if !admitted {
		rows, err = c.alone(ctx)
	}
	return rows, !admitted, err
}
