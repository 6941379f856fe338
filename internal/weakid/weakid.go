// Package weakid recognises a value again without keeping it, or anything that it points to, in memory.
package weakid

import (
	"hash/maphash"
	"reflect"
	"runtime"
	"strings"
	"weak"
)

// An ID stands for a value. Two IDs are equal if their values were, even after those have been collected.
type ID struct {
	sum uint64 // of the value, so that no string in it is held

	// The sum cannot tell types apart, or a new object from a collected one at the same address. So parts has the
	// type of each part and a weak pointer for each pointer, as nested pairs because a slice cannot be compared.
	parts any
}

var seed = maphash.MakeSeed()

// Of returns the ID of v, which must not be nil. It reports false if v cannot be compared.
func Of(v any) (ID, bool) {
	value := reflect.ValueOf(v)
	if !value.Comparable() {
		return ID{}, false
	}
	id := ID{sum: maphash.Comparable(seed, v)}
	eachPart(value, func(part reflect.Value) {
		id.parts = [2]any{id.parts, part.Type()}
		if p := target(part); p != nil {
			id.parts = [2]any{id.parts, weak.Make(p)}
		}
	})
	return id, true
}

// AfterCollected calls f once for each object that v points to, some time after that has been collected. From then on
// no value has v's ID. f must not refer to v.
func AfterCollected(v any, f func()) {
	eachPart(reflect.ValueOf(v), func(part reflect.Value) {
		if p := target(part); p != nil {
			runtime.AddCleanup(p, func(f func()) { f() }, f)
		}
	})
}

// eachPart visits v and all that == compares in it. It follows no pointer.
func eachPart(v reflect.Value, visit func(reflect.Value)) {
	visit(v)
	switch v.Kind() {
	case reflect.Interface:
		if !v.IsNil() {
			eachPart(v.Elem(), visit)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			eachPart(v.Field(i), visit)
		}
	case reflect.Array:
		for i := range v.Len() {
			eachPart(v.Index(i), visit)
		}
	}
}

// target returns the Go object that a pointer or a channel refers to, or nil.
func target(v reflect.Value) *byte {
	isGoPointer := v.Kind() == reflect.Pointer && !strings.HasPrefix(v.Type().Elem().Name(), "_Ctype_") // weak.Make crashes on C's memory
	if isGoPointer || v.Kind() == reflect.Chan {
		return (*byte)(v.UnsafePointer())
	}
	return nil
}
