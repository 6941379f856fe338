// Package plan asks PostgreSQL which rows and columns a statement's result depends on. Whatever it cannot be sure of
// counts for more: a whole table, all of its columns, or a statement that is not cached. Start reading at [Explain].
package plan

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

// Ask sends one statement and returns its rows, with NULL as the empty string.
type Ask func(ctx context.Context, sql string) ([][]string, error)

// A Request says what to explain.
type Request struct {
	SQL         string   // one query, as its caller wrote it
	Publication string   // that the stream follows
	Settings    []string // the names that the transaction's setup sets, in lower case

	// Watched reports whether the stream has watched the objects since before the transaction began.
	Watched func(changes.Objects) bool
}

// A Plan says what a statement's results depend on. It is good for one role and search path, for any arguments, and for
// any values of the settings with a dot in their names. It never changes.
type Plan struct {
	Args  int // how many the statement takes
	Scans []Scan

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

	Conditions []Condition // those that are likely to leave the fewest rows come first

	// Remedy is SQL after which fewer writes to the table would count. It is empty if there is none that is safe.
	Remedy string
}

// A Condition says that a column has one of a few values.
type Condition struct {
	Column string

	// InOldRow says that the stream sends the column's old value.
	InOldRow bool

	operands []operand // the column equals one of their values
}

// A Call is what one execution gives a Condition its values from.
type Call struct {
	Args    []driver.NamedValue                       // as the caller gave them, without pgx's options
	Setting func(name string) (value string, ok bool) // of the setup; ok is false if that is not known
}

// ErrNotWatched says that a plan would not be safe to use, because its objects may change unseen.
var ErrNotWatched = errors.New("the stream does not watch the statement's tables")

// Explain makes a Plan. ask must send in a read-only transaction that has had the caller's setup, and that is rolled
// back afterwards. Explain leaves nothing else behind on the connection, unless it returns an error. A statement that
// the server refuses to explain gives no error, but a Plan that is NotCached. After an error it is worth trying again.
func Explain(ctx context.Context, ask Ask, req Request) (*Plan, error) {
	used, err := askObjects(ctx, ask, req.SQL)
	if err != nil {
		return nil, err
	}
	// This holds for a statement that cannot be cached too, since a change to one of its objects may cure that.
	if !req.Watched(used.Objects) {
		return nil, ErrNotWatched
	}
	f, err := askFacts(ctx, ask, req.Publication, used.Locked)
	if err != nil {
		return nil, err
	}
	lookUp := func(names []string) ([]function, error) { return askFunctions(ctx, ask, names) }
	return makePlan(req, f, lookUp)
}

func makePlan(req Request, f *facts, lookUp lookUp) (*Plan, error) {
	p := &Plan{Args: len(f.Explained.Params)}
	scans, err := findScans(req, f, lookUp)
	var r *refusal
	if errors.As(err, &r) {
		p.NotCached = r.why
		p.Remedy = r.remedy
		return p, nil
	}
	if err != nil {
		return nil, err
	}
	p.Scans = scans
	p.DependsOn = describe(scans)
	return p, nil
}

func findScans(req Request, f *facts, lookUp lookUp) ([]Scan, error) {
	if err := checkExplained(f); err != nil {
		return nil, err
	}
	t, err := readTree(f)
	if err != nil {
		return nil, err
	}
	if err := checkTables(t, f, req.Publication); err != nil {
		return nil, err
	}
	texts, err := readTexts(req.SQL, t, f, lookUp)
	if err != nil {
		return nil, err
	}
	used := usedColumns(t)
	conditions := newConditionReader(f, t, texts, req.Settings)
	scans := make([]Scan, len(t.scans))
	for i, n := range t.scans {
		s := Scan{Table: n.table.ID, Name: n.table.Quoted, AllColumns: true}
		if !texts.mayRename(n) {
			s.Conditions = conditions.of(n)
			s.Columns, s.AllColumns = used.of(n)
		}
		s.Remedy = identityAdvice(s, n.table, f.Version)
		scans[i] = s
	}
	return scans, nil
}

// A refusal is the error that ends the making of a Plan which is NotCached.
type refusal struct{ why, remedy string }

func (r *refusal) Error() string { return r.why }

func refuse(format string, args ...any) error { return &refusal{why: fmt.Sprintf(format, args...)} }

var errNotUnderstood = refuse("its plan is not understood")

// passingFailures are the classes of SQLSTATE that say nothing of the statement: a bad value in one caller's setup, a
// deadlock, a lack of memory, a lock, a timeout and a fault of the system.
var passingFailures = []string{"22", "40", "53", "55", "57", "58"}

func checkExplained(f *facts) error {
	failure := f.Explained.Failure
	switch {
	case f.Encoding != "UTF8":
		return refuse("its connection's client_encoding is %s; add client_encoding=UTF8 to the DSN", f.Encoding)
	case !f.StandardStrings:
		return refuse("its connection has standard_conforming_strings off")
	case failure == "":
		return nil
	case slices.Contains(passingFailures, failure[:min(2, len(failure))]):
		return fmt.Errorf("the server could not explain the statement just now (SQLSTATE %s)", failure)
	}
	return refuse("the server refuses to explain it (SQLSTATE %s)", failure)
}
