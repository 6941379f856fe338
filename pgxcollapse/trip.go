package pgxcollapse

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

// A trip is the statements that one read sends without waiting for an answer: itself alone, or BEGIN, its
// transaction's setup, itself and COMMIT.
type trip struct {
	steps []step
	read  int // its index
	ended int // how many steps have had their answer
	first [4]step
}

// A step is one statement of a trip.
type step struct {
	sql      string
	args     []any
	unnamed  bool // it has no parameters and its row is not wanted, so it needs no description
	prepared *prepared
	traced   context.Context // what the tracer returned
}

// travels reports whether a mode sends a statement without first asking the server about it each time.
func travels(mode pgx.QueryExecMode) bool {
	return mode == pgx.QueryExecModeCacheStatement || mode == pgx.QueryExecModeCacheDescribe || mode == pgx.QueryExecModeExec
}

// travels reports whether s is one statement, with no option but named arguments.
func (s *statement) travels() bool {
	if options(s.args) > 0 {
		if _, named := s.args[0].(pgx.QueryRewriter); !named || len(s.args) > 1 {
			return false
		}
	}
	return s.text.Setup == nil || !strings.Contains(strings.TrimRight(s.text.SQL, "; \t\r\n"), ";")
}

func (q *query) mayTravel() bool { return travels(q.pool.execMode) && q.travels() }

// ownTx reports whether q needs a transaction to itself. Without one, the reads of a pipeline would have the same
// now(), and see what a function of which nothing is known has set for its transaction.
func (q *query) ownTx() bool {
	return q.tx != nil || q.text.Class != sqltext.Read || q.text.ReadsTxState
}

func beginSQL(opts pgx.TxOptions) string {
	sql := "begin"
	if opts.IsoLevel != "" {
		sql = "begin isolation level read committed"
	}
	if opts.AccessMode != "" {
		sql += " " + string(opts.AccessMode)
	}
	return sql
}

// plan fills t in for q, and tells the tracer. The trip must then be ended.
func (t *trip) plan(ctx context.Context, c conn, q *query, x *engine.Execution) (err error) {
	t.steps, t.ended = t.first[:0], 0
	add := func(ctx context.Context, s step) {
		if c.tracer != nil {
			s.traced = c.tracer.TraceQueryStart(ctx, c.raw, pgx.TraceQueryStartData{SQL: s.sql, Args: s.args})
		}
		if options(s.args) > 0 && err == nil {
			s.sql, s.args, err = s.args[0].(pgx.QueryRewriter).RewriteQuery(ctx, c.raw, s.sql, nil)
		}
		t.steps = append(t.steps, s)
	}
	if q.tx != nil {
		add(x.Begin, step{sql: beginSQL(q.tx.opts), unnamed: true})
		for _, s := range q.tx.setup {
			add(x.Begin, step{sql: s.text.SQL, args: s.args, unnamed: len(s.args) == 0})
		}
	} else if q.ownTx() {
		add(ctx, step{sql: "begin", unnamed: true})
	}
	t.read = len(t.steps)
	if add(ctx, step{sql: q.text.Kept().SQL, args: q.args}); t.read > 0 {
		add(ctx, step{sql: "commit", unnamed: true})
	}
	return err
}

// endStep follows the answer to the next step.
func (t *trip) endStep(c conn, tag pgconn.CommandTag, err error) {
	if s := &t.steps[t.ended]; s.traced != nil {
		c.tracer.TraceQueryEnd(s.traced, c.raw, pgx.TraceQueryEndData{CommandTag: tag, Err: err})
	}
	t.ended++
}

// end follows err, or something that leaves the other steps without an answer.
func (t *trip) end(c conn, err error) {
	for t.ended < len(t.steps) {
		t.endStep(c, pgconn.CommandTag{}, err)
	}
}

var errNoAnswer = errors.New("pgxcollapse: the server did not answer a statement of a pipeline")

// answer returns the next statement's rows.
func answer(pipeline *pgconn.Pipeline) (*pgconn.ResultReader, error) {
	results, err := pipeline.GetResults()
	if rows, ok := results.(*pgconn.ResultReader); ok || err != nil {
		return rows, err
	}
	return nil, errNoAnswer
}

// skipAnswer is answer for rows that nobody wants.
func skipAnswer(pipeline *pgconn.Pipeline) (pgconn.CommandTag, error) {
	rows, err := answer(pipeline)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	return rows.Close()
}

// finish ends a pipeline, and any transaction that an error has left open.
func (c conn) finish(ctx context.Context, pipeline *pgconn.Pipeline) error {
	err := pipeline.Close()
	if pg := c.raw.PgConn(); !pg.IsClosed() && pg.TxStatus() != 'I' {
		_ = pg.Exec(ctx, "rollback").Close() // pgxpool drops a connection on which this fails
	}
	return err
}

// readInTrip sends a read of a transaction that is held back, in one round trip. It leaves c to the rows. lost says
// that the connection died before the first of them.
func (q *query) readInTrip(ctx context.Context, c conn, x *engine.Execution) (rows pgx.Rows, lost bool, err error) {
	t, kept := new(trip), false
	defer func() {
		if !kept {
			lost = c.raw.IsClosed()
			c.Release()
		}
	}()
	pipeline, err := t.send(ctx, c, q, x)
	if pipeline == nil {
		if t.end(c, err); c.raw.IsClosed() || ctx.Err() != nil {
			return nil, false, cmp.Or(err, ctx.Err(), errNoAnswer)
		}
		return q.readStepByStep(ctx, c, x, &kept)
	}
	var reader *pgconn.ResultReader
	for err == nil && t.ended < t.read {
		var tag pgconn.CommandTag
		if tag, err = skipAnswer(pipeline); err == nil {
			t.endStep(c, tag, nil)
		}
	}
	if err == nil {
		reader, err = answer(pipeline)
	}
	if err != nil {
		failedStep := t.ended
		t.end(c, err)
		_ = c.finish(ctx, pipeline) // the first error says more
		switch {
		case c.outdated(&t.steps[failedStep], err):
			return q.readStepByStep(ctx, c, x, &kept)
		case failedStep == t.read: // pgx has such an error in the rows
			return replay.Failure(&q.pool.limits, err).Open(ctx), false, nil
		}
		return nil, false, err
	}
	q.from, kept = c, true
	q.live = liveRows{Rows: pgx.RowsFromResultReader(c.recorder.Map, reader), conn: c, end: func(error) error {
		tag, err := reader.Close()
		if t.endStep(c, tag, err); err == nil {
			tag, err = skipAnswer(pipeline)
		}
		t.endStep(c, tag, err)
		if late := c.finish(ctx, pipeline); err == nil {
			err = late
		}
		return err
	}}
	return &q.live, false, nil
}

// send returns the pipeline on which it has sent q's trip, or nil if it has not.
func (t *trip) send(ctx context.Context, c conn, q *query, x *engine.Execution) (*pgconn.Pipeline, error) {
	if !travels(c.mode) {
		return nil, nil
	}
	if err := t.plan(ctx, c, q, x); err != nil {
		return nil, err
	}
	if err := c.prepare(ctx, t.steps); err != nil {
		return nil, err
	}
	if err := c.encode(t.steps); err != nil {
		return nil, err
	}
	pipeline := c.raw.PgConn().StartPipeline(ctx)
	c.queue(pipeline, t.steps)
	if err := pipeline.Sync(); err != nil {
		return nil, err
	}
	return pipeline, nil
}

// readStepByStep follows a trip that could not be made. Whatever is wrong with the read, pgx then says so itself.
func (q *query) readStepByStep(ctx context.Context, c conn, x *engine.Execution, kept *bool) (rows pgx.Rows, lost bool, err error) {
	t := q.tx.standIn()
	t.conn, *kept = c, true
	rows, _, err = t.execute(ctx, q, x)
	return rows, false, err
}
