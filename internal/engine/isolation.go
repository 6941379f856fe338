package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// isolationFor is how long the server's word on its default isolation level is believed.
	isolationFor = time.Minute

	maxIsolations = 4096
)

// isolations holds the default level by session, since a hook may choose it by the tenant.
type isolations struct {
	asked    atomic.Bool
	stricter atomic.Bool // some answer was not READ COMMITTED

	mu      sync.Mutex
	answers map[string]isolation
	asking  chan struct{} // closed when the call that asks has its answer; nil if none does
}

type isolation struct {
	readCommitted bool
	at            time.Duration
}

// defaultIsStricter reports whether the server has lately named another level than READ COMMITTED for ctx's session.
func (e *Engine[R]) defaultIsStricter(ctx context.Context) bool {
	known := &e.isolations
	if !known.stricter.Load() {
		return false
	}
	session, _ := e.SessionID(ctx)
	known.mu.Lock()
	defer known.mu.Unlock()
	a, found := known.answers[session]
	return found && !a.readCommitted && e.clock.Elapsed()-a.at < isolationFor
}

// checkIsolation makes the call's transaction real unless it is at READ COMMITTED.
func (c *call[R]) checkIsolation(ctx context.Context) error {
	tx, known := c.Tx, &c.isolations
	// One transaction asks even if it has named its level, since that shows which context values BEGIN reads.
	for !tx.checked && (tx.byDefault || !known.asked.Load()) {
		session, _ := c.SessionID(c.values(ctx).Session)
		known.mu.Lock()
		a, found := known.answers[session]
		asking, first, now := known.asking, false, c.clock.Elapsed()
		old := found && now-a.at >= isolationFor
		if old {
			known.answers[session] = isolation{a.readCommitted, now} // the others go by it while this call asks
		} else if !found && asking == nil {
			known.asking, first = make(chan struct{}), true
		}
		known.mu.Unlock()

		switch {
		case old:
			if c.askIsolation(ctx, false) != nil {
				tx.resume() // in an outage a kept result may still answer, and any other read gets the error itself
			}
		case found:
			if tx.checked = true; tx.byDefault && !a.readCommitted {
				tx.MakeReal(CauseIsolation)
			}
		case first || tx.connected(): // the call that asks may be waiting for this one's connection
			if err := c.askIsolation(ctx, first); err != nil {
				return err
			}
		default:
			select {
			case <-asking:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func (c *call[R]) askIsolation(ctx context.Context, first bool) error {
	known := &c.isolations
	if first {
		defer func() {
			known.mu.Lock()
			defer known.mu.Unlock()
			close(known.asking)
			known.asking = nil
		}()
	}
	level, err := c.Tx.conn.Isolation(ctx)
	if err != nil {
		return err
	}
	if known.asked.Store(true); !c.Tx.byDefault {
		return nil
	}
	session, _ := c.SessionID(c.values(ctx).Session) // asking may have shown which values the hooks read
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.answers == nil || len(known.answers) >= maxIsolations {
		known.answers = make(map[string]isolation)
	}
	a := isolation{level == "read committed", c.clock.Elapsed()}
	if known.answers[session] = a; !a.readCommitted {
		known.stricter.Store(true)
	}
	return nil
}
