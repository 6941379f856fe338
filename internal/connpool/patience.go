package connpool

import (
	"context"
	"sync/atomic"
	"time"
)

// inBackground runs driver code that may hang on a goroutine of its own. A panic there would end the process,
// where on a caller's goroutine it need not, so it is dropped.
func inBackground(work func()) (done <-chan struct{}) {
	c := make(chan struct{})
	go func() {
		defer close(c)
		defer func() { _ = recover() }()
		work()
	}()
	return c
}

// waitFor reports whether done was closed before limit had passed or ctx had ended.
func waitFor(ctx context.Context, done <-chan struct{}, limit time.Duration) bool {
	t := time.NewTimer(limit)
	defer t.Stop()
	select {
	case <-done:
		return true
	case <-t.C:
	case <-ctx.Done():
	}
	return false
}

// DiscardAfterPanic is Discard for a driver that has panicked, and may now hang or panic again.
func (l *Lease) DiscardAfterPanic() {
	lease := *l
	*l = Lease{}
	waitFor(context.Background(), inBackground(lease.Discard), time.Second)
}

// An orphan is the place of a flight's lease, which no virtual connection stands for.
type orphan struct {
	settled atomic.Bool // the place has been freed, by one side or the other
	stop    func() bool
}

// WriteOffAfter frees l's place if the driver does not return soon after ctx has ended. It is for flights without
// MaxOpen. On the bare driver a call that hangs keeps its virtual connection, and database/sql makes another. A
// flight's callers have gone on with theirs, and would queue behind it.
func (l *Lease) WriteOffAfter(ctx context.Context) {
	p := l.pool
	if !p.seated() {
		return
	}
	o := new(orphan)
	l.orphan = o
	o.stop = context.AfterFunc(ctx, func() {
		time.AfterFunc(patience, func() {
			if p.mayWriteOff() && o.settled.CompareAndSwap(false, true) {
				p.freePlace()
			}
		})
	})
}

// mayWriteOff reports whether the next call may go without the session of a connection that hangs. A server's
// session does not outlast a cancelled call on the bare driver either, so only a pool of one has to wait for it.
func (p *Pool) mayWriteOff() bool {
	p.mu.Lock()
	reliedOn := p.reliedOnLocked()
	p.mu.Unlock()
	return !reliedOn || p.cfg.Remote && p.OuterLimit != nil && p.OuterLimit() != 1
}

// reclaim reports whether the lease still has its place. o may be nil.
func (o *orphan) reclaim() bool {
	if o == nil {
		return true
	}
	o.stop()
	return o.settled.CompareAndSwap(false, true)
}
