package sqlcollapse

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

var (
	_ engine.Sender[driver.Rows] = (*detachedQuery)(nil)
	_ engine.TxConn              = (*detachedTx)(nil)
)

// A detachedQuery is a flight's copy of a read. It has a lease of its own, so the caller who started it can leave.
// The lease ends when the rows have been stored or, if they cannot be, when the caller who took them closes them.
type detachedQuery struct {
	statement
	lease  lease
	caller connpool.Caller // who started it
	tx     *detachedTx     // nil outside a transaction
}

// A detachedTx is the transaction that a detachedQuery runs in.
type detachedTx struct {
	txConn
	caller connpool.Caller
}

// Detach implements [engine.Query].
func (q *query) Detach(args engine.Args) (engine.Sender[driver.Rows], *engine.Tx) {
	cn := q.conn
	d := &detachedQuery{
		statement: statement{text: q.text.Owned(), args: args},
		lease:     lease{connector: cn.connector},
		caller:    cn.virtual.Caller(),
	}
	if q.prepared != nil {
		copied := *q.prepared // the caller may close its own
		d.prepared = &copied
	}
	if cn.tx == nil {
		return d, nil
	}
	d.tx = &detachedTx{txConn{opts: cn.tx.opts, lease: &d.lease}, d.caller}
	cn.tx.Detach(&d.tx.Tx, d.tx)
	return d, &d.tx.Tx
}

// Begin implements [engine.TxConn].
func (t *detachedTx) Begin(ctx context.Context, x engine.Execution) (time.Duration, error) {
	took, err := t.beginOnNewLease(ctx, x, leaseRequest{caller: t.caller, forFlight: true})
	if err != nil && ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return took, err
}

// Execute implements [engine.Sender].
func (d *detachedQuery) Execute(ctx context.Context, x engine.Execution) (rows driver.Rows, noConn bool, err error) {
	send := func(l *lease) (err error) {
		rows, err = d.query(ctx, l)
		return err
	}
	if d.tx == nil {
		noConn, err = d.lease.open(ctx, x, leaseRequest{caller: d.caller, forFlight: true}, send)
	} else {
		noConn, err = d.tx.use(ctx, x, send)
	}
	if err != nil {
		d.end(err)
		return nil, noConn, err
	}
	return rows, false, nil
}

// Capture implements [engine.Sender].
func (d *detachedQuery) Capture(ctx context.Context, rows driver.Rows) (engine.Result[driver.Rows], driver.Rows, Reason) {
	return d.lease.capture(ctx, rows, d.end, d.end)
}

// end frees the connection, given the error that the read ended with.
func (d *detachedQuery) end(err error) {
	switch {
	case !d.lease.held():
	case d.tx != nil:
		_ = d.tx.note(err)
		d.tx.GiveUpConn()
	default:
		d.lease.close(badConn(err))
	}
}

// Connect implements [engine.Sender].
func (d *detachedQuery) Connect(ctx context.Context, x engine.Execution) error {
	return d.lease.connector.withLease(ctx, x.Session, d.caller, func(*lease) error { return nil })
}

// Ask implements [engine.Sender].
func (d *detachedQuery) Ask(ctx context.Context, x engine.Execution, sql string) (engine.Table, error) {
	return d.lease.connector.ask(ctx, x, d.caller, sql)
}
