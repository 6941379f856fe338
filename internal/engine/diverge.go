package engine

import (
	"encoding/binary"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// Two identical reads that get different rows prove nothing, since any process may have written between them. What
// comes next tells a write from a missing scope. After a write the new rows stay. If the rows go by who asks, the next
// caller is at least as likely to get some earlier rows back. So each change of rows is put on trial, and the outcomes
// add up to a score for the statement. A writer can raise that only by undoing its own changes about as often as the
// rows are read, and within trialTime.
const (
	trialTime = 150 * time.Millisecond // and the time that the read takes

	cameBack, stayed = 2, -1
	alarmScore       = 8
	maxScore         = 32 // either way, so that an old record is soon outweighed
)

// A read is the span of one execution and the rows that it saw.
type read struct {
	key        uint64
	start, end clock.Instant
	digest     Digest
}

func shortKey(key flight.Key) uint64 { return binary.LittleEndian.Uint64(key[:]) }

// divergence looks for statements whose rows are decided by something that is not in the key.
type divergence struct {
	mu         sync.Mutex
	keys       recent[trial]
	replaced   recent[struct{}] // by key and digest
	statements recent[verdict]
}

type trial struct {
	first  read          // that had the key's present rows
	agreed clock.Instant // the end of the first later read that had them too
	open   bool
}

type verdict struct {
	score  int
	untold bool // it has diverged since the last event that said so
}

// judge takes in a read, and reports whether that shows its statement to diverge.
func (d *divergence) judge(statement uint64, r *read, lastWrite clock.Instant) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	t, found := d.keys.get(r.key)
	if found && r.start < t.first.end {
		return false // its snapshot may be the older of the two
	}
	points := 0
	if t.open && t.agreed != 0 && r.start > t.agreed { // all the reads beside the first that agreed did so too
		t.open, points = false, stayed
	}
	// A write through this handle explains whatever follows it.
	t.open = t.open && lastWrite < t.first.start && time.Duration(r.start-t.first.end) < trialTime+time.Duration(r.end-r.start)

	switch {
	case !found:
		t = trial{first: *r}
	case t.first.digest.differs(r.digest):
		if _, earlier := d.replaced.get(r.key ^ r.digest.Sum[0]); earlier && t.open {
			points = cameBack
		}
		d.replaced.put(r.key^t.first.digest.Sum[0], struct{}{})
		t = trial{first: *r, open: true}
	case t.agreed == 0:
		t.agreed = r.end
	}
	d.keys.put(r.key, t)
	if points == 0 {
		return false
	}
	v, _ := d.statements.get(statement)
	v.score = min(max(v.score+points, -maxScore), maxScore)
	diverged := points == cameBack && v.score >= alarmScore
	v.untold = v.untold || diverged
	d.statements.put(statement, v)
	return diverged
}

// tell reports whether the statement has diverged since tell was last called.
func (d *divergence) tell(statement uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	v, _ := d.statements.get(statement)
	if v.untold {
		d.statements.put(statement, verdict{score: v.score})
	}
	return v.untold
}

// compare judges a read of t, and counts and warns if that diverges.
func (e *Engine[R]) compare(t *sqltext.Text, r *read) (diverged bool) {
	if diverged = e.divergence.judge(shortKey(t.Sum()), r, e.Writes.lastActive()); !diverged {
		return false
	}
	e.counters.diverged.Add(1)
	if message := "identical calls keep getting different rows, so sharing can give a caller another's"; e.Warnings.firstAbout(t, message) {
		e.Warnings.Warn(message, "statement", t.Redacted(),
			"fix", "put what decides its rows in the scope, with WithScope or Config.Scope, or add the comment /* sqlcollapse off */")
	}
	return true
}

// audit compares the rows of a shared execution with those of the key's earlier ones, as its starter reads them. Each
// was made for another starter, so a missing scope shows without any further execution. The event is sent before the
// rows are read, so the statement's next one has the finding.
func (c *call[R]) audit(rows R, a *flight.Answer[product[R]]) R {
	p := &a.Outcome.Value
	quiet := a.Waiters == 1 && paceOf(c.Text).credit() == maxCredit // nobody has lately had another's rows
	if c.event.Outcome != OutcomeExecuted || quiet || p.findings.Matter() {
		return rows
	}
	e, text := c.Engine, c.Text.Kept()
	r := read{key: shortKey(c.key), start: a.Outcome.SentAt, end: c.clock.Tick()}
	c.event.Diverged = e.divergence.tell(shortKey(text.Sum()))
	return e.backend.Digesting(rows, func(d Digest, ok bool) {
		if r.digest = d; ok {
			e.compare(text, &r)
		}
	})
}
