package argkey

import (
	"encoding/binary"
	"math"
	"strings"
	"time"
)

// A tag starts the encoding of each dynamically typed value. Processes of one
// fleet compare keys, so a tag must not be given another meaning.
const (
	tagNil byte = iota
	tagBool
	tagInt
	tagInt8
	tagInt16
	tagInt32
	tagInt64
	tagUint
	tagUint8
	tagUint16
	tagUint32
	tagUint64
	tagFloat32
	tagFloat64
	tagString
	tagBytes
	tagTime
	tagTyped     // a type's id, then the value's content
	tagValuer    // a type's id, then the result of Value
	tagNamedArgs // a type's id, then the sorted entries
)

// appendCommon encodes the types that need neither reflection nor allocation.
// For any other it returns dst and false.
func appendCommon(dst []byte, v any) ([]byte, bool) {
	switch v := v.(type) {
	case int:
		return binary.AppendVarint(append(dst, tagInt), int64(v)), true
	case int64:
		return binary.AppendVarint(append(dst, tagInt64), v), true
	case string:
		return appendString(append(dst, tagString), v), true
	}
	return appendOtherCommon(dst, v)
}

// appendOtherCommon is apart because its frame is three times as large.
func appendOtherCommon(dst []byte, v any) ([]byte, bool) {
	switch v := v.(type) {
	case nil:
		dst = append(dst, tagNil)
	case bool:
		dst = appendBool(append(dst, tagBool), v)
	case int8:
		dst = binary.AppendVarint(append(dst, tagInt8), int64(v))
	case int16:
		dst = binary.AppendVarint(append(dst, tagInt16), int64(v))
	case int32:
		dst = binary.AppendVarint(append(dst, tagInt32), int64(v))
	case uint:
		dst = binary.AppendUvarint(append(dst, tagUint), uint64(v))
	case uint8:
		dst = append(dst, tagUint8, v)
	case uint16:
		dst = binary.AppendUvarint(append(dst, tagUint16), uint64(v))
	case uint32:
		dst = binary.AppendUvarint(append(dst, tagUint32), uint64(v))
	case uint64:
		dst = binary.AppendUvarint(append(dst, tagUint64), v)
	case float32:
		dst = binary.BigEndian.AppendUint32(append(dst, tagFloat32), math.Float32bits(v))
	case float64:
		dst = appendFloat(append(dst, tagFloat64), v)
	case []byte:
		dst = append(appendLen(append(dst, tagBytes), len(v), v == nil), v...)
	case time.Time:
		dst = appendTime(append(dst, tagTime), v)
	default:
		return dst, false
	}
	return dst, true
}

func appendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func appendFloat(dst []byte, f float64) []byte {
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f))
}

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// appendLen keeps nil, which is sent as NULL, apart from empty.
func appendLen(dst []byte, n int, isNil bool) []byte {
	if isNil {
		return append(dst, 0)
	}
	return binary.AppendUvarint(dst, uint64(n)+1)
}

// appendTime includes the monotonic reading because SQLite drivers send
// t.String(), which prints it.
func appendTime(dst []byte, t time.Time) []byte {
	abbreviation, offset := t.Zone()
	dst = binary.AppendVarint(dst, t.Unix())
	dst = binary.AppendUvarint(dst, uint64(t.Nanosecond()))
	dst = binary.AppendVarint(dst, int64(offset))
	dst = appendString(dst, abbreviation)
	dst = appendString(dst, t.Location().String())

	monotonic := t != t.Round(0) //nolint:staticcheck // Equal ignores the very difference that is sought.
	dst = appendBool(dst, monotonic)
	if monotonic {
		dst = binary.AppendVarint(dst, int64(t.Sub(monotonicZero)))
	}
	return dst
}

// monotonicZero has a monotonic reading of zero, so subtracting it gives
// another time's reading. Only String shows one directly, and that allocates.
var monotonicZero = func() time.Time {
	now := time.Now()
	_, seconds, _ := strings.Cut(now.String(), " m=")
	reading, _ := time.ParseDuration(seconds + "s")
	return now.Add(-reading)
}()
