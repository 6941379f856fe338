package flight

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
)

// A state is how far a flight has come. docs/internals.md has the diagram.
type state uint8

const (
	queued     state = iota // behind the key's running flights
	asking                  // it asks other processes for their result
	waiting                 // for a place in the pool
	connecting              // it has its place, and dials or resets the connection
	sent                    // the database has the query
	streaming               // nobody joined it, and its starter reads the driver's own rows
	ended
)

// Work is what a flight does.
type Work[T any] interface {
	// Run executes on a goroutine of its own, and tells f how far it has come. ctx ends when the outcome is no
	// longer wanted.
	Run(ctx context.Context, f *Flight[T]) Outcome[T]

	// Lend gives the work the context values of its first waiter, or nil if it has none. It is called under a lock.
	Lend(*ctxvalues.Source)
}

// A Flight is one execution, and the calls that wait for it.
type Flight[T any] struct {
	queue *queue[T]
	work  Work[T] // nil if the starter executes on its own goroutine
	ctx   *workContext
	born  time.Duration

	// Guarded by the shard's mutex, and read-only once the state is ended.
	state     state
	refresh   bool // it goes on with no waiters
	overdue   bool // it takes no more waiters, and leaves its lane to a newer flight
	unproven  bool // its connection has been idle, so the link may be dead
	second    bool // it was started beside an overdue flight
	waiters   waiterList
	need      Need          // the strictest of any waiter, and the longest KeepFor
	sentAfter clock.Instant // its result will have been sent after this; Never while anyone may join
	placedAt  time.Duration // from when MaxFlightAge counts
	hurryAt   time.Duration // when a waiter has spent an eighth of its time in the queue
	hurried   bool          // an extra lane has been considered for hurryAt
	timer     *time.Timer
	done      chan struct{} // closed at the end; made for the first call that has to wait
	outcome   *Outcome[T]
	source    *Flight[T] // whose outcome that is
}

func newFlight[T any](work Work[T]) *Flight[T] {
	return &Flight[T]{
		work: work, need: Need{MaxAge: clock.Forever},
		sentAfter: clock.Never, placedAt: clock.Forever, hurryAt: clock.Forever,
	}
}

// Asking says that the work is about to ask other processes, and returns what their result must satisfy and how
// long the waiters can queue for it, where zero means no limit. Calls that need more no longer join.
func (f *Flight[T]) Asking() (need Need, patience time.Duration) {
	f.update(func(now time.Duration) {
		// The wait counts towards MaxFlightAge. Else new calls would join for ever, and none take over a hung lease.
		f.state, f.sentAfter, f.placedAt = asking, f.need.after(), now
		if need = f.need; f.hurryAt != clock.Forever {
			patience = max(f.hurryAt-now, 1)
		}
	})
	return need, patience
}

// Waiting says that the work will execute after all, once it has a place in the pool.
func (f *Flight[T]) Waiting() {
	f.update(func(time.Duration) { f.state, f.sentAfter, f.placedAt = waiting, clock.Never, clock.Forever })
}

// Connecting says that the work has its place in the pool, and whether that came with an idle connection.
func (f *Flight[T]) Connecting(idle bool) {
	f.update(func(now time.Duration) { f.state, f.placedAt, f.unproven = connecting, now, idle })
}

// Sending must be called just before the query leaves. It returns an instant before which it did not, and which
// is later than that of every call which has begun.
func (f *Flight[T]) Sending() clock.Instant {
	q := f.queue
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	now := q.group.clock.Tick()
	if f.state != ended {
		f.state, f.sentAfter = sent, now
	}
	return now + 1
}

// Need returns what the waiters so far need, and false if the flight has ended.
func (f *Flight[T]) Need() (Need, bool) {
	f.queue.shard.mu.Lock()
	defer f.queue.shard.mu.Unlock()
	return f.need, f.state != ended
}

// update runs change under the lock, unless the flight has ended, and starts the queued flight if that may now go.
func (f *Flight[T]) update(change func(now time.Duration)) {
	f.updateAt(f.queue.group.clock.Elapsed(), change)
}

func (f *Flight[T]) updateAt(now time.Duration, change func(now time.Duration)) {
	q := f.queue
	q.shard.mu.Lock()
	var next *Flight[T]
	if f.state != ended {
		change(now)
		next = q.advanceLocked(now)
	}
	q.shard.mu.Unlock()
	next.start()
}

// takesLocked reports whether a call with this need may join the running flight.
func (f *Flight[T]) takesLocked(need *Need) bool {
	if f.overdue || f.state == streaming || need.after() > f.sentAfter {
		return false
	}
	return f.state != asking || need.MaxAge >= f.need.MaxAge
}

// lendLocked follows a change of the first waiter, whose values must not be read once its call has returned.
func (f *Flight[T]) lendLocked() {
	switch {
	case f.work == nil:
	case f.waiters.first == nil:
		f.work.Lend(nil)
	default:
		f.work.Lend(&f.waiters.first.Values)
	}
}

// Abandoned reports whether the flight has ended for want of waiters, or because another has answered them.
func (f *Flight[T]) Abandoned() bool {
	f.queue.shard.mu.Lock()
	defer f.queue.shard.mu.Unlock()
	return f.state == ended && f.outcome.End != TimedOut
}
