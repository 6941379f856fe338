package rediscollapse

import (
	"slices"
	"sync"
	"time"
)

const maxSpans = 32

// A history is what replies have shown of the server's clock. That may be stepped, or be another server's, from
// one reply to the next. No step is looked for, since a small one cannot be told from a slow reply: each reading
// is taken to hold until the next arrives, and a stamp counts as made at the earliest moment that any allows.
type history struct {
	mu    sync.Mutex
	last  reading
	spans []span // each reaches higher stamps than the one before it, with a clock that is further behind
}

// A span stands for a time in which the clock showed at most top, and ran no further ahead than one that shows
// top at end.
type span struct {
	top stamp
	end time.Time
}

// reached returns the earliest moment at which the clock may have shown s.
func (p span) reached(s stamp) time.Time { return p.end.Add(time.Duration(s-p.top) * time.Microsecond) }

// lead returns how far p's clock is ahead of q's.
func (p span) lead(q span) time.Duration { return q.end.Sub(p.reached(q.top)) }

// covers reports whether q allows nothing that p does not.
func (p span) covers(q span) bool { return p.top >= q.top && p.lead(q) >= 0 }

// add takes a reading whose reply had come by arrived.
func (h *history) add(r reading, arrived time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ended := span{h.last.noEarlierThan(arrived), arrived}
	first := h.last.now == 0
	h.last = r
	if first || slices.ContainsFunc(h.spans, func(p span) bool { return p.covers(ended) }) {
		return
	}
	h.spans = slices.DeleteFunc(h.spans, ended.covers)
	i, _ := slices.BinarySearchFunc(h.spans, ended, func(p, q span) int { return int(min(max(p.top-q.top, -1), 1)) })
	if h.spans = slices.Insert(h.spans, i, ended); len(h.spans) > maxSpans {
		h.mergeClosest()
	}
}

// mergeClosest replaces the two spans whose clocks differ least with one that covers both.
func (h *history) mergeClosest() {
	s, best := h.spans, 1
	for i := 2; i < len(s); i++ {
		if s[i-1].lead(s[i]) < s[best-1].lead(s[best]) {
			best = i
		}
	}
	s[best].end = s[best-1].reached(s[best].top)
	h.spans = slices.Delete(s, best-1, best)
}

// highest returns a stamp that the clock had not passed by t. It is zero if t is, or if there is no reading.
func (h *history) highest(t time.Time) stamp {
	if t.IsZero() {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.last.now == 0 {
		return 0
	}
	s := h.last.noEarlierThan(t)
	for _, p := range h.spans {
		s = max(s, p.top+stamp(min(0, t.Sub(p.end).Microseconds()+1)))
	}
	return s
}

// noLaterThan returns t, or the moment at which an earlier clock may have shown s if that is before t.
func (h *history) noLaterThan(s stamp, t time.Time) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.spans {
		if p.top >= s {
			return earlier(t, p.reached(s))
		}
	}
	return t
}
