package engine

import (
	"cmp"
	"context"
	"encoding/binary"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A call has a name for each thing that can be forgotten and covers it: its tags, each scope that its own extends, its
// statement, and its statement with its arguments. Names are loose on purpose. They leave out context values, Go
// types and spelling, since a name that covers too much costs an execution and one that misses gives a stale row.

// everyScope takes the place of the scope in the names of a global statement. No encoded scope is empty.
var everyScope []byte

// namesOf returns tags and the other names of a call.
func namesOf(t *sqltext.Text, s *scope, args Args, tags []cache.Name) []cache.Name {
	buf := buffers.Get().(*buffer)
	defer buf.release()
	names := append(make([]cache.Name, 0, len(tags)+4), tags...)
	scope := s.appendTo(buf.scope[:0])
	for end := 0; end < len(scope); {
		length, n := binary.Uvarint(scope[end:])
		end += n + int(length)
		names = append(names, cache.NameOf(scope[:end]))
	}
	buf.scope = scope
	if saidGlobal(t) {
		scope = everyScope
	}
	q := queryNamesOf(buf, t, scope, args)
	return append(names, q.statement, cmp.Or(q.call, q.unnamed))
}

// queryNames are the names of a statement in one scope.
type queryNames struct {
	statement cache.Name
	call      cache.Name // with its arguments; zero if one of those has no one text, like a time or a list
	unnamed   cache.Name // of all its calls with such an argument
}

func queryNamesOf(buf *buffer, t *sqltext.Text, scope []byte, args Args) (q queryNames) {
	prefix := binary.LittleEndian.AppendUint64(buf.b[:0], t.LooseSum())
	prefix = append(binary.AppendUvarint(prefix, uint64(len(scope))), scope...)
	q.statement = cache.NameOf(prefix)
	q.unnamed = q.statement + 2 // any other Name will do; an odd one would be a tag's
	buf.b = prefix
	if sum, ok := argkey.Sum(args); ok {
		buf.b = append(binary.BigEndian.AppendUint64(prefix, sum), 0)
		q.call = cache.NameOf(buf.b)
	}
	return q
}

// namesThatMatter returns those of the call's names that may have been forgotten.
func (c *call[R]) namesThatMatter() []cache.Name {
	if !c.cache.NamesMatter() {
		return c.tags
	}
	return namesOf(c.Text, &c.scope, c.Args, c.tags)
}

// forget forgets names here and then in the fleet, whose error it returns.
func (e *Engine[R]) forget(ctx context.Context, names ...cache.Name) error {
	e.cache.Forget(names...)
	if e.fleet == nil || len(names) == 0 {
		return nil
	}
	err := e.fleet.Forget(ctx, names)
	if err != nil {
		e.counters.FleetErrors.Add(1)
	}
	return err
}

// Forget is the public method of that name.
func (e *Engine[R]) Forget(ctx context.Context, query string, args Args) {
	t := e.Texts.Lookup(query)
	s := e.scopeOf(ctx, marksOf(ctx))
	switch {
	case t.Marker.Global:
	case t.Cause == sqltext.CauseNotQuery:
		e.Warnings.forgotNoRead()
	case !s.shareable || !e.seen.unscoped.Load() && (!s.complete || s.empty() && e.seen.scoped.Load()):
		e.Warnings.forgotNothing("Forget")
	}
	buf := buffers.Get().(*buffer)
	defer buf.release()
	var names []cache.Name
	for _, scope := range [][]byte{s.appendTo(nil), everyScope} { // the read's comment may say global
		if q := queryNamesOf(buf, t, scope, args); q.call != 0 {
			names = append(names, q.call, q.unnamed)
		} else {
			names = append(names, q.statement)
		}
	}
	_ = e.forget(context.WithoutCancel(ctx), names...) // the fleet is told when it is back
}

// ForgetScope is the public method of that name.
func (e *Engine[R]) ForgetScope(ctx context.Context) {
	s := e.scopeOf(ctx, marksOf(ctx))
	if !s.shareable {
		e.Warnings.forgotNothing("ForgetScope")
		return
	}
	_ = e.forget(context.WithoutCancel(ctx), cache.NameOf(s.appendTo(nil))) // the fleet is told when it is back
}

// ForgetAll is the public method of that name.
func (e *Engine[R]) ForgetAll() {
	_ = e.forget(context.Background(), cache.Everything) // the fleet is told when it is back
}

// RolledBack says that work was undone which other calls of this process may have read.
func (e *Engine[R]) RolledBack() { e.cache.ForgetAll() }

// seen says which kinds of call there have been. By it Forget warns of a scope that is likely to be missing, and a commit
// of unknown writes spares the cache of a handle that uses no tags.
type seen struct{ scoped, unscoped, tagged atomic.Bool }

func (s *seen) noteTags(tags []cache.Name) {
	if len(tags) > 0 && !s.tagged.Load() {
		s.tagged.Store(true)
	}
}

func (s *seen) note(sc *scope, t *sqltext.Text) {
	kind := &s.scoped
	if t.Marker.Global || sc.empty() {
		kind = &s.unscoped
	}
	if !kind.Load() {
		kind.Store(true)
	}
}
