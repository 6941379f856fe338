package sqlrows

import (
	"database/sql/driver"
	"reflect"
)

const (
	pgxPath     = "github.com/jackc/pgx/v5/stdlib"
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
	_, scans := rows.(columnScanner)
	switch {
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
