// Package sqlrows stores the rows of one execution and replays them to any
// number of readers, none of whom can tell a replay from the driver's own rows
// or disturb another.
package sqlrows

import (
	"database/sql/driver"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/pgxscan"
)

// A Result is everything a driver's rows had to say, errors included. It does
// not change once made, so its methods are safe for concurrent use.
//
// It starts with one reference. References only decide whether it counts
// against its Budget: a Result with none stays valid and can be shared again.
type Result struct {
	// What a replay of one narrow row reads comes first, so that it lies in few cache lines.
	sets   []set
	cells  []driver.Value // set after set and row after row
	refs   atomic.Int64
	size   int64
	widest int64 // the most bytes of text and blobs in one row

	rule    rule
	fromPgx bool // in any version of Go

	// sets and cells start in these, which saves a point read two allocations.
	firstSet   [1]set
	firstCells [4]driver.Value

	// At most one of nextErr and setErr is set, and it ends the last set.
	nextErr  error // from Next
	setErr   error // from NextResultSet
	closeErr error

	pgx    *pgxscan.Rows // only under pgxRule
	budget *Budget

	// cellTypes holds, by cell, what the driver said about a column on that row if
	// it differs from what it said before the first row.
	cellTypes sparse[*column]
}

// A set is one result set.
type set struct {
	columns []column // may be shared with other results
	start   int      // index of its first cell
	rows    int
	more    bool // what HasNextResultSet said at its end
}

func newResult(b *Budget) *Result {
	r := &Result{budget: b}
	r.sets = r.firstSet[:0]
	r.cells = r.firstCells[:0]
	r.refs.Store(1)
	return r
}

// Err returns the first error of Next, NextResultSet or Close. It is nil for a
// whole result.
func (r *Result) Err() error {
	switch {
	case r.nextErr != nil:
		return r.nextErr
	case r.setErr != nil:
		return r.setErr
	}
	return r.closeErr
}

// Size estimates the bytes of heap that r keeps alive.
func (r *Result) Size() int64 { return r.size }

// Share adds n references. The budget never refuses them, because the memory is
// already in use.
func (r *Result) Share(n int) {
	if n <= 0 {
		return
	}
	for {
		refs := r.refs.Load()
		if refs == 0 && r.isTiny() {
			return
		}
		if r.refs.CompareAndSwap(refs, refs+int64(n)) {
			if refs == 0 {
				r.budget.Add(r.size)
			}
			return
		}
	}
}

// Release drops one reference.
func (r *Result) Release() {
	if r.isTiny() && r.refs.Load() == 0 {
		return
	}
	if r.refs.Add(-1) == 0 {
		r.budget.Add(-r.size)
	}
}

// isTiny reports whether r is smaller than the stack of a reader. Once its first readers are done, such a result
// counts no more references. A cache hit then writes to no memory that it shares with other hits.
func (r *Result) isTiny() bool { return r.size < 2<<10 }
