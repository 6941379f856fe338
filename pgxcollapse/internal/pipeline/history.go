package pipeline

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A pipeline takes as many reads as are expected to need pipelineTime, and no more than maxReads. So a statement
	// that needs over half of that always goes alone.
	pipelineTime = 20 * time.Millisecond
	maxReads     = 32
	maxRoom      = maxReads - 1

	// After a pipeline that had to be given up, the statement's reads go alone for a while. The pause doubles if that
	// happens again.
	minPause = time.Second
	maxPause = time.Minute
)

// A history is how quick a statement has been, and which of its reads are waiting.
type history struct {
	running atomic.Int32 // pipelines

	mu          sync.Mutex
	stall       time.Duration
	perRead     time.Duration // on average of late; zero if not known
	pause       time.Duration
	pausedUntil time.Time
	paused      bool
	queues      map[group]*queue
}

// crowded reports whether the statement's reads have just had to wait. A free connection then says little: on a busy
// CPU the callers queue for that instead.
func (h *history) crowded() bool { return h.running.Load() > 0 }

// record follows a round trip with some reads. Its time includes the network's, so pipelines start small on a long link.
func (h *history) record(reads int, took time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	each := max(took/time.Duration(reads), 1)
	switch {
	case h.perRead == 0:
		h.perRead = each
	case each < h.perRead:
		h.perRead -= (h.perRead - each) / 2 // the first reads are often slow only because caches are cold
	default:
		h.perRead += (each - h.perRead) / 4
	}
	h.paused = h.paused && time.Now().Before(h.pausedUntil)
}

// startPause follows a pipeline in which one read was in the way of the others.
func (h *history) startPause() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.paused {
		return // that pipeline left before the pause began
	}
	now := time.Now()
	if now.Sub(h.pausedUntil) > 4*h.pause {
		h.pause = minPause
	} else {
		h.pause = min(2*h.pause, maxPause)
	}
	h.paused = true
	h.pausedUntil = now.Add(h.pause)
}

// roomLocked returns how many reads may go along with the one that gets a connection.
func (h *history) roomLocked() int {
	switch {
	case h.paused:
		return 0
	case h.perRead == 0:
		return maxRoom // they may wait for it, since the first to go will tell
	}
	return int(min(max(pipelineTime/h.perRead, 1), maxReads)) - 1
}
