package pipeline

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

// A pipeline sends several reads in one round trip. It runs on a goroutine of its own, so that any of them can leave.
//
// Each read has its own transaction, whatever its text says: a view, an operator or a cast can make a setting that
// the next read would see. One statement between two reads ends the first transaction and begins the second.
type pipeline struct {
	history *history
	conn    Conn
	members []*waiter

	roundTrip roundTrip
	asked     bool   // whether the reads have a question
	answer    string // to that
}

const nextTransaction = "commit and chain"

// The server holds answers back until it has run all the reads, so there is no telling which of them is slow. After
// two stalls the reads go again alone, and after a third the connection is closed, which stops the slow one. Counting
// two keeps a pause of this process from passing for the server's.
const defaultStall = 50 * time.Millisecond

// startPipeline settles each of the members in time, and releases c.
func startPipeline(h *history, c Conn, members []*waiter) {
	h.running.Add(1)
	p := &pipeline{history: h, conn: c, members: members}
	go p.run()
}

func (p *pipeline) run() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stallTimer := p.watchForStall(ctx, cancel)
	defer stallTimer.Stop()
	defer p.history.running.Add(-1)
	defer p.conn.Release()
	returned := false
	defer func() {
		if !returned {
			_ = recover() // it happens again when the read that caused it goes alone, where its caller is told
			p.conn.Kill()
		}
		p.sendRestAlone()
	}()
	if p.prepare(ctx) {
		p.send(ctx)
	}
	returned = true
}

func (p *pipeline) watchForStall(ctx context.Context, cancel func()) *time.Timer {
	p.history.mu.Lock()
	stall := p.history.stall
	p.history.mu.Unlock()
	stallsAgain := func() bool {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(stall):
			return true
		}
	}
	return time.AfterFunc(stall, func() {
		if stallsAgain() {
			p.giveUp()
		}
		if stallsAgain() {
			cancel()
		}
	})
}

func (p *pipeline) giveUp() {
	p.history.startPause()
	p.sendRestAlone()
}

// sendRestAlone lets the reads that have no answer yet go again, each by itself.
func (p *pipeline) sendRestAlone() {
	for _, w := range p.members {
		w.sendAlone()
	}
}

// prepare readies each read's script, and reports whether the pipeline can be sent.
func (p *pipeline) prepare(ctx context.Context) bool {
	c := p.conn
	for _, w := range p.members {
		var err error
		alike := true
		present := w.unlessSettled(func() {
			err = w.startLocked(c)
			if c.tracer != nil {
				_, alike = w.read.Group.GroupKey() // the tracer may have used a value that tells the calls apart
			}
		})
		if !alike {
			return false
		}
		if IsContextError(err) {
			w.settle(Reply{Err: err})
		}
		if present && err == nil {
			err = c.prepare(ctx, &w.script, w.unlessSettled)
		}
		if err != nil {
			w.sendAlone() // it then gets the error from pgx itself
		}
	}
	return !c.Raw.IsClosed()
}

func (p *pipeline) send(ctx context.Context) {
	began := time.Now()
	p.roundTrip = p.conn.startRoundTrip(ctx)
	sent := p.write()
	if len(sent) > 0 && p.roundTrip.Sync() == nil && p.receive(sent) {
		p.history.record(len(sent), time.Since(began))
	} else {
		p.sendRestAlone() // after an error the server skips them, and they need not wait for the rollback
	}
	_ = p.roundTrip.finish() // no read is left to be told
}

// write returns the reads that it has written.
func (p *pipeline) write() []*waiter {
	t := &p.roundTrip
	sent := make([]*waiter, 0, len(p.members))
	for _, w := range p.members {
		var err error
		w.unlessSettled(func() {
			s := &w.script
			if err = p.conn.encode(s.steps); err != nil {
				return
			}
			if len(sent) > 0 {
				t.writePrepared(nextTransaction)
			} else {
				t.writeStep(s.steps, 0)
				p.asked = w.read.Question != ""
				if p.asked {
					t.writePrepared(w.read.Question)
				}
			}
			t.writeSetup(s)
			t.writeRead(s)
			sent = append(sent, w)
		})
		if err != nil {
			w.sendAlone()
		}
	}
	if len(sent) > 0 {
		t.write("commit")
	}
	return sent
}

var beginTag = pgconn.NewCommandTag("BEGIN")

// receive settles the reads with their answers until something fails, and reports whether nothing did.
func (p *pipeline) receive(sent []*waiter) bool {
	t := &p.roundTrip
	_, err := t.skipRows()
	if err == nil && p.asked {
		p.answer, err = t.nextText()
	}
	if err != nil {
		p.sharedStatementFailed(err)
		return false
	}
	for _, w := range sent {
		w.unlessSettled(func() { w.script.endStep(p.conn, beginTag, nil) })
		if !p.receiveSetup(w) || !p.receiveRead(w) {
			return false
		}
	}
	return true
}

// sharedStatementFailed follows an error of BEGIN, the question or a COMMIT. The next pipeline might well fail alike.
func (p *pipeline) sharedStatementFailed(err error) {
	p.conn.noticeDeallocation(err)
	if p.isLasting(err) {
		p.history.startPause()
	}
}

// isLasting reports whether a read would get err too if it went again alone.
func (p *pipeline) isLasting(err error) bool {
	return !isStale(err) && !p.conn.Raw.IsClosed() && p.roundTrip.ctx.Err() == nil
}

func (p *pipeline) receiveSetup(w *waiter) bool {
	s := &w.script
	for i := 1; i < s.readIndex(); i++ {
		tag, err := p.roundTrip.skipRows()
		if err != nil {
			p.conn.invalidate(&s.steps[i], err)
			if p.isLasting(err) {
				w.settle(Reply{Err: err})
			}
			return false
		}
		w.unlessSettled(func() { s.endStep(p.conn, tag, nil) })
	}
	return true
}

// receiveRead reads the rows of w and the end of its transaction. Rows count only once that has committed.
func (p *pipeline) receiveRead(w *waiter) bool {
	result := p.capture(w.script.read())
	if result == nil {
		return false
	}
	err := result.Err()
	final := true
	if err != nil {
		p.conn.invalidate(w.script.read(), err)
		final = p.isLasting(err)
	} else if _, err = p.roundTrip.skipRows(); err != nil {
		p.sharedStatementFailed(err)
		final = false
	}
	if !final || !w.settle(Reply{Result: result, Answer: p.answer}) {
		result.Release()
	}
	return err == nil
}

// capture stores the rows of a read, or its error. If they cannot be stored it gives the pipeline up, and returns nil.
func (p *pipeline) capture(read *step) *replay.Result {
	recorder := &p.conn.Recorder
	reader, err := p.roundTrip.nextRead(read)
	if err != nil {
		return replay.Failure(recorder.Limits, err)
	}
	result, stream, _ := recorder.Capture(p.roundTrip.ctx, pgx.RowsFromResultReader(recorder.Map, reader))
	if stream != nil {
		p.giveUp() // its rows may go on for long
		stream.Close()
	}
	return result
}
