package engine

import (
	"slices"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// Stats is the engine's part of the public type of that name.
type Stats struct {
	flight.Stats
	Executions, Shared, Fresh, Stale, Refused, Canceled int64
	Shareable, Diverged, Inconclusive                   int64
	FleetResults, FleetErrors                           int64
	CacheBytes                                          int64
	BypassedBy                                          map[Reason]int64
}

// Stats returns a snapshot.
func (e *Engine[R]) Stats() Stats {
	n := &e.counters
	s := Stats{
		Stats:        e.flights.Stats(),
		Executions:   n.executions.Load(),
		Shared:       n.shared.Load(),
		Fresh:        n.fresh.Load(),
		Stale:        n.stale.Load(),
		Refused:      n.refused.Load(),
		Canceled:     n.canceled.Load(),
		Shareable:    n.shareable.Load(),
		Diverged:     n.diverged.Load(),
		Inconclusive: n.inconclusive.Load(),
		FleetResults: n.fleetResults.Load(),
		FleetErrors:  n.fleetErrors.Load(),
		CacheBytes:   e.cache.Bytes(),
	}
	for i, reason := range reasons {
		if calls := n.bypassed[i].Load(); calls > 0 {
			if s.BypassedBy == nil {
				s.BypassedBy = make(map[Reason]int64)
			}
			s.BypassedBy[reason] = calls
		}
	}
	return s
}

type counters struct {
	executions, shared, fresh, stale, refused, canceled          atomic.Int64
	shareable, diverged, inconclusive, fleetResults, fleetErrors atomic.Int64

	bypassed [len(reasons)]atomic.Int64
}

func (n *counters) count(e *Event) {
	switch e.Outcome {
	case OutcomeShared:
		n.shared.Add(1)
	case OutcomeCached:
		n.fresh.Add(1)
	case OutcomeStale:
		n.stale.Add(1)
	case OutcomeBypassed:
		n.bypassed[slices.Index(reasons[:], e.Reason)].Add(1)
	case OutcomeRefused:
		n.refused.Add(1)
	case OutcomeCanceled:
		n.canceled.Add(1)
	}
}
