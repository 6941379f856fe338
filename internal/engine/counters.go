package engine

import (
	"slices"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// Counters count what an Engine has done. The public Stats says what each means.
type Counters struct {
	Executions, Shared, Fresh, ByStream, Stale, Refused, Canceled atomic.Int64
	Shareable, Diverged, Inconclusive, FleetResults, FleetErrors  atomic.Int64
	MissedEvictions                                               atomic.Int64

	bypassed [len(reasons)]atomic.Int64
}

// Counters returns the live counters.
func (e *Engine[R]) Counters() *Counters { return &e.counters }

// Flights describes the flights that there are now.
func (e *Engine[R]) Flights() flight.Stats { return e.flights.Stats() }

// CacheBytes returns what the cached results count towards their limit.
func (e *Engine[R]) CacheBytes() int64 { return e.cache.Bytes() }

// BypassedBy counts the calls that ran alone. It is nil if none has.
func (n *Counters) BypassedBy() (byReason map[Reason]int64) {
	for i, reason := range reasons {
		calls := n.bypassed[i].Load()
		if calls == 0 {
			continue
		}
		if byReason == nil {
			byReason = make(map[Reason]int64)
		}
		byReason[reason] = calls
	}
	return byReason
}

func (n *Counters) count(r *callResult) {
	switch r.Outcome {
	case OutcomeShared:
		n.Shared.Add(1)
	case OutcomeCached:
		if r.ByStream {
			n.ByStream.Add(1)
		} else {
			n.Fresh.Add(1)
		}
	case OutcomeStale:
		n.Stale.Add(1)
	case OutcomeBypassed:
		n.bypassed[slices.Index(reasons[:], r.Reason)].Add(1)
	case OutcomeRefused:
		n.Refused.Add(1)
	case OutcomeCanceled:
		n.Canceled.Add(1)
	}
}
