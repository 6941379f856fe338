// Package argkey encodes a query's arguments for its key, and copies them for
// the flight that sends them. It does the same for plain context values. It
// also gives the texts of arguments, by which tags and Forget name them.
//
// The arguments are raw: no converter has run, and a driver may treat each Go
// type its own way. So two lists get one encoding only if no driver could tell
// them apart, and whatever leaves a doubt is refused. Two things are taken on
// trust: an argument's methods depend on the argument alone, and the result of
// a driver.Valuer says all that a driver can learn from a value of its type.
package argkey

import (
	"database/sql/driver"
	"encoding/binary"
	"maps"
	"reflect"
	"slices"
)

// Append appends an unambiguous encoding of args (name, position, Go type and
// value) to dst. If an argument cannot be keyed and copied exactly, refused is
// the name of its Go type and enc is dst.
//
// Append changes neither args nor anything that they refer to.
func Append(dst []byte, args []driver.NamedValue) (enc []byte, refused string) {
	enc = binary.AppendUvarint(dst, uint64(len(args)))
	for i := range args {
		arg := &args[i]
		enc = appendString(enc, arg.Name)
		enc = binary.AppendVarint(enc, int64(arg.Ordinal))

		var ok bool
		enc, ok = appendCommon(enc, arg.Value)
		if ok {
			continue
		}
		enc, refused = appendUncommon(enc, arg.Value)
		if refused != "" {
			return dst, refused
		}
	}
	return enc, ""
}

// appendUncommon is apart from Append so that the usual arguments need little stack.
func appendUncommon(dst []byte, arg any) (enc []byte, refused string) {
	if entries, ok := namedArgs(arg); ok {
		return appendEntries(append(append(dst, tagNamedArgs), infoOf(reflect.TypeOf(arg)).id[:]...), entries)
	}
	if choosesFormats(arg) {
		return dst, reflect.TypeOf(arg).String()
	}
	return appendArg(dst, arg)
}

// appendEntries encodes each entry, in the order of their names.
func appendEntries(dst []byte, entries map[string]any) (enc []byte, refused string) {
	dst = appendLen(dst, len(entries), entries == nil)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		dst, refused = appendArg(appendString(dst, name), entries[name])
		if refused != "" {
			break
		}
	}
	return dst, refused
}

// appendArg encodes what the driver will take as one parameter.
func appendArg(dst []byte, arg any) (enc []byte, refused string) {
	var ok bool
	if valuer, is := arg.(driver.Valuer); is && infoOf(reflect.TypeOf(arg)).onlyValuer {
		enc, ok = appendValuer(dst, valuer)
	} else {
		enc, ok = appendAny(dst, arg)
	}
	if !ok {
		refused = reflect.TypeOf(arg).String()
	}
	return enc, refused
}
