// Package waitqueue decides which of the callers that wait for a connection is served next.
//
// The one that has waited longest is, until the pool is overloaded. Then that order would serve each caller when its
// deadline is nearly over, and none would finish. So once a caller has run out of time after it was served, those
// with about as little time left are passed over, for as long as others wait.
package waitqueue

import (
	"container/heap"
	"container/list"
	"slices"
	"sync/atomic"
	"time"
)

// A Waiter is one caller in a Queue.
type Waiter[T any] struct {
	Value   T
	Arrived time.Time

	since    time.Time
	deadline time.Time // zero if it has none
	served   time.Time // set only if it has a deadline

	// It is in one of the lists, in the heap, or in neither.
	list    *list.List
	element *list.Element
	index   int    // in the heap, or -1
	serial  uint64 // orders equal times in the heap
}

// A Queue has no lock: its user's lock must guard all methods but Finished. The zero value is empty.
type Queue[T any] struct {
	// Most waiters count from their arrival, and so come in order. Only the others pay for a heap.
	inOrder list.List
	earlier waiterHeap[T]
	serial  uint64

	passedOver list.List
	needed     atomic.Int64 // the time.Duration that a waiter must have left; zero unless the pool is overloaded
}

// Len returns the number of waiters.
func (q *Queue[T]) Len() int { return q.inOrder.Len() + len(q.earlier) + q.passedOver.Len() }

// Add adds a caller that counts as waiting since the given time, or from now if that is zero. A zero deadline is none.
func (q *Queue[T]) Add(value T, since, deadline time.Time) *Waiter[T] {
	if q.Len() == 0 {
		q.needed.Store(0) // any overload is over
	}
	w := &Waiter[T]{Value: value, Arrived: time.Now(), since: since, deadline: deadline, index: -1}
	if since.IsZero() {
		w.since = w.Arrived
		w.appendTo(&q.inOrder)
		return w
	}
	q.serial++
	w.serial = q.serial
	heap.Push(&q.earlier, w)
	return w
}

func (w *Waiter[T]) appendTo(l *list.List) {
	w.list = l
	w.element = l.PushBack(w)
}

// Remove takes w out of the queue, if it is still there.
func (q *Queue[T]) Remove(w *Waiter[T]) {
	switch {
	case w.list != nil:
		w.list.Remove(w.element)
		w.list = nil
		w.element = nil
	case w.index >= 0:
		heap.Remove(&q.earlier, w.index)
	}
}

// Next removes and returns the waiter to serve, or nil if there is none.
func (q *Queue[T]) Next() *Waiter[T] {
	for w := q.longestWaiting(); w != nil; w = q.longestWaiting() {
		if !q.isShortOfTime(w) {
			return q.serve(w)
		}
		q.Remove(w)
		w.appendTo(&q.passedOver)
	}
	if last := q.passedOver.Back(); last != nil { // it is likely to have the most time left
		return q.serve(last.Value.(*Waiter[T]))
	}
	return nil
}

func (q *Queue[T]) serve(w *Waiter[T]) *Waiter[T] {
	q.Remove(w)
	if !w.deadline.IsZero() {
		w.served = time.Now()
	}
	return w
}

// longestWaiting leaves out the waiters that were passed over.
func (q *Queue[T]) longestWaiting() *Waiter[T] {
	var w *Waiter[T]
	if front := q.inOrder.Front(); front != nil {
		w = front.Value.(*Waiter[T])
	}
	if len(q.earlier) > 0 && (w == nil || !q.earlier[0].since.After(w.since)) {
		return q.earlier[0]
	}
	return w
}

// isShortOfTime reports whether waiting has left w too little time. A caller that allowed itself less than the others
// need has quicker work than theirs, and keeps its turn.
func (q *Queue[T]) isShortOfTime(w *Waiter[T]) bool {
	needed := time.Duration(q.needed.Load())
	if needed == 0 || w.deadline.IsZero() {
		return false
	}
	return time.Until(w.deadline) < needed && w.deadline.Sub(w.since) > needed
}

// Finished says that a waiter which Next returned has given its connection back. By that the queue learns how much
// time a caller needs. Concurrent calls may lose an update, which the next ones make up for.
func (q *Queue[T]) Finished(w *Waiter[T]) {
	if w.deadline.IsZero() {
		return
	}
	now := time.Now()
	needed := time.Duration(q.needed.Load())
	if now.Before(w.deadline) {
		enough := now.Sub(w.served) * 3 / 2
		if enough < needed {
			q.needed.Store(int64(needed - (needed-enough)/16))
		}
		return
	}
	// It is not known how much more it needed. Try twice what it had, but less than it would have had with no wait.
	had := w.deadline.Sub(w.served)
	waited := w.served.Sub(w.since)
	guess := had + min(had, waited/2)
	if guess > needed {
		q.needed.Store(int64(guess))
	}
}

// All returns the waiters in no particular order.
func (q *Queue[T]) All() []*Waiter[T] {
	all := slices.Clone(q.earlier)
	for _, l := range []*list.List{&q.inOrder, &q.passedOver} {
		for e := l.Front(); e != nil; e = e.Next() {
			all = append(all, e.Value.(*Waiter[T]))
		}
	}
	return all
}

// waiterHeap implements heap.Interface.
type waiterHeap[T any] []*Waiter[T]

func (h *waiterHeap[T]) Len() int { return len(*h) }

func (h *waiterHeap[T]) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	if a.since.Equal(b.since) {
		return a.serial < b.serial
	}
	return a.since.Before(b.since)
}

func (h *waiterHeap[T]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index = i
	s[j].index = j
}

func (h *waiterHeap[T]) Push(x any) {
	w := x.(*Waiter[T])
	w.index = len(*h)
	*h = append(*h, w)
}

func (h *waiterHeap[T]) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	w.index = -1
	*h = slices.Delete(*h, last, last+1)
	return w
}
