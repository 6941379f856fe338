package rediscollapse

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	maxNamesPerItem = 4096    // a command with so many holds the server up for some milliseconds
	maxUnsent       = 1 << 16 // more unsent names than this are replaced by everything
)

// unsentNames are the forgotten names that have yet to reach the eviction log.
type unsentNames struct {
	mu    sync.Mutex
	names map[uint64]bool
}

func (u *unsentNames) add(names ...uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, n := range names {
		switch {
		case u.names[everything]:
			return
		case u.names == nil:
			u.names = map[uint64]bool{n: true}
		case len(u.names) == maxUnsent:
			u.names = map[uint64]bool{everything: true}
		default:
			u.names[n] = true
		}
	}
}

func (u *unsentNames) take() []uint64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	names := slices.Collect(maps.Keys(u.names))
	u.names = nil
	return names
}

// sendUnlessDown is send for a caller that must not wait for a server which is known to be down.
func (m *member) sendUnlessDown(ctx context.Context, names []uint64) error {
	if down := m.logDown.Load(); down != nil {
		m.unsent.add(names...)
		return *down
	}
	return m.send(ctx, names)
}

func (m *member) sendUnsent(ctx context.Context) error { return m.send(ctx, m.unsent.take()) }

// send adds names to the eviction log. What it cannot send is kept for later.
func (m *member) send(ctx context.Context, names []uint64) error {
	for len(names) > 0 {
		some := names[:min(len(names), maxNamesPerItem)]
		err := m.sendItem(ctx, some)
		if errors.Is(err, errMigrating) {
			some = names
			err = m.endEpoch(ctx)
		}
		if err != nil {
			m.unsent.add(names...)
			return err
		}
		names = names[len(some):]
	}
	return nil
}

func (m *member) sendItem(ctx context.Context, names []uint64) error {
	item := m.keys.sealItem(m.origin, names)
	c := m.startLogOperation(ctx, "forget", m.received(), m.keys.logKeys(names), item, m.keys.logChannel())
	r, err := m.waitForLog(ctx, c)
	if err != nil {
		return err
	}
	m.progress.Lock()
	defer m.progress.Unlock()
	if last := m.progress.sent; r.head.epoch != last.epoch || r.head.count > last.count {
		m.progress.sent = r.head
		m.progress.sentAt = time.Now()
	}
	return nil
}

// endEpoch evicts everything. It writes a single key, which a cluster allows even while that key's slot migrates.
func (m *member) endEpoch(ctx context.Context) error {
	headKey := m.keys.logKeys(nil)[:1]
	if err := m.wait(ctx, m.start(ctx, endEpochScript, m.keys.logID, headKey, nil), nil); err != nil {
		return m.noteLogFailure(ctx, err)
	}
	return nil
}

// resendIfLost evicts everything if this process's last eviction went to a former primary, after the new primary
// had begun its epoch.
func (m *member) resendIfLost(r logReply) {
	m.progress.Lock()
	defer m.progress.Unlock()
	if m.progress.sent.epoch == r.head.epoch {
		return
	}
	if m.progress.sentAt.After(r.noLaterThan(r.epochBegan)) {
		m.unsent.add(everything)
	}
	m.progress.sent = position{}
	m.progress.sentAt = time.Time{}
}
