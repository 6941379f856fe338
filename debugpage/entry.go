package debugpage

import (
	"cmp"
	"slices"
	"sync"

	"github.com/sqlcollapse/sqlcollapse"
)

// maxKinds is how many details of reasons, and how many kinds of error, one statement tells apart.
const maxKinds = 8

// An entry counts the events of one statement.
type entry struct {
	mu sync.Mutex
	statement

	timings  timings
	answered tally // the executions behind shared calls, which stand in for timings while there are none
	spared   int64

	// The observed calls that a cache of each age would have answered: one that only expires, one that drops a result
	// when its rows change, and one that also drops it at each write to its tables.
	byAge, byChanges, byTags [len(ages)]tally

	bySharing tally // the observed calls that a running query would have answered
}

// add counts an event. written says that one of its tables has been written to since the previous identical call.
func (e *entry) add(event *sqlcollapse.Event, written bool) {
	var failure errorCount
	if event.Err != nil {
		failure = kindOf(event.Err)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.Write = e.Write || isWrite(event)
	e.Tables = event.Tables
	e.Tags = event.Tags
	e.MaxAge = max(e.MaxAge, event.MaxAge)
	e.Calls++
	e.InTx += one(event.InTx)
	e.Diverged += one(event.Diverged)
	e.Inconclusive += one(event.Inconclusive)
	e.Waited = plus(e.Waited, event.Duration)
	e.PeakWaiters = max(e.PeakWaiters, event.Waiters)
	e.addOutcome(event)
	if event.Stream.DependsOn != "" || event.Stream.NotCached != "" {
		e.Stream = event.Stream
		e.Stream.Answered = false
	}
	if event.Reason == sqlcollapse.ReasonObserve {
		e.addObserved(event, written)
	}
	if event.Reason != "" {
		e.addReason(event.Reason, event.Detail)
	}
	if event.KeptApartBy != "" {
		e.addReason(keptApart, event.KeptApartBy)
	}
	if event.Tags != "" && event.MaxAge == 0 && event.Reason == "" {
		e.addReason(tagsWithoutAge, "")
	}
	if event.Differs != "" {
		e.addReason(differs, event.Differs)
	}
	if event.Err != nil {
		e.addError(failure)
	}
}

// isWrite leaves out a query that calls an unknown function, unless it is meant to run alone. It may well be a read.
func isWrite(event *sqlcollapse.Event) bool {
	switch event.Reason {
	case sqlcollapse.ReasonBypass, sqlcollapse.ReasonModeOff:
		return event.Write
	}
	return event.Reason == sqlcollapse.ReasonWrite
}

func (e *entry) addOutcome(event *sqlcollapse.Event) {
	switch event.Outcome {
	case sqlcollapse.OutcomeExecuted, sqlcollapse.OutcomeBypassed:
		e.Executions++
		if event.Err == nil {
			e.timings.add(cmp.Or(event.Execution, event.Duration))
			e.timings.queued += one(event.Execution == 0)
		}
	case sqlcollapse.OutcomeShared:
		e.Shared++
		e.spared++
		if event.Execution > 0 {
			e.answered.add(event.Execution)
		}
	case sqlcollapse.OutcomeCached, sqlcollapse.OutcomeStale:
		e.Cached++
		e.spared += one(event.Err == nil) // StaleIfError answers only after the database was tried
	}
}

func (e *entry) addObserved(event *sqlcollapse.Event, written bool) {
	e.Observed++
	e.observedInTx = e.observedInTx || event.InTx
	e.Overlapped += one(event.Waiters > 1)
	e.Shareable += one(event.Shareable)
	if event.Unchanged[0] && !event.InTx { // in a transaction a read is Strict, and joins no query that is already running
		e.bySharing.add(event.Execution)
	}
	for i := range ages {
		if event.Repeated[i] {
			e.byAge[i].add(event.Execution)
		}
		if event.Unchanged[i] {
			e.byChanges[i].add(event.Execution)
		}
		if event.Unchanged[i] && !written {
			e.byTags[i].add(event.Execution)
		}
	}
}

func one(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func (e *entry) addReason(reason sqlcollapse.Reason, detail string) {
	for i, r := range e.Reasons {
		if r.Reason == reason && r.Detail == detail {
			e.Reasons[i].Calls++
			return
		}
	}
	if len(e.Reasons) >= maxKinds && detail != "" {
		e.addReason(reason, "")
		return
	}
	e.Reasons = append(e.Reasons, reasonCount{reason, detail, 1})
}

func (e *entry) addError(failure errorCount) {
	for i, f := range e.Errors {
		if f.Type == failure.Type && f.SQLState == failure.SQLState && f.Number == failure.Number {
			e.Errors[i].Calls++
			return
		}
	}
	if other := (errorCount{Type: "other"}); len(e.Errors) >= maxKinds && failure != other {
		e.addError(other)
		return
	}
	failure.Calls = 1
	e.Errors = append(e.Errors, failure)
}

func (e *entry) snapshot(o overhead, u usage) statement {
	e.mu.Lock()
	defer e.mu.Unlock()
	s, t := e.statement, e.timings
	if t.count == 0 {
		t.add(e.answered.mean())
	}
	p := priceOf(&t, o, u)
	s.Rough = !p.known
	s.Executed = saving{s.Executions, p.of(s.Executions)}
	s.Spared = saving{s.Shared + s.Cached, p.ofSpared(e.spared, s.Executions)}
	s.Time = s.Executed.Time.Guess
	s.Saved = s.Spared.Time.Guess

	savingOf := func(part tally) saving { return saving{part.count, p.ofPart(part, t.tally)} }
	for i, age := range ages {
		all, same, tagged := savingOf(e.byAge[i]), savingOf(e.byChanges[i]), savingOf(e.byTags[i])
		if tagged.Calls > all.Calls { // tags cache nothing for a call to which no age applies
			tagged = all
		}
		s.Repeats[i] = repeats{
			MaxAge: age, Calls: all.Calls, Time: all.Time.Guess, Unchanged: same.Calls, UnchangedTime: same.Time.Guess,
			byAge: all, byTags: tagged,
		}
	}
	if s.Diverged == 0 {
		s.BySharing = savingOf(e.bySharing)
		s.ByStream = savingOf(e.byChanges[len(ages)-1])
	}

	s.Reasons = e.reasonsLocked()
	s.Errors = append([]errorCount{}, s.Errors...) // never nil, so that JSON has a list
	slices.SortStableFunc(s.Errors, func(a, b errorCount) int { return cmp.Compare(b.Calls, a.Calls) })
	return s
}

// reasonsLocked returns those that are worth showing, the most frequent first.
func (e *entry) reasonsLocked() []reasonCount {
	repeated := (e.spared+e.byAge[len(ages)-1].count)*worthwhile >= e.Calls
	reasons := []reasonCount{} // never nil, so that JSON has a list
	for _, r := range e.Reasons {
		switch {
		case r.Reason == differs && (repeated || r.Calls*2 < e.Calls): // any statement has runs of new ids
		case r.Reason == tagsWithoutAge && e.Stream.DependsOn != "": // the stream caches it with no age
		default:
			reasons = append(reasons, r)
		}
	}
	slices.SortStableFunc(reasons, func(a, b reasonCount) int { return cmp.Compare(b.Calls, a.Calls) })
	return reasons
}
