package pipeline

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A script is the statements that one read sends without waiting for an answer.
type script struct {
	steps []step
	read  int // the index of the read itself
	ended int // how many steps have had their answer
	first [5]step
}

// A step is one statement of a script.
type step struct {
	Statement
	unnamed  bool // it has no parameters and its row is not wanted, so it needs no description
	question bool
	prepared *prepared
	traced   context.Context // what the tracer returned
}

// plan fills s in for r, and tells the tracer. The script must then be ended.
func (s *script) plan(ctx context.Context, c Conn, r *Read, ask bool) (err error) {
	s.steps, s.ended = s.first[:0], 0
	add := func(ctx context.Context, st step) {
		if c.tracer != nil {
			st.traced = c.tracer.TraceQueryStart(ctx, c.Raw, pgx.TraceQueryStartData{SQL: st.SQL, Args: st.Args})
		}
		if len(st.Args) == 1 && err == nil {
			if rewriter, ok := st.Args[0].(pgx.QueryRewriter); ok {
				st.SQL, st.Args, err = rewriter.RewriteQuery(ctx, c.Raw, st.SQL, nil)
			}
		}
		s.steps = append(s.steps, st)
	}
	if r.Begin == "" {
		add(ctx, step{Statement: Statement{SQL: "begin"}, unnamed: true})
	} else {
		add(r.BeginContext, step{Statement: Statement{SQL: r.Begin}, unnamed: true})
	}
	if ask && r.Question != "" {
		s.steps = append(s.steps, step{Statement: Statement{SQL: r.Question}, question: true})
	}
	for _, setup := range r.Setup {
		add(r.BeginContext, step{Statement: setup, unnamed: len(setup.Args) == 0})
	}
	s.read = len(s.steps)
	add(ctx, step{Statement: r.Statement})
	add(ctx, step{Statement: Statement{SQL: "commit"}, unnamed: true})
	return err
}

// endStep follows the answer to the next step.
func (s *script) endStep(c Conn, tag pgconn.CommandTag, err error) {
	if st := &s.steps[s.ended]; st.traced != nil {
		c.tracer.TraceQueryEnd(st.traced, c.Raw, pgx.TraceQueryEndData{CommandTag: tag, Err: err})
	}
	s.ended++
}

// end follows err, or something that leaves the other steps without an answer.
func (s *script) end(c Conn, err error) {
	for s.ended < len(s.steps) {
		s.endStep(c, pgconn.CommandTag{}, err)
	}
}

var errNoAnswer = errors.New("pgxcollapse: the server did not answer a statement of a pipeline")

// nextRows returns the next statement's rows.
func nextRows(wire *pgconn.Pipeline) (*pgconn.ResultReader, error) {
	results, err := wire.GetResults()
	if rows, ok := results.(*pgconn.ResultReader); ok || err != nil {
		return rows, err
	}
	return nil, errNoAnswer
}

// skipRows reads the answer to a step other than the read. It stores that to the question in answer.
func skipRows(wire *pgconn.Pipeline, st *step, answer *string) (pgconn.CommandTag, error) {
	rows, err := nextRows(wire)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	if st.question && rows.NextRow() && len(rows.Values()) > 0 {
		*answer = string(rows.Values()[0])
	}
	return rows.Close()
}

// finish ends a pipeline, and any transaction that an error has left open.
func (c Conn) finish(ctx context.Context, wire *pgconn.Pipeline) error {
	err := wire.Close()
	if pg := c.Raw.PgConn(); !pg.IsClosed() && pg.TxStatus() != 'I' {
		_ = pg.Exec(ctx, "rollback").Close() // pgxpool drops a connection on which this fails
	}
	return err
}
