package outage

import (
	"reflect"
	"strings"
)

// SQLState returns the five characters that the server gave err or an error that it wraps, or "" if there are none.
func SQLState(err error) string {
	state, _ := find(err, func(err error) (state string, ok bool) {
		switch err := err.(type) {
		case interface{ SQLState() string }: // pgx and lib/pq
			state = err.SQLState()
		case interface{ Field(byte) string }: // bun's pgdriver
			state = err.Field('C')
		default: // go-sql-driver/mysql
			if f := field(err, "SQLState"); f.IsValid() && f.Type() == reflect.TypeFor[[5]byte]() && !f.IsZero() {
				chars := f.Interface().([5]byte)
				state = string(chars[:])
			}
		}
		return state, state != ""
	})
	return state
}

func mysqlNumber(err error) (int64, bool) {
	if f := field(err, "Number"); f.CanUint() && structOf(err).Type().Name() == "MySQLError" {
		return int64(f.Uint()), true
	}
	return 0, false
}

// sqliteCode goes by the package's name as well, since many errors have a Code that means something else.
func sqliteCode(err error) (int64, bool) {
	if s := structOf(err); !s.IsValid() || !strings.Contains(s.Type().PkgPath(), "sqlite") {
		return 0, false
	}
	if coded, ok := err.(interface{ Code() int }); ok { // modernc
		return int64(coded.Code()), true
	}
	if f := field(err, "Code"); f.CanInt() { // mattn
		return f.Int(), true
	}
	return 0, false
}

// structOf returns the struct that err is or points to, or the zero Value.
func structOf(err error) reflect.Value {
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
		return v
	}
	return reflect.Value{}
}

// field returns the zero Value for a field of an embedded struct too, which may be behind a nil pointer.
func field(err error, name string) reflect.Value {
	if s := structOf(err); s.IsValid() {
		if f, ok := s.Type().FieldByName(name); ok && len(f.Index) == 1 {
			return s.Field(f.Index[0])
		}
	}
	return reflect.Value{}
}

// find returns what read makes of the first error that it knows, in the order of errors.As.
func find[T any](err error, read func(error) (T, bool)) (none T, _ bool) {
	if err == nil {
		return none, false
	}
	if v, ok := read(err); ok {
		return v, true
	}
	switch err := err.(type) {
	case interface{ Unwrap() error }:
		return find(err.Unwrap(), read)
	case interface{ Unwrap() []error }:
		for _, err := range err.Unwrap() {
			if v, ok := find(err, read); ok {
				return v, true
			}
		}
	}
	return none, false
}
