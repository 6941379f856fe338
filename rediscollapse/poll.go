package rediscollapse

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Evictions arrive quickly by message. Polling finds the messages that were lost, and proves that none was.
const (
	pollEvery             = 250 * time.Millisecond
	pollWithoutMessages   = 50 * time.Millisecond
	pollAgainAfterFailure = 100 * time.Millisecond
)

// A poller is the state of a member's reading of the eviction log.
type poller struct {
	wake          chan struct{} // a value here makes the next poll begin at once
	upToDateUntil deadline
	order         sync.Mutex // held while items are passed on and the received position is moved past them
	warnOfINFO    sync.Once

	// Only the polling goroutine uses these.
	lastReading  clockReading
	failingSince time.Time // zero if the last poll succeeded
}

func (p *poller) pollSoon() { signal(p.wake) }

// tryingSince returns the server's time at which this process began to try for the poll that it is about to send.
// From that the server can tell an outage from a time in which no process was running. Zero means now.
func (p *poller) tryingSince() serverTime {
	failing := !p.failingSince.IsZero()
	switch {
	case p.lastReading.now == 0 && failing:
		return 1 // long ago, for all that is known
	case p.lastReading.now == 0:
		return 0
	case failing:
		return p.lastReading.noEarlierThan(p.failingSince)
	}
	return p.lastReading.noEarlierThan(time.Now())
}

// keepPolling polls, and sends the unsent evictions, until the member ends. It ignores the circuit, which is also
// broken by a full server, or by a node that does not have the eviction log.
func (m *member) keepPolling(afterFirst func()) {
	afterFirst = sync.OnceFunc(afterFirst)
	defer afterFirst()
	for m.life.Err() == nil {
		err := m.poll()
		afterFirst()
		if err == nil || errors.Is(err, errMigrating) {
			err = errors.Join(err, m.sendUnsent(m.life))
		}
		pause := pollEvery
		if err != nil {
			pause = pollAgainAfterFailure
		} else if !m.subscription.works() {
			pause = pollWithoutMessages
		}
		select {
		case <-time.After(pause):
		case <-m.poller.wake:
		case <-m.life.Done():
		}
	}
	if err := m.sendUnsent(context.Background()); err != nil {
		m.log().Warn("rediscollapse: closed before the other processes could be told what this one forgot", "error", err)
	}
}

// poll passes on a page of the items that have not been received.
func (m *member) poll() error {
	p := &m.poller
	from := m.received()
	c := m.startLogOperation(m.life, "poll", from, m.keys.pollKeys(), int64(p.tryingSince()))
	r, err := m.waitForLog(m.life, c)
	if err != nil {
		if p.failingSince.IsZero() {
			p.failingSince = c.sentAt
		}
		return err
	}
	if len(r.fromOperation) != 2 {
		return errLogReply
	}
	p.failingSince = time.Time{}
	p.lastReading = r.clockReading
	if !r.hasServerID {
		p.warnOfINFO.Do(func() {
			m.log().Warn("rediscollapse: the server refuses INFO, so a quick failover could bring forgotten results back",
				"fix", "allow the command INFO")
		})
	}

	caughtUp := m.receivePage(from, r.fromOperation.list(0), r.head)
	othersMayHaveUnsent := r.fromOperation.flag(1) // just after an outage
	if !caughtUp {
		p.pollSoon()
	} else if !othersMayHaveUnsent {
		p.upToDateUntil.set(r.sentAt.Add(maxUnheard))
	}
	return nil
}

// receivePage passes on the items that follow from, and reports whether all up to head has now been received.
func (m *member) receivePage(from position, items replyValues, head position) bool {
	m.poller.order.Lock()
	defer m.poller.order.Unlock()
	for i := range items {
		if !m.receiveItem(position{from.epoch, from.count + 1 + int64(i)}, items.text(i)) {
			break
		}
	}
	received := m.received()
	if received.epoch == head.epoch && received.count >= head.count {
		return true
	}
	if received.epoch == head.epoch && received.count > from.count {
		return false
	}
	// The log does not lead from here to head, so it is unknown what was forgotten.
	m.advance(head, []uint64{everything})
	return true
}

// onLogMessage takes a position and the item there. It leaves anything unusual to a poll.
func (m *member) onLogMessage(message string) {
	m.poller.order.Lock()
	defer m.poller.order.Unlock()
	at, item, ok := cutPosition(message)
	if !ok || !m.receiveItem(at, item) {
		m.poller.pollSoon()
	}
}

// receiveItem passes on an item, unless that has been done. It reports false if the item is not the next one, or does
// not open.
func (m *member) receiveItem(at position, item string) bool {
	received := m.received()
	if at.epoch == received.epoch && at.count <= received.count {
		return true
	}
	if at != (position{received.epoch, received.count + 1}) {
		return false
	}
	from, names, ok := m.keys.openItem([]byte(item))
	if !ok {
		return false
	}
	if from == m.origin {
		names = nil
	}
	m.advance(at, names)
	return true
}

// advance has the listeners forget names, and then moves the received position.
func (m *member) advance(to position, names []uint64) {
	if len(names) > 0 {
		m.listeners.forget(names, nil)
	}
	m.progress.Lock()
	defer m.progress.Unlock()
	m.progress.received = to
}
