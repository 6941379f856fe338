// Package engine decides which queries share an execution, and answers them. It keys calls, judges how fresh a
// result must be, waits for flights, caches results and reports what happened.
//
// It knows no database API. A front end hands it each query as a [Request], and does the database work behind the
// interfaces in backend.go. R is the front end's type of rows. Start reading at [Engine.Do].
package engine

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/catalog"
	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/check"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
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
	Analyzer         *sqltext.Analyzer
	Catalog          *sqltext.Analyzer // reads what the server's catalog says; nil if it cannot be asked
	Mock             bool              // the driver is a mock
	Match            func(query string) bool
	Defaults         Freshness
	Scope            func(context.Context) string
	RequireScope     bool
	Dialect          sqltext.Dialect
	ShareInTx        bool
	Pipelines        bool // the front end uses Execution.Group
	DedicatedConns   bool // each caller has a real connection of its own, and dials if that is in use
	IgnoreValue      func(key any) bool
	MaxResultBytes   int64
	MaxBufferedBytes int64
	MaxOverflow      int
	MaxCacheBytes    int64
	Changes          changes.Source // or nil
	CheckHits        float64
	Flights          flight.Config
	Logger           *slog.Logger
}

// MockHost is the host of a pgxpool whose connections lead to a mock. No real host has that name.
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
	flights *flight.Group[execResult[R]]
	cache   *cache.Cache[Result[R]]
	fleet   Fleet            // or nil
	catalog *catalog.Catalog // or nil
	changes *match.Matcher   // or nil
	checker *check.Checker
	checks  *flight.Group[execResult[R]] // of cache hits; nil without Config.CheckHits

	mode           atomic.Int32
	sessionChanged clock.Latest
	overflow       atomic.Int64 // calls running alone under MaxOverflow
	oversize       expiringKeys // whose result could not be stored
	hiddenWrites   expiringKeys // texts that the server has refused in a read-only transaction
	transactions   transactions
	unsettled      unsettledWrites
	invalidators   []Invalidator
	serverQuestion atomic.Pointer[serverQuestion] // that is running
	origins        origins
	overlaps       observe.Overlaps
	repeats        observe.Repeats
	novelty        observe.Novelty
	divergence     observe.Divergence
	seen           seen
	keptApart      atomic.Pointer[keptApart]
	subscribers    subscribers
	writeListeners subscribers
	counters       Counters
	calls          sync.Pool // of *call
}

// New returns an Engine in ModeMarked.
func New[R any](cfg Config, backend Backend[R]) *Engine[R] {
	e := &Engine[R]{cfg: cfg, backend: backend, clock: clock.New()}
	e.Texts = sqltext.NewCache(cfg.Analyzer)
	e.Keys = ctxvalues.NewKeys(func(key any) bool {
		return key == marksKey{} || cfg.IgnoreValue != nil && cfg.IgnoreValue(key)
	})
	e.transactions.keys = e.Keys
	e.Writes.clock = e.clock
	e.Warnings.logger = cfg.Logger
	e.calls.New = func() any { return new(call[R]) }
	cfg.Flights.Busy = backend.Busy
	e.flights = flight.NewGroup[execResult[R]](e.clock, cfg.Flights)
	e.cache = cache.New[Result[R]](e.clock, cfg.MaxCacheBytes)
	e.startChecking(cfg.Flights)
	e.unsettled.clock = e.clock
	e.follow(&e.unsettled, func(names []cache.Name) {
		_ = e.forget(context.Background(), names...) // the fleet is told when it is back
	})
	if cfg.Catalog != nil && !cfg.Mock {
		e.catalog = catalog.New(cfg.Catalog, e.clock, e.Warnings.catalogRefused)
	}
	if cfg.Changes != nil {
		e.followChanges(cfg.Changes)
	}
	return e
}

// JoinFleet must be called once, before the first query, if there is a fleet.
func (e *Engine[R]) JoinFleet(f Fleet) {
	e.fleet = f
	e.follow(&otherProcesses{f, e.clock}, func(names []cache.Name) { e.cache.Forget(names...) })
}

// Close cancels the background refreshes and drops the cached results. Flights with waiters finish.
func (e *Engine[R]) Close() {
	e.flights.Close()
	e.stopChecking()
	e.cache.Close()
	e.unsettled.close()
	if e.changes != nil {
		e.changes.Close()
	}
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
