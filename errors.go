package sqlcollapse

import (
	"errors"

	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/pool"
)

var (
	// ErrOverloaded is the error of a call that could not wait for a flight, because of [Config].MaxWaiters
	// or MaxWait, and that MaxOverflow did not let run alone.
	ErrOverloaded = errors.New("sqlcollapse: overloaded: too many callers or too long a wait for one query")

	// ErrTimeout is the error of the waiters of a flight that outlasted [Config].Timeout. It also matches
	// [context.DeadlineExceeded].
	ErrTimeout = flight.ErrTimeout
)

// A PanicError is what each waiter gets if the driver panics, or ends its goroutine, during a flight.
type PanicError struct {
	Value any // what was given to panic; nil after runtime.Goexit
	Stack []byte
}

// Error leaves both fields out, since they may quote data.
func (*PanicError) Error() string { return "sqlcollapse: the driver panicked during a shared query" }

// unavailable reports whether err says that the database is out of reach, not that it refused the query.
func unavailable(err error) bool {
	return errors.Is(err, ErrTimeout) || errors.Is(err, ErrOverloaded) || pool.IsSpent(err) || outage.Is(err)
}
