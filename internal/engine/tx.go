package engine

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Tx is what the engine knows about a transaction. At READ COMMITTED each statement takes a snapshot of its own, so
// until a transaction writes or locks, its reads are ordinary reads under the settings of its setup.
//
// The front end holds BEGIN and the setup back for as long as [Tx.Held] is true, and sends them before any statement
// that does go to the server. A Tx is used by one goroutine at a time. Its states are:
//
//	held     it has only been set up and read in. It may have a connection, and can give that up
//	real     it is the bare driver's, for good; why says how that came
//	aborted  it is real, and something has failed that the server may not know of
type Tx struct {
	ctx    context.Context // that it began with
	labels *labels         // of ctx
	conn   TxConn
	setup  []byte // encoded, for the key
	why    Cause

	held      bool
	hasSetup  bool
	byDefault bool // it has the server's default isolation level
	checked   bool // its level is known
	aborted   bool
}

// A TxConn is the front end's side of a transaction that is held back.
type TxConn interface {
	// Reopening returns how long BEGIN and the setup took, or zero if the transaction has no connection now.
	Reopening() time.Duration

	// GiveUp ends the transaction on the server and frees its connection, if it has one. The next statement that
	// needs the server begins it again.
	GiveUp()

	// Isolation returns the answer to SHOW transaction_isolation.
	Isolation(ctx context.Context) (string, error)
}

// An Isolation is the level that a transaction asks for.
type Isolation uint8

const (
	DefaultIsolation Isolation = iota
	ReadCommitted
	OtherIsolation
)

// A Cause says why a read has to run in its caller's transaction. It is the Detail of its event.
type Cause string

const (
	CauseNotEnabled Cause = "ShareInTx is not set"
	CauseIsolation  Cause = "isolation level"
	CauseStatement  Cause = "earlier statement"
	CauseClock      Cause = "transaction's clock"
	CauseSession    Cause = "session in use"
	CauseFailure    Cause = "earlier failure"
	CauseMode       Cause = "began while sharing was off"
)

// BeginTx readies tx for a transaction that begins now.
func (e *Engine[R]) BeginTx(ctx context.Context, tx *Tx, conn TxConn, level Isolation, readOnly bool) {
	mode, marks := e.Mode(), marksOf(ctx)
	*tx = Tx{ctx: ctx, labels: marks.labels, conn: conn, byDefault: level == DefaultIsolation}
	altered, _ := e.backend.Altered()
	switch {
	case !e.cfg.Postgres || mode == ModeOff || marks.bypass:
		tx.why = CauseMode
	case level == OtherIsolation || tx.byDefault && e.defaultIsStricter(ctx):
		tx.why = CauseIsolation
	case altered && tx.byDefault || e.backend.InTransaction():
		tx.why = CauseSession // the level may then differ from one connection to the next
	case !e.cfg.ShareInTx && mode != ModeObserve:
		tx.why = CauseNotEnabled
	default:
		tx.held = mode != ModeObserve
	}
	if readOnly && tx.why == "" {
		tx.setup = []byte{'r'}
	}
}

// Held reports whether the transaction has so far only been set up and read in, and so can do without a connection.
func (tx *Tx) Held() bool { return tx.held }

func (tx *Tx) connected() bool { return tx.conn.Reopening() > 0 }

// Aborted reports whether a read has failed elsewhere than on the transaction's own connection. The front end must
// then send [AbortSQL] after BEGIN, so that the server answers all that follows as it would have.
func (tx *Tx) Aborted() bool { return tx.aborted }

// AbortSQL always fails, and says why in the server's log.
const AbortSQL = "SELECT 'sqlcollapse: a shared read of this transaction has failed'::boolean"

// MakeReal ends sharing for good. It comes before any statement that is neither setup nor given to [Engine.Do].
func (tx *Tx) MakeReal(why Cause) {
	if tx.held = false; tx.why == "" {
		tx.why = why
	}
}

// Fail follows an error of a read, or of its rows.
func (tx *Tx) Fail() {
	tx.aborted = tx.aborted || tx.held && !tx.connected()
	tx.MakeReal(CauseFailure)
}

// Abort follows an error of BEGIN or of the setup.
func (tx *Tx) Abort() {
	tx.aborted = true
	tx.MakeReal(CauseFailure)
}

// resume undoes a failure that the application is not told of, in a transaction that was held until then.
func (tx *Tx) resume() {
	tx.conn.GiveUp()
	tx.held, tx.aborted, tx.why = true, false, ""
}

// AddSetup makes a statement for which [IsSetup] is true part of the key of the reads that follow.
func (tx *Tx) AddSetup(ctx context.Context, t *sqltext.Text, args Args) {
	if marksOf(ctx).bypass {
		tx.MakeReal(CauseMode)
	}
	if tx.why != "" {
		return
	}
	sum := t.Sum()
	setup, refused := argkey.Append(append(append(tx.setup, 's'), sum[:]...), args)
	if tx.setup, tx.hasSetup = setup, true; refused != "" || len(setup) > maxSetup {
		tx.MakeReal(CauseStatement)
	}
}

// maxSetup bounds what is hashed for each read of a transaction, and sent again when it begins anew.
const maxSetup = 64 << 10

// IsSetup reports whether a statement only changes settings, and only until the end of its transaction.
func IsSetup(t *sqltext.Text, args Args) bool {
	s := t.Setup
	if s == nil || s.NumArgs != len(args) {
		return false
	}
	notTrue := func(n int) bool {
		text, _ := args.text(n)
		return !slices.Contains([]string{"true", "t", "on"}, strings.ToLower(text))
	}
	notSetting := func(n int) bool {
		text, _ := args.text(n)
		return !sqltext.SetupName(text)
	}
	return !slices.ContainsFunc(s.LocalArgs, notTrue) && !slices.ContainsFunc(s.NameArgs, notSetting)
}

// txObstacle returns what keeps a read that could otherwise be shared in its transaction.
func (c *call[R]) txObstacle() Cause {
	tx := c.Tx
	switch {
	case tx.why != "":
		return tx.why
	case !tx.held && c.Mark.mode != ModeObserve:
		return CauseMode
	case c.Text.ReadsTxState || slices.ContainsFunc(c.Args, namesTheClock):
		return CauseClock
	}
	return ""
}

// namesTheClock reports whether PostgreSQL would take an argument for a time that goes by the transaction's start.
func namesTheClock(arg driver.NamedValue) bool {
	s, plain := arg.Value.(string)
	if kind := reflect.ValueOf(arg.Value).Kind(); !plain && (kind == reflect.String || kind == reflect.Pointer || kind == reflect.Struct) {
		s, _ = argkey.Text(arg.Value)
	}
	s, _, _ = strings.Cut(strings.TrimSpace(s), " ")
	return len(s) <= len("yesterday") && slices.Contains([]string{"now", "today", "tomorrow", "yesterday"}, strings.ToLower(s))
}

// appendTo appends the setup to the input of a key.
func (tx *Tx) appendTo(dst []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(tx.setup))), tx.setup...)
}

// leaveTx follows a call in a transaction.
func (c *call[R]) leaveTx(err error) {
	switch {
	case err == nil && c.event.Err == nil:
	case c.event.Outcome != OutcomeCached && c.event.Outcome != OutcomeStale:
		c.Tx.Fail()
	default:
		c.Tx.resume() // the caller got a kept result in place of the error
	}
}
