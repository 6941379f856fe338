package walcollapse

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
)

var errClosed = errors.New("the stream is closed")

// health is whether the stream follows, and why not. It tells Ready, Status and the log.
type health struct {
	logger *slog.Logger
	warned map[string]bool // the remedies that were logged in this outage; only keepFollowing's goroutine uses it

	mu      sync.Mutex
	now     healthState
	changed chan struct{} // closed and replaced when now changes
}

type healthState struct {
	following     bool
	attempt       int   // counts the attempts to follow
	failedAttempt int   // the one that ended with failure
	failure       error // nil while following, and until the first attempt has ended
}

func newHealth(logger *slog.Logger) *health {
	return &health{logger: logger, changed: make(chan struct{}), warned: map[string]bool{}}
}

func (h *health) log() *slog.Logger { return cmp.Or(h.logger, slog.Default()) }

// state also returns a channel that is closed when the state changes.
func (h *health) state() (healthState, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.now, h.changed
}

func (h *health) update(change func(now *healthState)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.now)
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *health) beginAttempt() {
	h.update(func(now *healthState) { now.attempt++ })
}

func (h *health) follow() {
	if len(h.warned) > 0 {
		h.log().Info("walcollapse: following the database's changes")
		clear(h.warned)
	}
	h.update(func(now *healthState) {
		now.following = true
		now.failure = nil
	})
}

// stopFollowing comes before fail, which has to wait until the connections are closed.
func (h *health) stopFollowing() {
	h.update(func(now *healthState) { now.following = false })
}

// fail warns once in an outage for each remedy, and once for all the errors that have none.
func (h *health) fail(err error) {
	why, remedy := describe(err)
	if !h.warned[remedy] && !errors.Is(err, errPublicationChanged) {
		h.warned[remedy] = true
		attrs := []any{"problem", why}
		if remedy != "" {
			attrs = append(attrs, "remedy", remedy)
		}
		h.log().Warn("walcollapse: not following the database's changes, so reads are not cached by them", attrs...)
	}
	h.update(func(now *healthState) {
		now.failedAttempt = now.attempt
		now.failure = err
	})
}

func (h *health) close() {
	h.update(func(now *healthState) { now.failure = errClosed })
}
