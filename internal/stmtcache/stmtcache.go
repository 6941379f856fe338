// Package stmtcache lets virtual connections share prepared statements. database/sql prepares a sql.Stmt again on each
// virtual connection that it meets, and all of those use one real statement on each real connection.
package stmtcache

import (
	"database/sql/driver"
	"sync"
	"sync/atomic"
)

// A Cache knows the open statements of one pool. It is safe for concurrent use.
type Cache struct {
	onEnd func(*Statement)
	ended atomic.Uint64 // how many Statements have ended; tells a connection when to look for them

	mu        sync.Mutex
	published map[string]*Statement // by query: the one that a sql.Stmt is taken to be when it is prepared again
}

// A Statement stands for one sql.Stmt.
type Statement struct {
	cache *Cache
	query string
	refs  int // guarded by Cache.mu
	ended atomic.Bool
}

// New returns a Cache that calls onEnd, under no lock, when a Statement loses its last reference.
func New(onEnd func(*Statement)) *Cache {
	return &Cache{onEnd: onEnd, published: make(map[string]*Statement)}
}

// Open returns a new Statement with one reference.
func (c *Cache) Open(query string) *Statement {
	return &Statement{cache: c, query: query, refs: 1}
}

// Find returns a reference to the latest Statement that was published for query, or nil.
func (c *Cache) Find(query string) *Statement {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.published[query]
	if s != nil {
		s.refs++
	}
	return s
}

// UnpublishAll hides the open Statements from Find. It is for when a session has changed since they were prepared.
func (c *Cache) UnpublishAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.published)
}

// Publish lets Find return s, which the database has accepted.
func (s *Statement) Publish() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.published[s.query] = s
}

// Release drops a reference, and reports whether it was the last.
func (s *Statement) Release() (last bool) {
	c := s.cache
	c.mu.Lock()
	s.refs--
	last = s.refs == 0
	if last && c.published[s.query] == s {
		delete(c.published, s.query)
	}
	c.mu.Unlock()
	if last {
		s.ended.Store(true)
		c.ended.Add(1)
		c.onEnd(s)
	}
	return last
}

// Prepared holds one connection's real statements while they are not in use. The zero value is empty.
type Prepared struct {
	stmts     map[*Statement]realStatement
	seenEnded uint64 // Cache.ended at the last CloseEnded
}

type realStatement struct {
	stmt    driver.Stmt
	session string
}

// Has reports whether there is a real statement for s.
func (p *Prepared) Has(s *Statement) bool {
	_, ok := p.stmts[s]
	return ok
}

// Take removes and returns the real statement for s, with the session that it was prepared in. It returns nil if there
// is none.
func (p *Prepared) Take(s *Statement) (_ driver.Stmt, session string) {
	found := p.stmts[s]
	delete(p.stmts, s)
	return found.stmt, found.session
}

// Put keeps a real statement for Take, or closes it if it is not needed.
func (p *Prepared) Put(s *Statement, stmt driver.Stmt, session string) {
	if p.Has(s) || s.ended.Load() {
		_ = stmt.Close() // as in database/sql, nobody is there to be told
		return
	}
	if p.stmts == nil {
		p.stmts = make(map[*Statement]realStatement)
	}
	p.stmts[s] = realStatement{stmt, session}
}

// CloseEnded closes the real statements of the Statements in c that have ended.
func (p *Prepared) CloseEnded(c *Cache) {
	ended := c.ended.Load()
	if ended == p.seenEnded {
		return
	}
	p.seenEnded = ended
	for s := range p.stmts {
		if s.ended.Load() {
			p.close(s)
		}
	}
}

// CloseAll closes all the real statements.
func (p *Prepared) CloseAll() {
	for s := range p.stmts {
		p.close(s)
	}
}

func (p *Prepared) close(s *Statement) {
	stmt, _ := p.Take(s)
	_ = stmt.Close() // as in database/sql, nobody is there to be told
}
