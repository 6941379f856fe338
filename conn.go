package sqlcollapse

import (
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

var _ interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
} = (*conn)(nil)

// A conn is a virtual connection. database/sql takes a connection before it calls the driver, so a waiting caller with
// a real one would keep it from others. A conn leases a real one only to send something, and then keeps it until
// database/sql takes the conn back. Only a read that others may be waiting for gives it back sooner.
//
// database/sql makes one call at a time on a conn and its statements, so there is no lock.
type conn struct {
	connector *Connector
	virtual   connpool.Virtual
	callerCtx context.Context // that database/sql took the conn with, if that is known
	lease     *lease          // nil until the first, since most waiting callers never need one
	tx        *tx
	query     query // that is running

	broken                bool
	releaseAfterStatement bool // see mustReleaseAfterStatement
}

func (c *Connector) newConn() *conn {
	c.pool.VirtualOpened()
	return &conn{connector: c}
}

// engineTx returns nil outside a transaction.
func (cn *conn) engineTx() *engine.Tx {
	if cn.tx == nil {
		return nil
	}
	return &cn.tx.Tx
}

// use runs op on the conn's real connection, which it leases if there is none. prepares says that op needs a prepared
// statement.
func (cn *conn) use(ctx context.Context, x engine.Execution, prepares bool, op func(*lease) error) (noConn bool, err error) {
	switch {
	case cn.broken:
		return true, driver.ErrBadConn
	case cn.tx != nil:
		return cn.tx.use(ctx, x, op)
	case cn.lease.held():
		return false, op(cn.lease)
	}
	if x.Session == nil {
		x.Session = cn.sessionContext(ctx)
	}
	req := cn.newLease()
	req.prepares = prepares
	return cn.lease.open(ctx, x, req, op)
}

// newLease readies cn.lease to be opened.
func (cn *conn) newLease() leaseRequest {
	if cn.lease == nil {
		cn.lease = &lease{connector: cn.connector}
	}
	cn.releaseAfterStatement = cn.mustReleaseAfterStatement()
	return leaseRequest{caller: cn.virtual.Caller()}
}

// mustReleaseAfterStatement reports whether a lease that begins now has to end with its statement or transaction. That
// is so if a wrapper above may be hiding IsValid, since an idle conn would else keep its real connection from others.
func (cn *conn) mustReleaseAfterStatement() bool {
	if cn.connector.sawIsValid.Load() {
		return false
	}
	if cn.tx != nil {
		return !cn.tx.onSQLConn // it was held back, so the call stack no longer tells
	}
	if cn.releaseAfterStatement { // an earlier lease has ended, and IsValid did not follow
		cn.warnOfHiddenIsValid()
	}
	return driverutil.CalledFrom() != driverutil.FromConn
}

func (cn *conn) warnOfHiddenIsValid() {
	cn.connector.engine.Warnings.Once("an outer driver wrapper hides IsValid, so a closed sql.Conn keeps its real connection",
		"fix", "make sqlcollapse the outermost wrapper")
}

// statementEnded follows a statement or a transaction, given the error that it ended with. It ends the lease if
// database/sql may not say when to.
func (cn *conn) statementEnded(err error) {
	if cn.releaseAfterStatement && cn.lease.held() && !cn.lease.inTx {
		cn.broken = cn.broken || badConn(err)
		cn.release()
		cn.callerCtx = nil
	}
}

// release ends the lease, if there is one, and leaves its connection to others unless the conn is broken.
func (cn *conn) release() {
	if cn.lease.held() && !cn.lease.close(cn.broken) {
		cn.broken = true
	}
}

// useBriefly is use for an op that leaves nothing in the session, so that a lease made for it can end with it.
func (cn *conn) useBriefly(ctx context.Context, prepares bool, op func(*lease) error) error {
	hadLease := cn.lease.held()
	_, err := cn.use(ctx, engine.Execution{}, prepares, op)
	if !hadLease && cn.lease.held() && cn.tx == nil && !badConn(err) {
		cn.releaseAfterStatement = false
		cn.release()
	}
	return err
}

// otherContext returns the context that database/sql took the conn with, or nil if that is known to be ctx.
func (cn *conn) otherContext(ctx context.Context) context.Context {
	if ctxvalues.Same(ctx, cn.callerCtx) {
		return nil
	}
	return cn.callerCtx
}

// sessionContext returns the context for dialling and resetting. The bare driver would have done that when
// database/sql took the conn, so the values are from then. That context may have ended, so the deadline is ctx's.
func (cn *conn) sessionContext(ctx context.Context) context.Context {
	return ctxvalues.WithValuesOf(ctx, cn.callerCtx)
}

// IsValid is how database/sql says that it has taken the conn back.
func (cn *conn) IsValid() bool {
	if c := cn.connector; !c.sawIsValid.Load() {
		c.sawIsValid.Store(true)
	}
	cn.release()
	cn.callerCtx = nil
	cn.connector.pool.VirtualReturned(&cn.virtual)
	return !cn.broken
}

func (cn *conn) ResetSession(ctx context.Context) error {
	if !cn.connector.sawIsValid.Load() {
		cn.warnOfHiddenIsValid()
	}
	cn.release()
	if cn.broken {
		return driver.ErrBadConn
	}
	cn.callerCtx = ctx
	cn.connector.pool.VirtualReused(&cn.virtual)
	return nil
}

func (cn *conn) Close() error {
	// database/sql skips IsValid after driver.ErrBadConn.
	cn.broken = true
	cn.release()
	return cn.connector.pool.VirtualClosed(&cn.virtual)
}

// CheckNamedValue accepts everything. The driver's own checks need a real connection, and run there.
func (*conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func (cn *conn) Ping(ctx context.Context) error {
	return cn.useBriefly(ctx, false, func(l *lease) error { return driverutil.Ping(ctx, l.conn().Inner) })
}

func (cn *conn) QueryContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	return cn.newQuery(cn.connector.engine.Lookup(sql), nil, args).run(ctx)
}

func (cn *conn) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Result, error) {
	return cn.exec(ctx, statement{text: cn.connector.engine.Lookup(sql), args: args})
}

// RawConn returns the driver's real connection. Call it in the callback of sql.Conn.Raw, which gets a virtual one. If
// driverConn is not from this package, RawConn returns it as it is.
//
// The sql.Conn then keeps the real connection, and counts as writing until it is closed. Closing it evicts the tags of ctx.
func RawConn(ctx context.Context, driverConn any) (driver.Conn, error) {
	switch c := driverConn.(type) {
	case interface {
		raw(context.Context) (driver.Conn, error)
	}:
		return c.raw(ctx)
	case driver.Conn:
		return c, nil
	}
	return nil, fmt.Errorf("sqlcollapse: RawConn needs the argument of sql.Conn.Raw's callback, not a %T", driverConn)
}

func (cn *conn) raw(ctx context.Context) (inner driver.Conn, err error) {
	if cn.tx != nil {
		cn.tx.MakeOrdinary(engine.CauseStatement)
	}
	_, err = cn.use(ctx, engine.Execution{}, false, func(l *lease) error {
		inner = l.lend(ctx, cn.engineTx())
		cn.releaseAfterStatement = false
		return nil
	})
	return inner, err
}
