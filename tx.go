package sqlcollapse

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

var _ driver.Tx = (*tx)(nil)

// A tx is a transaction of a virtual connection. heldtx.go has how it waits to begin on the server.
type tx struct {
	engine.Tx
	conn  *conn
	ctx   context.Context
	opts  driver.TxOptions
	inner driver.Tx // nil while it has no connection
	heldBack

	ofConn bool // it is a sql.Conn's; set only where conn.endsUnseen needs it
	ended  bool // by a statement, so that those after it commit at once
}

func (cn *conn) Begin() (driver.Tx, error) {
	return cn.BeginTx(context.Background(), driver.TxOptions{})
}

func (cn *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	t := &tx{conn: cn, ctx: ctx, opts: opts}
	cn.connector.engine.BeginTx(ctx, &t.Tx, t, isolationOf(opts), opts.ReadOnly)
	if cn.tx != nil {
		cn.tx.MakeReal(engine.CauseStatement) // a sql.Conn can begin a second one
	}
	if cn.pinned() || cn.broken || cn.tx != nil {
		t.MakeReal(engine.CauseSession)
	}
	if !t.Held() {
		_, err := cn.use(ctx, engine.Execution{}, toSend, func(p *pin) error { return t.begin(ctx, p) })
		if err != nil {
			cn.done(err)
			return nil, err
		}
	} else {
		t.ofConn = !cn.connector.sawIsValid.Load() && driverutil.CalledFrom() == driverutil.FromConn
		if cn.checkout == nil {
			cn.checkout = ctx
		}
	}
	cn.tx = t
	return t, nil
}

func isolationOf(opts driver.TxOptions) engine.Isolation {
	switch sql.IsolationLevel(opts.Isolation) {
	case sql.LevelDefault:
		return engine.DefaultIsolation
	case sql.LevelReadCommitted:
		return engine.ReadCommitted
	}
	return engine.OtherIsolation
}

func (t *tx) begin(ctx context.Context, p *pin) error {
	inner, err := driverutil.Begin(ctx, p.conn().Inner, t.opts)
	if err == nil {
		t.inner, p.inTx = inner, true
	}
	return err
}

func (t *tx) Commit() error {
	if t.Aborted() {
		// The driver then reports the failed commit in its own way.
		if _, err := t.catchUp(t.ctx, engine.Execution{}); err != nil {
			_ = t.Rollback() // the first error says more
			return err
		}
	}
	return t.end(true)
}

func (t *tx) Rollback() error {
	// database/sql would have dropped this connection, but it sees the virtual one, which looks safe to keep.
	if t.inner != nil && t.ctx.Err() != nil && !t.conn.pin.conn().SurvivesCancel() {
		t.conn.broken = true
	}
	return t.end(false)
}

func (t *tx) end(commit bool) (err error) {
	cn, c := t.conn, t.conn.connector
	if cn.tx == t {
		cn.tx = nil
	}
	if t.inner == nil {
		return nil
	}
	p := cn.pin
	defer func() {
		t.stopWatching()
		cn.done(err)
	}()
	if p.wrote {
		c.engine.Writes.Begin()
		defer c.engine.Writes.End()
		tagged := &dataOf(p.conn()).tagged
		if !commit && c.dialect != DialectMySQL { // MySQL commits at DDL, and has tables that ignore a rollback
			tagged.Take()
		}
		defer func() { c.engine.Committed(t.ctx, tagged, err) }()
	}
	p.inTx = false
	p.conn().Session.EndTx()
	if commit {
		return t.inner.Commit()
	}
	return t.inner.Rollback()
}
