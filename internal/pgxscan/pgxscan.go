// Package pgxscan lets stored rows fill the Scan destinations that pgx's driver fills itself since Go 1.27, such as a
// []int32 from an array. pgx decodes those from a column's OID, its wire format and the bytes that the server sent.
//
// The package calls exported methods of pgx and reads its exported fields. It does so by reflection, because importing
// pgx would add megabytes to programs that use another driver.
package pgxscan

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"
)

// These are PostgreSQL's codes for the two wire formats.
const textFormat, binaryFormat = 0, 1

// These are the OIDs of the built-in types that need a name here.
const byteaOID, float4OID, dateOID, timestampOID = 17, 700, 1082, 1114

// binaryWidths holds, by OID, the width of each type but bytea for which pgx
// asks for the binary format. Every other type is sent as text.
var binaryWidths = [...]int8{
	16: 1, 21: 2, 23: 4, 20: 8, // bool, int2, int4, int8
	26: 4, 28: 4, 29: 4, // oid, xid, cid
	float4OID: 4, 701: 8, // float8
	dateOID: 4, timestampOID: 8, 1184: 8, // timestamptz
}

func mayBeBinary(oid uint32) bool {
	return oid == byteaOID || oid < uint32(len(binaryWidths)) && binaryWidths[oid] > 0
}

// A Borrow lends a connection of this process to use, with its types. It does not call use if that is not pgx's.
type Borrow func(ctx context.Context, use func(driver.Conn, *ConnTypes)) error

// Rows is what pgx needs to know about one stored result, besides its values. Cells are numbered row after row. Once it
// is filled, it is safe for concurrent use.
type Rows struct {
	oids    []uint32 // by column
	allText bool     // no column is binary, as in the simple protocol

	// By cell, the server's bytes, where a cell's value does not tell them. It is no longer than it needs to be.
	wire      []string
	wireBytes int

	// A result from another process has no types until it borrows a connection.
	types  atomic.Pointer[resultTypes]
	borrow Borrow
}

// NewRemote returns the Rows of another process's result, for AddColumn and SetWire to fill. borrow may be nil.
func NewRemote(borrow Borrow) *Rows { return &Rows{borrow: borrow} }

// AddColumn is the inverse of Column.
func (r *Rows) AddColumn(oid uint32, format int16) {
	r.oids = append(r.oids, oid)
	if format == textFormat && mayBeBinary(oid) {
		r.allText = true
	}
}

// Column returns a column's OID and wire format.
func (r *Rows) Column(i int) (oid uint32, format int16) {
	oid = r.oids[i]
	if r.allText || !mayBeBinary(oid) {
		return oid, textFormat
	}
	return oid, binaryFormat
}

func (r *Rows) columnOf(cell int) int { return cell % len(r.oids) }

// SetWire records the bytes that the server sent for a cell. It must be called in the order of the cells.
func (r *Rows) SetWire(cell int, wire string) {
	r.wire = append(r.wire, make([]string, cell-len(r.wire))...)
	r.wire = append(r.wire, wire)
	r.wireBytes += (len(wire) + 7) &^ 7 // as the allocator rounds up
}

// Wire returns the bytes that the server sent for a cell. It returns nil if
// the cell is NULL, or if its value is those very bytes.
func (r *Rows) Wire(cell int, value driver.Value) []byte {
	oid := r.oids[r.columnOf(cell)]
	switch {
	case cell < len(r.wire) && r.wire[cell] != "":
		return []byte(r.wire[cell])
	case value == nil || !mayBeBinary(oid):
		return nil
	case r.allText:
		return textOf(value)
	case oid == byteaOID:
		return nil
	default:
		return binary.BigEndian.AppendUint64(nil, bitsOf(oid, value))[8-binaryWidths[oid]:]
	}
}

// Size estimates the bytes of heap that r keeps alive.
func (r *Rows) Size() int64 {
	const typesSize = 320 // about the heap of a resultTypes, whose contents belong to the connection
	arrays := cap(r.oids)*int(unsafe.Sizeof(r.oids[0])) + cap(r.wire)*int(unsafe.Sizeof(r.wire[0]))
	return int64(unsafe.Sizeof(*r)) + int64(arrays+r.wireBytes) + typesSize
}

// Scan does with a cell what pgx's driver would. It reports false if that leaves dest to the conversions of
// database/sql.
func (r *Rows) Scan(ctx context.Context, cell int, value driver.Value, dest any) (handled bool, err error) {
	// The texts of these two errors are pgx's, and also those of database/sql.
	if dest == nil {
		return true, errors.New("destination not a pointer")
	}
	if v := reflect.ValueOf(dest); v.Kind() == reflect.Pointer && v.IsNil() {
		return true, errors.New("destination pointer is nil")
	}
	if plainDest(dest) {
		return false, nil
	}
	return true, r.decode(ctx, cell, value, dest)
}

// decode has pgx decode a cell into dest, from bytes that dest may keep or change.
func (r *Rows) decode(ctx context.Context, cell int, value driver.Value, dest any) error {
	if r.types.Load() == nil && r.borrow != nil {
		err := r.borrow(ctx, func(conn driver.Conn, m *ConnTypes) {
			r.types.CompareAndSwap(nil, m.typesOf(conn, r.oids))
		})
		if err != nil {
			return err
		}
	}
	types := r.types.Load()
	if types == nil {
		return fmt.Errorf("sqlcollapse: cannot scan another process's result into %T with the types "+
			"of this one's connections; run this query under sqlcollapse.Bypass", dest)
	}
	wire := r.Wire(cell, value)
	if wire == nil {
		switch v := value.(type) {
		case string:
			wire = []byte(v)
		case []byte:
			wire = append([]byte{}, v...)
		}
	}
	oid, format := r.Column(r.columnOf(cell))
	return types.scan(oid, format, wire, dest)
}

// textOf returns PostgreSQL's text for the values that have only one.
func textOf(value driver.Value) []byte {
	switch v := value.(type) {
	case bool:
		return []byte(strconv.FormatBool(v)[:1])
	case int64:
		return strconv.AppendInt(nil, v, 10)
	case []byte:
		return hex.AppendEncode([]byte(`\x`), v)
	}
	return nil
}

// bitsOf returns a number that ends in the binary format of value.
func bitsOf(oid uint32, value driver.Value) uint64 {
	switch v := value.(type) {
	case bool:
		if v {
			return 1
		}
	case int64:
		return uint64(v)
	case float64:
		if oid == float4OID {
			return uint64(math.Float32bits(float32(v)))
		}
		return math.Float64bits(v)
	case time.Time:
		const year2000 = 946_684_800 // from which PostgreSQL counts
		seconds := v.Unix() - year2000
		if oid == dateOID {
			return uint64(seconds / (24 * 60 * 60))
		}
		if _, offset := v.Zone(); oid == timestampOID {
			seconds += int64(offset) // a timestamp is the time on the wall
		}
		return uint64(seconds*1e6 + int64(v.Nanosecond()/1e3))
	case string: // an infinite date or time, which is the lowest or the highest number
		lowest := uint64(1) << (8*binaryWidths[oid] - 1)
		if v == "-infinity" {
			return lowest
		}
		return lowest - 1
	}
	return 0
}
