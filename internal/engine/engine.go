// Package engine decides which queries share an execution, and answers them. It keys calls, judges how fresh a
// result must be, waits for flights, keeps results and reports what happened.
//
// It knows no database API. A front end hands it each query as a [Request], and does the database work behind the
// interfaces in backend.go. R is the front end's type of rows. Start reading at [Engine.Do].
package engine

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/catalog"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Mode says which reads are shared. The public type of that name has the same values.
type Mode int32

const (
	ModeMarked Mode = iota
	ModeAll
	ModeObserve
	ModeOff
)

// Config is the public Config, checked and with its defaults filled in.
type Config struct {
	Analyzer      *sqltext.Analyzer
	Catalog       *sqltext.Analyzer // reads what the server's catalog says; nil if it cannot be asked
	Mock          bool              // the driver is a stand-in for tests
	Match         func(query string) bool
	Defaults      Freshness
	Scope         func(context.Context) string
	RequireScope  bool
	Dialect       sqltext.Dialect
	ShareInTx     bool
	Parties       bool // the front end uses Execution.Party
	IgnoreValue   func(key any) bool
	MaxOverflow   int
	MaxCacheBytes int64
	Flights       flight.Config
	Logger        *slog.Logger
}

// MockHost is the host of a pgxpool whose connections lead to a stand-in for tests. No real host has that name.
const MockHost = "mock.invalid"

// An Engine serves one database handle. It is safe for concurrent use.
type Engine[R any] struct {
	Texts    *sqltext.Cache
	Keys     *ctxvalues.Keys
	Writes   Writes
	Warnings Warnings

	cfg     Config
	backend Backend[R]
	clock   *clock.Clock
	flights *flight.Group[product[R]]
	cache   *cache.Cache[Result[R]]
	fleet   Fleet            // or nil
	catalog *catalog.Catalog // or nil

	mode           atomic.Int32
	sessionChanged clock.Latest
	overflow       atomic.Int64 // calls running alone under MaxOverflow
	oversize       expiringKeys // whose result could not be stored
	hiddenWrites   expiringKeys // texts that the server has refused in a read-only transaction
	transactions   transactions
	unsettled      unsettledWrites
	invalidators   []Invalidator
	origins        origins
	overlaps       overlaps
	repeats        repeats
	divergence     divergence
	seen           seen
	keptApart      atomic.Pointer[keptApart]
	listeners      listeners
	counters       counters
}

// New returns an Engine in ModeMarked.
func New[R any](cfg Config, backend Backend[R]) *Engine[R] {
	e := &Engine[R]{cfg: cfg, backend: backend, clock: clock.New()}
	e.Texts = sqltext.NewCache(cfg.Analyzer)
	e.Keys = ctxvalues.NewKeys(func(key any) bool {
		return key == marksKey{} || cfg.IgnoreValue != nil && cfg.IgnoreValue(key)
	})
	e.transactions.keys = e.Keys
	e.Writes.clock, e.Warnings.logger = e.clock, cfg.Logger
	cfg.Flights.Busy = backend.Busy
	e.flights = flight.NewGroup[product[R]](e.clock, cfg.Flights)
	e.cache = cache.New[Result[R]](e.clock, cfg.MaxCacheBytes)
	e.unsettled.clock = e.clock
	e.follow(&e.unsettled, func(names []cache.Name) {
		_ = e.forget(context.Background(), names...) // the fleet is told when it is back
	})
	if cfg.Catalog != nil && !cfg.Mock {
		e.catalog = catalog.New(cfg.Catalog, e.clock, e.Warnings.catalogRefused)
	}
	return e
}

// JoinFleet must be called once, before the first query, if there is a fleet.
func (e *Engine[R]) JoinFleet(f Fleet) {
	e.fleet = f
	e.follow(&otherProcesses{f, e.clock}, func(names []cache.Name) { e.cache.Forget(names...) })
}

// Close cancels the background refreshes and drops the kept results. Flights with waiters finish.
func (e *Engine[R]) Close() {
	e.flights.Close()
	e.cache.Close()
	e.unsettled.close()
	if e.catalog != nil {
		e.catalog.Close()
	}
	if e.fleet != nil {
		e.fleet.Close()
	}
}

// Mode returns the mode in force.
func (e *Engine[R]) Mode() Mode { return Mode(e.mode.Load()) }

// SetMode changes the mode for the calls that begin from now on.
func (e *Engine[R]) SetMode(m Mode) { e.mode.Store(int32(m)) }

// A call is one marked query on its way through the engine. It lives on its caller's stack.
type call[R any] struct {
	*Engine[R]
	Request[R]

	unjudged *sqltext.Text // set if Text is only how the call hopes that this will be judged

	scope scope
	fresh Freshness
	key   flight.Key
	known *ctxvalues.List // the context keys whose values are in key
	party string          // the scope and the context values in key
	local bool            // key means nothing to another process

	notBefore clock.Instant
	tags      []cache.Name
	restarted bool // a flight has had nothing for it
	misfits   int  // how many flights had an answer that was not for it

	event    Event
	audience *audience     // nil if nobody listens
	began    time.Duration // set only for an audience
}

// Do answers a query for which [Engine.MarkOf] has returned a mark.
func (e *Engine[R]) Do(ctx context.Context, req Request[R]) (rows R, err error) {
	c := call[R]{Engine: e, Request: req}
	c.begin()
	admitted, err := c.admit(ctx)
	switch {
	case err != nil: // its transaction could not begin
		c.event.Outcome, c.event.Reason = OutcomeBypassed, ReasonPinned
	case !admitted:
		rows, err = c.alone(ctx)
	case req.Mark.mode == ModeObserve:
		return c.observe(ctx)
	default:
		rows, err = c.share(ctx)
	}
	if c.Tx != nil {
		c.leaveTx(err)
	}
	c.report(ctx, err)
	return rows, err
}

// share answers the call from a cached result or a flight. It starts again after a flight that had nothing for it.
func (c *call[R]) share(ctx context.Context) (rows R, err error) {
	c.findInstant(ctx)
	for ; ctx.Err() == nil; c.restarted = true {
		if c.Tx != nil && !c.Tx.HeldBack() {
			c.refuseInTx(c.Tx.why)
			return c.alone(ctx)
		}
		if c.restarted && c.unjudged != nil {
			if admitted, err := c.admitAgain(ctx); err != nil {
				return rows, err
			} else if !admitted {
				return c.alone(ctx)
			}
		}
		if !c.findKey(ctx) {
			return c.alone(ctx)
		}
		if rows, ok := c.fromCache(ctx); ok {
			return rows, nil
		}
		if c.oversize.has(&c.key, c.clock) {
			return c.aloneAfterAll(ctx, ReasonOversize)
		}
		answer, fits := c.joinOrStart(ctx)
		if fits && answer.End != flight.Void {
			return c.deliver(ctx, &answer)
		}
		if rows, ok := c.staleInsteadOfRetry(ctx, &answer); ok {
			return rows, nil
		}
		if c.misfits == maxMisfits {
			return c.aloneAfterAll(ctx, ReasonScope)
		}
	}
	c.event.Outcome = OutcomeCanceled
	return rows, ctx.Err()
}
