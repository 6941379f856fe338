package argkey

import (
	"database/sql/driver"
	"reflect"
	"time"
)

// AnyText reports whether match is true for some string or byte slice in arg, however deep: in a list, a struct, a
// map of named arguments or the result of a driver.Valuer. For a value that is nested without end it reports true.
func AnyText(arg any, match func(string) bool) bool {
	switch arg := arg.(type) {
	case nil, int, int32, int64, bool, float64, time.Time:
		return false
	case string:
		return match(arg)
	}
	return anyText(reflect.ValueOf(arg), match, 0)
}

func anyText(v reflect.Value, match func(string) bool, depth int) bool {
	if !v.IsValid() || v.Type() == timeType {
		return false
	}
	if depth > maxCopyDepth {
		return true
	}
	inPart := func(part reflect.Value) bool { return anyText(part, match, depth+1) }
	if v.Kind() != reflect.Interface && v.CanInterface() && v.Type().Implements(valuerType) {
		if value, ok := valueOf(v.Interface().(driver.Valuer)); ok {
			return inPart(reflect.ValueOf(value))
		}
	}
	switch v.Kind() {
	case reflect.String:
		return match(v.String())
	case reflect.Pointer, reflect.Interface:
		return inPart(v.Elem())
	case reflect.Struct:
		return anyOf(v.NumField(), v.Field, inPart)
	case reflect.Map:
		for _, value := range v.Seq2() {
			if inPart(value) {
				return true
			}
		}
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return v.Kind() == reflect.Slice && match(string(v.Bytes()))
		}
		return anyOf(v.Len(), v.Index, inPart)
	}
	return false
}

func anyOf(n int, part func(int) reflect.Value, found func(reflect.Value) bool) bool {
	for i := range n {
		if found(part(i)) {
			return true
		}
	}
	return false
}
