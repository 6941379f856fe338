package match

import (
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// The stream speaks only for its own server. Rows from a replica may be older than a change that has already been
// matched, and after a failover the changes happen elsewhere. A plan speaks only for the role and the search path that it
// was made under, and new connections can have others than old ones, as after ALTER ROLE … SET.
//
// So each connection is asked about both before its first use, and again from time to time if it differs. Since a pooler
// can change them unseen, one is also asked while cached results are in use.

// These say why nothing of a handle's is cached.
const (
	otherServer   = "the pool's connections reach another server or database than the stream, or may not ask which"
	mixedSessions = "the pool's connections differ in their role or search_path"
)

// distrustFor is how long nothing is cached after the last sign of either.
const distrustFor = 10 * time.Second

// Question returns the two fields of an Answer.
const Question = changes.ServerQuestion + `, pg_catalog.concat_ws(',', current_user, pg_catalog.current_setting('search_path'))`

// An Answer is what a connection says outside a transaction. It is zero if the server refuses the Question.
type Answer struct{ Server, Session string }

// A ConnState is what one connection has last said. Only the connection's holder may use it.
type ConnState struct {
	answer  Answer
	askedAt clock.Instant
}

// CheckConn comes before a connection is used. ask sends the Question there. The error is ask's.
func (m *Matcher) CheckConn(conn *ConnState, ask func() (Answer, error)) error {
	p := m.current.Load()
	if p == nil || conn.answer.Server == p.Server && m.isLastSession(conn.answer.Session) {
		return nil
	}
	if now := m.clock.Now(); !p.isWithinMaxLag(conn.askedAt, now) {
		answer, err := ask()
		if err != nil {
			return err
		}
		*conn = ConnState{answer, now}
	}
	m.NoteAnswer(conn.answer, conn.askedAt)
	return nil
}

// NoteAnswer takes what one of the handle's connections has said.
func (m *Matcher) NoteAnswer(answer Answer, askedAt clock.Instant) {
	if answer.Session != "" {
		m.noteSession(answer.Session)
	}
	m.NoteServer(answer.Server, askedAt)
}

// NoteServer takes the answer to a [changes.ServerQuestion] that was sent on one of the handle's connections.
func (m *Matcher) NoteServer(server string, askedAt clock.Instant) {
	p := m.current.Load()
	switch {
	case p == nil:
	case server == p.Server:
		p.serverAt.Raise(askedAt)
	default:
		m.distrust(&p.otherServerAt)
	}
}

func (m *Matcher) isLastSession(session string) bool {
	last := m.session.Load()
	return last != nil && *last == session
}

func (m *Matcher) noteSession(session string) {
	last := m.session.Swap(&session)
	if last != nil && *last != session {
		m.distrust(&m.otherSessionAt)
	}
}

// distrust notes one more sign of a problem. The first drops all plans, and no new ones are made while it lasts.
func (m *Matcher) distrust(lastSign *clock.Latest) {
	now := m.clock.Now()
	isFirst := !isRecent(lastSign, now)
	lastSign.Raise(now)
	if isFirst {
		m.Reset()
	}
}

func isRecent(sign *clock.Latest, now clock.Instant) bool {
	return sign.Load() > now.Minus(distrustFor)
}

// connProblem returns why the handle's connections keep everything from being cached, or the empty string.
func (m *Matcher) connProblem(p *period) string {
	switch now := m.clock.Now(); {
	case isRecent(&p.otherServerAt, now):
		return otherServer
	case isRecent(&m.otherSessionAt, now):
		return mixedSessions
	}
	return ""
}

func (p *period) isWithinMaxLag(at, now clock.Instant) bool { return at >= now.Minus(p.MaxLag) }
