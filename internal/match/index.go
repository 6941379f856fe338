package match

import (
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// An index notes when the rows that results depend on have changed. A change looks at no result: it only leaves its
// instant in a record, and each result points to its own records.
type index struct {
	mu      sync.Mutex
	byTable map[uint32][]*tableUse
	byText  map[string]*tableUse
	records map[name]*record // only those that a result or a running query has
}

// A tableUse is one way to read a table: some of its columns, in the rows that have given values in some others.
// Statements that read a table alike share one.
type tableUse struct {
	columns    []string
	allColumns bool
	conditions []string // their columns; first those that an old row has
	inOldRow   int      // how many those are

	anyRow record // for a change of which it is not known which values it had

	// Where the columns are in the rows of one Table, or -1. These are guarded by index.mu.
	table                  *changes.Table
	columnsAt, conditionAt []int
}

// A name is a hash of a tableUse, and of the values of its first conditions. A collision only evicts more.
type name = uint64

// A record says when a row with some name last changed.
type record struct {
	at      clock.Latest
	name    name
	holders int // guarded by index.mu
}

var seed = maphash.MakeSeed()

// extend returns the name for one more condition's value.
func extend(n name, v changes.Value) name { return maphash.Comparable(seed, [2]uint64{n, uint64(v)}) }

// use returns the tableUse that is equal to u.
func (ix *index) use(table uint32, u *tableUse) *tableUse {
	text := fmt.Sprintf("%d %q %t %q %d", table, u.columns, u.allColumns, u.conditions, u.inOldRow)
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if known := ix.byText[text]; known != nil {
		return known
	}
	if ix.byText == nil {
		ix.byText = make(map[string]*tableUse)
		ix.byTable = make(map[uint32][]*tableUse)
		ix.records = make(map[name]*record)
	}
	u.anyRow.name = maphash.String(seed, text)
	ix.byText[text] = u
	ix.byTable[table] = append(ix.byTable[table], u)
	return u
}

// holdLocked returns the record of n. releaseLocked must follow.
func (ix *index) holdLocked(n name) *record {
	r := ix.records[n]
	if r == nil {
		r = &record{name: n}
		ix.records[n] = r
	}
	r.holders++
	return r
}

func (ix *index) releaseLocked(r *record) {
	r.holders--
	if r.holders == 0 {
		delete(ix.records, r.name)
	}
}

// rowsAtOnce is how many rows are matched under one hold of the lock, which queries wait for.
const rowsAtOnce = 128

// apply takes changes that every query can see from now on.
func (ix *index) apply(b *changes.Batch, c *clock.Clock) {
	now := c.Tick()
	ix.applyTables(b.Tables, now)
	for rows := range slices.Chunk(b.Rows, rowsAtOnce) {
		ix.applyRows(rows, now)
	}
}

func (ix *index) applyTables(tables []uint32, now clock.Instant) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	for _, table := range tables {
		for _, u := range ix.byTable[table] {
			u.anyRow.at.Raise(now)
		}
	}
}

func (ix *index) applyRows(rows []changes.Row, now clock.Instant) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	for i := range rows {
		row := &rows[i]
		for _, u := range ix.byTable[row.Table.ID] {
			u.locateColumns(row.Table)
			if u.isAffected(row) {
				ix.noteLocked(u, row.Old, now)
				ix.noteLocked(u, row.New, now)
			}
		}
	}
}

func (u *tableUse) locateColumns(table *changes.Table) {
	if u.table == table {
		return
	}
	u.table = table
	u.columnsAt = positions(table, u.columns)
	u.conditionAt = positions(table, u.conditions)
}

func positions(table *changes.Table, columns []string) []int {
	at := make([]int, len(columns))
	for i, column := range columns {
		at[i] = slices.Index(table.Columns, column)
	}
	return at
}

func valueAt(values []changes.Value, i int) changes.Value {
	if i < 0 || i >= len(values) {
		return changes.Unknown
	}
	return values[i]
}

// isAffected reports false for an update that is known to have left the columns as they were.
func (u *tableUse) isAffected(row *changes.Row) bool {
	if row.Old == nil || row.New == nil || u.allColumns {
		return true
	}
	return slices.ContainsFunc(u.columnsAt, func(i int) bool {
		old := valueAt(row.Old, i)
		return old == changes.Unknown || old != valueAt(row.New, i)
	})
}

// noteLocked notes a change under the most exact name that a row's known values give. values may be nil.
func (ix *index) noteLocked(u *tableUse, values []changes.Value, now clock.Instant) {
	if values == nil {
		return
	}
	n := u.anyRow.name
	exact := n
	for i, at := range u.conditionAt {
		v := valueAt(values, at)
		if v == changes.Null {
			return // it is equal to nothing
		}
		if !v.Known() {
			break
		}
		n = extend(n, v)
		if u.hasNameAfter(i + 1) {
			exact = n
		}
	}
	if exact == u.anyRow.name {
		u.anyRow.at.Raise(now)
	} else if r := ix.records[exact]; r != nil {
		r.at.Raise(now)
	}
}

// hasNameAfter reports whether results are held under the values of the first so many conditions. Two counts are used:
// all the conditions, which a new row has values for, and those that an old row has values for.
func (u *tableUse) hasNameAfter(conditions int) bool {
	return conditions == len(u.conditions) || conditions == u.inOldRow
}
