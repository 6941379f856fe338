package debugpage

import (
	"cmp"
	"strings"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
)

// A statement is one row of the page. Its field names are those of the JSON.
type statement struct {
	identity
	Write  bool   // it is no read, and so no part of the totals
	Tables string // that it names
	Tags   string
	MaxAge time.Duration // the longest that its calls accept

	Calls      int64
	Executions int64 // calls that the database answered
	Shared     int64
	Cached     int64 // stale ones included
	InTx       int64

	// Time is the database's time for the executions, and Saved for the other calls. With Rough they and the times below
	// are only guesses, which the page does not show. Waited is all that the callers waited, and is measured.
	Time, Saved, Waited time.Duration
	Rough               bool

	// These are from ModeObserve.
	Observed       int64 // calls that nothing but the mode, or ShareInTx, kept from being shared
	observedInTx   bool  // so it needs ShareInTx; other databases than PostgreSQL never have such a call
	Overlapped     int64
	Shareable      int64
	Repeats        [len(ages)]repeats
	Mark           string        // to paste into the SQL; empty if none is advised
	MayBeOld       time.Duration // the rows, with Mark
	CouldSaveCalls int64         // by Mark as it stands
	CouldSave      time.Duration
	Offers         []step // ways to cache it without the change stream

	Stream       sqlcollapse.StreamEvent // the latest, without Answered
	Diverged     int64
	Inconclusive int64
	PeakWaiters  int
	Reasons      []reasonCount
	Errors       []errorCount

	Executed, Spared saving `json:"-"`

	// What leaving ModeObserve would save with no cache, and about the most that it would with the change stream.
	BySharing, ByStream saving `json:"-"`
}

// An identity tells statements apart. Statement alone would not, since a long one is cut.
type identity struct {
	Name        string
	Statement   string
	fingerprint uint64
}

func identityOf(event *sqlcollapse.Event) identity {
	return identity{event.Name, event.Statement, event.Fingerprint}
}

// Label names the statement within a sentence.
func (id identity) Label() string {
	const head, tail = 20, 50 // statements with the same columns differ at their ends
	if id.Name != "" {
		return id.Name
	}
	if text := []rune(id.Statement); len(text) > head+tail {
		return "“" + string(text[:head]) + " … " + string(text[len(text)-tail:]) + "”"
	}
	return "“" + id.Statement + "”"
}

// A saving is some calls, and the database's time for them.
type saving struct {
	Calls int64
	Time  amount
}

func (s saving) plus(o saving) saving { return saving{s.Calls + o.Calls, s.Time.plus(o.Time)} }

// beyond returns how much more s is than o. Its time is only a guess.
func (s saving) beyond(o saving) saving {
	return saving{s.Calls - o.Calls, amount{Guess: s.Time.Guess - o.Time.Guess}}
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

	byAge, byTags saving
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

// AlwaysFails reports whether no call has succeeded.
func (s *statement) AlwaysFails() bool {
	var failed int64
	for _, e := range s.Errors {
		failed += e.Calls
	}
	return failed == s.Calls
}

// orders are the values of ?sort=.
var orders = map[string]func(a, b *statement) int{
	"time": func(a, b *statement) int { return cmp.Compare(b.Time, a.Time) },
	"name": func(a, b *statement) int {
		return cmp.Compare(strings.ToLower(cmp.Or(a.Name, a.Statement)), strings.ToLower(cmp.Or(b.Name, b.Statement)))
	},
	"saving":   func(a, b *statement) int { return cmp.Compare(plus(b.Saved, b.CouldSave), plus(a.Saved, a.CouldSave)) },
	"calls":    func(a, b *statement) int { return cmp.Compare(b.Calls, a.Calls) },
	"shared":   func(a, b *statement) int { return cmp.Compare(b.Shared, a.Shared) },
	"cached":   func(a, b *statement) int { return cmp.Compare(b.Cached, a.Cached) },
	"executed": func(a, b *statement) int { return cmp.Compare(b.Executions, a.Executions) },
}

// byRank goes by the database time that a statement would take if nothing were shared.
func byRank(a, b statement) int {
	return cmp.Or(cmp.Compare(plus(b.Time, b.Saved), plus(a.Time, a.Saved)), cmp.Compare(b.Calls, a.Calls),
		cmp.Compare(a.Statement, b.Statement), cmp.Compare(a.Name, b.Name), cmp.Compare(a.fingerprint, b.fingerprint))
}
