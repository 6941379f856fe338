package observe

import (
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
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

// Divergence looks for statements whose rows are decided by something that is not in the key.
type Divergence struct {
	mu         sync.Mutex
	keys       recent[trial]
	replaced   recent[struct{}] // by key and digest
	statements recent[verdict]
}

type trial struct {
	first  Read          // that had the key's present rows
	agreed clock.Instant // the end of the first later read that had them too
	open   bool
}

type verdict struct {
	score  int
	untold bool // it has diverged since the last event that said so
}

// Judge takes in a read, and reports whether that shows its statement to diverge.
func (d *Divergence) Judge(text Key, r *Read, lastWrite clock.Instant) bool {
	statement := short(text)
	d.mu.Lock()
	defer d.mu.Unlock()
	t, found := d.keys.get(r.key)
	if found && r.Start < t.first.End {
		return false // its snapshot may be the older of the two
	}
	points := 0
	if t.open && t.agreed != 0 && r.Start > t.agreed { // all the reads beside the first that agreed did so too
		t.open = false
		points = stayed
	}
	// A write through this handle explains whatever follows it.
	t.open = t.open && lastWrite < t.first.Start && time.Duration(r.Start-t.first.End) < trialTime+time.Duration(r.End-r.Start)

	switch {
	case !found:
		t = trial{first: *r}
	case t.first.Digest.differs(r.Digest):
		if _, earlier := d.replaced.get(r.key ^ r.Digest.Sum[0]); earlier && t.open {
			points = cameBack
		}
		d.replaced.put(r.key^t.first.Digest.Sum[0], struct{}{})
		t = trial{first: *r, open: true}
	case t.agreed == 0:
		t.agreed = r.End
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

// Tell reports whether the statement has diverged since Tell was last called.
func (d *Divergence) Tell(text Key) bool {
	statement := short(text)
	d.mu.Lock()
	defer d.mu.Unlock()
	v, _ := d.statements.get(statement)
	if v.untold {
		d.statements.put(statement, verdict{score: v.score})
	}
	return v.untold
}
