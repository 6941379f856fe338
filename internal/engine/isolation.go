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
	asked   atomic.Bool
	mu      sync.Mutex
	answers map[string]isolation
	asking  chan struct{} // closed when the call that asks has its answer; nil if none does
}

type isolation struct {
	readCommitted bool
	at            time.Duration
}

// checkIsolation makes the call's transaction real unless it is at READ COMMITTED.
func (c *call[R]) checkIsolation(ctx context.Context) error {
	tx, known := c.Tx, &c.isolations
	// One transaction asks even if it has named its level, since that shows which context values BEGIN reads.
	for !tx.checked && (tx.byDefault || !known.asked.Load()) {
		session, _ := c.SessionID(c.values(ctx).Session)
		known.mu.Lock()
		a, found := known.answers[session]
		asking, first := known.asking, false
		if found = found && c.clock.Elapsed()-a.at < isolationFor; !found && asking == nil {
			known.asking, first = make(chan struct{}), true
		}
		known.mu.Unlock()

		switch {
		case found:
			if tx.checked = true; tx.byDefault && !a.readCommitted {
				tx.MakeReal(CauseIsolation)
			}
		case first || tx.conn.Reopening() > 0: // the call that asks may be waiting for this one's connection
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
	known.answers[session] = isolation{level == "read committed", c.clock.Elapsed()}
	return nil
}
