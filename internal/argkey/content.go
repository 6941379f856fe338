package argkey

import (
	"encoding/binary"
	"net/netip"
	"reflect"
	"time"
)

// maxDepth ends the walk of a cyclic value. Each pointer, element and field is
// one level, which leaves room for PostgreSQL's six array dimensions.
const maxDepth = 16

// appendAny encodes v by its type and content, and calls none of its methods.
func appendAny(dst []byte, v any) ([]byte, bool) {
	dst, content, ok := appendType(dst, v)
	if !content.IsValid() {
		return dst, ok
	}
	return appendContent(dst, content, 0)
}

// appendType encodes v's type and returns the content that is left to encode:
// none if the type is a common one, or is refused.
func appendType(dst []byte, v any) (enc []byte, content reflect.Value, ok bool) {
	dst, ok = appendCommon(dst, v)
	if ok {
		return dst, reflect.Value{}, true
	}
	info := infoOf(reflect.TypeOf(v))
	if !info.keyable {
		return dst, reflect.Value{}, false
	}
	return append(append(dst, tagTyped), info.id[:]...), addressable(v), true
}

// appendContent encodes an addressable value of a keyable type. It is one
// function because a slice that passes through mutual recursion escapes to the
// heap, and dst is on the caller's stack.
func appendContent(dst []byte, v reflect.Value, depth int) ([]byte, bool) {
	if depth > maxDepth {
		return dst, false
	}
	ok := true
	switch v.Kind() {
	case reflect.Interface:
		dst, v, ok = appendType(dst, v.Interface())
		if v.IsValid() {
			return appendContent(dst, v, depth)
		}
	case reflect.Pointer:
		dst = appendBool(dst, v.IsNil())
		if !v.IsNil() {
			return appendContent(dst, v.Elem(), depth+1)
		}
	case reflect.Slice:
		dst = appendLen(dst, v.Len(), v.IsNil())
		fallthrough
	case reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return append(dst, v.Bytes()...), true
		}
		for i := 0; ok && i < v.Len(); i++ {
			dst, ok = appendContent(dst, v.Index(i), depth+1)
		}
	case reflect.Struct:
		switch p := v.Addr().Interface().(type) {
		case *time.Time:
			return appendTime(dst, *p), true
		case *netip.Addr:
			return appendAddr(dst, *p), true
		}
		for i := 0; ok && i < v.NumField(); i++ {
			dst, ok = appendContent(dst, field(v, i), depth+1)
		}
	default:
		dst = appendBasic(dst, v)
	}
	return dst, ok
}

func appendAddr(dst []byte, addr netip.Addr) []byte {
	bytes := addr.As16()
	dst = append(append(dst, byte(addr.BitLen())), bytes[:]...)
	return appendString(dst, addr.Zone())
}

func appendBasic(dst []byte, v reflect.Value) []byte {
	switch {
	case v.CanInt():
		return binary.AppendVarint(dst, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(dst, v.Uint())
	case v.Kind() == reflect.Float32:
		// Float would widen it, which changes the bits of some NaNs.
		return binary.BigEndian.AppendUint32(dst, *(*uint32)(v.Addr().UnsafePointer()))
	case v.CanFloat():
		return appendFloat(dst, v.Float())
	case v.CanComplex():
		return appendFloat(appendFloat(dst, real(v.Complex())), imag(v.Complex()))
	case v.Kind() == reflect.Bool:
		return appendBool(dst, v.Bool())
	default:
		return appendString(dst, v.String())
	}
}

// addressable returns a shallow copy of v.
func addressable(v any) reflect.Value {
	c := reflect.New(reflect.TypeOf(v)).Elem()
	c.Set(reflect.ValueOf(v))
	return c
}

// field returns a field of an addressable struct, free of reflect's limits on
// unexported ones: that is where a decimal keeps its digits.
func field(v reflect.Value, i int) reflect.Value {
	f := v.Field(i)
	if f.CanSet() {
		return f
	}
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}
