package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/sqlcollapse/sqlcollapse"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

const (
	defaultConns = 10
	freeIdle     = 1000      // db.SetMaxIdleConns where those connections cost the database nothing
	keepFor      = time.Hour // no cached result expires during a run
)

// A contender is one way to open the database and to read from it.
type contender struct {
	name  string
	open  func(inner driver.Connector, conns int) (*sql.DB, error)
	mark  func(context.Context) context.Context // applied to each read, within the measurement; may be nil
	front func(repository) front                // may be nil
	null  bool                                  // always runs on the null driver
	slow  bool                                  // sits most rounds out

	native *native // in place of all but the name, for one that uses pgx's own interface

	connect func(workload, *postgres) (*client, error) // in place of all but the name, for one that needs more than a handle
}

// A front is what stands between the callers and the repository.
type front struct {
	read    func(ctx context.Context, id int64) (product, error)
	written func(ctx context.Context, id int64) // called after a write has committed; may be nil

	transact transactFunc // nil where no workload needs it
}

var (
	floor = contender{name: "floor", open: openUnlimited, null: true}
	bare  = contender{name: "bare", open: openBare}
	otel  = contender{name: "otelsql", open: openOtel}

	flightDo     = contender{name: "singleflight", open: openBare, front: singleflightDo}
	flightChan   = contender{name: "singleflight-dochan", open: openBare, front: singleflightDoChan}
	flightForget = contender{name: "singleflight-forget", open: openBare, front: singleflightForget}

	sturdy            = contender{name: "sturdyc", open: openBare, front: sturdycCache}
	sturdyPassthrough = contender{name: "sturdyc-passthrough", open: openBare, front: sturdycPassthrough}
	group             = contender{name: "groupcache", open: openBare, front: groupcacheOf(64 << 20)}
	groupUncached     = contender{name: "groupcache-uncached", open: openBare, front: groupcacheOf(0)}

	ours        = contender{name: "sqlcollapse", open: openPooled, mark: allow()}
	oursByName  = contender{name: "sqlcollapse-name-only", open: openNameOnly, mark: allow()}
	oursStrict  = contender{name: "sqlcollapse-strict", open: openPooled, mark: allow(sqlcollapse.Strict())}
	oursRelaxed = contender{name: "sqlcollapse-relaxed", open: openPooled, mark: allow(sqlcollapse.Relaxed())}
	oursKept    = contender{
		name: "sqlcollapse-maxage", open: openPooled, mark: allow(sqlcollapse.MaxAge(keepFor)), front: forgetting,
	}
)

func (c contender) unmarked() contender {
	c.mark = nil
	return c
}

func (c contender) seldom() contender {
	c.slow = true
	return c
}

func limit(db *sql.DB, conns int) *sql.DB {
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	return db
}

func openBare(inner driver.Connector, conns int) (*sql.DB, error) {
	return limit(sql.OpenDB(inner), conns), nil
}

// openUnlimited lets any number of callers into the driver.
func openUnlimited(inner driver.Connector, _ int) (*sql.DB, error) {
	db := sql.OpenDB(inner)
	db.SetMaxIdleConns(freeIdle)
	return db, nil
}

func openOtel(inner driver.Connector, conns int) (*sql.DB, error) {
	return limit(otelsql.OpenDB(inner,
		otelsql.WithTracerProvider(tracenoop.NewTracerProvider()),
		otelsql.WithMeterProvider(metricnoop.NewMeterProvider()),
	), conns), nil
}

// openPooled moves the limit to Pool.MaxOpen.
var openPooled = openWith(sqlcollapse.Config{})

// openNameOnly gives what a new name in sql.Open gives: the limit stays in db.SetMaxOpenConns.
func openNameOnly(inner driver.Connector, conns int) (*sql.DB, error) {
	c, err := sqlcollapse.NewConnector(inner, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres})
	if err != nil {
		return nil, err
	}
	return openBare(c, conns)
}

func allow(opts ...sqlcollapse.Option) func(context.Context) context.Context {
	return func(ctx context.Context) context.Context { return sqlcollapse.Allow(ctx, opts...) }
}

func forgetting(r repository) front {
	c, _ := sqlcollapse.ConnectorOf(r.db)
	return front{read: r.read, written: func(ctx context.Context, id int64) { c.Forget(ctx, r.query, id) }}
}
