package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/catalog"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// The catalog's verdict says what a text does, with its views and policies. A call that has no verdict yet assumes
// that its text only reads, and joins a flight, whose execution asks the catalog before it sends the query. So the first
// callers of a statement wait together, under all the usual limits. If the assumption was wrong, they start again.

// Lookup returns what is known about sql, and asks nothing.
func (e *Engine[R]) Lookup(sql string) *sqltext.Text {
	t := e.Texts.Lookup(sql)
	e.noteHiddenWrite(t)
	return t
}

// noteHiddenWrite makes a read count as a write if a view that is already known makes it one.
func (e *Engine[R]) noteHiddenWrite(t *sqltext.Text) {
	if e.catalog != nil && t.Class == sqltext.Read && e.catalog.MayHideWrites() {
		e.catalog.Guess(t)
	}
}

// judge replaces the call's text with the text as it is to be treated. It reports false if the call has to run alone
// because the verdict is late.
func (c *call[R]) judge(ctx context.Context) bool {
	t := c.Text
	if t.IfSet != nil && c.Tx != nil && c.Tx.setup.setsAll(t.Settings) {
		t = t.IfSet
		c.Text = t
	}
	if c.catalog == nil || t.Class == sqltext.Unsafe {
		if t.Marker.Global {
			c.distrustGlobal()
		}
		return true
	}
	if judged := t.Verdict.Load().Holding(t); judged != nil {
		c.Text = judged
		return true
	}
	return c.judgeAnew(ctx, t)
}

func (s *setup) setsAll(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(s.names, name) })
}

// distrustGlobal ignores the word global on a database of unknown kind, which cannot be asked about its policies.
// It is not inlined, since its large frame would then be on the stack of every caller.
//
//go:noinline
func (c *call[R]) distrustGlobal() {
	if c.catalog == nil && !c.cfg.Mock {
		s := c.Text.Statement
		s.Marker.Global = false
		s.Hidden.NotGlobal = "what the catalog cannot be asked without Config.Dialect"
		c.Text = c.Text.With(s)
	}
}

func (c *call[R]) judgeAnew(ctx context.Context, t *sqltext.Text) bool {
	if !c.needsVerdict(t) {
		c.Text = c.catalog.Guess(t)
		return true
	}
	judged, standing := c.catalog.Judge(t)
	c.Text = judged
	switch {
	case standing == catalog.Current:
		return true
	case standing == catalog.RenewNow:
		c.renewInBackground(ctx, t)
		return true
	case !c.mayShareIfHarmless(t) || c.Mark.mode == ModeObserve:
		return c.awaitVerdictAlone(ctx, t)
	}

	// A cached result must still answer when the database is down, so an old verdict will do for that if no new one comes.
	oldVerdictWillDo := false
	if standing != catalog.Unknown && c.acceptsCached() {
		ended := c.renewForCache(ctx, t)
		judged, standing = c.catalog.Judge(t)
		if standing.Holds() {
			c.Text = judged
			return true
		}
		oldVerdictWillDo = standing == catalog.Expired || standing == catalog.Outdated && ended
	}

	late := c.restarted || c.catalog.Late()
	if late && c.Tx != nil {
		c.Text = t.Doubt()
		return false
	}
	c.Text = hopedFor(judged, t)
	c.unjudged = t
	c.verdictWait = c.timeToSpare(ctx)
	c.verdictIsLate = late
	c.skipsCache = !oldVerdictWillDo || c.Text != judged
	return true
}

// aloneWithoutVerdict runs a call whose verdict is late. The cause may be that the whole database hangs, so
// Config.Timeout and StaleIfError still cover the call.
func (c *call[R]) aloneWithoutVerdict(caller context.Context) (rows R, err error) {
	c.ranAlone(ReasonCatalog)
	if _, standing := c.catalog.Judge(c.unjudged); standing > catalog.Expired {
		c.unjudged.Doubt() // so that it counts as a write
	}
	timeout := c.cfg.Flights.Timeout
	ctx, cancel := caller, func() {}
	if timeout > 0 {
		ctx, cancel = context.WithTimeout(caller, timeout)
	}
	rows, noConn, err := c.Query.Execute(ctx, Execution{ErrorFirst: timeout > 0 || c.fresh.windows[StaleIfError] > 0})
	if err == nil {
		return c.Query.AfterClose(rows, cancel), nil
	}
	if ended(ctx) && !ended(caller) {
		err = ErrTimeout
	}
	cancel()
	return c.failed(caller, err, noConn)
}

// needsVerdict reports whether the catalog is worth asking. For a call that runs alone anyway it matters only if the
// call turns out to be a write that has tags to forget.
func (c *call[R]) needsVerdict(t *sqltext.Text) bool {
	hasTags := len(t.Marker.Tags) > 0 || len(c.Mark.tags) > 0 || c.Tx != nil && len(c.Tx.labels.tags) > 0
	return c.mayShareIfHarmless(t) || hasTags && onlyReads(t) && c.Mark.mode != ModeOff && !c.Mark.bypass && !t.Marker.Off
}

func (c *call[R]) mayShareIfHarmless(t *sqltext.Text) bool {
	reason, _ := c.Mark.obstacle(t, c.OnOwnConn || c.Tx != nil && (c.Tx.why != "" || t.ReadsTxState))
	return reason == "" || reason == ReasonUnknownFunc && c.catalog.ClearsFunctions()
}

func (c *call[R]) acceptsCached() bool {
	defaults := &c.cfg.Defaults
	if c.Tx != nil {
		defaults = new(Freshness)
	}
	fresh := c.Mark.fresh.with(&c.Text.Marker, defaults)
	return fresh.cacheFor() > 0 || c.changes != nil
}

// hopedFor returns t as it would be judged if all that it uses only read.
func hopedFor(judged, t *sqltext.Text) *sqltext.Text {
	if judged.Class == sqltext.Read && judged.ReadsTxState == t.ReadsTxState {
		return judged
	}
	s := judged.Statement
	s.Class = sqltext.Read
	s.Cause = sqltext.CauseNone
	s.Word = ""
	s.ReadsTxState = t.ReadsTxState
	return t.With(s)
}

// asHoped reports whether a call that was matched under one text may be answered under the other.
func asHoped(hoped, judged *sqltext.Text, inTx bool) bool {
	return onlyReads(judged) && (!inTx || !judged.ReadsTxState) &&
		judged.Marker.Global == hoped.Marker.Global && judged.Hidden.ChangedAt == hoped.Hidden.ChangedAt
}

// awaitVerdict comes first in the execution of a call that had none. If it reports false, out ends the flight.
func (x *execution[R]) awaitVerdict(ctx context.Context) (out *flight.Outcome[execResult[R]], ok bool) {
	conn := x.catalogConn(x.query, &x.watch, x.verdictWait, x.connectingFor(x.flight))
	err := x.catalog.Await(ctx, x.unjudged, conn)
	switch {
	case errors.Is(err, catalog.ErrLate), ctx.Err() != nil:
		return x.again(), false
	case err != nil: // the query would have had no connection either
		return x.failed(err, true), false
	}
	judged, _ := x.catalog.Judge(x.unjudged)
	if !asHoped(x.text, judged, x.tx != nil) {
		return x.again(), false
	}
	x.flight.Waiting()
	return out, true
}

// connectingFor returns what tells f that the question has its place in the pool. The question may outlast the flight.
func (x *execution[R]) connectingFor(f *flight.Flight[execResult[R]]) func(idle bool) {
	return func(idle bool) { f.Connecting(x.clock.Elapsed(), idle) }
}

// verdictAllows reports whether a call that joined a flight without a verdict may take its answer. The flight has
// checked only the text of the call that started it, whose comment may allow a function that this call's does not.
func (c *call[R]) verdictAllows(a *flight.Answer[execResult[R]]) bool {
	if c.unjudged == nil || a.Started || a.Outcome.Value.noConn || a.End == flight.Again || a.End == flight.TimedOut {
		return true
	}
	judged, standing := c.catalog.Judge(c.unjudged)
	return standing != catalog.Unknown && asHoped(c.Text, judged, c.Tx != nil)
}

// admitAgain follows a flight that had nothing for a call without a verdict. Its results are those of admit.
func (c *call[R]) admitAgain(ctx context.Context) (bool, error) {
	c.Text = c.unjudged
	c.unjudged = nil
	c.skipsCache = false
	admitted, err := c.admit(ctx)
	if admitted {
		c.findInstant()
	}
	return admitted, err
}

// saidGlobal reports whether t's comment has that word, even if it is ignored. Forget goes by what the user wrote.
func saidGlobal(t *sqltext.Text) bool { return t.Marker.Global || t.Hidden.NotGlobal != "" }

// noteSchemaChange comes before a statement that may change the schema.
func (e *Engine[R]) noteSchemaChange(t *sqltext.Text, pending *Uncommitted) {
	pending.schemaChange = max(pending.schemaChange, t.SchemaChange)
	if e.catalog != nil {
		e.catalog.NoteStatement(t)
	}
}

// schemaMayHaveChanged follows the end of a write, and again the end of its transaction.
func (e *Engine[R]) schemaMayHaveChanged(change sqltext.SchemaChange) {
	if change == sqltext.ChangesNoSchema {
		return
	}
	e.dropPlans()
	if e.catalog != nil && change == sqltext.ChangesDefinitions {
		e.catalog.SchemaChanged()
	}
}
