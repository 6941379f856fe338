package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// A TxConn is the front end's side of a transaction. It owns the transaction's connection, if there is one.
type TxConn interface {
	// Begin sends BEGIN, and first gets a connection unless the transaction has one. It returns how long BEGIN alone
	// took. After an error the transaction has no connection. x.Begin is always set.
	Begin(ctx context.Context, x Execution) (time.Duration, error)

	// Connected reports whether the transaction has a connection. It need not have begun there.
	Connected() bool

	// Conn can be used after Begin.
	Conn

	// End ends the transaction on the server if it has begun there, and frees its connection if it has one.
	End(Ending)
}

// An Ending says how a held-back transaction leaves its connection.
type Ending uint8

const (
	Commit   Ending = iota
	Rollback        // something has failed
	Discard         // roll back, and close the connection
)

// onConn is how far a transaction has come on its present connection.
type onConn struct {
	open      bool          // BEGIN has been sent
	setupSent int           // how many of the statements
	failed    bool          // some statement has
	took      time.Duration // BEGIN and the setup
}

// AbortSQL always fails. After it the server refuses the transaction's statements, just as it would have if the failed
// read had run there. Its text says why in the server's log.
const AbortSQL = "SELECT 'sqlcollapse: a shared read of this transaction has failed'::boolean"

var errAborted = errors.New("sqlcollapse: the transaction is aborted, because one of its reads has failed")

// CatchUp sends whatever is held back. The front end calls it before it sends a statement on the transaction's
// connection. noConn says that err came before the transaction had begun there.
func (tx *Tx) CatchUp(ctx context.Context, x Execution) (noConn bool, err error) {
	if tx.onConn.open && x.Progress != nil {
		x.Progress.Connecting(false)
	}
	if tx.upToDate() {
		return false, nil
	}
	if x.Begin == nil {
		x.Begin = tx.BeginValues(ctx)
	}
	if !tx.onConn.open {
		err = tx.begin(ctx, x)
		noConn = !tx.onConn.open
	}
	if err == nil && tx.Aborted() {
		err = tx.sendAbort(ctx)
	} else if err == nil {
		err = tx.sendSetup(x.Begin)
	}
	if err != nil && err != ErrAgain {
		// Nothing may run without its setup, or commit without this statement, even if the server saw no error.
		tx.NoteError(err)
		tx.abort()
	}
	return noConn, err
}

func (tx *Tx) upToDate() bool {
	return !tx.Aborted() && tx.onConn.open && tx.onConn.setupSent == len(tx.setup.statements)
}

// BeginValues returns a context for BEGIN and the setup. It ends with ctx, and has the values that they would have had
// on the bare driver.
func (tx *Tx) BeginValues(ctx context.Context) context.Context {
	return tx.shared.keys.LearnBegin(ctxvalues.WithValuesOf(ctx, tx.ctx))
}

// begin opens the transaction on a connection that can go on from the reads that it has had so far.
func (tx *Tx) begin(ctx context.Context, x Execution) error {
	for try := 1; ; try++ {
		took, err := tx.conn.Begin(ctx, x)
		if err != nil {
			return err
		}
		tx.onConn = onConn{open: true, took: max(took, 1)}
		tx.server.answer = serverAnswer{}
		if !tx.mustCheckAtBegin() {
			return nil
		}
		if err := tx.askServer(ctx); err != nil {
			return err
		}
		if !tx.onOtherServer() || try == maxServerTries {
			return tx.refuseIfUnfit(ctx)
		}
		tx.endOnConn(Discard)
	}
}

func (tx *Tx) sendAbort(ctx context.Context) error {
	err := tx.conn.Exec(ctx, Statement{SQL: AbortSQL})
	if outage.SQLState(err) == "" {
		return cmp.Or(err, errAborted) // only the server's own error shows that it will refuse what follows
	}
	// From here on the server decides, also what a typed ROLLBACK undoes.
	tx.state = ordinary
	tx.onConn.setupSent = len(tx.setup.statements)
	tx.onConn.failed = true
	return nil
}

func (tx *Tx) sendSetup(ctx context.Context) error {
	start := time.Now()
	for _, s := range tx.setup.statements[tx.onConn.setupSent:] {
		if err := tx.conn.Exec(ctx, s); err != nil {
			return err
		}
		tx.onConn.setupSent++
	}
	tx.onConn.took += time.Since(start)
	return nil
}

// NoteError follows any statement that the front end has sent after CatchUp.
func (tx *Tx) NoteError(err error) {
	if err != nil && err != ErrAgain && tx.onConn.open {
		tx.onConn.failed = true
	}
}

// Opened says that the front end has begun an ordinary transaction by itself.
func (tx *Tx) Opened() { tx.onConn.open = true }

// GiveUpConn ends a held-back or detached transaction on the server and frees its connection, if it has one. The next
// statement that needs the server begins it again.
func (tx *Tx) GiveUpConn() {
	if tx.onConn.failed {
		tx.endOnConn(Rollback)
	} else {
		tx.endOnConn(Commit)
	}
}

func (tx *Tx) endOnConn(how Ending) {
	tx.LostConn()
	tx.conn.End(how)
}

// LostConn says that the transaction no longer has a connection.
func (tx *Tx) LostConn() {
	tx.onConn = onConn{}
	tx.server.leaveConn()
}

// prepareToWait gives the connection up before the transaction waits for another caller's flight. Otherwise
// transactions could hold every connection, and all wait for a flight that needs one. It reports false if the
// transaction has turned out to need its connection or has failed, and is no longer held back.
func (tx *Tx) prepareToWait(ctx context.Context) bool {
	if tx.onConn.open && tx.server.readSinceAsked {
		_ = tx.checkOwnConn(ctx, true) // if that has aborted the transaction, its read will say so
	}
	if tx.HeldBack() {
		tx.GiveUpConn()
	}
	return tx.HeldBack()
}

// Detach makes into the copy of tx in which a flight runs one read.
func (tx *Tx) Detach(into *Tx, conn TxConn) {
	*into = Tx{conn: conn, shared: tx.shared, began: tx.began, state: detached, defaultLevel: tx.defaultLevel}
	into.setup.statements = slices.Clip(tx.setup.statements)
	into.server.session = tx.server.session
}
