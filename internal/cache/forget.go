package cache

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// generation is how many names are recorded before the older half of the records is dropped.
const generation = 16384

// Forgotten says when a call was last forgotten.
type Forgotten struct {
	Recorded clock.Instant // as far as the records show
	Dropped  clock.Instant // the latest of the records that were dropped, whatever their names
}

// Latest returns the instant that is safe for a result which this Cache does not hold.
func (f Forgotten) Latest() clock.Instant { return max(f.Recorded, f.Dropped) }

type records struct {
	all  clock.Latest // covers every name
	some atomic.Bool  // a name other than a tag has been forgotten

	rotation sync.Mutex // held from the start of a Forget until it has dropped the old records; taken before mu

	mu         sync.RWMutex
	young, old map[Name]clock.Instant
	oldUntil   clock.Instant // no record in old is later
	dropped    clock.Instant
}

func (r *records) lookUpLocked(names []Name) Forgotten {
	f := Forgotten{Recorded: r.all.Load(), Dropped: r.dropped}
	for _, n := range names {
		f.Recorded = max(f.Recorded, r.young[n], r.old[n])
	}
	return f
}

// NamesMatter reports whether a scope or a query was ever forgotten. Until then, calls need only their tags.
func (c *Cache[V]) NamesMatter() bool { return c.records.some.Load() }

// Forgotten returns when a call with these names was last forgotten.
func (c *Cache[V]) Forgotten(names []Name) Forgotten {
	r := &c.records
	if len(names) == 0 {
		return Forgotten{Recorded: r.all.Load()}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.lookUpLocked(names)
}

// ForgetAll puts every result that has been sent out of reach.
func (c *Cache[V]) ForgetAll() {
	c.records.all.Raise(c.clock.Tick())
	if store := c.store.Load(); store != nil {
		store.InvalidateAll()
	}
}

// Forget puts the results that have been sent out of reach of the calls that have one of the names.
func (c *Cache[V]) Forget(names ...Name) {
	if slices.Contains(names, Everything) {
		c.ForgetAll()
		return
	}
	r := &c.records
	r.rotation.Lock()
	defer r.rotation.Unlock()
	for _, n := range names {
		if !isTag(n) {
			r.some.Store(true)
		}
		if r.young == nil || len(r.young) >= generation {
			c.rotate()
		}
		r.mu.Lock()
		r.young[n] = c.clock.Tick()
		r.mu.Unlock()
	}
}

// rotate drops the old records, after it has removed the results that they stand against. Reads go on meanwhile.
func (c *Cache[V]) rotate() {
	r := &c.records
	r.mu.Lock()
	if len(r.old) > 0 {
		r.dropped = r.oldUntil // from here on, Put refuses what the sweep would have to find
	}
	r.mu.Unlock()

	if store := c.store.Load(); store != nil && len(r.old) > 0 {
		for key, e := range store.All() {
			if slices.ContainsFunc(e.Names, func(n Name) bool { return r.old[n] >= e.SentAt }) {
				store.Invalidate(key)
			}
		}
	}

	r.mu.Lock()
	r.young, r.old, r.oldUntil = make(map[Name]clock.Instant), r.young, c.clock.Tick()
	r.mu.Unlock()
}
