package rediscollapse

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"
)

// A mismatched process has this one's namespace, but another secret or another Redis database. Its writes go to the
// same SQL database and its evictions to another log, so no cached result can be trusted while it runs.
//
// Another secret shows in a key that every process of the namespace writes, through lua/presence.lua.
//
// Another Redis database cannot show in a key, since databases share only channels. So that script also publishes a
// random id of its database. A process that receives another id passes it to the script, which tells the rest.

// A mismatchWatch is what a member knows of mismatched processes.
type mismatchWatch struct {
	noneUntil deadline
	present   atomic.Bool

	mu           sync.Mutex
	database     string    // the id of this process's Redis database; empty until the first reply
	other        string    // another id that was received lately, or empty
	otherHeardAt time.Time // when that was

	// Only the watching goroutine uses these.
	lastSeen   serverTime // when the server last knew of a mismatched process
	evictedFor serverTime // the lastSeen after which this process has evicted everything
}

// onDatabaseID takes a message from the namespace's channel.
func (w *mismatchWatch) onDatabaseID(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if id != w.database {
		w.other = id
		w.otherHeardAt = time.Now()
	} else if time.Since(w.otherHeardAt) > maxUnheard {
		// Silence alone would not show that the mismatched process has gone, since the subscription may be broken.
		w.other = ""
	}
}

func (w *mismatchWatch) databaseIDs() (own, other string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.database, w.other
}

func (w *mismatchWatch) setDatabaseID(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.database = id
	if w.other == id { // the id is new after a flush, and its message came before this reply
		w.other = ""
	}
}

// watchForMismatches announces this process and looks for mismatched processes, until the member ends.
func (m *member) watchForMismatches(afterFirst func()) {
	err := m.lookForMismatches()
	afterFirst()
	warned := false
	for sleep(m.life, pollEvery) {
		switch {
		case err == nil:
			warned = false
		case !warned && m.logDown.Load() == nil: // an outage of the log has a warning of its own
			warned = true
			m.log().Warn("rediscollapse: cannot check for instances with another secret, so no cached result is used", "error", err)
		}
		err = m.lookForMismatches()
	}
}

// lookForMismatches extends noneUntil if there is no mismatched process, and nothing that one may have evicted is still cached.
func (m *member) lookForMismatches() error {
	w := &m.mismatches
	ownID, otherID := w.databaseIDs()
	isFirst := ownID == ""
	args := []any{rand.Text(), string(m.keys.logID), m.keys.presenceChannel(), otherID, isFirst, int64(w.evictedFor)}
	c := m.start(m.life, presenceScript, m.keys.namespaceID, m.keys.presenceKeys(), args)
	if err := m.wait(m.life, c, nil); err != nil {
		return err
	}
	values, err := valuesOf(c, 4)
	if err != nil {
		return err
	}
	w.setDatabaseID(values.text(0))
	lastSeen := values.time(1)
	present := values.flag(2)
	mustEvict := values.flag(3)

	seenSinceLastLook := lastSeen != w.lastSeen && !isFirst
	w.lastSeen = lastSeen
	if present {
		m.noteMismatch()
		return nil
	}
	wasPresent := w.present.Load()
	if wasPresent || seenSinceLastLook {
		m.listeners.forget([]uint64{everything}, nil)
	}
	if mustEvict {
		if err := m.send(m.life, []uint64{everything}); err != nil {
			return err
		}
		w.evictedFor = lastSeen
	}
	if wasPresent {
		w.present.Store(false)
		m.log().Info("rediscollapse: the instances with another secret or Redis database have gone, so results are cached again")
	}
	w.noneUntil.set(c.sentAt.Add(maxUnheard))
	return nil
}

func (m *member) noteMismatch() {
	m.mismatches.noneUntil.expire()
	if m.mismatches.present.Swap(true) {
		return
	}
	m.log().Warn("rediscollapse: another instance has this namespace but another secret or Redis database, so no cached result is used until it has gone",
		"fix", "finish the rollout, or give every instance the same Config.Secret and Redis database number")
	// This process may end before the mismatched process does, and must leave no result behind in Redis.
	m.listeners.forget([]uint64{everything}, nil)
	m.unsent.add(everything)
	m.poller.pollSoon()
}
