package otelcollapse

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/otelcollapse/testdata/sqlite3"
)

// MySQLError has the name and the fields of go-sql-driver's.
type MySQLError struct {
	Number   uint16
	SQLState [5]byte
	Message  string
}

func (e *MySQLError) Error() string { return e.Message }

type bunError map[byte]string

func (e bunError) Error() string       { return e['M'] }
func (e bunError) Field(k byte) string { return e[k] }

func TestStatusCodeOfEachDriver(t *testing.T) {
	for want, err := range map[string]error{
		"1146":  &MySQLError{1146, [5]byte([]byte("42S02")), "no such table"},
		"42P01": &codedError{state: "42P01"},
		"42601": bunError{'C': "42601"},
		"1":     &sqlite3.Error{Code: 1},
		"5":     sqlite3.ExtendedErrorCode(5),
		"":      &codedError{state: "ann@example.com"},
	} {
		for _, err := range []error{err, fmt.Errorf("reading: %w", err), errors.Join(errors.New("first"), err)} {
			if got := statusCode(err); got != want {
				t.Errorf("%#v: got %q, want %q", err, got, want)
			}
		}
	}
}

func TestSpanQuotesNoTag(t *testing.T) {
	for _, words := range []string{"tag=user:ann@example.com", "tag=ann:$2", "tag=ann:$1", "tag=a ann", "max-age=ann"} {
		synctest.Test(t, func(t *testing.T) {
			db, c := open(t, sqlcollapse.Config{})
			register(t, c, Config{})
			span := traced(t, func(ctx context.Context) { burst(ctx, db, 1, "/* sqlcollapse "+words+" */ SELECT $1", 1.5) })
			got := encoded(span.Events[0].Attributes)
			if strings.Contains(got, "ann") || !strings.Contains(got, "sqlcollapse.reason=bad_") {
				t.Errorf("%s: the span has %s", words, got)
			}
		})
	}
}
