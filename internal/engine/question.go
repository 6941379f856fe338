package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/catalog"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// This file gets the catalog's questions to the database. None runs in a caller's transaction, or ends with a caller's
// context, so none can fail a call. The session hooks see the values of the call that has started the question.

// An asker is a Sender or the Backend.
type asker interface {
	Ask(ctx context.Context, x Execution, sql string) (Table, error)
}

// catalogConn returns the way to ask through via. connecting may be nil.
func (e *Engine[R]) catalogConn(via asker, watch *ctxvalues.Watch, maxWait time.Duration, connecting func(idle bool)) catalog.Conn {
	return catalog.Conn{
		MaxWait: maxWait,
		OnlyOne: func() bool {
			limit, _ := e.backend.Usage()
			return limit == 1
		},
		Ask: func(ctx context.Context, sql string, sending func()) (Table, error) {
			return ask(ctx, via, &questionProgress{watch, connecting, sending}, sql)
		},
	}
}

// timeToSpare returns how long the call can wait for the catalog. Half of each limit is left for the query, so that a
// catalog that hangs fails no call.
func (c *call[R]) timeToSpare(ctx context.Context) time.Duration {
	spare := withinHalfOfDeadline(ctx, c.catalog.Patience())
	for _, limit := range []time.Duration{c.cfg.Flights.Timeout, c.cfg.Flights.MaxWait} {
		if limit > 0 {
			spare = min(spare, limit/2)
		}
	}
	return spare
}

func withinHalfOfDeadline(ctx context.Context, wait time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(wait, time.Until(deadline)/2)
	}
	return wait
}

// ask sends a question. Context values that the driver reads meanwhile stay out of the calls' keys, since no caller's
// rows depend on them.
func ask(ctx context.Context, via asker, p *questionProgress, sql string) (Table, error) {
	x := Execution{Session: p.watch.SessionContext(ctx), Shared: true, Progress: p}
	return via.Ask(p.watch.Aside(ctx), x, sql)
}

// questionProgress is the Progress of a question. Its functions may be nil.
type questionProgress struct {
	watch      *ctxvalues.Watch
	connecting func(idle bool)
	sending    func()
}

func (p *questionProgress) Connecting(idle bool) {
	if p.connecting != nil {
		p.connecting(idle)
	}
}

func (p *questionProgress) Sending() error {
	if !p.watch.SessionSound() {
		return ErrWrongSession
	}
	if p.sending != nil {
		p.sending()
	}
	return nil
}

// lendValues returns a Watch with the call's context values. stop must be called before the call returns, and leaves
// the Watch with copies.
func (c *call[R]) lendValues(ctx context.Context) (watch *ctxvalues.Watch, stop func()) {
	live, known := c.values(ctx), c.Keys.List()
	watch = new(ctxvalues.Watch)
	watch.Init(c.Keys, known)
	watch.Lend(&live)
	return watch, func() { watch.Lend(known.Freeze(&live, func(context.Context) {})) }
}

// holdsConn reports whether the call may have a connection, which a question must then not wait for.
func (c *call[R]) holdsConn() bool {
	return c.OnOwnConn || c.Tx != nil && (!c.Tx.HeldBack() || c.Tx.conn.Connected())
}

// hasRoom reports whether the pool could open or hand out another connection.
func (e *Engine[R]) hasRoom() bool {
	limit, inUse := e.backend.Usage()
	return inUse < limit
}

// asker returns the way to ask outside a flight, or nil if there is none now. Only the caller's own connection to
// SQLite is sure to have the caller's database.
func (c *call[R]) asker() asker {
	switch {
	case !c.holdsConn():
		own, _ := c.Query.Detach(nil)
		return own
	case c.catalog.IsLocal() || !c.hasRoom():
		return nil
	}
	return c.backend
}

// renewInBackground has the catalog asked again, for a call whose verdict still holds.
func (c *call[R]) renewInBackground(ctx context.Context, t *sqltext.Text) {
	via := c.asker()
	if via == nil {
		return
	}
	watch, stop := c.lendValues(ctx)
	defer stop()
	renewal := c.catalog.Renew(t, c.catalogConn(via, watch, c.catalog.Patience(), nil))
	if c.catalog.IsLocal() {
		renewal.Wait(ctx)
		return
	}
	// The tenant behind a pointer may change once the call has returned, so the call stays until the hooks have read it.
	if _, pointers := c.Keys.List().AppendSession(nil, c.values(ctx).Session); pointers {
		renewal.WaitUntilSent(ctx)
	}
}

// renewForCache has the catalog asked again, for a call that a cached result might answer. It waits only briefly for a
// connection, and reports whether the question has ended, with or without an answer.
func (c *call[R]) renewForCache(ctx context.Context, t *sqltext.Text) (ended bool) {
	via := c.asker()
	if via == nil {
		return false
	}
	watch, stop := c.lendValues(ctx)
	defer stop()
	conn := c.catalogConn(via, watch, c.timeToSpare(ctx), nil)
	if c.catalog.Asking() && !c.catalog.Renew(t, conn).Wait(ctx) { // that question may be about other names
		return false
	}
	return c.catalog.Renew(t, conn).Wait(ctx)
}

// awaitVerdictAlone gets the verdict for a call that will not wait in a flight. It reports false if that is late.
func (c *call[R]) awaitVerdictAlone(ctx context.Context, t *sqltext.Text) bool {
	via := c.asker()
	if via == nil {
		c.Text = c.catalog.Guess(t)
		return true
	}
	watch, stop := c.lendValues(ctx)
	defer stop()
	conn := c.catalogConn(via, watch, c.timeToSpare(ctx), nil)
	if c.holdsConn() { // calls that hold all the connections must not wait long for one more
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.catalog.BriefWait())
		defer cancel()
	}
	if c.catalog.Await(ctx, t, conn) != nil {
		c.Text = t.Doubt()
		return false
	}
	c.Text, _ = c.catalog.Judge(t)
	return true
}
