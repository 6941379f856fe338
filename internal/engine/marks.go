package engine

import (
	"context"
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

type marksKey struct{}

// marks is a context that holds all of this module's values, so that a call needs one lookup.
type marks struct {
	context.Context
	*labels
	fresh  Freshness
	allow  bool
	bypass bool
}

// labels are what a request sets once. They are apart so that Allow, which may come with each call, copies little.
type labels struct {
	parts     []byte // of the scope, encoded
	nesting   uint32 // see ctxvalues.Source
	emptyPart bool
	tags      []cache.Name
	tagCount  int    // a tag can have more than one name
	badTags   string // why tags lacks some
}

var noMarks = marks{labels: new(labels)}

func marksOf(ctx context.Context) *marks {
	if m, ok := ctx.Value(marksKey{}).(*marks); ok {
		return m
	}
	return &noMarks
}

func newMarks(parent context.Context) *marks {
	m := *marksOf(parent)
	m.Context = parent
	return &m
}

// newLabels is newMarks for a caller that changes the labels.
func newLabels(parent context.Context) *marks {
	m := newMarks(parent)
	own := *m.labels
	own.parts, own.tags = slices.Clip(own.parts), slices.Clip(own.tags)
	m.labels = &own
	return m
}

func (m *marks) Value(key any) any {
	if key == (marksKey{}) {
		return m
	}
	return m.Context.Value(key)
}

// String keeps the scope out of a printed context.
func (*marks) String() string { return "sqlcollapse.context" }

// Allow is the public function of that name.
func Allow(ctx context.Context, f Freshness) context.Context {
	m := newMarks(ctx)
	m.allow = true
	m.fresh = f
	return m
}

// Bypass is the public function of that name.
func Bypass(ctx context.Context) context.Context {
	m := newMarks(ctx)
	m.bypass = true
	return m
}

// WithScope is the public function of that name.
func WithScope(ctx context.Context, parts []string) context.Context {
	m := newLabels(ctx)
	if len(m.parts) > 0 && len(parts) > 0 {
		m.nesting = m.nesting*65599 + uint32(len(m.parts))
	}
	for _, part := range parts {
		m.parts = appendPart(m.parts, part)
		m.emptyPart = m.emptyPart || part == ""
	}
	return m
}

// A Mark is why a query goes to the engine: its context's marks, and the mode.
type Mark struct {
	*marks
	mode  Mode
	asked bool // the application marked it, and not only the mode
}

// MarkOf reports false for a query that the front end should send as the bare driver would.
func (e *Engine[R]) MarkOf(ctx context.Context, t *sqltext.Text) (Mark, bool) {
	e.noteHiddenWrite(t)
	m := Mark{marks: marksOf(ctx), mode: e.Mode()}
	m.asked = m.allow || t.Marker.Present || e.cfg.Match != nil && e.cfg.Match(t.SQL)
	return m, m.asked || m.bypass || m.mode == ModeAll || m.mode == ModeObserve
}

// MayShare reports whether a query of t under ctx could be shared, as far as can be told without its arguments.
func (e *Engine[R]) MayShare(ctx context.Context, t *sqltext.Text) bool {
	m, marked := e.MarkOf(ctx, t)
	reason, _ := m.obstacle(t.Judged(), false)
	return marked && reason == "" && m.mode != ModeObserve
}
