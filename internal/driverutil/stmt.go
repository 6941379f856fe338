package driverutil

import (
	"context"
	"database/sql/driver"
)

// StmtQuery runs s, which was prepared on c, and returns the driver's own rows.
func StmtQuery(ctx context.Context, c driver.Conn, s driver.Stmt, args []driver.NamedValue) (driver.Rows, error) {
	if q, ok := s.(driver.StmtQueryContext); ok {
		return call(c, s, args, func(args []driver.NamedValue) (driver.Rows, error) {
			return q.QueryContext(ctx, args)
		})
	}
	return callOld(ctx, c, s, args, s.Query) //nolint:staticcheck // All that an old driver has.
}

// StmtExec runs s, which was prepared on c.
func StmtExec(ctx context.Context, c driver.Conn, s driver.Stmt, args []driver.NamedValue) (driver.Result, error) {
	if e, ok := s.(driver.StmtExecContext); ok {
		return call(c, s, args, func(args []driver.NamedValue) (driver.Result, error) {
			return e.ExecContext(ctx, args)
		})
	}
	return callOld(ctx, c, s, args, s.Exec) //nolint:staticcheck // All that an old driver has.
}
