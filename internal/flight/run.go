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
	f.state = waiting
	f.besideOverdue = q.anyOverdueLocked()
	q.running = append(q.running, f)
	if f.work == nil {
		return
	}
	f.ctx = newWorkContext(q.group.cfg.Timeout)
	if timeout := q.group.cfg.Timeout; timeout > 0 {
		f.timer = time.AfterFunc(timeout, func() { f.Finish(&Outcome[T]{End: TimedOut}) })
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
	var out *Outcome[T]
	returned := false
	defer func() {
		if !returned {
			out = &Outcome[T]{End: Failed, Err: f.queue.group.cfg.Panicked(recover(), debug.Stack())}
		}
		// A driver that reads the deadline can fail a moment before the timer fires.
		if out.End == Failed && f.ctx.pastDeadline() {
			out = &Outcome[T]{End: TimedOut}
		}
		if !f.Finish(out) && out.Discard != nil {
			out.Discard()
		}
	}()
	out = f.work.Run(f.ctx, f)
	returned = true
}

// Refresh starts a flight that needs no waiters, and reports whether it did. It does not if the key has a flight
// that will do, or there are too many refreshes. Calls may join it. newWork is called with no lock held.
func (g *Group[T]) Refresh(key *Key, need Need, newWork func() Work[T]) bool {
	s := g.shard(key)
	s.mu.Lock()
	wanted := g.wantsRefreshLocked(s, key, &need)
	s.mu.Unlock()
	if !wanted {
		return false
	}

	f := newFlight(newWork())
	f.born = g.clock.Elapsed()
	f.refresh = true
	f.need = need
	s.mu.Lock()
	started := g.wantsRefreshLocked(s, key, &need) && g.countRefresh()
	if started {
		f.queue = g.queueLocked(s, key)
		f.launchLocked()
	}
	s.mu.Unlock()
	if started {
		f.start()
	}
	return started
}

// wantsRefreshLocked reports whether a refresh is needed and allowed. A flight that will do instead is told to cache
// its result.
func (g *Group[T]) wantsRefreshLocked(s *shard[T], key *Key, need *Need) bool {
	if other := s.queues[*key].joinableLocked(need, g.clock.Elapsed()); other != nil {
		other.need.CacheFor = max(other.need.CacheFor, need.CacheFor)
		return false
	}
	return g.refreshes.Load() < int64(g.cfg.MaxRefreshes) && !g.closed.Load()
}

// countRefresh counts one more refresh, unless another shard has just taken the last that is allowed.
func (g *Group[T]) countRefresh() bool {
	if g.refreshes.Add(1) > int64(g.cfg.MaxRefreshes) {
		g.refreshes.Add(-1)
		return false
	}
	return true
}

// stopRefreshing makes a refresh an ordinary flight. It reports true if that ended it, for want of waiters.
func (f *Flight[T]) stopRefreshing() (abandoned bool) {
	f.update(func(time.Duration) {
		f.endRefreshLocked()
		abandoned = f.waiters.count == 0
		if abandoned {
			f.endLocked(&f.queue.group.again, f)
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
