package sqlrows

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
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

// A Borrow lends a real connection of this process to use, with its cache.
type Borrow func(ctx context.Context, use func(driver.Conn, *ConnCache)) error

// A pgxRows is what a result needs to fill the destinations that pgx fills since
// Go 1.27, such as a []int32 from an array. pgx decodes those from a column's
// OID, its wire format and the bytes that the server sent.
type pgxRows struct {
	oids    []uint32       // by column
	allText bool           // no column is binary, as in the simple protocol
	sent    sparse[string] // the server's bytes, where a cell's value does not tell them

	// A result from another process has no types until it borrows a connection.
	types  atomic.Pointer[pgxTypes]
	borrow Borrow
}

func (p *pgxRows) size() int64 {
	const typesSize = 320 // about the heap of a pgxTypes, whose contents belong to the connection
	return int64(unsafe.Sizeof(*p)) + arraySize(p.oids) + arraySize(p.sent) + typesSize
}

func (p *pgxRows) format(column int) int16 {
	if p.allText || !mayBeBinary(p.oids[column]) {
		return textFormat
	}
	return binaryFormat
}

// scan has pgx decode a cell into dest, from bytes that dest may keep or change.
func (p *pgxRows) scan(ctx context.Context, cell int, value driver.Value, dest any) error {
	if p.types.Load() == nil && p.borrow != nil {
		err := p.borrow(ctx, func(conn driver.Conn, cache *ConnCache) {
			p.types.CompareAndSwap(nil, cache.pgx.typesOf(conn, p.oids))
		})
		if err != nil {
			return err
		}
	}
	types := p.types.Load()
	if types == nil {
		return fmt.Errorf("sqlcollapse: cannot scan another process's result into %T with the types "+
			"of this one's connections; run this query under sqlcollapse.Bypass", dest)
	}
	wire := p.rebuild(cell, value)
	if text, ok := value.(string); ok && wire == nil {
		wire = []byte(text)
	} else if blob, ok := value.([]byte); ok && wire == nil {
		wire = append([]byte{}, blob...)
	}
	column := cell % len(p.oids)
	return types.scan(p.oids[column], p.format(column), wire, dest)
}

// rebuild returns the bytes that the server sent for a cell. It returns nil if
// the cell is NULL, or if its value is those very bytes.
func (p *pgxRows) rebuild(cell int, value driver.Value) []byte {
	column := cell % len(p.oids)
	switch oid, sent := p.oids[column], p.sent.at(cell); {
	case sent != "":
		return []byte(sent)
	case value == nil || !mayBeBinary(oid):
		return nil
	case p.allText:
		return textOf(value)
	case oid == byteaOID:
		return nil
	default:
		return binary.BigEndian.AppendUint64(nil, bitsOf(oid, value))[8-binaryWidths[oid]:]
	}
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
