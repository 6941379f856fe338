package rediscollapse

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// everything is the name that every call has.
const everything uint64 = 0

const (
	maxUnheard = time.Second // the promise of Current

	// Messages are what is quick. Polling finds those that were lost, and proves that none was.
	pollEvery     = 250 * time.Millisecond
	deafPollEvery = 50 * time.Millisecond
)

// An audience is the listeners of one member.
type audience struct {
	greeted      chan struct{} // closed when the first poll has ended
	pollNow      chan struct{}
	began        time.Time
	currentUntil atomic.Int64 // as a time since began

	order     sync.Mutex // held while items are passed on and marks.heard is moved past them
	mu        sync.Mutex
	listeners []*listener // replaced, never changed
}

type listener struct {
	*member
	forget func([]uint64)
}

// Listen waits for the first poll. Without a position to start from, the listener would have to forget everything
// once it had one, and its process could use nothing that the fleet had kept until then.
func (f *fleet) Listen(forget func([]uint64)) sqlcollapse.FleetListener {
	l := &listener{member: f.member.Load(), forget: forget}
	a := &l.audience
	<-a.greeted
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listeners = append(slices.Clip(a.listeners), l)
	return l
}

func (l *listener) Forget(ctx context.Context, names []uint64) error {
	l.audience.pass(names, l) // a member skips its own items in the log
	return l.tell(ctx, names)
}

func (l *listener) Current() bool {
	return int64(time.Since(l.audience.began)) < l.audience.currentUntil.Load()
}

func (l *listener) Close() {
	a := &l.audience
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listeners = slices.DeleteFunc(slices.Clone(a.listeners), func(other *listener) bool { return other == l })
}

func (a *audience) pass(names []uint64, except *listener) {
	a.mu.Lock()
	listeners := a.listeners
	a.mu.Unlock()
	for _, l := range listeners {
		if l != except {
			l.forget(names)
		}
	}
}

func (a *audience) hurry() { nudge([]chan struct{}{a.pollNow}) }

// follow polls, and tells what is owed, until the member ends. It does not heed the circuit, which a node without
// the ledger or a full server breaks too.
func (m *member) follow() {
	greet := sync.OnceFunc(func() { close(m.audience.greeted) })
	for m.life.Err() == nil {
		err := m.poll()
		if greet(); err == nil {
			err = m.settle(m.life)
		}
		pause := pollEvery
		if err == nil && m.inbox.deaf() {
			pause = deafPollEvery
		}
		select {
		case <-time.After(pause):
		case <-m.audience.pollNow:
		case <-m.life.Done():
		}
	}
	if err := m.settle(context.Background()); err != nil {
		m.log().Warn("rediscollapse: closed before the other processes could be told what this one forgot", "error", err)
	}
}

// poll passes on a page of what has not been heard, and hurries the next poll if there is more.
func (m *member) poll() error {
	a, from := &m.audience, m.heard()
	r, err := m.awaitLedger(m.life, m.startLedger(m.life, "poll", from, nil))
	if err != nil {
		return err
	}
	if !r.identified {
		m.warnOfINFO.Do(func() {
			m.log().Warn("rediscollapse: the server refuses INFO, so a quick failover could bring forgotten results back",
				"fix", "allow the command INFO")
		})
	}
	a.order.Lock()
	defer a.order.Unlock()
	for i, value := range r.values {
		if item, _ := value.(string); !m.hear(position{from.epoch, from.count + 1 + int64(i)}, item) {
			break
		}
	}
	switch heard := m.heard(); {
	case heard.epoch == r.head.epoch && heard.count >= r.head.count:
	case heard.epoch == r.head.epoch && heard.count > from.count:
		a.hurry()
		return nil
	default: // the log does not lead from here to there
		m.advance(r.head, []uint64{everything})
	}
	a.currentUntil.Store(int64(r.left.Sub(a.began) + maxUnheard))
	return nil
}

// onMessage takes a position and the item there. It leaves all that is unusual to a poll.
func (m *member) onMessage(message string) {
	m.audience.order.Lock()
	defer m.audience.order.Unlock()
	if p, item, ok := cutPosition(message); !ok || !m.hear(p, item) {
		m.audience.hurry()
	}
}

// hear passes on the item at p, unless that has been done. It reports false if the item is not the next or does not open.
func (m *member) hear(p position, item string) bool {
	heard := m.heard()
	if p.epoch == heard.epoch && p.count <= heard.count {
		return true
	}
	if p != (position{heard.epoch, heard.count + 1}) {
		return false
	}
	from, names, ok := m.keys.openItem([]byte(item))
	if !ok {
		return false
	}
	if from == m.origin {
		names = nil
	}
	m.advance(p, names)
	return true
}

func (m *member) advance(to position, names []uint64) {
	if len(names) > 0 {
		m.audience.pass(names, nil)
	}
	m.marks.Lock()
	defer m.marks.Unlock()
	m.marks.heard = to
}
