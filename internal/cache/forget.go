package cache

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

const (
	// generation is how many names are forgotten before the older half of the history is dropped.
	generation = 16384

	// batch is how many names are forgotten under one hold of the lock.
	batch = 256
)

// A record says when a name was last forgotten. It lives for as long as a result or an execution has that name.
type record struct {
	name    Name
	at      clock.Latest
	holders int // guarded by history.mu
}

// recordSize is the heap that a record takes, with its place in history.held and the pointer to it.
const recordSize = 64

// history knows when each name was last forgotten. For the names that are held it knows exactly, however many others
// are forgotten. For the rest it remembers two generations, and assumes the worst of what came before.
type history struct {
	all  clock.Latest // when Everything was forgotten
	last clock.Latest // when any other name was
	some atomic.Bool  // a name other than a tag has been forgotten

	// The store takes mu when it removes a result, so the store must not be called under it.
	mu         sync.RWMutex
	held       map[Name]*record
	young, old map[Name]clock.Instant
	oldUntil   clock.Instant // nothing in old is later
	dropped    clock.Instant // nothing that has left old is later
}

func (h *history) lookUpLocked(name Name) clock.Instant {
	if r, ok := h.held[name]; ok {
		return r.at.Load()
	}
	if at, ok := h.young[name]; ok {
		return at
	}
	if at, ok := h.old[name]; ok {
		return at
	}
	return h.dropped
}

// hold returns the records of names, in their order. release must follow.
func (h *history) hold(names []Name) []*record {
	records := make([]*record, len(names))
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held == nil {
		h.held = make(map[Name]*record)
	}
	for i, name := range names {
		r := h.held[name]
		if r == nil {
			r = &record{name: name}
			r.at.Raise(h.lookUpLocked(name))
			h.held[name] = r
		}
		r.holders++
		records[i] = r
	}
	return records
}

func (h *history) release(records []*record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range records {
		r.holders--
		if r.holders == 0 {
			delete(h.held, r.name)
		}
	}
}

func (h *history) forget(names []Name, c *clock.Clock) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := c.Tick()
	h.last.Raise(now)
	for _, name := range names {
		if !isTag(name) && !h.some.Load() {
			h.some.Store(true)
		}
		if r := h.held[name]; r != nil {
			r.at.Raise(now)
		}
		if h.young == nil || len(h.young) >= generation {
			h.rotateLocked(now)
		}
		h.young[name] = now
	}
}

// rotateLocked drops the old generation, and begins a new one in its memory.
func (h *history) rotateLocked(now clock.Instant) {
	if len(h.old) > 0 {
		h.dropped = h.oldUntil
	}
	h.young, h.old = h.old, h.young
	h.oldUntil = now
	if h.young == nil {
		h.young = make(map[Name]clock.Instant)
	}
	clear(h.young)
}

// Forget puts the results that have been sent out of reach of the calls that have one of the names. Its cost depends on
// the names alone, and not on what is cached.
func (c *Cache[V]) Forget(names ...Name) {
	if slices.Contains(names, Everything) {
		c.ForgetAll()
		return
	}
	for some := range slices.Chunk(names, batch) {
		c.history.forget(some, c.clock)
	}
}

// ForgetAll puts every result that has been sent out of reach.
func (c *Cache[V]) ForgetAll() {
	c.history.all.Raise(c.clock.Tick())
	if store := c.store.Load(); store != nil {
		store.InvalidateAll()
	}
}

// Forgotten returns an instant after which none of the names has been forgotten.
func (c *Cache[V]) Forgotten(names []Name) clock.Instant {
	h := &c.history
	at := h.all.Load()
	if len(names) == 0 || h.last.Load() <= at {
		return at
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, name := range names {
		at = max(at, h.lookUpLocked(name))
	}
	return at
}

// NamesMatter reports whether a scope or a query was ever forgotten. Until then, calls need only their tags.
func (c *Cache[V]) NamesMatter() bool { return c.history.some.Load() }

// Hold keeps exact track of names until release is called. An execution holds its names, so that its result can be
// shared and cached however many others are forgotten while it runs.
func (c *Cache[V]) Hold(names []Name) (release func()) {
	records := c.history.hold(names)
	return func() { c.history.release(records) }
}
