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
	conn   conn            // to give back; none in a transaction
	tx     pgx.Tx          // that it began, or nil
	closed bool
}

func (p *Pool) writesOf(b *pgx.Batch) (writes []statement) {
	for _, q := range b.QueuedQueries {
		if s := p.statement(q.SQL, q.Arguments); s.execWrites() {
			writes = append(writes, s)
		}
	}
	return writes
}

// sendBatch leaves own, if set, to the results, or to the transaction that the batch begins.
func (w *writer) sendBatch(ctx context.Context, to sender, queued *pgx.Batch, writes []statement, own conn) pgx.BatchResults {
	b := &batch{ctx: ctx, writer: w, conn: own}
	w.pool.engine.Writes.Begin()
	defer func() {
		if b.BatchResults == nil { // it has panicked
			b.end(true)
		}
	}()
	for i := range writes {
		w.tag(ctx, &writes[i])
		b.texts = append(b.texts, writes[i].text)
	}
	b.BatchResults = to.SendBatch(ctx, queued)
	if results, ok := b.BatchResults.(interface{ Tx() pgx.Tx }); ok && results.Tx() != nil {
		t := w.pool.adopt(ctx, results.Tx(), w, own)
		b.tx, b.writer, b.conn = t, &t.writer, conn{}
	}
	return b
}

// Tx implements [pgx.BatchResults] in newer versions of pgx.
func (b *batch) Tx() pgx.Tx { return b.tx }

func (b *batch) Close() (err error) {
	if !b.closed {
		b.closed = true
		defer func() { b.end(err != nil) }()
	}
	return b.BatchResults.Close()
}

func (b *batch) end(failed bool) {
	if b.writer.end(b.ctx, failed, b.texts...); b.conn.Conn != nil {
		b.conn.Release()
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

// Tx returns a closed transaction, so that a caller whose batch was to begin one can roll it back.
func (failedBatch) Tx() pgx.Tx { return &transaction{closed: true} }

func (b failedBatch) QueryRow() pgx.Row {
	rows, _ := failed(b.err)
	return row{rows}
}
