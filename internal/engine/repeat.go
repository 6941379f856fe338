package engine

import (
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// RepeatAges are the values of MaxAge that ModeObserve tries out. With none, only an in-flight query answers.
var RepeatAges = [...]time.Duration{0, time.Second, 10 * time.Second, time.Minute}

// enoughTimings is how often a call must have run before its quickest run is taken to be one that did not wait.
const enoughTimings = 8

// repeats plays a cache of each age for the observed calls, with digests in place of rows.
type repeats struct {
	mu   sync.Mutex
	keys recent[repeat]
}

type repeat struct {
	rows Digest

	// When each cache was filled: one that only expires, and one that also drops a result when its rows change.
	expiring, evicting [len(RepeatAges)]clock.Instant

	quickest time.Duration
	timings  int
}

// note follows a read that took so long, and tells its event what the caches would have done.
func (t *repeats) note(r *read, took time.Duration, event *Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k, found := t.keys.get(r.key)
	same := !k.rows.differs(r.digest)
	for i, age := range RepeatAges {
		if event.Repeated[i] = found && time.Duration(r.start-k.expiring[i]) < age; !event.Repeated[i] {
			k.expiring[i] = r.end
		}
		if event.Unchanged[i] = found && same && time.Duration(r.start-k.evicting[i]) < age; !event.Unchanged[i] {
			k.evicting[i] = r.end
		}
	}
	// The minimum creeps up, so that it follows a query that is getting slower.
	if k.quickest += k.quickest / 64; !found || took < k.quickest {
		k.quickest = took
	}
	if k.timings++; k.timings >= enoughTimings {
		event.Quickest = k.quickest
	}
	k.rows = r.digest
	t.keys.put(r.key, k)
}
