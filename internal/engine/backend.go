package engine

import (
	"context"
	"errors"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/check"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Request is one query, as a front end hands it over.
type Request[R any] struct {
	Text  *sqltext.Text
	Args  Args
	Mark  Mark
	Query Query[R]
	Tx    *Tx // nil outside a transaction

	// SessionContext is the context that the connection's session hooks get, or nil if that is the query's own.
	SessionContext context.Context

	// OnOwnConn says that the query must run on the connection that its caller holds.
	OnOwnConn bool

	// Binary tells apart two ways to send a query that can give different values, such as MySQL's two protocols.
	Binary bool

	call *call[R] // that it is a part of
}

// A Query is the front end's side of one call. It sends on its caller's connection, or in its caller's transaction.
type Query[R any] interface {
	Sender[R]

	// Detach returns a Sender with the given copy of the arguments and a connection of its own, which can be used on
	// another goroutine after the call has returned. In a transaction it also returns the copy of that, made by
	// [Tx.Detach], in which the Sender runs.
	Detach(Args) (Sender[R], *Tx)

	// AfterClose returns live rows for this call's caller, which call done after they have closed.
	AfterClose(rows R, done func()) R
}

// A Sender sends one query. In a transaction it calls [Tx.CatchUp] first.
type Sender[R any] interface {
	// Execute sends the query and returns the driver's rows. noConn says that err came before it had a connection.
	Execute(ctx context.Context, x Execution) (rows R, noConn bool, err error)

	// Capture reads the rows that Execute returned and frees their connection, unless that is the caller's
	// transaction's. If it cannot store them it says why, and returns all of them as a stream for one reader instead.
	Capture(ctx context.Context, rows R) (_ Result[R], stream R, why Reason)

	// Connect gets a connection as Execute would, and gives it back unused.
	Connect(ctx context.Context, x Execution) error

	// Ask sends a question of our own outside any transaction, on a connection that it gets as Execute would and then
	// gives back. The Sender must have none.
	Ask(ctx context.Context, x Execution, sql string) (Table, error)
}

// A Table is the answer to a question of our own, by row and column. NULL is the empty string.
type Table = [][]string

// An Execution says how a query is to be sent. The zero value is as on the bare driver.
type Execution struct {
	// Session, if set, is the context for dialling and resetting the connection.
	Session context.Context

	// Begin, if set, has the values for BEGIN and the setup. Those must not end with it.
	Begin context.Context

	// Shared says that the rows may answer other calls. The query only reads, so after a bad connection it is sent
	// again. It is never sent on a connection that is in a transaction or whose reset failed.
	Shared bool

	// NoWait asks for ErrAgain if no connection is free.
	NoWait bool

	// Urgent asks for the next connection that comes free, ahead of those who wait.
	Urgent bool

	// ErrorFirst asks for an error that comes before the first row to be returned in place of the rows. pgx has it in them.
	ErrorFirst bool

	// Progress, if set, is told how far the execution has come.
	Progress Progress

	// Group is set for a shared execution, and has a meaning only under Config.Pipelines.
	Group Group
}

// QueueTime returns the time by which an execution queues for a connection, given that of its transaction. Zero means now.
func (x *Execution) QueueTime(txBegan time.Time) time.Time {
	if x.Urgent {
		return time.Now().Add(-time.Hour)
	}
	return txBegan
}

// A Group says which executions may be sent on a connection that was readied for one of them.
type Group interface {
	// GroupKey returns a text that is equal for executions whose scopes and context values are. It reports false once
	// the driver has read a value that the text does not stand for.
	GroupKey() (string, bool)
}

// Progress follows an execution.
type Progress interface {
	// Connecting is called when it has its place in the pool. idle says that a connection came with the place.
	Connecting(idle bool)

	// Sending is called when the session hooks have returned, before anything is prepared or sent. If it returns an
	// error, so must the execution.
	Sending() error
}

// These end a shared execution that cannot go on. Its waiters ask again, and no caller sees them.
var (
	ErrAgain = errors.New("sqlcollapse: the shared query has to start again")

	// ErrWrongSession says that the caller left while a hook read its context, so the connection may have the wrong
	// tenant. It must be closed.
	ErrWrongSession = errors.New("sqlcollapse: the shared query has to start again on another connection")
)

// A Result is the stored rows of one execution. It is safe for concurrent use.
type Result[R any] interface {
	// Open returns one reader's replay, which calls Release when it is closed.
	Open(ctx context.Context) R

	// Share and Release count the readers. A result counts against MaxBufferedBytes while it has any, and comes
	// from Capture or Decode with one.
	Share(readers int)
	Release()

	Err() error // that follows the rows
	Size() int64
	Checksum() check.Checksum
	Encode() (_ []byte, ok bool)
}

// A Backend is what the engine needs from a front end besides its queries.
type Backend[R any] interface {
	Pool

	// Ask sends a question of our own on any connection.
	Ask(ctx context.Context, x Execution, sql string) (Table, error)

	// Borrow calls use with any caller's connection, so the session hooks must treat all callers alike. If use fails or
	// panics, the connection is closed.
	Borrow(ctx context.Context, x Execution, use func(Conn) error) error

	// Digesting is Query.AfterClose that also sums up what was read. ok is false if the rows cannot be compared.
	Digesting(rows R, done func(_ observe.Digest, ok bool)) R

	// Discard closes rows that nobody will read.
	Discard(rows R)

	// AppendFlavor appends whatever two processes must have in common to use each other's encoded results.
	AppendFlavor(dst []byte) []byte

	// Decode may take a connection under ctx, to learn its types.
	Decode(ctx context.Context, data []byte) (Result[R], error)
}

// A Conn sends statements of our own on one connection. Exec must not change the arguments.
type Conn interface {
	Exec(ctx context.Context, s Statement) error
	Ask(ctx context.Context, sql string) (Table, error)
}

// A Pool tells about the connections.
type Pool interface {
	Usage() (limit, inUse int)

	Spare() bool   // one could be had without waiting
	Busy() bool    // half of them or more are in use
	Dialled() bool // a dial has ended, so the keys that its hooks read are known

	// InTransaction reports whether a transaction that was begun by a statement is open on a pooled connection.
	InTransaction() bool

	// Altered reports whether a statement has changed the session of some connection, and of all of them.
	Altered() (some, all bool)

	// Doubt says that the connections which are idle now may be dead.
	Doubt()
}
