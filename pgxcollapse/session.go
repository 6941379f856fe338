package pgxcollapse

import (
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
	byConn map[*pgx.Conn]*connSession
}

type connSession struct {
	session.State
	altered bool
}

// ran follows statements that may have changed the session of conn.
func (ss *sessions) ran(p *Pool, conn *pgx.Conn, texts []*sqltext.Text, failed bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s, known := ss.byConn[conn]
	if !known {
		s = new(connSession)
	}
	for _, t := range texts {
		s.Ran(t, true, failed) // pgxpool closes a connection that comes back in a transaction, so only settings last
	}
	touched, altered := s.TakeChanges().Settings, s.Altered()
	if !touched || !altered && !s.altered {
		return
	}
	ss.setLocked(p, s, altered)
	if known {
		return
	}
	if ss.byConn == nil {
		ss.byConn = make(map[*pgx.Conn]*connSession)
	}
	ss.byConn[conn] = s
	go ss.awaitClose(p, conn, conn.PgConn().CleanupDone())
}

func (ss *sessions) awaitClose(p *Pool, conn *pgx.Conn, closed <-chan struct{}) {
	<-closed
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.byConn[conn]; s.altered {
		ss.setLocked(p, s, false)
	}
	delete(ss.byConn, conn)
}

func (ss *sessions) setLocked(p *Pool, s *connSession, altered bool) {
	if altered && !s.altered {
		ss.altered.Add(1)
	} else if !altered && s.altered {
		ss.altered.Add(-1)
	}
	s.altered = altered
	p.engine.SessionChanged()
}
