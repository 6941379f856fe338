package match

import (
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// The stream speaks only for its own server. Rows from a replica may be older than a change that has already been
// matched, and after a failover the changes happen elsewhere. So each connection is asked once which server it has
// reached. Since a pooler can change that unseen, one is asked again while cached results are in use.

// OtherServer is the problem of a handle whose connections do not all reach the stream's server.
const OtherServer = "the handle's connections reach another server or database than the stream, or may not ask which"

// distrustFor is how long nothing is cached after a connection to another server was last used.
const distrustFor = 10 * time.Second

// A ConnServer is what one connection has said about its server. Only the connection's holder may use it.
type ConnServer struct {
	answer  string
	askedAt clock.Instant
}

// CheckConn comes before a connection is used. ask sends [changes.ServerQuestion] there, and returns the empty string
// if the server refuses it. The error is ask's.
func (m *Matcher) CheckConn(conn *ConnServer, ask func() (string, error)) error {
	p := m.current.Load()
	if p == nil || conn.answer == p.Server {
		return nil
	}
	now := m.clock.Now()
	if !p.within(conn.askedAt, now) {
		answer, err := ask()
		if err != nil {
			return err
		}
		*conn = ConnServer{answer, now}
	}
	m.NoteServer(conn.answer, conn.askedAt)
	return nil
}

// NoteServer takes the answer to a [changes.ServerQuestion] that was sent on one of the handle's connections.
func (m *Matcher) NoteServer(answer string, askedAt clock.Instant) {
	p := m.current.Load()
	if p == nil {
		return
	}
	if answer == p.Server {
		p.serverAt.Raise(askedAt)
		return
	}
	now := m.clock.Now()
	known := p.hasOtherServer(now)
	p.otherServerAt.Raise(now)
	if !known {
		m.Reset()
	}
}

func (p *period) hasOtherServer(now clock.Instant) bool {
	return p.otherServerAt.Load() > now.Minus(distrustFor)
}

// within reports whether at is no more than MaxLag ago.
func (p *period) within(at, now clock.Instant) bool { return at >= now.Minus(p.MaxLag) }
