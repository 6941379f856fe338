package argkey

import (
	"crypto/sha256"
	"database/sql/driver"
	"encoding/binary"
	"math/big"
	"net/netip"
	"reflect"
	"sync"
	"time"
)

var (
	valuerType = reflect.TypeFor[driver.Valuer]()
	timeType   = reflect.TypeFor[time.Time]()
	bigIntType = reflect.TypeFor[*big.Int]()

	addrType     = reflect.TypeFor[netip.Addr]()
	addrPortType = reflect.TypeFor[netip.AddrPort]()
	prefixType   = reflect.TypeFor[netip.Prefix]()
)

// typeInfo is what follows from a type alone.
type typeInfo struct {
	id         [16]byte // the same in every process built from the same source
	keyable    bool     // its content can be encoded and copied
	onlyValuer bool     // drivers have no way to encode it but its Value method
	plain      bool     // a value of it refers to nothing that can change
	locks      bool     // a value of it holds a lock or an atomic variable
	namesake   bool     // a type that was met earlier has the same id
}

// The program's types bound these maps.
var (
	infos  sync.Map // from a reflect.Type to its *typeInfo
	owners sync.Map // from an id to the first reflect.Type that had it
)

func infoOf(t reflect.Type) *typeInfo {
	if info, ok := infos.Load(t); ok {
		return info.(*typeInfo)
	}
	sum := sha256.Sum256(describe(nil, t, map[reflect.Type]int{}))
	info := &typeInfo{id: [16]byte(sum[:]), plain: isPlain(t), locks: locks(t)}
	owner, _ := owners.LoadOrStore(info.id, t)
	info.namesake = owner != t
	if !rewritesQuery(t) {
		info.keyable = keyable(t, false, map[visit]bool{})
		info.onlyValuer = t.Implements(valuerType) && !hasDriverMethod(t)
	}
	infos.Store(t, info)
	return info
}

// describe spells out t's structure as well as its name, because types declared
// in two functions of one package can have the same name. Those can get methods
// only by embedding, which the structure shows.
func describe(dst []byte, t reflect.Type, seen map[reflect.Type]int) []byte {
	dst = binary.AppendUvarint(dst, uint64(seen[t]))
	if seen[t] != 0 {
		return dst
	}
	seen[t] = len(seen) + 1

	dst = appendString(appendString(dst, t.PkgPath()), t.String())
	dst = append(dst, byte(t.Kind()))
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		dst = describe(dst, t.Elem(), seen)
	case reflect.Array:
		dst = describe(binary.AppendUvarint(dst, uint64(t.Len())), t.Elem(), seen)
	case reflect.Map:
		dst = describe(describe(dst, t.Key(), seen), t.Elem(), seen)
	case reflect.Struct:
		// These types' fields are not part of the program's source.
		if isImmutable(t) {
			break
		}
		dst = binary.AppendUvarint(dst, uint64(t.NumField()))
		for i := range t.NumField() {
			f := t.Field(i)
			dst = appendString(appendString(dst, f.Name), string(f.Tag))
			dst = describe(appendBool(dst, f.Anonymous), f.Type, seen)
		}
	}
	return dst
}

// isImmutable reports whether t is one of the structs that hold a pointer and
// yet are copied by assignment.
func isImmutable(t reflect.Type) bool {
	return t == timeType || t == addrType || t == addrPortType || t == prefixType
}

type visit struct {
	t        reflect.Type
	inStruct bool
}

// keyable reports whether a deep copy of a t is sure to mean what the original
// does. What an interface holds is judged when it is met.
//
// Only a struct that encodes itself is let in, and it must be plain data. A
// pointer in it may lead to state that other goroutines change, or count by its
// address, as the one that marks a negative number in cockroachdb/apd does.
func keyable(t reflect.Type, inStruct bool, seen map[visit]bool) bool {
	if seen[visit{t, inStruct}] {
		return true
	}
	seen[visit{t, inStruct}] = true

	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Map, reflect.UnsafePointer:
		return false
	case reflect.Interface:
		return !inStruct
	case reflect.Pointer:
		elem := t.Elem()
		return !inStruct && keyable(elem, elem.Kind() == reflect.Struct && encodesItself(t), seen)
	case reflect.Slice, reflect.Array:
		return keyable(t.Elem(), inStruct, seen)
	case reflect.Struct:
		return isImmutable(t) || (inStruct || encodesItself(t)) && keyableFields(t, seen)
	default:
		return true
	}
}

func keyableFields(t reflect.Type, seen map[visit]bool) bool {
	for i := range t.NumField() {
		if f := t.Field(i).Type; !isCoefficient(t, f) && !keyable(f, true, seen) {
			return false
		}
	}
	return !locks(t)
}

// isCoefficient reports whether a field of type f holds the digits of a decimal
// of type t.
func isCoefficient(t, f reflect.Type) bool {
	return f == bigIntType && reflect.PointerTo(t).Implements(valuerType)
}

func locks(t reflect.Type) bool {
	if t.Kind() == reflect.Array {
		return locks(t.Elem())
	}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if locks(t.Field(i).Type) {
			return true
		}
	}
	return t.PkgPath() == "sync" || t.PkgPath() == "sync/atomic"
}
