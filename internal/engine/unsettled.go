package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
)

// A write that was cancelled, or whose connection was lost, can still commit after it has returned. Forgetting its
// tags once would let a read in between keep the old rows. So for a while this process uses no kept result with those
// tags, and forgets them over and over for the others.
const (
	unsettledFor = 10 * time.Second
	forgetEvery  = maxUnheard / 2
	maxUnsettled = 1 << 16
)

type unsettled struct {
	some atomic.Bool

	mu     sync.Mutex
	until  map[cache.Name]time.Duration
	timer  *time.Timer // nil unless it is set or has fired
	closed bool
}

func (e *Engine[R]) unsettle(names []cache.Name) {
	u := &e.unsettled
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.until)+len(names) > maxUnsettled {
		names = []cache.Name{cache.Everything}
	}
	if u.until == nil {
		u.until = make(map[cache.Name]time.Duration)
	}
	for _, n := range names {
		u.until[n] = e.clock.Elapsed() + unsettledFor
	}
	if u.some.Store(true); u.timer == nil && !u.closed {
		u.timer = time.AfterFunc(forgetEvery, e.forgetUnsettled)
	}
}

func (e *Engine[R]) forgetUnsettled() {
	u, now := &e.unsettled, e.clock.Elapsed()
	u.mu.Lock()
	names := slices.Collect(maps.Keys(u.until))
	u.mu.Unlock()
	_ = e.forget(context.Background(), names...) // the fleet is told when it is back

	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.until, func(_ cache.Name, until time.Duration) bool { return until <= now })
	if u.some.Store(len(u.until) > 0); len(u.until) > 0 && !u.closed {
		u.timer.Reset(forgetEvery)
	} else {
		u.timer = nil
	}
}

// covers reports whether a write that would forget a call with these tags may yet commit.
func (u *unsettled) covers(tags []cache.Name) bool {
	if !u.some.Load() {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.until[cache.Everything] > 0 || slices.ContainsFunc(tags, func(n cache.Name) bool { return u.until[n] > 0 })
}

func (u *unsettled) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed = true; u.timer != nil {
		u.timer.Stop()
	}
}
