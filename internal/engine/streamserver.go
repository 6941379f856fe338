package engine

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// This file finds out whether the handle's connections reach the change stream's server, and are alike. match/server.go
// says why.

// A serverQuestion asks on one of the handle's connections which server that has reached. One runs at a time.
type serverQuestion struct {
	began time.Time
	done  chan struct{}
}

// maxServerQuestion ends a question on a connection that has gone silent, so that another can be tried.
const maxServerQuestion = 2 * time.Second

// confirmServer starts the question unless it is running, and waits if the call needs the answer.
func (c *call[R]) confirmServer(ctx context.Context, standing match.Standing) {
	started := c.startServerQuestion(ctx)
	// Where connections are dedicated, the question may have the caller's, whose next statement would then dial.
	if standing == match.ServerUnknown || started && c.cfg.DedicatedConns {
		c.serverQuestion.Load().wait(ctx)
	}
}

func (c *call[R]) startServerQuestion(ctx context.Context) (started bool) {
	if c.serverQuestion.Load() != nil || c.holdsConn() && !c.hasRoom() {
		return false
	}
	watch := c.frozenValues(ctx)
	q := &serverQuestion{began: time.Now(), done: make(chan struct{})}
	if !c.serverQuestion.CompareAndSwap(nil, q) {
		return false
	}
	go c.runServerQuestion(q, watch)
	return true
}

func (e *Engine[R]) runServerQuestion(q *serverQuestion, watch *ctxvalues.Watch) {
	defer close(q.done)
	defer e.serverQuestion.Store(nil)
	defer func() { _ = recover() }() // a driver that panics will do so again, where a caller is told
	ctx, cancel := context.WithTimeout(context.Background(), maxServerQuestion)
	defer cancel()
	_ = e.borrow(ctx, watch, func(ctx context.Context, conn Conn) error { // after an error, the next call asks again
		askedAt := e.clock.Now()
		answer, err := askWhichServer(func(sql string) (Table, error) { return conn.Ask(ctx, sql) })
		if err == nil {
			e.changes.NoteAnswer(answer, askedAt)
		}
		return err
	})
}

// wait does not wait for a question that has been running for longer than ctx has left. q may be nil.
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

// askWhichServer returns the zero Answer if the server refuses to say, or a wrapper of the driver refuses to ask.
func askWhichServer(ask func(sql string) (Table, error)) (match.Answer, error) {
	table, err := ask(match.Question)
	if outage.Is(err) || errors.Is(err, context.Canceled) {
		return match.Answer{}, err
	}
	if len(table) != 1 || len(table[0]) != 2 {
		return match.Answer{}, nil
	}
	return match.Answer{Server: table[0][0], Session: table[0][1]}, nil
}

// noteServerOfTx takes what the server has said in the transaction of a read that was sent at sentAt. That covers a
// connection which was taken before the stream followed, and a pooler that has several servers.
func (e *Engine[R]) noteServerOfTx(answer *serverAnswer, sentAt clock.Instant) {
	if e.changes != nil && answer.id != "" {
		e.changes.NoteServer(answer.id, sentAt)
	}
}

// A ConnState stays with a real connection, for CheckConn.
type ConnState = match.ConnState

// FollowsChanges reports whether the front end has to call CheckConn.
func (e *Engine[R]) FollowsChanges() bool { return e.changes != nil }

// CheckConn comes before each use of a real connection that is in no transaction. tryAnother says that the connection
// was dead. Any other error is one that the call's own statement would have had, such as a pooler's timeout.
func (e *Engine[R]) CheckConn(conn *ConnState, ask func(sql string) (Table, error)) (tryAnother bool, err error) {
	err = e.changes.CheckConn(conn, func() (match.Answer, error) { return askWhichServer(ask) })
	if err == nil {
		return false, nil
	}
	state := outage.SQLState(err)
	return state == "" || strings.HasPrefix(state, "57P"), err // 57P: the server has ended the session
}
