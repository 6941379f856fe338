package sqlcollapse

import (
	"context"
	"time"
)

// A Fleet lets the flights of many processes share one execution. Package rediscollapse has one. A Fleet
// stands for one database, role and set of session settings, and must be safe for concurrent use.
type Fleet interface {
	// Attach is called for each Connector, and detach when that closes. A Fleet with no Connector attached
	// keeps no goroutine. Flights may still use it then, and must not be kept waiting.
	Attach() (detach func())

	// Join waits until it has a result that suits call, or has the lease to execute it. With neither, or with
	// an error, the flight executes for its own process. An error other than ctx's says that the fleet is down.
	// ctx is the flight's: it ends when the result is no longer wanted, and a lease need not outlast it.
	Join(ctx context.Context, call FleetCall) (FleetAnswer, error)
}

// A ForgettingFleet is a Fleet that carries forgetting from one process to the others. With any other Fleet, Forget
// applies to one process only, and a read with tags uses no cached result.
//
// What is forgotten goes by names, which are plain hashes of tags, scopes and queries. The name zero covers every call.
type ForgettingFleet interface {
	Fleet

	// Listen is called once for each Connector, after Attach. forget is to be called, from any goroutine, with
	// the names that other listeners forget, or with zero if some may have been missed.
	Listen(forget func(names []uint64)) FleetListener
}

// A FleetListener is one Connector's part in a [ForgettingFleet].
//
// It may also have a method Divided() bool, which reports whether some process is running whose forgetting can never
// arrive. Current must then be false, and not even [StaleIfError] uses a cached result.
type FleetListener interface {
	// Forget tells the other listeners. Once it has returned nil, Join answers no call that has one of the names with
	// a result that was sent before. After an error that must come to hold once the fleet is back. A write waits for
	// it, so it must not take long even if the fleet is down.
	Forget(ctx context.Context, names []uint64) error

	// Current reports whether all that was forgotten more than a second ago has been passed to forget. Each marked read
	// calls it, so it must do no I/O.
	Current() bool

	Close()
}

// A FleetCall says which results a flight accepts. Its times, like FleetAnswer's, are on this process's
// monotonic clock.
type FleetCall struct {
	// Key is a plain hash of the query, so anyone who sees it can test guesses at the arguments.
	Key [32]byte

	// Names, Tags and the name zero are what the call can be forgotten by. Names follow from Key, but two calls with
	// one Key can have different Tags.
	Names, Tags []uint64

	// After is the moment after which the execution must have been sent. It is zero if any will do.
	After time.Time

	// Forgotten is the last Forget that covers the call, or zero. An execution sent before it is not waited for.
	Forgotten time.Time

	// MaxAge is how old a result that has already arrived may be. With zero, only an execution that is still
	// running or yet to come will do.
	MaxAge time.Duration

	// MaxFlightAge is the age from which another process's lease may be taken over.
	MaxFlightAge time.Duration

	// Patience limits the wait for the end of an execution that was sent too early. Zero means no limit.
	Patience time.Duration
}

// A FleetAnswer has a Result, a Lease or neither.
type FleetAnswer struct {
	Result  []byte    // as given to Publish
	Sent    time.Time // no later than the execution was sent
	Arrived time.Time // no later than the result arrived from the database
	Kept    bool      // it had arrived before Join asked

	Lease FleetLease
}

// A FleetLease is the right to execute for a fleet. Exactly one of its methods is called, and the flight's
// waiters wait for it, so it must not take long even if the fleet is down.
type FleetLease interface {
	// Publish gives the result to the processes that wait, and keeps it for keepFor after it arrived.
	Publish(result []byte, arrived time.Time, keepFor time.Duration)

	// Fail tells the processes that wait to execute for themselves, all at once.
	Fail()

	// Decline is Fail for a result that cannot be carried. The next is likely to be such a one too, so for a
	// while no process should wait for another.
	Decline()

	// HandOver lets one of the processes that wait take the lease, since nobody here wants the result.
	HandOver()
}
