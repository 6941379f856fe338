package pgxcollapse

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

var _ engine.Backend[pgx.Rows] = backend{}

// A backend does for the engine what depends on the pool and the rows being pgx's.
type backend struct{ *Pool }

func (b backend) Spare() bool { return b.queues.Spare() }

func (b backend) Usage() (limit, inUse int) {
	s := b.inner.Stat()
	return int(s.MaxConns()), int(s.AcquiredConns() + s.ConstructingConns())
}

func (b backend) Busy() bool {
	s := b.inner.Stat()
	return 2*(s.AcquiredConns()+s.ConstructingConns()) >= s.MaxConns()
}

func (b backend) Dialled() bool { return b.dialled.Load() }

// InTransaction is always false, since pgxpool closes a connection that comes back in one.
func (backend) InTransaction() bool { return false }

func (b backend) Altered() (some, all bool) {
	n := b.sessions.altered.Load()
	return n > 0, n > 0 && n >= b.inner.Stat().TotalConns()
}

// Doubt does nothing, since pgxpool pings a connection that has been idle.
func (backend) Doubt() {}

// Borrow implements [engine.Backend].
func (b backend) Borrow(ctx context.Context, x engine.Execution, use func(engine.Conn) error) error {
	return b.withConn(ctx, x, func(c conn) error {
		err := use(borrowed{c})
		if err != nil {
			c.Kill()
		}
		return err
	})
}

// withConn calls use with a connection that it acquires for no longer than that.
func (b backend) withConn(ctx context.Context, x engine.Execution, use func(conn) error) error {
	c, err := b.connect(ctx, &x, time.Time{})
	if err != nil {
		return err
	}
	defer c.Release() // pgxpool closes a connection that comes back in a transaction
	if err := sending(c, &x); err != nil {
		return err
	}
	return use(c)
}

type borrowed struct{ conn conn }

func (b borrowed) Exec(ctx context.Context, s engine.Statement) error {
	_, err := b.conn.Exec(ctx, s.SQL, pgxArgs(s.Args)...)
	return err
}

func (b borrowed) Ask(ctx context.Context, sql string) (engine.Table, error) {
	return ask(ctx, b.conn, sql)
}

func (backend) Discard(rows pgx.Rows) {
	defer func() { _ = recover() }() // no caller is there to be told
	rows.Close()
}

// AppendFlavor keeps these results apart from those of database/sql. The mode decides which columns are binary.
func (b backend) AppendFlavor(dst []byte) []byte {
	return append(append(dst, replay.Format...), byte(b.execMode))
}

// Decode takes a connection for its types, unless those of an earlier one will do. They will not if hooks read the
// context, since those may register other types for each tenant.
func (b backend) Decode(ctx context.Context, data []byte) (engine.Result[pgx.Rows], error) {
	if known := b.knownTypes.Load(); known != nil && !b.engine.Keys.List().Counts() {
		if res, err := known.Apart().Decode(data); err == nil {
			return res, nil
		}
	}
	c, err := b.acquire(ctx, time.Time{})
	if err != nil {
		return nil, err
	}
	defer c.Release()
	res, err := c.Recorder.Decode(data)
	if err != nil {
		return nil, err
	}
	b.knownTypes.Store(c.Recorder.Apart())
	return res, nil
}

var digestSeeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func (backend) Digesting(rows pgx.Rows, done func(observe.Digest, bool)) pgx.Rows {
	d := &digesting{Rows: rows}
	return &liveRows{Rows: d, end: func(err error) { done(d.digest, err == nil) }}
}

// digesting sums up the rows that are read.
type digesting struct {
	pgx.Rows
	digest observe.Digest
	row    []byte
}

func (d *digesting) Next() bool {
	if !d.Rows.Next() {
		d.digest.Whole = true
		return false
	}
	d.row = d.row[:0]
	for _, cell := range d.RawValues() {
		if cell == nil {
			d.row = binary.AppendVarint(d.row, -1)
		} else {
			d.row = append(binary.AppendVarint(d.row, int64(len(cell))), cell...)
		}
	}
	d.digest.Rows++
	for i, seed := range digestSeeds {
		d.digest.Sum[i] += maphash.Bytes(seed, d.row) // rows may come in any order
	}
	return true
}
