package engine

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// A write that was cancelled, or whose connection was lost, is unsettled: it can still commit, and nobody will say when.
// Forgetting its tags once would let a read in between cache the old rows.
//
// While that is likely, this process uses no cached result with those tags, and keeps forgetting them for the others.
// From then on it forgets them ever more seldom. An old row then outlives the commit by a small part of the time that
// the write took, and each read is executed some 75 times more in all.
const (
	likelyFor   = time.Minute // MySQL and MariaDB wait up to 50 s for a row by default
	forgetEvery = maxUnheard / 2

	possibleFor = 24 * time.Hour
	slowdown    = 10 // the time since the failure, divided by this, is the pause until the tags are next forgotten

	maxUnsettled = 1 << 16
)

// unsettledWrites is the Invalidator of such writes.
type unsettledWrites struct {
	clock  *clock.Clock
	forget func([]cache.Name)

	likely    sync.Map    // the names whose writes failed within likelyFor, as keys
	anyLikely atomic.Bool // spares most calls a look into likely

	mu     sync.Mutex
	names  map[cache.Name]unsettledName
	timer  *time.Timer
	wakeAt time.Duration // when timer fires, or zero if it is not set
	closed bool
}

// The times of an unsettledName are those of the clock's Elapsed.
type unsettledName struct{ failed, due time.Duration }

// Listen implements [Invalidator].
func (u *unsettledWrites) Listen(forget func([]cache.Name)) { u.forget = forget }

// Cover implements [Invalidator].
func (u *unsettledWrites) Cover(tags []cache.Name) Coverage {
	if u.anyLikely.Load() && (u.isLikely(cache.Everything) || slices.ContainsFunc(tags, u.isLikely)) {
		return Coverage{Since: u.clock.Tick()}
	}
	return Coverage{}
}

func (u *unsettledWrites) isLikely(name cache.Name) bool {
	_, found := u.likely.Load(name)
	return found
}

// has reports whether a write with one of the names may still commit.
func (u *unsettledWrites) has(names []cache.Name) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	isUnsettled := func(name cache.Name) bool {
		_, found := u.names[name]
		return found
	}
	return isUnsettled(cache.Everything) || slices.ContainsFunc(names, isUnsettled)
}

// add takes the names of a write that has just failed.
func (u *unsettledWrites) add(names []cache.Name) {
	if len(names) > maxUnsettled/2 {
		names = []cache.Name{cache.Everything}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.names == nil {
		u.names = make(map[cache.Name]unsettledName)
	}
	if len(u.names)+len(names) > maxUnsettled {
		u.mergeOlderHalfLocked()
	}
	now := u.clock.Elapsed()
	for _, name := range names {
		u.names[name] = unsettledName{failed: now, due: now}
		u.likely.Store(name, nil)
	}
	u.anyLikely.Store(true)
	u.wakeLocked(now + forgetEvery)
}

// mergeOlderHalfLocked makes room. Everything takes the place of the older names, and is forgotten as often as the
// latest of them would have been.
func (u *unsettledWrites) mergeOlderHalfLocked() {
	var failures []time.Duration
	for _, n := range u.names {
		failures = append(failures, n.failed)
	}
	slices.Sort(failures)
	median := failures[len(failures)/2]
	merged := unsettledName{failed: max(median, u.names[cache.Everything].failed), due: u.wakeAt}
	maps.DeleteFunc(u.names, func(name cache.Name, n unsettledName) bool {
		if n.failed > median {
			return false
		}
		if u.isLikely(name) && name != cache.Everything {
			u.likely.Store(cache.Everything, nil)
			u.likely.Delete(name)
		}
		return true
	})
	u.names[cache.Everything] = merged
}

// wakeLocked makes sure that forgetDue runs no later than at.
func (u *unsettledWrites) wakeLocked(at time.Duration) {
	if u.closed || u.wakeAt != 0 && u.wakeAt <= at {
		return
	}
	u.wakeAt = at
	pause := at - u.clock.Elapsed()
	if u.timer == nil {
		u.timer = time.AfterFunc(pause, u.forgetDue)
	} else {
		u.timer.Reset(pause)
	}
}

func (u *unsettledWrites) forgetDue() {
	now := u.clock.Elapsed()
	due := u.takeDue(now)
	u.forget(due)
	u.endLikely(due, now) // only now, or a call could get a result that was cached before the commit
}

// takeDue returns the names that are to be forgotten now, and plans the next time for each.
func (u *unsettledWrites) takeDue(now time.Duration) (due []cache.Name) {
	u.mu.Lock()
	defer u.mu.Unlock()
	next := clock.Forever
	for name, n := range u.names {
		if n.due <= now {
			due = append(due, name)
			age := now - n.failed
			if age >= possibleFor {
				delete(u.names, name)
				continue
			}
			n.due = now + pauseAt(age)
			u.names[name] = n
		}
		next = min(next, n.due)
	}
	u.wakeAt = 0
	if len(u.names) > 0 {
		u.wakeLocked(max(next, now+forgetEvery)) // many failures share one timer, and one message to the fleet
	}
	return due
}

func pauseAt(age time.Duration) time.Duration {
	if age < likelyFor {
		return 0 // each time that the timer fires
	}
	return age / slowdown
}

// endLikely lets calls use cached results again, for those of the names whose writes failed long enough ago.
func (u *unsettledWrites) endLikely(names []cache.Name, now time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, name := range names {
		if n, found := u.names[name]; !found || now-n.failed >= likelyFor {
			u.likely.Delete(name)
		}
	}
	for range u.likely.Range {
		return
	}
	u.anyLikely.Store(false)
}

func (u *unsettledWrites) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	if u.timer != nil {
		u.timer.Stop()
	}
}
