package debugpage

import (
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// A report is what the page shows. Its field names are those of the JSON.
type report struct {
	Mode            string
	Since           time.Time
	Next            []step
	Stats           sqlcollapse.Stats
	Dropped         int64 // statements that made room for others
	Rough           bool  // the times in Total are only guesses
	ServerTimes     bool  // pg_stat_statements has answered
	Total           total
	Obstacles       []string
	MissedEvictions []sqlcollapse.MissedEviction
	Writes          []write
	MoreWrites      bool // there are more than Writes has room for
	Statements      []statement

	View       view `json:"-"`
	UsesStream bool `json:"-"` // the advice does

	server server
}

// A total adds up the statements that read, also those that were dropped.
type total struct {
	Reads, Executions, Shared, Cached, Observed, CouldSaveCalls int64
	Time, Saved, Waited, CouldSave                              time.Duration

	// The same as CouldSaveCalls and CouldSave, since no statement's Mark has a tag.
	UntaggedCalls int64
	UntaggedTime  time.Duration

	Executed, Spared saving `json:"-"`
}

func (t *total) add(s *statement) {
	if s.Write {
		return
	}
	t.Reads += s.Calls
	t.Executions += s.Executions
	t.Shared += s.Shared
	t.Cached += s.Cached
	t.Observed += s.Observed
	t.Waited = plus(t.Waited, s.Waited)
	t.Executed = t.Executed.plus(s.Executed)
	t.Spared = t.Spared.plus(s.Spared)
	t.Time = t.Executed.Time.Guess
	t.Saved = t.Spared.Time.Guess
	t.CouldSaveCalls += s.CouldSaveCalls
	t.CouldSave = plus(t.CouldSave, s.CouldSave)
	t.UntaggedCalls = t.CouldSaveCalls
	t.UntaggedTime = t.CouldSave
}

func (h *handler) report(v view) *report {
	var server server
	if !h.table.isEmpty() {
		server = h.asker.ask(h.source)
	}
	r := h.table.report(server.usages)
	r.server = server
	r.View = v
	r.Mode = h.source.Mode().String()
	r.Stats, r.MissedEvictions = h.baseline.Load().since(h.source)
	r.ServerTimes = server.usages != nil
	r.UsesStream = r.Stats.Stream.Enabled || r.CanStream() && !v.NoStream
	for i := range r.Statements {
		r.advise(&r.Statements[i])
		r.Total.add(&r.Statements[i])
	}
	r.Rough = !r.Total.Executed.Time.Known()
	r.Obstacles = r.obstacleSentences()
	r.Next = r.nextSteps()
	for i, s := range r.Next {
		if s.Kind != stepObstacle {
			r.Next[i].SavesCalls = s.saves.Calls
		}
	}
	for _, s := range r.Statements {
		for i, offer := range s.Offers {
			s.Offers[i].SavesCalls = offer.saves.Calls
			s.Offers[i].Gain = s.Saves(offer.saves)
		}
	}
	slices.SortStableFunc(r.Statements, func(a, b statement) int { return orders[v.Sort](&a, &b) })
	return r
}

// CanStream reports whether the handle has no change stream, and as far as the page knows could have one.
func (r *report) CanStream() bool {
	return r.server.postgres && !r.server.cannotStream && !r.Stats.Stream.Enabled
}
