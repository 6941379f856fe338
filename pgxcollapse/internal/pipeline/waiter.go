package pipeline

import (
	"context"
	"errors"
	"sync"
)

// A waiter is a read that waits in a queue or is in a pipeline. It is settled once it has its outcome.
type waiter struct {
	ctx      context.Context
	done     chan struct{} // closed when it is settled, or has become an acquirer
	promoted bool          // to an acquirer; guarded by the history's mutex

	// The read's call returns once it is settled, and may then reuse its arguments and its context. So the pipeline
	// touches those only under mu, and only until then.
	mu      sync.Mutex
	settled bool
	outcome Reply
	read    Read
	conn    Conn
	script  script
	traced  bool // the context that the tracer returned is watched in place of ctx
}

func newWaiter(ctx context.Context, r *Read) *waiter {
	return &waiter{ctx: ctx, read: *r, done: make(chan struct{})}
}

// await returns once w is settled, which it does itself if its context ends.
func (w *waiter) await() {
	select {
	case <-w.done:
		return
	case <-w.ctx.Done():
	}
	w.unlessSettled(func() {
		if !w.traced {
			w.settleLocked(Reply{Err: w.ctx.Err()})
		}
	})
	<-w.done
}

// unlessSettled calls use unless w is settled, and reports whether it did. It is a [guard].
func (w *waiter) unlessSettled(use func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.settled {
		return false
	}
	use()
	return true
}

// startLocked starts the read's script on c.
func (w *waiter) startLocked(c Conn) error {
	w.conn = c
	w.read.Progress.Connecting(false)
	if err := w.read.Progress.Sending(); err != nil {
		return err
	}
	if err := w.script.start(w.ctx, c, &w.read); err != nil {
		return err
	}
	if st := w.script.read(); st.endsByItself {
		w.traced = true
		st.stopWatching = context.AfterFunc(st.traced, w.tracedContextEnded)
	}
	return nil
}

// tracedContextEnded settles w. A deadline of the tracer's is for the read alone, and the other reads of the pipeline
// may have used it up. So the read then goes again, with a new one.
func (w *waiter) tracedContextEnded() {
	defer func() { _ = recover() }() // no caller is there to be told of a tracer's panic
	w.unlessSettled(func() {
		err := w.script.read().traced.Err()
		if err == context.DeadlineExceeded {
			err = w.ctx.Err()
		}
		w.settleLocked(Reply{Err: err})
	})
}

// settle reports false if w was settled before.
func (w *waiter) settle(o Reply) bool {
	return w.unlessSettled(func() { w.settleLocked(o) })
}

// sendAlone settles w with no answer, unless it has one.
func (w *waiter) sendAlone() {
	defer func() { _ = recover() }() // a tracer's panic happens again when the read goes alone, where its caller is told
	w.settle(Reply{})
}

// errAgain is what the tracer is told of a read that goes again.
var errAgain = errors.New("pgxcollapse: another read of the pipeline was in the way, so this one is sent again")

func (w *waiter) settleLocked(o Reply) {
	defer close(w.done)
	w.settled = true
	w.outcome = o
	switch {
	case o.Result != nil:
		w.script.endStep(w.conn, o.Result.CommandTag(), o.Result.Err())
		if o.Result.Err() == nil {
			w.script.traceCommit(w.conn)
		}
	case o.Err != nil:
		w.script.fail(w.conn, o.Err)
	default:
		w.script.fail(w.conn, errAgain)
	}
}
