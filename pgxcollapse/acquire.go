package pgxcollapse

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/pipeline"
)

// A conn is a connection that has been acquired. Whoever holds the value has to release it.
type conn = pipeline.Conn

// acquire is the one way in which a Pool takes a connection. txBegan is zero unless it is for a transaction that was
// held back: such a one goes before the calls that came after it, and is served while the Pool closes.
func (p *Pool) acquire(ctx context.Context, txBegan time.Time) (conn, error) {
	return p.acquireFor(ctx, txBegan, nil)
}

// acquireFor tells progress, unless that is nil, when the call no longer waits for others. It may then still dial.
func (p *Pool) acquireFor(ctx context.Context, txBegan time.Time, progress engine.Progress) (conn, error) {
	acquiring := p.waits.acquiring.Add(1)
	defer p.waits.acquiring.Add(-1)
	free := p.free()
	// A call that dials or runs a hook is still acquiring, but has already taken its place from the free ones.
	mayWait := acquiring > free
	mustWait := mayWait && (p.waits.waiting.Load() >= free || acquiring > p.maxConns)
	if mustWait {
		defer p.waits.end(p.waits.begin())
	}
	if mayWait && p.gate != nil {
		if err := p.gate.enter(ctx, txBegan); err != nil {
			return conn{}, err
		}
		defer p.gate.leave()
	}
	if txBegan.IsZero() && p.closed.Load() {
		return conn{}, cmp.Or(ctx.Err(), puddle.ErrClosedPool)
	}
	if !mustWait && progress != nil {
		progress.Connecting(false)
	}
	c, err := p.acquireChecked(ctx)
	if err != nil {
		return conn{}, err
	}
	if mustWait && progress != nil {
		progress.Connecting(false)
	}
	return c, nil
}

// acquireChecked lets the engine check which server the connection has reached. It skips those that turn out to be dead.
func (p *Pool) acquireChecked(ctx context.Context) (conn, error) {
	for try := int32(0); ; try++ {
		acquired, err := p.inner.Acquire(ctx)
		if err != nil {
			return conn{}, err
		}
		c := pipeline.Wrap(acquired, &p.limits)
		if !p.engine.FollowsChanges() {
			return c, nil
		}
		tryAnother, err := p.engine.CheckConn(&c.Server, func(sql string) (engine.Table, error) { return ask(ctx, c, sql) })
		if err == nil {
			return c, nil
		}
		c.Kill()
		c.Release()
		if !tryAnother || try == p.maxConns {
			return conn{}, err
		}
	}
}

// connect is acquire for an execution, whose hooks get x.Session.
func (p *Pool) connect(ctx context.Context, x *engine.Execution, txBegan time.Time) (conn, error) {
	if x.NoWait && !p.queues.Spare() {
		return conn{}, engine.ErrAgain
	}
	if x.Session != nil {
		ctx = x.Session
	}
	c, err := p.acquireFor(ctx, x.QueueTime(txBegan), x.Progress)
	if x.Shared && !p.dialled.Load() && ctx.Err() == nil {
		p.dialled.Store(true)
	}
	return c, err
}

// free returns how many more connections pgxpool could hand out at once.
func (p *Pool) free() int32 {
	s := p.inner.Stat()
	return s.MaxConns() - s.AcquiredConns() - s.ConstructingConns()
}

// sending asks whether the execution may go on. If not, the caller must still release c.
func sending(c conn, x *engine.Execution) error {
	if x.Progress == nil {
		return nil
	}
	err := x.Progress.Sending()
	if err == engine.ErrWrongSession {
		c.Kill()
	}
	return err
}

// waits counts the calls that found every connection in use, as database/sql does. pgxpool's own figures also count
// dials, and its older versions count every call.
type waits struct {
	acquiring atomic.Int32
	waiting   atomic.Int32 // those of them that found no connection free
	count     atomic.Int64
	nanos     atomic.Int64
}

func (w *waits) begin() time.Time {
	w.waiting.Add(1)
	w.count.Add(1)
	return time.Now()
}

func (w *waits) end(began time.Time) {
	w.waiting.Add(-1)
	w.nanos.Add(int64(time.Since(began)))
}
