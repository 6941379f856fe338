package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

// ErrStepByStep says that a read cannot be sent in one round trip. The connection is open and in no transaction. The
// caller sends the statements through pgx, which then reports whatever is wrong with them.
var ErrStepByStep = errors.New("pgxcollapse: the read has to be sent step by step")

// SendTx sends BEGIN, the question, the setup, the read and COMMIT in one round trip. It returns the read's rows and
// the answer to the question. An error of the read itself is in the rows, as with pgx.
//
// It never releases c, which is free again when it fails or the rows have closed.
func (c Conn) SendTx(ctx context.Context, r *Read) (_ pgx.Rows, answer string, err error) {
	if !Supports(c.mode) {
		return nil, "", ErrStepByStep
	}
	rows := &txRows{conn: c, ctx: ctx}
	s := &rows.script
	if err := rows.send(r); err != nil {
		s.end(c, err)
		if c.Raw.IsClosed() || ctx.Err() != nil {
			return nil, "", err
		}
		return nil, "", ErrStepByStep
	}
	for err == nil && s.ended < s.read {
		var tag pgconn.CommandTag
		if tag, err = skipRows(rows.wire, &s.steps[s.ended], &answer); err == nil {
			s.endStep(c, tag, nil)
		}
	}
	if err == nil {
		rows.reader, err = nextRows(rows.wire)
	}
	if err != nil {
		failed := s.ended
		s.end(c, err)
		_ = c.finish(ctx, rows.wire) // the first error says more
		switch {
		case c.Raw.IsClosed():
		case c.outdated(&s.steps[failed], err) || s.steps[failed].question:
			return nil, "", ErrStepByStep
		case failed == s.read:
			return replay.Failure(c.Recorder.Limits, err).Open(ctx), answer, nil
		}
		return nil, "", err
	}
	rows.Rows = pgx.RowsFromResultReader(c.Recorder.Map, rows.reader)
	return rows, answer, nil
}

// txRows are the rows of SendTx. Closing them reads the rest of the round trip.
type txRows struct {
	pgx.Rows
	conn   Conn
	ctx    context.Context
	script script
	wire   *pgconn.Pipeline
	reader *pgconn.ResultReader
	closed bool
	err    error
}

func (r *txRows) send(read *Read) error {
	c, s := r.conn, &r.script
	if err := s.plan(r.ctx, c, read, true); err != nil {
		return err
	}
	if err := c.prepare(r.ctx, s.steps); err != nil {
		return err
	}
	if err := c.encode(s.steps); err != nil {
		return err
	}
	r.wire = c.Raw.PgConn().StartPipeline(r.ctx)
	c.queue(r.wire, s.steps)
	return r.wire.Sync()
}

func (r *txRows) Close() {
	if r.closed {
		return
	}
	r.closed = true
	r.Rows.Close()
	tag, err := r.reader.Close()
	r.script.endStep(r.conn, tag, err)
	if err == nil {
		tag, err = skipRows(r.wire, &r.script.steps[r.script.ended], nil)
	}
	r.script.endStep(r.conn, tag, err)
	r.err = cmp.Or(err, r.conn.finish(r.ctx, r.wire))
}

func (r *txRows) Err() error { return cmp.Or(r.Rows.Err(), r.err) }

func (r *txRows) Next() bool {
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}
