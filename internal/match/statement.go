package match

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

// maxStatements bounds the plans of a period. Once it is full, it gives way to a new one after MaxHold.
const maxStatements = 10_000

// Caching a result costs a little, so a statement has to earn it. Each result spends one unit of its credit, and each hit
// earns some. Without credit only a sample of its results is cached, so that it can earn again.
const (
	fullCredit   = 2048
	creditPerHit = 16

	sampleOneIn = 32
	sampleEvery = 10 * time.Millisecond // at most
)

// A Statement is one text under one role and search path.
type Statement struct {
	period  *period
	planned atomic.Pointer[planned] // nil until it has been explained
	retryAt atomic.Int64            // on the clock: when it may next be explained
	pause   time.Duration           // before retryAt; only the goroutine that explains uses it

	credit    atomic.Int64
	sampledAt atomic.Int64 // on the clock
	cached    atomic.Int64 // results so far
}

type planned struct {
	*plan.Plan
	scans []*scan
}

// Find returns the statement of that key, or nil if it has none.
func (m *Matcher) Find(key uint64) *Statement {
	p := m.current.Load()
	if p == nil {
		return nil
	}
	return p.find(key)
}

func (p *period) find(key uint64) *Statement {
	found, _ := p.statements.Load(key)
	s, _ := found.(*Statement)
	return s
}

// Executing is Find for a statement that is about to be executed, and adds one that was executed before. It returns nil
// if the result is not to be cached.
func (m *Matcher) Executing(key uint64) *Statement {
	p := m.current.Load()
	if p == nil {
		return nil
	}
	s := p.find(key)
	if s != nil && !s.isWorthCaching(m.clock) || m.connProblem(p) != "" {
		return nil
	}
	if s != nil {
		return s
	}
	return m.add(p, key)
}

func (m *Matcher) add(p *period, key uint64) *Statement {
	if !m.sawBefore(key) {
		return nil
	}
	if p.count.Load() >= maxStatements {
		if m.clock.Elapsed()-p.began > MaxHold {
			m.Reset()
		}
		return nil
	}
	s := &Statement{period: p}
	s.credit.Store(fullCredit)
	stored, found := p.statements.LoadOrStore(key, s)
	if !found {
		p.count.Add(1)
	}
	return stored.(*Statement)
}

// sawBefore notes a key. Each has two places, so that two statements which take turns do not keep each other out.
func (m *Matcher) sawBefore(key uint64) bool {
	first := key % uint64(len(m.seen))
	if m.seen[first].Load() == key || m.seen[first^1].Load() == key {
		return true
	}
	displaced := m.seen[first].Swap(key)
	m.seen[first^1].Store(displaced)
	return false
}

// isWorthCaching reports whether one more result is.
func (s *Statement) isWorthCaching(c *clock.Clock) bool {
	if s.credit.Load() > 0 {
		return true
	}
	if rand.N(sampleOneIn) != 0 {
		return false
	}
	now, last := int64(c.Elapsed()), s.sampledAt.Load()
	return now-last >= int64(sampleEvery) && s.sampledAt.CompareAndSwap(last, now)
}

func (s *Statement) spendCredit() {
	if s.credit.Load() > 0 {
		s.credit.Add(-1)
	}
}

func (s *Statement) earnCredit() {
	if s.credit.Load() < fullCredit { // the usual hit writes nothing
		s.credit.Add(creditPerHit)
	}
}

// A Description tells users how the stream treats a statement. The public Event has the documentation.
type Description struct {
	DependsOn, NotCached, EvictedBy, Remedy string
}

// Describe describes s, which may be nil.
func (m *Matcher) Describe(s *Statement) Description {
	p := m.current.Load()
	if p == nil {
		return Description{NotCached: "the change stream is not following"}
	}
	switch problem := m.connProblem(p); {
	case problem != "":
		return Description{NotCached: problem}
	case s == nil && p.count.Load() >= maxStatements:
		return Description{NotCached: "there are too many different statements"}
	case s == nil || s.planned.Load() == nil:
		return Description{}
	}
	return s.describe()
}

func (s *Statement) describe() Description {
	planned := s.planned.Load()
	if planned.NotCached != "" {
		return Description{NotCached: planned.NotCached, Remedy: planned.Remedy}
	}
	d := Description{DependsOn: planned.DependsOn}
	if s.credit.Load() <= 0 {
		d.NotCached = "its results are seldom used again"
	}
	most := max(s.cached.Load()/10, 4) // fewer are no pattern
	for _, scan := range planned.scans {
		if wasted := scan.wasted.Load(); wasted > most {
			most = wasted
			d.EvictedBy = scan.Name
			d.Remedy = scan.Remedy
		}
	}
	return d
}

// explainAgainAt sets the time before which s is not explained again.
func (s *Statement) explainAgainAt(t time.Duration) { s.retryAt.Store(int64(t)) }
