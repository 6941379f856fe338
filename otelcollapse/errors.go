package otelcollapse

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"strings"

	"github.com/sqlcollapse/sqlcollapse"
)

// errorType names err without its text, which may quote data. It agrees with package debugpage. The two share
// no internal package because their modules' versions can differ.
func errorType(err error) string {
	switch {
	case errors.Is(err, sqlcollapse.ErrOverloaded):
		return "sqlcollapse.ErrOverloaded"
	case errors.Is(err, sqlcollapse.ErrTimeout):
		return "sqlcollapse.ErrTimeout"
	case errors.Is(err, context.DeadlineExceeded):
		return "context.DeadlineExceeded"
	case errors.Is(err, context.Canceled):
		return "context.Canceled"
	}
	return reflect.TypeOf(err).String()
}

// statusCode returns the code that the database gave err or an error that it wraps, or "". As OpenTelemetry's conventions
// ask, that is PostgreSQL's SQLSTATE, MySQL's error number or SQLite's result code.
func statusCode(err error) string {
	if code := ownStatusCode(err); code != "" {
		return code
	}
	switch err := err.(type) {
	case interface{ Unwrap() error }:
		return statusCode(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, wrapped := range err.Unwrap() {
			if code := statusCode(wrapped); code != "" {
				return code
			}
		}
	}
	return ""
}

// ownStatusCode knows the drivers' errors by their methods and fields, so that this module need not import them.
func ownStatusCode(err error) string {
	switch err := err.(type) {
	case interface{ SQLState() string }: // pgx and lib/pq
		return validSQLState(err.SQLState())
	case interface{ Field(byte) string }: // bun's pgdriver
		return validSQLState(err.Field('C'))
	}
	v := reflect.Indirect(reflect.ValueOf(err))
	isSQLite := v.IsValid() && strings.Contains(v.Type().PkgPath(), "sqlite")
	switch {
	case isSQLite && v.CanUint(): // ncruces also uses a bare number as an error
		return strconv.FormatUint(v.Uint(), 10)
	case v.Kind() != reflect.Struct:
		return ""
	case v.Type().Name() == "MySQLError":
		return numberIn(v, "Number")
	case isSQLite:
		return numberIn(v, "Code", "code")
	}
	return ""
}

// validSQLState returns "" for what does not look like a SQLSTATE, since that might be data.
func validSQLState(state string) string {
	if len(state) != 5 || strings.Trim(state, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return ""
	}
	return state
}

// numberIn returns the first of a struct's fields that has one of the names and is an integer, or "".
func numberIn(v reflect.Value, names ...string) string {
	for _, name := range names {
		f, ok := v.Type().FieldByName(name)
		if !ok || len(f.Index) > 1 { // an embedded struct may be behind a nil pointer
			continue
		}
		switch number := v.Field(f.Index[0]); {
		case number.CanInt():
			return strconv.FormatInt(number.Int(), 10)
		case number.CanUint():
			return strconv.FormatUint(number.Uint(), 10)
		}
	}
	return ""
}
