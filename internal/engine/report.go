package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// An Event, an Outcome and a Reason are the public types of those names, which have the documentation.
type Event struct {
	Outcome      Outcome
	Reason       Reason
	Detail       string
	Statement    string
	Name         string
	InTx         bool
	KeptApartBy  string
	Duration     time.Duration
	Err          error
	Execution    time.Duration
	Waiters      int
	Shareable    bool
	Diverged     bool
	Inconclusive bool
	Repeated     [len(RepeatAges)]bool
	Unchanged    [len(RepeatAges)]bool
	Quickest     time.Duration
	Remote       bool
	FleetDown    bool
}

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
)

var reasons = [...]Reason{
	ReasonModeOff, ReasonObserve, ReasonBypass, ReasonWrite, ReasonPinned, ReasonBadOption, ReasonBadTag, ReasonUnsafe,
	ReasonUnknownFunc, ReasonCatalog, ReasonScope, ReasonArgument, ReasonOversize, ReasonUncopyable, ReasonBufferFull,
	ReasonMaxWaiters, ReasonMaxWait,
}

func (c *call[R]) begin() {
	if c.audience = c.listeners.current.Load(); c.audience != nil {
		c.began = c.clock.Elapsed()
	}
}

// report counts the call and tells the listeners of it.
func (c *call[R]) report(ctx context.Context, err error) {
	c.counters.count(&c.event)
	if c.audience != nil {
		c.finishEvent(err)
		c.audience.send(ctx, &c.event)
	}
}

// finishEvent adds what is only worth finding out if somebody listens.
func (c *call[R]) finishEvent(err error) {
	c.event.Duration = c.clock.Elapsed() - c.began
	c.event.Statement, c.event.Name, c.event.InTx = c.Text.Redacted(), c.Text.Name, c.Tx != nil
	c.event.Detail = strings.Clone(c.event.Detail) // it may be part of the caller's text
	c.event.KeptApartBy = c.keptApartBy()
	if err != nil {
		c.event.Err = err
	}
}

// Subscribe has onQuery called for each marked query that begins before cancel is called.
func (e *Engine[R]) Subscribe(onQuery func(context.Context, Event)) (cancel func()) {
	e.listeners.change(func(a audience) audience { return append(a, &onQuery) })
	return func() {
		e.listeners.change(func(a audience) audience {
			return slices.DeleteFunc(a, func(f *func(context.Context, Event)) bool { return f == &onQuery })
		})
	}
}

type audience []*func(context.Context, Event)

func (a *audience) send(ctx context.Context, e *Event) {
	for _, onQuery := range *a {
		(*onQuery)(ctx, *e)
	}
}

// listeners is an audience that is copied when it changes.
type listeners struct {
	mu      sync.Mutex
	current atomic.Pointer[audience] // nil if nobody listens
}

func (l *listeners) change(edit func(audience) audience) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var a audience
	if old := l.current.Load(); old != nil {
		a = slices.Clone(*old)
	}
	if a = edit(a); len(a) > 0 {
		l.current.Store(&a)
	} else {
		l.current.Store(nil)
	}
}
