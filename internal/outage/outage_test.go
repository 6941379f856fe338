package outage

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"syscall"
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

// A serverError has the fields of pgx's and lib/pq's errors.
type serverError struct{ Code, Message, Routine string }

func (e *serverError) Error() string    { return e.Message }
func (e *serverError) SQLState() string { return e.Code }

// A patientError has the methods of a net.Error, and nothing to do with the network.
type patientError struct{}

func (patientError) Error() string   { return "no such table" }
func (patientError) Timeout() bool   { return false }
func (patientError) Temporary() bool { return false }

func TestWhatAnErrorMeans(t *testing.T) {
	type meaning struct{ outage, whileConnecting, mayYetCommit bool }
	refusal := meaning{}
	lost := meaning{true, true, true}
	givenUp := meaning{outage: true, whileConnecting: true}
	noServer := meaning{whileConnecting: true}
	open := meaning{mayYetCommit: true}
	for _, c := range []struct {
		err  error
		want meaning
	}{
		{io.ErrUnexpectedEOF, lost},
		{context.DeadlineExceeded, lost},
		{context.Canceled, open},
		{driver.ErrSkip, refusal},
		{patientError{}, refusal},
		{errors.New("the tenant is suspended"), refusal},
		{errors.New("cannot reach the server: dial tcp: no route to host"), noServer},
		{errors.New("ValidateConnect failed: read only connection"), noServer},
		{errors.New("tls error: certificate signed by unknown authority"), refusal},
		{&net.OpError{Op: "remote error", Err: errors.New("tls: expired certificate")}, refusal},
		{&net.OpError{Op: "remote error", Err: errors.New("tls: bad record MAC")}, lost},
		{&fs.PathError{Op: "open", Path: "client.key", Err: syscall.EACCES}, refusal},
		{&net.OpError{Op: "dial", Net: "unix", Err: syscall.ENOENT}, lost},
		{&serverError{"28P01", "", "auth_failed"}, refusal},
		{&serverError{"3D000", "", "InitPostgres"}, refusal},
		{&serverError{"55000", "", "CheckMyDatabase"}, noServer},
		{&serverError{"57P01", "", "ProcessInterrupts"}, lost},
		{&serverError{"57014", "", "ProcessInterrupts"}, givenUp},
		{&serverError{"40001", "Konflikt", "ProcessInterrupts"}, givenUp},
		{&serverError{"40001", "Konflikt", "ProcessRecoveryConflictInterrupt"}, givenUp},
		{&serverError{"40P01", "Konflikt", "CheckRecoveryConflictDeadlock"}, givenUp},
		{bunError{'C': "40001", 'R': "ProcessInterrupts"}, givenUp},
		{&serverError{"40001", "", "ExecUpdate"}, refusal},
		{&serverError{"40P01", "", "DeadLockReport"}, refusal},
		{&serverError{"40003", "", ""}, open},
		{&serverError{"08P01", "prepared statement \"a_timeout\" requires 1", "exec_bind_message"}, refusal},
		{&serverError{"08P01", "database removed", ""}, lost},
		{&serverError{"08P01", "what a later pooler may say", ""}, open},
		{&serverError{"08P01", "server login has been failing, cached error: password authentication failed", ""}, open},
		{&serverError{"XX000", "", ""}, open},
		{&serverError{"XX000", "", "exec_stmt_raise"}, refusal},
		{mysql(2013, "HY000"), lost},
		{mysql(1927, "70100"), lost},
		{mysql(1205, "HY000"), givenUp},
		{mysql(1180, "HY000"), open},
		{mysql(1045, "28000"), refusal},
		{mysql(1062, "23000"), refusal},
	} {
		err := fmt.Errorf("wrapped: %w", c.err)
		if got := (meaning{Is(err), WhileConnecting(err), MayYetCommit(err)}); got != c.want {
			t.Errorf("%#v: got %+v, want %+v", c.err, got, c.want)
		}
	}
}
