// Package replay stores the rows of one execution as the server sent them, and gives each reader a pgx.Rows of its
// own, which decodes them with the types of the connection that they came from.
package replay

import (
	"context"
	"encoding/binary"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

var _ engine.Result[pgx.Rows] = (*Result)(nil)

// Limits are Config.MaxResultBytes and MaxBufferedBytes.
type Limits struct {
	MaxBytes int64
	Budget   sqlrows.Budget
}

// A Result does not change once made, so its methods are safe for concurrent use. It starts with one reader.
type Result struct {
	fields []pgconn.FieldDescription // may be shared with other results
	data   []byte                    // each row is its length and its cells, and each cell its length and its bytes
	tag    pgconn.CommandTag
	err    error
	types  *types
	widest int // the length of the longest row

	size    int64
	limits  *Limits
	readers atomic.Int64
}

const (
	lengthBytes = 4
	null        = math.MaxUint32 // in place of a cell's length
)

func newResult(limits *Limits, fields []pgconn.FieldDescription) *Result {
	r := &Result{limits: limits, fields: fields, size: int64(unsafe.Sizeof(Result{}))}
	for i := range fields {
		r.size += int64(unsafe.Sizeof(fields[i])) + int64(len(fields[i].Name))
	}
	r.Share(1)
	return r
}

// Failure returns the result of a statement that the server refused before it described any row.
func Failure(limits *Limits, err error) *Result {
	r := newResult(limits, nil)
	r.err = err
	return r
}

// add stores a row, or says why it cannot.
func (r *Result) add(row [][]byte) engine.Reason {
	length := lengthBytes * len(row)
	for _, cell := range row {
		length += len(cell)
	}
	if why := r.grow(len(r.data) + lengthBytes + length); why != "" {
		return why
	}
	r.widest = max(r.widest, length)
	r.data = binary.BigEndian.AppendUint32(r.data, uint32(length))
	for _, cell := range row {
		if cell == nil {
			r.data = binary.BigEndian.AppendUint32(r.data, null)
		} else {
			r.data = appendCell(r.data, cell)
		}
	}
	return ""
}

// grow gives r.data a capacity of at least need, or says why it cannot.
func (r *Result) grow(need int) engine.Reason {
	if need <= cap(r.data) {
		return ""
	}
	oldCap := int64(cap(r.data))
	maxCap := min(r.limits.MaxBytes, math.MaxInt32) - (r.size - oldCap)
	if int64(need) > maxCap {
		return engine.ReasonOversize
	}
	newCap := min(max(int64(need), oldCap*3/2), maxCap)
	more := newCap - oldCap
	if r.size+more < sqlrows.SmallResult {
		r.limits.Budget.Add(more)
	} else if !r.limits.Budget.TryAdd(more) {
		return engine.ReasonBufferFull
	}
	r.size += more
	r.data = append(make([]byte, 0, newCap), r.data...)
	return ""
}

// cut splits off a length and as many bytes, which are nil for NULL. The server's records and arrays have the same form.
func cut(b []byte) (first, rest []byte, ok bool) {
	if len(b) < lengthBytes {
		return nil, nil, false
	}
	length := binary.BigEndian.Uint32(b)
	b = b[lengthBytes:]
	switch {
	case length == null:
		return nil, b, true
	case int64(length) > int64(len(b)):
		return nil, nil, false
	}
	return b[:length:length], b[length:], true
}

// Open returns one reader's rows, which call Release when they close.
func (r *Result) Open(ctx context.Context) pgx.Rows { return r.open(ctx) }

// Share adds readers. A Result counts against the budget while it has any.
func (r *Result) Share(readers int) {
	if readers <= 0 {
		return
	}
	if now := r.readers.Add(int64(readers)); now == int64(readers) {
		r.limits.Budget.Add(r.size)
	}
}

// Release drops one reader.
func (r *Result) Release() {
	if r.readers.Add(-1) == 0 {
		r.limits.Budget.Add(-r.size)
	}
}

// Err returns the error that follows the rows.
func (r *Result) Err() error { return r.err }

// Size estimates the bytes that r keeps alive.
func (r *Result) Size() int64 { return r.size }

// CommandTag returns what the server said after the rows.
func (r *Result) CommandTag() pgconn.CommandTag { return r.tag }
