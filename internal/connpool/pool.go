// Package connpool keeps the real connections, behind the virtual ones that database/sql sees.
//
// There are two kinds of [Pool]. In the bounded one (Config.MaxOpen is set), any idle connection serves any caller.
// In the dedicated one, each virtual connection has a real one of its own, which closes with it. The settings of the
// sql.DB then apply to the real connections just as they would on the bare driver.
//
// A [Conn] belongs either to the pool, while it is idle, or to one [Lease]. A lease also has a place: one unit of the
// pool's limit. Places and idle connections together stay within the limit, and a connection has a place while it is
// dialled and closed, so the limit holds as the server sees it.
package connpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/session"
	"github.com/sqlcollapse/sqlcollapse/internal/stmtcache"
)

// ErrNoneFree answers a Request with NoWait that would have to wait.
var ErrNoneFree = errors.New("sqlcollapse: no connection is free")

// errClosed has the text of database/sql's own error, which is not exported.
var errClosed = errors.New("sql: database is closed")

// Config sets the limits, and says what is known about the driver.
type Config struct {
	MaxOpen, MaxIdle         int
	MaxLifetime, MaxIdleTime time.Duration

	NoIdle bool // the driver draws on a pool of its own, whose hooks run when a connection is taken from it
	Remote bool // the database is a server, so no data lives in a connection

	Keys       *ctxvalues.Keys
	NewSession session.State // that of a connection which has just been dialled

	// SessionChanged is called before a connection whose session was changed serves another lease, and when it
	// closes. RolledBack is called likewise after a ROLLBACK of work that other leases may have read.
	SessionChanged, RolledBack func()
}

// A Request says what a lease is for.
type Request struct {
	Caller Caller // may be zero if Shared is set
	Shared bool   // it is for a flight, which is served even after Close
	NoWait bool

	// Since is when the caller began to wait, or began its transaction. Zero means now. The earliest request is served
	// first, so a transaction that gave its connection up stays ahead of those that began after it.
	Since time.Time
}

// A Pool is safe for concurrent use.
type Pool interface {
	// Reserve waits for a place. If it fails, the Lease is not held.
	Reserve(context.Context, Request) (Lease, error)

	// These follow what database/sql does with a virtual connection: it opens one, takes it back from a caller, gives
	// it to the next caller, and closes it.
	VirtualOpened()
	VirtualReturned(*Virtual)
	VirtualReused(*Virtual)
	VirtualClosed(*Virtual) error

	// SetOuterLimit tells the pool how to ask for the limit of the sql.DB, which is zero if there is none. It must
	// come before the pool is used.
	SetOuterLimit(func() int)

	// Statements returns the prepared statements that the pool's connections share.
	Statements() *stmtcache.Cache

	// Usage returns how many connections there may be at once, and how many are in use.
	Usage() (limit, inUse int)

	// Spare reports whether a place is free.
	Spare() bool

	// Busy reports whether MaxOpen is set and at least half of it is in use.
	Busy() bool

	// Dialled reports whether a dial has ended, well or not.
	Dialled() bool

	// InTransaction reports whether a connection was given back in a transaction that has not ended since.
	InTransaction() bool

	// Altered reports whether some connection, and whether every one, was given back with a changed session.
	Altered() (some, all bool)

	// Doubt says that the connections which are idle now may be dead. Flights then dial instead of using them.
	Doubt()

	// Stats describes the real connections as sql.DB.Stats would.
	Stats() sql.DBStats

	// Close closes the idle connections, and fails the waiting requests that are not for flights. It does not wait for
	// leases: their connections close as they end.
	Close() error
}

// New returns a pool that has dialled nothing yet.
func New(connector driver.Connector, cfg Config) Pool {
	if cfg.MaxOpen > 0 {
		return newBounded(connector, cfg)
	}
	return newDedicated(connector, cfg)
}
