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

// A conn is a virtual connection. database/sql takes a connection before it calls the driver, so a waiter with a
// real one would keep it from others. A conn leases a real one only to send something, and is then pinned to that
// until database/sql takes the conn back.
//
// database/sql makes one call at a time on a conn and its statements, so there is no lock.
type conn struct {
	connector *Connector
	virtual   connpool.Virtual
	checkout  context.Context // that database/sql took the conn with, if that is known
	pin       *pin            // made for the first lease, since most waiters never need one
	tx        *tx
	broken    bool
}

func (c *Connector) newConn() *conn {
	c.pool.VirtualOpened()
	return &conn{connector: c}
}

// standIn returns a conn for a flight that cn's caller starts, and may leave. database/sql does not know of it.
func (cn *conn) standIn() *conn {
	s := &conn{connector: cn.connector, pin: &pin{connector: cn.connector, caller: cn.virtual.Caller(), forFlight: true}}
	if cn.tx != nil {
		s.tx = cn.tx.standIn(s)
	}
	return s
}

// engineTx returns nil outside a transaction.
func (cn *conn) engineTx() *engine.Tx {
	if cn.tx == nil {
		return nil
	}
	return &cn.tx.Tx
}

func (cn *conn) pinned() bool { return cn.pin != nil && cn.pin.lease.Held() }

// use runs op on the pinned connection, which it leases if there is none.
func (cn *conn) use(ctx context.Context, x engine.Execution, why purpose, op func(*pin) error) (noConn bool, err error) {
	if cn.broken {
		return true, driver.ErrBadConn
	}
	if cn.tx != nil {
		return cn.tx.use(ctx, x, op)
	}
	if cn.pinned() {
		return false, op(cn.pin)
	}
	return cn.lease(ctx, x, why, op)
}

func (cn *conn) lease(ctx context.Context, x engine.Execution, why purpose, op func(*pin) error) (noConn bool, err error) {
	if cn.pin == nil {
		cn.pin = &pin{connector: cn.connector}
	}
	if x.Session == nil {
		x.Session = cn.sessionContext(ctx)
	}
	if !cn.pin.forFlight {
		cn.pin.caller, cn.pin.brief = cn.virtual.Caller(), cn.endsUnseen()
	}
	return cn.pin.open(ctx, x, why, op)
}

// endsUnseen reports whether a lease that begins now has to end with its statement or transaction. That is so if a
// wrapper above may be hiding IsValid, since an idle conn would else keep its real connection from the others.
func (cn *conn) endsUnseen() bool {
	if cn.connector.sawIsValid.Load() {
		return false
	}
	if cn.tx != nil {
		return !cn.tx.ofConn // it was held back, so the call stack no longer tells
	}
	if cn.pin.brief { // an earlier lease has ended, and IsValid did not follow
		cn.warnOfHiddenIsValid()
	}
	return driverutil.CalledFrom() != driverutil.FromConn
}

func (cn *conn) warnOfHiddenIsValid() {
	cn.connector.engine.Warnings.Once("an outer driver wrapper hides IsValid, so a closed sql.Conn keeps its real connection",
		"fix", "make sqlcollapse the outermost wrapper")
}

// done follows a statement or a transaction, given the error that it ended with. It ends the leases that
// database/sql will not end.
func (cn *conn) done(err error) {
	switch {
	case !cn.pinned():
	case cn.pin.forFlight && cn.tx != nil: // a flight's transaction has only this one read
		cn.tx.note(err)
		cn.tx.GiveUp()
	case (cn.pin.forFlight || cn.pin.brief) && !cn.pin.inTx:
		cn.broken = cn.broken || badConn(err)
		cn.unpin()
		cn.checkout = nil
	}
}

// unpin ends the lease, if there is one, and keeps its connection for others unless the conn is broken.
func (cn *conn) unpin() {
	if cn.pinned() && !cn.pin.close(cn.broken) {
		cn.broken = true
	}
}

// discardUnless is deferred around driver code whose panic must not cost the pool a place.
func (cn *conn) discardUnless(returned *bool) {
	if !*returned && cn.pinned() {
		if cn.pin.discardUnless(returned); cn.tx != nil {
			cn.tx.lostConn()
		}
	}
}

// borrow runs op, which leaves nothing in the session, without pinning.
func (cn *conn) borrow(ctx context.Context, why purpose, op func(*pin) error) error {
	pinned := cn.pinned()
	_, err := cn.use(ctx, engine.Execution{}, why, op)
	if !pinned && cn.pinned() && cn.tx == nil && !badConn(err) {
		cn.pin.brief = false
		cn.unpin()
	}
	return err
}

// otherCheckout returns the checkout's context, or nil if that is known to be ctx.
func (cn *conn) otherCheckout(ctx context.Context) context.Context {
	if ctxvalues.Same(ctx, cn.checkout) {
		return nil
	}
	return cn.checkout
}

// sessionContext returns the context for dialling and resetting. The bare driver would have done that at the
// checkout, so the values are that context's. It may have ended since, so the deadline is the statement's.
func (cn *conn) sessionContext(ctx context.Context) context.Context {
	return ctxvalues.WithValuesOf(ctx, cn.checkout)
}

// IsValid is how database/sql says that it has taken the conn back.
func (cn *conn) IsValid() bool {
	if c := cn.connector; !c.sawIsValid.Load() {
		c.sawIsValid.Store(true)
	}
	cn.unpin()
	cn.checkout = nil
	cn.connector.pool.VirtualReturned(&cn.virtual)
	return !cn.broken
}

func (cn *conn) ResetSession(ctx context.Context) error {
	if !cn.connector.sawIsValid.Load() {
		cn.warnOfHiddenIsValid()
	}
	if cn.unpin(); cn.broken {
		return driver.ErrBadConn
	}
	cn.checkout = ctx
	cn.connector.pool.VirtualReused(&cn.virtual)
	return nil
}

func (cn *conn) Close() error {
	// database/sql skips IsValid after driver.ErrBadConn.
	cn.broken = true
	cn.unpin()
	return cn.connector.pool.VirtualClosed(&cn.virtual)
}

// CheckNamedValue accepts everything. The driver's own checks need a real connection, and run there.
func (*conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func (cn *conn) Ping(ctx context.Context) error {
	return cn.borrow(ctx, toSend, func(p *pin) error { return driverutil.Ping(ctx, p.conn().Inner) })
}

func (cn *conn) QueryContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	return query{conn: cn, text: cn.connector.engine.Texts.Lookup(sql), args: args}.run(ctx)
}

func (cn *conn) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Result, error) {
	return query{conn: cn, text: cn.connector.engine.Texts.Lookup(sql), args: args}.exec(ctx)
}

// RawConn returns the real connection behind the driverConn that sql.Conn.Raw passes to its callback. The
// sql.Conn is pinned to it from then on, and counts as writing until it is closed, which forgets the tags of ctx.
// For the connection of another driver, RawConn returns that.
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
		cn.tx.MakeReal(engine.CauseStatement)
	}
	_, err = cn.use(ctx, engine.Execution{}, toSend, func(p *pin) error {
		inner = p.lendRaw()
		e := cn.connector.engine
		e.TagWrite(ctx, cn.engineTx(), e.Texts.Lookup(""), nil, &dataOf(p.conn()).tagged)
		return nil
	})
	return inner, err
}
