// Package pgxcollapse is sqlcollapse for programs that use pgx's own interface. It wraps a pgxpool:
//
//	pool, err := pgxcollapse.New(inner, sqlcollapse.Config{})
//
// Marks, scopes, options and the Config are those of package sqlcollapse. Code that sqlc generated for pgx/v5 takes
// a [Pool] as it is.
//
// It also saves round trips, even if no two reads are the same. Marked reads of one fast statement that are waiting
// for a connection are sent together. And with Config.ShareInTx, a transaction's BEGIN, its settings and a read take
// one round trip.
package pgxcollapse

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/frontend"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/pipeline"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

// A Pool has the methods of a pgxpool.Pool that send statements, and those of a sqlcollapse.Connector. It is safe for
// concurrent use.
type Pool struct {
	inner    *pgxpool.Pool
	maxConns int32
	handle   frontend.Handle[sqlcollapse.Mode, sqlcollapse.Event, sqlcollapse.Stats]
	engine   *engine.Engine[pgx.Rows]
	limits   replay.Limits
	execMode pgx.QueryExecMode
	sessions sessions
	queues   *pipeline.Queues
	gate     *gate // nil without Config.ShareInTx
	waits    waits

	knownTypes atomic.Pointer[replay.Recorder] // for results from other processes
	dialled    atomic.Bool
	closed     atomic.Bool
	closeOnce  sync.Once
}

// New wraps pool. Its settings and hooks still apply, so cfg.Pool must be zero. A write that you send to pool directly
// is treated like another program's.
func New(pool *pgxpool.Pool, cfg sqlcollapse.Config) (*Pool, error) {
	switch {
	case pool == nil:
		return nil, errors.New("pgxcollapse: the pool is nil")
	case cfg.Pool != sqlcollapse.Pool{}:
		return nil, errors.New("pgxcollapse: Config.Pool is set, but the connections are the pgxpool's; set its MaxConns")
	case cfg.Dialect != sqlcollapse.DialectAuto && cfg.Dialect != sqlcollapse.DialectPostgres:
		return nil, errors.New("pgxcollapse: Config.Dialect is not PostgreSQL")
	}
	inner := pool.Config()
	cfg.Dialect = sqlcollapse.DialectPostgres
	cfg.Pool.MaxOpen = int(inner.MaxConns)

	p := &Pool{inner: pool, maxConns: inner.MaxConns, execMode: pipeline.ModeOf(inner)}
	p.queues = pipeline.NewQueues(p.free)
	if cfg.ShareInTx {
		p.gate = &gate{room: inner.MaxConns}
	}
	opener := sqlcollapse.Wrap(nil, cfg).(frontend.Opener[sqlcollapse.Mode, sqlcollapse.Event, sqlcollapse.Stats])
	var err error
	p.handle, err = opener.OpenHandle(frontend.FrontEnd{Database: pool, NewEngine: p.newEngine, Usage: p.usage})
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pool) newEngine(cfg engine.Config) (frontend.Engine, *engine.Warnings) {
	inner := p.inner.Config()
	cfg.Pipelines = true
	cfg.Mock = inner.ConnConfig.Host == engine.MockHost
	p.limits.MaxBytes = cfg.MaxResultBytes
	p.limits.Budget.Max = cfg.MaxBufferedBytes
	p.limits.Budget.SetPoolSize(int(inner.MaxConns))
	p.engine = engine.New[pgx.Rows](cfg, backend{p})
	return p.engine, &p.engine.Warnings
}

// Query is pgxpool's. For a marked read, the rows' Conn method may return nil.
func (p *Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return p.query(ctx, sql, args)
}

// QueryRow is pgxpool's.
func (p *Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	rows, _ := p.query(ctx, sql, args) // the rows have the error too
	return row{rows}
}

// Exec is pgxpool's. It is never shared.
func (p *Pool) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	s := p.statement(sql, arguments)
	c, err := p.acquire(ctx, time.Time{})
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	if s.execWrites() {
		return p.writerOn(c).exec(ctx, c, &s)
	}
	defer c.Release()
	return c.Exec(ctx, sql, arguments...)
}

// SendBatch is pgxpool's. Its reads are never shared.
func (p *Pool) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	c, err := p.acquire(ctx, time.Time{})
	if err != nil {
		return failedBatch{pool: p, err: err}
	}
	return p.writerOn(c).sendBatch(ctx, c, b)
}

// CopyFrom is pgxpool's. It evicts the tags of ctx.
func (p *Pool) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	c, err := p.acquire(ctx, time.Time{})
	if err != nil {
		return 0, err
	}
	return p.writerOn(c).copyFrom(ctx, c, tableName, columnNames, rowSrc)
}

// Ping is pgxpool's.
func (p *Pool) Ping(ctx context.Context) error {
	c, err := p.acquire(ctx, time.Time{})
	if err != nil {
		return err
	}
	defer c.Release()
	return c.Ping(ctx)
}

// Close refuses new calls, cancels background refreshes, drops the cached results and closes the pgxpool. Like
// pgxpool's, it waits for the transactions that have begun and for the connections that are in use.
func (p *Pool) Close() {
	p.closeOnce.Do(func() {
		finished := make(chan struct{})
		unfinished := p.engine.StopHoldingBack(func() { close(finished) })
		p.closed.Store(true)
		if unfinished {
			<-finished
		}
		p.engine.Close()
	})
	p.inner.Close()
}

// Stats is [sqlcollapse.Connector.Stats]. Its Pool field describes the pgxpool.
func (p *Pool) Stats() sqlcollapse.Stats { return p.handle.Stats() }

func (p *Pool) usage() (bufferedBytes int64, pool sql.DBStats) {
	s := p.inner.Stat()
	return p.limits.Budget.Used(), sql.DBStats{
		MaxOpenConnections: int(s.MaxConns()),
		OpenConnections:    int(s.TotalConns()),
		InUse:              int(s.AcquiredConns()),
		Idle:               int(s.IdleConns()),
		WaitCount:          p.waits.count.Load(),
		WaitDuration:       time.Duration(p.waits.nanos.Load()),
		MaxIdleTimeClosed:  s.MaxIdleDestroyCount(),
		MaxLifetimeClosed:  s.MaxLifetimeDestroyCount(),
	}
}

// Inspect is [sqlcollapse.Connector.Inspect].
func (p *Pool) Inspect() engine.Inspection { return p.handle.Inspect() }

// Mode is [sqlcollapse.Connector.Mode].
func (p *Pool) Mode() sqlcollapse.Mode { return p.handle.Mode() }

// SetMode is [sqlcollapse.Connector.SetMode].
func (p *Pool) SetMode(m sqlcollapse.Mode) { p.handle.SetMode(m) }

// Subscribe is [sqlcollapse.Connector.Subscribe].
func (p *Pool) Subscribe(onQuery func(context.Context, sqlcollapse.Event)) (cancel func()) {
	return p.handle.Subscribe(onQuery)
}

// SubscribeWrites is [sqlcollapse.Connector.SubscribeWrites].
func (p *Pool) SubscribeWrites(onWrite func(context.Context, sqlcollapse.Event)) (cancel func()) {
	return p.handle.SubscribeWrites(onWrite)
}

// MissedEvictions is [sqlcollapse.Connector.MissedEvictions].
func (p *Pool) MissedEvictions() []sqlcollapse.MissedEviction { return p.handle.MissedEvictions() }

// WaitForChecks is [sqlcollapse.Connector.WaitForChecks].
func (p *Pool) WaitForChecks(ctx context.Context) error { return p.handle.WaitForChecks(ctx) }

// Forget is [sqlcollapse.Connector.Forget].
func (p *Pool) Forget(ctx context.Context, query string, args ...any) {
	p.handle.Forget(ctx, query, args...)
}

// ForgetScope is [sqlcollapse.Connector.ForgetScope].
func (p *Pool) ForgetScope(ctx context.Context) { p.handle.ForgetScope(ctx) }

// ForgetAll is [sqlcollapse.Connector.ForgetAll].
func (p *Pool) ForgetAll() { p.handle.ForgetAll() }

// ForgetTags is [sqlcollapse.Connector.ForgetTags].
func (p *Pool) ForgetTags(ctx context.Context, tags ...string) error {
	return p.handle.ForgetTags(ctx, tags...)
}
