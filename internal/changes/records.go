// Package changes is what a database's change stream and a handle have in common: plain records of changed rows, and
// the interface through which those arrive. The module walcollapse reads them from PostgreSQL.
package changes

import "hash/maphash"

// A Batch is changes that have been committed, and that every new query can see.
type Batch struct {
	Rows []Row

	// Tables are the ids of tables in which any row may have changed: by TRUNCATE, or in too many rows to list.
	Tables []uint32
}

// A Table describes the rows that follow. It never changes: a table with other columns gets a new one.
type Table struct {
	ID      uint32   // PostgreSQL's OID; for a partition, the partition's
	Columns []string // those that the stream sends, in the order of a Row's values
}

// A Row is one insert, update or delete.
type Row struct {
	Table *Table
	Old   []Value // nil for an insert
	New   []Value // nil for a delete
}

// A Value is a hash of a column's text, or one of the constants below. A row thus takes little memory however wide it is.
type Value uint64

const (
	// Unknown is a value that was not sent. By default that is all of an old row but its key.
	Unknown Value = iota

	// Unchanged is a value that was not sent, and that is the same in the old and the new row. It stands in both.
	Unchanged

	Null
	firstHash
)

// seed is secret, so that nobody can choose two texts with one Value and so hide an update.
var seed = maphash.MakeSeed()

// ValueOf returns the Value of a text in UTF-8, as the server prints it.
func ValueOf(text []byte) Value { return max(Value(maphash.Bytes(seed, text)), firstHash) }

// Known reports whether v says what the column held.
func (v Value) Known() bool { return v >= Null }
