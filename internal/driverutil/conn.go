// Package driverutil calls a driver's connection the way database/sql would: with
// the same argument checks, the same fallbacks for drivers that lack an
// optional interface, and the same error texts.
//
// Arguments arrive unchecked and are converted in place, so two calls must not
// use one slice at the same time. A call that returns an error leaves the slice
// as it found it, ready for another connection. After a call that succeeds the
// slice belongs to the driver.
package driverutil

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
)

// The texts are those of database/sql, which does not export these errors.
var (
	errIsolation = errors.New("sql: driver does not support non-default isolation level")
	errReadOnly  = errors.New("sql: driver does not support read-only transactions")
	errNamed     = errors.New("sql: driver does not support the use of Named Parameters")
)

// Prepare prepares query on c.
func Prepare(ctx context.Context, c driver.Conn, query string) (driver.Stmt, error) {
	if p, ok := c.(driver.ConnPrepareContext); ok {
		return p.PrepareContext(ctx, query)
	}
	s, err := c.Prepare(query)
	if err == nil && ctx.Err() != nil {
		_ = s.Close()
		return nil, ctx.Err()
	}
	return s, err
}

// Begin starts a transaction on c.
func Begin(ctx context.Context, c driver.Conn, opts driver.TxOptions) (driver.Tx, error) {
	if b, ok := c.(driver.ConnBeginTx); ok {
		return b.BeginTx(ctx, opts)
	}
	switch {
	case opts.Isolation != 0:
		return nil, errIsolation
	case opts.ReadOnly:
		return nil, errReadOnly
	}
	tx, err := c.Begin() //nolint:staticcheck // All that an old driver has.
	if err == nil && ctx.Err() != nil {
		_ = tx.Rollback()
		return nil, ctx.Err()
	}
	return tx, err
}

// Ping pings c. A connection that cannot be pinged counts as alive.
func Ping(ctx context.Context, c driver.Conn) error {
	if p, ok := c.(driver.Pinger); ok {
		return p.Ping(ctx)
	}
	return nil
}

// Query runs query on c and returns the driver's own rows. If c cannot run it
// directly, Query prepares a statement, which closes after the rows do.
func Query(ctx context.Context, c driver.Conn, query string, args []driver.NamedValue) (driver.Rows, error) {
	if rows, err := queryDirect(ctx, c, query, args); err != driver.ErrSkip {
		return rows, err
	}
	s, err := Prepare(ctx, c, query)
	if err != nil {
		return nil, err
	}
	rows, err := StmtQuery(ctx, c, s, args)
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return AfterClose(rows, func(error) { _ = s.Close() }), nil
}

// Exec runs query on c, through a statement of its own if c cannot run it
// directly.
func Exec(ctx context.Context, c driver.Conn, query string, args []driver.NamedValue) (driver.Result, error) {
	if res, err := execDirect(ctx, c, query, args); err != driver.ErrSkip {
		return res, err
	}
	s, err := Prepare(ctx, c, query)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return StmtExec(ctx, c, s, args)
}

func queryDirect(ctx context.Context, c driver.Conn, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch q := c.(type) {
	case driver.QueryerContext:
		return call(c, nil, args, func(args []driver.NamedValue) (driver.Rows, error) {
			return q.QueryContext(ctx, query, args)
		})
	case driver.Queryer: //nolint:staticcheck // All that an old driver has.
		return callOld(ctx, c, nil, args, func(values []driver.Value) (driver.Rows, error) {
			return q.Query(query, values)
		})
	}
	return nil, driver.ErrSkip
}

func execDirect(ctx context.Context, c driver.Conn, query string, args []driver.NamedValue) (driver.Result, error) {
	switch e := c.(type) {
	case driver.ExecerContext:
		return call(c, nil, args, func(args []driver.NamedValue) (driver.Result, error) {
			return e.ExecContext(ctx, query, args)
		})
	case driver.Execer: //nolint:staticcheck // All that an old driver has.
		return callOld(ctx, c, nil, args, func(values []driver.Value) (driver.Result, error) {
			return e.Exec(query, values)
		})
	}
	return nil, driver.ErrSkip
}

// QueryTable returns all the rows of a query with no arguments, as text. NULL is the empty string.
func QueryTable(ctx context.Context, c driver.Conn, query string) (table [][]string, err error) {
	rows, err := Query(ctx, c, query, nil)
	if err != nil {
		return nil, err
	}
	values := make([]driver.Value, len(rows.Columns()))
	for {
		if err := rows.Next(values); err == io.EOF {
			return table, rows.Close()
		} else if err != nil {
			_ = rows.Close() // the first error says more
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			var text sql.NullString
			_ = text.Scan(value) // every driver.Value has a text
			row[i] = text.String
		}
		table = append(table, row)
	}
}
