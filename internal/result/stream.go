package result

import (
	"context"
	"database/sql/driver"
	"reflect"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
)

// A Cause says why rows could not be stored.
type Cause uint8

const (
	TooLarge   Cause = iota + 1 // they outgrew the limit for one result
	OverBudget                  // the Budget had no room
	Uncopyable                  // they held a value that cannot be copied
)

// A Stream is a capture that gave up halfway. It can serve one reader.
type Stream struct {
	Cause Cause

	buffered *Result // its last set goes on in live
	live     driver.Rows
	held     bool           // live is on a row that buffered lacks
	row      []driver.Value // that row, still in the driver's memory
}

// Rows returns the buffered rows followed by the live ones. Call it exactly
// once, and close the rows even if nobody reads them: that frees the budget
// and closes the live rows.
func (s *Stream) Rows() driver.Rows {
	r := &streamRows{
		live:   driverutil.Rows{Rows: s.live},
		buffer: newReplay(context.Background(), s.buffered),
		held:   s.held,
		row:    s.row,
	}
	// The caller may keep s for as long as the rows last.
	s.buffered, s.row = nil, nil
	return r.exposed()
}

type streamRows struct {
	live   driverutil.Rows
	buffer *replay // nil once passed
	held   bool
	row    []driver.Value
}

// describer is the part of the rows that tells about columns.
type describer interface {
	driver.RowsColumnTypeScanType
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeLength
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
}

var (
	_ describer                = (*streamRows)(nil)
	_ driver.RowsNextResultSet = (*streamRows)(nil)
)

// inBuffer reports whether the buffer has the answer to the next Next, and
// frees it if not.
func (r *streamRows) inBuffer() bool {
	if r.buffer != nil && r.buffer.left == 0 && r.buffer.inLastSet() {
		r.free()
	}
	return r.buffer != nil
}

// inEarlierSet reports whether the live rows have left the reader's set.
func (r *streamRows) inEarlierSet() bool { return r.buffer != nil && !r.buffer.inLastSet() }

func (r *streamRows) free() {
	if r.buffer != nil {
		_ = r.buffer.Close() // a buffer holds no error
		r.buffer = nil
	}
}

// takeHeld returns the row that the capture stopped on, the first time.
func (r *streamRows) takeHeld() (row []driver.Value, ok bool) {
	row, ok = r.row, r.held
	r.row, r.held = nil, false
	return row, ok
}

func (r *streamRows) Next(dest []driver.Value) error {
	if r.inBuffer() {
		return r.buffer.Next(dest)
	}
	if row, ok := r.takeHeld(); ok {
		return copyRow(dest, row, nil)
	}
	return r.live.Next(dest)
}

func (r *streamRows) HasNextResultSet() bool {
	return r.inEarlierSet() || r.live.HasNextResultSet()
}

func (r *streamRows) NextResultSet() error {
	if r.inEarlierSet() {
		return r.buffer.NextResultSet()
	}
	r.free()
	r.takeHeld()
	return r.live.NextResultSet()
}

func (r *streamRows) Close() error {
	r.free()
	r.takeHeld()
	return r.live.Close()
}

func (r *streamRows) current() describer {
	if r.buffer != nil {
		return r.buffer
	}
	return &r.live
}

func (r *streamRows) Columns() []string { return r.current().Columns() }

func (r *streamRows) ColumnTypeScanType(i int) reflect.Type {
	return r.current().ColumnTypeScanType(i)
}

func (r *streamRows) ColumnTypeDatabaseTypeName(i int) string {
	return r.current().ColumnTypeDatabaseTypeName(i)
}

func (r *streamRows) ColumnTypeLength(i int) (int64, bool) {
	return r.current().ColumnTypeLength(i)
}

func (r *streamRows) ColumnTypeNullable(i int) (nullable, ok bool) {
	return r.current().ColumnTypeNullable(i)
}

func (r *streamRows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return r.current().ColumnTypePrecisionScale(i)
}
