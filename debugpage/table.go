package debugpage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

const (
	maxStatements = 500

	// A full table drops many statements at once. That spreads the cost of ranking, and gives each newcomer
	// time to earn its place.
	keptStatements = 375
)

// A table has an entry for each of the statements that matter most. Its zero value is ready for concurrent use.
type table struct {
	mu      sync.RWMutex
	entries map[identity]*entry
	since   time.Time

	dropped, droppedReads int64
}

type identity struct{ name, statement string }

func (t *table) record(_ context.Context, event sqlcollapse.Event) {
	t.mu.RLock()
	e := t.entries[identity{event.Name, event.Statement}]
	if e != nil {
		e.add(&event)
	}
	t.mu.RUnlock()
	if e == nil {
		t.insert(&event)
	}
}

func (t *table) insert(event *sqlcollapse.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := identity{event.Name, event.Statement}
	e := t.entries[id]
	if e == nil {
		if t.entries == nil {
			t.entries = make(map[identity]*entry)
		}
		if len(t.entries) == maxStatements {
			t.makeRoom()
		}
		e = &entry{statement: statement{Name: event.Name, Statement: event.Statement}}
		t.entries[id] = e
	}
	e.add(event)
}

// makeRoom drops the entries of the lowest rank, but those that diverged last of all. It needs the write lock.
func (t *table) makeRoom() {
	statements, _ := ranked(slices.Collect(maps.Values(t.entries)))
	slices.SortStableFunc(statements, func(a, b statement) int { return cmp.Compare(min(b.Diverged, 1), min(a.Diverged, 1)) })
	for _, s := range statements[keptStatements:] {
		delete(t.entries, identity{s.Name, s.Statement})
		t.dropped++
		t.droppedReads += s.reads()
	}
}

func (t *table) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries, t.since, t.dropped, t.droppedReads = nil, time.Now(), 0, 0
}

// report returns the table's part of a report.
func (t *table) report() *report {
	t.mu.RLock()
	entries := slices.Collect(maps.Values(t.entries))
	r := &report{Since: t.since, Dropped: t.dropped, Total: total{Reads: t.droppedReads}}
	t.mu.RUnlock()
	var o overhead
	r.Statements, o = ranked(entries)
	r.Rough = o.wait > tooBusy
	return r
}

func ranked(entries []*entry) ([]statement, overhead) {
	statements, o := make([]statement, len(entries)), overheadOf(entries)
	for i, e := range entries {
		statements[i] = e.snapshot(o)
	}
	slices.SortFunc(statements, func(a, b statement) int { return byRank(&a, &b) })
	return statements, o
}

func overheadOf(entries []*entry) overhead {
	var usual, least, spread []time.Duration
	for _, e := range entries {
		e.mu.Lock()
		if t := &e.timings; t.count >= enoughExecutions {
			usual = append(usual, e.executed.total(t.low())/time.Duration(e.executed.calls))
			least, spread = append(least, t.least), append(spread, t.spread())
		}
		e.mu.Unlock()
	}
	if len(usual) < enoughStatements {
		return overhead{}
	}
	quickest := slices.Index(usual, slices.Min(usual))
	o := overhead{roundTrip: slices.Min(least), spread: max(spread[quickest], 1)}
	o.wait = max(usual[quickest]-o.roundTrip, 0)
	if o.roundTrip >= maxRoundTrip {
		o.roundTrip = 0
	}
	return o
}
