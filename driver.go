package sqlcollapse

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
)

var _ driver.DriverContext = (*wrapper)(nil)

// Register wraps inner, and makes it available to sql.Open under name. If cfg is faulty, sql.Open returns the error.
// Like sql.Register, it panics if the name is taken.
func Register(name string, inner driver.Driver, cfg Config) { sql.Register(name, Wrap(inner, cfg)) }

// Wrap returns a driver that shares the reads of inner. Each sql.DB opened on it has its own [Connector].
func Wrap(inner driver.Driver, cfg Config) driver.Driver {
	cfg.Defaults, cfg.ReadOnlyFuncs = slices.Clone(cfg.Defaults), slices.Clone(cfg.ReadOnlyFuncs)
	return &wrapper{inner: inner, cfg: cfg}
}

// Open is like sql.Open, but wraps the driver that is registered as driverName.
func Open(driverName, dsn string, cfg Config) (*sql.DB, error) {
	// Only a sql.DB can get at the driver that has a name. Opening one does not connect.
	named, err := sql.Open(driverName, dsn)
	if err != nil {
		return nil, err
	}
	inner := driverutil.ConnectorOf(named)
	if inner == nil {
		return nil, errors.Join(errors.New("sqlcollapse: Open does not know this version of database/sql; use NewConnector"), named.Close())
	}
	w := &wrapper{inner: named.Driver(), cfg: cfg}
	c, err := newConnector(inner, w, cfg, databaseAt(w.inner, dsn))
	if err != nil {
		return nil, errors.Join(err, named.Close())
	}
	c.inner = named // which closes the connector
	db := sql.OpenDB(c)
	c.watch(db, cfg.Pool)
	return db, nil
}

// ConnectorOf returns the Connector behind db, if db's outermost driver is this package's.
func ConnectorOf(db *sql.DB) (*Connector, bool) {
	if db == nil {
		return nil, false
	}
	d, ok := db.Driver().(boundDriver)
	return d.connector, ok
}

// boundDriver is a Connector's driver. It is the only way from a sql.DB back to the Connector.
type boundDriver struct {
	*wrapper
	connector *Connector
}

type wrapper struct {
	inner driver.Driver
	cfg   Config

	mu     sync.Mutex
	opened map[string]*opened // by DSN, for Open
}

type opened struct {
	connector *Connector
	conns     int
}

func (w *wrapper) OpenConnector(dsn string) (driver.Connector, error) {
	c, err := w.connector(dsn)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (w *wrapper) connector(dsn string) (*Connector, error) {
	if w.inner == nil {
		return nil, errors.New("sqlcollapse: the inner driver is nil")
	}
	if err := w.cfg.validate(); err != nil {
		return nil, err
	}
	var inner driver.Connector = dsnConnector{w.inner, dsn}
	if d, ok := w.inner.(driver.DriverContext); ok {
		var err error
		if inner, err = d.OpenConnector(dsn); err != nil {
			return nil, err
		}
	}
	return newConnector(inner, w, w.cfg, databaseAt(w.inner, dsn))
}

// Open is only called by a wrapper around this one. Its connections to one DSN share a Connector.
func (w *wrapper) Open(dsn string) (driver.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.opened[dsn]
	if o == nil {
		c, err := w.connector(dsn)
		if err != nil {
			return nil, err
		}
		if w.opened == nil {
			w.opened = make(map[string]*opened)
		}
		o = &opened{connector: c}
		w.opened[dsn] = o
	}
	o.conns++
	return openedConn{o.connector.newConn(), w, dsn}, nil
}

// An openedConn closes its Connector if it is the last to use it.
type openedConn struct {
	*conn
	wrapper *wrapper
	dsn     string
}

func (c openedConn) Close() error { return errors.Join(c.conn.Close(), c.wrapper.closed(c.dsn)) }

func (w *wrapper) closed(dsn string) error {
	w.mu.Lock()
	o := w.opened[dsn]
	o.conns--
	last := o.conns == 0
	if last {
		delete(w.opened, dsn)
	}
	w.mu.Unlock()
	if last {
		return o.connector.Close()
	}
	return nil
}

type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }
