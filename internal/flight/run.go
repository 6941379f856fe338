package flight

import (
	"context"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// refreshTimeout limits a refresh that nobody waits for, if Config.Timeout does not.
const refreshTimeout = 30 * time.Second

// launchLocked moves f among the running flights. The caller must call f.start once it has unlocked.
func (f *Flight[T]) launchLocked() {
	q := f.queue
	f.state, f.second = waiting, q.anyOverdueLocked()
	q.running = append(q.running, f)
	if f.work == nil {
		return
	}
	f.ctx = newWorkContext(q.group.cfg.Timeout)
	if timeout := q.group.cfg.Timeout; timeout > 0 {
		f.timer = time.AfterFunc(timeout, func() { f.Land(Outcome[T]{End: TimedOut}) })
	} else if f.refresh {
		f.timer = time.AfterFunc(refreshTimeout, func() {
			if f.stopRefreshing() {
				q.group.timedOut.Add(1)
			}
		})
	}
}

// start runs the work of f, which may be nil, on a goroutine of its own, so that any waiter can leave.
func (f *Flight[T]) start() {
	if f != nil {
		go f.run()
	}
}

func (f *Flight[T]) run() {
	var out Outcome[T]
	returned := false
	defer func() {
		if !returned {
			out = Outcome[T]{End: Failed, Err: f.queue.group.cfg.Panicked(recover(), debug.Stack())}
		}
		// A driver that reads the deadline can fail a moment before the timer fires.
		if out.End == Failed && f.ctx.pastDeadline() {
			out = Outcome[T]{End: TimedOut}
		}
		if !f.Land(out) && out.Discard != nil {
			out.Discard()
		}
	}()
	out = f.work.Run(f.ctx, f)
	returned = true
}

// Refresh starts a flight that needs no waiters, and reports whether it did. It does not if the key has a flight
// that will do, or there are too many refreshes. Calls may join it. newWork is called with no lock held.
func (g *Group[T]) Refresh(key Key, need Need, newWork func() Work[T]) bool {
	if !g.refresh(&key, &need, nil) {
		return false
	}
	return g.refresh(&key, &need, newFlight(newWork()))
}

// refresh reports whether a refresh is wanted and, given a flight, starts that.
func (g *Group[T]) refresh(key *Key, need *Need, f *Flight[T]) bool {
	s, now, limit := g.shard(key), g.clock.Elapsed(), int64(g.cfg.MaxRefreshes)
	s.mu.Lock()
	if other := s.queues[*key].joinableLocked(need, now); other != nil {
		other.need.KeepFor = max(other.need.KeepFor, need.KeepFor)
		s.mu.Unlock()
		return false
	}
	wanted := g.refreshes.Load() < limit && !g.closed.Load()
	if !wanted || f == nil {
		s.mu.Unlock()
		return wanted
	}
	if g.refreshes.Add(1) > limit {
		g.refreshes.Add(-1)
		s.mu.Unlock()
		return false
	}
	f.queue, f.born, f.refresh, f.need = g.queueLocked(s, key), now, true, *need
	f.launchLocked()
	s.mu.Unlock()
	f.start()
	return true
}

// stopRefreshing makes a refresh an ordinary flight. It reports true if that ended it, for want of waiters.
func (f *Flight[T]) stopRefreshing() (abandoned bool) {
	f.update(func(time.Duration) {
		f.endRefreshLocked()
		if abandoned = f.waiters.count == 0; abandoned {
			f.endLocked(&f.queue.group.void, f)
		}
	})
	if abandoned {
		f.wake()
	}
	return abandoned
}

func (f *Flight[T]) endRefreshLocked() {
	if f.refresh {
		f.refresh = false
		f.queue.group.refreshes.Add(-1)
	}
}

// A workContext is the context of a flight's work. It has no values.
type workContext struct {
	context.Context
	cancel   context.CancelFunc
	deadline time.Time   // for drivers that watch only the deadline; zero without Config.Timeout
	taken    atomic.Bool // a waiter has taken the rows over, and Config.Timeout no longer applies
	expired  atomic.Bool // that waiter's own deadline has passed
}

func newWorkContext(timeout time.Duration) *workContext {
	c := new(workContext)
	c.Context, c.cancel = context.WithCancel(context.Background())
	if timeout > 0 {
		c.deadline = time.Now().Add(timeout)
	}
	return c
}

func (c *workContext) Deadline() (time.Time, bool) {
	if c.deadline.IsZero() || c.taken.Load() {
		return time.Time{}, false
	}
	return c.deadline, true
}

func (c *workContext) pastDeadline() bool { return !c.deadline.IsZero() && time.Until(c.deadline) <= 0 }

func (c *workContext) Err() error {
	err := c.Context.Err()
	if err != nil && c.expired.Load() {
		return context.DeadlineExceeded
	}
	return err
}

// follow makes c end with ctx, or when stop is called.
func (c *workContext) follow(ctx context.Context) (stop func()) {
	unlink := context.AfterFunc(ctx, func() {
		c.expired.Store(ctx.Err() == context.DeadlineExceeded)
		c.cancel()
	})
	return func() {
		unlink()
		c.cancel()
	}
}
