package pipeline

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

// A waiter is one read's place in a line or a pipeline.
type waiter struct {
	ctx      context.Context
	done     chan struct{} // closed when it is settled, or has become a head
	promoted bool          // guarded by the route's mutex

	// The read's call returns once the waiter is settled, and may then reuse its arguments and its context. So the
	// pipeline touches those only under mu, and only until then.
	mu      sync.Mutex
	settled bool
	read    Read
	answer  string
	conn    Conn
	script  script

	// With neither of these, a settled read has to go again, alone.
	result *replay.Result
	err    error
}

func newWaiter(ctx context.Context, r *Read) *waiter {
	return &waiter{ctx: ctx, read: *r, done: make(chan struct{})}
}

func (s *waiter) outcome() Outcome { return Outcome{Result: s.result, Answer: s.answer, Err: s.err} }

// await returns once s is settled, which it does itself if its context ends.
func (s *waiter) await() {
	select {
	case <-s.done:
	case <-s.ctx.Done():
		s.settle(nil, s.ctx.Err())
	}
}

// errAgain is what the tracer is told of a read that goes again.
var errAgain = errors.New("pgxcollapse: another read of the pipeline was in the way, so this one is sent again")

// with calls use unless s is settled, and reports whether it did.
func (s *waiter) with(use func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.settled {
		return false
	}
	use()
	return true
}

// settle reports false if s was settled before.
func (s *waiter) settle(result *replay.Result, err error) bool {
	return s.with(func() {
		defer close(s.done)
		s.settled, s.result, s.err = true, result, err
		if result != nil {
			s.script.endStep(s.conn, result.CommandTag(), result.Err())
			s.script.end(s.conn, result.Err())
		} else {
			s.script.end(s.conn, cmp.Or(err, errAgain))
		}
	})
}

// A pipeline sends several reads on one connection, with one Sync for all: behind a pooler in transaction mode, a
// connection can change hands at each. It runs on a goroutine of its own, so that any of the reads can leave.
type pipeline struct {
	history *history
	stall   time.Duration
	conn    Conn
	members []*waiter
	answer  string
}

// The server holds answers back until it has run all the reads, so there is no telling which of them is slow. After
// two stalls the reads go again alone, and after a third the connection is closed, which stops the slow one. Counting
// two keeps a pause of this process from passing for the server's.
const stall = 50 * time.Millisecond

func (p *pipeline) run() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	p.history.mu.Lock()
	p.stall = p.history.stall
	p.history.mu.Unlock()
	defer p.watch(ctx, cancel).Stop()
	defer p.history.running.Add(-1)
	defer p.conn.Release()
	returned := false
	defer func() {
		if !returned {
			_ = recover() // it happens again when the read that caused it goes alone, where its caller is told
			p.conn.Kill()
		}
		p.dismiss()
	}()
	if p.plan(ctx) {
		p.send(ctx)
	}
	returned = true
}

func (p *pipeline) watch(ctx context.Context, cancel func()) *time.Timer {
	return time.AfterFunc(p.stall, func() {
		for _, act := range []func(){p.giveUp, cancel} {
			select {
			case <-ctx.Done():
				return
			case <-time.After(p.stall):
				act()
			}
		}
	})
}

func (p *pipeline) giveUp() {
	p.history.startPause()
	p.dismiss()
}

// dismiss sends the reads that have no answer yet on their way.
func (p *pipeline) dismiss() {
	for _, s := range p.members {
		func() {
			defer func() { _ = recover() }() // as in run
			s.settle(nil, nil)
		}()
	}
}

// plan readies each read's trip, and reports whether the pipeline can be sent.
func (p *pipeline) plan(ctx context.Context) bool {
	c, alike, asked := p.conn, true, false
	for _, s := range p.members {
		var err error
		planned := s.with(func() {
			s.conn = c
			s.read.Progress.Connecting(false)
			if err = s.read.Progress.Sending(); err == nil {
				err = s.script.plan(s.ctx, c, &s.read, !asked)
			}
			if c.tracer != nil && alike {
				_, alike = s.read.Group.Party() // a tracer may have used a value that tells the calls apart
			}
		})
		if planned && err == nil {
			err = c.prepare(ctx, s.script.steps)
		}
		if err != nil {
			s.settle(nil, nil) // alone, it gets the error from pgx itself
		}
		asked = asked || planned && err == nil
	}
	return alike && !c.Raw.IsClosed()
}

func (p *pipeline) send(ctx context.Context) {
	c, began := p.conn, time.Now()
	wire := c.Raw.PgConn().StartPipeline(ctx)
	sent := make([]*waiter, 0, len(p.members))
	for _, s := range p.members {
		var err error
		s.with(func() {
			if err = c.encode(s.script.steps); err == nil {
				c.queue(wire, s.script.steps)
				sent = append(sent, s)
			}
		})
		if err != nil {
			s.settle(nil, nil)
		}
	}
	answered := 0
	if wire.Sync() == nil {
		for answered < len(sent) && p.receive(ctx, wire, sent[answered]) {
			answered++
		}
	}
	if answered < len(sent) {
		p.dismiss() // after an error the server skips the rest
	} else if answered > 0 {
		p.history.record(answered, time.Since(began))
	}
	_ = c.finish(ctx, wire) // no read is left to be told
}

// receive settles s with its answer, and reports whether the next read has one too.
func (p *pipeline) receive(ctx context.Context, wire *pgconn.Pipeline, s *waiter) bool {
	c, t := p.conn, &s.script
	// An error is the read's own unless the connection has died, or its statement has to be prepared again.
	own := func(step int, err error) bool {
		return !c.outdated(&t.steps[step], err) && !t.steps[step].question && !c.Raw.IsClosed() && ctx.Err() == nil
	}
	for step := range t.read {
		tag, err := skipRows(wire, &t.steps[step], &p.answer)
		if err != nil {
			if own(step, err) {
				s.settle(nil, err)
			}
			return false
		}
		s.with(func() { t.endStep(c, tag, nil) })
	}

	if s.read.Question != "" && p.answer == "" {
		return false // the read that was to ask has left
	}
	s.with(func() { s.answer = p.answer })

	var result *replay.Result
	if reader, err := nextRows(wire); err != nil {
		result = replay.Failure(c.Recorder.Limits, err)
	} else {
		var stream *replay.Rows
		if result, stream, _ = c.Recorder.Capture(ctx, pgx.RowsFromResultReader(c.Recorder.Map, reader)); stream != nil {
			p.giveUp() // its rows may go on for long
			stream.Close()
			return false
		}
	}
	err := result.Err()
	if err != nil && !own(t.read, err) || !s.settle(result, nil) {
		result.Release()
	}
	if err == nil && t.read > 0 {
		_, err = skipRows(wire, &t.steps[t.read+1], nil)
	}
	return err == nil
}
