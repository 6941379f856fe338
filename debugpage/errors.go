package debugpage

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"github.com/sqlcollapse/sqlcollapse"
)

// errorType names err without its text, which may quote data.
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

// sqlState returns err's SQLSTATE, if it has one that looks like one.
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if !errors.As(err, &coded) {
		return ""
	}
	state := coded.SQLState()
	if len(state) != 5 || strings.Trim(state, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return ""
	}
	return state
}
