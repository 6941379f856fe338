package check

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

const (
	generation = 512 // statements that are logged before the older half of the log is dropped

	// The limits of one transaction.
	maxPendingWrites = 64
	maxPendingTags   = 4096

	// A connection can close in a transaction that a statement has begun, and nobody then says that it has ended.
	abandonedAfter = time.Hour
	manyOpen       = 4096
)

// Pending is what has been written on one connection, and has not ended. The zero value has nothing.
type Pending struct {
	writes []*loggedWrite
	open   *openWrite // nil unless it has tags
}

// InUse reports whether Wrote has to be called. A handle that caches nothing by tags is spared that.
func (c *Checker) InUse() bool { return c.inUse.Load() }

// Wrote comes before a statement that may change rows is sent.
func (c *Checker) Wrote(p *Pending, t *sqltext.Text, contextTags int) {
	w := c.writes.lookUp(t, contextTags)
	w.at.Raise(c.clock.Tick())
	if len(p.writes) < maxPendingWrites && !slices.Contains(p.writes, w) {
		p.writes = append(p.writes, w)
	}
}

// WillForget says that the tags are forgotten if p commits. Until Ended, a read that has one of them is not judged.
func (c *Checker) WillForget(p *Pending, tags []cache.Name) {
	if len(tags) == 0 {
		return
	}
	if p.open == nil {
		p.open = new(openWrite)
	}
	c.open.add(p.open, tags, c.clock.Elapsed())
}

// Ended says that p has been rolled back, or committed and its tags forgotten. It empties p.
func (c *Checker) Ended(p *Pending) {
	for _, w := range p.writes {
		w.at.Raise(c.clock.Tick()) // a transaction's writes show only now
	}
	if p.open != nil {
		c.open.remove(p.open)
	}
	clear(p.writes)
	*p = Pending{writes: p.writes[:0]}
}

// A writeLog says when each statement last wrote. One with tags on its context and the same without count as two.
type writeLog struct {
	mu         sync.RWMutex
	young, old map[Statement]*loggedWrite
}

type loggedWrite struct {
	Statement
	deletes bool
	at      clock.Latest
}

func (l *writeLog) lookUp(t *sqltext.Text, contextTags int) *loggedWrite {
	key := describe(t, min(contextTags, 1))
	l.mu.RLock()
	w := l.young[key]
	l.mu.RUnlock()
	if w != nil {
		return w
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if w := l.young[key]; w != nil {
		return w
	}
	w = l.old[key]
	delete(l.old, key)
	if w == nil {
		w = &loggedWrite{Statement: describe(t, contextTags), deletes: t.Outline().Deletes}
	}
	if l.young == nil || len(l.young) == generation {
		l.old = l.young
		l.young = make(map[Statement]*loggedWrite)
	}
	l.young[key] = w
	return w
}

// A recentWrite is a loggedWrite at one moment.
type recentWrite struct {
	*loggedWrite
	last clock.Instant
}

// since returns the statements that may have written since t.
func (l *writeLog) since(t clock.Instant) (writes []recentWrite) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, logged := range [...]map[Statement]*loggedWrite{l.young, l.old} {
		for _, w := range logged {
			if last := w.at.Load(); last >= t {
				writes = append(writes, recentWrite{w, last})
			}
		}
	}
	return writes
}

// openWrites has the tags of the writes that have not ended. Others can see a write's rows long before it forgets its
// tags: while its own rows are being read, during the rest of a batch, or in a table that knows no transactions.
type openWrites struct {
	mu  sync.Mutex
	all map[*openWrite]struct{}
}

// An openWrite is guarded by the mutex of its openWrites.
type openWrite struct {
	tags   []cache.Name
	lastAt time.Duration
}

func (o *openWrites) add(w *openWrite, tags []cache.Name, now time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(w.tags)+len(tags) > maxPendingTags {
		w.tags = []cache.Name{cache.Everything}
	} else {
		w.tags = append(w.tags, tags...)
	}
	w.lastAt = now
	if o.all == nil {
		o.all = make(map[*openWrite]struct{})
	}
	before := len(o.all)
	o.all[w] = struct{}{}
	if len(o.all) > before && len(o.all)%manyOpen == 0 {
		o.dropAbandonedLocked(now)
	}
}

func (o *openWrites) remove(w *openWrite) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.all, w)
}

func (o *openWrites) dropAbandonedLocked(now time.Duration) {
	maps.DeleteFunc(o.all, func(w *openWrite, _ struct{}) bool { return now-w.lastAt > abandonedAfter })
}

// hasAny reports whether an open write is to forget one of the names.
func (o *openWrites) hasAny(names []cache.Name, now time.Duration) bool {
	sorted := slices.Sorted(slices.Values(names))
	covers := func(tag cache.Name) bool {
		_, found := slices.BinarySearch(sorted, tag)
		return found || tag == cache.Everything
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.dropAbandonedLocked(now)
	for w := range o.all {
		if slices.ContainsFunc(w.tags, covers) {
			return true
		}
	}
	return false
}
