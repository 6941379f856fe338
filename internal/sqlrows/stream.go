package sqlrows

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
)

// An Obstacle says why rows could not be stored.
type Obstacle uint8

const (
	TooLarge   Obstacle = iota + 1 // they outgrew the limit for one result
	OverBudget                     // the Budget had no room
	Uncopyable                     // a replay could not give their values as the driver does
)

// A Stream is a capture that gave up. It can serve one reader.
type Stream struct {
	Obstacle Obstacle

	buffered    *Result // its last set goes on in live; nil if nothing was read
	live        driver.Rows
	rowUnstored bool           // live is on a row that buffered lacks
	row         []driver.Value // that row, still in the driver's memory
}

// Rows returns the buffered rows followed by the live ones. Call it exactly
// once, and close the rows even if nobody reads them: that frees the budget
// and closes the live rows.
func (s *Stream) Rows() driver.Rows {
	if s.buffered == nil {
		return s.live
	}
	buffer := newReplay(context.Background(), s.buffered)
	r := &streamRows{describedRows: buffer, buffer: buffer, live: driverutil.Rows{Rows: s.live}, rowUnstored: s.rowUnstored, row: s.row}
	// The caller may keep s for as long as the rows last.
	s.buffered = nil
	s.row = nil
	if live, ok := s.live.(columnScanner); ok {
		return scanningStream{r, live}
	}
	return r
}

type streamRows struct {
	describedRows         // buffer, and then live
	buffer        *replay // nil once the reader has passed it
	live          driverutil.Rows
	rowUnstored   bool // see Stream
	row           []driver.Value
}

// freeBufferIfRead comes before each step to the next row.
func (r *streamRows) freeBufferIfRead() {
	if b := r.buffer; b != nil && b.inLastSet() && b.row == b.current().rows {
		r.freeBuffer()
	}
}

// inEarlierSet reports whether the live rows have left the reader's set.
func (r *streamRows) inEarlierSet() bool { return r.buffer != nil && !r.buffer.inLastSet() }

func (r *streamRows) freeBuffer() {
	if r.buffer != nil {
		_ = r.buffer.Close() // a buffer holds no error
		r.buffer = nil
		r.describedRows = &r.live
	}
}

// takeUnstoredRow returns the row that the capture stopped on, the first time.
func (r *streamRows) takeUnstoredRow() (row []driver.Value, ok bool) {
	row, ok = r.row, r.rowUnstored
	r.row = nil
	r.rowUnstored = false
	return row, ok
}

func (r *streamRows) Next(dest []driver.Value) error {
	r.freeBufferIfRead()
	if r.buffer != nil {
		return r.buffer.Next(dest)
	}
	if row, ok := r.takeUnstoredRow(); ok {
		copy(dest, row)
		return nil
	}
	return r.live.Next(dest)
}

func (r *streamRows) HasNextResultSet() bool { return r.inEarlierSet() || r.live.HasNextResultSet() }

func (r *streamRows) NextResultSet() error {
	if r.inEarlierSet() {
		return r.buffer.NextResultSet()
	}
	r.freeBuffer()
	r.takeUnstoredRow()
	return r.live.NextResultSet()
}

func (r *streamRows) Close() error {
	r.freeBuffer()
	r.takeUnstoredRow()
	return r.live.Close()
}

// A scanningStream is a stream whose live rows fill the Scan destinations.
type scanningStream struct {
	*streamRows
	scanner columnScanner
}

func (r scanningStream) NextRow() error {
	r.freeBufferIfRead()
	if r.buffer != nil {
		return r.buffer.advance()
	}
	if _, ok := r.takeUnstoredRow(); ok {
		return nil // the live rows are still on it
	}
	return r.scanner.NextRow()
}

func (r scanningStream) ScanColumn(ctx scanContext, i int, dest any) error {
	if r.buffer != nil {
		return scanningReplay{r.buffer}.ScanColumn(ctx, i, dest)
	}
	return r.scanner.ScanColumn(ctx, i, dest)
}
