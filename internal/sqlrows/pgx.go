package sqlrows

import (
	"context"
	"database/sql/driver"
	"reflect"

	"github.com/sqlcollapse/sqlcollapse/internal/pgxscan"
)

// A Borrow lends a real connection of this process to use, with its cache.
type Borrow func(ctx context.Context, use func(driver.Conn, *ConnCache)) error

// forPgx returns nil if b is.
func (b Borrow) forPgx() pgxscan.Borrow {
	if b == nil {
		return nil
	}
	return func(ctx context.Context, use func(driver.Conn, *pgxscan.ConnTypes)) error {
		return b(ctx, func(conn driver.Conn, cache *ConnCache) {
			if conn, path := driverOf(conn); path == pgxPath {
				use(conn, &cache.pgx)
			}
		})
	}
}

// startPgx reports false if a replay could not use the type of one of the columns.
func (c *capture) startPgx(columns []column) bool {
	typeNames := make([]string, 0, 16) // most fit on the stack
	for i := range columns {
		typeNames = append(typeNames, columns[i].typeName)
	}
	c.pgx = pgxscan.Start(c.conn, &c.cache.pgx, pgxSource{c.rows.(columnScanner)}, typeNames)
	if c.pgx == nil {
		return false
	}
	c.res.pgx = c.pgx.Rows()
	return true
}

// pgxSource implements [pgxscan.Source].
type pgxSource struct{ rows columnScanner }

func (s pgxSource) Scan(column int, dest any) error {
	return s.rows.ScanColumn(scanContext{}, column, dest)
}

func (s pgxSource) Probe(column int, dest any) error {
	return untraced(s.rows).ScanColumn(scanContext{}, column, dest)
}

// untraced returns the rows inside otelsql's, which would put the error of any
// ScanColumn call on the caller's span. It returns other rows as they are.
func untraced(rows columnScanner) columnScanner {
	v := reflect.Indirect(reflect.ValueOf(rows))
	if v.Type().PkgPath() != otelsqlPath {
		return rows
	}
	if field := v.FieldByName("Rows"); field.IsValid() {
		if inner, ok := field.Interface().(columnScanner); ok {
			return untraced(inner)
		}
	}
	return rows
}
