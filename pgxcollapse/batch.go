package pgxcollapse

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A batch is the results of a batch that writes, which has ended when they are closed.
type batch struct {
	pgx.BatchResults
	ctx    context.Context
	writer *writer
	texts  []*sqltext.Text // of its writes
	tx     pgx.Tx          // that it began, or nil
	closed bool
}

func (w *writer) sendBatch(ctx context.Context, to sender, queued *pgx.Batch) pgx.BatchResults {
	b := &batch{ctx: ctx, writer: w}
	for _, q := range queued.QueuedQueries {
		if s := w.pool.statement(q.SQL, q.Arguments); s.execWrites() {
			w.tag(ctx, &s)
			b.texts = append(b.texts, s.text)
		}
	}
	if b.texts == nil {
		return to.SendBatch(ctx, queued)
	}
	w.pool.engine.Writes.Begin()
	defer func() {
		if b.BatchResults == nil { // it has panicked
			b.end(errUnfinished)
		}
	}()
	b.BatchResults = to.SendBatch(ctx, queued)
	if results, ok := b.BatchResults.(interface{ Tx() pgx.Tx }); ok && results.Tx() != nil {
		t := w.pool.adopt(ctx, results.Tx(), w)
		b.tx, b.writer = t, &t.writer
	}
	return b
}

// Tx implements [pgx.BatchResults] in newer versions of pgx.
func (b *batch) Tx() pgx.Tx { return b.tx }

func (b *batch) Close() (err error) {
	if !b.closed {
		b.closed = true
		defer func() { b.end(err) }()
	}
	return b.BatchResults.Close()
}

func (b *batch) end(err error) {
	if b.writer.end(b.ctx, err, b.texts...); !b.writer.inTx {
		b.writer.forget(b.ctx)
	}
}

// failedBatch is the results of a batch that was not sent.
type failedBatch struct {
	pgx.BatchResults
	err error
}

func (b failedBatch) Exec() (pgconn.CommandTag, error) { return pgconn.CommandTag{}, b.err }
func (b failedBatch) Query() (pgx.Rows, error)         { return failed(b.err) }
func (b failedBatch) Close() error                     { return b.err }
func (b failedBatch) Tx() pgx.Tx                       { return nil }

func (b failedBatch) QueryRow() pgx.Row {
	rows, _ := failed(b.err)
	return row{rows}
}
