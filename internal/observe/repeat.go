package observe

import (
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// RepeatAges are the values of MaxAge that ModeObserve tries out. With none, only an in-flight query answers.
var RepeatAges = [...]time.Duration{0, time.Second, 10 * time.Second, time.Minute}

// enoughTimings is how often a call must have run before its quickest run is taken to be one that did not wait.
const enoughTimings = 8

// Repeats plays a cache of each age for the observed calls, with digests in place of rows.
type Repeats struct {
	mu   sync.Mutex
	keys recent[repeat]
}

type repeat struct {
	rows Digest
	end  clock.Instant // of the latest read

	// When each cache was filled: one that only expires, and one that also drops a result when its rows change.
	expiring, evicting [len(RepeatAges)]clock.Instant

	quickest time.Duration
	timings  int
}

// A Prediction says what caches of the RepeatAges would have done with a read.
type Prediction struct {
	Repeated  [len(RepeatAges)]bool // one that only expires would have answered it
	Unchanged [len(RepeatAges)]bool // so would one that also drops a result when its rows change
	Quickest  time.Duration         // of the recent identical reads; zero until there have been several

	SincePrevious time.Duration // from the end of the previous identical read to this one's; zero for the first
}

// Predict follows a read that took so long.
func (t *Repeats) Predict(r *Read, took time.Duration) (p Prediction) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k, found := t.keys.get(r.key)
	same := !k.rows.differs(r.Digest)
	for i, age := range RepeatAges {
		p.Repeated[i] = found && time.Duration(r.Start-k.expiring[i]) < age
		if !p.Repeated[i] {
			k.expiring[i] = r.End
		}
		p.Unchanged[i] = found && same && time.Duration(r.Start-k.evicting[i]) < age
		if !p.Unchanged[i] {
			k.evicting[i] = r.End
		}
	}
	k.quickest += k.quickest / 64 // it creeps up, to follow a query that is getting slower
	if !found || took < k.quickest {
		k.quickest = took
	}
	k.timings++
	if k.timings >= enoughTimings {
		p.Quickest = k.quickest
	}
	if found {
		p.SincePrevious = max(time.Duration(r.End-k.end), 1)
	}
	k.rows = r.Digest
	k.end = r.End
	t.keys.put(r.key, k)
	return p
}
