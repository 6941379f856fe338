package catalog

import (
	"cmp"
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Standing says how far a verdict can be trusted. A greater one is worse.
type Standing uint8

const (
	Current  Standing = iota
	RenewNow          // it holds, and the caller should have [Catalog.Renew] called
	Expired           // it rests on answers that are too old
	Outdated          // it rests on answers from before the handle changed the schema
	Unknown           // some name has not been asked about, and is taken for harmless
)

// Holds reports whether a verdict of this standing may be acted on.
func (s Standing) Holds() bool { return s <= RenewNow }

// Judge returns t as it is to be treated, by what is known now. It asks nothing. t must be a query that is not Unsafe.
func (c *Catalog) Judge(t *sqltext.Text) (*sqltext.Text, Standing) {
	if judged := t.Verdict.Load().Holding(t); judged != nil {
		return judged, Current
	}
	judged, standing, _ := c.judge(t, RenewNow)
	return judged, standing
}

// Guess is Judge for a caller that will not ask, whatever the standing.
func (c *Catalog) Guess(t *sqltext.Text) *sqltext.Text {
	if v := t.Verdict.Load(); v == nil || v.Outdated.Load() {
		c.judge(t, Current) // if it is time to renew, a caller who can has still to be told
	}
	return t.Judged()
}

var refBuffers = sync.Pool{New: func() any { return new([]sqltext.Ref) }}

// maxBufferedRefs is the most room that a buffer keeps between calls.
const maxBufferedRefs = 1024

// judge also returns the keys that have to be asked about before the verdict holds. It keeps the verdict with
// t, as a guess if its standing is worse than good.
func (c *Catalog) judge(t *sqltext.Text, good Standing) (*sqltext.Text, Standing, []key) {
	buffer := refBuffers.Get().(*[]sqltext.Ref)
	refs := c.analyzer.AppendRefs((*buffer)[:0], t.SQL)
	defer func() {
		if cap(refs) <= maxBufferedRefs {
			clear(refs)
			*buffer = refs
			refBuffers.Put(buffer)
		}
	}()

	c.mu.RLock()
	w := walk{catalog: c, now: c.clock.Elapsed()}
	for _, ref := range refs {
		w.follow(use{Ref: ref}, within{})
	}
	statement := w.verdictOn(t)
	verdict := c.plain
	timerRuns := c.timer != nil
	c.mu.RUnlock()

	changes := statement.Class != t.Class || statement.Hidden != t.Hidden
	if changes || w.standing > good {
		verdict = &sqltext.Verdict{Outdated: verdict.Outdated, Guess: w.standing > good}
	}
	if changes {
		verdict.Text = t.With(statement)
	}
	if !timerRuns {
		c.startPeriod()
	}
	return keepVerdict(t, verdict), w.standing, w.wanted
}

// keepVerdict stores v with t, and returns the text to use. If the last verdict said the same, that is the last one's
// text, which has its hashes and the record of its executions.
func keepVerdict(t *sqltext.Text, v *sqltext.Verdict) *sqltext.Text {
	last := t.Verdict.Load()
	if v.Text != nil && last != nil && last.Text != nil {
		a, b := last.Text, v.Text
		if a.Class == b.Class && a.Word == b.Word && a.Hidden == b.Hidden {
			v.Text = last.Text
		}
	}
	t.Verdict.Store(v)
	return cmp.Or(v.Text, t)
}
