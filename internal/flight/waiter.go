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
	MaxAge      time.Duration // of a result that another process has kept
	KeepFor     time.Duration
}

func (n *Need) after() clock.Instant { return max(n.NotBefore, n.ForgottenAt) }

// add makes n cover other too.
func (n *Need) add(other *Need) {
	n.NotBefore, n.ForgottenAt = max(n.NotBefore, other.NotBefore), max(n.ForgottenAt, other.ForgottenAt)
	n.MaxAge, n.KeepFor = min(n.MaxAge, other.MaxAge), max(n.KeepFor, other.KeepFor)
}

// A Waiter is one call's place on a flight. It is used once.
type Waiter struct {
	Need
	Values     ctxvalues.Source
	prev, next *Waiter
}

type waiterList struct {
	first, last *Waiter
	count       int
}

func (l *waiterList) push(w *Waiter) {
	if w.prev = l.last; l.last == nil {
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
	l.count--
}

// An Answer is how a call's wait ended.
type Answer[T any] struct {
	End     End
	Outcome *Outcome[T] // nil if the call stopped waiting
	Started bool        // the outcome is of the flight that this call started
	Waiters int         // how many calls the flight had at its end

	// Silent says, with Left, that the flight's connection may be dead. Other idle ones may be too.
	Silent bool

	// Taken is set for the one waiter that gets Streamed rows, which now end with its context. It must be called
	// once they are closed.
	Taken func()
}

// Join waits for a flight that will do for w. If it has to start one it calls newWork, with no lock held.
func (g *Group[T]) Join(ctx context.Context, key Key, w *Waiter, newWork func() Work[T]) Answer[T] {
	var own *Flight[T]
	f, crowded := g.board(ctx, &key, w, nil)
	if f == nil && !crowded {
		own = newFlight(newWork())
		f, crowded = g.board(ctx, &key, w, own)
	}
	if crowded {
		return Answer[T]{End: Crowded}
	}
	if ctx.Done() == nil && g.cfg.MaxWait == 0 {
		<-f.done
	} else if why, left := f.wait(ctx, w, f == own); left {
		return why
	}
	return f.answer(ctx, w, own)
}

// board puts w on a flight that will do or, if there is none, on own, which may be nil.
func (g *Group[T]) board(ctx context.Context, key *Key, w *Waiter, own *Flight[T]) (f *Flight[T], crowded bool) {
	s, now := g.shard(key), g.clock.Elapsed()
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
		q = g.queueLocked(s, key)
		f, q.next, own.queue, own.born = own, own, q, now
	}
	f.addLocked(w)
	if f.done == nil {
		f.done = make(chan struct{})
	}
	var next *Flight[T]
	if f.state == queued {
		if hurryAt < f.hurryAt || f.hurried && hurryAt != clock.Forever {
			f.hurryAt, f.hurried = hurryAt, false
		}
		next = q.advanceLocked(now)
	}
	s.mu.Unlock()
	next.start()
	return f, false
}

func (f *Flight[T]) addLocked(w *Waiter) {
	f.need.add(&w.Need)
	if f.waiters.push(w); f.waiters.count == 1 {
		f.lendLocked()
	}
}

// wait returns once f has ended, or w has left it.
func (f *Flight[T]) wait(ctx context.Context, w *Waiter, starter bool) (why Answer[T], left bool) {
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
			return why, false
		case <-gone:
			silent := ctx.Err() == context.DeadlineExceeded && f.doubt(since)
			if f.leave(w, false) {
				return Answer[T]{End: Left, Silent: silent}, true
			}
			gone = nil
		case <-late:
			// MaxWait is for others' flights. A starter waits for those only while its own is queued.
			if f.leave(w, starter) {
				return Answer[T]{End: Late}, true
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
		doubted = f.unproven && !f.second && !f.overdue && f.waiters.count > 1 && now-max(since, f.placedAt) >= minSilence
		f.overdue = f.overdue || doubted
	})
	return doubted
}

// leave takes w off the flight, unless that has ended, in which case w must take its answer. The last to leave
// ends the flight in the same step, so nobody joins one that is dying.
func (f *Flight[T]) leave(w *Waiter, onlyIfQueued bool) (left bool) {
	abandoned := false
	f.update(func(time.Duration) {
		if left = !onlyIfQueued || f.state == queued; !left {
			return
		}
		wasFirst := f.waiters.first == w
		if f.waiters.remove(w); wasFirst {
			f.lendLocked()
		}
		if abandoned = f.waiters.count == 0 && !f.refresh; abandoned {
			f.endLocked(&f.queue.group.void, f)
		}
	})
	if abandoned {
		f.wake()
	}
	return left
}

// answer returns what the flight, which has ended, gives to w.
func (f *Flight[T]) answer(ctx context.Context, w *Waiter, own *Flight[T]) Answer[T] {
	w.prev, w.next = nil, nil // or one waiter that is remembered would keep all the others in memory
	a := Answer[T]{End: f.outcome.End, Outcome: f.outcome, Started: f.source == own, Waiters: f.waiters.count}
	if a.End == Complete && !f.outcome.suits(&w.Need) {
		a.End = Void
	}
	if f.waiters.first == w && f.ctx != nil {
		a.Taken = f.ctx.follow(ctx)
	}
	return a
}
