package cache

import (
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

// A store is the bounded map of entries. Reading otter's is a fifth of the cost of a hit, so most hits are
// answered from slots, which holds the entry that was last read for each value of a key's first bits.
type store[V any] struct {
	*otter.Cache[Key, *Entry[V]]
	slots [1 << 14]atomic.Pointer[Entry[V]]
}

func newStore[V any](maxBytes int64, h *history) *store[V] {
	s := new(store[V])
	s.Cache = otter.Must(&otter.Options[Key, *Entry[V]]{
		MaximumWeight: uint64(maxBytes),
		Weigher:       func(_ Key, e *Entry[V]) uint32 { return uint32(e.weight()) },
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[Key, *Entry[V]]) time.Duration {
			return e.Value.window
		}),
		// Evicting on the caller's goroutine holds the bound at all times, and starts no goroutines.
		Executor: func(fn func()) { fn() },
		OnAtomicDeletion: func(e otter.DeletionEvent[Key, *Entry[V]]) {
			if wasRemoved := e.Value.removed.Swap(true); !wasRemoved {
				e.Value.release(h)
			}
			s.slot(&e.Key).CompareAndSwap(e.Value, nil)
		},
	})
	return s
}

func (s *store[V]) slot(key *Key) *atomic.Pointer[Entry[V]] {
	return &s.slots[int(binary.LittleEndian.Uint16(key[:]))%len(s.slots)]
}

func (s *store[V]) get(key *Key) *Entry[V] {
	slot := s.slot(key)
	// One hit in eight still goes to otter, which evicts by how often an entry is read.
	if e := slot.Load(); e != nil && e.key == *key && !e.removed.Load() && rand.Uint32()%8 != 0 {
		return e
	}
	e, found := s.GetIfPresent(*key)
	if !found || slot.Load() == e {
		return e
	}
	slot.Store(e)
	if e.removed.Load() {
		slot.CompareAndSwap(e, nil) // or it would stay in memory, uncounted
	}
	return e
}
