package engine

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
)

// A scope is who a call is made for, as the application has said.
type scope struct {
	tenant  string // from Config.Scope
	parts   []byte // from WithScope, encoded
	nesting uint32

	shareable    bool // Config.Scope has given a tenant, and no other scope disagrees
	complete     bool // RequireScope is satisfied
	given        bool // there is a scope, and no part of it is empty
	sessionGiven bool // the context of the session hooks has it too
}

func (e *Engine[R]) scopeOf(ctx context.Context, m *marks) scope {
	s := scope{parts: m.parts, nesting: m.nesting}
	if e.cfg.Scope != nil {
		s.tenant = e.cfg.Scope(ctx)
	}
	s.given = !s.empty() && !m.emptyPart
	s.sessionGiven = s.given
	s.shareable = e.cfg.Scope == nil || s.tenant != ""
	s.complete = s.given || !e.cfg.RequireScope
	return s
}

// findScope sets the call's scope, and reports whether that lets it be shared.
func (c *call[R]) findScope(ctx context.Context) bool {
	c.scope = c.scopeOf(ctx, c.Mark.marks)
	if c.Text.Marker.Global {
		return true
	}
	if c.Tx != nil {
		c.scope.combine(c.scopeOf(c.Tx.ctx, marksOf(c.Tx.ctx)))
	}
	if c.SessionContext != nil {
		c.scope.combine(c.scopeOf(c.SessionContext, marksOf(c.SessionContext)))
	}
	return c.scope.shareable && (c.scope.complete || c.Tx != nil && c.Tx.setup.saysWhoAsks())
}

func (s *scope) empty() bool { return s.tenant == "" && len(s.parts) == 0 }

// combine takes in the scope of the context that a sql.Conn or a transaction began with. Its session belongs to that one, so a
// statement in any other scope must not be shared.
func (s *scope) combine(began scope) {
	switch {
	case began.empty():
		s.sessionGiven = false
	case s.empty():
		*s = began
		s.given = false // the statement's own context still has none
	case s.tenant != began.tenant || !bytes.Equal(s.parts, began.parts) || s.nesting != began.nesting:
		s.shareable = false
	}
}

// appendTo appends the scope's parts, of which the tenant is always the first.
func (s *scope) appendTo(dst []byte) []byte { return append(appendPart(dst, s.tenant), s.parts...) }

// appendPart puts the length first, so that one encoded scope is a prefix of another only if its parts are.
func appendPart(dst []byte, part string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(part))), part...)
}

// values returns where the call's context values are.
func (c *call[R]) values(ctx context.Context) ctxvalues.Source {
	s := ctxvalues.Source{
		Session: ctx, Statement: ctx, Nesting: c.scope.nesting,
		SessionScoped: c.scope.sessionGiven, StatementScoped: c.scope.given,
	}
	if c.SessionContext != nil {
		s.Session = c.SessionContext
	}
	if c.Tx != nil {
		s.Begin = c.Tx.ctx
	}
	return s
}

// SessionID returns a text that is equal for two contexts only if the session hooks make the same session of
// them. It reports false if that cannot be told.
func (e *Engine[R]) SessionID(ctx context.Context) (string, bool) {
	id, needsScope := e.Keys.List().AppendSession(nil, ctx)
	if !needsScope {
		return string(id), true
	}
	s := e.scopeOf(ctx, marksOf(ctx))
	return string(s.appendTo(binary.AppendUvarint(id, uint64(s.nesting)))), s.given
}
