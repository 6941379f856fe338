package rediscollapse

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const maxClockBounds = 32

// A clockHistory is what replies have shown of the server's clock. Between two replies that clock may be stepped, or
// another server may take over. A small step looks like a slow reply, so the history does not try to detect steps.
// It assumes that each reading held until the next arrived, and dates a server time as early as any reading allows.
type clockHistory struct {
	mu     sync.Mutex
	last   clockReading
	bounds []clockBound // each has a higher top than the one before it, and a clock that is further behind
}

// A clockBound is an upper bound on the server's clock during one interval. The interval ends at end, when the clock
// showed at most top.
type clockBound struct {
	top serverTime
	end time.Time
}

// reached returns the earliest moment at which the clock may have shown s.
func (b clockBound) reached(s serverTime) time.Time {
	return b.end.Add(time.Duration(s-b.top) * time.Microsecond)
}

// aheadOf returns how far b's clock is ahead of other's.
func (b clockBound) aheadOf(other clockBound) time.Duration {
	return other.end.Sub(b.reached(other.top))
}

// covers reports whether b makes other redundant.
func (b clockBound) covers(other clockBound) bool { return b.top >= other.top && b.aheadOf(other) >= 0 }

// add records a reading whose reply had come by arrived.
func (h *clockHistory) add(r clockReading, arrived time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	previous := h.last
	h.last = r
	if previous.now == 0 {
		return
	}
	ended := clockBound{top: previous.noEarlierThan(arrived), end: arrived}
	if slices.ContainsFunc(h.bounds, func(b clockBound) bool { return b.covers(ended) }) {
		return
	}
	h.bounds = slices.DeleteFunc(h.bounds, ended.covers)
	i, _ := slices.BinarySearchFunc(h.bounds, ended, func(a, b clockBound) int { return cmp.Compare(a.top, b.top) })
	h.bounds = slices.Insert(h.bounds, i, ended)
	if len(h.bounds) > maxClockBounds {
		h.mergeClosest()
	}
}

// mergeClosest replaces the two bounds whose clocks differ least with one that covers both.
func (h *clockHistory) mergeClosest() {
	bounds := h.bounds
	best := 1
	for i := 2; i < len(bounds); i++ {
		if bounds[i-1].aheadOf(bounds[i]) < bounds[best-1].aheadOf(bounds[best]) {
			best = i
		}
	}
	bounds[best].end = bounds[best-1].reached(bounds[best].top)
	h.bounds = slices.Delete(bounds, best-1, best)
}

// highest returns a server time that the clock had not passed by t. It is zero if t is, or if there is no reading.
func (h *clockHistory) highest(t time.Time) serverTime {
	if t.IsZero() {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.last.now == 0 {
		return 0
	}
	s := h.last.noEarlierThan(t)
	for _, b := range h.bounds {
		s = max(s, b.top+serverTime(min(0, t.Sub(b.end).Microseconds()+1)))
	}
	return s
}

// noLaterThan returns the earliest moment at which the clock may have shown s, or t if that is earlier.
func (h *clockHistory) noLaterThan(s serverTime, t time.Time) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, b := range h.bounds {
		if b.top >= s {
			return earlier(t, b.reached(s))
		}
	}
	return t
}
