package outage

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
)

type pgError struct{ state, text string }

func (e *pgError) Error() string    { return e.text }
func (e *pgError) SQLState() string { return e.state }

type bunError map[byte]string

func (e bunError) Error() string       { return e['M'] }
func (e bunError) Field(k byte) string { return e[k] }

type MySQLError struct {
	Number   uint16
	SQLState [5]byte
}

func (*MySQLError) Error() string { return "invalid connection" }

func mysql(number uint16, state string) error { return &MySQLError{number, [5]byte([]byte(state))} }

type otherError struct{ Number uint16 }

func (otherError) Error() string { return "other" }
func (otherError) Code() int     { return 5 }

type embedding struct{ *MySQLError }

func TestErrors(t *testing.T) {
	for _, c := range []struct {
		err    error
		outage bool
		state  string
	}{
		{driver.ErrBadConn, true, ""},
		{io.EOF, true, ""},
		{io.ErrUnexpectedEOF, true, ""},
		{&net.OpError{Err: errors.New("reset")}, true, ""},
		{errors.New("conn closed"), true, ""},
		{errors.New("invalid connection"), true, ""},
		{errors.New("invalid connection option"), false, ""},
		{errors.New("conn busy"), false, ""},
		{context.Canceled, false, ""},
		{&pgError{"53300", ""}, true, "53300"},
		{&pgError{"42501", "conn closed"}, false, "42501"},
		{&pgError{"08P01", "query_wait_timeout"}, true, "08P01"},
		{&pgError{"08P01", "bind message supplies 0 parameters"}, false, "08P01"},
		{&pgError{"40001", "canceling statement due to conflict with recovery"}, true, "40001"},
		{&pgError{"40001", "could not serialize access"}, false, "40001"},
		{bunError{'C': "57P01"}, true, "57P01"},
		{bunError{'C': "42601"}, false, "42601"},
		{mysql(1040, "08004"), true, "08004"},
		{mysql(3024, "HY000"), true, "HY000"},
		{mysql(1153, "08S01"), false, "08S01"},
		{mysql(1142, "42000"), false, "42000"},
		{&MySQLError{Number: 1040}, true, ""},
		{otherError{1040}, false, ""},
	} {
		for _, err := range []error{c.err, fmt.Errorf("reading: %w", c.err), errors.Join(errors.New("first"), c.err)} {
			if outage, state := Is(err), SQLState(err); outage != c.outage || state != c.state {
				t.Errorf("%#v in %T: got %v and %q, want %v and %q", c.err, err, outage, state, c.outage, c.state)
			}
		}
	}
	if Is(nil) || SQLState(nil) != "" || SQLState(embedding{}) != "" {
		t.Error("found something in nothing")
	}
}
