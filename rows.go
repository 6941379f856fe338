package sqlcollapse

import (
	"context"
	"database/sql/driver"
	"encoding/binary"

	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

var _ engine.Backend[driver.Rows] = (*backend)(nil)

// A backend does for the engine what depends on the rows being a driver's.
type backend struct {
	connpool.Pool
	connector      *Connector
	maxResultBytes int64
}

func (*backend) Digesting(rows driver.Rows, done func(observe.Digest, bool)) driver.Rows {
	return sqlrows.Hashing(rows, done)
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
	return b.connector.withLease(ctx, ctx, connpool.Caller{}, func(l *lease) error {
		use(l.conn().Inner, &l.data().types)
		return nil
	})
}

// Ask implements [engine.Backend].
func (b *backend) Ask(ctx context.Context, x engine.Execution, sql string) (engine.Table, error) {
	return b.connector.ask(ctx, x, connpool.Caller{}, sql)
}

// Borrow implements [engine.Backend].
func (b *backend) Borrow(ctx context.Context, x engine.Execution, use func(engine.Conn) error) error {
	l := lease{connector: b.connector}
	if _, err := l.open(ctx, x, leaseRequest{caller: connpool.Anyone(), forFlight: true}, func(*lease) error { return nil }); err != nil {
		return err
	}
	returned := false
	defer l.discardUnless(&returned)
	err := use(&l)
	returned = true
	l.close(err != nil)
	return err
}

// capture stores rows that come from l, and then calls stored with their error. If they cannot be stored it returns
// them as a stream instead, which calls streamClosed.
//
// stored frees the connection before any waiting caller wakes. With a pool of one, their next statements expect the
// same session.
func (l *lease) capture(ctx context.Context, rows driver.Rows, streamClosed, stored func(error)) (engine.Result[driver.Rows], driver.Rows, Reason) {
	c := l.connector
	returned := false
	defer l.discardUnless(&returned)
	res, stream := sqlrows.Capture(ctx, l.conn().Inner, &l.data().types, rows, c.backend.maxResultBytes, &c.budget)
	if stream != nil {
		returned = true
		return nil, driverutil.AfterClose(stream.Rows(), streamClosed), streamReasons[stream.Obstacle]
	}
	defer func() {
		if !returned {
			res.Release()
		}
	}()
	stored(res.Err())
	returned = true
	return res, nil, ""
}

var streamReasons = map[sqlrows.Obstacle]Reason{
	sqlrows.TooLarge:   ReasonOversize,
	sqlrows.OverBudget: ReasonBufferFull,
	sqlrows.Uncopyable: ReasonUncopyable,
}
