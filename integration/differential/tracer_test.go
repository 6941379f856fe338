package differential

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// A tracer counts statements, and can give those at a gate a deadline.
type tracer struct {
	running  atomic.Int64
	writes   atomic.Int64 // that succeeded
	deadline atomic.Pointer[context.Context]
}

// countedKey marks the statements whose end is awaited. pgx itself reports ends without a start for a batch, and may
// report no end for a statement that it cannot send.
type countedKey struct{}

func (t *tracer) TraceQueryStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	counted := ctx.Err() == nil && !conn.IsClosed()
	if counted {
		t.running.Add(1)
	}
	ctx = context.WithValue(ctx, countedKey{}, counted)
	if deadline := t.deadline.Load(); deadline != nil && strings.Contains(data.SQL, "gate(") {
		return expireWith(ctx, *deadline)
	}
	return ctx
}

func (t *tracer) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	if ctx.Value(countedKey{}) == true {
		t.running.Add(-1)
	}
	if data.Err == nil && (data.CommandTag.Update() || data.CommandTag.Insert()) {
		t.writes.Add(1)
	}
}

// summary describes what the tracer has seen, once the pool is closed.
func (t *tracer) summary() string {
	// A query that its last caller has left may still be ending.
	soon(rig.Patience/10, func() bool { return t.running.Load() == 0 })
	return fmt.Sprintf("; traced %d writes, and %d starts without an end", t.writes.Load(), t.running.Load())
}

// An expiring context meets its deadline when it is told to, so that a busy machine cannot make that too early.
type expiring struct {
	context.Context
	trigger context.Context
	at      time.Time
}

func expireWith(values, trigger context.Context) context.Context {
	return expiring{context.WithoutCancel(values), trigger, time.Now().Add(time.Hour)}
}

func (e expiring) Deadline() (time.Time, bool) { return e.at, true }
func (e expiring) Done() <-chan struct{}       { return e.trigger.Done() }

func (e expiring) Err() error {
	if e.trigger.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}
