package pgxcollapse

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// A party is what the reads of one pipeline have in common, besides their text.
type party struct {
	values string // see engine.Party
	ownTx  bool
}

// A line is the reads of one party that need a connection. Its heads are asking pgxpool for one, and there are always
// enough of them to take the others along. Those wait here, so that pgxpool and its hooks see no call being withdrawn.
//
// It is guarded by its route's mutex.
type line struct {
	route   *route
	party   party
	pool    *Pool
	heads   int
	waiting []*seat
	timer   *time.Timer
}

// linePatience is how long reads wait behind heads that are stuck in a dial or a hook, while a connection is free.
const linePatience = 50 * time.Millisecond

// board gets the read a connection on which it may be sent, or a seat that is settled. With neither, it has to
// get a connection for itself.
func (q *query) board(ctx context.Context, x *engine.Execution) (c conn, _ *seat, err error) {
	if x.Party == nil || x.NoWait || !q.mayTravel() {
		return conn{}, nil, nil
	}
	rs := &q.pool.routes
	r := rs.find(q.text.SQL)
	if r == nil && rs.acquiring.Load() > 0 {
		r = rs.add(q.text.SQL)
	}
	if r == nil {
		rs.acquiring.Add(1)
		defer rs.acquiring.Add(-1)
		c, err = q.connect(ctx, x, false)
		return c, nil, err
	}

	values, known := x.Party.Party()
	if !known || q.pool.sessions.altered.Load() > 0 { // giving a pipeline up would close the altered session
		return conn{}, nil, nil
	}
	l, s := r.enter(ctx, q, x, party{values, q.ownTx()})
	if s == nil || s.awaitTurn(l) {
		var riders []*seat
		if c, riders, err = l.lead(ctx, q, x); len(riders) == 0 {
			return c, nil, err
		}
		s = newSeat(ctx, q, x)
		riders[0] = s
		r.underWay.Add(1)
		go (&pipeline{route: r, conn: c, seats: riders}).run()
		s.await()
	}
	return conn{}, s, nil
}

// enter puts a read into its line. It returns no seat if the read is a head.
func (r *route) enter(ctx context.Context, q *query, x *engine.Execution, p party) (*line, *seat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.lines[p]
	if l == nil {
		l = &line{route: r, party: p, pool: q.pool}
		r.lines[p] = l
	}
	if len(l.waiting) >= l.heads*r.roomLocked() || len(l.waiting) == 0 && !r.crowded() && q.pool.spare() {
		l.heads++
		return l, nil
	}
	s := newSeat(ctx, q, x)
	if l.waiting = append(l.waiting, s); l.timer == nil {
		l.timer = time.AfterFunc(linePatience, l.check)
	}
	return l, s
}

func (l *line) check() {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	if len(l.waiting) > 0 && l.pool.free() > 0 {
		l.promoteLocked()
	}
	if l.heads > 0 {
		l.timer.Reset(linePatience)
	}
}

func (l *line) promoteLocked() {
	s := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	l.heads++
	s.head = true
	close(s.done)
}

// awaitTurn reports whether the read has become a head. If not, its seat is settled.
func (s *seat) awaitTurn(l *line) bool {
	select {
	case <-s.done:
		return s.head
	case <-s.ctx.Done():
	}
	l.route.mu.Lock()
	if i := slices.Index(l.waiting, s); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	head := s.head
	if l.route.mu.Unlock(); !head {
		s.await()
	}
	return head
}

// lead gets a connection for a head, and the reads that go along. The first of those is left empty for the head.
func (l *line) lead(ctx context.Context, q *query, x *engine.Execution) (c conn, riders []*seat, err error) {
	fit := false
	defer func() { riders = l.leave(fit) }() // also if a hook panics
	q.pool.routes.acquiring.Add(1)
	defer q.pool.routes.acquiring.Add(-1)
	if l.route.crowded() {
		runtime.Gosched() // the callers that a pipeline has just answered may be about to ask again
	}
	if c, err = q.connect(ctx, x, false); err == nil {
		_, fit = x.Party.Party()
		fit = fit && travels(c.mode)
	}
	return c, nil, err
}

// leave takes a head out of the line, with riders if its connection is fit for them.
func (l *line) leave(fit bool) (riders []*seat) {
	r := l.route
	r.mu.Lock()
	defer r.mu.Unlock()
	l.heads--
	room := r.roomLocked()
	if n := min(room, len(l.waiting)); fit && n > 0 && r.perRead > 0 {
		riders = append(make([]*seat, 1, 1+n), l.waiting[:n]...)
		clear(l.waiting[:n])
		l.waiting = l.waiting[n:]
	}
	for len(l.waiting) > l.heads*room {
		l.promoteLocked()
	}
	if l.heads == 0 {
		if delete(r.lines, l.party); l.timer != nil {
			l.timer.Stop()
		}
	}
	return riders
}
