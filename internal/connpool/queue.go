package connpool

import (
	"container/heap"
	"container/list"
	"slices"
	"time"
)

// A waiter is a request that waits for a place.
type waiter struct {
	caller  Caller
	shared  bool
	arrived time.Time
	done    chan struct{} // closed when it has its lease, or the pool closes
	lease   Lease

	element *list.Element // while it is in queue.recent

	// If the request has a Since.
	since  time.Time
	serial uint64 // orders equal times
	index  int    // in queue.dated, or -1
}

// A queue orders waiters by how long their callers have waited. Most requests have no Since, and so arrive in that
// order. Only the others pay for a heap.
type queue struct {
	recent list.List // of *waiter
	dated  waiterHeap
	serial uint64
}

func (q *queue) len() int { return q.recent.Len() + len(q.dated) }

func (q *queue) add(req Request) *waiter {
	w := &waiter{caller: req.Caller, shared: req.Shared, arrived: time.Now(), done: make(chan struct{}), index: -1}
	if req.Since.IsZero() {
		w.element = q.recent.PushBack(w)
		return w
	}
	q.serial++
	w.serial = q.serial
	w.since = req.Since
	heap.Push(&q.dated, w)
	return w
}

// first returns the waiter to serve next. The queue must not be empty.
func (q *queue) first() *waiter {
	if q.recent.Len() == 0 {
		return q.dated[0]
	}
	w := q.recent.Front().Value.(*waiter)
	if len(q.dated) > 0 && !q.dated[0].since.After(w.arrived) {
		return q.dated[0]
	}
	return w
}

// remove does nothing if w has been removed already.
func (q *queue) remove(w *waiter) {
	switch {
	case w.element != nil:
		q.recent.Remove(w.element)
		w.element = nil
	case w.index >= 0:
		heap.Remove(&q.dated, w.index)
	}
}

// all returns the waiters in no particular order.
func (q *queue) all() []*waiter {
	all := slices.Clone(q.dated)
	for e := q.recent.Front(); e != nil; e = e.Next() {
		all = append(all, e.Value.(*waiter))
	}
	return all
}

// waiterHeap implements heap.Interface.
type waiterHeap []*waiter

func (h *waiterHeap) Len() int { return len(*h) }

func (h *waiterHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	if a.since.Equal(b.since) {
		return a.serial < b.serial
	}
	return a.since.Before(b.since)
}

func (h *waiterHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index = i
	s[j].index = j
}

func (h *waiterHeap) Push(x any) {
	w := x.(*waiter)
	w.index = len(*h)
	*h = append(*h, w)
}

func (h *waiterHeap) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	w.index = -1
	*h = slices.Delete(*h, last, last+1)
	return w
}
