package pgxcollapse

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// A batch is the results of a batch, which has ended when they are closed.
type batch struct {
	pgx.BatchResults
	write  *write // nil if it only reads
	own    conn   // to release, if it only reads and is outside a transaction
	tx     pgx.Tx // that it began, or nil
	closed bool
}

// sendBatch leaves the writer's own connection to the results, or to the transaction that the batch begins.
func (w *writer) sendBatch(ctx context.Context, to sender, queued *pgx.Batch) pgx.BatchResults {
	var writes []statement
	for _, q := range queued.QueuedQueries {
		if s := w.pool.statement(q.SQL, q.Arguments); s.execWrites() {
			writes = append(writes, s)
		}
	}
	b := new(batch)
	if len(writes) > 0 {
		b.write = w.begin(ctx, writes...)
	} else {
		b.own = w.own
	}
	defer func() {
		if b.BatchResults == nil { // it has panicked
			b.end(true)
		}
	}()
	b.BatchResults = to.SendBatch(ctx, queued)
	if results, ok := b.BatchResults.(interface{ Tx() pgx.Tx }); ok && results.Tx() != nil && w.tx == nil {
		b.tx = w.adopt(ctx, results.Tx())
		b.own = conn{}
	}
	return b
}

// adopt returns the transaction that a batch has begun. That takes over the writer and its connection.
func (w *writer) adopt(ctx context.Context, begun pgx.Tx) *transaction {
	t := w.pool.newTransaction(ctx, pgx.TxOptions{}, engine.OtherIsolation)
	t.Tx = begun
	t.server.begun = begun
	t.server.conn = w.own
	t.server.Opened()
	t.writer = w
	w.tx = &t.server
	w.own = conn{}
	return t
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
	switch {
	case b.write != nil && failed:
		b.write.end(errUnfinished) // the batch's own error may be a callback's, which tells nothing of the server
	case b.write != nil:
		b.write.end(nil)
	case b.own.Conn != nil:
		b.own.Release()
	}
}

// failedBatch is the results of a batch that was not sent.
type failedBatch struct {
	pgx.BatchResults
	pool *Pool
	err  error
}

func (b failedBatch) Exec() (pgconn.CommandTag, error) { return pgconn.CommandTag{}, b.err }
func (b failedBatch) Query() (pgx.Rows, error)         { return failed(b.err) }
func (b failedBatch) Close() error                     { return b.err }

// Tx returns a closed transaction, so that a caller whose batch was to begin one can roll it back.
func (b failedBatch) Tx() pgx.Tx { return &transaction{server: txConn{pool: b.pool}, closed: true} }

func (b failedBatch) QueryRow() pgx.Row {
	rows, _ := failed(b.err)
	return row{rows}
}
