package driverutil

import (
	"database/sql/driver"
	"reflect"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

var driverDialects = map[string]sqltext.Dialect{
	"github.com/jackc/pgx":                   sqltext.Postgres,
	"github.com/lib/pq":                      sqltext.Postgres,
	"github.com/uptrace/bun/driver/pgdriver": sqltext.Postgres,
	"github.com/go-sql-driver/mysql":         sqltext.MySQL,
	"modernc.org/sqlite":                     sqltext.SQLite,
	"github.com/mattn/go-sqlite3":            sqltext.SQLite,
	"github.com/ncruces/go-sqlite3":          sqltext.SQLite,
	"github.com/glebarez/go-sqlite":          sqltext.SQLite,
}

// DialectOf goes by the package that d is from.
func DialectOf(d driver.Driver) sqltext.Dialect { return dialectOfType(TypeName(d)) }

func dialectOfType(name string) sqltext.Dialect {
	for path, dialect := range driverDialects {
		if strings.HasPrefix(name, path+".") || strings.HasPrefix(name, path+"/") {
			return dialect
		}
	}
	return sqltext.Unknown
}

// TypeName returns the import path and name of the type of v, or of what v points to.
func TypeName(v any) string { return nameOf(reflect.TypeOf(v)) }

func nameOf(t reflect.Type) string {
	if t == nil {
		return ""
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() + "." + t.Name()
}

// DrawsOnPool reports whether c holds a pgxpool, as pgx's GetPoolConnector does, or wraps a connector that does. No
// method tells, so it looks at which fields are set, and reads none of them.
func DrawsOnPool(c driver.Connector) bool { return holdsPool(reflect.ValueOf(c), 8) }

func holdsPool(v reflect.Value, depth int) bool {
	for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct || depth == 0 {
		return false
	}
	for i := range v.NumField() {
		f := v.Field(i)
		if f.Kind() == reflect.Pointer && !f.IsNil() && nameOf(f.Type()) == "github.com/jackc/pgx/v5/pgxpool.Pool" {
			return true
		}
		if f.Type().Implements(reflect.TypeFor[driver.Connector]()) && holdsPool(f, depth-1) {
			return true
		}
	}
	return false
}

// WrappedDialect is DialectOf for d or a driver that d wraps, as otelsql's does. isMock says that this is a mock, for
// tests, which fails on a statement that it does not expect.
func WrappedDialect(d driver.Driver) (_ sqltext.Dialect, isMock bool) {
	return wrappedDialect(reflect.ValueOf(d), 8)
}

var mockDrivers = []string{"github.com/DATA-DOG/go-sqlmock", "gopkg.in/DATA-DOG/go-sqlmock", "github.com/sqlcollapse/sqlcollapse/internal/fakedb"}

func wrappedDialect(v reflect.Value, depth int) (_ sqltext.Dialect, isMock bool) {
	for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if !v.IsValid() || depth == 0 {
		return sqltext.Unknown, false
	}
	name := nameOf(v.Type())
	if slices.ContainsFunc(mockDrivers, func(path string) bool { return strings.HasPrefix(name, path+".") }) {
		return sqltext.Unknown, true
	}
	if dialect := dialectOfType(name); dialect != sqltext.Unknown || v.Kind() != reflect.Struct {
		return dialect, false
	}
	for i := range v.NumField() {
		if t := v.Field(i).Type(); t.Implements(reflect.TypeFor[driver.Driver]()) || t.Implements(reflect.TypeFor[driver.Connector]()) {
			return wrappedDialect(v.Field(i), depth-1)
		}
	}
	return sqltext.Unknown, false
}

// Untraced returns the connection inside one of otelsql's, so that a question of our own makes no span.
func Untraced(c driver.Conn) driver.Conn {
	if traced, ok := c.(interface{ Raw() driver.Conn }); ok && strings.HasPrefix(TypeName(c), "github.com/XSAM/otelsql.") {
		return traced.Raw()
	}
	return c
}

// HasClosed reports whether c is pgx's, and has lost its link to the server. Other drivers say that through IsValid.
func HasClosed(c driver.Conn) bool {
	c = Untraced(c)
	if TypeName(c) != "github.com/jackc/pgx/v5/stdlib.Conn" {
		return false
	}
	inner, ok := reflect.TypeAssert[interface{ IsClosed() bool }](reflect.ValueOf(c).MethodByName("Conn").Call(nil)[0])
	return ok && inner.IsClosed()
}
