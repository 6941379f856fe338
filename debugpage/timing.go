package debugpage

import (
	"math"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// On a busy machine most of a quick query's time, as its caller sees it, is spent waiting for a CPU. Waiting only adds
// time, so the database's part is estimated from the quickest executions. And it adds about as much to every statement,
// so the quickest statement shows how much is left even in those.
const (
	lowQuantile = 0.1

	// A statement's time counts as work where it exceeds so many times the waiting of the quickest one.
	lowMargin, spreadMargin = 2, 4

	enoughStatements, enoughExecutions = 3, 20                 // for one statement to be taken as trivial
	leastWork                          = 15 * time.Microsecond // that even such a statement is
	tooBusy                            = time.Millisecond      // of waiting in the quickest executions, which hides the work
	maxRoundTrip                       = 2 * time.Millisecond  // a statement that always takes longer is at work
)

// timings is a histogram with four buckets for each doubling, from a microsecond to over an hour.
type timings struct {
	count   int64
	least   time.Duration
	buckets [128]struct {
		count int64
		sum   time.Duration
	}
}

func (t *timings) add(d time.Duration) {
	if t.count == 0 || d < t.least {
		t.least = d
	}
	i := int(4 * math.Log2(float64(max(d.Microseconds(), 1))))
	b := &t.buckets[min(i, len(t.buckets)-1)]
	t.count, b.count, b.sum = t.count+1, b.count+1, plus(b.sum, d)
}

// low returns the lowQuantile, or zero if there are no timings.
func (t *timings) low() time.Duration {
	var below int64
	for _, b := range &t.buckets {
		below += b.count
		if float64(below) > lowQuantile*float64(t.count) {
			return b.sum / time.Duration(b.count)
		}
	}
	return 0
}

// spread returns how far the mean of all but the slowest tenth lies above low.
func (t *timings) spread() time.Duration {
	var sum time.Duration
	n := t.count - t.count/10
	left := n
	for _, b := range &t.buckets {
		if take := min(b.count, left); take > 0 {
			sum, left = plus(sum, times(take, b.sum/time.Duration(b.count))), left-take
		}
	}
	return max(sum/time.Duration(max(n, 1))-t.low(), 0)
}

// An overhead is what every execution has besides the database's work, as the quickest statement shows it. It is
// zero if no statement can stand for that.
type overhead struct {
	roundTrip time.Duration
	wait      time.Duration // that is left in the quickest executions
	spread    time.Duration // of the others
}

// A cost counts calls, and adds up their quickest times. One statement can be a hundred times dearer for a large
// tenant than for a small one, so a call's own quickest time is used where it has one.
type cost struct {
	calls, untimed int64
	quickest       time.Duration
}

func (c *cost) add(quickest time.Duration) {
	c.calls++
	c.quickest = plus(c.quickest, quickest)
	if quickest == 0 {
		c.untimed++
	}
}

// total takes low for each call that has no time of its own.
func (c cost) total(low time.Duration) time.Duration {
	return plus(c.quickest, times(c.untimed, low))
}

// work is total without the overhead. No call counts for less than least, less a round trip.
func (c cost) work(low, least time.Duration, o overhead) time.Duration {
	atLeast := times(c.calls, max(least-o.roundTrip, min(least, leastWork)))
	return max(c.total(low)-times(c.calls, o.roundTrip+lowMargin*o.wait), atLeast)
}

// plus and times stop at the longest Duration, 292 years, which ten thousand steady waiters reach in eleven days.
func plus(a, b time.Duration) time.Duration { return clock.Add(a, b) }

func times(n int64, d time.Duration) time.Duration {
	if d > 0 && n > int64(math.MaxInt64/d) {
		return math.MaxInt64
	}
	return time.Duration(n) * d
}
