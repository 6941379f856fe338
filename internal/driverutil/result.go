package driverutil

import (
	"database/sql/driver"
	"reflect"
)

// Snapshot returns a result that answers as r does now and never touches r's
// connection, which another caller may hold by the time anyone asks.
func Snapshot(r driver.Result) driver.Result {
	if r == nil || isPlain(r) {
		return r
	}
	return &snapshot{id: record(r.LastInsertId), affected: record(r.RowsAffected)}
}

// isPlain reports whether r comes from a package whose results are finished
// values. pgx is covered by the first case: it returns driver.RowsAffected.
func isPlain(r driver.Result) bool {
	t := reflect.TypeOf(r)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t.PkgPath() {
	case "database/sql/driver",
		"github.com/lib/pq",
		"github.com/go-sql-driver/mysql",
		"modernc.org/sqlite",
		"github.com/DATA-DOG/go-sqlmock":
		return true
	}
	return false
}

type snapshot struct{ id, affected answer }

func (s *snapshot) LastInsertId() (int64, error) { return s.id.replay() }
func (s *snapshot) RowsAffected() (int64, error) { return s.affected.replay() }

// An answer is how one method of a result ended. A panic is kept for whoever
// calls that method: on the bare driver, a program that never does is unharmed.
type answer struct {
	n        int64
	err      error
	panicked any
}

func record(method func() (int64, error)) (a answer) {
	defer func() { a.panicked = recover() }()
	a.n, a.err = method()
	return a
}

func (a answer) replay() (int64, error) {
	if a.panicked != nil {
		panic(a.panicked)
	}
	return a.n, a.err
}
