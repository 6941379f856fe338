package debugpage

import (
	"maps"
	"slices"

	"github.com/sqlcollapse/sqlcollapse"
)

// A baseline is what the source had counted at the last reset. The source's own counts go on, for its other readers.
type baseline struct {
	stats  sqlcollapse.Stats
	missed map[uint64]int64 // by fingerprint
}

func newBaseline(source Source) *baseline {
	b := &baseline{stats: source.Stats(), missed: make(map[uint64]int64)}
	for _, m := range missedEvictionsOf(source) {
		b.missed[m.Fingerprint] = m.Count
	}
	return b
}

func missedEvictionsOf(source Source) []sqlcollapse.MissedEviction {
	checker, ok := source.(interface {
		MissedEvictions() []sqlcollapse.MissedEviction
	})
	if !ok {
		return nil
	}
	return checker.MissedEvictions()
}

// since returns what source has counted since b.
func (b *baseline) since(source Source) (sqlcollapse.Stats, []sqlcollapse.MissedEviction) {
	missed := append([]sqlcollapse.MissedEviction{}, missedEvictionsOf(source)...) // never nil, so that JSON has a list
	for i, m := range missed {
		missed[i].Count -= b.missed[m.Fingerprint]
	}
	missed = slices.DeleteFunc(missed, func(m sqlcollapse.MissedEviction) bool { return m.Count <= 0 })

	s, before := source.Stats(), b.stats
	earlier := countersOf(&before)
	for i, counter := range countersOf(&s) {
		*counter -= *earlier[i]
	}
	s.Pool.WaitDuration -= before.Pool.WaitDuration
	s.BypassedBy = maps.Clone(s.BypassedBy)
	for reason := range s.BypassedBy {
		s.BypassedBy[reason] -= before.BypassedBy[reason]
	}
	maps.DeleteFunc(s.BypassedBy, func(_ sqlcollapse.Reason, calls int64) bool { return calls == 0 })
	return s, missed
}

// countersOf returns the fields that only rise. The others describe the present.
func countersOf(s *sqlcollapse.Stats) []*int64 {
	return []*int64{
		&s.Executions, &s.Shared, &s.Cached, &s.Stale, &s.Bypassed, &s.Refused, &s.Canceled, &s.Failed, &s.TimedOut,
		&s.Shareable, &s.Diverged, &s.Inconclusive, &s.MissedEvictions, &s.FleetResults, &s.FleetErrors,
		&s.Pool.WaitCount, &s.Pool.MaxIdleClosed, &s.Pool.MaxIdleTimeClosed, &s.Pool.MaxLifetimeClosed,
		&s.Stream.Hits, &s.Stream.Evictions, &s.Stream.Rows, &s.Stream.Statements, &s.Stream.Restarts,
	}
}
