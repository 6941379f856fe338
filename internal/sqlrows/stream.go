package sqlrows

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
)

// A Cause says why rows could not be stored.
type Cause uint8

const (
	TooLarge   Cause = iota + 1 // they outgrew the limit for one result
	OverBudget                  // the Budget had no room
	Uncopyable                  // a replay could not give their values as the driver does
)

// A Stream is a capture that gave up. It can serve one reader.
type Stream struct {
	Cause Cause

	buffered *Result // its last set goes on in live; nil if nothing was read
	live     driver.Rows
	held     bool           // live is on a row that buffered lacks
	row      []driver.Value // that row, still in the driver's memory
}

// Rows returns the buffered rows followed by the live ones. Call it exactly
// once, and close the rows even if nobody reads them: that frees the budget
// and closes the live rows.
func (s *Stream) Rows() driver.Rows {
	if s.buffered == nil {
		return s.live
	}
	buffer := newReplay(context.Background(), s.buffered)
	r := &streamRows{describedRows: buffer, buffer: buffer, live: driverutil.Rows{Rows: s.live}, held: s.held, row: s.row}
	s.buffered, s.row = nil, nil // the caller may keep s for as long as the rows last
	if live, ok := s.live.(columnScanner); ok {
		return scanningStream{r, live}
	}
	return r
}

type streamRows struct {
	describedRows         // buffer, and then live
	buffer        *replay // nil once the reader has passed it
	live          driverutil.Rows
	held          bool
	row           []driver.Value
}

// inBuffer reports whether the buffer has the answer to the next Next, and
// frees it if not.
func (r *streamRows) inBuffer() bool {
	if b := r.buffer; b != nil && b.inLastSet() && b.row == b.current().rows {
		r.freeBuffer()
	}
	return r.buffer != nil
}

// inEarlierSet reports whether the live rows have left the reader's set.
func (r *streamRows) inEarlierSet() bool { return r.buffer != nil && !r.buffer.inLastSet() }

func (r *streamRows) freeBuffer() {
	if r.buffer != nil {
		_ = r.buffer.Close() // a buffer holds no error
		r.buffer, r.describedRows = nil, &r.live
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
	r.takeHeld()
	return r.live.NextResultSet()
}

func (r *streamRows) Close() error {
	r.freeBuffer()
	r.takeHeld()
	return r.live.Close()
}

// A scanningStream is a stream whose live rows fill the Scan destinations.
type scanningStream struct {
	*streamRows
	scanner columnScanner
}

func (r scanningStream) NextRow() error {
	if r.inBuffer() {
		return r.buffer.advance()
	}
	if _, ok := r.takeHeld(); ok {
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
