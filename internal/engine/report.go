package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/check"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A callResult is what became of a call.
type callResult struct {
	Outcome   Outcome
	Reason    Reason
	Detail    string
	Err       error
	Execution time.Duration
	Waiters   int

	Remote, FleetDown, Shareable, Diverged, ByStream bool
}

// A Report is what listeners are told of a call. Text may refer to the caller's memory.
type Report struct {
	callResult
	observe.Prediction
	match.Description
	Text         *sqltext.Text
	KeptApartBy  string
	Differs      string
	MaxAge       time.Duration
	Duration     time.Duration
	InTx         bool
	Inconclusive bool
	Write        bool
	ContextTags  int
	Missed       *check.Finding
}

// An Outcome and a Reason are documented with the public types of those names.
type Outcome string

const (
	OutcomeExecuted Outcome = "executed"
	OutcomeShared   Outcome = "shared"
	OutcomeCached   Outcome = "cached"
	OutcomeStale    Outcome = "stale"
	OutcomeBypassed Outcome = "bypassed"
	OutcomeRefused  Outcome = "refused"
	OutcomeCanceled Outcome = "canceled"
)

type Reason string

const (
	ReasonModeOff     Reason = "mode_off"
	ReasonObserve     Reason = "observe"
	ReasonBypass      Reason = "bypass"
	ReasonWrite       Reason = "write"
	ReasonPinned      Reason = "pinned"
	ReasonBadOption   Reason = "bad_option"
	ReasonBadTag      Reason = "bad_tag"
	ReasonUnsafe      Reason = "unsafe"
	ReasonUnknownFunc Reason = "unknown_function"
	ReasonCatalog     Reason = "catalog"
	ReasonScope       Reason = "scope"
	ReasonArgument    Reason = "argument"
	ReasonOversize    Reason = "oversize"
	ReasonUncopyable  Reason = "uncopyable"
	ReasonBufferFull  Reason = "buffer_full"
	ReasonMaxWaiters  Reason = "max_waiters"
	ReasonMaxWait     Reason = "max_wait"
	ReasonFailures    Reason = "failures"
)

var reasons = [...]Reason{
	ReasonModeOff, ReasonObserve, ReasonBypass, ReasonWrite, ReasonPinned, ReasonBadOption, ReasonBadTag, ReasonUnsafe,
	ReasonUnknownFunc, ReasonCatalog, ReasonScope, ReasonArgument, ReasonOversize, ReasonUncopyable, ReasonBufferFull,
	ReasonMaxWaiters, ReasonMaxWait, ReasonFailures,
}

func (c *call[R]) ranAlone(reason Reason) {
	c.result.Outcome = OutcomeBypassed
	c.result.Reason = reason
}

// report counts the call and tells the listeners of it.
func (c *call[R]) report(ctx context.Context, err error) {
	c.counters.count(&c.result)
	if c.listeners != nil {
		c.tellListeners(ctx, err)
	}
}

// tellListeners is apart from report, so that its large frame is on the stack only if somebody listens.
//
//go:noinline
func (c *call[R]) tellListeners(ctx context.Context, err error) {
	r := c.newReport(err)
	c.listeners.tell(ctx, &r)
}

func (c *call[R]) newReport(err error) Report {
	r := Report{
		callResult:  c.result,
		Description: c.describeForStream(),
		Text:        c.Text,
		KeptApartBy: c.keptApartBy(),
		Differs:     c.differingPart(),
		MaxAge:      c.fresh.until(StaleWhileRevalidate),
		Duration:    c.clock.Elapsed() - c.began,
		InTx:        c.Tx != nil,
		Write:       mayWrite(c.Text),
		ContextTags: contextTags(c.Mark.labels, c.Tx),
		Missed:      c.checker.Untold(c.Text),
	}
	r.Detail = strings.Clone(r.Detail)
	if err != nil {
		r.Err = err
	}
	return r
}

// A Listener gets a Report of each marked query.
type Listener = func(context.Context, Report)

// Subscribe has listen called for each marked query that begins before cancel is called.
func (e *Engine[R]) Subscribe(listen Listener) (cancel func()) { return e.subscribers.add(listen) }

func (s *subscribers) add(listen Listener) (cancel func()) {
	s.change(func(all listeners) listeners { return append(all, &listen) })
	return func() {
		s.change(func(all listeners) listeners {
			return slices.DeleteFunc(all, func(l *Listener) bool { return l == &listen })
		})
	}
}

type listeners []*Listener

func (all *listeners) tell(ctx context.Context, r *Report) {
	for _, listen := range *all {
		(*listen)(ctx, *r)
	}
}

// subscribers holds the listeners, which are copied when they change.
type subscribers struct {
	mu      sync.Mutex
	current atomic.Pointer[listeners] // nil if nobody listens
}

func (s *subscribers) change(edit func(listeners) listeners) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all listeners
	if old := s.current.Load(); old != nil {
		all = slices.Clone(*old)
	}
	all = edit(all)
	if len(all) > 0 {
		s.current.Store(&all)
	} else {
		s.current.Store(nil)
	}
}
