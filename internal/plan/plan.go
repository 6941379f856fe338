// Package plan asks PostgreSQL which rows and columns a statement's result depends on. Whatever it cannot be sure of
// counts for more: a whole table, all of its columns, or a statement that is not cached. Start reading at [Explain].
package plan

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

// Ask sends one statement and returns its rows, with NULL as the empty string.
type Ask func(ctx context.Context, sql string) ([][]string, error)

// A Request says what to explain.
type Request struct {
	SQL         string   // one query, as its caller wrote it
	Publication string   // that the stream follows
	Settings    []string // the names that the transaction's setup sets, in lower case
}

// A Plan says what a statement's results depend on. It is good for one role and search path, for any arguments, and for
// any values of the settings with a dot in their names. It never changes.
type Plan struct {
	Args  int // how many the statement takes
	Scans []Scan

	// Objects is set even if the statement cannot be cached, since a change to one of them may cure that.
	Objects changes.Objects

	// NotCached says why the results must not be cached, and Remedy may have the SQL that cures it. Like every text
	// here that users see, they quote no literal of the statement's.
	NotCached, Remedy string

	// DependsOn is Scans in words, for users.
	DependsOn string
}

// A Scan is one use of a table that holds rows. A changed row counts if it meets all the conditions, before or after.
type Scan struct {
	Table uint32
	Name  string // of the table, for users

	// An update counts only if it changes one of Columns, which include those of the conditions. With AllColumns every
	// update counts.
	Columns    []string
	AllColumns bool

	Conditions []Condition

	// Remedy is SQL after which fewer writes to the table would count. It is empty if there is none that is safe.
	Remedy string
}

// A Condition says that a column has one of a few values.
type Condition struct {
	Column string

	// InOldRow says that the stream sends the column's old value.
	InOldRow bool
}

// A Call is what one execution gives a Condition its values from.
type Call struct {
	Args    []driver.NamedValue                       // as the caller gave them, without pgx's options
	Setting func(name string) (value string, ok bool) // of the setup; ok is false if that is not known
}

// Values returns the texts, as the stream prints them, that the column can have in a row which meets the condition. It
// reports false if it cannot tell, and every value then counts.
func (c *Condition) Values(call Call) (texts []string, ok bool) { return nil, false }

// Explain makes a Plan. ask must send in a read-only transaction that has had the caller's setup, and that is rolled
// back afterwards. Explain leaves nothing else behind on the connection, unless it returns an error. A statement that
// the server refuses to explain gives no error, but a Plan that is NotCached. After an error it is worth trying again.
func Explain(ctx context.Context, ask Ask, req Request) (*Plan, error) {
	return &Plan{NotCached: "its plan is not understood"}, nil
}
