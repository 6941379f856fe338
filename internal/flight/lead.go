package flight

import "time"

// Lead lists a flight that the caller will execute itself, on its own goroutine and under its own context. That costs
// next to nothing unless another call joins. It returns nil if the key already has a flight, unless beside is set.
//
// The caller must call Finish or FinishAlone, whatever happens.
func (g *Group[T]) Lead(key *Key, w *Waiter, beside bool) *Flight[T] {
	s := g.shard(key)
	now := g.clock.Elapsed()
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[*key]
	if q == nil {
		q = g.newQueueLocked(s, key)
	} else if !beside {
		return nil
	}
	f := s.spareFlight
	s.spareFlight = nil
	if f == nil {
		f = new(Flight[T])
	}
	f.init(nil)
	f.queue = q
	f.born = now
	f.txBegan = w.TxBegan
	f.leader.Need = w.Need
	f.addLocked(&f.leader)
	f.launchLocked()
	if w.HasConn {
		f.state = connecting
	}
	return f
}

// WouldLosePlace reports whether the flight that w would join has no connection yet, and queues for one behind w's
// own transaction. A flight that has not been launched takes the place of the oldest transaction that joins it.
func (g *Group[T]) WouldLosePlace(key *Key, w *Waiter) bool {
	s := g.shard(key)
	now := g.clock.Elapsed()
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.queues[*key].joinableLocked(&w.Need, now)
	switch {
	case f == nil, f.state != queued && f.state != waiting:
		return false
	case f.txBegan.IsZero():
		return true
	}
	return f.state == waiting && f.txBegan.After(w.TxBegan)
}

// CloseIfNoWaiters lets the leader read the driver's rows itself, if no other call waits for the flight or behind it.
// It reports whether that is so. Nobody can then join, but the flight stays listed until FinishAlone. That way the calls
// which come meanwhile find the key in use, and share a flight of their own.
func (f *Flight[T]) CloseIfNoWaiters() bool {
	q := f.queue
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	if f.state == ended {
		return true // a newer flight has answered the others
	}
	if f.waiters.count > 1 || q.next != nil {
		return false
	}
	f.state = streaming
	f.overdue = false
	f.waiters = waiterList{}
	return true
}

// FinishAlone ends a leader's flight with nothing for the others, at the time now. Any that wait start again.
func (f *Flight[T]) FinishAlone(now time.Duration) { f.finishAt(now, &f.queue.group.again) }

// FinishAndReuse is FinishAlone for a flight that CloseIfNoWaiters has closed. The caller must not use f again.
func (f *Flight[T]) FinishAndReuse(now time.Duration) {
	q := f.queue
	q.shard.mu.Lock()
	var next *Flight[T]
	if f.state != ended {
		q.removeLocked(f)
		next = q.advanceLocked(now, false)
		if f.done == nil { // no other call has ever known of it
			*f = Flight[T]{}
			q.shard.spareFlight = f
		} else {
			f.endLocked(&q.group.again, f)
		}
	}
	q.shard.mu.Unlock()
	next.start()
}
