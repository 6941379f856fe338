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

	dropped      int64
	droppedTotal total

	writes writes
}

func (t *table) record(_ context.Context, event sqlcollapse.Event) {
	t.mu.RLock()
	written := t.lookBack(&event)
	e := t.entries[identityOf(&event)]
	if e != nil {
		e.add(&event, written)
	}
	t.mu.RUnlock()
	if e == nil {
		t.insert(&event, written)
	}
}

// lookBack reports whether one of the event's tables has been written to since the previous identical call. If that call
// was before the last reset, it makes the event no repeat.
func (t *table) lookBack(event *sqlcollapse.Event) (written bool) {
	if event.SincePrevious == 0 {
		return false
	}
	previous := time.Now().Add(-event.SincePrevious)
	if !previous.After(t.since) {
		clear(event.Repeated[:])
		clear(event.Unchanged[:])
	}
	return t.writes.since(previous, event.Tables)
}

func (t *table) insert(event *sqlcollapse.Event, written bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := identityOf(event)
	e := t.entries[id]
	if e == nil {
		if t.entries == nil {
			t.entries = make(map[identity]*entry)
		}
		if len(t.entries) == maxStatements {
			t.makeRoom()
		}
		e = &entry{statement: statement{identity: id}}
		t.entries[id] = e
	}
	e.add(event, written)
}

// makeRoom drops the entries of the lowest rank, but those that diverged last of all. It needs the write lock.
func (t *table) makeRoom() {
	statements := ranked(slices.Collect(maps.Values(t.entries)), nil)
	slices.SortStableFunc(statements, func(a, b statement) int { return cmp.Compare(min(b.Diverged, 1), min(a.Diverged, 1)) })
	for _, s := range statements[keptStatements:] {
		delete(t.entries, s.identity)
		t.dropped++
		t.droppedTotal.add(&s)
	}
}

func (t *table) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries = nil
	t.since = time.Now()
	t.dropped = 0
	t.droppedTotal = total{}
	t.writes.reset()
}

func (t *table) isEmpty() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.entries) == 0
}

// report returns the table's part of a report. Its Total has only the statements that were dropped.
func (t *table) report(usages map[uint64]usage) *report {
	t.mu.RLock()
	entries := slices.Collect(maps.Values(t.entries))
	r := &report{Since: t.since, Dropped: t.dropped, Total: t.droppedTotal}
	t.mu.RUnlock()
	r.Statements = ranked(entries, usages)
	r.Writes, r.MoreWrites = t.writes.list()
	return r
}

func ranked(entries []*entry, usages map[uint64]usage) []statement {
	var o overhead
	for _, e := range entries {
		e.mu.Lock()
		o.consider(&e.timings)
		e.mu.Unlock()
	}
	statements := make([]statement, len(entries))
	for i, e := range entries {
		statements[i] = e.snapshot(o, usages[e.fingerprint])
	}
	slices.SortFunc(statements, byRank)
	return statements
}
