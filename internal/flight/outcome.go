package flight

import (
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// An End says how a flight ended, or why a call stopped waiting for one.
type End uint8

const (
	Again    End = iota // the flight has nothing to give, and its waiters have to start again
	Complete            // with a whole result
	Failed              // with an error, perhaps after some rows
	Streamed            // with rows that only one waiter can read
	TimedOut            // after Config.Timeout

	Left    // the call's context ended
	Crowded // the key has MaxWaiters
	Late    // the call waited for MaxWait
)

// An Outcome is what a flight's work achieved.
type Outcome[T any] struct {
	End   End
	Value T
	Err   error

	// SentAt is an instant before which a Complete result was not sent.
	SentAt clock.Instant

	// Cached says that another process had the result, this long, before it was asked. Only a MaxAge accepts that.
	Cached bool
	Age    time.Duration

	// Discard closes Streamed rows that no waiter has taken.
	Discard func()
}

func (o *Outcome[T]) suits(n *Need) bool {
	return n.after() < o.SentAt && (!o.Cached || o.Age < n.MaxAge)
}

// Finish ends the flight with out, which must not be changed afterwards. It reports whether any waiter was still there.
func (f *Flight[T]) Finish(out *Outcome[T]) (wanted bool) {
	return f.finishAt(f.queue.group.clock.Elapsed(), out)
}

func (f *Flight[T]) finishAt(now time.Duration, out *Outcome[T]) (wanted bool) {
	var others []*Flight[T]
	finished := false
	f.updateAt(now, func(now time.Duration) {
		finished = true
		wanted = f.waiters.count > 0
		f.endLocked(out, f)
		switch out.End {
		case Failed:
			f.queue.group.failed.Add(1)
		case TimedOut:
			f.queue.group.timedOut.Add(1)
		case Complete:
			others = f.queue.alsoAnsweredLocked(out, now)
		}
		for _, other := range others {
			other.endLocked(out, f)
		}
	})
	if finished {
		f.wake()
	}
	for _, other := range others {
		other.wake()
	}
	return wanted
}

// alsoAnsweredLocked returns the flights that need not go on now that out has come. One that has cost nothing yet
// ends if out suits any of its waiters, and the rest ask again. An overdue one ends if out suits them all.
func (q *queue[T]) alsoAnsweredLocked(out *Outcome[T], now time.Duration) []*Flight[T] {
	q.ageLocked(now)
	others := slices.Clone(q.running)
	if q.next != nil {
		others = append(others, q.next)
	}
	return slices.DeleteFunc(others, func(f *Flight[T]) bool {
		if f.state != queued && f.state != waiting {
			return !f.overdue || !out.suits(&f.need)
		}
		for w := f.waiters.first; w != nil; w = w.next {
			if out.suits(&w.Need) {
				return false
			}
		}
		return true
	})
}

// endLocked fixes the outcome and takes f out of its queue. The caller must call f.wake once it has unlocked.
func (f *Flight[T]) endLocked(out *Outcome[T], source *Flight[T]) {
	f.state = ended
	f.outcome = out
	f.source = source
	f.endRefreshLocked()
	f.queue.removeLocked(f)
	f.waiters.last = nil
	// The first waiter takes Streamed rows over, and the driver may go on reading its values.
	if out.End != Streamed {
		f.waiters.first = nil
	}
	f.lendLocked()
}

// wake stops the work of a flight that has ended, and lets its waiters go.
func (f *Flight[T]) wake() {
	if f.timer != nil {
		f.timer.Stop()
	}
	switch {
	case f.ctx == nil:
	case f.waiters.first != nil:
		f.ctx.taken.Store(true)
	default:
		f.ctx.cancel()
	}
	if f.done != nil {
		close(f.done)
	}
}
