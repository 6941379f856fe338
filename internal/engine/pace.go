package engine

import (
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A flight needs a goroutine, a copy of the arguments and stored rows only if other callers join it. So a statement
// earns credit by executions that are quick and that nobody joins. With enough, it runs on its caller's goroutine.
const (
	quick = 10 * time.Millisecond

	enoughCredit = 32
	maxCredit    = 128
	setback      = 8 // the cost of an execution that is slow or shared; a busy machine makes a few of those
)

// A pace is how a statement's recent executions went. It is stored in its Text.
type pace uint32

func paceOf(t *sqltext.Text) pace { return pace(t.Pace.Load()) }

func (p pace) credit() int { return int(p & 0xff) }

// last returns how long the last execution took, or zero if that is not known.
func (p pace) last() time.Duration { return time.Duration(p>>8) * time.Microsecond }

// notePace follows an execution. Two at once may lose one's credit, which does no harm.
func notePace(t *sqltext.Text, took time.Duration, shared bool) {
	credit := paceOf(t).credit()
	switch slow := took >= quick; {
	case slow && shared:
		credit = 0
	case slow || shared:
		credit = max(credit-setback, 0)
	default:
		credit = min(credit+1, maxCredit)
	}
	micros := min(max(took.Microseconds(), 1), 1<<24-1)
	t.Pace.Store(uint32(micros)<<8 | uint32(credit))
}

// forgetPace follows an execution that did not run to its end.
func forgetPace(t *sqltext.Text) { t.Pace.Store(0) }
