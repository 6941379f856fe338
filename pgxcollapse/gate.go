package pgxcollapse

import (
	"context"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/waitqueue"
)

// A gate puts the calls that wait for a connection in the order in which they, or their transactions, began.
//
// pgxpool serves in order of arrival. A held-back transaction that needs a connection for its second statement would
// there wait behind all who came since its first. Under overload each would get half way, and none would commit. So
// only a few calls at a time wait in pgxpool, and the others wait here.
type gate struct {
	mu      sync.Mutex
	room    int32                          // how many more may wait in pgxpool
	waiting waitqueue.Queue[chan struct{}] // each channel is closed when its call is let in
}

// enter waits for the call's turn. Unless it fails, leave must follow. A zero since means now.
func (g *gate) enter(ctx context.Context, since time.Time) error {
	g.mu.Lock()
	if g.room > 0 {
		g.room--
		g.mu.Unlock()
		return nil
	}
	admitted := make(chan struct{})
	w := g.waiting.Add(admitted, since, time.Time{}) // like pgxpool, it passes nobody over for a near deadline
	g.mu.Unlock()

	select {
	case <-admitted:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-admitted: // in the meantime, so its turn goes to the next
		g.leaveLocked()
	default:
		g.waiting.Remove(w)
	}
	return ctx.Err()
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaveLocked()
}

func (g *gate) leaveLocked() {
	if next := g.waiting.Next(); next != nil {
		close(next.Value)
	} else {
		g.room++
	}
}
