package pgxcollapse

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// A transaction is a pgx.Tx of a Pool. heldtx.go has how it waits to begin on the server.
type transaction struct {
	inner
	engine.Tx
	pool   *Pool
	ctx    context.Context // that it began with; nil for a stand-in
	opts   pgx.TxOptions
	conn   conn
	writer writer
	heldBack

	closed bool
	lent   bool // the application has had its connection
}

// inner is the transaction on the server, or nil. It answers the methods that pgx.Tx gains later.
type inner = pgx.Tx

// Begin is pgxpool's. See [Pool.BeginTx].
func (p *Pool) Begin(ctx context.Context) (pgx.Tx, error) { return p.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is pgxpool's. With Config.ShareInTx, a READ COMMITTED transaction takes no connection until it does more
// than make settings and marked reads, so an error of BEGIN or of a setting comes from a later statement.
func (p *Pool) BeginTx(ctx context.Context, txOptions pgx.TxOptions) (pgx.Tx, error) {
	t := &transaction{pool: p, ctx: ctx, opts: txOptions}
	t.writer = writer{pool: p, tx: &t.Tx}
	p.engine.BeginTx(ctx, &t.Tx, t, isolationOf(txOptions), txOptions.AccessMode == pgx.ReadOnly)
	if !t.Held() || ctx.Err() != nil || p.closed.Load() {
		if _, err := t.catchUp(ctx, &engine.Execution{}); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func isolationOf(opts pgx.TxOptions) engine.Isolation {
	if mode := opts.AccessMode; mode == pgx.ReadOnly || mode == pgx.ReadWrite {
		opts.AccessMode = ""
	}
	if opts.DeferrableMode == pgx.NotDeferrable {
		opts.DeferrableMode = ""
	}
	switch opts {
	case pgx.TxOptions{}:
		return engine.DefaultIsolation
	case pgx.TxOptions{IsoLevel: pgx.ReadCommitted}:
		return engine.ReadCommitted
	}
	return engine.OtherIsolation // or a BeginQuery, which may say anything
}

// adopt returns the transaction that a batch has begun, whose writes so far are w's.
func (p *Pool) adopt(ctx context.Context, begun pgx.Tx, w *writer, c conn) *transaction {
	t := &transaction{inner: begun, pool: p, ctx: ctx, conn: c, writer: *w}
	t.writer.tx = &t.Tx
	p.engine.BeginTx(ctx, &t.Tx, t, engine.OtherIsolation, false)
	return t
}

// realize ends sharing for good, and brings the server up to date.
func (t *transaction) realize(ctx context.Context) error {
	if err := t.usable(ctx); err != nil {
		return err
	}
	t.MakeReal(engine.CauseStatement)
	_, err := t.catchUp(ctx, &engine.Execution{})
	return err
}

func (t *transaction) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := t.usable(ctx); err != nil {
		return failed(err)
	}
	return t.pool.query(ctx, t, sql, args)
}

func (t *transaction) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	rows, _ := t.Query(ctx, sql, args...) // the rows have the error too
	return row{rows}
}

var selectTag, setTag = pgconn.NewCommandTag("SELECT 1"), pgconn.NewCommandTag("SET")

func (t *transaction) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if err := t.usable(ctx); err != nil {
		return pgconn.CommandTag{}, err
	}
	s := t.pool.statement(sql, args)
	if !t.addSetup(ctx, &s) {
		t.MakeReal(engine.CauseStatement)
	}
	if t.Held() {
		if t.hold(&s); s.text.Setup.Selects {
			return selectTag, nil
		}
		return setTag, nil
	}
	if _, err := t.catchUp(ctx, &engine.Execution{}); err != nil {
		return pgconn.CommandTag{}, err
	}
	if s.execWrites() {
		return t.writer.exec(ctx, t.inner, &s)
	}
	return t.inner.Exec(ctx, sql, args...)
}

func (t *transaction) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	if err := t.realize(ctx); err != nil {
		return failedBatch{err: err}
	}
	if writes := t.pool.writesOf(b); writes != nil {
		return t.writer.sendBatch(ctx, t.inner, b, writes, conn{})
	}
	return t.inner.SendBatch(ctx, b)
}

func (t *transaction) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, src pgx.CopyFromSource) (int64, error) {
	if err := t.realize(ctx); err != nil {
		return 0, err
	}
	return t.writer.copyFrom(ctx, t.inner, table, columns, src)
}

func (t *transaction) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := t.realize(ctx); err != nil {
		return nil, err
	}
	return t.inner.Prepare(ctx, name, sql)
}

// LargeObjects and Conn let the application write unseen, until the transaction ends.
func (t *transaction) LargeObjects() pgx.LargeObjects { return t.lend().LargeObjects() }
func (t *transaction) Conn() *pgx.Conn                { return t.lend().Conn() }

func (t *transaction) lend() pgx.Tx {
	if !t.closed && (t.inner == nil || t.Held()) {
		ctx := t.ctx
		// The context of Begin may end early by design, and open rows may hold the last connection.
		if ctx.Err() != nil || t.open != nil {
			var cancel func()
			ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), giveUpPatience)
			defer cancel()
		}
		t.MakeReal(engine.CauseStatement)
		_, _ = t.catchUp(ctx, &engine.Execution{}) // an error aborts the transaction, which its next statement reports
	}
	if t.inner == nil {
		return deadTx()
	}
	if !t.lent && !t.closed {
		t.lent = true
		t.writer.tag(t.ctx, &statement{text: t.pool.engine.Texts.Lookup("")})
		t.pool.engine.Writes.Unseen(1)
	}
	return t.inner
}

func (t *transaction) Commit(ctx context.Context) error {
	if t.closed {
		return pgx.ErrTxClosed
	}
	if t.closeRows(); t.Aborted() {
		_ = t.end(ctx, false) // nothing is committed either way
		return pgx.ErrTxCommitRollback
	}
	return t.end(ctx, true)
}

func (t *transaction) Rollback(ctx context.Context) error {
	if t.closed {
		return pgx.ErrTxClosed
	}
	t.closeRows()
	return t.end(ctx, false)
}

func (t *transaction) end(ctx context.Context, commit bool) error {
	if t.closed = true; t.inner == nil {
		return nil
	}
	if writes := &t.pool.engine.Writes; t.writer.wrote {
		if commit || t.lent {
			defer t.writer.forget(ctx)
		}
		if t.lent {
			defer writes.Unseen(-1)
		}
		writes.Begin()
		defer writes.End()
	}
	if t.conn.Conn != nil {
		defer t.conn.Release()
	}
	defer func() {
		t.writer.noteAnswer()
		t.writer.conn = nil
	}()
	if commit {
		return t.inner.Commit(ctx)
	}
	return t.inner.Rollback(ctx)
}

// Begin makes a savepoint.
func (t *transaction) Begin(ctx context.Context) (pgx.Tx, error) {
	if err := t.realize(ctx); err != nil {
		return nil, err
	}
	nested, err := t.inner.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return &savepoint{Tx: t, nested: nested}, nil
}

// A savepoint sends its statements through its transaction, so that their writes count.
type savepoint struct {
	pgx.Tx
	nested pgx.Tx
}

func (s *savepoint) Commit(ctx context.Context) error {
	defer s.close()
	return s.nested.Commit(ctx)
}

func (s *savepoint) Rollback(ctx context.Context) error {
	defer s.close()
	return s.nested.Rollback(ctx)
}

// close leaves all that follows to pgx, which refuses it.
func (s *savepoint) close() { s.Tx = s.nested }
