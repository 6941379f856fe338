package ctxvalues

import (
	"context"
	"encoding/binary"
	"reflect"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
)

// A Source is where the values of one call are. The two contexts differ on a sql.Conn, whose session hooks get
// the context that it was taken with.
type Source struct {
	Session, Statement context.Context
	Begin              context.Context // of the transaction; nil outside one

	// Nesting tells WithScope(1) followed by WithScope(2), which may mean to act as tenant 2, from WithScope(1, 2).
	// It is zero for a scope that was given at once.
	Nesting uint32

	SessionScoped, StatementScoped bool // the context has a scope

	frozen bool // it is a copy, which has only the keys that were known
}

func (s *Source) context(p phase) context.Context {
	switch {
	case p == session:
		return s.Session
	case p == begin && s.Begin != nil:
		return s.Begin
	}
	return s.Statement
}

func (s *Source) value(k *key) any { return s.context(k.phase).Value(k.key) }

// A treatment is what a value means for sharing.
type treatment uint8

const (
	byContent   treatment = iota // calls share if it is equal
	leftToScope                  // the scope is trusted to stand for it
	opaque                       // it cannot be compared and there is no scope, so the call runs alone
)

// appendValue appends what two calls must have in common under k. Plain data counts by content, except that a scope
// stands for whatever is read after the session hooks. Any other value needs a scope. Where the scope stands for a
// value, its nesting counts too.
func (s *Source) appendValue(dst []byte, k *key) ([]byte, treatment) {
	scoped := s.SessionScoped
	if k.phase == statement {
		scoped = s.StatementScoped
	}
	if k.phase == begin && s.Begin == nil {
		return dst, leftToScope // nothing reads it outside a transaction
	}
	if scoped && k.phase != session {
		if s.Nesting == 0 && k.phase == statement {
			return dst, leftToScope
		}
	} else if enc, ok := argkey.AppendPlain(append(append(dst, k.id...), '='), s.value(k)); ok {
		return enc, byContent
	}
	if !scoped {
		return dst, opaque
	}
	return binary.AppendUvarint(append(append(dst, k.id...), '?'), uint64(s.Nesting)), leftToScope
}

// A Verdict is what Append found besides the values.
type Verdict struct {
	// Opaque is the type of a key whose value cannot be compared, in a call that has no scope to stand for it.
	Opaque string

	// Local says that another process could not tell which keys the values belong to.
	Local bool
}

// Append appends the values of s that decide who may share with it. It appends nothing if no key counts.
func (l *List) Append(dst []byte, s *Source) (_ []byte, v Verdict) {
	for _, k := range l.counted {
		before := len(dst)
		var t treatment
		if dst, t = s.appendValue(dst, k); t == opaque {
			return dst, Verdict{Opaque: k.typeName()}
		}
		v.Local = v.Local || k.local && len(dst) > before
	}
	return dst, v
}

// AppendSession is Append for the keys of session hooks alone. It reports whether a value is not plain data.
func (l *List) AppendSession(dst []byte, ctx context.Context) (_ []byte, needsScope bool) {
	s := Source{Session: ctx, SessionScoped: true}
	for _, k := range l.counted {
		if k.phase == session {
			var t treatment
			dst, t = s.appendValue(dst, k)
			needsScope = needsScope || t == leftToScope
		}
	}
	return dst, needsScope
}

// Counts reports whether any key counts.
func (l *List) Counts() bool { return len(l.counted) > 0 }

// Freeze returns a copy of s that can be used after its call has returned. A web framework may then give the
// context, and the bytes of its strings, to another tenant's request. The copy has the values under the listed
// keys, and those that also reads from the statement's context.
func (l *List) Freeze(s *Source, also func(context.Context)) *Source {
	contexts := [...]*frozen{session: {live: s.Session}, begin: {live: s.context(begin)}, statement: {live: s.Statement}}
	for _, k := range l.all {
		contexts[k.phase].Value(k.key)
	}
	also(contexts[statement])
	for _, f := range contexts {
		f.live = nil
	}
	c := *s
	c.Session = contexts[session]
	c.Statement = contexts[statement]
	c.frozen = true
	if c.Begin != nil {
		c.Begin = contexts[begin]
	}
	return &c
}

// A frozen is a context that never ends. For as long as it has a live one, it copies the values that are read.
type frozen struct {
	live         context.Context
	keys, values []any
}

func (*frozen) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*frozen) Done() <-chan struct{}       { return nil }
func (*frozen) Err() error                  { return nil }

func (f *frozen) Value(key any) any {
	if i := slices.Index(f.keys, key); i >= 0 {
		return f.values[i]
	}
	if f.live == nil || !reflect.ValueOf(key).Comparable() {
		return nil
	}
	v := f.live.Value(key)
	if isPlain(v) {
		v = argkey.CopyPlain(v)
	}
	f.keys, f.values = append(f.keys, key), append(f.values, v)
	return v
}

func isPlain(v any) bool {
	var buf [64]byte
	_, plain := argkey.AppendPlain(buf[:0], v)
	return plain
}
