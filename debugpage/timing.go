package debugpage

import (
	"math"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// What a caller measures includes the network, a proxy and waits for a CPU, which for a quick query can be a hundred times
// the database's work. So a statement is priced by pg_stat_statements if that has it. If not, its time is known only where
// it is far above the quickest statement's, which has all of the same overhead. Any other time is a guess, good for
// ordering statements and never shown.
const (
	enoughExecutions = 20
	clearlySlower    = 5 // times the quickest statement

	// The first execution on each connection is slower. That hardly shows among many, or beside a slow statement's work.
	manyExecutions = 1000
	slowStatement  = 10 * time.Millisecond

	trivialWork  = 50 * time.Microsecond // the guess for a statement that is hardly slower than the quickest
	maxRoundTrip = 2 * time.Millisecond  // a statement that always takes longer is at work
)

// An amount is some of the database's time. It is at least sure, and at most doubt more.
type amount struct {
	Guess       time.Duration
	sure, doubt time.Duration
}

// Known reports whether Guess is right within a factor of two.
func (a amount) Known() bool { return a.doubt <= a.sure }

func (a amount) plus(b amount) amount {
	return amount{plus(a.Guess, b.Guess), plus(a.sure, b.sure), plus(a.doubt, b.doubt)}
}

// scaled takes a share from 0 to 1.
func (a amount) scaled(share float64) amount {
	if share == 1 { // the longest Duration would not survive a float
		return a
	}
	scale := func(d time.Duration) time.Duration { return time.Duration(share * float64(d)) }
	return amount{scale(a.Guess), scale(a.sure), scale(a.doubt)}
}

// A tally counts executions and adds up their times, as their callers measured them.
type tally struct {
	count int64
	sum   time.Duration
}

func (t *tally) add(d time.Duration) {
	t.count++
	t.sum = plus(t.sum, d)
}

func (t tally) mean() time.Duration { return t.sum / time.Duration(max(t.count, 1)) }

// timings are those of one statement's executions that succeeded.
type timings struct {
	tally
	least  time.Duration
	queued int64 // executions whose time includes the wait for a connection
}

func (t *timings) add(d time.Duration) {
	if t.count == 0 || d < t.least {
		t.least = d
	}
	t.tally.add(d)
}

// An overhead is what every execution has besides the database's work, as the quickest statement shows it. Both are zero
// if no statement has run often enough.
type overhead struct{ mean, least time.Duration }

func (o *overhead) consider(t *timings) {
	if t.count < enoughExecutions {
		return
	}
	if o.mean == 0 || t.mean() < o.mean {
		o.mean = t.mean()
	}
	if o.least == 0 || t.least < o.least {
		o.least = t.least
	}
}

// A price is the database's time for one execution of a statement.
type price struct {
	each  time.Duration
	most  time.Duration // that each can be, if it is not known
	known bool

	// typical says that each also holds for calls that were not executed. A cached statement's few executions may all
	// have been slow first ones.
	typical bool
}

// priceOf goes by u if the server has the statement.
func priceOf(t *timings, o overhead, u usage) price {
	if u.calls > 0 {
		each := u.total / time.Duration(u.calls)
		return price{each: each, most: each, known: true, typical: isTypical(u.calls, each, u.least)}
	}
	if t.count >= enoughExecutions && t.queued*10 <= t.count && t.mean() >= times(clearlySlower, o.mean) {
		each := t.mean() - o.mean
		return price{each: each, most: each, known: true, typical: isTypical(t.count, t.mean(), t.least)}
	}
	return price{each: guess(t, o), most: t.mean()}
}

// guess takes a small difference from the quickest statement for chance. On a busy machine that is milliseconds, which
// over a trivial statement's many calls would outweigh all real work.
func guess(t *timings, o overhead) time.Duration {
	switch {
	case t.mean()-o.mean > o.mean/2:
		return t.mean() - o.mean
	case o.least >= maxRoundTrip:
		return t.least
	}
	return min(t.least, trivialWork)
}

func isTypical(executions int64, mean, least time.Duration) bool {
	return executions >= manyExecutions || least >= slowStatement || mean <= times(2, least)
}

// of returns the time of so many executions.
func (p price) of(calls int64) amount {
	total := times(calls, p.each)
	if p.known {
		return amount{Guess: total, sure: total}
	}
	return amount{Guess: total, doubt: times(calls, max(p.most, trivialWork))}
}

// ofSpared returns the time that calls would have taken which were not executed.
func (p price) ofSpared(calls, executions int64) amount {
	p.known = p.known && (p.typical || calls <= executions)
	return p.of(calls)
}

// ofPart returns the time of some of the executions in all. One statement can be a hundred times dearer for a large
// tenant than for a small one, and the large tenant's calls are the ones that repeat.
func (p price) ofPart(part, all tally) amount {
	if all.mean() > 0 {
		p.each = time.Duration(float64(p.each) * float64(part.mean()) / float64(all.mean()))
		p.most = part.mean()
	}
	return p.of(part.count)
}

// plus and times stop at the longest Duration, 292 years, which ten thousand steady waiters reach in eleven days.
func plus(a, b time.Duration) time.Duration { return clock.Add(a, b) }

func times(n int64, d time.Duration) time.Duration {
	if d > 0 && n > int64(math.MaxInt64/d) {
		return math.MaxInt64
	}
	return time.Duration(n) * d
}
