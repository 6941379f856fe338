package sqlrows

import (
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"time"
)

const version = 1

// types lists what a cell or a ColumnType's ScanType can be. The positions are
// part of the format.
var types = []reflect.Type{
	tagNull:    nil,
	tagBool:    reflect.TypeFor[bool](),
	tagInt64:   reflect.TypeFor[int64](),
	tagFloat64: reflect.TypeFor[float64](),
	tagString:  reflect.TypeFor[string](),
	tagBytes:   reflect.TypeFor[[]byte](),
	tagTime:    reflect.TypeFor[time.Time](),
	tagFloat32: reflect.TypeFor[float32](),

	reflect.TypeFor[int](), reflect.TypeFor[int8](), reflect.TypeFor[int16](), reflect.TypeFor[int32](),
	reflect.TypeFor[uint](), reflect.TypeFor[uint8](), reflect.TypeFor[uint16](), reflect.TypeFor[uint32](),
	reflect.TypeFor[uint64](),

	// Only as scan types.
	cellTags: reflect.TypeFor[any](), reflect.TypeFor[*any](), reflect.TypeFor[sql.RawBytes](),
	reflect.TypeFor[sql.NullBool](), reflect.TypeFor[sql.NullByte](), reflect.TypeFor[sql.NullInt16](),
	reflect.TypeFor[sql.NullInt32](), reflect.TypeFor[sql.NullInt64](), reflect.TypeFor[sql.NullFloat64](),
	reflect.TypeFor[sql.NullString](), reflect.TypeFor[sql.NullTime](), reflect.TypeFor[sql.Null[uint64]](),
}

const (
	tagNull = iota
	tagBool
	tagInt64
	tagFloat64
	tagString
	tagBytes
	tagTime
	tagFloat32

	cellTags = 17
)

// Encode returns r in the form that travels between processes. It reports
// false if r holds an error, column types that vary by row, or a value, scan
// type or time zone that the form cannot carry exactly.
//
// Version 1 is as follows. Numbers are varints as in encoding/binary, a text is
// its length and its bytes, flags are one number with the first flag in bit 0,
// and {x} is any number of x, each after a 1, and then a 0.
//
//	result  version, scanning rule, flags (from pgx), {set}, text (wire records)
//	set     number of columns + 1 (0: nil), columns, {row}, flags (another set was announced)
//	column  name, database type, scan type's tag, flags (has length, has precision,
//	        has nullable, nullable), length, precision, scale, pgx's OID and format
//	row     for each column a tag, which gives the Go type, and then:
//	          NULL             nothing
//	          bool, integers   the number
//	          floats           the IEEE 754 bits, little-endian
//	          string           a text
//	          []byte           length + 1 (0: nil), the bytes
//	          time.Time        Unix seconds, nanoseconds, index of the zone
//	zone    follows the first use of its index: kind, location, abbreviation, offset
//
// The tags stand for nil, bool, the integers and floats of each width, string,
// []byte and time.Time; as scan types also for any, *any, sql.RawBytes, the
// sql.NullX types and sql.Null[uint64]. The scanning rule is 0 before Go 1.27,
// and only pgx's has wire records: the bytes that the server sent for each
// cell, from which pgx fills arrays and the like. A record is a 0 if those are
// the cell's own bytes, and otherwise their length + 1 and the bytes.
//
// A time keeps its instant and its kind of zone: UTC, fixed, named or
// time.Local. pgx's timestamptz in time.Local arrives in the receiver's
// time.Local. Wherever else the receiver's TZ or zone database could have made
// its own driver answer differently, Decode fails.
func (r *Result) Encode() ([]byte, bool) {
	if r.Err() != nil || r.cellTypes != nil {
		return nil, false
	}
	e := encoder{buf: make([]byte, 0, r.size/2), res: r}
	e.uint(version)
	e.uint(uint64(r.rule))
	e.flags(r.fromPgx)
	for i := range r.sets {
		e.flags(true)
		if !e.set(&r.sets[i]) {
			return nil, false
		}
	}
	e.flags(false)
	e.uint(uint64(len(e.records)))
	return append(e.buf, e.records...), true
}

type encoder struct {
	res          *Result
	buf, records []byte

	zones     map[zone]int // to its index
	named     int          // how many of them are named
	lastFixed *time.Location
}

func (e *encoder) set(s *set) bool {
	pgx := e.res.pgx
	e.length(len(s.columns), s.columns == nil)
	for i := range s.columns {
		c := &s.columns[i]
		tag := slices.Index(types, c.scanType)
		if tag < 0 {
			return false
		}
		e.text(c.name)
		e.text(c.typeName)
		e.uint(uint64(tag))
		e.flags(c.hasLength, c.hasPrecision, c.hasNullable, c.nullable)
		e.int(c.length)
		e.int(c.precision)
		e.int(c.scale)
		var oid uint32
		var format int16
		if pgx != nil {
			oid, format = pgx.Column(i)
		}
		e.uint(uint64(oid))
		e.int(int64(format))
	}
	for row := range s.rows {
		e.flags(true)
		for i := range s.columns {
			cell := s.start + row*len(s.columns) + i
			if !e.cell(e.res.cells[cell], &s.columns[i]) {
				return false
			}
			if pgx != nil {
				e.record(pgx.Wire(cell, e.res.cells[cell]))
			}
		}
	}
	e.flags(false)
	e.flags(s.more)
	return true
}

func (e *encoder) cell(v driver.Value, c *column) bool {
	tag := slices.Index(types[:cellTags], reflect.TypeOf(v))
	if tag < 0 {
		return false
	}
	e.uint(uint64(tag))
	switch v := v.(type) {
	case nil:
	case bool:
		e.flags(v)
	case float64:
		e.buf = binary.LittleEndian.AppendUint64(e.buf, math.Float64bits(v))
	case float32:
		e.buf = binary.LittleEndian.AppendUint32(e.buf, math.Float32bits(v))
	case string:
		e.text(v)
	case []byte:
		e.length(len(v), v == nil)
		e.buf = append(e.buf, v...)
	case time.Time:
		return e.time(v, c)
	default:
		if n := reflect.ValueOf(v); n.CanInt() {
			e.int(n.Int())
		} else {
			e.uint(n.Uint())
		}
	}
	return true
}

func (e *encoder) record(wire []byte) {
	if wire == nil {
		e.records = append(e.records, 0)
	} else {
		e.records = append(binary.AppendUvarint(e.records, uint64(len(wire))+1), wire...)
	}
}

func (e *encoder) uint(n uint64) { e.buf = binary.AppendUvarint(e.buf, n) }

func (e *encoder) int(n int64) { e.buf = binary.AppendVarint(e.buf, n) }

func (e *encoder) text(s string) {
	e.uint(uint64(len(s)))
	e.buf = append(e.buf, s...)
}

// length tells a nil slice from an empty one.
func (e *encoder) length(n int, isNil bool) {
	if !isNil {
		n++
	}
	e.uint(uint64(n))
}

func (e *encoder) flags(flags ...bool) {
	var bits uint64
	for i, set := range flags {
		if set {
			bits |= 1 << i
		}
	}
	e.uint(bits)
}
