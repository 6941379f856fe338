package driverutil

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"io"
	"reflect"
)

var (
	_ driver.RowsNextResultSet              = Rows{}
	_ driver.RowsColumnTypeScanType         = Rows{}
	_ driver.RowsColumnTypeDatabaseTypeName = Rows{}
	_ driver.RowsColumnTypeLength           = Rows{}
	_ driver.RowsColumnTypeNullable         = Rows{}
	_ driver.RowsColumnTypePrecisionScale   = Rows{}
)

// Rows gives any rows the optional methods for result sets and column types.
// Where the inner rows lack one, it answers what database/sql would assume.
type Rows struct{ driver.Rows }

// HasNextResultSet implements [driver.RowsNextResultSet].
func (r Rows) HasNextResultSet() bool {
	inner, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && inner.HasNextResultSet()
}

// NextResultSet implements [driver.RowsNextResultSet].
func (r Rows) NextResultSet() error {
	if inner, ok := r.Rows.(driver.RowsNextResultSet); ok {
		return inner.NextResultSet()
	}
	return io.EOF
}

// ColumnTypeScanType implements [driver.RowsColumnTypeScanType].
func (r Rows) ColumnTypeScanType(i int) reflect.Type {
	if inner, ok := r.Rows.(driver.RowsColumnTypeScanType); ok {
		return inner.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

// ColumnTypeDatabaseTypeName implements [driver.RowsColumnTypeDatabaseTypeName].
func (r Rows) ColumnTypeDatabaseTypeName(i int) string {
	if inner, ok := r.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return inner.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

// ColumnTypeLength implements [driver.RowsColumnTypeLength].
func (r Rows) ColumnTypeLength(i int) (length int64, ok bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypeLength); ok {
		return inner.ColumnTypeLength(i)
	}
	return 0, false
}

// ColumnTypeNullable implements [driver.RowsColumnTypeNullable].
func (r Rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypeNullable); ok {
		return inner.ColumnTypeNullable(i)
	}
	return false, false
}

// ColumnTypePrecisionScale implements [driver.RowsColumnTypePrecisionScale].
func (r Rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return inner.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}

var errCloseAborted = fmt.Errorf("sqlcollapse: the driver's Rows.Close did not return: %w", driver.ErrBadConn)

// AfterClose returns rows that behave as the given ones do and call done once,
// after closing them, with the first error that they had. If that Close panics or ends its goroutine, done gets an
// error that matches [driver.ErrBadConn], as the connection's state is unknown.
func AfterClose(rows driver.Rows, done func(error)) driver.Rows {
	return keepScanner(closingRows{Rows: Rows{rows}, done: done})
}

type closingRows struct {
	Rows
	done func(error) // nil once closed
	err  error
}

func (r *closingRows) Next(dest []driver.Value) error { return r.note(r.Rows.Next(dest)) }

func (r *closingRows) NextResultSet() error { return r.note(r.Rows.NextResultSet()) }

func (r *closingRows) note(err error) error {
	if err != nil && err != io.EOF && r.err == nil {
		r.err = err
	}
	return err
}

func (r *closingRows) Close() (err error) {
	done := r.done
	if done == nil {
		return nil // done may have given the connection to someone else.
	}
	r.done = nil
	err = errCloseAborted // unless the return below replaces it
	defer func() { done(cmp.Or(r.err, err)) }()
	return r.Rows.Close()
}
