package argkey

import (
	"bytes"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"math"
	"reflect"
	"strconv"
	"time"
)

// AppendLoose appends eight bytes that are equal for lists that name the same
// values, whatever their Go types, and the same in every process. Lists that
// name different values may collide. It returns dst and false if it cannot tell
// what an argument names.
//
// It calls the Value methods of the arguments themselves.
func AppendLoose(dst []byte, args []driver.NamedValue) (enc []byte, ok bool) {
	var positional, named digest // named is a sum, so that order does not count
	ok = true
	addNamed := func(name string, v any) {
		var d digest
		addBytes(&d, name)
		ok = ok && d.value(reflect.ValueOf(v), 0)
		named += d
	}
	for _, arg := range args {
		entries, isMap := namedArgs(arg.Value)
		switch {
		case isMap:
			for name, v := range entries {
				addNamed(name, v)
			}
		case IsOption(arg.Value):
		case arg.Name != "":
			addNamed(arg.Name, arg.Value)
		default:
			ok = ok && positional.value(reflect.ValueOf(arg.Value), 0)
			positional.add(',')
		}
	}
	if !ok {
		return dst, false
	}
	return binary.BigEndian.AppendUint64(dst, uint64(positional+named)), true
}

// A digest is a hash of what values name. A list adds only its elements, and
// NULL and the empty text add nothing.
type digest uint64

func (d *digest) add(n uint64) {
	h := (uint64(*d) + n + 1) * 0x9e3779b97f4a7c15
	*d = digest(h ^ h>>29)
}

func addBytes[T string | []byte](d *digest, s T) {
	for i := range len(s) {
		d.add(uint64(s[i]))
	}
}

func (d *digest) value(v reflect.Value, depth int) bool {
	v, ok := resolve(v)
	var room [64]byte
	switch {
	case !ok || depth > maxDepth:
		return false
	case !v.IsValid():
	case v.CanInt():
		d.number(float64(v.Int()))
	case v.CanUint():
		d.number(float64(v.Uint()))
	case v.CanFloat():
		d.number(v.Float())
	case v.Kind() == reflect.Bool:
		d.text(strconv.AppendBool(room[:0], v.Bool()))
	case v.Kind() == reflect.String:
		d.text([]byte(v.String()))
	case v.Type() == timeType:
		t, _ := reflect.TypeAssert[time.Time](v)
		d.add(uint64(t.UnixMicro()))
	case isBytes(v) && v.Kind() == reflect.Slice:
		d.text(v.Bytes())
	case isBytes(v):
		b := room[:0]
		for i := range v.Len() {
			b = append(b, byte(v.Index(i).Uint()))
		}
		d.text(b)
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		for i := 0; ok && i < v.Len(); i++ {
			ok = d.value(v.Index(i), depth+1)
		}
	default:
		return false
	}
	return ok
}

// number keeps only as much of a fraction as a float32 does.
func (d *digest) number(f float64) {
	if f != math.Trunc(f) {
		f = float64(float32(f))
	}
	switch {
	case f == 0:
		d.add(0)
	case math.IsNaN(f):
		addBytes(d, "NaN")
	default:
		d.add(math.Float64bits(f))
	}
}

// text adds what s spells, if it is the text of some other kind of value.
func (d *digest) text(s []byte) {
	var room [16]byte
	for raw, ok := unhex(room[:0], s); ok; raw, ok = unhex(nil, s) {
		s = raw
	}
	switch string(s) {
	case "", "NULL":
		return
	case "t", "true":
		d.number(1)
		return
	case "f", "false":
		d.number(0)
		return
	}
	if f, ok := parseNumber(s); ok {
		d.number(f)
	} else if t, ok := parseTime(s); ok {
		d.add(uint64(t.UnixMicro()))
	} else if s[0] == '{' && s[len(s)-1] == '}' {
		d.array(s)
	} else {
		addBytes(d, s)
	}
}

// array adds the elements of a PostgreSQL array, as pq.Array writes it.
func (d *digest) array(s []byte) {
	var element []byte
	quoted := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s):
			i++
			element = append(element, s[i])
		case c == '"':
			quoted = !quoted
		case quoted:
			element = append(element, c)
		case c == ',' || c == '}':
			d.text(element)
			element = element[:0]
		case c != '{' && (c != ' ' || len(element) > 0):
			element = append(element, c)
		}
	}
}

// unhex appends the bytes that the text of a UUID or of a bytea stands for.
func unhex(dst, s []byte) ([]byte, bool) {
	var digits [32]byte
	switch s = bytes.TrimPrefix(s, []byte("urn:uuid:")); {
	case len(s) == 36 && s[8] == '-' && s[13] == '-' && s[18] == '-' && s[23] == '-':
		s = append(append(append(append(append(digits[:0], s[:8]...), s[9:13]...), s[14:18]...), s[19:23]...), s[24:]...)
	case bytes.HasPrefix(s, []byte(`\x`)):
		s = s[2:]
	case len(s) != 32:
		return nil, false
	}
	dst, err := hex.AppendDecode(dst, s)
	return dst, err == nil
}

// parseNumber looks at s first, because a parser that fails allocates.
func parseNumber(s []byte) (float64, bool) {
	if len(bytes.TrimLeft(s, "0123456789.eE+-")) > 0 {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(s), 64)
	return f, err == nil
}

var timeLayouts = []string{
	time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05Z07:00:00", time.DateTime, time.DateOnly,
}

func parseTime(s []byte) (time.Time, bool) {
	if len(s) >= 10 && len(s) < 48 && s[4] == '-' && s[7] == '-' {
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, string(s)); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}
