package connpool

import (
	"context"
	"database/sql/driver"
	"sync"
	"sync/atomic"
)

// A Statement stands for one sql.Stmt. database/sql prepares that again on each virtual connection that it meets,
// and those share one real statement on each real connection.
type Statement struct {
	pool  *Pool
	query string
	refs  int // guarded by statements.mu
	ended atomic.Bool
}

type statements struct {
	ended atomic.Uint64 // how many Statements have ended; tells a connection when to sweep its shelf

	mu     sync.Mutex
	latest map[string]*Statement // by query: the one that a sql.Stmt is taken to be when it is prepared again
}

// NewStatement returns a Statement with one reference.
func (p *Pool) NewStatement(query string) *Statement {
	return &Statement{pool: p, query: query, refs: 1}
}

// FindStatement returns a reference to the latest Statement that was published for query, or nil.
func (p *Pool) FindStatement(query string) *Statement {
	ss := &p.statements
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.latest[query]
	if s != nil {
		s.refs++
	}
	return s
}

// Publish lets FindStatement find s, which the database has accepted.
func (s *Statement) Publish() {
	ss := &s.pool.statements
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.latest == nil {
		ss.latest = make(map[string]*Statement)
	}
	ss.latest[s.query] = s
}

// detachAll makes the Statements that are open unknown to FindStatement, since they were prepared in another session.
func (ss *statements) detachAll() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	clear(ss.latest)
}

// Release drops a reference, and reports whether it was the last. Then the real statements are closed: those of idle
// connections now, and the others as their leases end.
func (s *Statement) Release() (last bool) {
	p := s.pool
	ss := &p.statements
	ss.mu.Lock()
	if s.refs--; s.refs > 0 {
		ss.mu.Unlock()
		return false
	}
	if ss.latest[s.query] == s {
		delete(ss.latest, s.query)
	}
	ss.mu.Unlock()
	s.ended.Store(true)
	ss.ended.Add(1)

	p.mu.Lock()
	conns := p.takeIdleWhereLocked(func(c *Conn) bool { return c.shelf.stmts[s].stmt != nil })
	p.mu.Unlock()
	if len(conns) == 0 {
		return true
	}
	var sweeps []<-chan struct{}
	for _, c := range conns {
		sweeps = append(sweeps, inBackground(func() {
			defer p.put(c)
			c.shelf.sweep(ss)
		}))
	}
	// This may be the end of somebody's call, which must not hang on a connection that it never used.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, done := range sweeps {
		waitFor(ctx, done, patience)
	}
	return true
}

// A shelf holds a connection's real statements while they are not in use.
type shelf struct {
	stmts map[*Statement]shelved
	swept uint64 // statements.ended at the last sweep
}

type shelved struct {
	stmt    driver.Stmt
	session string
}

// Take removes and returns the connection's real statement for s, with the session that it was prepared in. It
// returns nil if there is none.
func (c *Conn) Take(s *Statement) (_ driver.Stmt, session string) {
	found := c.shelf.stmts[s]
	delete(c.shelf.stmts, s)
	return found.stmt, found.session
}

// Shelve keeps a real statement for Take.
func (c *Conn) Shelve(s *Statement, stmt driver.Stmt, session string) {
	if _, taken := c.shelf.stmts[s]; taken || s.ended.Load() {
		_ = stmt.Close() // as in database/sql, nobody is there to be told
		return
	}
	if c.shelf.stmts == nil {
		c.shelf.stmts = make(map[*Statement]shelved)
	}
	c.shelf.stmts[s] = shelved{stmt, session}
}

func (sh *shelf) sweep(ss *statements) {
	if ended := ss.ended.Load(); ended != sh.swept {
		sh.swept = ended
		sh.closeWhere(func(s *Statement) bool { return s.ended.Load() })
	}
}

func (sh *shelf) closeWhere(unwanted func(*Statement) bool) {
	for s, found := range sh.stmts {
		if unwanted(s) {
			delete(sh.stmts, s)
			_ = found.stmt.Close() // as in database/sql, nobody is there to be told
		}
	}
}
