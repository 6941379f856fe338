package sqlcollapse

import (
	"database/sql"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// An Event says how one marked query was answered. In ModeAll and ModeObserve every query counts as marked. So
// does one under Bypass. Only Err can hold an argument, a scope, a literal or a row's value.
//
// An Event is sent on the caller's goroutine, before the query returns. With ReasonObserve it is sent when the
// rows close, which database/sql does on a goroutine of its own if the context ends first. Event may gain fields.
type Event struct {
	Outcome   Outcome
	Reason    Reason // why the call ran alone or was refused
	Detail    string // the function, keyword, option, or type of argument or context key behind Reason, if there is one
	Statement string // with literals and comments removed
	Name      string // from sqlc's comment "-- name: GetUser :one", if there is one
	InTx      bool   // the query was in a transaction

	// Write says that the statement may change rows, whatever its Reason. Tables are then those that it writes to, and
	// otherwise the tables and views that it names, as in "users, teams". They go by the text alone, and have no schema.
	Write  bool
	Tables string

	// Tags are those of the statement's comment, as in "user:$1 users". What may be a value is shown as ?.
	// ContextTags counts those from [WithTags], which are never shown.
	Tags        string
	ContextTags int

	// MissedEviction is set on a read's next Event after the read has been found to miss an eviction.
	MissedEviction *MissedEviction

	// KeptApartBy is the type of a context key that the driver reads, and whose values have been found to differ in
	// every call. See Config.IgnoreValue.
	KeptApartBy string

	// Differs names the part of the statement's calls that has lately been new each time, so that they do not repeat:
	// "a comment", say, or "argument 2 (time.Time)". It is set only for a call that reached the database.
	Differs string

	// Fingerprint is equal for texts that differ only in their values, comments, spacing and letter case. Unlike
	// Statement, which is cut at 1 KiB, it covers the whole text.
	Fingerprint uint64

	// MaxAge is how old a cached result the call's options accept, with any StaleWhileRevalidate.
	MaxAge time.Duration

	Duration time.Duration

	// Err is the call's error, even if it comes after some rows or StaleIfError hid it. It may be the driver's own,
	// and so quote data.
	Err error

	// Execution is how long the execution that answered took, if it was in this process, and Waiters how many
	// calls it answered. With ReasonObserve they are the time from sending the query to having its rows, and how
	// many identical calls were in flight when it began, itself included. Any wait for the network or a CPU is
	// part of Execution.
	Execution time.Duration
	Waiters   int

	Shareable    bool // in ModeObserve: an identical call was in flight, and the Config lets the two share
	Diverged     bool // the statement's rows seem to go by who asks: see [Stats].Diverged
	Inconclusive bool // in ModeObserve: the rows differed from an overlapping call's, but a write may be why

	// With ReasonObserve, Repeated says whether the call would have been answered by an in-flight query, and with
	// a MaxAge of 1 s, 10 s and 1 min. Unchanged says the same if a result is also dropped as soon as its rows
	// change, as by exact tags. In a transaction both suppose Config.ShareInTx, and Detail says if that is not set.
	// For a call that is Strict or OwnWrites, Repeated is false at each age, since no age would apply.
	Repeated, Unchanged [4]bool

	// Quickest is, with ReasonObserve, the shortest recent Execution of identical calls, which leaves out most
	// waiting. It is zero until there have been several.
	Quickest time.Duration

	// SincePrevious is, with ReasonObserve, how long ago the previous identical call ended. It is zero for the first.
	SincePrevious time.Duration

	Remote    bool // another process executed the query
	FleetDown bool // the query ran without the fleet, which could not be reached

	// Stream says how Config.Changes treats the statement. It is zero without that, and for a call that ran alone.
	Stream StreamEvent
}

// A StreamEvent is the change stream's part of an [Event]. Its texts are for people, and may change. Until a statement has
// repeated and been explained, they are empty.
type StreamEvent struct {
	Answered  bool   // the call got a cached result because the stream has shown it unchanged
	DependsOn string // the tables, rows and columns whose changes evict the statement's results
	NotCached string // why they are not cached
	EvictedBy string // the table whose writes keep evicting them before they are used
	Remedy    string // what would help with EvictedBy or else NotCached, usually SQL
}

// An Outcome says how a call was answered.
type Outcome = engine.Outcome

const (
	OutcomeExecuted Outcome = engine.OutcomeExecuted // by a query that it started, and that others could share
	OutcomeShared   Outcome = engine.OutcomeShared   // by a query that another call started
	OutcomeCached   Outcome = engine.OutcomeCached   // by a cached result within MaxAge, or one that has not changed
	OutcomeStale    Outcome = engine.OutcomeStale    // by a cached result beyond MaxAge
	OutcomeBypassed Outcome = engine.OutcomeBypassed // by running alone
	OutcomeRefused  Outcome = engine.OutcomeRefused  // with ErrOverloaded
	OutcomeCanceled Outcome = engine.OutcomeCanceled // not at all: its context ended while it waited
)

// A Reason says why a call ran alone or was refused. More may be added.
type Reason = engine.Reason

const (
	ReasonModeOff     Reason = engine.ReasonModeOff     // the mode is ModeOff
	ReasonObserve     Reason = engine.ReasonObserve     // ModeObserve, and what Detail may say
	ReasonBypass      Reason = engine.ReasonBypass      // Bypass, or the word off in the comment
	ReasonWrite       Reason = engine.ReasonWrite       // the statement is not a query
	ReasonPinned      Reason = engine.ReasonPinned      // a transaction that cannot share, or a sql.Conn that has its connection
	ReasonBadOption   Reason = engine.ReasonBadOption   // a comment that is not understood, or a negative duration
	ReasonBadTag      Reason = engine.ReasonBadTag      // a tag is malformed, lacks its argument, or is past a limit
	ReasonUnsafe      Reason = engine.ReasonUnsafe      // the query locks, varies or depends on its connection
	ReasonUnknownFunc Reason = engine.ReasonUnknownFunc // the query calls a function that might write
	ReasonCatalog     Reason = engine.ReasonCatalog     // the catalog is late in saying what the query does
	ReasonScope       Reason = engine.ReasonScope       // a scope is missing, or the call has two that disagree
	ReasonArgument    Reason = engine.ReasonArgument    // an argument cannot be compared exactly
	ReasonOversize    Reason = engine.ReasonOversize    // the result exceeds MaxResultBytes, or lately was too large or uncopyable
	ReasonUncopyable  Reason = engine.ReasonUncopyable  // the result holds a value that cannot be copied
	ReasonBufferFull  Reason = engine.ReasonBufferFull  // MaxBufferedBytes
	ReasonMaxWaiters  Reason = engine.ReasonMaxWaiters  // MaxWaiters
	ReasonMaxWait     Reason = engine.ReasonMaxWait     // MaxWait
	ReasonFailures    Reason = engine.ReasonFailures    // shared queries kept failing, with errors that may not have been this call's
)

func eventOf(r *engine.Report) Event {
	outline := r.Text.Outline()
	return Event{
		Outcome:       r.Outcome,
		Reason:        r.Reason,
		Detail:        r.Detail,
		Statement:     r.Text.Redacted(),
		Name:          r.Text.Name,
		InTx:          r.InTx,
		KeptApartBy:   r.KeptApartBy,
		Differs:       r.Differs,
		Fingerprint:   r.Text.Fingerprint(),
		MaxAge:        r.MaxAge,
		Duration:      r.Duration,
		Err:           r.Err,
		Execution:     r.Execution,
		Waiters:       r.Waiters,
		Shareable:     r.Shareable,
		Diverged:      r.Diverged,
		Inconclusive:  r.Inconclusive,
		Repeated:      r.Repeated,
		Unchanged:     r.Unchanged,
		Quickest:      r.Quickest,
		SincePrevious: r.SincePrevious,
		Remote:        r.Remote,
		FleetDown:     r.FleetDown,
		Stream: StreamEvent{
			Answered: r.ByStream, DependsOn: r.DependsOn, NotCached: r.NotCached, EvictedBy: r.EvictedBy, Remedy: r.Remedy,
		},

		Write:          r.Write,
		Tables:         outline.Tables,
		Tags:           outline.Tags,
		ContextTags:    r.ContextTags,
		MissedEviction: r.Missed,
	}
}

// Stats describes a Connector's work since it was made. It may gain fields.
type Stats struct {
	Executions int64 // queries that callers could share, including background refreshes
	Shared     int64 // calls answered by a query that another call started
	Cached     int64 // calls answered by a cached result, a stale one included
	Stale      int64 // of Cached, those beyond their MaxAge
	Bypassed   int64 // marked calls that ran alone
	Refused    int64 // calls that got ErrOverloaded
	Canceled   int64 // calls whose context ended while they waited
	Failed     int64 // shared queries that ended in an error other than ErrTimeout
	TimedOut   int64 // shared queries that took longer than Config.Timeout
	Shareable  int64 // in ModeObserve: calls that found an identical one in flight, and that the Config lets share

	// Diverged counts executions which suggest that a statement's rows depend on who asks, as when a scope leaves
	// something out. The sign is that identical calls keep switching between different rows, with no write between.
	//
	// Rows are compared in ModeObserve. In the other modes they are compared only while something listens, such as
	// Config.OnQuery, debugpage or otelcollapse.
	Diverged int64

	// Inconclusive counts the other calls in ModeObserve whose rows differed from those of an identical call
	// that overlapped. A write by any process can be why.
	Inconclusive int64

	// MissedEvictions counts the times that a cached read's rows were found to have changed though nothing had evicted
	// them. See [MissedEviction].
	MissedEvictions int64

	FleetResults int64 // queries answered by another process
	FleetErrors  int64 // queries that ran without the fleet, which could not be reached

	BypassedBy map[Reason]int64 // Bypassed by reason; one that has not occurred is left out

	InFlight      int           // shared queries that are running or queued now
	Waiters       int           // calls waiting for those, including the calls that started them
	OldestFlight  time.Duration // the age of the oldest of those queries
	BufferedBytes int64         // results being read now, as Config.MaxBufferedBytes counts them
	CacheBytes    int64         // cached results, as Config.MaxCacheBytes counts them

	Pool sql.DBStats // the real connections; sql.DB.Stats counts virtual ones

	Stream StreamStats // zero without Config.Changes
}

// StreamStats describes a handle's use of its change stream. It may gain fields.
type StreamStats struct {
	Enabled   bool   // Config.Changes is set
	Following bool   // results can be cached now
	Problem   string // why not; empty while the stream is starting
	Remedy    string // the SQL or the setting that cures Problem, if there is one

	// Lag is how long ago the stream last showed that it has every change. It checks that several times within MaxLag, and
	// whenever a call needs it. Changes themselves arrive sooner.
	Lag time.Duration

	Hits      int64 // of Stats.Cached, those that the stream has shown unchanged
	Evictions int64 // cached results that a call has found changed

	// These count for all the handles that use the stream.
	Rows       int64 // changed rows that it has read
	Statements int64 // that it has sent on its own connection
	Restarts   int64 // times that it has had to connect again
}

var (
	// ErrOverloaded is the error of a call that was refused because of [Config].MaxWaiters or MaxWait. See also
	// MaxOverflow.
	ErrOverloaded = engine.ErrOverloaded

	// ErrTimeout is what callers get when their shared query takes longer than [Config].Timeout. It also matches
	// [context.DeadlineExceeded].
	ErrTimeout = engine.ErrTimeout
)

// A PanicError is what each caller gets if the driver panics, or ends its goroutine, during a shared query.
type PanicError struct {
	Value any // what was given to panic; nil after runtime.Goexit
	Stack []byte
}

// Error leaves both fields out, since they may quote data.
func (*PanicError) Error() string { return "sqlcollapse: the driver panicked during a shared query" }
