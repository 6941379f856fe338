package flight

import "time"

// Lead lists a flight that w will execute itself, on its own goroutine and under its own context. That costs next
// to nothing unless another call joins. It returns nil if the key already has a flight, unless beside is set.
//
// The caller must end the flight with Land or Finish, whatever happens.
func (g *Group[T]) Lead(key Key, w *Waiter, beside bool) *Flight[T] {
	f, s := newFlight[T](nil), g.shard(&key)
	f.born = g.clock.Elapsed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !beside && s.queues[key] != nil {
		return nil
	}
	f.queue = g.queueLocked(s, &key)
	f.addLocked(w)
	f.launchLocked()
	return f
}

// Unjoined reports whether no other call waits for the flight, or behind it. If so, nobody can join from now on, and
// the leader may read the driver's rows itself. The flight stays listed until Finish, so that calls which come
// meanwhile find the key in use and share a flight of their own.
func (f *Flight[T]) Unjoined() (alone bool) {
	alone = true // also if a newer flight has answered the others
	f.update(func(time.Duration) {
		if alone = f.waiters.count == 1 && f.queue.next == nil; alone {
			f.state, f.overdue = streaming, false
			f.waiters = waiterList{}
		}
	})
	return alone
}

// Finish ends a flight that was Unjoined, and returns the time.
func (f *Flight[T]) Finish() (now time.Duration) {
	now = f.queue.group.clock.Elapsed()
	f.updateAt(now, func(time.Duration) { f.endLocked(&f.queue.group.void, f) })
	return now
}

// Waiters returns how many calls the flight has, or had at its end.
func (f *Flight[T]) Waiters() int {
	f.queue.shard.mu.Lock()
	defer f.queue.shard.mu.Unlock()
	return f.waiters.count
}
