package sqlrows

import (
	"bytes"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/sqlcollapse/sqlcollapse/internal/pgxscan"
)

const (
	minColumn  = 9   // the fewest bytes that an encoded column takes
	shortValue = 256 // a text up to this length is allocated before it is charged
)

var (
	errMalformed = errors.New("the encoded result is malformed")
	errRule      = errors.New("the encoded result is scanned by rules that this process lacks")
	errNoRoom    = map[Obstacle]error{
		TooLarge:   errors.New("the result outgrows MaxResultBytes"),
		OverBudget: errors.New("the result outgrows MaxBufferedBytes"),
	}
)

// Decode is the inverse of Encode. It keeps no part of data, and stops as soon
// as the result outgrows maxBytes (zero means no limit) or b. borrow is called
// if a reader needs pgx's types.
func Decode(data []byte, maxBytes int64, b *Budget, borrow Borrow) (*Result, error) {
	d := decoder{builder: builder{res: newResult(b), maxBytes: maxBytes}, data: data}
	d.result(borrow)
	if d.err != nil {
		d.res.Release()
		return nil, d.err
	}
	return d.res, nil
}

// A decoder reads only zeros after its first error, which ends every loop.
type decoder struct {
	builder
	data []byte
	err  error

	row     []driver.Value
	pending int64 // allocated for columns or a row that the builder does not have yet
	zones   []foundZone
	named   int // how many of them are named
}

func (d *decoder) result(borrow Borrow) {
	r := d.res
	if v := d.uint(math.MaxUint64); v != version {
		d.fail(fmt.Errorf("the encoded result has version %d, not %d", v, version))
	}
	r.rule = rule(d.uint(uint64(unknownRule)))
	r.fromPgx = d.flag()
	if r.rule == unknownRule || r.rule != nextRule && Flavor == "next" {
		d.fail(errRule)
	}
	if r.rule == pgxRule {
		r.pgx = pgxscan.NewRemote(borrow.forPgx())
	}
	for d.flag() {
		if len(r.sets) > 0 && (!r.sets[len(r.sets)-1].more || r.pgx != nil) {
			d.fail(errMalformed)
		}
		d.set()
	}
	if d.uint(math.MaxUint64) != uint64(len(d.data)) || len(r.sets) == 0 {
		d.fail(errMalformed)
	}
	if r.pgx != nil {
		d.records()
	}
	if len(d.data) > 0 {
		d.fail(errMalformed)
	}
}

// records keeps those of pgx's wire records that cannot be rebuilt from their cells.
func (d *decoder) records() {
	pgx := d.res.pgx
	for cell, v := range d.res.cells {
		n := d.uint(math.MaxUint64)
		if n == 0 {
			continue
		}
		wire := d.take(n - 1)
		if !bytes.Equal(wire, pgx.Wire(cell, v)) && d.reserve(len(wire)) {
			pgx.SetWire(cell, string(wire))
			d.pending = 0 // pgx.Size counts it from now on
		}
	}
	d.reserve(0)
}

func (d *decoder) set() {
	columns := d.columns()
	if d.err != nil || !d.check(d.addSet(columns)) {
		return
	}
	d.row = slices.Grow(d.row[:0], len(columns))[:len(columns)]
	for d.flag() {
		d.pending = 0
		for i := range d.row {
			d.row[i] = d.cell()
		}
		if d.err == nil {
			d.check(d.addRow(d.row))
		}
	}
	d.pending = 0
	d.res.sets[len(d.res.sets)-1].more = d.flag()
}

func (d *decoder) columns() []column {
	n := int(d.uint(uint64(len(d.data)/minColumn+1))) - 1
	if n < 0 || !d.reserve(n*int(unsafe.Sizeof(column{}))) {
		return nil
	}
	columns := make([]column, n)
	for i := range columns {
		c := &columns[i]
		c.name = d.text()
		c.typeName = d.text()
		c.scanType = types[d.uint(uint64(len(types)-1))]
		flags := d.uint(0b1111)
		c.hasLength = flags&1 != 0
		c.hasPrecision = flags&2 != 0
		c.hasNullable = flags&4 != 0
		c.nullable = flags&8 != 0
		c.length = d.int(math.MinInt64, math.MaxInt64)
		c.precision = d.int(math.MinInt64, math.MaxInt64)
		c.scale = d.int(math.MinInt64, math.MaxInt64)
		oid := uint32(d.uint(math.MaxUint32))
		format := d.int(0, 1)
		if pgx := d.res.pgx; pgx != nil {
			pgx.AddColumn(oid, int16(format))
		}
	}
	return columns
}

// cell returns the next value. A []byte points into the data.
func (d *decoder) cell() driver.Value {
	switch tag := d.uint(cellTags - 1); tag {
	case tagNull:
		return nil
	case tagBool:
		return d.flag()
	case tagInt64:
		return d.int(math.MinInt64, math.MaxInt64)
	case tagFloat64:
		if b := d.take(8); b != nil {
			return math.Float64frombits(binary.LittleEndian.Uint64(b))
		}
	case tagFloat32:
		if b := d.take(4); b != nil {
			return math.Float32frombits(binary.LittleEndian.Uint32(b))
		}
	case tagString:
		return d.text()
	case tagBytes:
		if n := d.uint(math.MaxUint64); n > 0 {
			return d.take(n - 1)
		}
		return []byte(nil)
	case tagTime:
		return d.time()
	default:
		v := reflect.New(types[tag]).Elem()
		unused := 64 - types[tag].Bits()
		if v.CanInt() {
			v.SetInt(d.int(int64(math.MinInt64)>>unused, int64(math.MaxInt64)>>unused))
		} else {
			v.SetUint(d.uint(uint64(math.MaxUint64) >> unused))
		}
		return v.Interface()
	}
	return nil
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.data = nil
}

func (d *decoder) check(cause Obstacle) bool {
	if cause != 0 {
		d.fail(errNoRoom[cause])
	}
	return d.err == nil
}

// reserve charges n bytes that the builder has not seen yet, and reports whether they may be allocated.
func (d *decoder) reserve(n int) bool {
	d.pending += int64(n)
	return d.check(d.charge(d.pending))
}

func (d *decoder) uint(most uint64) uint64 {
	n, width := binary.Uvarint(d.data)
	if width <= 0 || n > most {
		d.fail(errMalformed)
		return 0
	}
	d.data = d.data[width:]
	return n
}

func (d *decoder) int(least, most int64) int64 {
	n, width := binary.Varint(d.data)
	if width <= 0 || n < least || n > most {
		d.fail(errMalformed)
		return 0
	}
	d.data = d.data[width:]
	return n
}

func (d *decoder) flag() bool { return d.uint(1) == 1 }

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.data)) {
		d.fail(errMalformed)
		return nil
	}
	b := d.data[:n]
	d.data = d.data[n:]
	return b
}

func (d *decoder) text() string {
	b := d.take(d.uint(math.MaxUint64))
	if len(b) > shortValue && !d.reserve(len(b)) {
		return ""
	}
	return string(b)
}
