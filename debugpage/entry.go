package debugpage

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// maxKinds is how many details of reasons, and how many kinds of error, one statement tells apart.
const maxKinds = 8

// An entry counts the events of one statement.
type entry struct {
	mu sync.Mutex
	statement

	timings             timings       // of the executions that succeeded
	lastTook            time.Duration // stands in for them while there are none
	queued              bool          // some of them include the wait for a connection
	executed, spared    cost
	repeated, unchanged [len(ages)]cost
}

func (e *entry) add(event *sqlcollapse.Event) {
	var failure errorCount
	if event.Err != nil {
		failure = kindOf(event.Err)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.Calls++
	e.InTx += one(event.InTx)
	e.Diverged += one(event.Diverged)
	e.Inconclusive += one(event.Inconclusive)
	e.Waited = plus(e.Waited, event.Duration)
	e.PeakWaiters = max(e.PeakWaiters, event.Waiters)
	e.lastTook = cmp.Or(event.Execution, e.lastTook)
	switch event.Outcome {
	case sqlcollapse.OutcomeExecuted, sqlcollapse.OutcomeBypassed:
		e.Executions++
		e.executed.add(event.Quickest)
		if event.Err == nil {
			e.timings.add(cmp.Or(event.Execution, event.Duration))
			e.queued = e.queued || event.Execution == 0 && !event.InTx
		}
	case sqlcollapse.OutcomeShared:
		e.Shared++
		e.spared.add(0)
	case sqlcollapse.OutcomeCached, sqlcollapse.OutcomeStale:
		e.Cached++
		if event.Err == nil { // StaleIfError answers only after the database was tried
			e.spared.add(0)
		}
	}
	if event.Reason == sqlcollapse.ReasonObserve {
		e.addObserved(event)
	}
	if event.Reason != "" {
		e.addReason(event.Reason, event.Detail)
	}
	if event.KeptApartBy != "" {
		e.addReason(keptApart, event.KeptApartBy)
	}
	if event.Err != nil {
		e.addError(failure)
	}
}

func (e *entry) addObserved(event *sqlcollapse.Event) {
	e.Observed++
	e.Overlapped += one(event.Waiters > 1)
	e.Shareable += one(event.Shareable)
	for i := range ages {
		if event.Repeated[i] {
			e.repeated[i].add(event.Quickest)
		}
		if event.Unchanged[i] {
			e.unchanged[i].add(event.Quickest)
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

func (e *entry) snapshot(o overhead) statement {
	e.mu.Lock()
	s, low, least := e.statement, cmp.Or(e.timings.low(), e.lastTook), e.timings.least
	// A spread far beyond what waiting explains is work: some arguments are dearer than others.
	if spread := e.timings.spread(); o.spread > 0 && !e.queued && spread > times(spreadMargin, o.spread) {
		least = max(least, plus(low, spread-o.spread-o.wait))
	}
	total := func(c cost) time.Duration { return c.work(low, least, o) }
	s.Time, s.Saved = total(e.executed), total(e.spared)
	for i, age := range ages {
		all, same := e.repeated[i], e.unchanged[i]
		s.Repeats[i] = repeats{age, all.calls, total(all), same.calls, total(same)}
	}
	// Never nil, so that JSON has a list.
	s.Reasons, s.Errors = append([]reasonCount{}, s.Reasons...), append([]errorCount{}, s.Errors...)
	e.mu.Unlock()
	slices.SortStableFunc(s.Reasons, func(a, b reasonCount) int { return cmp.Compare(b.Calls, a.Calls) })
	slices.SortStableFunc(s.Errors, func(a, b errorCount) int { return cmp.Compare(b.Calls, a.Calls) })
	return s
}
