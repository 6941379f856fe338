package sqlcollapse

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// An Event tells what became of one marked query. In ModeAll and ModeObserve every query is marked, and one
// under Bypass counts as marked too. Only Err can hold an argument, a scope, a literal or a row's value.
//
// An Event is sent on the caller's goroutine, before the query returns. For a query that ModeObserve
// compares with its twins it is sent when the rows close, which database/sql does on a goroutine of its own
// if the context ends first. Event may gain fields.
type Event struct {
	Outcome   Outcome
	Reason    Reason // why the call ran alone or was refused
	Detail    string // the function, keyword, option, or type of argument or context key behind Reason, if there is one
	Statement string // with literals and comments removed
	Duration  time.Duration

	// Err is the call's error, or the one that follows the rows of its flight, or the one that StaleIfError
	// spared it. It may be the driver's own, and quote data.
	Err error

	// Execution is how long the database took over the flight that answered, if in this process, and Waiters
	// how many calls that flight answered. With ReasonObserve they are how long the call had its connection,
	// and how many twins were running when it began, itself included.
	Execution time.Duration
	Waiters   int

	Shareable    bool // in ModeObserve: a twin was running
	Diverged     bool // in ModeObserve: the rows differed from a twin's, with no write between
	Inconclusive bool // in ModeObserve: the rows differed from a twin's, but a write may be why

	Remote    bool // another process executed the query
	FleetDown bool // the flight went on without the fleet, which failed
}

// An Outcome says how a call was answered.
type Outcome = engine.Outcome

const (
	OutcomeExecuted Outcome = engine.OutcomeExecuted // by the flight that it started
	OutcomeShared   Outcome = engine.OutcomeShared   // by a flight that another call started
	OutcomeCached   Outcome = engine.OutcomeCached   // by a kept result within MaxAge
	OutcomeStale    Outcome = engine.OutcomeStale    // by a kept result beyond MaxAge
	OutcomeBypassed Outcome = engine.OutcomeBypassed // by running alone
	OutcomeRefused  Outcome = engine.OutcomeRefused  // with ErrOverloaded
	OutcomeCanceled Outcome = engine.OutcomeCanceled // not at all: its context ended while it waited
)

// A Reason says why a call ran alone or was refused. More may be added.
type Reason = engine.Reason

const (
	ReasonModeOff     Reason = engine.ReasonModeOff     // the mode is ModeOff
	ReasonObserve     Reason = engine.ReasonObserve     // nothing but ModeObserve
	ReasonBypass      Reason = engine.ReasonBypass      // Bypass, or the word off in the comment
	ReasonWrite       Reason = engine.ReasonWrite       // the statement is not a query
	ReasonPinned      Reason = engine.ReasonPinned      // a transaction that cannot share, or a sql.Conn that has its connection
	ReasonBadOption   Reason = engine.ReasonBadOption   // a comment that is not understood, or a negative duration
	ReasonBadTag      Reason = engine.ReasonBadTag      // a tag is malformed, lacks its argument, or is past a limit
	ReasonUnsafe      Reason = engine.ReasonUnsafe      // the query locks, varies or depends on its connection
	ReasonUnknownFunc Reason = engine.ReasonUnknownFunc // the query calls a function that might write
	ReasonScope       Reason = engine.ReasonScope       // a scope is missing, or the call has two that disagree
	ReasonArgument    Reason = engine.ReasonArgument    // an argument cannot be compared exactly
	ReasonOversize    Reason = engine.ReasonOversize    // MaxResultBytes, or the key had this or the next reason lately
	ReasonUncopyable  Reason = engine.ReasonUncopyable  // the result holds a value that cannot be copied
	ReasonBufferFull  Reason = engine.ReasonBufferFull  // MaxBufferedBytes
	ReasonMaxWaiters  Reason = engine.ReasonMaxWaiters  // MaxWaiters
	ReasonMaxWait     Reason = engine.ReasonMaxWait     // MaxWait
)

// Subscribe adds a function that is called like [Config].OnQuery, for the queries that begin before cancel
// is called.
func (c *Connector) Subscribe(onQuery func(context.Context, Event)) (cancel func()) {
	if onQuery == nil {
		return func() {}
	}
	return c.engine.Subscribe(func(ctx context.Context, e engine.Event) { onQuery(ctx, Event(e)) })
}
