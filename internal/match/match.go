// Package match is the core of the cache that a change stream keeps right. It matches the stream's changed rows against
// what cached results depend on, and says up to which moment a result has been shown unchanged.
//
// Package plan says what a statement depends on, and package changes has the records. This one sends nothing itself.
package match

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// A Matcher follows a stream for one handle. It is safe for concurrent use.
type Matcher struct {
	source        changes.Source
	clock         *clock.Clock
	schemaChanged func()
	stop          func()

	mu      sync.Mutex             // orders the changes of current
	current atomic.Pointer[period] // nil while the stream is down

	session        atomic.Pointer[string] // the role and the search path of the connection that was last taken
	otherSessionAt clock.Latest           // the one before it had others

	seen       [4096]atomic.Uint64 // keys of statements that have been executed once
	lateFor    clock.Latest        // a wait for the stream to reach this moment has run out
	explaining explainQueue
	evictions  atomic.Int64
}

// A period has the plans and names that are trusted together. When any of them is in doubt, a new one takes its place.
type period struct {
	*changes.Period
	*progress
	began      time.Duration // on the clock
	index      index
	statements sync.Map     // of *Statement, by key
	count      atomic.Int64 // of statements
}

// progress is how far things are known to be in order. It lasts as long as the stream's own Period.
type progress struct {
	rowsAt   clock.Latest // the index has had every change that was visible then
	schemaAt clock.Latest // the plans were still right then
	serverAt clock.Latest // the handle's connections reached the stream's server then

	otherServerAt clock.Latest // one of them reached another

	watched watched
}

// New returns a Matcher that listens to source until it is closed. It calls schemaChanged when a view, a policy or a
// function may have changed.
func New(source changes.Source, c *clock.Clock, schemaChanged func()) *Matcher {
	m := &Matcher{source: source, clock: c, schemaChanged: schemaChanged}
	m.explaining.init()
	m.stop = source.Listen(listener{m})
	return m
}

// Close stops listening. No result is shown unchanged afterwards.
func (m *Matcher) Close() {
	m.stop()
	m.explaining.close()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current.Store(nil)
}

// Reset drops all plans, and with them all results. It follows something that the stream does not show at once, such as
// the handle's own change of the schema.
func (m *Matcher) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.current.Load(); p != nil {
		m.current.Store(m.newPeriod(p.Period, p.progress))
	}
}

func (m *Matcher) newPeriod(of *changes.Period, shown *progress) *period {
	return &period{Period: of, progress: shown, began: m.clock.Elapsed()}
}

// listener keeps the methods that only the stream calls off the Matcher.
type listener struct{ *Matcher }

// Begin implements [changes.Listener].
func (l listener) Begin(next *changes.Period) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.current.Swap(nil)
	if next == nil {
		return
	}
	l.schemaChanged()
	shown := new(progress)
	if last != nil && last.Server == next.Server {
		shown.otherServerAt.Raise(last.otherServerAt.Load())
	}
	l.current.Store(l.newPeriod(next, shown))
}

// Changed implements [changes.Listener]. A period that begins meanwhile needs none of b, since its queries see all of it.
func (l listener) Changed(b *changes.Batch) {
	if p := l.current.Load(); p != nil {
		p.index.apply(b, l.clock)
	}
}

// CaughtUp implements [changes.Listener].
func (l listener) CaughtUp(rows, schema time.Time) {
	if p := l.current.Load(); p != nil {
		p.rowsAt.Raise(l.clock.Instant(rows))
		p.schemaAt.Raise(l.clock.Instant(schema))
	}
}

// Status describes a Matcher and its stream.
type Status struct {
	changes.Status
	Lag       time.Duration
	Evictions int64
}

// Status returns a snapshot.
func (m *Matcher) Status() Status {
	s := Status{Status: m.source.Status(), Evictions: m.evictions.Load()}
	p := m.current.Load()
	if p == nil {
		s.Following = false
		return s
	}
	if rowsAt := p.rowsAt.Load(); rowsAt != 0 {
		s.Lag = max(time.Since(m.clock.Time(rowsAt)), 0)
	}
	if m.connProblem(p) == otherServer {
		s.Following = false
		s.Problem = otherServer
		s.Remedy = "give the stream and the application's queries the same database on the primary"
	}
	return s
}
