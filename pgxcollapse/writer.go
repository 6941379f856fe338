package pgxcollapse

import (
	"context"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A sender is a connection or a transaction of pgx.
type sender interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, src pgx.CopyFromSource) (int64, error)
}

// A writer tells the engine about the writes of one call, or of one transaction.
type writer struct {
	pool   *Pool
	conn   *pgx.Conn  // nil once its transaction has ended, which may be before a batch or rows are closed
	tx     *engine.Tx // nil outside a transaction
	wrote  bool
	tagged cache.Set // to forget at the commit
	lost   error     // set if the last write or the commit had no answer, and so may yet take effect
}

// begin comes before a write is sent, and end once it has ended.
func (w *writer) begin(ctx context.Context, s *statement) {
	w.tag(ctx, s)
	w.pool.engine.Writes.Begin()
}

func (w *writer) tag(ctx context.Context, s *statement) {
	var args []any
	if w.wrote = true; len(s.text.Marker.Tags) > 0 {
		args = s.args
	}
	w.pool.engine.TagWrite(ctx, w.tx, s.text, numbered(nil, args), &w.tagged)
}

// end must come before the connection is given back.
func (w *writer) end(ctx context.Context, failed bool, texts ...*sqltext.Text) {
	if w.pool.engine.Writes.End(); w.conn == nil {
		return
	}
	w.noteAnswer()
	if slices.ContainsFunc(texts, func(t *sqltext.Text) bool { return len(t.Session) > 0 }) {
		w.pool.sessions.ran(w.pool, w.conn, texts, failed)
	}
	// A statement can end the transaction, and those that follow it then commit by themselves.
	if w.tx != nil && (w.conn.PgConn().TxStatus() == 'I' || slices.ContainsFunc(texts, commits)) {
		w.forget(ctx)
	}
}

// noteAnswer goes by the connection and not by the error, which a batch's callback or a failed Scan can replace.
func (w *writer) noteAnswer() {
	if w.lost = nil; w.conn.IsClosed() || w.conn.PgConn().IsBusy() {
		w.lost = io.ErrUnexpectedEOF
	}
}

func commits(t *sqltext.Text) bool { return t.Has(sqltext.SessionCommit) }

// forget follows whatever may have committed.
func (w *writer) forget(ctx context.Context) { w.pool.engine.Committed(ctx, &w.tagged, w.lost) }

func (w *writer) exec(ctx context.Context, to sender, s *statement) (_ pgconn.CommandTag, err error) {
	w.begin(ctx, s)
	defer func() { w.end(ctx, err != nil, s.text) }()
	return to.Exec(ctx, s.text.SQL, s.args...)
}

// query calls done once the write has ended, which may be only when its rows close.
func (w *writer) query(ctx context.Context, to sender, s *statement, done func()) (rows pgx.Rows, err error) {
	text, open := s.text.Kept(), false
	end := func(err error) error {
		w.end(ctx, err != nil, text)
		done()
		return nil
	}
	w.begin(ctx, s)
	defer func() {
		if !open {
			_ = end(errUnfinished)
		}
	}()
	if rows, err = to.Query(ctx, text.SQL, s.args...); err != nil {
		return nil, err
	}
	if open = true; w.tx == nil {
		w.pool.engine.MayHaveCommitted(&w.tagged)
	}
	return &liveRows{Rows: rows, end: end}, nil
}

func (w *writer) copyFrom(ctx context.Context, to sender, table pgx.Identifier, columns []string, src pgx.CopyFromSource) (int64, error) {
	w.begin(ctx, &statement{text: w.pool.engine.Texts.Lookup("COPY")})
	defer w.end(ctx, false)
	return to.CopyFrom(ctx, table, columns, src)
}
