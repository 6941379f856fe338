package pgxcollapse

import (
	"context"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/pipeline"
)

// A conn is a connection that has been acquired.
type conn = pipeline.Conn

func (p *Pool) acquire(ctx context.Context) (conn, error) {
	c, err := p.inner.Acquire(ctx)
	if err != nil {
		return conn{}, err
	}
	return pipeline.Wrap(c, &p.limits), nil
}

// connect is acquire for an execution, whose hooks get x.Session.
func (p *Pool) connect(ctx context.Context, x *engine.Execution) (conn, error) {
	if x.NoWait && !p.queues.Spare() {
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
func sending(c conn, x *engine.Execution) error {
	if x.Progress == nil {
		return nil
	}
	err := x.Progress.Sending()
	if err == engine.ErrWrongSession {
		c.Kill()
	}
	return err
}
