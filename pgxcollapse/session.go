package pgxcollapse

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/internal/session"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// sessions knows in which connections a statement such as SET has left something for their next users.
type sessions struct {
	altered atomic.Int32

	mu     sync.Mutex
	byConn map[*pgx.Conn]*connSession // those that have ever changed, until they close
}

// A connSession follows one connection. Only the connection's holder may use its State.
type connSession struct {
	session.State
	conn    *pgx.Conn
	counted bool // in sessions.altered; guarded by sessions.mu
	dropped bool // a copy of HasDroppedUnseen; guarded by sessions.mu
}

// rolledBackTo follows the Rollback of a nested transaction, and is given its error.
func (s *connSession) rolledBackTo(before session.Snapshot, err error) {
	switch {
	case err == nil:
		s.RolledBackTo(before)
	case errors.Is(err, pgx.ErrTxClosed):
		// Nothing was sent, and the connection may be another caller's by now.
	default:
		s.Doubt()
	}
}

// of returns the session of a connection that the caller holds.
func (ss *sessions) of(conn *pgx.Conn) *connSession {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.byConn[conn]; s != nil {
		return s
	}
	return &connSession{State: session.New(sqltext.Postgres), conn: conn}
}

// report comes before the connection is released, and tells the engine of what has been left in it. s may be nil.
func (ss *sessions) report(p *Pool, s *connSession) {
	if s == nil {
		return
	}
	if s.conn.PgConn().TxStatus() != 'I' {
		return // pgxpool closes a connection that comes back in a transaction
	}
	changes := s.TakeChanges()
	ss.mu.Lock()
	defer ss.mu.Unlock()
	changed := changes.DroppedUnseen || changes.Settings && (s.Altered() || s.counted)
	if !changed {
		return
	}
	s.dropped = s.HasDroppedUnseen()
	ss.countLocked(s, s.Altered())
	p.engine.SessionChanged()
	if ss.byConn[s.conn] != nil {
		return
	}
	if ss.byConn == nil {
		ss.byConn = make(map[*pgx.Conn]*connSession)
	}
	ss.byConn[s.conn] = s
	go ss.forgetWhenClosed(p, s, s.conn.PgConn().CleanupDone())
}

func (ss *sessions) forgetWhenClosed(p *Pool, s *connSession, closed <-chan struct{}) {
	<-closed
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s.counted || s.dropped {
		ss.countLocked(s, false)
		p.engine.SessionChanged()
	}
	delete(ss.byConn, s.conn)
}

func (ss *sessions) countLocked(s *connSession, altered bool) {
	if altered && !s.counted {
		ss.altered.Add(1)
	} else if !altered && s.counted {
		ss.altered.Add(-1)
	}
	s.counted = altered
}
