// Package cache holds the cached results, and the history of what was forgotten.
//
// Forgetting removes nothing at once. It records an instant under a [Name], and a call accepts only a result that
// was sent after the instants of its own names. That also covers the results that are still on their way.
package cache

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
)

const (
	// overhead is the heap that an entry takes besides its value and names: the Entry, and otter's node, table
	// slot and frequency sketch.
	overhead = 416

	// maxTTL keeps otter's clock from overflowing.
	maxTTL = 100 * 365 * 24 * time.Hour

	// A result's refreshes are spaced out between these two, doubling while they bring nothing new.
	firstBackoff = 100 * time.Millisecond
	lastBackoff  = 5 * time.Second
)

// A Key names the calls that may answer each other.
type Key = [32]byte

// An Entry is a cached result. Its times are those of the Clock's Elapsed.
type Entry[V any] struct {
	Value   V
	Size    int64
	SentAt  clock.Instant
	Arrived time.Duration
	Until   time.Duration // when it is dropped
	Remote  bool          // it may be older than the history, and the fleet has checked only its own names

	// Depends is nil unless the change stream can vouch for it. It is held for as long as the entry is cached.
	Depends *match.Dependencies

	records          []*record // of the names of the call that cached it, tags first
	key              Key
	window           time.Duration // from Arrived to Until
	removed          atomic.Bool
	backoff, retryAt atomic.Int64
}

// RefreshDue reports whether the pause after the last refresh is over.
func (e *Entry[V]) RefreshDue(now time.Duration) bool { return now >= time.Duration(e.retryAt.Load()) }

// Refreshed starts the pause after a refresh. It matters only if that did not replace the entry.
func (e *Entry[V]) Refreshed(now time.Duration) {
	backoff := min(max(2*time.Duration(e.backoff.Load()), firstBackoff), lastBackoff)
	e.backoff.Store(int64(backoff))
	e.retryAt.Store(int64(now + backoff))
}

func (e *Entry[V]) weight() int64 {
	return e.Size + overhead + recordSize*int64(len(e.records)) + e.Depends.Size()
}

func (e *Entry[V]) release(h *history) {
	h.release(e.records)
	e.Depends.Release()
}

// hasNames reports whether e's names begin with these, and it has no other tag. That is the usual case.
func (e *Entry[V]) hasNames(names []Name) bool {
	if len(names) > len(e.records) {
		return false
	}
	for i, name := range names {
		if e.records[i].name != name {
			return false
		}
	}
	return len(names) == len(e.records) || !isTag(e.records[len(names)].name)
}

func (e *Entry[V]) names() []Name {
	names := make([]Name, len(e.records))
	for i, r := range e.records {
		names[i] = r.name
	}
	return names
}

// forgottenBy reports whether one of the records is of a name that was forgotten since e was sent.
func (e *Entry[V]) forgottenBy(records []*record) bool {
	for _, r := range records {
		if r.at.Load() >= e.SentAt {
			return true
		}
	}
	return false
}

// A Cache is safe for concurrent use.
type Cache[V any] struct {
	clock    *clock.Clock
	maxBytes int64
	history  history

	// The store is made for the first result, since most databases cache none.
	store  atomic.Pointer[store[V]]
	mu     sync.Mutex // orders making the store and closing it
	closed bool
}

// New returns a Cache that holds results within maxBytes.
func New[V any](c *clock.Clock, maxBytes int64) *Cache[V] {
	return &Cache[V]{clock: c, maxBytes: maxBytes}
}

// Get returns key's result, if that was sent after notBefore and has not been forgotten. names are the call's tags,
// followed by any of its names that do not follow from key. The caller judges the result's age, also against Until.
//
// If the result was cached by a call with the same tags, Get takes no lock.
func (c *Cache[V]) Get(key *Key, names []Name, notBefore clock.Instant) *Entry[V] {
	store := c.store.Load()
	if store == nil {
		return nil
	}
	e := store.get(key)
	if e == nil || e.SentAt <= max(notBefore, c.history.all.Load()) || !c.suits(e, names) {
		return nil
	}
	return e
}

func (c *Cache[V]) suits(e *Entry[V], names []Name) bool {
	switch {
	case !e.Remote && e.SentAt > c.history.last.Load():
		return true
	case e.hasNames(names):
		return !e.forgottenBy(e.records)
	case e.Remote && !Covers(e.names(), names):
		return false
	}
	// The call goes by its own tags, and not by those of the call that cached e.
	others := e.records
	for len(others) > 0 && isTag(others[0].name) {
		others = others[1:]
	}
	return !e.forgottenBy(others) && e.SentAt > c.Forgotten(names)
}

// Put caches e for a call with these names, tags first, unless what is cached was sent later. A result stays for as long
// as the one that it replaces was to, since the call that asked for that window may still rely on it.
//
// It reports false if e is larger than the whole Cache.
func (c *Cache[V]) Put(key Key, names []Name, e *Entry[V]) (fits bool) {
	e.records = c.history.hold(names)
	e.Depends.Hold()
	fits = e.weight() <= min(c.maxBytes, math.MaxUint32)
	if !fits || !c.put(key, e) {
		e.release(&c.history)
	}
	return fits
}

func (c *Cache[V]) put(key Key, e *Entry[V]) (stored bool) {
	store := c.open()
	if store == nil || e.SentAt <= c.history.all.Load() || e.forgottenBy(e.records) {
		return false
	}
	store.Compute(key, func(old *Entry[V], found bool) (*Entry[V], otter.ComputeOp) {
		if found {
			if old.SentAt > e.SentAt || old.SentAt == e.SentAt && old.Until >= e.Until {
				return old, otter.CancelOp
			}
			e.Until = max(e.Until, old.Until)
		}
		e.key = key
		e.window = min(e.Until-e.Arrived, maxTTL)
		stored = true
		return e, otter.WriteOp
	})
	return stored
}

func (c *Cache[V]) open() *store[V] {
	if store := c.store.Load(); store != nil {
		return store
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed && c.store.Load() == nil {
		c.store.Store(newStore[V](c.maxBytes, &c.history))
	}
	return c.store.Load()
}

// Drop removes e, unless another result has taken its place.
func (c *Cache[V]) Drop(e *Entry[V]) {
	store := c.store.Load()
	if store == nil {
		return
	}
	store.Compute(e.key, func(cached *Entry[V], _ bool) (*Entry[V], otter.ComputeOp) {
		if cached != e {
			return cached, otter.CancelOp
		}
		return nil, otter.InvalidateOp
	})
}

// Bytes returns what the results count towards the limit.
func (c *Cache[V]) Bytes() int64 {
	if store := c.store.Load(); store != nil {
		return int64(store.WeightedSize())
	}
	return 0
}

// Close drops the results, and caches no more.
func (c *Cache[V]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if store := c.store.Swap(nil); store != nil {
		store.StopAllGoroutines()
	}
}
