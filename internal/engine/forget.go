package engine

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A call has a name for each thing that can be forgotten and covers it: each scope that its own extends, its
// statement, and its statement with its arguments. Names are loose on purpose. They leave out context values, Go
// types and spelling, since a name that covers too much costs an execution and one that misses gives a stale row.

// everyScope takes the place of the scope in the names of a global statement. No encoded scope is empty.
var everyScope []byte

func (e *Engine[R]) namesOf(t *sqltext.Text, s *scope, args Args) []cache.Name {
	buf := buffers.Get().(*buffer)
	defer buf.release()
	names := make([]cache.Name, 0, 4)
	scope := s.appendTo(buf.scope[:0])
	for end := 0; end < len(scope); {
		length, n := binary.Uvarint(scope[end:])
		end += n + int(length)
		names = append(names, e.scopeName(scope[:end]))
	}
	if buf.scope = scope; t.Marker.Global {
		scope = everyScope
	}
	statement, call, _ := e.queryNames(buf, t, scope, args)
	return append(names, statement, call)
}

func (e *Engine[R]) scopeName(scope []byte) cache.Name {
	return cache.Name(maphash.Bytes(e.seed, scope))
}

// queryNames returns the names of a statement in a scope, and of its calls with args. If those have no loose form,
// the second stands for all such calls, and ok is false.
func (e *Engine[R]) queryNames(buf *buffer, t *sqltext.Text, scope []byte, args Args) (statement, call cache.Name, ok bool) {
	prefix := binary.LittleEndian.AppendUint64(buf.b[:0], t.LooseSum())
	prefix = append(binary.AppendUvarint(prefix, uint64(len(scope))), scope...)
	statement = cache.Name(maphash.Bytes(e.seed, prefix))
	if buf.b, ok = args.AppendLooseArgs(prefix); !ok {
		return statement, ^statement, false
	}
	return statement, cache.Name(maphash.Bytes(e.seed, append(buf.b, 0))), true
}

// lookUpForgets finds out when the call was last forgotten.
func (c *call[R]) lookUpForgets() {
	if c.names == nil && c.cache.NamesMatter() {
		c.names = c.namesOf(c.Text, &c.scope, c.Query)
	}
	if c.forgotten = c.cache.Forgotten(c.names); !c.Text.Marker.Global {
		c.forgotten.Recorded = max(c.forgotten.Recorded, c.sessionChanged.Load())
	}
}

// Forget is the public method of that name.
func (e *Engine[R]) Forget(ctx context.Context, query string, args Args) {
	t, s := e.Texts.Lookup(query), e.scopeOf(ctx, marksOf(ctx))
	if t.Marker.Global || e.seen.global.Load() {
		e.forgetQuery(t, everyScope, args)
	}
	switch {
	case t.Marker.Global:
	case t.Cause == sqltext.CauseNotQuery:
		e.Warnings.forgotNoRead()
	case !s.shareable || s.empty() && e.seen.scoped.Load() && !e.seen.unscoped.Load():
		e.Warnings.forgotNothing("Forget")
	}
	e.forgetQuery(t, s.appendTo(nil), args)
}

func (e *Engine[R]) forgetQuery(t *sqltext.Text, scope []byte, args Args) {
	buf := buffers.Get().(*buffer)
	defer buf.release()
	if statement, call, ok := e.queryNames(buf, t, scope, args); ok {
		e.cache.Forget(call, ^statement)
	} else {
		e.cache.Forget(statement)
	}
}

// ForgetScope is the public method of that name.
func (e *Engine[R]) ForgetScope(ctx context.Context) {
	s := e.scopeOf(ctx, marksOf(ctx))
	if e.cfg.Scope != nil && s.tenant == "" {
		e.Warnings.forgotNothing("ForgetScope")
		return
	}
	e.cache.Forget(e.scopeName(s.appendTo(nil)))
}

// ForgetAll is the public method of that name.
func (e *Engine[R]) ForgetAll() { e.cache.ForgetAll() }

// SessionChanged says that reads may give other rows from now on, because a statement such as USE or SET has
// changed a pooled connection, or such a connection has closed. Global statements are the same in every session.
func (e *Engine[R]) SessionChanged() { e.sessionChanged.Raise(e.clock.Tick()) }

// seen says which kinds of call there have been, so that Forget can tell what it is likely to mean.
type seen struct{ scoped, unscoped, global atomic.Bool }

func (s *seen) note(sc *scope, t *sqltext.Text) {
	kind := &s.scoped
	if t.Marker.Global {
		kind = &s.global
	} else if sc.empty() {
		kind = &s.unscoped
	}
	if !kind.Load() {
		kind.Store(true)
	}
}
