package sqlcollapse

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/frontend"
	"github.com/sqlcollapse/sqlcollapse/internal/session"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

var (
	_ driver.Connector = (*Connector)(nil)
	_ io.Closer        = (*Connector)(nil)
)

// A Connector holds the shared queries, cached results and real connections of one sql.DB. [ConnectorOf] finds it. It is
// safe for concurrent use.
type Connector struct {
	handle
	engine  *engine.Engine[driver.Rows]
	backend *backend
	pool    connpool.Pool
	driver  *wrapper
	dialect Dialect
	budget  sqlrows.Budget

	sawIsValid atomic.Bool // no wrapper above hides it

	outerLimit  func() int   // of the sql.DB, if that is known
	limitChecks atomic.Int64 // how many more queries look for a SetMaxOpenConns that was left in

	closeOnce sync.Once
	inner     io.Closer // nil if there is nothing to close
}

// NewConnector wraps inner, for sql.OpenDB.
func NewConnector(inner driver.Connector, cfg Config) (*Connector, error) {
	if inner == nil {
		return nil, errors.New("sqlcollapse: the inner connector is nil")
	}
	w := &wrapper{inner: inner.Driver(), cfg: cfg}
	// These are for inner's database, not for any DSN that the driver is given later.
	w.cfg.Fleet = nil
	w.cfg.Changes = nil
	return newConnector(inner, w, cfg, inner)
}

// newConnector takes a value that is equal for two Connectors only if they reach the same database.
func newConnector(inner driver.Connector, w *wrapper, cfg Config, database any) (*Connector, error) {
	c := &Connector{driver: w}
	c.inner, _ = inner.(io.Closer)
	err := c.open(cfg, w.inner, frontend.FrontEnd{
		Database: database,
		NewEngine: func(engineConfig engine.Config) (frontend.Engine, *engine.Warnings) {
			c.start(inner, cfg.Pool, engineConfig)
			return c.engine, &c.engine.Warnings
		},
		Usage: func() (int64, sql.DBStats) { return c.budget.Used(), c.pool.Stats() },
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// start makes the engine and the pool.
func (c *Connector) start(inner driver.Connector, limits Pool, cfg engine.Config) {
	c.dialect = Dialect(cfg.Dialect)
	c.budget.Max = cfg.MaxBufferedBytes
	c.budget.SetPoolSize(limits.MaxOpen)
	c.backend = &backend{connector: c, maxResultBytes: cfg.MaxResultBytes}
	c.engine = engine.New[driver.Rows](cfg, c.backend)
	c.pool = connpool.New(inner, connpool.Config{
		MaxOpen:        limits.MaxOpen,
		MaxIdle:        limits.MaxIdle,
		MaxLifetime:    limits.MaxLifetime,
		MaxIdleTime:    limits.MaxIdleTime,
		NoIdle:         driverutil.DrawsOnPool(inner),
		Remote:         c.dialect == DialectPostgres || c.dialect == DialectMySQL,
		Keys:           c.engine.Keys,
		NewSession:     session.New(cfg.Dialect),
		SessionChanged: c.engine.SessionChanged,
		RolledBack:     c.engine.RolledBack,
	})
	c.backend.Pool = c.pool
}

// Connect returns a virtual connection, which costs no I/O. It is for database/sql.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	cn := c.newConn()
	if !driverutil.ForNobody(ctx) {
		cn.callerCtx = ctx
	}
	return cn, nil
}

// Driver returns the wrapped driver. It is for database/sql.
func (c *Connector) Driver() driver.Driver { return boundDriver{c.driver, c} }

// Close is called by sql.DB.Close. It cancels background refreshes and closes the idle connections and the
// inner connector. Transactions, open rows and queries with callers finish.
func (c *Connector) Close() (err error) {
	c.closeOnce.Do(func() {
		inner := c.inner
		if c.engine.StopHoldingBack(func() { _ = closeIfSet(c.inner) }) { // by then nobody is there to be told
			inner = nil // a transaction that has begun may yet need it to dial
		}
		c.engine.Close()
		err = errors.Join(c.pool.Close(), closeIfSet(inner))
	})
	return err
}

func closeIfSet(c io.Closer) error {
	if c == nil {
		return nil
	}
	return c.Close()
}

// watch lets c see the limit of db, which must not have been used yet.
func (c *Connector) watch(db *sql.DB, p Pool) {
	c.outerLimit = func() int { return db.Stats().MaxOpenConnections }
	c.pool.SetOuterLimit(c.outerLimit)
	if p.MaxOpen > 0 {
		c.limitChecks.Store(1024) // a program sets the limit as it starts, and looking takes database/sql's lock
	}
}

func (c *Connector) warnOfOuterLimit() {
	if c.limitChecks.Load() <= 0 {
		return
	}
	c.limitChecks.Add(-1)
	if limit := c.outerLimit(); limit > 0 {
		c.limitChecks.Store(0)
		c.engine.Warnings.Once("db.SetMaxOpenConns limits how many callers can share a query",
			"limit", limit, "fix", "remove it: Pool.MaxOpen already limits the real connections")
	}
}
