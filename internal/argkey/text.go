package argkey

import (
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// Text returns the text of an argument, whatever its Go type: 7, a
// pointer to int64(7) and "7" all give "7". It reports false for NULL, and for
// what can be written in several ways, such as a time, a fraction or a list.
// The text may be the argument's own string.
func Text(arg any) (string, bool) {
	if text, ok := arg.(string); ok { // the usual case needs no reflection
		return text, true
	}
	v, ok := resolve(reflect.ValueOf(arg))
	if !ok || !v.IsValid() {
		return "", false
	}
	return textOf(v)
}

// textOf is Text for a value that resolve has returned, other than NULL.
func textOf(v reflect.Value) (string, bool) {
	switch {
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool()), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.CanFloat() && v.Float() == math.Trunc(v.Float()) && math.Abs(v.Float()) <= 1<<53:
		return strconv.FormatInt(int64(v.Float()), 10), true
	case isBytes(v) && v.Kind() == reflect.Slice:
		return string(v.Bytes()), !v.IsNil()
	case isBytes(v) && v.Len() == uuidSize:
		return formatUUID(addressable(v.Interface()).Bytes()), true
	}
	return "", false
}

func formatUUID(raw []byte) string {
	var digits [uuidDigits]byte
	hex.Encode(digits[:], raw)
	var room [uuidDigits + 4]byte
	return string(appendDashed(room[:0], &digits))
}

// resolve follows pointers, interfaces and Valuers to the value that v stands
// for, which is the zero Value for NULL. An IP address becomes its text.
func resolve(v reflect.Value) (_ reflect.Value, ok bool) {
	for range maxCopyDepth {
		switch {
		case !v.IsValid():
			return v, true
		case v.Kind() == reflect.Interface:
			v = v.Elem()
		case v.Type().NumMethod() > 0 && v.Type() != timeType && v.Type().Implements(valuerType):
			value, ok := valueOf(v.Interface().(driver.Valuer))
			return reflect.ValueOf(value), ok
		case v.Kind() == reflect.Pointer:
			v = v.Elem()
		case v.Type().PkgPath() == "net" || v.Type().PkgPath() == "net/netip":
			if v.IsZero() {
				return reflect.Value{}, true
			}
			address, ok := v.Interface().(fmt.Stringer)
			if !ok {
				return v, false
			}
			return reflect.ValueOf(address.String()), true
		default:
			return v, true
		}
	}
	return v, false
}

func isBytes(v reflect.Value) bool {
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.Array) && v.Type().Elem().Kind() == reflect.Uint8
}
