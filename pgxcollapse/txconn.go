package pgxcollapse

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/pipeline"
)

var _ engine.TxConn = (*txConn)(nil)

// A txConn owns the connection of a transaction, which is the application's or a flight's detached one.
//
// A held-back transaction can have a connection without having begun on it: its first reads each go in one round trip,
// with their own BEGIN and COMMIT. It keeps that connection as it would on pgxpool, so that it need not queue again.
type txConn struct {
	engine.Tx
	pool *Pool
	opts pgx.TxOptions

	conn       conn   // or none
	begun      pgx.Tx // on conn, or nil
	roundTrips int    // how many reads have been sent with their own BEGIN and COMMIT
}

// Connected implements [engine.TxConn].
func (t *txConn) Connected() bool { return t.conn.Conn != nil }

// Begin implements [engine.TxConn].
func (t *txConn) Begin(ctx context.Context, x engine.Execution) (took time.Duration, err error) {
	// A held-back transaction's caller has been told that it has begun, so connections that died while idle are skipped.
	for try := int32(0); ; try++ {
		if err := t.connect(ctx, x); err != nil {
			return 0, err
		}
		took, lost, err := t.sendBegin(x.Begin)
		if !lost || t.Began().IsZero() || pipeline.IsContextError(err) || try == t.pool.maxConns {
			return took, err
		}
	}
}

// connect gets a connection, unless the transaction has one.
func (t *txConn) connect(ctx context.Context, x engine.Execution) (err error) {
	if !t.Connected() {
		x.Session = t.sessionContext(ctx, x.Session)
		t.conn, err = t.pool.connect(ctx, &x, t.Began())
	} else if x.Progress != nil {
		x.Progress.Connecting(false)
	}
	return err
}

// sendBegin gives the connection up if BEGIN fails. lost says that it was dead.
func (t *txConn) sendBegin(ctx context.Context) (took time.Duration, lost bool, err error) {
	defer func() {
		if t.begun == nil { // it has failed, or a tracer has panicked
			lost = t.conn.Raw.IsClosed() && !refused(err)
			t.GiveUpConn()
		}
	}()
	start := time.Now()
	t.begun, err = t.conn.BeginTx(ctx, t.opts)
	return time.Since(start), false, err
}

// refused reports whether a live server has refused a statement. Older versions of pgx close the connection after any
// error of BEGIN.
func refused(err error) bool {
	var refusal *pgconn.PgError
	return errors.As(err, &refusal) && cmp.Or(refusal.SeverityUnlocalized, refusal.Severity) == "ERROR"
}

// sessionContext returns the context for the pool's hooks, unless a flight has given one. As on pgxpool, they get the
// values that the transaction began with.
func (t *txConn) sessionContext(ctx, given context.Context) context.Context {
	if given != nil {
		return given
	}
	return t.pool.engine.Keys.Learn(ctxvalues.WithValuesOf(ctx, t.Context()))
}

// Exec implements [engine.TxConn].
func (t *txConn) Exec(ctx context.Context, s engine.Statement) error {
	_, err := t.begun.Exec(ctx, s.SQL, pgxArgs(s.Args)...)
	return err
}

// Ask implements [engine.TxConn].
func (t *txConn) Ask(ctx context.Context, sql string) (engine.Table, error) {
	return ask(ctx, t.conn, sql)
}

// endTimeout bounds the beginning or end of a transaction that no caller's context does.
const endTimeout = 5 * time.Second

// End implements [engine.TxConn].
func (t *txConn) End(how engine.Ending) {
	if !t.Connected() {
		return
	}
	defer t.release()
	if how == engine.Discard {
		t.conn.Kill()
	}
	if t.begun == nil || how == engine.Discard {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), endTimeout)
	defer cancel()
	// It has only read, and pgxpool drops a connection on which either of these fails.
	if how == engine.Commit {
		_ = t.begun.Commit(ctx)
	} else {
		_ = t.begun.Rollback(ctx)
	}
}

func (t *txConn) release() {
	c := t.conn
	t.conn = conn{}
	t.begun = nil
	if c.Conn != nil {
		c.Release()
	}
}

// ask sends a question of our own. It goes past pgx's tracer and its cache of statements, and works behind any pooler.
func ask(ctx context.Context, c conn, sql string) (table engine.Table, err error) {
	results, err := c.Raw.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	for _, cells := range results[len(results)-1].Rows {
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = string(cell)
		}
		table = append(table, row)
	}
	return table, nil
}
