package engine

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Tx is a transaction of either front end. It is used by one goroutine at a time.
//
// At READ COMMITTED each statement takes a snapshot of its own. So until a transaction writes or locks, its reads
// are like any others that run under the same settings, and it does not matter on which connection they run. Such a
// transaction is held back: its BEGIN and setup are sent only when a statement needs the server. heldback.go does that.
type Tx struct {
	conn   TxConn
	shared *transactions
	ctx    context.Context // that it began with
	labels *labels         // of ctx, with the tags of its savepoints
	began  time.Time

	state txState
	why   TxCause // it is not held back, or in ModeObserve would not be

	defaultLevel bool // it did not name its isolation level
	counted      bool // it is among transactions.unfinished

	setup  setup
	onConn onConn
	server serverCheck

	endedByStatement bool // a COMMIT or ROLLBACK was sent as text
	lent             bool // the application has had its connection, and may have written there
}

type txState uint8

const (
	ordinary txState = iota // it runs as on the bare driver, for good
	heldBack                // it has only been set up and read in, so it can do without a connection
	aborted                 // it is ordinary, and something has failed that the server may not know of
	detached                // it is the read-only copy of a held-back one, in which a flight runs one read
)

// An Isolation is the level that a transaction asks for.
type Isolation uint8

const (
	DefaultIsolation Isolation = iota
	ReadCommitted
	OtherIsolation
)

// A TxCause says why a read has to run in its caller's transaction. It is the Detail of its event.
type TxCause string

const (
	CauseNotEnabled TxCause = "ShareInTx is not set"
	CauseIsolation  TxCause = "isolation level"
	CauseStatement  TxCause = "earlier statement"
	CauseLongSetup  TxCause = "long setup"
	CauseClock      TxCause = "transaction's clock"
	CauseSession    TxCause = "session in use"
	CauseServers    TxCause = "several servers"
	CauseUnknown    TxCause = "unknown server"
	CauseWrites     TxCause = "the read writes or locks"
	CauseFailure    TxCause = "earlier failure"
	CauseMode       TxCause = "began while sharing was off"
	CauseClosing    TxCause = "handle is closing"
)

// BeginTx readies tx for a transaction that begins now, and sends nothing. [Tx.Finish] must follow.
func (e *Engine[R]) BeginTx(ctx context.Context, tx *Tx, conn TxConn, level Isolation, readOnly bool) {
	mode := e.Mode()
	*tx = Tx{
		conn:         conn,
		shared:       &e.transactions,
		ctx:          ctx,
		labels:       marksOf(ctx).labels,
		defaultLevel: level == DefaultIsolation,
	}
	tx.why = e.whyNotHeldBack(ctx, mode, level)
	if tx.why != "" {
		return
	}
	if readOnly {
		tx.setup.key = []byte{'r'}
	}
	if mode != ModeObserve && e.transactions.add() {
		tx.state = heldBack
		tx.counted = true
		tx.began = time.Now()
	}
}

func (e *Engine[R]) whyNotHeldBack(ctx context.Context, mode Mode, level Isolation) TxCause {
	defaultLevel := level == DefaultIsolation
	altered, _ := e.backend.Altered()
	switch {
	case e.cfg.Dialect != sqltext.Postgres || mode == ModeOff || marksOf(ctx).bypass:
		return CauseMode
	case level == OtherIsolation:
		return CauseIsolation
	case altered && defaultLevel || e.backend.InTransaction():
		return CauseSession // the level may then differ from one connection to the next
	case !e.cfg.ShareInTx && mode != ModeObserve:
		return CauseNotEnabled
	}
	return e.serverObstacle(ctx, defaultLevel)
}

// HeldBack reports whether the transaction has so far only been set up and read in.
func (tx *Tx) HeldBack() bool { return tx.state == heldBack }

// Detached reports whether the transaction is the copy in which a flight runs one read. The front end gives its
// connection up as soon as that read has ended.
func (tx *Tx) Detached() bool { return tx.state == detached }

// Aborted reports whether a statement has failed that the transaction's own connection did not run. Nothing may then
// be committed. It is false again once [Tx.CatchUp] has told the server.
func (tx *Tx) Aborted() bool { return tx.state == aborted }

// Failed reports whether BEGIN, the setup or a read has failed.
func (tx *Tx) Failed() bool { return tx.why == CauseFailure }

// Context returns the context that the transaction began with, or nil if it is detached.
func (tx *Tx) Context() context.Context { return tx.ctx }

// Began returns the time by which a held-back transaction queues for connections. On the bare driver it would have
// had one since then, so it goes before all who came later.
func (tx *Tx) Began() time.Time { return tx.began }

// MakeOrdinary ends sharing for good. It comes before any statement that is neither setup nor given to [Engine.Do].
func (tx *Tx) MakeOrdinary(why TxCause) {
	if tx.state == heldBack {
		tx.state = ordinary
	}
	if tx.why == "" || tx.why == CauseNotEnabled { // ShareInTx is named only where nothing else is in the way
		tx.why = why
	}
}

// BeforeStatement is MakeOrdinary for such a statement.
func (tx *Tx) BeforeStatement(t *sqltext.Text) {
	// The server refuses SET TRANSACTION after a read. The check at BEGIN is a read, and takes the place of that one.
	if tx.server.readHere && !tx.onConn.open && strings.EqualFold(t.Word, "set") {
		tx.server.readElsewhere = true
	}
	tx.MakeOrdinary(CauseStatement)
}

// makeOrdinaryIfClosing ends sharing if the handle has begun to close, and reports whether it did. Only transactions
// get connections from then on, and a shared read may depend on a call outside one or on a question to the catalog.
func (tx *Tx) makeOrdinaryIfClosing() bool {
	if !tx.HeldBack() || !tx.shared.closed.Load() {
		return false
	}
	tx.MakeOrdinary(CauseClosing)
	return true
}

// Fail follows an error of a read, or of its rows.
func (tx *Tx) Fail() {
	if tx.state == heldBack && !tx.onConn.open {
		tx.abort()
	}
	tx.MakeOrdinary(CauseFailure)
}

func (tx *Tx) abort() {
	tx.MakeOrdinary(CauseFailure)
	if tx.state != detached {
		tx.state = aborted
	}
}

// resume undoes a failure that the application is not told of, in a transaction that was held back until then.
func (tx *Tx) resume() {
	tx.onConn.failed = true
	tx.GiveUpConn()
	tx.state = heldBack
	tx.why = ""
}

// Finish follows the application's Commit or Rollback. Calling it again does nothing.
func (tx *Tx) Finish() {
	if tx.counted {
		tx.counted = false
		tx.shared.remove()
	}
}

// txObstacle returns what keeps a read that could otherwise be shared in its transaction.
func (c *call[R]) txObstacle() TxCause {
	tx := c.Tx
	switch {
	case tx.why != "" && tx.why != CauseNotEnabled:
		return tx.why
	case tx.why == "" && tx.HeldBack() == (c.Mark.mode == ModeObserve):
		return CauseMode // the mode has changed since it began
	case c.Text.ReadsTxState || namesTheClock(c.Args):
		return CauseClock
	case c.hasHiddenWrite():
		return CauseWrites
	}
	return tx.why
}

// sharesOutsideTx reports whether a transaction's read has the key of the same read outside one. Such a read does not
// ask which server it has reached, so its rows will do only where old ones would.
func (c *call[R]) sharesOutsideTx() bool {
	return len(c.Tx.setup.key) == 0 && c.fresh.until(StaleWhileRevalidate) > 0
}

// hasHiddenWrite reports whether the server has lately refused the call's statement in a read-only transaction.
func (c *call[R]) hasHiddenWrite() bool {
	sum := c.Text.Sum()
	return c.hiddenWrites.has(&sum, c.clock)
}

// leaveTx follows a call in a transaction.
func (c *call[R]) leaveTx(err error) {
	cached := c.result.Outcome == OutcomeCached || c.result.Outcome == OutcomeStale
	if cached || c.result.Remote {
		c.Tx.server.readElsewhere = true
	}
	switch {
	case err == nil && c.result.Err == nil:
	case cached:
		c.Tx.resume() // the caller got a cached result in place of the error
	default:
		c.Tx.Fail()
	}
}

// transactions is what the transactions of one handle have in common.
type transactions struct {
	keys    *ctxvalues.Keys
	servers servers

	mu         sync.Mutex
	unfinished int         // of those that began held back
	closed     atomic.Bool // set under mu
	afterLast  func()
}

// add counts a transaction that is about to be held back. Once the handle has closed it reports false.
func (ts *transactions) add() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.closed.Load() {
		return false
	}
	ts.unfinished++
	return true
}

func (ts *transactions) remove() {
	ts.mu.Lock()
	ts.unfinished--
	last := ts.closed.Load() && ts.unfinished == 0
	ts.mu.Unlock()
	if last {
		ts.afterLast()
	}
}

// StopHoldingBack is the first step of closing a handle, and must be called only once. A transaction that has begun
// can still commit after that, as on the bare driver, but may need a new connection for it. If there is such a one,
// StopHoldingBack reports true, and afterLast is called when the last has finished.
func (e *Engine[R]) StopHoldingBack(afterLast func()) (unfinished bool) {
	ts := &e.transactions
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.closed.Store(true)
	ts.afterLast = afterLast
	return ts.unfinished > 0
}
