package check

import (
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
)

const (
	// maxNames bounds the names of all remembered results. The usual one has four, so they are about 4,000 in 2 MiB.
	maxNames = 1 << 14

	// tries is how many results are looked at, when a new one needs the place of another.
	tries = 4
)

// results has the last result of some calls, and keeps it after the cache has dropped the rows. That is how a result
// which expires can be compared with the next. A wrong tag shows in any sample of a statement's calls, so when there
// are too many, each statement gets an equal share.
type results struct {
	mu           sync.Mutex
	byKey        map[cache.Key]*remembered
	perStatement map[uint64]int // by fingerprint
	names        int
	closed       bool
}

type remembered struct {
	Result
	statement uint64
	overdueAt time.Duration // it expired long ago, and is not likely to be read again
	release   func()        // its names, which are held so that other evictions cannot hide their history
}

// swap puts r in the place of key's last result, and returns that. The caller must then release it.
func (s *results) swap(key cache.Key, r *remembered, now time.Duration) (last Result, release func(), found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.byKey[key]; old != nil {
		s.removeLocked(key, old)
		last, release, found = old.Result, old.release, true
	}
	if s.closed || !s.makeRoomLocked(r, now) {
		r.release()
		return last, release, found
	}
	if s.byKey == nil {
		s.byKey = make(map[cache.Key]*remembered)
		s.perStatement = make(map[uint64]int)
	}
	s.byKey[key] = r
	s.perStatement[r.statement]++
	s.names += len(r.Names)
	return last, release, found
}

// makeRoomLocked keeps the results that are there until they are overdue. If each new one pushed another out, none
// would last until it is read again.
func (s *results) makeRoomLocked(r *remembered, now time.Duration) bool {
	fits := func() bool { return s.names+len(r.Names) <= maxNames }
	spared := 0
	for key, other := range s.byKey { // from a random place
		if fits() || spared == tries {
			break
		}
		if now < other.overdueAt && s.perStatement[other.statement] <= s.perStatement[r.statement]+1 {
			spared++
			continue
		}
		s.removeLocked(key, other)
		other.release()
	}
	return fits()
}

func (s *results) removeLocked(key cache.Key, r *remembered) {
	delete(s.byKey, key)
	s.names -= len(r.Names)
	s.perStatement[r.statement]--
	if s.perStatement[r.statement] == 0 {
		delete(s.perStatement, r.statement)
	}
}

func (s *results) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.byKey {
		r.release()
	}
	s.byKey = nil
	s.perStatement = nil
	s.closed = true
}
