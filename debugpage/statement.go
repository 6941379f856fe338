package debugpage

import (
	"cmp"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
)

// A statement is one row of the page. Its field names are those of the JSON.
type statement struct {
	Name      string
	Statement string

	Calls      int64
	Executions int64 // calls that the database answered
	Shared     int64
	Cached     int64 // stale ones included
	InTx       int64

	// Time is the database's time for the executions, and Saved for the other calls. Both are estimates. Waited is
	// all that the callers waited, for a connection, the network and a CPU too.
	Time, Saved, Waited time.Duration

	// These are from ModeObserve.
	Observed       int64 // calls that nothing but the mode, or ShareInTx, kept from being shared
	Overlapped     int64
	Shareable      int64
	Repeats        [len(ages)]repeats
	Mark           string // to paste into the SQL; empty if none is advised
	CouldSaveCalls int64  // by Mark, if writes evict the results that they change
	CouldSave      time.Duration

	Diverged     int64
	Inconclusive int64
	PeakWaiters  int
	Reasons      []reasonCount
	Errors       []errorCount

	advised int // the index in Repeats that Mark is for
}

// ages are those of [sqlcollapse.Event].Repeated.
var ages = observe.RepeatAges

// repeats counts the calls that a cache would have answered. With no MaxAge, it is an in-flight query that would.
type repeats struct {
	MaxAge        time.Duration
	Calls         int64
	Time          time.Duration
	Unchanged     int64 // if writes evict the results that they change
	UnchangedTime time.Duration
}

type reasonCount struct {
	Reason sqlcollapse.Reason
	Detail string
	Calls  int64
}

type errorCount struct {
	Type     string
	SQLState string
	Number   int64 `json:",omitempty"` // MySQL's error number or SQLite's result code
	Calls    int64
}

// Worth is the database time that s would take if nothing were shared.
func (s statement) Worth() time.Duration { return plus(s.Time, s.Saved) }

// reads leaves out the calls of a statement that writes.
func (s *statement) reads() int64 {
	for _, r := range s.Reasons {
		if r.Reason == sqlcollapse.ReasonWrite {
			return 0
		}
	}
	return s.Calls
}

// orders are the values of ?sort=.
var orders = map[string]func(a, b *statement) int{
	"time": byRank,
	"name": func(a, b *statement) int {
		return cmp.Compare(cmp.Or(a.Name, a.Statement), cmp.Or(b.Name, b.Statement))
	},
	"saving":   func(a, b *statement) int { return cmp.Compare(plus(b.Saved, b.CouldSave), plus(a.Saved, a.CouldSave)) },
	"calls":    func(a, b *statement) int { return cmp.Compare(b.Calls, a.Calls) },
	"shared":   func(a, b *statement) int { return cmp.Compare(b.Shared, a.Shared) },
	"cached":   func(a, b *statement) int { return cmp.Compare(b.Cached, a.Cached) },
	"executed": func(a, b *statement) int { return cmp.Compare(b.Executions, a.Executions) },
}

func byRank(a, b *statement) int {
	return cmp.Or(cmp.Compare(b.Worth(), a.Worth()), cmp.Compare(b.Calls, a.Calls),
		cmp.Compare(a.Statement, b.Statement), cmp.Compare(a.Name, b.Name))
}
