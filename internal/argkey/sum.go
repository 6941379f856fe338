package argkey

import (
	"database/sql/driver"
	"encoding/hex"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// Sum returns a hash of the values of args, whatever their Go types and
// spellings. Different values may have one Sum. It reports false if an argument
// is a time, a fraction, a list or anything else that has no one text.
//
// Processes of one fleet compare Sums, so the hash must not change.
func Sum(args []driver.NamedValue) (sum uint64, ok bool) {
	var positional hash
	for _, arg := range args {
		if entries, isMap := namedArgs(arg.Value); isMap {
			for name, value := range entries {
				h, ok := hashNamed(name, value)
				if !ok {
					return 0, false
				}
				sum += h // so that their order does not count
			}
			continue
		}
		switch {
		case IsOption(arg.Value):
		case arg.Name != "":
			h, ok := hashNamed(arg.Name, arg.Value)
			if !ok {
				return 0, false
			}
			sum += h
		case positional.addValue(arg.Value):
			positional.add(',')
		default:
			return 0, false
		}
	}
	return sum + uint64(positional), true
}

func hashNamed(name string, value any) (uint64, bool) {
	var h hash
	h.addString(name)
	ok := h.addValue(value)
	return uint64(h), ok
}

type hash uint64

func (h *hash) add(n uint64) {
	mixed := (uint64(*h) + n + 1) * 0x9e3779b97f4a7c15
	*h = hash(mixed ^ mixed>>29)
}

func (h *hash) addString(s string) {
	for i := range len(s) {
		h.add(uint64(s[i]))
	}
}

func (h *hash) addNumber(f float64) {
	if f == 0 {
		f = 0 // and not minus zero
	}
	h.add(math.Float64bits(f))
}

// addValue adds nothing for NULL.
func (h *hash) addValue(arg any) bool {
	v, ok := resolve(reflect.ValueOf(arg))
	switch {
	case !ok:
		return false
	case !v.IsValid(), v.Kind() == reflect.Slice && v.IsNil():
		return true
	case v.CanInt(): // the usual id needs no text
		h.addNumber(float64(v.Int()))
		return true
	}
	text, ok := textOf(v)
	return ok && h.addText(text)
}

// addText adds the value that the whole of text spells. It reports false if that
// could be a time, a fraction or a list.
func (h *hash) addText(text string) bool {
	if raw, ok := decodeBytea(text); ok {
		text = raw
	}
	trimmed := strings.TrimSpace(text)
	var room [64]byte // enough for any UUID or boolean
	start := room[:copy(room[:], trimmed)]
	if digits, n := cutUUID(start); n > 0 && n == len(trimmed) {
		var raw [uuidSize]byte
		_, _ = hex.Decode(raw[:], digits[:]) // cutUUID has checked them
		h.addString(string(raw[:]))          // which is also how some programs pass a UUID
		return true
	}
	if digit, ok := truthOf(start); ok {
		h.addNumber(float64(digit - '0'))
		return true
	}
	if f, ok := parseNumber(trimmed); ok {
		h.addNumber(f)
		return f == math.Trunc(f)
	}
	h.addString(text)
	return !startsWithDate(trimmed) && !mayBeList(text)
}

// parseNumber looks at text first, because a parser that fails allocates.
func parseNumber(text string) (float64, bool) {
	if text == "" || strings.TrimLeft(text, "0123456789.eE+-") != "" {
		return 0, false
	}
	f, err := strconv.ParseFloat(text, 64)
	return f, err == nil
}
