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
// the answer to the question. If the server refuses to run the read, the error is in the rows, as with pgx.
//
// It never releases c, which is free again when it fails, or once the rows' Close has been called or their Next has
// returned false.
func (c Conn) SendTx(ctx context.Context, r *Read) (_ pgx.Rows, answer string, err error) {
	if !Supports(c.mode) {
		return nil, "", ErrStepByStep
	}
	tx := &singleTx{conn: c}
	if err := tx.prepare(ctx, r); err != nil {
		tx.script.fail(c, err)
		refused := sqlState(err) != "" && !isStale(err)
		if refused || c.Raw.IsClosed() || IsContextError(err) {
			return nil, "", err
		}
		return nil, "", ErrStepByStep
	}

	questionFailed := false
	err = tx.write(r.Question)
	if err == nil {
		err = tx.receiveStep()
	}
	if err == nil && r.Question != "" {
		answer, err = tx.roundTrip.nextText()
		questionFailed = err != nil
	}
	for err == nil && tx.script.ended < tx.script.readIndex() {
		err = tx.receiveStep()
	}
	if err == nil {
		err = tx.openRows()
	}
	if err == nil {
		return tx, answer, nil
	}

	failed := tx.script.ended
	c.invalidate(&tx.script.steps[failed], err)
	_ = tx.finish() // the first error says more
	tx.script.fail(c, err)
	switch {
	case c.Raw.IsClosed() || c.Raw.PgConn().TxStatus() != 'I' || IsContextError(err):
		return nil, "", err
	case questionFailed || isStale(err):
		return nil, "", ErrStepByStep
	case failed == tx.script.readIndex():
		return replay.Failure(c.Recorder.Limits, err).Open(ctx), answer, nil
	}
	return nil, "", err
}

// A singleTx is the round trip of SendTx, and then the read's rows. Closing those reads the rest of the round trip.
type singleTx struct {
	pgx.Rows
	conn      Conn
	script    script
	roundTrip roundTrip

	readContext context.Context // as the tracer returned it
	joined      *joinedContext  // set if the tracer has given BEGIN or the setup an end of its own

	reader *pgconn.ResultReader
	fields []pgconn.FieldDescription // the answer to COMMIT replaces those of reader
	closed bool
	err    error
}

var errSetupExpired = errors.New("pgxcollapse: preparing the read took longer than its setup may, so it is sent again")

// prepare does all that comes before the round trip.
func (tx *singleTx) prepare(ctx context.Context, r *Read) error {
	s := &tx.script
	if err := s.start(ctx, tx.conn, r); err != nil {
		return err
	}
	tx.readContext = ctx
	if traced := s.read().traced; traced != nil {
		tx.readContext = traced
	}
	if err := tx.conn.prepare(tx.readContext, s, unguarded); err != nil {
		return err
	}
	for i := range s.readIndex() {
		if st := &s.steps[i]; st.endsByItself && st.traced.Err() != nil {
			return errSetupExpired
		}
	}
	return tx.conn.encode(s.steps)
}

func (tx *singleTx) write(question string) error {
	s, t := &tx.script, &tx.roundTrip
	*t = tx.conn.startRoundTrip(tx.watchSetup())
	t.writeStep(s.steps, 0)
	if question != "" {
		t.writePrepared(question)
	}
	t.writeSetup(s)
	if tx.joined != nil {
		t.writeFlush() // or a slow read would count against their deadlines
	}
	t.writeRead(s)
	t.write("commit")
	return t.Sync()
}

// watchSetup returns the context for the round trip. It is the read's, but also ends with that of an earlier step
// which has had no answer.
func (tx *singleTx) watchSetup() context.Context {
	for i := range tx.script.readIndex() {
		st := &tx.script.steps[i]
		if !st.endsByItself {
			continue
		}
		if tx.joined == nil {
			tx.joined = newJoinedContext(tx.readContext)
		}
		st.stopWatching = tx.joined.alsoEndWith(st.traced)
	}
	if tx.joined != nil {
		return tx.joined
	}
	return tx.readContext
}

// receiveStep reads the answer to BEGIN or a statement of the setup.
func (tx *singleTx) receiveStep() error {
	tag, err := tx.roundTrip.skipRows()
	if err == nil {
		tx.script.endStep(tx.conn, tag, nil)
	}
	return err
}

func (tx *singleTx) openRows() (err error) {
	if tx.reader, err = tx.roundTrip.nextRead(tx.script.read()); err != nil {
		return err
	}
	tx.Rows = pgx.RowsFromResultReader(tx.conn.Recorder.Map, tx.reader)
	tx.fields = tx.reader.FieldDescriptions()
	return nil
}

// finish must come before the tracer sees the read end, since it may then cancel the round trip's context.
func (tx *singleTx) finish() error {
	err := tx.roundTrip.finish()
	if tx.joined != nil {
		tx.joined.cancel(nil)
	}
	return err
}

// Close implements [pgx.Rows].
func (tx *singleTx) Close() {
	if tx.closed {
		return
	}
	tx.closed = true
	tx.Rows.Close()
	tag, err := tx.reader.Close()
	if err != nil {
		tx.conn.invalidate(tx.script.read(), err)
	}
	tx.err = cmp.Or(err, tx.finish())
	tx.script.endStep(tx.conn, tag, tx.Err())
	if tx.err == nil {
		tx.script.traceCommit(tx.conn)
	}
}

// Next implements [pgx.Rows].
func (tx *singleTx) Next() bool {
	if tx.Rows.Next() {
		return true
	}
	tx.Close()
	return false
}

// Err implements [pgx.Rows].
func (tx *singleTx) Err() error {
	if err := tx.Rows.Err(); err != nil {
		return err
	}
	return tx.err
}

// FieldDescriptions implements [pgx.Rows].
func (tx *singleTx) FieldDescriptions() []pgconn.FieldDescription { return tx.fields }
