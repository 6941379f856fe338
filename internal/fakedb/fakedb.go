// Package fakedb is a strict database/sql driver for tests. A Go function
// answers the statements, and [DB.Check] reports what a real driver would have
// punished:
//
//	fake := &fakedb.DB{Handle: func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
//		return fakedb.Row(call.SQL, call.Conn.ID), gate.Wait(ctx)
//	}}
//	db := sql.OpenDB(fake.Connector())
//	...
//	db.Close()
//	err := fake.Check()
//
// Byte slices in a row are spoiled when the rows move on or close, rows fail
// once their query's context has ended, and every call writes unguarded memory
// so that the race detector sees a connection shared by two goroutines.
//
// The package has no global state and starts no goroutine, so it works inside a
// testing/synctest bubble.
package fakedb

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
)

// A Flavor is a set of optional driver interfaces.
type Flavor int

const (
	Full      Flavor = iota // all that Go 1.25 has
	NoValid                 // no IsValid, like pgx
	NoSession               // no IsValid, ResetSession or OpenConnector, like sqlmock
	SkipArgs                // Full, but ErrSkip for a direct call with arguments, like MySQL
	Old                     // only methods without a context; no Ping, column types or further sets
)

// Flavors lists every Flavor, for tests that run in each.
func Flavors() []Flavor { return []Flavor{Full, NoValid, NoSession, SkipArgs, Old} }

func (f Flavor) String() string {
	return [...]string{"Full", "NoValid", "NoSession", "SkipArgs", "Old"}[f]
}

// A DB is one fake database. The zero value works. Set its fields before the
// calls that read them; each func may be nil, block or panic, and runs on the
// caller's goroutine with no lock held.
type DB struct {
	Flavor Flavor

	// Handle answers every query and exec. A nil Result has no columns or rows.
	Handle func(context.Context, *Call) (*Result, error)

	// OnQuestion answers the wrapper's own questions. Nil, or a nil Result, answers as one PostgreSQL server at READ COMMITTED.
	OnQuestion func(ctx context.Context, c *Conn, sql string) (*Result, error)

	CheckArg func(*driver.NamedValue) error // CheckNamedValue; nil leaves it to the default converter
	NumInput func(sql string) int           // nil means -1

	OnConnect   func(context.Context, *Conn) error
	OnPrepare   func(ctx context.Context, c *Conn, sql string) error
	OnStmtClose func(c *Conn, sql string) error
	OnReset     func(context.Context, *Conn) error
	OnValid     func(*Conn) bool
	OnPing      func(context.Context, *Conn) error
	OnBegin     func(context.Context, *Conn, driver.TxOptions) error
	OnCommit    func(*Conn) error
	OnRollback  func(*Conn) error
	OnClose     func(*Conn) error

	mu      sync.Mutex // guards the fields below
	counts  Counts
	misuses []error
}

// A Call is one statement for [DB.Handle] to answer.
type Call struct {
	Conn     *Conn
	SQL      string
	Args     []driver.NamedValue // after conversion; byte slices are still the caller's
	Exec     bool                // false for a query
	Prepared bool

	// PreparedIn is Conn.Session as it was when the statement was prepared.
	PreparedIn any
}

// Counts is a snapshot of a DB's counters. A call counts when it starts, so one
// that is blocked or has failed is included. An ErrSkip answer is not.
type Counts struct {
	Dials, Queries, Execs, Prepares, Resets, Pings int
	Begins, Commits, Rollbacks, ConnectorCloses    int
	Questions                                      int // of the wrapper's own, which are not among the Queries

	Open, PeakOpen      int // connections, from the end of a dial to the start of Close
	OpenStmts, OpenRows int
}

// Counts returns the counters. It is safe to call at any time.
func (db *DB) Counts() Counts {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.counts
}

// Misuse reports every broken rule so far, but no leaks.
func (db *DB) Misuse() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	return errors.Join(db.misuses...)
}

// Check reports every broken rule and whatever is still open. Call it after
// closing the sql.DB.
func (db *DB) Check() error {
	var leak error
	if n := db.Counts(); n.Open != 0 || n.OpenStmts != 0 || n.OpenRows != 0 {
		leak = fmt.Errorf("fakedb: still open: %d connections, %d statements, %d rows", n.Open, n.OpenStmts, n.OpenRows)
	}
	return errors.Join(db.Misuse(), leak)
}

// add changes a field of db.counts and returns its new value.
func (db *DB) add(counter *int, delta int) int {
	db.mu.Lock()
	defer db.mu.Unlock()
	*counter += delta
	db.counts.PeakOpen = max(db.counts.PeakOpen, db.counts.Open)
	return *counter
}

// maxMisuses keeps the report of a stress test readable.
const maxMisuses = 20

func (db *DB) record(misuse error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if len(db.misuses) < maxMisuses {
		db.misuses = append(db.misuses, misuse)
	}
}
