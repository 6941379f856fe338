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
	next    *Flight[T]   // queued for a lane

	timer  *time.Timer // looks at next again when time alone may free a lane
	wakeAt time.Duration
}

// queueLocked returns the queue of key, which it makes if there is none.
func (g *Group[T]) queueLocked(s *shard[T], key *Key) *queue[T] {
	q := s.queues[*key]
	if q == nil {
		q = &queue[T]{group: g, shard: s, key: *key, wakeAt: clock.Forever}
		s.queues[*key] = q
	}
	return q
}

// joinableLocked returns the earliest running flight that will do for need, or else the queued one, or nil. q may
// be nil.
func (q *queue[T]) joinableLocked(need *Need, now time.Duration) *Flight[T] {
	if q == nil {
		return nil
	}
	q.ageLocked(now)
	for _, f := range q.running {
		if f.takesLocked(need) {
			return f
		}
	}
	return q.next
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
		if due := clock.Add(f.placedAt, allowed); due <= now {
			f.overdue = true
			allowed = clock.Add(allowed, allowed)
		} else {
			next = min(next, due)
		}
	}
	return next
}

// advanceLocked must follow every change. If the queued flight may go, it returns that, for the caller to start
// once it has unlocked. A queue with no flight left is removed.
func (q *queue[T]) advanceLocked(now time.Duration) (launched *Flight[T]) {
	wakeAt := clock.Forever
	if f := q.next; f != nil {
		wakeAt = q.ageLocked(now)
		if q.hasLaneLocked(f, now) {
			launched, q.next, wakeAt = f, nil, clock.Forever
			f.launchLocked()
		} else if !f.hurried {
			wakeAt = min(wakeAt, f.hurryAt)
		}
	}
	q.wakeLocked(wakeAt, now)
	if len(q.running) == 0 && q.next == nil && q.shard.queues[q.key] == q {
		delete(q.shard.queues, q.key)
	}
	return launched
}

// hasLaneLocked reports whether the queued flight f may go. An overdue flight takes no lane. Nor does one that was
// forgotten, but only one: a stream of Forgets would else fill the pool. And f gets an extra lane once waiting
// puts a caller's deadline at risk.
func (q *queue[T]) hasLaneLocked(f *Flight[T], now time.Duration) bool {
	taken, forgotten := 0, 0
	for _, r := range q.running {
		if r.overdue || r.state == streaming {
			continue
		}
		if taken++; r.sentAfter < f.need.ForgottenAt {
			forgotten = 1
		}
	}
	if taken-forgotten < q.group.cfg.Lanes {
		return true
	}
	if f.hurried || now < f.hurryAt {
		return false
	}
	f.hurried = true
	return !q.group.cfg.Busy()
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
		q.timer = time.AfterFunc(at-now, func() {
			q.shard.mu.Lock()
			q.wakeAt = clock.Forever
			next := q.advanceLocked(q.group.clock.Elapsed())
			q.shard.mu.Unlock()
			next.start()
		})
	}
}

func (q *queue[T]) removeLocked(f *Flight[T]) {
	if f == q.next {
		q.next = nil
	} else if i := slices.Index(q.running, f); i >= 0 {
		q.running = slices.Delete(q.running, i, i+1)
	}
}
