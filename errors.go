package sqlcollapse

import (
	"database/sql/driver"
	"errors"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

var (
	// ErrOverloaded is the error of a call that could not wait for a flight, because of [Config].MaxWaiters
	// or MaxWait, and that MaxOverflow did not let run alone.
	ErrOverloaded = engine.ErrOverloaded

	// ErrTimeout is the error of the waiters of a flight that outlasted [Config].Timeout. It also matches
	// [context.DeadlineExceeded].
	ErrTimeout = engine.ErrTimeout
)

// A PanicError is what each waiter gets if the driver panics, or ends its goroutine, during a flight.
type PanicError struct {
	Value any // what was given to panic; nil after runtime.Goexit
	Stack []byte
}

// Error leaves both fields out, since they may quote data.
func (*PanicError) Error() string { return "sqlcollapse: the driver panicked during a shared query" }

// A retriedError is the driver.ErrBadConn of a flight that has had all its tries. It does not match that error, or
// database/sql would try again for each waiter. So it has no Unwrap.
type retriedError struct{ err error }

func (e retriedError) Error() string { return e.err.Error() }

func (e retriedError) Is(target error) bool {
	return target != driver.ErrBadConn && errors.Is(e.err, target)
}

func (e retriedError) As(target any) bool { return errors.As(e.err, target) }

func badConn(err error) bool { return err != nil && errors.Is(err, driver.ErrBadConn) }
