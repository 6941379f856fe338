package argkey

import "reflect"

// AppendPlain appends an unambiguous encoding of v's Go type and content, which
// is the same in every process built from the same source. It calls none of v's
// methods.
//
// It returns dst and false unless v is nil or data that cannot change behind an
// interface: a boolean, number, string, time.Time or netip address, or an array
// or struct of these.
func AppendPlain(dst []byte, v any) ([]byte, bool) {
	if _, mutable := v.([]byte); mutable {
		return dst, false
	}
	enc, ok := appendCommon(dst, v)
	if ok {
		return enc, true
	}
	info := infoOf(reflect.TypeOf(v))
	if !info.plain || info.namesake {
		return dst, false
	}
	content := reflect.ValueOf(v)
	if kind := content.Kind(); kind == reflect.Float32 || kind == reflect.Array || kind == reflect.Struct {
		content = addressable(v)
	}
	if enc, ok = appendContent(append(append(dst, tagTyped), info.id[:]...), content, 0); !ok {
		return dst, false
	}
	return enc, true
}

// CopyPlain returns a value that [AppendPlain] has accepted, with copies of the
// strings in it.
func CopyPlain(v any) any {
	v, _ = copyAny(v, 0)
	return v
}

func isPlain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isPlain(t.Elem())
	case reflect.Struct:
		for i := 0; i < t.NumField() && !isImmutable(t); i++ {
			if !isPlain(t.Field(i).Type) {
				return false
			}
		}
		return true
	}
	return isNumeric(t) || t.Kind() == reflect.String
}
