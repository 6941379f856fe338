// Package cache holds the kept results, and the record of what was forgotten.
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

// An Entry is a kept result. Its times are those of the Clock's Elapsed.
type Entry[V any] struct {
	Value   V
	Size    int64
	SentAt  clock.Instant
	Arrived time.Duration
	Until   time.Duration // when it is dropped
	Names   []Name        // of the call that kept it
	Remote  bool          // it may be older than the records, and the fleet has vouched only for Names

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

func (e *Entry[V]) weight() int64 { return e.Size + overhead + 8*int64(cap(e.Names)) }

// A Cache is safe for concurrent use.
type Cache[V any] struct {
	clock    *clock.Clock
	maxBytes int64
	records  records

	// The store is made for the first result, since most databases keep none.
	store  atomic.Pointer[store[V]]
	mu     sync.Mutex // orders making the store and closing it
	closed bool
}

// New returns a Cache that holds results within maxBytes.
func New[V any](c *clock.Clock, maxBytes int64) *Cache[V] {
	return &Cache[V]{clock: c, maxBytes: maxBytes}
}

// Get returns key's result, if that has not expired and was not forgotten for a call with these names. The
// caller must have got f before it calls Get.
func (c *Cache[V]) Get(key Key, names []Name, f Forgotten, now time.Duration) *Entry[V] {
	store := c.store.Load()
	if store == nil {
		return nil
	}
	e := store.get(key)
	if e == nil || now >= e.Until || e.SentAt <= f.Recorded {
		return nil
	}
	// Before a record is dropped it removes the results that have its name. For other names nothing is known.
	if (e.SentAt <= f.Dropped || e.Remote) && !Covers(e.Names, names) {
		return nil
	}
	return e
}

// Put keeps e, unless what is kept was sent later. A result stays for as long as the one that it replaces was
// to, since the call that asked for that window may still rely on it.
//
// It reports false if e is larger than the whole Cache.
func (c *Cache[V]) Put(key Key, e *Entry[V]) (fits bool) {
	if fits = e.weight() <= min(c.maxBytes, math.MaxUint32); fits {
		c.put(key, e)
	}
	return fits
}

func (c *Cache[V]) put(key Key, e *Entry[V]) {
	store := c.open()
	if store == nil {
		return
	}
	c.records.mu.RLock()
	defer c.records.mu.RUnlock()
	if e.SentAt <= c.records.lookUpLocked(e.Names).Latest() {
		return
	}
	store.Compute(key, func(old *Entry[V], found bool) (*Entry[V], otter.ComputeOp) {
		if found {
			if old.SentAt > e.SentAt || old.SentAt == e.SentAt && old.Until >= e.Until {
				return old, otter.CancelOp
			}
			e.Until = max(e.Until, old.Until)
		}
		e.key, e.window = key, min(e.Until-e.Arrived, maxTTL)
		return e, otter.WriteOp
	})
}

func (c *Cache[V]) open() *store[V] {
	if store := c.store.Load(); store != nil {
		return store
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed && c.store.Load() == nil {
		c.store.Store(newStore[V](c.maxBytes))
	}
	return c.store.Load()
}

// Bytes returns what the results count towards the limit.
func (c *Cache[V]) Bytes() int64 {
	if store := c.store.Load(); store != nil {
		return int64(store.WeightedSize())
	}
	return 0
}

// Close drops the results, and keeps no more.
func (c *Cache[V]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if store := c.store.Swap(nil); store != nil {
		store.StopAllGoroutines()
	}
}
