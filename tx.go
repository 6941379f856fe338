package sqlcollapse

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

var _ driver.Tx = (*tx)(nil)

type tx struct {
	conn  *conn
	ctx   context.Context
	inner driver.Tx
}

func (cn *conn) Begin() (driver.Tx, error) {
	return cn.BeginTx(context.Background(), driver.TxOptions{})
}

func (cn *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	t := &tx{conn: cn, ctx: ctx}
	_, err := cn.use(ctx, engine.Execution{}, false, func(p *pin) (err error) {
		t.inner, err = driverutil.Begin(ctx, p.conn().Inner, opts)
		p.inTx = p.inTx || err == nil
		return err
	})
	if err != nil {
		cn.done(err)
		return nil, err
	}
	return t, nil
}

func (t *tx) Commit() error { return t.end(t.inner.Commit) }

func (t *tx) Rollback() error {
	// database/sql would have dropped this connection, but it sees the virtual one, which looks safe to keep.
	if t.ctx.Err() != nil && !t.conn.pin.conn().SurvivesCancel() {
		t.conn.broken = true
	}
	return t.end(t.inner.Rollback)
}

func (t *tx) end(how func() error) (err error) {
	p := t.conn.pin
	defer func() { t.conn.done(err) }()
	if p.wrote {
		p.connector.engine.Writes.Begin()
		defer p.connector.engine.Writes.End()
	}
	p.inTx = false
	p.conn().Session.EndTx()
	return how()
}
