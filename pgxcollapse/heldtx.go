package pgxcollapse

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

var _ engine.TxConn = (*transaction)(nil)

// heldBack is what a transaction has yet to send, under Config.ShareInTx.
//
// Most of its reads go to the server in a trip of their own, which leaves it without a connection. Where that cannot
// be done it begins on the server step by step, and keeps the connection for its next read.
type heldBack struct {
	setup     []statement
	sent      int // of setup, on this connection
	sentAbort bool
	opening   time.Duration // how long BEGIN and the setup took there
	open      *liveRows     // that are being read
}

var (
	errAborted = errors.New("pgxcollapse: the transaction is aborted, because one of its reads has failed")
	errBusy    = errors.New("conn busy") // as pgx says it
)

func (t *transaction) usable(ctx context.Context) error {
	switch {
	case t.closed:
		return pgx.ErrTxClosed
	case t.open != nil:
		return errBusy // waiting for a second connection could be for ever
	case t.inner == nil || t.Held():
		return ctx.Err() // as on pgxpool, a call that comes too late leaves the transaction as it was
	}
	return nil
}

// addSetup reports whether s is setup, and if so makes it part of the key of the reads that follow.
func (t *transaction) addSetup(ctx context.Context, s *statement) bool {
	if !s.isSetup() {
		return false
	}
	t.AddSetup(ctx, s.text, numbered(nil, s.args))
	return true
}

func (t *transaction) hold(s *statement) { t.setup = append(t.setup, s.copy()) }

// standIn returns a transaction with the same setup, for a flight.
func (t *transaction) standIn() *transaction {
	return &transaction{pool: t.pool, opts: t.opts, heldBack: heldBack{setup: slices.Clip(t.setup)}}
}

// mayTravel reports whether q can go to the server together with BEGIN, the setup and COMMIT.
func (t *transaction) mayTravel(q *query) bool {
	return t.inner == nil && q.canPipeline() && !slices.ContainsFunc(t.setup, func(s statement) bool { return !s.canPipeline() })
}

// querySetup runs setup whose row is wanted. The transaction can still be shared.
func (t *transaction) querySetup(ctx context.Context, q *query) (pgx.Rows, error) {
	if !t.Held() {
		rows, _, err := t.execute(ctx, q, &engine.Execution{})
		return rows, err
	}
	rows, err := t.read(ctx, q)
	if err != nil {
		t.Fail()
		return nil, err
	}
	if t.hold(&q.statement); t.inner != nil {
		t.sent++
	}
	return t.reading(rows), nil
}

// Isolation implements [engine.TxConn].
func (t *transaction) Isolation(ctx context.Context) (level string, err error) {
	rows, err := t.read(ctx, &query{pool: t.pool, tx: t, statement: t.pool.statement("SHOW transaction_isolation", nil)})
	if err == nil {
		err = row{rows}.Scan(&level)
	}
	return level, err
}

// read sends a query that the engine has no part in, and that leaves the transaction held back.
func (t *transaction) read(ctx context.Context, q *query) (rows pgx.Rows, err error) {
	x := t.contexts(ctx, engine.Execution{})
	if t.mayTravel(q) {
		rows, _, err = q.executeShared(ctx, &x)
	} else {
		rows, _, err = t.execute(ctx, q, &x)
	}
	return rows, err
}

// contexts gives the pool's hooks, BEGIN and the setup the values that the transaction began with, as pgxpool does.
func (t *transaction) contexts(ctx context.Context, x engine.Execution) engine.Execution {
	if x.Session == nil {
		ctx = ctxvalues.WithValuesOf(ctx, t.ctx)
		x.Session, x.Begin = t.pool.engine.Keys.Learn(ctx), t.pool.engine.Keys.LearnBegin(ctx)
	}
	return x
}

// execute sends q on the transaction's own connection.
func (t *transaction) execute(ctx context.Context, q *query, x *engine.Execution) (rows pgx.Rows, noConn bool, err error) {
	if t.ctx == nil {
		defer func() {
			if rows == nil {
				t.GiveUp()
			}
		}()
	}
	if noConn, err = t.catchUp(ctx, x); err != nil {
		return nil, noConn, err
	}
	if err = sending(t.conn, x); err != nil {
		t.GiveUp()
		return nil, false, err
	}
	if t.ctx != nil && !t.Held() && q.queryWrites() {
		rows, err = t.writer.query(ctx, t.inner, &q.statement, func() {})
		return rows, false, err
	}
	if rows, err = t.inner.Query(ctx, q.text.SQL, q.args...); err != nil {
		return nil, false, err
	}
	if q.from = t.conn; t.ctx == nil {
		rows = &liveRows{Rows: rows, done: t.GiveUp}
	}
	return rows, false, nil
}

// catchUp sends what is held back, on a connection that it acquires if there is none.
func (t *transaction) catchUp(ctx context.Context, x *engine.Execution) (noConn bool, err error) {
	if t.inner != nil && x.Progress != nil {
		x.Progress.Connecting(false)
	}
	if t.inner != nil && t.sent == len(t.setup) && t.sentAbort == t.Aborted() {
		return false, nil
	}
	how := t.contexts(ctx, *x)
	if t.inner == nil && t.conn.Conn == nil {
		t.conn, err = t.pool.connect(ctx, &how)
	}
	began := time.Now()
	if t.inner == nil && err == nil {
		err = t.begin(how.Begin)
	}
	if err != nil {
		t.Abort() // or the statements that follow could commit without this one
		return true, err
	}
	defer func() { t.opening += max(time.Since(began), 1) }()
	if t.Aborted() {
		if _, err := t.inner.Exec(ctx, engine.AbortSQL); err == nil || ctx.Err() != nil {
			return false, errAborted
		}
		t.sent, t.sentAbort = len(t.setup), true
	}
	for _, s := range t.setup[t.sent:] {
		if _, err := t.inner.Exec(how.Begin, s.text.SQL, s.args...); err != nil {
			t.Abort() // nothing may run without its setup, even if the error never reached the server
			return false, err
		}
		t.sent++
	}
	return false, nil
}

func (t *transaction) begin(ctx context.Context) (err error) {
	defer func() {
		if t.inner == nil {
			t.conn.Release()
			t.conn = conn{}
		}
	}()
	t.writer.conn = t.conn.Raw
	t.inner, err = t.conn.BeginTx(ctx, t.opts)
	return err
}

// Reopening implements [engine.TxConn].
func (t *transaction) Reopening() time.Duration { return t.opening }

// giveUpPatience bounds the beginning or end of a transaction that no caller's context does.
const giveUpPatience = 5 * time.Second

// GiveUp implements [engine.TxConn].
func (t *transaction) GiveUp() {
	if t.inner == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), giveUpPatience)
	defer cancel()
	c, begun := t.conn, t.inner
	t.inner, t.conn, t.heldBack = nil, conn{}, heldBack{setup: t.setup}
	defer c.Release()
	_ = begun.Commit(ctx) // it has only read, and pgxpool drops a connection on which this fails
}

// reading returns rows that can still fail the transaction.
func (t *transaction) reading(rows pgx.Rows) *liveRows {
	t.open = &liveRows{Rows: rows, end: func(err error) error {
		if t.open = nil; err != nil {
			t.Fail()
		}
		return nil
	}}
	return t.open
}

// closeRows frees the connection of rows that the application has left open.
func (t *transaction) closeRows() {
	if t.open != nil {
		t.open.Close()
	}
}
