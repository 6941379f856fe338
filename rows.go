package sqlcollapse

import (
	"context"
	"database/sql/driver"
	"encoding/binary"

	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

var _ engine.Backend[driver.Rows] = (*backend)(nil)

// A backend does for the engine what depends on the rows being a driver's.
type backend struct {
	connpool.Pool
	connector      *Connector
	maxResultBytes int64
}

func (*backend) Digesting(rows driver.Rows, done func(engine.Digest, bool)) driver.Rows {
	return sqlrows.Hashing(rows, func(d sqlrows.Digest, ok bool) { done(engine.Digest(d), ok) })
}

func (*backend) Discard(rows driver.Rows) {
	defer func() { _ = recover() }() // the connection is closed, and no caller is there to be told
	_ = rows.Close()
}

// AppendFlavor names the driver and the kind of Go, since each can give one query's values other types.
func (b *backend) AppendFlavor(dst []byte) []byte {
	for _, part := range [...]string{driverutil.TypeName(b.connector.driver.inner), sqlrows.Flavor} {
		dst = append(binary.AppendUvarint(dst, uint64(len(part))), part...)
	}
	return dst
}

func (b *backend) Decode(_ context.Context, data []byte) (engine.Result[driver.Rows], error) {
	res, err := sqlrows.Decode(data, b.maxResultBytes, &b.connector.budget, b.borrow)
	if err != nil {
		return nil, err
	}
	return res, nil
}

// borrow lends a real connection to a result from another process, which may need the driver's types.
func (b *backend) borrow(ctx context.Context, use func(driver.Conn, *sqlrows.ConnCache)) error {
	return b.lend(ctx, ctx, connpool.Caller{}, func(c *connpool.Conn) { use(c.Inner, &dataOf(c).types) })
}

// lend lets use have a connection on which it sends nothing.
func (b *backend) lend(ctx, session context.Context, caller connpool.Caller, use func(*connpool.Conn)) error {
	p := pin{connector: b.connector, caller: caller}
	_, err := p.open(ctx, engine.Execution{Session: session, Shared: true, Progress: unwatched{}}, toSend, func(*pin) error {
		use(p.conn())
		return nil
	})
	if err == nil {
		p.close(false)
	}
	return err
}
