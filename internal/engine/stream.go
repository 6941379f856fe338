package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
)

// This file answers calls with the results that the change stream has shown unchanged. depends.go caches those.

// followChanges must come before the first query.
func (e *Engine[R]) followChanges(source changes.Source) {
	e.changes = match.New(source, e.clock, func() {
		if e.catalog != nil {
			e.catalog.SchemaChanged()
		}
	})
}

// Changes describes the change stream, and reports false if the handle has none.
func (e *Engine[R]) Changes() (match.Status, bool) {
	if e.changes == nil {
		return match.Status{}, false
	}
	return e.changes.Status(), true
}

// dropPlans follows something that may have made plans wrong, and that the stream does not show at once.
func (e *Engine[R]) dropPlans() {
	if e.changes != nil {
		e.changes.Reset()
	}
}

// isUnchanged reports whether the stream shows a cached result to be right for the call. It may wait briefly for that.
func (c *call[R]) isUnchanged(ctx context.Context, entry *cache.Entry[Result[R]], now time.Duration) bool {
	if entry.Depends == nil {
		return false
	}
	standing := c.changes.Judge(entry.Depends, entry.SentAt, c.notBefore, clock.At(now))
	if standing == match.NotCaughtUp || standing == match.ServerUnknown {
		standing = c.awaitStream(ctx, entry)
	}
	if standing == match.ServerDue {
		c.askWhichServer(ctx)
	}
	return standing <= match.ServerDue
}

// awaitStream makes the round trips that a result lacks, or waits for those that others have begun.
func (c *call[R]) awaitStream(caller context.Context, entry *cache.Entry[Result[R]]) match.Standing {
	judge := func() match.Standing { return c.changes.Judge(entry.Depends, entry.SentAt, c.notBefore, c.clock.Now()) }
	patience := match.Patience(time.Duration(clock.At(entry.Arrived) - entry.SentAt))
	ctx, cancel := context.WithTimeout(caller, withinHalfOfDeadline(caller, patience))
	defer cancel()

	if judge() == match.NotCaughtUp && !c.changes.CatchUp(ctx, entry.Depends, c.notBefore) {
		if ctx.Err() != nil && caller.Err() == nil {
			c.changes.GaveUp(c.notBefore)
		}
		return match.Refused
	}
	if judge() == match.ServerUnknown {
		c.askWhichServer(caller).wait(ctx)
	}
	return judge()
}

// A serverQuestion asks on one of the handle's connections which server that has reached.
type serverQuestion struct {
	began time.Time
	done  chan struct{}
}

// serverQuestions lets one run at a time.
type serverQuestions struct {
	running atomic.Pointer[serverQuestion]
}

// askWhichServer starts the question in the background, unless it is running. It returns nil if it cannot.
func (c *call[R]) askWhichServer(ctx context.Context) *serverQuestion {
	running := &c.serverQuestions.running
	if q := running.Load(); q != nil {
		return q
	}
	via := c.asker()
	q := &serverQuestion{began: time.Now(), done: make(chan struct{})}
	if via == nil || !running.CompareAndSwap(nil, q) {
		return running.Load()
	}
	e, watch := c.Engine, c.frozenValues(ctx)
	go func() {
		defer close(q.done)
		defer running.Store(nil)
		defer func() { _ = recover() }() // a driver that panics will do so again, where a caller is told
		ctx, cancel := context.WithTimeout(context.Background(), maxServerQuestion)
		defer cancel()
		var askedAt clock.Instant
		progress := &questionProgress{watch: watch, sending: func() { askedAt = e.clock.Now() }}
		x := Execution{Session: watch.SessionContext(ctx), Shared: true, Urgent: true, Progress: progress}
		if table, err := via.Ask(watch.Aside(ctx), x, changes.ServerQuestion); err == nil {
			e.changes.NoteServer(firstCell(table), askedAt)
		}
	}()
	return q
}

// maxServerQuestion ends a question on a connection that has gone silent, so that another can be tried.
const maxServerQuestion = 2 * time.Second

// wait does not wait for a question that has long been running. q may be nil.
func (q *serverQuestion) wait(ctx context.Context) {
	deadline, _ := ctx.Deadline()
	if q == nil || time.Since(q.began) > time.Until(deadline) {
		return
	}
	select {
	case <-q.done:
	case <-ctx.Done():
	}
}

// A ConnServer stays with a real connection, for CheckConn.
type ConnServer = match.ConnServer

// FollowsChanges reports whether the front end has to call CheckConn.
func (e *Engine[R]) FollowsChanges() bool { return e.changes != nil }

// CheckConn comes before each use of a real connection that is in no transaction. After an error the connection is lost.
func (e *Engine[R]) CheckConn(conn *ConnServer, ask func(sql string) (Table, error)) error {
	return e.changes.CheckConn(conn, func() (string, error) {
		table, err := ask(changes.ServerQuestion)
		if refusedQuestion(err) {
			return "", nil
		}
		return firstCell(table), err
	})
}

func firstCell(table Table) string {
	if len(table) == 0 || len(table[0]) == 0 {
		return ""
	}
	return table[0][0]
}
