package sqlrows

import (
	"database/sql/driver"
	"hash/maphash"
	"io"
	"math"
	"reflect"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
)

// The seeds are random, so a Sum cannot be used to guess the rows behind it.
var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Hashing returns rows that behave as the given ones do, and calls done once,
// after closing them. ok is false after any error, and after a value that
// cannot be hashed.
func Hashing(rows driver.Rows, done func(d observe.Digest, ok bool)) driver.Rows {
	h := &hashingRows{Rows: driverutil.Rows{Rows: rows}, done: done}
	for i := range h.hash {
		h.hash[i].SetSeed(seeds[i])
	}
	if inner, ok := rows.(columnScanner); ok {
		return &scanningHash{hashingRows: h, inner: inner}
	}
	return h
}

type hashingRows struct {
	driverutil.Rows
	done func(observe.Digest, bool) // nil once closed
	hash [2]maphash.Hash            // of the current row

	digest  observe.Digest
	set     uint64
	ended   bool // the current set was read to its end
	more    bool // another set is known to follow
	skipped bool // an earlier set was left before its end
	spoiled bool // there was an error, or a value that cannot be hashed
}

func (h *hashingRows) Next(dest []driver.Value) error {
	err := h.Rows.Next(dest)
	if h.beginRow(err) {
		for _, v := range dest {
			h.add(v)
		}
		h.endRow()
	}
	return err
}

func (h *hashingRows) HasNextResultSet() bool {
	h.more = h.Rows.HasNextResultSet()
	return h.more
}

func (h *hashingRows) NextResultSet() error {
	err := h.Rows.NextResultSet()
	h.more = false
	if err == nil {
		h.set++
		h.skipped = h.skipped || !h.ended
		h.ended = false
	} else if err != io.EOF {
		h.spoiled = true
	}
	return err
}

func (h *hashingRows) Close() error {
	done := h.done
	if done == nil {
		return h.Rows.Close()
	}
	h.done = nil
	h.digest.Whole = h.ended && !h.more && !h.skipped
	ok := false
	defer func() { done(h.digest, ok) }() // also when the driver panics
	err := h.Rows.Close()
	ok = err == nil && !h.spoiled
	return err
}

// beginRow takes the outcome of a step, and reports whether to hash the row.
func (h *hashingRows) beginRow(err error) bool {
	switch err {
	case nil:
		h.digest.Rows++
		hashBoth(h, h.set)
	case io.EOF:
		h.ended = true
	default:
		h.spoiled = true
	}
	return err == nil && !h.spoiled
}

// endRow adds the row's hash to the sum. With xor, two equal rows would cancel out.
func (h *hashingRows) endRow() {
	for i := range h.hash {
		h.digest.Sum[i] += h.hash[i].Sum64()
		h.hash[i].Reset()
	}
}

// add hashes one value of the current row, with its type.
func (h *hashingRows) add(value driver.Value) {
	hashBoth(h, reflect.TypeOf(value))
	switch v := value.(type) {
	case []byte:
		hashBoth(h, v == nil)
		for i := range h.hash {
			maphash.WriteComparable(&h.hash[i], maphash.Bytes(seeds[i], v))
		}
	case float64:
		hashBoth(h, math.Float64bits(v))
	case float32:
		hashBoth(h, math.Float32bits(v))
	case time.Time:
		name, offset := v.Zone()
		hashBoth(h, [...]int64{v.Unix(), int64(v.Nanosecond()), int64(offset)})
		hashBoth(h, name)
	default:
		// A value that holds a NaN differs from itself, and its hash is random.
		if _, ok := weigh(v); ok && v == value {
			hashBoth(h, v)
		} else {
			h.spoiled = true
		}
	}
}

func hashBoth[T comparable](h *hashingRows, v T) {
	for i := range h.hash {
		maphash.WriteComparable(&h.hash[i], v)
	}
}

type scanningHash struct {
	*hashingRows
	inner columnScanner
	cell  any
}

// NextRow scans the row for the hash. What the caller scans would not do, since
// two callers of one query may use different destinations, or none.
func (h *scanningHash) NextRow() error {
	err := h.inner.NextRow()
	if h.beginRow(err) {
		for i := range h.inner.Columns() {
			if h.inner.ScanColumn(scanContext{}, i, &h.cell) != nil {
				h.spoiled = true
			}
			h.add(h.cell)
		}
		h.endRow()
	}
	return err
}

func (h *scanningHash) ScanColumn(ctx scanContext, i int, dest any) error {
	return h.inner.ScanColumn(ctx, i, dest)
}
