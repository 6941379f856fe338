package pgxcollapse

import (
	"container/heap"
	"context"
	"sync"
	"time"
)

// A gate puts the calls that wait for a connection in the order in which they, or their transactions, began.
//
// pgxpool serves in order of arrival. A held-back transaction that needs a connection for its second statement would
// there wait behind all who came since its first. Under overload each would get half way, and none would commit. So
// only a few calls at a time wait in pgxpool, and the others wait here.
type gate struct {
	mu      sync.Mutex
	room    int32 // how many more may wait in pgxpool
	waiting arrivals
}

type arrival struct {
	since    time.Time
	index    int // in the heap, or -1 once it has been let in
	admitted chan struct{}
}

// enter waits for the call's turn. Unless it fails, leave must follow. A zero since means now.
func (g *gate) enter(ctx context.Context, since time.Time) error {
	g.mu.Lock()
	if g.room > 0 {
		g.room--
		g.mu.Unlock()
		return nil
	}
	if since.IsZero() {
		since = time.Now()
	}
	a := &arrival{since: since, admitted: make(chan struct{})}
	heap.Push(&g.waiting, a)
	g.mu.Unlock()

	select {
	case <-a.admitted:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if a.index < 0 {
		g.leaveLocked()
	} else {
		heap.Remove(&g.waiting, a.index)
	}
	return ctx.Err()
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaveLocked()
}

func (g *gate) leaveLocked() {
	if len(g.waiting) == 0 {
		g.room++
		return
	}
	close(heap.Pop(&g.waiting).(*arrival).admitted)
}

type arrivals []*arrival

func (h arrivals) Len() int           { return len(h) }
func (h arrivals) Less(i, j int) bool { return h[i].since.Before(h[j].since) }
func (h arrivals) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}
func (h *arrivals) Push(x any) {
	x.(*arrival).index = len(*h)
	*h = append(*h, x.(*arrival))
}
func (h *arrivals) Pop() any {
	a := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	a.index = -1
	return a
}
