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

// Number returns MySQL's error number or SQLite's result code for err or an error that it wraps, or zero if there is none.
func Number(err error) int64 {
	if number, ok := find(err, mysqlNumber); ok {
		return number
	}
	code, _ := find(err, sqliteCode)
	return code
}

// routine returns the function of PostgreSQL's source that raised err. It is "" in a pooler's own errors.
func routine(err error) string {
	name, _ := find(err, func(err error) (string, bool) {
		if fields, ok := err.(interface{ Field(byte) string }); ok { // bun's pgdriver
			return fields.Field('R'), true
		}
		f := field(err, "Routine") // pgx and lib/pq
		if f.Kind() != reflect.String {
			return "", false
		}
		return f.String(), true
	})
	return name
}

func mysqlNumber(err error) (int64, bool) {
	if f := field(err, "Number"); f.CanUint() && typeName(err) == "MySQLError" {
		return int64(f.Uint()), true
	}
	return 0, false
}

// sqliteCode goes by the package's name as well, since many errors have a Code that means something else.
func sqliteCode(err error) (int64, bool) {
	v := reflect.Indirect(reflect.ValueOf(err))
	if !v.IsValid() || !strings.Contains(v.Type().PkgPath(), "sqlite") {
		return 0, false
	}
	// mattn has the field Code, modernc and ncruces have code, and ncruces also uses a bare number as an error.
	for _, code := range []reflect.Value{field(err, "Code"), field(err, "code"), v} {
		switch {
		case code.CanInt():
			return code.Int(), true
		case code.CanUint():
			return int64(code.Uint()), true
		}
	}
	return 0, false
}

func isSQLiteError(err error) bool {
	_, ok := sqliteCode(err)
	return ok
}

// typeName returns the name of the struct that err is or points to, or "".
func typeName(err error) string {
	if s := structOf(err); s.IsValid() {
		return s.Type().Name()
	}
	return ""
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

// has reports whether err, or an error that it wraps, matches.
func has(err error, matches func(error) bool) bool {
	_, found := find(err, func(err error) (struct{}, bool) { return struct{}{}, matches(err) })
	return found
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
