package engine

import (
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// Writes tracks the writes made through a handle, which a read with no option has to see.
type Writes struct {
	clock   *clock.Clock
	last    clock.Latest
	running atomic.Int64
	unseen  atomic.Int64
}

// Begin is called before a write is sent, and End before its caller is told that it has ended.
func (w *Writes) Begin() { w.running.Add(1) }

// End follows Begin.
func (w *Writes) End() {
	w.Note()
	w.running.Add(-1)
}

// Note says that an earlier write may have become visible now.
func (w *Writes) Note() { w.last.Raise(w.clock.Tick()) }

// Unseen counts, by one up or down, the connections on which a write can end at any time without our knowing.
func (w *Writes) Unseen(delta int64) { w.unseen.Add(delta) }

// lastEnded returns an instant by which every write that has returned had ended.
func (w *Writes) lastEnded() clock.Instant {
	if w.unseen.Load() > 0 {
		return w.clock.Tick()
	}
	return w.last.Load()
}

// lastActive also counts the writes that have not returned, whose effects others may already see.
func (w *Writes) lastActive() clock.Instant {
	if w.running.Load() > 0 {
		return w.clock.Tick()
	}
	return w.lastEnded()
}
