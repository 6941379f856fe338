package pipeline

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse/internal/match"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

// A Conn is a connection that has been acquired. In the zero value, Conn is nil.
type Conn struct {
	*pgxpool.Conn
	*State
}

// State stays with a connection for its life. Only the connection's holder may use it.
type State struct {
	Raw      *pgx.Conn
	Recorder replay.Recorder
	Server   match.ConnState

	mode       pgx.QueryExecMode // BeforeConnect may have made this and the tracer differ from the pool's
	tracer     pgx.QueryTracer
	prepared   map[string]*prepared // by text
	fixedNames map[string]string    // by text, of the statements that writePrepared has prepared
	encoders   []pgx.ExtendedQueryBuilder
}

const stateKey = "sqlcollapse"

// Wrap returns c with its state. The results that are stored from it count against limits.
func Wrap(c *pgxpool.Conn, limits *replay.Limits) Conn {
	raw := c.Conn()
	data := raw.PgConn().CustomData()
	state, _ := data[stateKey].(*State)
	if state == nil {
		cfg := raw.Config()
		state = &State{Raw: raw, mode: cfg.DefaultQueryExecMode, tracer: cfg.Tracer}
		state.prepared = make(map[string]*prepared)
		state.fixedNames = make(map[string]string)
		state.Recorder.Map = raw.TypeMap()
		data[stateKey] = state
	}
	state.Recorder.Limits = limits // two Pools may wrap one pgxpool
	return Conn{c, state}
}

// Kill closes the connection without waiting for the server. It must still be released.
func (c Conn) Kill() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = c.Raw.Close(ctx) // it is closed whatever the error
}
