package ctxvalues

import (
	"bytes"
	"context"
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
)

// A Watch stands between the driver and the context values during one execution. It shows the driver the values
// of a call that is still waiting, and records those under keys that were not known when the calls were matched.
type Watch struct {
	keys     *Keys
	known    *List
	contexts [3]watched // by phase

	mu        sync.Mutex
	source    *Source
	newValues []newValue
	pointer   *Source // the first source from which a session hook got a value that is not plain data
	blind     bool    // the driver asked for a value that nobody could give
}

// A newValue is a value that the driver read under a new key.
type newValue struct {
	key       *key
	value     []byte
	treatment treatment
	from      *Source
}

// Init readies w for calls that were matched by the keys of known.
func (w *Watch) Init(keys *Keys, known *List) {
	w.keys = keys
	w.known = known
}

// Contexts returns the contexts to give the driver: for dialling and resetting, for beginning a transaction, and for
// the statement. They end when ctx does, and have none of its values.
func (w *Watch) Contexts(ctx context.Context) (forSession, forBegin, forStatement context.Context) {
	w.contexts = [...]watched{{ctx, w, session}, {ctx, w, begin}, {ctx, w, statement}}
	return &w.contexts[session], &w.contexts[begin], &w.contexts[statement]
}

// SessionContext returns a context like the first of Contexts, for use beside those.
func (w *Watch) SessionContext(ctx context.Context) context.Context { return &watched{ctx, w, session} }

// Lend makes s, which may be nil, the source of values. Once it returns, the previous source is no longer read.
func (w *Watch) Lend(s *Source) {
	w.mu.Lock()
	w.source = s
	w.mu.Unlock()
}

type watched struct {
	context.Context
	watch *Watch
	phase phase
}

func (c *watched) Value(ctxKey any) any {
	if ctxKey == cancelKey {
		return c.Context.Value(ctxKey)
	}
	return c.watch.read(c.watch.keys.learn(ctxKey, c.phase))
}

// Aside returns a context with the statement's values for code other than the driver, whose reads do not count.
func (w *Watch) Aside(ctx context.Context) context.Context { return &aside{ctx, w} }

type aside struct {
	context.Context
	watch *Watch
}

func (c *aside) Value(ctxKey any) any {
	if ctxKey == cancelKey {
		return c.Context.Value(ctxKey)
	}
	w := c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.source == nil {
		return nil
	}
	return w.source.Statement.Value(ctxKey)
}

func (w *Watch) read(k *key) any {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.source
	if s == nil || s.frozen && !w.known.has(k) {
		w.blind = w.blind || k.counts
		return nil
	}
	v := s.value(k)
	if !k.counts {
		return v
	}
	if !w.known.has(k) {
		w.recordLocked(k, s)
	}
	if isPlain(v) {
		return argkey.CopyPlain(v) // the driver may keep it for longer than its call waits
	}
	if k.phase == session && w.pointer == nil {
		w.pointer = s
	}
	return v
}

func (w *Watch) recordLocked(k *key, s *Source) {
	for _, r := range w.newValues {
		if r.from == s && r.key.phase == k.phase && r.key.key == k.key {
			return // a driver may read a key for each row
		}
	}
	value, t := s.appendValue(nil, k)
	w.newValues = append(w.newValues, newValue{k, value, t, s})
}

// SessionSound reports whether the session hooks, which must have returned, saw the values of one real call. They
// did not if they were given a pointer by a call that has returned since: what it points to may have been reused.
func (w *Watch) SessionSound() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.blind && (w.pointer == nil || w.pointer == w.source && !w.source.frozen)
}

// Blind reports whether the driver has gone without a value, so that its result is nobody's.
func (w *Watch) Blind() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.blind
}

// Findings are the values that an execution read under new keys. Most executions have none.
type Findings []newValue

// Findings returns what has been read so far.
func (w *Watch) Findings() Findings {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.newValues[:len(w.newValues):len(w.newValues)]
}

// Fit reports whether the execution's result may answer the call of s.
func (f Findings) Fit(s *Source) bool {
	var buf [128]byte
	for _, r := range f {
		if r.from == s {
			continue
		}
		value, t := s.appendValue(buf[:0], r.key)
		if t == opaque || t != r.treatment || !bytes.Equal(value, r.value) {
			return false
		}
	}
	return true
}

// Listed reports whether all the keys are now in the List, so that a key made from that stands for the result.
func (f Findings) Listed() bool {
	for _, r := range f {
		if r.key.index == unlisted {
			return false
		}
	}
	return true
}

// ChangesKey reports whether a call's key would have been another, had the keys been known.
func (f Findings) ChangesKey() bool {
	for _, r := range f {
		if len(r.value) > 0 || r.treatment == opaque {
			return true
		}
	}
	return false
}

// cancelKey is the key under which package context looks for a parent that it can cancel children through. It
// is a plain *int, so only asking for it tells it from an application's key.
var cancelKey = func() any {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	spy := &keySpy{Context: ended}
	_ = context.Cause(spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return s.Context.Value(key)
}
