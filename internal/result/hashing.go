package result

import (
	"database/sql/driver"
	"encoding/binary"
	"hash/maphash"
	"io"
	"math"
	"reflect"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
)

// A Digest sums up the rows that one caller read. Digests are comparable
// within a process.
type Digest struct {
	Rows  int64
	Sum   [2]uint64 // of types, values and result sets; the order of rows does not count
	Whole bool      // every result set was read to its end
}

// The seeds are random, so a Sum cannot be used to guess the rows behind it.
var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Hashing returns rows that behave as the given ones do, and calls done once,
// after closing them. ok is false after any error, and after a value that
// cannot be hashed.
func Hashing(rows driver.Rows, done func(d Digest, ok bool)) driver.Rows {
	h := &hashingRows{Rows: driverutil.Rows{Rows: rows}, done: done}
	for i := range h.hash {
		h.hash[i].SetSeed(seeds[i])
	}
	return h.exposed()
}

type hashingRows struct {
	driverutil.Rows
	done func(Digest, bool) // nil once closed
	hash [2]maphash.Hash    // of the current row

	digest  Digest
	set     uint64
	ended   bool // the current set was read to its end
	more    bool // another set is known to follow
	skipped bool // an earlier set was left before its end
	spoiled bool
}

func (h *hashingRows) Next(dest []driver.Value) error {
	err := h.Rows.Next(dest)
	if h.beginRow(err) {
		for _, v := range dest {
			h.value(v)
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
		h.skipped, h.ended = h.skipped || !h.ended, false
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
		h.word(h.set)
	case io.EOF:
		h.ended = true
	default:
		h.spoiled = true
	}
	return err == nil && !h.spoiled
}

// endRow adds, since with xor two equal rows would cancel out.
func (h *hashingRows) endRow() {
	for i := range h.hash {
		h.digest.Sum[i] += h.hash[i].Sum64()
		h.hash[i].Reset()
	}
}

func (h *hashingRows) value(v driver.Value) {
	for i := range h.hash {
		maphash.WriteComparable(&h.hash[i], reflect.TypeOf(v))
	}
	switch v := v.(type) {
	case nil:
	case int64:
		h.word(uint64(v))
	case string:
		h.text(v)
	case []byte:
		if v == nil {
			h.word(math.MaxUint64)
			return
		}
		h.word(uint64(len(v)))
		for i := range h.hash {
			_, _ = h.hash[i].Write(v)
		}
	case time.Time:
		name, offset := v.Zone()
		h.word(uint64(v.Unix()))
		h.word(uint64(v.Nanosecond()))
		h.word(uint64(offset))
		h.text(name)
	default:
		_, copyable := weigh(v)
		if _, failed := v.(cellError); failed || !copyable {
			h.spoiled = true
			return
		}
		h.scalar(reflect.ValueOf(v))
	}
}

// scalar hashes any other value that weigh accepts.
func (h *hashingRows) scalar(v reflect.Value) {
	switch {
	case v.CanInt():
		h.word(uint64(v.Int()))
	case v.CanUint():
		h.word(v.Uint())
	case v.CanFloat():
		h.word(math.Float64bits(v.Float()))
	case v.Kind() == reflect.String:
		h.text(v.String())
	case v.Kind() == reflect.Bool && v.Bool():
		h.word(1)
	case v.Kind() == reflect.Bool:
		h.word(0)
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			h.scalar(v.Index(i))
		}
	default:
		h.spoiled = true
	}
}

func (h *hashingRows) word(n uint64) {
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], n)
	for i := range h.hash {
		_, _ = h.hash[i].Write(b[:])
	}
}

func (h *hashingRows) text(s string) {
	h.word(uint64(len(s)))
	for i := range h.hash {
		_, _ = h.hash[i].WriteString(s)
	}
}
