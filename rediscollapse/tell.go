package rediscollapse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	maxItem = 4096    // names in one command, which holds the server up for some milliseconds
	maxOwed = 1 << 16 // names that wait for the server; more are replaced by everything
)

// A debt is the names that the ledger has yet to be told.
type debt struct {
	mu    sync.Mutex
	names map[uint64]bool
}

func (d *debt) add(names ...uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range names {
		switch {
		case d.names[everything]:
			return
		case d.names == nil:
			d.names = map[uint64]bool{n: true}
		case len(d.names) == maxOwed:
			d.names = map[uint64]bool{everything: true}
		default:
			d.names[n] = true
		}
	}
}

func (d *debt) take() []uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := slices.Collect(maps.Keys(d.names))
	d.names = nil
	return names
}

// tell does not wait for a ledger that is known to be down.
func (m *member) tell(ctx context.Context, names []uint64) error {
	if down := m.ledgerDown.Load(); down != nil {
		m.debt.add(names...)
		return *down
	}
	return m.send(ctx, names)
}

func (m *member) settle(ctx context.Context) error { return m.send(ctx, m.debt.take()) }

// send adds what it could not tell to the debt.
func (m *member) send(ctx context.Context, names []uint64) error {
	for len(names) > 0 {
		some := names[:min(len(names), maxItem)]
		c := m.startLedger(ctx, "forget", m.heard(), some, m.keys.sealItem(m.origin, some), m.keys.ledgerChannel())
		r, err := m.awaitLedger(ctx, c)
		if err != nil {
			m.debt.add(names...)
			return err
		}
		m.noteTold(r.head)
		names = names[len(some):]
	}
	return nil
}

// awaitLedger waits for a poll or a forget, and notes what that shows of the ledger.
func (m *member) awaitLedger(ctx context.Context, c *command) (r ledgerReply, err error) {
	if err = c.wait(ctx.Done(), nil, m.timeout); err == nil {
		r, err = parseLedgerReply(c)
	}
	switch {
	case err == nil:
		if m.ledgerDown.Swap(nil) != nil {
			m.log().Info("rediscollapse: the server is back, and evictions reach the other instances again")
		}
		m.checkTold(r)
		return r, nil
	case ctx.Err() != nil:
		return r, ctx.Err()
	}
	down := fmt.Errorf("rediscollapse: %w", err)
	if m.ledgerDown.Swap(&down) == nil {
		m.log().Warn("rediscollapse: evictions cannot reach the server, and will be sent when it is back", "error", down)
	}
	return r, down
}

func (m *member) noteTold(p position) {
	m.marks.Lock()
	defer m.marks.Unlock()
	if told := m.marks.told; p.epoch != told.epoch || p.count > told.count {
		m.marks.told, m.marks.toldAt = p, time.Now()
	}
}

// checkTold makes up for forgets that went to a former primary after its successor had begun a new epoch.
func (m *member) checkTold(r ledgerReply) {
	m.marks.Lock()
	defer m.marks.Unlock()
	if m.marks.told.epoch == r.head.epoch {
		return
	}
	if m.marks.toldAt.After(r.noLaterThan(r.born)) {
		m.debt.add(everything)
	}
	m.marks.told, m.marks.toldAt = position{}, time.Time{}
}
