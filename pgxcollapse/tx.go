package pgxcollapse

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/session"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/pipeline"
)

// A transaction is the pgx.Tx that the application gets.
type transaction struct {
	pgx.Tx // answers the methods that pgx.Tx gains later, once the transaction is an ordinary one

	server txConn
	writer *writer   // made for its first write
	open   *liveRows // that are being read

	closed bool
	lent   bool // the application has had its connection
}

var errBusy = errors.New("conn busy") // as pgx says it

// Begin is pgxpool's. See [Pool.BeginTx].
func (p *Pool) Begin(ctx context.Context) (pgx.Tx, error) { return p.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is pgxpool's. With Config.ShareInTx, a READ COMMITTED transaction takes no connection until a statement
// needs the server, so an error of BEGIN or of a setting comes from a later statement.
func (p *Pool) BeginTx(ctx context.Context, txOptions pgx.TxOptions) (pgx.Tx, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t := p.newTransaction(ctx, txOptions, isolationOf(txOptions))
	if !t.server.HeldBack() {
		if err := t.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (p *Pool) newTransaction(ctx context.Context, opts pgx.TxOptions, level engine.Isolation) *transaction {
	t := &transaction{server: txConn{pool: p, opts: opts}}
	p.engine.BeginTx(ctx, &t.server.Tx, &t.server, level, opts.AccessMode == pgx.ReadOnly)
	return t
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

func (t *transaction) writes() *writer {
	if t.writer == nil {
		t.writer = &writer{pool: t.server.pool, tx: &t.server}
	}
	return t.writer
}

// usable returns the error that pgx would give a statement now, before sending it.
func (t *transaction) usable(ctx context.Context) error {
	switch {
	case t.closed:
		return pgx.ErrTxClosed
	case t.open != nil:
		return errBusy // waiting for a second connection could be for ever
	case t.server.begun == nil || t.server.HeldBack():
		return ctx.Err() // as on pgxpool, a call that comes too late leaves the transaction as it was
	}
	return nil
}

func (t *transaction) catchUp(ctx context.Context) error {
	_, err := t.server.CatchUp(ctx, engine.Execution{})
	t.Tx = t.server.begun
	return err
}

// makeOrdinary ends sharing for good, and brings the server up to date.
func (t *transaction) makeOrdinary(ctx context.Context) error {
	if err := t.usable(ctx); err != nil {
		return err
	}
	t.server.MakeOrdinary(engine.CauseStatement)
	return t.catchUp(ctx)
}

// otherContext returns the context that the transaction began with, or nil if that is known to be ctx.
func (t *transaction) otherContext(ctx context.Context) context.Context {
	if ctxvalues.Same(ctx, t.server.Context()) {
		return nil
	}
	return t.server.Context()
}

func (t *transaction) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := t.usable(ctx); err != nil {
		return failed(err)
	}
	p := t.server.pool
	q := &query{pool: p, statement: p.statement(sql, args), tx: &t.server, appTx: t}
	if q.isSetup() {
		return orFailed(t.querySetup(ctx, q))
	}
	rows, err := q.run(ctx)
	// A replay ends with its transaction too, or rows that were left open would count against the budget for ever.
	if err == nil && t.open == nil && (t.server.HeldBack() || t.server.Aborted()) {
		rows = t.reading(rows)
	}
	return orFailed(rows, err)
}

// querySetup runs setup whose row is wanted. The transaction can still be shared.
func (t *transaction) querySetup(ctx context.Context, q *query) (rows pgx.Rows, err error) {
	var x engine.Execution
	if !t.server.AddSetup(ctx, q.text, numbered(nil, q.args)) {
		rows, _, err = q.sendStepByStep(ctx, &x)
		return rows, err
	}
	x.Session = t.server.sessionContext(ctx, nil)
	x.Begin = t.server.BeginValues(ctx)
	err = t.server.QuerySetup(func() error {
		// At a stricter level this takes the snapshot that all later reads must have.
		if t.server.LevelKnown() && q.fitsOneRoundTrip() {
			rows, _, err = q.sendWithBegin(ctx, &x)
			if err != pipeline.ErrStepByStep {
				return err
			}
		}
		rows, _, err = q.sendStepByStep(ctx, &x)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t.reading(rows), nil
}

// reading returns rows that can still fail the transaction.
func (t *transaction) reading(rows pgx.Rows) *liveRows {
	t.open = &liveRows{Rows: rows, end: func(err error) {
		t.open = nil
		if err != nil {
			t.server.Fail()
		}
	}}
	return t.open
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
	s := t.server.pool.statement(sql, args)
	if !s.isSetup() {
		t.server.BeforeStatement(s.text)
	} else if t.server.AddSetup(ctx, s.text, numbered(nil, args)) {
		if s.text.Setup.Selects {
			return selectTag, nil
		}
		return setTag, nil
	}
	if err := t.catchUp(ctx); err != nil {
		return pgconn.CommandTag{}, err
	}
	if s.execWrites() {
		return t.writes().exec(ctx, t.server.begun, &s)
	}
	return t.server.begun.Exec(ctx, sql, args...)
}

func (t *transaction) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	if err := t.makeOrdinary(ctx); err != nil {
		return failedBatch{pool: t.server.pool, err: err}
	}
	return t.writes().sendBatch(ctx, t.server.begun, b)
}

func (t *transaction) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, src pgx.CopyFromSource) (int64, error) {
	if err := t.makeOrdinary(ctx); err != nil {
		return 0, err
	}
	return t.writes().copyFrom(ctx, t.server.begun, table, columns, src)
}

func (t *transaction) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := t.makeOrdinary(ctx); err != nil {
		return nil, err
	}
	return t.server.begun.Prepare(ctx, name, sql)
}

// LargeObjects and Conn let the application write unseen, until the transaction ends.
func (t *transaction) LargeObjects() pgx.LargeObjects { return t.lend().LargeObjects() }
func (t *transaction) Conn() *pgx.Conn                { return t.lend().Conn() }

func (t *transaction) lend() pgx.Tx {
	if !t.closed {
		t.beginToLend()
	}
	if t.Tx == nil {
		return closedTx(t.server.pool)
	}
	if !t.lent && !t.closed {
		t.lent = true
		t.writes().lend(t.server.Context())
	}
	return t.Tx
}

// beginToLend is makeOrdinary for a method that has no context and returns no error. An error aborts the transaction,
// which its next statement reports.
func (t *transaction) beginToLend() {
	s := &t.server
	if t.open != nil && s.begun == nil && s.Connected() && s.conn.Raw.PgConn().IsBusy() {
		// The open rows are being read from a transaction of their own, so they keep the connection.
		t.open.conn = s.conn
		s.conn = conn{}
		s.LostConn()
	}
	ctx := s.Context()
	// The context of Begin may end early by design, and open rows may hold the last connection.
	if ctx.Err() != nil || t.open != nil {
		var cancel func()
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
		defer cancel()
	}
	s.MakeOrdinary(engine.CauseStatement)
	_ = t.catchUp(ctx)
}

func (t *transaction) Commit(ctx context.Context) error   { return t.end(ctx, true) }
func (t *transaction) Rollback(ctx context.Context) error { return t.end(ctx, false) }

func (t *transaction) end(ctx context.Context, commit bool) error {
	if t.closed {
		return pgx.ErrTxClosed
	}
	defer t.server.Finish()
	if t.open != nil {
		t.open.Close() // the application has left them open, and they may have the connection
	}
	t.closed = true
	if commit && t.server.Aborted() {
		_ = t.endOnServer(ctx, false) // nothing is committed either way
		return pgx.ErrTxCommitRollback
	}
	return t.endOnServer(ctx, commit)
}

func (t *transaction) endOnServer(ctx context.Context, commit bool) error {
	begun := t.server.begun
	if begun == nil {
		t.server.release()
		return ctx.Err() // as pgx would, though there is nothing to send
	}
	t.Tx = begun
	end := begun.Rollback
	if commit {
		end = begun.Commit
	}
	if t.writer == nil || !t.writer.wrote {
		defer t.server.release()
		return end(ctx)
	}
	if t.lent {
		defer t.writer.takeBack(ctx)
	}
	return t.writer.endTx(ctx, commit, end)
}

// Begin makes a savepoint.
func (t *transaction) Begin(ctx context.Context) (pgx.Tx, error) {
	if err := t.makeOrdinary(ctx); err != nil {
		return nil, err
	}
	nested, err := t.server.begun.Begin(ctx)
	if err != nil {
		return nil, err
	}
	t.server.AddTags(ctx)
	if t.lent {
		t.writer.lendAgain(ctx) // the writes on that connection have these tags too
	}
	s := t.writes().sessionOf(t.server.conn)
	return &savepoint{Tx: t, nested: nested, session: s, before: s.Snapshot()}, nil
}

// A savepoint sends its statements through its transaction, so that their writes count.
type savepoint struct {
	pgx.Tx
	nested  pgx.Tx
	session *connSession
	before  session.Snapshot
}

func (s *savepoint) Commit(ctx context.Context) error {
	defer s.close()
	return s.nested.Commit(ctx)
}

func (s *savepoint) Rollback(ctx context.Context) error {
	defer s.close()
	err := s.nested.Rollback(ctx)
	s.session.rolledBackTo(s.before, err)
	return err
}

// close leaves all that follows to pgx, which refuses it.
func (s *savepoint) close() { s.Tx = s.nested }
