// Package adaptertest holds the tests of the database/sql front end. They use only the public API, over
// internal/fakedb, and each file is named for the promise that it tests. What it exports, the root's tests use too.
package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

var driversNamed atomic.Int64

// newDriverName lets a test run twice: database/sql never forgets a name.
func newDriverName() string { return fmt.Sprint("driver ", driversNamed.Add(1)) }

// Registered registers d under a new name.
func Registered(d driver.Driver) (name string) {
	name = newDriverName()
	sql.Register(name, d)
	return name
}

type dsnOpener struct {
	driver driver.Driver
	dsn    string
}

func (o dsnOpener) Connect(context.Context) (driver.Conn, error) { return o.driver.Open(o.dsn) }
func (o dsnOpener) Driver() driver.Driver                        { return o.driver }

// WaysToOpen are the ways to get a wrapped sql.DB, by the function that each uses.
var WaysToOpen = map[string]func(inner driver.Driver, dsn string, cfg sqlcollapse.Config) (*sql.DB, error){
	"Register": func(inner driver.Driver, dsn string, cfg sqlcollapse.Config) (*sql.DB, error) {
		name := newDriverName()
		sqlcollapse.Register(name, inner, cfg)
		return sql.Open(name, dsn)
	},
	"Wrap": func(inner driver.Driver, dsn string, cfg sqlcollapse.Config) (*sql.DB, error) {
		return sql.Open(Registered(sqlcollapse.Wrap(inner, cfg)), dsn)
	},
	"Open": func(inner driver.Driver, dsn string, cfg sqlcollapse.Config) (*sql.DB, error) {
		return sqlcollapse.Open(Registered(inner), dsn, cfg)
	},
	"NewConnector": func(inner driver.Driver, dsn string, cfg sqlcollapse.Config) (*sql.DB, error) {
		c, err := sqlcollapse.NewConnector(dsnOpener{inner, dsn}, cfg)
		if err != nil {
			return nil, err
		}
		return sql.OpenDB(c), nil
	},
}

// DSNFake answers with the DSN of the connection, after a second of fake time.
func DSNFake(t *testing.T, flavor fakedb.Flavor) *fakedb.DB {
	fake := &fakedb.DB{Flavor: flavor, Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		time.Sleep(time.Second)
		return fakedb.Row(call.Conn.DSN), nil
	}}
	t.Cleanup(func() {
		if err := fake.Check(); err != nil {
			t.Error(err)
		}
	})
	return fake
}
