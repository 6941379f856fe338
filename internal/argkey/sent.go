package argkey

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Sent is a value as every driver hands it to PostgreSQL. Unlike a [Spelling], which may be one guess among several, it
// can be relied on.
type Sent struct {
	Form Form
	Text string
}

// A Form is the kind of Go value that a Sent comes from. Drivers agree only on what a parameter of its own kind gets.
type Form uint8

const (
	FormNull Form = iota
	FormString
	FormInteger
	FormBool
	FormUUID // 16 bytes
)

// SentValue returns what an argument gives a parameter that is no array. It reports false if drivers may differ.
func SentValue(arg any) (Sent, bool) {
	switch arg := arg.(type) { // the usual cases need no reflection
	case string:
		return Sent{FormString, arg}, true
	case int64:
		return Sent{FormInteger, strconv.FormatInt(arg, 10)}, true
	case int:
		return Sent{FormInteger, strconv.Itoa(arg)}, true
	}
	v, ok := resolveExactly(reflect.ValueOf(arg))
	if !ok {
		return Sent{}, false
	}
	return sentOf(v)
}

// SentList is SentValue for the elements of an array, given as a Go list or as PostgreSQL's literal. It reports false
// for more than limit of them.
func SentList(arg any, limit int) ([]Sent, bool) {
	v, ok := resolveExactly(reflect.ValueOf(arg))
	switch {
	case !ok:
		return nil, false
	case !v.IsValid():
		return nil, true
	case v.Kind() == reflect.String:
		return ArrayElements(v.String(), limit)
	case v.Kind() != reflect.Slice && v.Kind() != reflect.Array, isBytes(v), v.Len() > limit:
		return nil, false
	}
	list := make([]Sent, v.Len())
	for i := range list {
		element, ok := resolveExactly(v.Index(i))
		if !ok {
			return nil, false
		}
		list[i], ok = sentOf(element)
		if !ok {
			return nil, false
		}
	}
	return list, true
}

// ArrayElements is SentList for a literal such as {7,"a b",NULL}.
func ArrayElements(literal string, limit int) ([]Sent, bool) {
	if !isPlainArray(literal) {
		return nil, false
	}
	elements := parsePostgresArray(literal, limit+1)
	list := make([]Sent, len(elements))
	for i, element := range elements {
		if text, isText := element.(string); isText {
			list[i] = Sent{FormString, text}
		}
	}
	return list, len(list) <= limit
}

// isPlainArray reports whether parsePostgresArray reads a literal just as the server does. That leaves out escapes outside
// quotes, white space that only Unicode knows, and times, which it takes for NULL.
func isPlainArray(literal string) bool {
	if !strings.HasPrefix(literal, "{") || !strings.HasSuffix(literal, "}") {
		return false
	}
	inQuotes := false
	for i := 0; i < len(literal); i++ {
		switch c := literal[i]; {
		case c == ':' && strings.Contains(literal, "-"):
			return false
		case c == '\\' && inQuotes:
			i++
		case c == '"' && !inQuotes && !strings.Contains("{, ", literal[i-1:i]):
			return false
		case c == '"':
			inQuotes = !inQuotes
		case !inQuotes && (c == '\\' || c < ' '):
			return false
		}
	}
	return !inQuotes && !strings.ContainsFunc(literal, isWideSpace)
}

func isWideSpace(r rune) bool { return r > 0x7F && strings.TrimSpace(string(r)) == "" }

// resolveExactly is resolve for a value that has no method by which a driver could make something else of it.
func resolveExactly(v reflect.Value) (_ reflect.Value, ok bool) {
	for range maxCopyDepth {
		if !v.IsValid() {
			return v, true
		}
		if v.Kind() != reflect.Interface && v.Type().NumMethod() > 0 {
			if valuer, isValuer := v.Interface().(driver.Valuer); isValuer {
				value, ok := valueOf(valuer)
				return reflect.ValueOf(value), ok && (infoOf(v.Type()).onlyValuer || isPgxOwn(v.Type()))
			}
			if hasDriverMethod(v.Type()) || printsOtherwise(v) {
				return v, false
			}
		}
		if v.Kind() != reflect.Interface && v.Kind() != reflect.Pointer {
			return v, true
		}
		v = v.Elem()
	}
	return v, false
}

// isPgxOwn reports whether t is one of pgx's types, whose methods agree with their Value, or points to one.
func isPgxOwn(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() == "github.com/jackc/pgx/v5/pgtype"
}

// printsOtherwise reports whether v has a String method, which pgx may use, that does not return v's own text.
func printsOtherwise(v reflect.Value) bool {
	stringer, isStringer := v.Interface().(fmt.Stringer)
	if !isStringer || v.Kind() == reflect.Pointer && v.IsNil() {
		return false
	}
	sent, ok := sentOf(reflect.Indirect(v))
	if !ok {
		return true
	}
	text, ok := printed(stringer)
	return !ok || text != sent.Text
}

func sentOf(v reflect.Value) (Sent, bool) {
	var form Form
	switch {
	case !v.IsValid():
		return Sent{}, true
	case v.Kind() == reflect.String:
		form = FormString
	case v.Kind() == reflect.Bool:
		form = FormBool
	case v.CanInt(), v.CanUint():
		form = FormInteger
	case isBytes(v) && v.Kind() == reflect.Array:
		form = FormUUID
	default:
		return Sent{}, false
	}
	text, ok := textOf(v)
	return Sent{form, text}, ok
}
