package argkey

import (
	"database/sql"
	"reflect"
	"testing"
	"time"
	"unsafe"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// scribble overwrites all the memory that can be reached from v.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer:
		scribble(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case reflect.Map:
		for _, name := range v.MapKeys() {
			scribble(v.MapIndex(name))
		}
		v.Clear()
	case reflect.Struct:
		if !v.CanAddr() {
			v = addressable(v.Interface())
		}
		for i := 0; i < v.NumField() && !isImmutable(v.Type()); i++ {
			scribble(field(v, i))
		}
	}
	if v.CanSet() {
		v.SetZero()
	}
}

func TestCopyOutlivesTheOriginal(t *testing.T) {
	for _, v := range distinctValues() {
		args := positional(v)
		want := mustEncode(t, args)
		copied := Copy(args)
		scribble(reflect.ValueOf(args))
		scribble(reflect.ValueOf(v))
		if reflect.TypeOf(copied[0].Value) != reflect.TypeOf(v) || mustEncode(t, copied) != want {
			t.Errorf("the copy of a %T became %#v", v, copied[0].Value)
		}
	}
}

// reusable returns a string and the way to overwrite it, as a web framework does.
func reusable() (s string, reuse func()) {
	b := []byte("old")
	return unsafe.String(&b[0], len(b)), func() { copy(b, "new") }
}

func TestCopyOwnsItsStrings(t *testing.T) {
	s, reuse := reusable()
	zoned := noon.In(time.FixedZone(s, 60))
	args := positional(
		s, label(s), &s, []string{s}, [1]label{label(s)}, []any{s}, zoned, []time.Time{zoned}, returning(s), &optional{s},
		sql.NullString{String: s, Valid: true}, pgtype.Text{String: s, Valid: true}, pgx.NamedArgs{s: s},
		document{s: s}, profile{&s, map[label][]string{label(s): {s}}},
	)
	args[0].Name = s
	var want []string
	for i := range args {
		want = append(want, mustEncode(t, args[i:i+1]))
	}
	copied := Copy(args)
	reuse()
	for i := range args {
		if mustEncode(t, copied[i:i+1]) != want[i] {
			t.Errorf("the copy became %#v", copied[i])
		}
	}
}
