package sqlcollapse

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/frontend"
)

var _ frontend.Opener[Mode, Event, Stats] = (*wrapper)(nil)

// A handle has the methods that a Connector and a pgxcollapse.Pool have in common.
type handle struct {
	core     frontend.Engine
	warnings *engine.Warnings
	usage    func() (bufferedBytes int64, pool sql.DBStats)
}

// OpenHandle implements [frontend.Opener], for pgxcollapse.
func (w *wrapper) OpenHandle(front frontend.FrontEnd) (frontend.Handle[Mode, Event, Stats], error) {
	h := new(handle)
	return h, h.open(w.cfg, w.inner, front)
}

// open checks cfg for the driver d, and has the front end make its engine.
func (h *handle) open(cfg Config, d driver.Driver, front frontend.FrontEnd) error {
	engineConfig, err := cfg.prepare(d)
	if err != nil {
		return err
	}
	h.core, h.warnings = front.NewEngine(engineConfig)
	h.usage = front.Usage
	h.SetMode(cfg.Mode)
	h.Subscribe(cfg.OnQuery)
	if cfg.Fleet != nil {
		h.core.JoinFleet(enrol(&cfg, front.Database, h.warnings))
	}
	return nil
}

// Mode returns the current mode.
func (h *handle) Mode() Mode { return Mode(h.core.Mode()) }

// SetMode changes the mode for the calls that begin from now on. A value that is not a Mode means ModeOff.
func (h *handle) SetMode(m Mode) {
	if !m.valid() {
		h.warnings.Warn("SetMode got no mode, so nothing is shared", "mode", m)
		m = ModeOff
	}
	h.core.SetMode(engine.Mode(m))
}

// Subscribe adds a listener like [Config].OnQuery. It gets an Event for each marked query that begins before cancel
// is called.
func (h *handle) Subscribe(onQuery func(context.Context, Event)) (cancel func()) {
	if onQuery == nil {
		return func() {}
	}
	return h.core.Subscribe(func(ctx context.Context, r engine.Report) { onQuery(ctx, eventOf(&r)) })
}

// SubscribeWrites adds a function that is called for each statement that may change rows, marked or not, in every mode.
// It is called when the statement has ended, which in a transaction is before the commit. The Event has ReasonWrite, and no Err.
func (h *handle) SubscribeWrites(onWrite func(context.Context, Event)) (cancel func()) {
	if onWrite == nil {
		return func() {}
	}
	return h.core.SubscribeWrites(func(ctx context.Context, r engine.Report) { onWrite(ctx, eventOf(&r)) })
}

// Stats returns a snapshot. Under load its fields are from slightly different moments.
func (h *handle) Stats() Stats {
	n, flights := h.core.Counters(), h.core.Flights()
	s := Stats{
		Executions:      n.Executions.Load(),
		Shared:          n.Shared.Load(),
		Stale:           n.Stale.Load(),
		Refused:         n.Refused.Load(),
		Canceled:        n.Canceled.Load(),
		Failed:          flights.Failed,
		TimedOut:        flights.TimedOut,
		Shareable:       n.Shareable.Load(),
		Diverged:        n.Diverged.Load(),
		Inconclusive:    n.Inconclusive.Load(),
		MissedEvictions: n.MissedEvictions.Load(),
		FleetResults:    n.FleetResults.Load(),
		FleetErrors:     n.FleetErrors.Load(),
		BypassedBy:      n.BypassedBy(),
		InFlight:        flights.Flights,
		Waiters:         flights.Waiters,
		OldestFlight:    flights.Oldest,
		CacheBytes:      h.core.CacheBytes(),
	}
	s.Cached = n.Fresh.Load() + s.Stale
	s.BufferedBytes, s.Pool = h.usage()
	for _, calls := range s.BypassedBy {
		s.Bypassed += calls
	}
	s.Stream = h.streamStats()
	s.Cached += s.Stream.Hits
	return s
}

func (h *handle) streamStats() StreamStats {
	status, enabled := h.core.Changes()
	return StreamStats{
		Enabled:    enabled,
		Following:  status.Following,
		Problem:    status.Problem,
		Remedy:     status.Remedy,
		Lag:        status.Lag,
		Hits:       h.core.Counters().ByStream.Load(),
		Evictions:  status.Evictions,
		Rows:       status.Rows,
		Statements: status.Statements,
		Restarts:   status.Restarts,
	}
}

// Inspect is for package debugpage. Its result is of no use to other packages, and may change.
func (h *handle) Inspect() engine.Inspection { return h.core.Inspect() }

// Forget evicts the result of query with args, in the scope of ctx. Call it after a write has committed. No later call
// gets an older result, not even from a query that is still running. With a fleet, it evicts in the other processes too.
//
// The query's comments, spacing and letter case are ignored. Arguments are compared by value, so 7 matches int64(7).
func (h *handle) Forget(ctx context.Context, query string, args ...any) {
	h.core.Forget(ctx, query, argumentsOf(args))
}

// ForgetScope is [Connector.Forget] for every read in the scope of ctx. That includes narrower scopes, which have more
// parts after those of ctx.
func (h *handle) ForgetScope(ctx context.Context) { h.core.ForgetScope(ctx) }

// ForgetAll is [Connector.Forget] for every query.
func (h *handle) ForgetAll() { h.core.ForgetAll() }

// ForgetTags is [Connector.Forget] for every read that has one of the tags, in any scope. An error means that the fleet
// could not be reached. This process has evicted the results all the same, and the others will once the fleet is back.
func (h *handle) ForgetTags(ctx context.Context, tags ...string) error {
	return h.core.ForgetTags(ctx, tags)
}
