package sqlrows

import (
	"database/sql/driver"
	"reflect"
)

const (
	pgxPath     = "github.com/jackc/pgx/v5/stdlib"
	pgtypePath  = "github.com/jackc/pgx/v5/pgtype"
	pqPath      = "github.com/lib/pq"
	mysqlPath   = "github.com/go-sql-driver/mysql"
	otelsqlPath = "github.com/XSAM/otelsql"
)

// A rule says how a driver's rows fill a Scan destination. Before Go 1.27 it is
// always nextRule. The numbers are part of the encoded format.
type rule uint8

const (
	nextRule    rule = iota // the rows have no ScanColumn, and database/sql converts what Next gave
	convertRule             // ScanColumn does what sql.ConvertAssign does, as in mysql
	pgxRule                 // ScanColumn is pgx's
	unknownRule             // ScanColumn may do anything, so the rows cannot be replayed
)

// driverOf returns the driver's own connection and the path of its package. It
// looks through otelsql, which passes rows on unchanged.
func driverOf(conn driver.Conn) (driver.Conn, string) {
	path := packageOf(reflect.TypeOf(conn))
	if wrapper, ok := conn.(interface{ Raw() driver.Conn }); ok && path == otelsqlPath {
		return driverOf(wrapper.Raw())
	}
	return conn, path
}

// untraced returns the rows inside otelsql's, which would put the error of any
// ScanColumn call on the caller's span. It returns other rows as they are.
func untraced(rows columnScanner) columnScanner {
	if v := reflect.Indirect(reflect.ValueOf(rows)); v.Type().PkgPath() == otelsqlPath {
		if field := v.FieldByName("Rows"); field.IsValid() {
			if inner, ok := field.Interface().(columnScanner); ok {
				return untraced(inner)
			}
		}
	}
	return rows
}

// packageOf returns the path of the package that declares t, or what t points to.
func packageOf(t reflect.Type) string {
	if t == nil {
		return ""
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath()
}

func ruleOf(driverPath string, rows driver.Rows) rule {
	switch _, scans := rows.(columnScanner); {
	case !scans:
		return nextRule
	case driverPath == mysqlPath:
		return convertRule
	case driverPath == pgxPath:
		return pgxRule
	}
	return unknownRule
}

// typesMayVary reports whether a driver might describe a column by its value in
// the current row, as the SQLite drivers do.
func typesMayVary(driverPath string) bool {
	return driverPath != pgxPath && driverPath != pqPath && driverPath != mysqlPath
}
