package pgxcollapse

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A pipeline takes as many reads as are expected to need pipelineTime, and no more than maxPipeline. So a
	// statement that needs over half of that always goes alone.
	pipelineTime = 20 * time.Millisecond
	maxPipeline  = 32

	// After a pipeline that had to be given up, the statement's reads go alone for a while, which doubles if it
	// happens again.
	minRest = time.Second
	maxRest = time.Minute

	maxRoutes = 1024
)

// routes has a route for each statement that has had to wait for a connection.
type routes struct {
	acquiring atomic.Int32  // shared reads that are asking pgxpool for one
	stall     time.Duration // the constant, unless a test has set another

	mu    sync.RWMutex
	bySQL map[string]*route
}

// A route is how quick a statement is, and which of its reads are waiting.
type route struct {
	stall    time.Duration
	underWay atomic.Int32 // pipelines

	mu        sync.Mutex
	perRead   time.Duration // on average of late; zero if not known
	rest      time.Duration
	restUntil time.Time
	resting   bool
	lines     map[party]*line
}

func (rs *routes) find(sql string) *route {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return rs.bySQL[sql]
}

func (rs *routes) add(sql string) *route {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.bySQL[sql]
	if r == nil {
		if rs.bySQL == nil || len(rs.bySQL) == maxRoutes {
			rs.bySQL = make(map[string]*route)
		}
		r = &route{stall: rs.stall, lines: make(map[party]*line)}
		rs.bySQL[strings.Clone(sql)] = r
	}
	return r
}

// crowded reports whether the statement's reads have just had to wait. A free connection then says little: on a busy
// CPU the callers queue for that instead.
func (r *route) crowded() bool { return r.underWay.Load() > 0 }

// note follows a round trip with some reads. Its time includes the network's, so pipelines start small on a long link.
func (r *route) note(reads int, took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if each := max(took/time.Duration(reads), 1); r.perRead == 0 {
		r.perRead = each
	} else {
		r.perRead += (each - r.perRead) / 4
	}
	r.resting = r.resting && time.Now().Before(r.restUntil)
}

// gaveUp follows a pipeline in which one read was in the way of the others.
func (r *route) gaveUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch now := time.Now(); {
	case r.resting: // that pipeline left before the rest began
	case now.Sub(r.restUntil) > 4*r.rest:
		r.resting, r.rest, r.restUntil = true, minRest, now.Add(minRest)
	default:
		r.rest = min(2*r.rest, maxRest)
		r.resting, r.restUntil = true, now.Add(r.rest)
	}
}

// roomLocked returns how many reads may go along with the one that gets a connection.
func (r *route) roomLocked() int {
	switch {
	case r.resting:
		return 0
	case r.perRead == 0:
		return maxPipeline - 1 // they may wait for it, since the first to go will tell
	}
	return int(min(max(pipelineTime/r.perRead, 1), maxPipeline)) - 1
}
