// Package clock orders the events that freshness depends on: when a query was sent, when a write ended, and when
// something was forgotten.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// An Instant orders events: of two, the one that happened first has the smaller. It stays close to the
// nanoseconds elapsed on its Clock, so an age learnt from another process can be taken off it. Zero is before
// everything, including what happened before the Clock was made, which is why Instants start at origin.
type Instant int64

const (
	origin Instant = 1 << 61

	// Never is after everything.
	Never Instant = math.MaxInt64

	// Forever is longer than every other duration.
	Forever = time.Duration(math.MaxInt64)
)

// A Clock gives Instants for order and plain monotonic time for ages. The second alone would not do: two
// events can read the same time.
type Clock struct {
	base time.Time
	last atomic.Int64
}

// New returns a Clock that starts now.
func New() *Clock { return &Clock{base: time.Now()} }

// Elapsed is the monotonic time since the Clock was made.
func (c *Clock) Elapsed() time.Duration { return time.Since(c.base) }

// Tick returns an Instant later than all that it has returned.
func (c *Clock) Tick() Instant {
	now := int64(origin) + int64(c.Elapsed())
	for {
		last := c.last.Load()
		next := max(now, last+1)
		if c.last.CompareAndSwap(last, next) {
			return Instant(next)
		}
	}
}

// Now returns an Instant that is no later than any Tick made from now on.
func (c *Clock) Now() Instant { return At(c.Elapsed()) }

// At returns what Now would have at a time that Elapsed has given.
func At(elapsed time.Duration) Instant { return origin + Instant(elapsed) }

// Minus returns the Instant that is d earlier, but none before the first.
func (t Instant) Minus(d time.Duration) Instant { return max(t-Instant(d), 1) }

// Time returns the time of t, or the zero Time for the zero Instant.
func (c *Clock) Time(t Instant) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return c.base.Add(time.Duration(t - origin))
}

// Instant returns an Instant that is no later than any Tick made at t.
func (c *Clock) Instant(t time.Time) Instant {
	return origin + Instant(min(max(t.Sub(c.base), time.Duration(-origin)), c.Elapsed()))
}

// A Latest is an Instant that only moves forward. It is safe for concurrent use.
type Latest struct{ at atomic.Int64 }

// Load returns the latest Instant given to Raise.
func (l *Latest) Load() Instant { return Instant(l.at.Load()) }

// Raise moves l to t, unless it is later already.
func (l *Latest) Raise(t Instant) {
	for {
		at := l.at.Load()
		if int64(t) <= at || l.at.CompareAndSwap(at, int64(t)) {
			return
		}
	}
}

// Add adds b, which must not be negative, to a. It stops at Forever.
func Add(a, b time.Duration) time.Duration { return a + min(b, Forever-max(a, 0)) }
