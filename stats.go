package sqlcollapse

import (
	"database/sql"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// Stats describes a Connector's work since it was made. It may gain fields.
type Stats struct {
	Executions int64 // flights sent to the database, background refreshes included
	Shared     int64 // calls answered by a flight that another call started
	Cached     int64 // calls answered by a cached result, a stale one included
	Stale      int64 // of Cached, those beyond their MaxAge
	Bypassed   int64 // marked calls that ran alone
	Refused    int64 // calls that got ErrOverloaded
	Canceled   int64 // calls whose context ended while they waited
	Failed     int64 // flights that ended in an error other than ErrTimeout
	TimedOut   int64 // flights that outlasted Config.Timeout
	Shareable  int64 // in ModeObserve: calls that found an identical one in flight, and that the Config lets share

	// Diverged counts the executions that show a statement's rows to go by who asks, as when its scope lacks a
	// part: identical calls keep getting different rows, and earlier rows keep coming back within moments, with no
	// write through this Connector between. Rows are compared in ModeObserve. In the modes that share they are
	// compared while there is a listener, such as Config.OnQuery, debugpage or otelcollapse.
	Diverged int64

	// Inconclusive counts the other calls in ModeObserve whose rows differed from those of an identical call
	// that overlapped. A write by any process can be why.
	Inconclusive int64

	FleetResults int64 // flights answered by another process
	FleetErrors  int64 // flights that went on without the fleet, which failed

	BypassedBy map[Reason]int64 // Bypassed by reason; one that has not occurred is left out

	InFlight      int           // flights running or queued now
	Waiters       int           // calls waiting for a flight now, its starter included
	OldestFlight  time.Duration // the age of the oldest of those flights
	BufferedBytes int64         // results being read now, as Config.MaxBufferedBytes counts them
	CacheBytes    int64         // cached results, as Config.MaxCacheBytes counts them

	Pool sql.DBStats // the real connections; sql.DB.Stats counts virtual ones
}

// Stats returns a snapshot. Under load its fields are from slightly different moments.
func (c *Connector) Stats() Stats { return statsOf(c.engine.Stats(), c.budget.Used(), c.pool.Stats()) }

func statsOf(e engine.Stats, buffered int64, pool sql.DBStats) Stats {
	s := Stats{
		Executions:    e.Executions,
		Shared:        e.Shared,
		Cached:        e.Fresh + e.Stale,
		Stale:         e.Stale,
		Refused:       e.Refused,
		Canceled:      e.Canceled,
		Failed:        e.Failed,
		TimedOut:      e.TimedOut,
		Shareable:     e.Shareable,
		Diverged:      e.Diverged,
		Inconclusive:  e.Inconclusive,
		FleetResults:  e.FleetResults,
		FleetErrors:   e.FleetErrors,
		BypassedBy:    e.BypassedBy,
		InFlight:      e.Flights,
		Waiters:       e.Waiters,
		OldestFlight:  e.Oldest,
		BufferedBytes: buffered,
		CacheBytes:    e.CacheBytes,
		Pool:          pool,
	}
	for _, calls := range s.BypassedBy {
		s.Bypassed += calls
	}
	return s
}
