package walcollapse

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

var errPeriodOver = errors.New("walcollapse: the schema has changed, or the stream has stopped")

// A source is the part of a Stream that handles use. It outlasts the sessions.
type source struct {
	cfg    Config
	server *pgconn.Config
	health *health

	listeners listeners
	session   atomic.Pointer[session] // nil while none runs

	rows, statements, restarts atomic.Int64
}

func (s *source) Listen(l changes.Listener) (stop func()) { return s.listeners.add(l) }

func (s *source) CatchUp(ctx context.Context, t time.Time) bool {
	session := s.session.Load()
	return session != nil && session.ledger.catchUp(ctx, t)
}

func (s *source) Watch(ctx context.Context, p *changes.Period, objects changes.Objects) error {
	session := s.session.Load()
	if session == nil {
		return errPeriodOver
	}
	return session.watcher.watch(ctx, p, objects)
}

func (s *source) Status() changes.Status {
	now, _ := s.health.state()
	status := changes.Status{
		Following:  now.following,
		Rows:       s.rows.Load(),
		Statements: s.statements.Load(),
		Restarts:   s.restarts.Load(),
	}
	if now.failure != nil {
		status.Problem, status.Remedy = describe(now.failure)
	}
	return status
}

// listeners tells each handle of all that happens, one thing at a time.
type listeners struct {
	mu           sync.Mutex
	all          []*changes.Listener // pointers, since one Listener may be added twice
	period       *changes.Period
	rows, schema time.Time // as in Listener.CaughtUp
}

func (ls *listeners) add(l changes.Listener) (remove func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.all = append(ls.all, &l)
	if ls.period != nil {
		l.Begin(ls.period)
		l.CaughtUp(ls.rows, ls.schema)
	}
	return func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		ls.all = slices.DeleteFunc(ls.all, func(other *changes.Listener) bool { return other == &l })
	}
}

func (ls *listeners) begin(p *changes.Period) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.period = p
	if p == nil {
		ls.rows, ls.schema = time.Time{}, time.Time{}
	}
	for _, l := range ls.all {
		(*l).Begin(p)
	}
}

func (ls *listeners) changed(b *changes.Batch) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.period == nil {
		return
	}
	for _, l := range ls.all {
		(*l).Changed(b)
	}
}

func (ls *listeners) rowsCaughtUp(t time.Time) { ls.caughtUp(&ls.rows, t) }

func (ls *listeners) schemaCaughtUp(t time.Time) { ls.caughtUp(&ls.schema, t) }

func (ls *listeners) caughtUp(which *time.Time, t time.Time) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if t.After(*which) {
		*which = t
	}
	if ls.period == nil {
		return
	}
	for _, l := range ls.all {
		(*l).CaughtUp(ls.rows, ls.schema)
	}
}
