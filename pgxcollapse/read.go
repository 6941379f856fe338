package pgxcollapse

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/pipeline"
)

// canPipeline reports whether s is one statement, with no option but named arguments.
func (s *statement) canPipeline() bool {
	if options(s.args) > 0 {
		if _, named := s.args[0].(pgx.QueryRewriter); !named || len(s.args) > 1 {
			return false
		}
	}
	return s.text.Setup == nil || !strings.Contains(strings.TrimRight(s.text.SQL, "; \t\r\n"), ";")
}

func (q *query) canPipeline() bool {
	return pipeline.Supports(q.pool.execMode) && q.statement.canPipeline()
}

func beginSQL(opts pgx.TxOptions) string {
	sql := "begin"
	if opts.IsoLevel != "" {
		sql = "begin isolation level read committed"
	}
	if opts.AccessMode != "" {
		sql += " " + string(opts.AccessMode)
	}
	return sql
}

// read describes q for package pipeline.
func (q *query) read(x *engine.Execution) pipeline.Read {
	r := pipeline.Read{
		Statement: pipeline.Statement{SQL: q.text.Kept().SQL, Args: q.args},
		Progress:  x.Progress,
		Group:     x.Party,
	}
	if q.tx != nil {
		r.Begin = beginSQL(q.tx.opts)
		r.BeginContext = x.Begin
		for _, s := range q.tx.setup {
			r.Setup = append(r.Setup, pipeline.Statement{SQL: s.text.SQL, Args: s.args})
		}
	}
	return r
}

// joinQueue waits for a connection together with other reads of the same statement, if q may.
func (q *query) joinQueue(ctx context.Context, x *engine.Execution) (pipeline.Outcome, error) {
	altered := q.pool.sessions.altered.Load() > 0 // giving a pipeline up would close the altered session
	if x.Party == nil || x.NoWait || altered || !q.canPipeline() {
		return pipeline.Outcome{}, nil
	}
	r := q.read(x)
	return q.pool.queues.Do(ctx, &r, func() (conn, error) { return q.connect(ctx, x, false) })
}

// sendTx sends a read of a transaction that is held back, in one round trip if it can. It leaves c to the rows. lost
// says that the connection died before the first of them.
func (q *query) sendTx(ctx context.Context, c conn, x *engine.Execution) (rows pgx.Rows, lost bool, err error) {
	handedOn := false
	defer func() {
		if !handedOn {
			lost = c.Raw.IsClosed()
			c.Release()
		}
	}()
	r := q.read(x)
	rows, _, err = c.SendTx(ctx, &r)
	if err == pipeline.ErrStepByStep {
		t := q.tx.standIn()
		t.conn = c
		handedOn = true
		rows, _, err = t.execute(ctx, q, x)
		return rows, false, err
	}
	if err != nil {
		return nil, false, err
	}
	handedOn = true
	q.from = c
	q.live = liveRows{Rows: rows, conn: c}
	return &q.live, false, nil
}
