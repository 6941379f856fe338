package engine

import (
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A level says which running flights a call accepts. Of two that are named, the greater wins.
type level uint8

const (
	unnamed   level = iota // the defaults apply, and else ownWrites
	relaxed                // any
	ownWrites              // those sent after the last write through this handle
	strict                 // those sent after the call began
)

// A Window is one of the durations for which a cached result is accepted.
type Window int

const (
	MaxAge Window = iota
	StaleWhileRevalidate
	StaleIfError
	windows
)

// Freshness is what a call's options say. The zero value names none.
type Freshness struct {
	windows [windows]time.Duration
	given   [windows]bool
	level   level
	local   bool

	skipCache bool // see Coverage
}

// Strict, OwnWrites, Relaxed, Local and Within are the options.
func Strict() Freshness    { return Freshness{level: strict} }
func OwnWrites() Freshness { return Freshness{level: ownWrites} }
func Relaxed() Freshness   { return Freshness{level: relaxed} }
func Local() Freshness     { return Freshness{local: true} }

func Within(w Window, d time.Duration) (f Freshness) {
	f.shorten(w, d)
	return f
}

func (f *Freshness) shorten(w Window, d time.Duration) {
	if !f.given[w] || d < f.windows[w] {
		f.windows[w] = d
		f.given[w] = true
		f.level = max(f.level, relaxed)
	}
}

// Tighten makes f accept only what g accepts too.
func (f *Freshness) Tighten(g *Freshness) {
	f.level = max(f.level, g.level)
	f.local = f.local || g.local
	for w := range windows {
		if g.given[w] {
			f.shorten(w, g.windows[w])
		}
	}
}

// Negative names an option that was given a negative duration, if there is one.
func (f *Freshness) Negative() string {
	for w := range windows {
		if f.windows[w] < 0 {
			return [...]string{"MaxAge", "StaleWhileRevalidate", "StaleIfError"}[w]
		}
	}
	return ""
}

// with returns what applies to a call whose context says f and whose comment says m.
func (f Freshness) with(m *sqltext.Marker, defaults *Freshness) Freshness {
	if m.Strict {
		f.level = strict
	} else if m.Present {
		if m.OwnWrites {
			f.level = max(f.level, ownWrites)
		}
		if m.Relaxed {
			f.level = max(f.level, relaxed)
		}
		for w, d := range [windows]time.Duration{m.MaxAge, m.StaleWhileRevalidate, m.StaleIfError} {
			if d >= 0 {
				f.shorten(Window(w), d)
			}
		}
	}
	f.local = f.local || m.Local
	if f.level == unnamed {
		f.Tighten(defaults)
	}
	if f.level != relaxed {
		f.windows = [windows]time.Duration{}
	}
	return f
}

// notBefore returns the instant after which a call that begins now needs its result to have been sent.
func (f *Freshness) notBefore(w *Writes) clock.Instant {
	switch f.level {
	case strict:
		return w.clock.Tick()
	case ownWrites, unnamed:
		return w.lastEnded()
	}
	return 0
}

// until returns the age up to which a cached result is accepted in a stale window.
func (f *Freshness) until(stale Window) time.Duration {
	return clock.Add(f.windows[MaxAge], f.windows[stale])
}

// acceptsFor returns the age up to which a cached result answers without asking the database.
func (f *Freshness) acceptsFor() time.Duration {
	if f.skipCache {
		return 0
	}
	return f.until(StaleWhileRevalidate)
}

// freshFor returns the age up to which it also needs no refresh.
func (f *Freshness) freshFor() time.Duration { return min(f.windows[MaxAge], f.acceptsFor()) }

// cacheFor returns the age up to which a cached result is of any use.
func (f *Freshness) cacheFor() time.Duration {
	return max(f.until(StaleWhileRevalidate), f.until(StaleIfError))
}
