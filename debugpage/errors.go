package debugpage

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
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

// sqlState returns err's SQLSTATE. It returns "" for what does not look like one, since that might be data.
func sqlState(err error) string {
	state := outage.SQLState(err)
	if len(state) != 5 || strings.Trim(state, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return ""
	}
	return state
}

// kindOf returns all that the page may say about err.
func kindOf(err error) errorCount {
	return errorCount{Type: errorType(err), SQLState: sqlState(err), Number: outage.Number(err)}
}
