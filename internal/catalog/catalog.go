// Package catalog asks a database what its views, row policies and functions do, and judges a statement as if their
// text stood in it.
//
// It asks by name and in all schemas, so that ever-new texts over known tables cost no question, and a session's
// search path does not matter. Where two schemas differ, the stricter verdict wins. Start reading at [Catalog.Judge].
package catalog

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A text in use is judged again every period. That is when its entries are found to be old, so a change that another
// client makes is noticed within trustFor plus one period: a minute.
const (
	period     = 5 * time.Second
	renewAfter = 40 * time.Second
	trustFor   = 55 * time.Second

	// inUseFor is how long an entry is still renewed with the others after its last use.
	inUseFor = 10 * time.Minute

	// maxWeight bounds the entries and their uses, each counted as one.
	maxWeight = 100_000
)

// A Catalog holds what one database has said. It is safe for concurrent use.
type Catalog struct {
	analyzer *sqltext.Analyzer
	server   server
	clock    *clock.Clock
	patience time.Duration
	refused  func(error) // is told of each question that fails on the server

	closing  context.Context
	close    context.CancelFunc
	anyWrite atomic.Bool // some entry can make a read a write

	mu         sync.RWMutex
	entries    map[key]*entry
	weight     int
	ownViews   map[string][]use // see NoteStatement
	generation int              // goes up with the handle's own changes of the schema
	floor      clock.Instant    // stands for the changes of entries that are not here

	plain *sqltext.Verdict // for this period's texts to which the catalog adds nothing
	timer *time.Timer      // ends the period; nil while no verdict of this period is in use

	questions
}

// New returns an empty Catalog. The analyzer's dialect must not be Unknown.
func New(a *sqltext.Analyzer, clk *clock.Clock, refused func(error)) *Catalog {
	c := &Catalog{analyzer: a, clock: clk, patience: Patience, refused: refused, entries: make(map[key]*entry)}
	switch a.Dialect() {
	case sqltext.Postgres:
		c.server = postgres{a}
	case sqltext.MySQL:
		c.server = mysql{a}
	default:
		c.server = sqlite{a}
	}
	c.closing, c.close = context.WithCancel(context.Background())
	c.plain = &sqltext.Verdict{Outdated: new(atomic.Bool)}
	return c
}

// Close cancels the question that is running, if there is one.
func (c *Catalog) Close() {
	c.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endPeriodLocked()
}

// SchemaChanged says that the handle has itself changed the schema. Nothing that is known is trusted any longer.
func (c *Catalog) SchemaChanged() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.generation++
	c.endPeriodLocked()
}

// ClearsFunctions reports whether a verdict can find a user's function harmless.
func (c *Catalog) ClearsFunctions() bool { return c.analyzer.Dialect() == sqltext.Postgres }

// IsLocal reports whether the database is in this process. A call then waits for as long as a question takes, since
// that is held up only by what would hold the call up too.
func (c *Catalog) IsLocal() bool { return c.analyzer.Dialect() == sqltext.SQLite }

// MayHideWrites reports whether some known view, policy or function can make a read a write.
func (c *Catalog) MayHideWrites() bool { return c.anyWrite.Load() }

// endPeriodLocked has every text judged again.
func (c *Catalog) endPeriodLocked() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
	c.plain.Outdated.Store(true)
	c.plain = &sqltext.Verdict{Outdated: new(atomic.Bool)}
}

// startPeriod sets the timer unless it is running. So an idle handle has no timer, and asks nothing.
func (c *Catalog) startPeriod() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil || c.closing.Err() != nil {
		return
	}
	c.timer = time.AfterFunc(period, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.endPeriodLocked()
	})
}

// storeLocked takes in the answer to a question that was sent at askedAt, in the given generation.
func (c *Catalog) storeLocked(answer answer, askedAt time.Duration, generation int) {
	if c.weight > maxWeight {
		c.entries = make(map[key]*entry)
		c.weight = 0
		c.floor = c.clock.Tick()
		c.endPeriodLocked()
	}
	changed := false
	for k, facts := range answer {
		e := c.entries[k]
		switch {
		case e == nil:
			e = &entry{changedAt: c.floor}
			e.usedAt.Store(int64(askedAt))
			c.entries[k] = e
			c.weight++
			changed = changed || facts.mayWrite() // which the guesses have missed
		case !e.facts.equal(facts):
			changed = true
			if k != allFunctions { // the entry of each function tells whether it matters
				e.changedAt = c.clock.Tick()
			}
		}
		c.weight += len(facts.uses) - len(e.facts.uses)
		e.facts = *facts
		e.askedAt = askedAt
		e.generation = generation
		if facts.mayWrite() {
			c.anyWrite.Store(true)
		}
	}
	if changed {
		c.endPeriodLocked()
	}
}

// NoteStatement takes in a statement by which the handle changes the schema. A temporary view of SQLite's shows in no
// answer from another connection, so it counts for as long as the handle is open.
func (c *Catalog) NoteStatement(t *sqltext.Text) {
	if !c.IsLocal() || !t.CreatesTemporaryView() {
		return
	}
	name, query := c.analyzer.ViewQuery(t.SQL)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ownViews == nil || len(c.ownViews) == maxNames {
		c.ownViews = make(map[string][]use)
	}
	var f facts
	f.addRefs("view "+name, c.analyzer.AppendRefs(nil, query))
	c.ownViews[strings.Clone(name)] = f.uses
}
