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
			p.mu.Lock()
			reliedOn := p.reliedOnLocked()
			p.mu.Unlock()
			if !reliedOn && o.settled.CompareAndSwap(false, true) {
				p.freePlace()
			}
		})
	})
}

// reclaim reports whether the lease still has its place. o may be nil.
func (o *orphan) reclaim() bool {
	if o == nil {
		return true
	}
	o.stop()
	return o.settled.CompareAndSwap(false, true)
}
