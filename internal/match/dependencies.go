package match

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

// MaxHold is the longest that the stream vouches for a result. It is a backstop against a change that nothing shows.
const MaxHold = 10 * time.Minute

// Dependencies are the rows that one result depends on. Hold, Release, Size and ShownUnchangedAt can be
// called on nil.
type Dependencies struct {
	period    *period
	statement *Statement
	links     []link

	holders  int // guarded by index.mu
	answered atomic.Bool
	evicted  atomic.Bool
	shownAt  clock.Latest
}

// A link leads from a result to one of its records.
type link struct {
	record  *record // if it is counted, this is set by the first Hold
	scan    *scan
	name    name
	counted bool // the record lasts only while it is held
}

// Dependencies returns those of one execution of s, or nil if its result is not to be cached. Hold must come before the
// query is sent.
func (s *Statement) Dependencies(call plan.Call) *Dependencies {
	planned := s.planned.Load()
	if planned == nil || planned.NotCached != "" || planned.Args != len(call.Args) {
		return nil
	}
	s.spendCredit()
	s.cached.Add(1)
	d := &Dependencies{period: s.period, statement: s, links: make([]link, 0, 2*len(planned.scans))}
	for _, scan := range planned.scans {
		known, values := scan.knownValues(call)
		d.links = scan.appendLinks(d.links, &s.period.index, known, values)
	}
	return d
}

// Hold has changes noted for d until Release is called. It must not be called again after the last Release.
func (d *Dependencies) Hold() {
	if d == nil {
		return
	}
	ix := &d.period.index
	ix.mu.Lock()
	defer ix.mu.Unlock()
	d.holders++
	if d.holders > 1 {
		return
	}
	for i := range d.links {
		if l := &d.links[i]; l.counted {
			l.record = ix.holdLocked(l.name)
		}
	}
}

// HoldAgain is Hold for d that may have had its last Release. It then reports false, and does nothing.
func (d *Dependencies) HoldAgain() bool {
	ix := &d.period.index
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if d.holders == 0 {
		return false
	}
	d.holders++
	return true
}

// MaxLag returns that of d's stream.
func (d *Dependencies) MaxLag() time.Duration { return d.period.MaxLag }

// Release follows Hold.
func (d *Dependencies) Release() {
	if d == nil {
		return
	}
	ix := &d.period.index
	ix.mu.Lock()
	defer ix.mu.Unlock()
	d.holders--
	if d.holders > 0 {
		return
	}
	d.evicted.Store(true) // a call may still be looking at it, and no more changes are noted
	for _, l := range d.links {
		if l.counted {
			ix.releaseLocked(l.record)
		}
	}
}

// Size is an upper estimate of the heap that d takes, with its records.
func (d *Dependencies) Size() int64 {
	if d == nil {
		return 0
	}
	return 64 + 88*int64(cap(d.links))
}

// A Standing says whether a cached result may answer a call.
type Standing uint8

const (
	Unchanged Standing = iota
	ServerDue          // it is unchanged, and the handle should soon ask again which server it reaches

	// These may become Unchanged after a round trip.
	ServerUnknown // the handle has to ask first
	NotCaughtUp   // the stream has not reached the call's moment

	Refused // it has changed, or the stream is down or too far behind
)

// Judge says whether a result that was sent at sentAt was still right at the given moment, and no more than MaxLag ago.
func (m *Matcher) Judge(d *Dependencies, sentAt, moment, now clock.Instant) Standing {
	p := d.period
	rowsAt := p.rowsAt.Load() // before the records, which then have all the changes up to it
	if m.hasChanged(d, sentAt) || p != m.current.Load() {
		return Refused
	}
	if sentAt < now.Minus(MaxHold) || !p.isWithinMaxLag(min(rowsAt, p.schemaAt.Load()), now) {
		return Refused
	}
	if max(rowsAt, sentAt) <= moment {
		return NotCaughtUp
	}
	serverAt := p.serverAt.Load()
	if !p.isWithinMaxLag(serverAt, now) {
		return ServerUnknown
	}
	d.shownAt.Raise(rowsAt)
	if serverAt < now.Minus(p.MaxLag/2) {
		return ServerDue
	}
	return Unchanged
}

// ShownUnchangedAt returns the latest moment up to which Judge has found the result unchanged, or zero.
func (d *Dependencies) ShownUnchangedAt() clock.Instant {
	if d == nil {
		return 0
	}
	return d.shownAt.Load()
}

// HasShownUnchanged reports whether the stream has passed a moment, with the rows and the schema, and has had nothing
// that changes a result which was sent at sentAt. d must be held.
func (m *Matcher) HasShownUnchanged(d *Dependencies, sentAt, moment clock.Instant) bool {
	p := d.period
	passed := min(p.rowsAt.Load(), p.schemaAt.Load()) > moment
	return passed && !m.hasChanged(d, sentAt) && p == m.current.Load() && p.otherServerAt.Load() < sentAt
}

func (m *Matcher) hasChanged(d *Dependencies, sentAt clock.Instant) bool {
	for i := range d.links {
		if l := &d.links[i]; l.record.at.Load() >= sentAt {
			m.countEviction(d, l.scan)
			return true
		}
	}
	return d.evicted.Load()
}

func (m *Matcher) countEviction(d *Dependencies, by *scan) {
	if d.evicted.Swap(true) {
		return
	}
	m.evictions.Add(1)
	if !d.answered.Load() {
		by.wasted.Add(1)
	}
}

// Answered says that the result has answered a call.
func (d *Dependencies) Answered() {
	if !d.answered.Load() {
		d.answered.Store(true)
	}
	d.statement.earnCredit()
}

const maxWait = 250 * time.Millisecond

// Patience returns how long a call may wait for the stream, given how long its query took.
func Patience(took time.Duration) time.Duration { return max(min(took, maxWait), changes.MinWait) }

// CatchUp waits until the stream has passed a moment, or ctx ends. Once a wait has run out, no call waits again until the
// stream has got that far. So a stream that hangs delays only the calls that were already waiting.
func (m *Matcher) CatchUp(ctx context.Context, d *Dependencies, moment clock.Instant) bool {
	if d.period.rowsAt.Load() <= m.lateFor.Load() {
		return false
	}
	return m.source.CatchUp(ctx, m.clock.Time(moment+1))
}

// GaveUp says that a call has waited for CatchUp for as long as its query takes.
func (m *Matcher) GaveUp(moment clock.Instant) { m.lateFor.Raise(moment) }
