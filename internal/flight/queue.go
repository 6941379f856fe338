package flight

import (
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// A queue holds the flights of one key. It exists for as long as there are any.
type queue[T any] struct {
	group   *Group[T]
	shard   *shard[T]
	key     Key
	running []*Flight[T] // in order of launch
	next    *Flight[T]   // waits for a running one to end

	timer  *time.Timer // looks at next again when time alone may let it start
	wakeAt time.Duration
}

// queueLocked returns the queue of key, which it makes if there is none.
func (g *Group[T]) queueLocked(s *shard[T], key *Key) *queue[T] {
	if q := s.queues[*key]; q != nil {
		return q
	}
	return g.newQueueLocked(s, key)
}

// newQueueLocked may reuse a queue that ended flights still point to. They use only its group and shard, which stay.
func (g *Group[T]) newQueueLocked(s *shard[T], key *Key) *queue[T] {
	q := s.spareQueue
	s.spareQueue = nil
	if q == nil {
		q = &queue[T]{group: g, shard: s, wakeAt: clock.Forever}
	}
	q.key = *key
	s.queues[*key] = q
	return q
}

// joinableLocked returns the earliest running flight that will do for need, or else the queued one, or nil. Of those
// that wait for a connection it takes the latest, which was started because it gets one sooner. q may be nil.
func (q *queue[T]) joinableLocked(need *Need, now time.Duration) *Flight[T] {
	if q == nil {
		return nil
	}
	q.ageLocked(now)
	best := q.next
	for _, f := range q.running {
		if !f.takesLocked(need) {
			continue
		}
		if f.state != waiting {
			return f
		}
		best = f
	}
	return best
}

func (q *queue[T]) waitersLocked() (n int) {
	for _, f := range q.running {
		n += f.waiters.count
	}
	if q.next != nil {
		n += q.next.waiters.count
	}
	return n
}

func (q *queue[T]) anyOverdueLocked() bool {
	return slices.ContainsFunc(q.running, func(f *Flight[T]) bool { return f.overdue })
}

// ageLocked marks the flights that are overdue, and returns when the next one will be. Each that is overdue
// doubles the time allowed to the others, so that a blocked table cannot drain the pool.
func (q *queue[T]) ageLocked(now time.Duration) (next time.Duration) {
	allowed := q.group.cfg.MaxFlightAge
	for _, f := range q.running {
		if f.overdue {
			allowed = clock.Add(allowed, allowed)
		}
	}
	next = clock.Forever
	for _, f := range q.running {
		if f.overdue || f.state == streaming {
			continue
		}
		if due := clock.Add(f.agesFrom, allowed); due <= now {
			f.overdue = true
			allowed = clock.Add(allowed, allowed)
		} else {
			next = min(next, due)
		}
	}
	return next
}

// advanceLocked must follow every change. If the queued flight may go, it returns that, for the caller to start
// once it has unlocked. A queue with no flight left is removed. hurry lets the flight go beyond MaxRunning.
func (q *queue[T]) advanceLocked(now time.Duration, hurry bool) (launched *Flight[T]) {
	wakeAt := clock.Forever
	if f := q.next; f != nil {
		wakeAt = q.ageLocked(now)
		if hurry || q.mayStartLocked(f) {
			launched = f
			q.next = nil
			wakeAt = clock.Forever
			f.launchLocked()
		} else if !f.hurried {
			wakeAt = min(wakeAt, f.hurryAt)
		}
	}
	q.wakeLocked(wakeAt, now)
	if len(q.running) == 0 && q.next == nil && q.shard.queues[q.key] == q {
		delete(q.shard.queues, q.key)
		q.shard.spareQueue = q
	}
	return launched
}

// mayStartLocked reports whether fewer than MaxRunning flights are in the way of the queued flight f. An overdue flight
// is not. Nor is one whose result was forgotten, but only one such: a stream of Forgets would else fill the pool.
func (q *queue[T]) mayStartLocked(f *Flight[T]) bool {
	running, forgotten := 0, 0
	for _, r := range q.running {
		if r.overdue || r.state == streaming {
			continue
		}
		running++
		if r.sentAfter < f.need.ForgottenAt {
			forgotten = 1
		}
	}
	return running-forgotten < q.group.cfg.MaxRunning
}

func (q *queue[T]) wakeLocked(at, now time.Duration) {
	if at == q.wakeAt {
		return
	}
	q.wakeAt = at
	switch {
	case at == clock.Forever:
		q.timer.Stop()
	case q.timer != nil:
		q.timer.Reset(at - now)
	default:
		q.timer = time.AfterFunc(at-now, q.wake)
	}
}

// wake looks at the queued flight again. Once waiting puts a caller's deadline at risk, that starts beyond MaxRunning,
// unless the pool is busy.
func (q *queue[T]) wake() {
	busy := q.group.cfg.Busy()
	now := q.group.clock.Elapsed()
	q.shard.mu.Lock()
	q.wakeAt = clock.Forever
	due := q.next != nil && !q.next.hurried && q.next.hurryAt <= now
	if due {
		q.next.hurried = true
	}
	next := q.advanceLocked(now, due && !busy)
	q.shard.mu.Unlock()
	next.start()
}

func (q *queue[T]) removeLocked(f *Flight[T]) {
	if f == q.next {
		q.next = nil
	} else if i := slices.Index(q.running, f); i >= 0 {
		q.running = slices.Delete(q.running, i, i+1)
	}
}
