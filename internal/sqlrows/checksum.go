package sqlrows

import (
	"database/sql/driver"
	"hash/maphash"
	"math"
	"reflect"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/check"
)

// Checksum sums up r's rows.
func (r *Result) Checksum() (sum check.Checksum) {
	for i, s := range r.sets {
		for _, c := range s.columns {
			sum.Columns = check.Then(sum.Columns, maphash.String(check.Seed, c.name))
		}
		for row := range s.rows {
			hash := uint64(i)
			for _, v := range r.cells[s.start+row*len(s.columns):][:len(s.columns)] {
				cell, isFloat := hashCell(v)
				hash = check.Then(hash, cell)
				sum.Floats = sum.Floats || isFloat
			}
			sum.AddRow(hash)
		}
	}
	return sum
}

// hashCell leaves out a time's zone, which goes by the process that has read it.
func hashCell(value driver.Value) (_ uint64, isFloat bool) {
	switch v := value.(type) {
	case nil:
		return nullHash, false
	case int64:
		return uint64(v), false
	case string:
		return maphash.String(check.Seed, v), false
	case []byte:
		return maphash.Bytes(check.Seed, v), false
	case float64:
		return math.Float64bits(v), true
	case float32:
		return uint64(math.Float32bits(v)), true
	case time.Time:
		return check.Then(uint64(v.Unix()), uint64(v.Nanosecond())), false
	}
	if !reflect.ValueOf(value).Equal(reflect.ValueOf(value)) { // it holds a NaN, whose hash would be random
		return 0, true
	}
	return maphash.Comparable(check.Seed, value), false // weigh lets in only what can be compared
}

var nullHash = maphash.Comparable(check.Seed, "NULL stands apart from every value")
