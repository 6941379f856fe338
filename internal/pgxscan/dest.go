package pgxscan

import (
	"database/sql"
	"reflect"
	"sync"
	"time"
)

// plainTypes maps a destination's type to plainDest's answer. The program's
// types bound its size.
var plainTypes sync.Map

// plainDest reports whether pgx leaves dest, which is not nil, to the conversions
// of database/sql. It decodes into every other destination with its type map.
func plainDest(dest any) bool {
	switch dest.(type) {
	case *string, *int64, *int, *int32, *float64, *bool, *[]byte, *time.Time, *any, sql.Scanner:
		return true
	}
	t := reflect.TypeOf(dest)
	verdict, ok := plainTypes.Load(t)
	if !ok {
		verdict = plainType(t)
		plainTypes.Store(t, verdict)
	}
	return verdict.(bool)
}

func plainType(t reflect.Type) bool {
	// A pointer type can point to itself.
	seen := map[reflect.Type]bool{}
	for ; !seen[t]; t = t.Elem() {
		seen[t] = true
		kind := t.Kind()
		switch {
		case t.Implements(reflect.TypeFor[sql.Scanner]()):
			return true
		case decodesItself(t):
			return false
		case kind == reflect.Slice:
			return t.Elem().Kind() == reflect.Uint8
		case kind == reflect.Struct:
			return t.ConvertibleTo(reflect.TypeFor[time.Time]())
		case kind != reflect.Pointer:
			return kind == reflect.String || kind == reflect.Interface ||
				reflect.Bool <= kind && kind <= reflect.Float64 && kind != reflect.Uintptr
		}
	}
	return false
}

// decodesItself reports whether t is a pgtype.BytesScanner or ArraySetter.
func decodesItself(t reflect.Type) bool {
	if t.Implements(reflect.TypeFor[interface{ ScanBytes([]byte) error }]()) {
		return true
	}
	m, ok := t.MethodByName("SetDimensions")
	if !ok || m.Type.NumIn() != 2 || m.Type.In(1).Kind() != reflect.Slice || m.Type.In(1).Elem().PkgPath() != pgtypePath {
		return false
	}
	return t.Implements(reflect.TypeFor[interface {
		ScanIndex(int) any
		ScanIndexType() any
	}]())
}
