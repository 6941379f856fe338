package argkey

import (
	"bytes"
	"database/sql/driver"
	"reflect"
	"slices"
	"strings"
	"time"
)

// maxCopyDepth ends the copy of a cyclic value. It is well above maxDepth, so
// that all that can be encoded can be copied.
const maxCopyDepth = 4 * maxDepth

// Copy returns arguments of the same Go types and content that share no memory
// with args, which [Append] must have accepted. Strings are copied too, because
// some web frameworks reuse their bytes once a request ends.
func Copy(args []driver.NamedValue) []driver.NamedValue {
	args = slices.Clone(args)
	for i := range args {
		args[i].Name = strings.Clone(args[i].Name)
		args[i].Value, _ = copyAny(args[i].Value, 0)
	}
	return args
}

func copyAny(v any, depth int) (any, bool) {
	switch b := v.(type) {
	case nil:
		return nil, true
	case string:
		return strings.Clone(b), true
	case []byte:
		return bytes.Clone(b), true
	case time.Time:
		if !hasOwnZone(b) {
			return v, true
		}
	}
	if isNumeric(reflect.TypeOf(v)) {
		return v, true
	}
	c := addressable(v)
	ok := detach(c, depth, false)
	return c.Interface(), ok
}

// detach replaces all that an addressable value refers to with copies. It
// reports false if it meets something that a copy cannot replace.
//
// hidden says that v is an unexported field, or an element of one. A pointer,
// map or interface there may lead to state that other goroutines change.
func detach(v reflect.Value, depth int, hidden bool) bool {
	depth++
	if depth > maxCopyDepth {
		return false
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(strings.Clone(v.String()))
	case reflect.Slice:
		if elem := v.Type().Elem(); elem.Kind() == reflect.Struct && infoOf(elem).locks {
			return false
		}
		if !v.IsNil() {
			c := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
			reflect.Copy(c, v)
			v.Set(c)
		}
		fallthrough
	case reflect.Array:
		for i := 0; i < v.Len() && !isNumeric(v.Type().Elem()); i++ {
			if !detach(v.Index(i), depth, hidden) {
				return false
			}
		}
	case reflect.Struct:
		return detachFields(v, depth)
	case reflect.Pointer, reflect.Map, reflect.Interface:
		return v.IsNil() || !hidden && detachReferent(v, depth)
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return v.IsNil()
	}
	return true
}

func detachFields(v reflect.Value, depth int) bool {
	t := v.Type()
	if p, ok := reflect.TypeAssert[*time.Time](v.Addr()); ok && hasOwnZone(*p) {
		name, offset := p.Zone()
		*p = p.In(time.FixedZone(strings.Clone(name), offset))
	}
	for i := 0; i < v.NumField() && !isImmutable(t); i++ {
		if !detach(field(v, i), depth, !v.Field(i).CanSet() && !isCoefficient(t, v.Field(i).Type())) {
			return false
		}
	}
	return true
}

// detachReferent is detach for a pointer, map or interface that is not nil.
func detachReferent(v reflect.Value, depth int) bool {
	if v.Kind() == reflect.Interface {
		c, ok := copyAny(v.Interface(), depth)
		if ok {
			v.Set(reflect.ValueOf(c))
		}
		return ok
	}
	// Even reading a lock, or what it guards, would be a race.
	if infoOf(v.Type().Elem()).locks {
		return false
	}
	elem := reflect.New(v.Type().Elem()).Elem()
	if v.Kind() == reflect.Pointer {
		elem.Set(v.Elem())
		v.Set(elem.Addr())
		return detach(elem, depth, false)
	}
	c := reflect.MakeMapWithSize(v.Type(), v.Len())
	key := reflect.New(v.Type().Key()).Elem()
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		elem.SetIterValue(entry)
		if !detach(key, depth, false) || !detach(elem, depth, false) {
			return false
		}
		c.SetMapIndex(key, elem)
	}
	v.Set(c)
	return true
}

// hasOwnZone reports whether t's zone is a fixed one whose name is a string that
// the caller gave.
func hasOwnZone(t time.Time) bool {
	loc := t.Location()
	if loc == time.UTC || loc == time.Local {
		return false
	}
	name, _ := t.Zone()
	start, end := t.ZoneBounds()
	return name != "" && name == loc.String() && start.IsZero() && end.IsZero()
}

// isNumeric reports whether t is a boolean or number type.
func isNumeric(t reflect.Type) bool { return t.Kind() <= reflect.Complex128 }
