package pgxcollapse

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

// A conn is a connection that has been acquired.
type conn struct {
	*pgxpool.Conn
	*connState
}

// connState stays with a connection for its life. Only the connection's holder may use it.
type connState struct {
	raw      *pgx.Conn
	mode     pgx.QueryExecMode // BeforeConnect may have changed both of these
	tracer   pgx.QueryTracer
	recorder replay.Recorder
	prepared map[string]*prepared // by text
	encoders []pgx.ExtendedQueryBuilder
}

const stateKey = "sqlcollapse"

func (p *Pool) acquire(ctx context.Context) (conn, error) {
	c, err := p.inner.Acquire(ctx)
	if err != nil {
		return conn{}, err
	}
	raw := c.Conn()
	data := raw.PgConn().CustomData()
	state, _ := data[stateKey].(*connState)
	if state == nil {
		cfg := raw.Config()
		state = &connState{raw: raw, mode: cfg.DefaultQueryExecMode, tracer: cfg.Tracer, prepared: map[string]*prepared{}}
		state.recorder.Map = raw.TypeMap()
		data[stateKey] = state
	}
	state.recorder.Limits = &p.limits // two Pools may wrap one pgxpool
	return conn{c, state}, nil
}

// connect is acquire for an execution, whose hooks get x.Session.
func (p *Pool) connect(ctx context.Context, x *engine.Execution) (conn, error) {
	if x.NoWait && !p.spare() {
		return conn{}, engine.ErrAgain
	}
	if x.Session != nil {
		ctx = x.Session
	}
	c, err := p.acquire(ctx)
	if x.Shared && !p.dialled.Load() && ctx.Err() == nil {
		p.dialled.Store(true)
	}
	if err == nil && x.Progress != nil {
		x.Progress.Connecting(false)
	}
	return c, err
}

// sending asks whether the execution may go on. If not, the caller must still release c.
func (c conn) sending(x *engine.Execution) error {
	if x.Progress == nil {
		return nil
	}
	err := x.Progress.Sending()
	if err == engine.ErrWrongSession {
		c.kill()
	}
	return err
}

// kill closes the connection without waiting for the server.
func (c conn) kill() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = c.raw.Close(ctx) // it is closed whatever the error
}
