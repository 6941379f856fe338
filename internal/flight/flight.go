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
	Run(ctx context.Context, f *Flight[T]) *Outcome[T]

	// Lend gives the work the context values of its first waiter, or nil if it has none. It is called under a lock.
	Lend(*ctxvalues.Source)
}

// A Flight is one execution, and the calls that wait for it.
type Flight[T any] struct {
	queue *queue[T]
	work  Work[T] // nil if the starter executes on its own goroutine
	ctx   *workContext
	born  time.Duration

	leader Waiter // stands for the leader among the waiters, if there is one

	// Guarded by the shard's mutex, and read-only once the state is ended.
	state         state
	refresh       bool // it goes on with no waiters
	overdue       bool // it takes no more waiters, and no longer counts towards MaxRunning
	idleConn      bool // its connection has been idle, so the link may be dead
	besideOverdue bool // it was started while another flight of its key was overdue
	waiters       waiterList
	need          Need          // the strictest of any waiter, and the longest CacheFor
	txBegan       time.Time     // of the oldest transaction that joined it before its launch
	sentAfter     clock.Instant // its result will have been sent after this; Never while anyone may join
	agesFrom      time.Duration // when MaxFlightAge began to count
	hurryAt       time.Duration // when a waiter has spent an eighth of its time in the queue
	hurried       bool          // starting it beyond MaxRunning has been considered for hurryAt
	timer         *time.Timer
	done          chan struct{} // closed at the end; made for the first call that has to wait
	outcome       *Outcome[T]
	source        *Flight[T] // whose outcome that is
}

func newFlight[T any](work Work[T]) *Flight[T] {
	f := new(Flight[T])
	f.init(work)
	return f
}

func (f *Flight[T]) init(work Work[T]) {
	f.work = work
	f.need.MaxAge = clock.Forever
	f.sentAfter = clock.Never
	f.agesFrom = clock.Forever
	f.hurryAt = clock.Forever
}

// The work tells its flight how far it has come by the next four methods, in this order. It calls the first two only if
// it asks other processes, and may go back to Connecting to try another connection.

// Asking says that the work is about to ask other processes, and returns what their result must satisfy and how
// long the waiters can queue for it, where zero means no limit. Calls that need more no longer join.
func (f *Flight[T]) Asking() (need Need, patience time.Duration) {
	f.update(func(now time.Duration) {
		f.state = asking
		f.sentAfter = f.need.after()
		f.agesFrom = now // or new calls would join for ever, and none would take over from a process that hangs
		need = f.need
		if f.hurryAt != clock.Forever {
			patience = max(f.hurryAt-now, 1)
		}
	})
	return need, patience
}

// Waiting says that the work will execute after all, once it has a place in the pool.
func (f *Flight[T]) Waiting() {
	f.update(func(time.Duration) {
		f.state = waiting
		f.sentAfter = clock.Never
		f.agesFrom = clock.Forever
	})
}

// Connecting says that the work has its place in the pool at the time now, and whether that came with an idle connection.
func (f *Flight[T]) Connecting(now time.Duration, idle bool) {
	f.updateAt(now, func(now time.Duration) {
		f.state = connecting
		f.agesFrom = now
		f.idleConn = idle
	})
}

// Sending must be called just before the query leaves. It returns an instant before which it did not, and which
// is later than that of every call which has begun.
func (f *Flight[T]) Sending() clock.Instant {
	q := f.queue
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	now := q.group.clock.Tick()
	if f.state != ended {
		f.state = sent
		f.sentAfter = now
	}
	return now + 1
}

// A Status is a flight as it is at one moment.
type Status struct {
	Need               // of its waiters so far
	Waiters  int       // that it has, or had at its end
	TxBegan  time.Time // by which it queues for a connection; zero unless a transaction's call has started it
	Ended    bool
	TimedOut bool
}

// Status may be called at any time.
func (f *Flight[T]) Status() Status {
	f.queue.shard.mu.Lock()
	defer f.queue.shard.mu.Unlock()
	s := Status{Need: f.need, Waiters: f.waiters.count, TxBegan: f.txBegan, Ended: f.state == ended}
	s.TimedOut = s.Ended && f.outcome.End == TimedOut
	return s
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
		next = q.advanceLocked(now, false)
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
		f.waiters.first.lent = true
		f.work.Lend(&f.waiters.first.Values)
	}
}
