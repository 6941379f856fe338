package walcollapse

import (
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
)

// A ledger puts together what the stream has sent and what the probes have seen, which can come in either order.
//
// A commit can be streamed before queries see it, as while it waits for a standby. A result that is read in between
// would escape its eviction, so the ledger holds the commit until a probe shows it. A commit can also be seen before it
// is streamed. So the listeners are caught up to a probe's time only when all that the probe shows has arrived.
type ledger struct {
	listeners     *listeners
	patience      time.Duration // of catchUp
	wake          chan struct{} // tells the prober that there may be work
	firstCaughtUp chan struct{}

	mu       sync.Mutex
	position pglogrepl.LSN // every commit up to here has arrived
	flushed  pglogrepl.LSN // the server has this on disk, so it will be streamed unasked

	latest  probe    // the zero probe until there is one
	pending []probe  // those that show commits which may not have arrived, oldest first
	settled probe    // the latest of the others
	arrived []uint32 // the commits that settled does not show

	held     []*transaction // which latest does not show
	heldSize int

	// heldSince is when a held commit to a watched table arrived, or zero if there is none. It is set by the first such
	// commit after each probe. So if it is later than latest.sent, no probe has asked about that commit yet.
	heldSince time.Time

	// watched has the relations that plans rest on, each with the last transaction that truncated it.
	watched map[uint32]uint32

	waiters
}

func newLedger(ls *listeners, maxLag time.Duration) *ledger {
	return &ledger{
		listeners:     ls,
		patience:      maxLag / 10,
		wake:          make(chan struct{}, 1),
		firstCaughtUp: make(chan struct{}),
		watched:       map[uint32]uint32{},
	}
}

// commit takes a transaction from the stream.
func (l *ledger) commit(tx *transaction) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range tx.truncated {
		if _, ok := l.watched[id]; ok {
			l.watched[id] = tx.xid
		}
	}
	switch {
	case tx.isEmpty():
	case l.latest.shows(tx.xid):
		l.listeners.changed(&tx.batch)
	default:
		l.hold(tx)
	}
	l.arrived = append(l.arrived, tx.xid)
	l.position = max(l.position, tx.end)
	l.settle()
}

func (l *ledger) hold(tx *transaction) {
	if l.heldSize+tx.size > maxHeldSize {
		tx.forgetRows()
	}
	l.held = append(l.held, tx)
	l.heldSize += tx.size
	// Writes to tables that no plan reads are worth no statement. They go with the next probe.
	if !l.heldSince.After(l.latest.sent) && tx.touches(l.watched) {
		l.heldSince = time.Now()
		signal(l.wake)
	}
}

// advance notes that the stream has no more commits up to position.
func (l *ledger) advance(position pglogrepl.LSN) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.position = max(l.position, position)
	l.settle()
}

// probed takes the answer to a probe.
func (l *ledger) probed(p probe) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = p
	l.flushed = max(l.flushed, p.flushed)
	l.held = slices.DeleteFunc(l.held, func(tx *transaction) bool {
		if !p.shows(tx.xid) {
			return false
		}
		l.heldSize -= tx.size
		l.listeners.changed(&tx.batch)
		return true
	})
	if !slices.ContainsFunc(l.held, func(tx *transaction) bool { return tx.touches(l.watched) }) {
		l.heldSince = time.Time{}
	}
	l.pending = append(l.pending, p)
	l.settle()
}

// settle tells the listeners of the latest probe whose commits have all arrived.
func (l *ledger) settle() {
	done := 0
	for done < len(l.pending) && l.pending[done].inserted <= l.position {
		done++
	}
	if done > 0 {
		l.settleFirst(done)
	}
	if len(l.pending) > 0 && l.hasAll(l.latest) {
		l.settleFirst(len(l.pending))
	}
}

// hasAll reports whether as many commits have arrived as transactions have ended between settled and p. Then it does
// not matter that the stream has not reached p's position, which may lie in WAL that nobody is going to flush. If one of
// them is not streamed, such as a rollback or another database's, only the position can tell.
func (l *ledger) hasAll(p probe) bool {
	missing := p.snapshot.ended() - l.settled.snapshot.ended()
	if l.settled.sent.IsZero() || missing > uint64(len(l.arrived)) {
		return false
	}
	for _, xid := range l.arrived {
		if p.shows(xid) {
			missing--
		}
	}
	return missing == 0
}

func (l *ledger) settleFirst(n int) {
	isFirst := l.settled.sent.IsZero()
	l.settled = l.pending[n-1]
	l.pending = slices.Delete(l.pending, 0, n)
	l.arrived = slices.DeleteFunc(l.arrived, l.settled.shows)
	l.listeners.rowsCaughtUp(l.settled.sent)
	l.answerUpTo(l.settled.sent)
	if isFirst {
		close(l.firstCaughtUp)
	}
}

func (l *ledger) reached() pglogrepl.LSN {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.position
}

func (l *ledger) watch(relations []uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range relations {
		if _, ok := l.watched[id]; !ok {
			l.watched[id] = 0
		}
	}
}

func (l *ledger) watchNothing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.watched)
}

// truncatedBy returns the last transaction that has truncated a watched table, or 0.
func (l *ledger) truncatedBy(table uint32) uint32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.watched[table]
}
