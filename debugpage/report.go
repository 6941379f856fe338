package debugpage

import (
	"cmp"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// A report is what the page shows. Its field names are those of the JSON.
type report struct {
	Mode       string
	Since      time.Time // of all but Stats, which are since the Source was made
	Stats      sqlcollapse.Stats
	Dropped    int64 // statements that made room for others
	Rough      bool  // waiting is so much of every execution that the times and their order may be wrong
	Total      total
	Obstacles  []string
	Statements []statement

	Sort string `json:"-"`
}

// A total adds up the statements that read. Reads also has the calls of those that were dropped.
type total struct {
	Reads, Executions, Shared, Cached, Observed, CouldSaveCalls int64
	Time, Saved, Waited, CouldSave                              time.Duration

	// What the marks would save if the statements whose rows change went without tags.
	UntaggedCalls int64
	UntaggedTime  time.Duration
}

// Worth is the database time that the reads would take if nothing were shared.
func (t total) Worth() time.Duration { return plus(t.Time, t.Saved) }

// Spared counts the reads that did not reach the database.
func (t total) Spared() int64 { return t.Shared + t.Cached }

func (t *total) add(s *statement) {
	t.Reads += s.Calls
	t.Executions += s.Executions
	t.Shared += s.Shared
	t.Cached += s.Cached
	t.Observed += s.Observed
	t.CouldSaveCalls += s.CouldSaveCalls
	untagged := cmp.Or(s.Untagged(), &repeats{Calls: s.CouldSaveCalls, Time: s.CouldSave})
	t.UntaggedCalls, t.UntaggedTime = t.UntaggedCalls+untagged.Calls, plus(t.UntaggedTime, untagged.Time)
	t.Time, t.Saved = plus(t.Time, s.Time), plus(t.Saved, s.Saved)
	t.Waited, t.CouldSave = plus(t.Waited, s.Waited), plus(t.CouldSave, s.CouldSave)
}

func (h *handler) report(order string) *report {
	r := h.table.report()
	r.Mode, r.Stats, r.Sort = h.source.Mode().String(), h.source.Stats(), order
	for i := range r.Statements {
		s := &r.Statements[i]
		s.advise()
		if s.reads() > 0 {
			r.Total.add(s)
		}
	}
	r.Obstacles = obstacles(r.Statements, r.Total.Reads)
	slices.SortStableFunc(r.Statements, func(a, b statement) int { return orders[order](&a, &b) })
	return r
}

// Diverged returns the statements whose rows seem to go by who asks.
func (r *report) Diverged() []statement {
	return slices.DeleteFunc(slices.Clone(r.Statements), func(s statement) bool { return s.Diverged == 0 })
}
