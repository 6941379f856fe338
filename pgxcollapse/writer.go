package pgxcollapse

import (
	"context"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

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

// A writer sends the writes of one transaction, or of one call outside a transaction, and tells the engine of them.
type writer struct {
	pool *Pool
	tx   *txConn // that owns the connection; nil outside a transaction
	own  conn    // outside a transaction; the writer releases it when the call ends

	wrote   bool
	pending engine.Uncommitted
	session *connSession // nil until it is needed
}

// writerOn returns the writer of one call, which takes c over.
func (p *Pool) writerOn(c conn) *writer { return &writer{pool: p, own: c} }

func (w *writer) engineTx() *engine.Tx {
	if w.tx == nil {
		return nil
	}
	return &w.tx.Tx
}

// sessionOf returns the session of c, which is the writer's connection.
func (w *writer) sessionOf(c conn) *connSession {
	if w.session == nil {
		w.session = w.pool.sessions.of(c.Raw)
	}
	return w.session
}

// A write is one call of a writer, from before it is sent until it has ended.
type write struct {
	engine.Write[pgx.Rows]
	ctx    context.Context
	writer *writer
	texts  []*sqltext.Text
}

func (w *writer) begin(ctx context.Context, statements ...statement) *write {
	w.wrote = true
	call := &write{Write: w.pool.engine.BeginWrite(w.engineTx(), &w.pending), ctx: ctx, writer: w}
	for _, s := range statements {
		var args engine.Args
		if len(s.text.Marker.Tags) > 0 {
			args = numbered(nil, s.args)
		}
		call.Add(ctx, s.text, args)
		if len(s.text.Session) > 0 {
			call.texts = append(call.texts, s.text.Owned())
		}
	}
	return call
}

func (call *write) end(err error) {
	w := call.writer
	c := w.own
	if w.tx != nil {
		c = w.tx.conn
	}
	if c.Conn == nil { // its transaction has ended before its rows or results were closed
		call.End(call.ctx, err != nil, nil, engine.TxNone)
		return
	}
	if len(call.texts) > 0 {
		w.sessionOf(c).Ran(w.tx != nil, err, call.texts...)
	}
	lost := lostAnswer(c)
	status := engine.TxNone
	if w.tx == nil {
		w.pool.sessions.report(w.pool, w.session)
		c.Release() // before the tags are forgotten, which may wait for the fleet
	} else if c.Raw.PgConn().TxStatus() != 'I' {
		status = engine.TxOpen
	}
	call.End(call.ctx, err != nil, lost, status)
}

// lostAnswer returns an error if the last statement on c has had no answer, and so may yet take effect. It goes by the
// connection and not by the call's error, which a batch's callback or a failed Scan can replace.
func lostAnswer(c conn) error {
	if c.Raw.IsClosed() || c.Raw.PgConn().IsBusy() {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (w *writer) exec(ctx context.Context, to sender, s *statement) (_ pgconn.CommandTag, err error) {
	call := w.begin(ctx, *s)
	defer func() { call.end(err) }()
	return to.Exec(ctx, s.text.SQL, s.args...)
}

// query sends a write that may end only when its rows close.
func (w *writer) query(ctx context.Context, to sender, s *statement) (pgx.Rows, error) {
	call := w.begin(ctx, *s)
	open := false
	defer func() {
		if !open {
			call.end(errUnfinished)
		}
	}()
	rows, err := to.Query(ctx, s.text.SQL, s.args...)
	if err != nil {
		return nil, err
	}
	open = true
	call.RowsOpen()
	return &liveRows{Rows: rows, end: call.end}, nil
}

func (w *writer) copyFrom(ctx context.Context, to sender, table pgx.Identifier, columns []string, src pgx.CopyFromSource) (int64, error) {
	defer w.begin(ctx, statement{text: w.pool.engine.Texts.Lookup("COPY " + table.Sanitize() + " FROM STDIN")}).end(nil)
	return to.CopyFrom(ctx, table, columns, src)
}

// endTx commits or rolls back a transaction that has written, and releases its connection.
func (w *writer) endTx(ctx context.Context, commit bool, end func(context.Context) error) error {
	call := w.pool.engine.BeginWrite(w.engineTx(), &w.pending)
	defer func() {
		lost := lostAnswer(w.tx.conn)
		w.tx.release()
		call.EndTx(ctx, commit, lost)
	}()
	err := end(ctx)
	if w.session != nil {
		w.session.EndTx(commit, err)
		w.pool.sessions.report(w.pool, w.session)
	}
	return err
}

// lend comes before the application is given the transaction's connection, and takeBack after the transaction.
func (w *writer) lend(ctx context.Context) {
	if w.tx.Connected() {
		w.sessionOf(w.tx.conn).Doubt()
	}
	w.wrote = true
	w.pool.engine.LendConn(ctx, w.engineTx(), &w.pending, false)
}

func (w *writer) lendAgain(ctx context.Context) {
	w.pool.engine.LendConn(ctx, w.engineTx(), &w.pending, true)
}

func (w *writer) takeBack(ctx context.Context) { w.pool.engine.TakeBackConn(ctx, &w.pending, nil) }
