package flight

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
)

// minSilence is how long a call must have waited for its missed deadline to say anything about the connection.
const minSilence = 50 * time.Millisecond

// A Need says which results a call accepts, and what it wants done with them.
type Need struct {
	NotBefore   clock.Instant // only a flight sent after this will do
	ForgottenAt clock.Instant // likewise, and a flight sent before it is not worth queuing behind
	MaxAge      time.Duration // of a result that another process has cached
	CacheFor    time.Duration
}

func (n *Need) after() clock.Instant { return max(n.NotBefore, n.ForgottenAt) }

// add makes n cover other too.
func (n *Need) add(other *Need) {
	n.NotBefore = max(n.NotBefore, other.NotBefore)
	n.ForgottenAt = max(n.ForgottenAt, other.ForgottenAt)
	n.MaxAge = min(n.MaxAge, other.MaxAge)
	n.CacheFor = max(n.CacheFor, other.CacheFor)
}

// A Waiter is one call's place on a flight. It is on one at a time.
type Waiter struct {
	Need
	Values     ctxvalues.Source
	TxBegan    time.Time // zero outside a transaction
	prev, next *Waiter
	HasConn    bool // so a flight that it leads need not wait for one
	lent       bool
}

// Lent reports whether some work has been given w.Values. That tells calls apart by their address, so w must then not
// be reused for another call. It must not be called while w waits.
func (w *Waiter) Lent() bool { return w.lent }

type waiterList struct {
	first, last *Waiter
	count       int
}

func (l *waiterList) push(w *Waiter) {
	w.prev = l.last
	if l.last == nil {
		l.first = w
	} else {
		l.last.next = w
	}
	l.last = w
	l.count++
}

func (l *waiterList) remove(w *Waiter) {
	if w.next == nil {
		l.last = w.prev
	} else {
		w.next.prev = w.prev
	}
	if w.prev == nil {
		l.first = w.next
	} else {
		w.prev.next = w.next
	}
	w.prev, w.next = nil, nil
	l.count--
}

// An Answer is how a call's wait ended.
type Answer[T any] struct {
	Outcome *Outcome[T] // nil if the call stopped waiting
	Waiters int         // how many calls the flight had at its end

	// Taken is set for the one waiter that gets Streamed rows, which now end with its context. It must be called
	// once they are closed.
	Taken func()

	End     End
	Started bool // the outcome is of the flight that this call started

	// Silent says, with Left, that the flight's connection may be dead. Other idle ones may be too.
	Silent bool
}

// A Starter makes the work of a new flight. It is called with no lock held.
type Starter[T any] interface{ NewWork() Work[T] }

// Join waits for a flight that will do for w, which it starts if there is none, and fills a in.
//
// Its frame is on the stack of every waiting caller, so whatever can be done before or after the wait is done by
// another function.
func (g *Group[T]) Join(ctx context.Context, key *Key, w *Waiter, starter Starter[T], a *Answer[T]) {
	*a = Answer[T]{}
	var own *Flight[T]
	f, crowded := g.addWaiter(ctx, key, w, nil)
	if f == nil && !crowded {
		own = newFlight(starter.NewWork())
		f, crowded = g.addWaiter(ctx, key, w, own)
	}
	if crowded {
		a.End = Crowded
		return
	}
	if ctx.Done() == nil && g.cfg.MaxWait == 0 {
		<-f.done
	} else if left := f.wait(ctx, w, f == own, a); left {
		return
	}
	f.answer(ctx, w, own, a)
}

// addWaiter puts w on a flight that will do or, if there is none, on own, which may be nil.
func (g *Group[T]) addWaiter(ctx context.Context, key *Key, w *Waiter, own *Flight[T]) (f *Flight[T], crowded bool) {
	s := g.shard(key)
	now := g.clock.Elapsed()
	hurryAt := clock.Forever
	if deadline, ok := ctx.Deadline(); ok {
		hurryAt = clock.Add(now, max(0, time.Until(deadline)/8))
	}

	s.mu.Lock()
	q := s.queues[*key]
	f = q.joinableLocked(&w.Need, now)
	crowded = q != nil && q.waitersLocked() >= g.cfg.MaxWaiters
	if crowded || f == nil && own == nil {
		s.mu.Unlock()
		return nil, crowded
	}
	if f == nil {
		f = own
		f.born = now
		f.txBegan = w.TxBegan
		f.queue = g.queueLocked(s, key)
		f.queue.next = f
	}
	f.addLocked(w)
	if f.done == nil {
		f.done = make(chan struct{})
	}
	var next *Flight[T]
	if f.state == queued {
		if hurryAt < f.hurryAt || f.hurried && hurryAt != clock.Forever {
			f.hurryAt = hurryAt
			f.hurried = false
		}
		next = f.queue.advanceLocked(now, false)
	}
	s.mu.Unlock()
	next.start()
	return f, false
}

func (f *Flight[T]) addLocked(w *Waiter) {
	f.need.add(&w.Need)
	f.waiters.push(w)
	if f.waiters.count == 1 {
		f.lendLocked()
	}
	if f.state == queued && !w.TxBegan.IsZero() && w.TxBegan.Before(f.txBegan) {
		f.txBegan = w.TxBegan
	}
}

// wait returns once f has ended, or w has left it. In the second case it fills a in.
func (f *Flight[T]) wait(ctx context.Context, w *Waiter, starter bool, a *Answer[T]) (left bool) {
	g := f.queue.group
	since := g.clock.Elapsed()
	var late <-chan time.Time
	if g.cfg.MaxWait > 0 {
		t := time.NewTimer(g.cfg.MaxWait)
		defer t.Stop()
		late = t.C
	}
	for gone := ctx.Done(); ; {
		select {
		case <-f.done:
			return false
		case <-gone:
			silent := ctx.Err() == context.DeadlineExceeded && f.doubt(since)
			if f.leave(w, false) {
				a.End = Left
				a.Silent = silent
				return true
			}
			gone = nil
		case <-late:
			// MaxWait is for others' flights. A starter waits for those only while its own is queued.
			if f.leave(w, starter) {
				a.End = Late
				return true
			}
			late = nil
		}
	}
}

// doubt makes f overdue if a call has missed its deadline while f was on a connection that may be dead. On the
// bare driver that call would have closed the connection; here newer calls would keep the flight alive. The next
// flight is not doubted, or a query that is merely slow would never finish.
func (f *Flight[T]) doubt(since time.Duration) (doubted bool) {
	f.update(func(now time.Duration) {
		silentFor := now - max(since, f.agesFrom)
		doubted = f.idleConn && !f.besideOverdue && !f.overdue && f.waiters.count > 1 && silentFor >= minSilence
		f.overdue = f.overdue || doubted
	})
	return doubted
}

// leave takes w off the flight, unless that has ended, in which case w must take its answer. The last to leave
// ends the flight in the same step, so nobody joins one that is dying.
func (f *Flight[T]) leave(w *Waiter, onlyIfQueued bool) (left bool) {
	abandoned := false
	f.update(func(time.Duration) {
		left = !onlyIfQueued || f.state == queued
		if !left {
			return
		}
		wasFirst := f.waiters.first == w
		f.waiters.remove(w)
		if wasFirst {
			f.lendLocked()
		}
		abandoned = f.waiters.count == 0 && !f.refresh
		if abandoned {
			f.endLocked(&f.queue.group.again, f)
		}
	})
	if abandoned {
		f.wake()
	}
	return left
}

// answer fills in what the flight, which has ended, gives to w.
func (f *Flight[T]) answer(ctx context.Context, w *Waiter, own *Flight[T], a *Answer[T]) {
	w.prev, w.next = nil, nil // or one waiter that is remembered would keep all the others in memory
	*a = Answer[T]{End: f.outcome.End, Outcome: f.outcome, Started: f.source == own, Waiters: f.waiters.count}
	if a.End == Complete && !f.outcome.suits(&w.Need) {
		a.End = Again
	}
	if f.waiters.first == w && f.ctx != nil {
		a.Taken = f.ctx.follow(ctx)
	}
}
