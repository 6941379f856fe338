package pipeline

import (
	"context"
	"runtime"
	"slices"
	"sort"
	"time"
)

// A group is what the reads of one pipeline have in common, besides their text.
type group struct {
	values   string // stands for the scope and the context values that hooks read
	begin    string
	question string
}

// A queue is the reads of one group that need a connection. A few of them, the acquirers, ask the pool for one. The
// rest wait here to be pipelined with those, so that the pool and its hooks see no call being withdrawn.
//
// It is guarded by its history's mutex.
type queue struct {
	queues    *Queues
	history   *history
	group     group
	acquirers int
	waiting   []*waiter
	timer     *time.Timer
}

const (
	// acquirerPatience is how long reads wait behind acquirers that are stuck in a dial or a hook, while a connection
	// is free.
	acquirerPatience = 50 * time.Millisecond

	// A slow statement needs an acquirer for every read. But an acquirer can no longer join a pipeline, and a statement
	// may only seem slow for a moment. So beyond eagerAcquirers, their number grows only as they are served: each
	// that leaves is replaced by up to successors.
	eagerAcquirers = 16
	successors     = 2
)

// enter puts a read into its queue. It returns no waiter if the read is an acquirer.
func (qs *Queues) enter(ctx context.Context, h *history, r *Read, g group) (*queue, *waiter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	q := h.queues[g]
	if q == nil {
		q = &queue{queues: qs, history: h, group: g}
		h.queues[g] = q
	}
	room := maxRoom
	if q.acquirers < eagerAcquirers {
		room = h.roomLocked()
	}
	full := len(q.waiting) >= q.acquirers*room
	if full || len(q.waiting) == 0 && !h.crowded() && qs.Spare() {
		q.acquirers++
		return q, nil
	}
	w := newWaiter(ctx, r)
	q.add(w)
	if q.timer == nil {
		q.timer = time.AfterFunc(acquirerPatience, q.useFreeConnection)
	}
	return q, w
}

// add keeps the reads in the order in which their transactions began, as the pool does.
func (q *queue) add(w *waiter) {
	i := sort.Search(len(q.waiting), func(i int) bool { return q.waiting[i].read.TxBegan.After(w.read.TxBegan) })
	q.waiting = slices.Insert(q.waiting, i, w)
}

func (q *queue) useFreeConnection() {
	q.history.mu.Lock()
	defer q.history.mu.Unlock()
	if len(q.waiting) > 0 && q.queues.free() > 0 {
		q.promoteLocked()
	}
	if q.acquirers > 0 {
		q.timer.Reset(acquirerPatience)
	}
}

// promoteLocked makes the read that has waited longest an acquirer.
func (q *queue) promoteLocked() {
	w := q.waiting[0]
	q.waiting[0] = nil
	q.waiting = q.waiting[1:]
	q.acquirers++
	w.promoted = true
	close(w.done)
}

// awaitPromotion reports whether the read has become an acquirer. If not, w is settled.
func (q *queue) awaitPromotion(w *waiter) bool {
	select {
	case <-w.done:
		return w.promoted
	case <-w.ctx.Done():
	}
	q.history.mu.Lock()
	if i := slices.Index(q.waiting, w); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
	promoted := w.promoted
	q.history.mu.Unlock()
	if !promoted {
		w.await()
	}
	return promoted
}

// acquire gets a connection for an acquirer, and the reads that go along. The first of those is left nil for the acquirer.
func (q *queue) acquire(r *Read, connect func() (Conn, error)) (c Conn, members []*waiter, err error) {
	suitsOthers := false
	defer func() { members = q.leave(suitsOthers) }() // also if a hook panics
	q.queues.acquiring.Add(1)
	defer q.queues.acquiring.Add(-1)
	if q.history.crowded() {
		runtime.Gosched() // the callers that a pipeline has just answered may be about to ask again
	}
	c, err = connect()
	if err == nil {
		_, stillAlike := r.Group.GroupKey()
		suitsOthers = stillAlike && Supports(c.mode)
	}
	return c, nil, err
}

// leave takes an acquirer out of the queue, and other reads with it if its connection suits them.
func (q *queue) leave(suitsOthers bool) (members []*waiter) {
	h := q.history
	h.mu.Lock()
	defer h.mu.Unlock()
	q.acquirers--
	room := h.roomLocked()
	if n := min(room, len(q.waiting)); suitsOthers && n > 0 && h.perRead > 0 {
		members = append(make([]*waiter, 1, 1+n), q.waiting[:n]...)
		clear(q.waiting[:n])
		q.waiting = q.waiting[n:]
	}
	for n := 0; n < successors && len(q.waiting) > q.acquirers*room; n++ {
		q.promoteLocked()
	}
	if q.acquirers == 0 {
		delete(h.queues, q.group)
		if q.timer != nil {
			q.timer.Stop()
		}
	}
	return members
}
