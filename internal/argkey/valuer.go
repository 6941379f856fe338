package argkey

import (
	"database/sql/driver"
	"reflect"
)

// appendValuer encodes a Valuer's type and its result. The driver will get a
// copy and call Value itself, so the copy has to give that same result.
func appendValuer(dst []byte, valuer driver.Valuer) ([]byte, bool) {
	info := infoOf(reflect.TypeOf(valuer))
	var fromCopy driver.Value
	if !info.plain {
		// A Value that changes its receiver must not do so to the caller's
		// argument, so the copy is asked first.
		c, ok := copyAny(valuer, 0)
		if !ok {
			return dst, false
		}
		if fromCopy, ok = valueOf(c.(driver.Valuer)); !ok || !reflect.DeepEqual(c, valuer) {
			return dst, false
		}
	}
	value, ok := valueOf(valuer)
	if !ok || !info.plain && !reflect.DeepEqual(value, fromCopy) {
		return dst, false
	}
	return appendCommon(append(append(dst, tagValuer), info.id[:]...), value)
}

// valueOf reports false if Value fails, or gives what only some drivers take.
// As in database/sql, a nil pointer is NULL if Value belongs to the type that
// it points to.
func valueOf(valuer driver.Valuer) (driver.Value, bool) {
	v := reflect.ValueOf(valuer)
	if v.Kind() == reflect.Pointer && v.IsNil() && v.Type().Elem().Implements(valuerType) {
		return nil, true
	}
	value, err := valuer.Value()
	return value, err == nil && driver.IsValue(value)
}
