package pipeline

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A script is the statements of one read as the tracer sees them: BEGIN, the setup, and last the read itself.
type script struct {
	steps []step
	ended int // how many of them the tracer has seen end

	commitContext context.Context // set if the tracer is to see a COMMIT after the read
	firstSteps    [3]step         // spares most scripts an allocation
}

// A step is one statement of a script.
type step struct {
	Statement
	prepared *prepared // nil if it is sent without a description
	checked  bool      // the server describes it again in the same round trip

	traced       context.Context // what the tracer returned, or nil
	endsByItself bool            // traced does not end together with the context that the tracer was given
	stopWatching func() bool     // set while something waits for traced to end
}

// start fills s in for r, and tells the tracer. The script must then be ended, also after an error.
func (s *script) start(ctx context.Context, c Conn, r *Read) error {
	s.steps = s.firstSteps[:0]
	if r.Begin == "" {
		// The application began no transaction, so its tracer sees none.
		s.steps = append(s.steps, step{Statement: Statement{SQL: "begin"}})
		return s.add(ctx, c, r.Statement)
	}
	if c.tracer != nil {
		s.commitContext = ctx
	}
	if err := s.add(r.BeginContext, c, Statement{SQL: r.Begin}); err != nil {
		return err
	}
	for _, setup := range r.Setup {
		if err := s.add(r.BeginContext, c, setup); err != nil {
			return err
		}
	}
	return s.add(ctx, c, r.Statement)
}

// add appends a step. It fails if the tracer returns a context that has ended, or the arguments cannot be rewritten.
func (s *script) add(ctx context.Context, c Conn, statement Statement) (err error) {
	s.steps = append(s.steps, step{Statement: statement})
	st := &s.steps[len(s.steps)-1]
	if c.tracer != nil {
		st.traced = c.tracer.TraceQueryStart(ctx, c.Raw, pgx.TraceQueryStartData{SQL: st.SQL, Args: st.Args})
		st.endsByItself = st.traced.Done() != ctx.Done()
		ctx = st.traced
	}
	if ctx.Err() != nil {
		return c.Raw.PgConn().StartPipeline(ctx).Close() // sends nothing, and words the error as pgx does
	}
	if len(st.Args) == 1 {
		if rewriter, ok := st.Args[0].(pgx.QueryRewriter); ok {
			st.SQL, st.Args, err = rewriter.RewriteQuery(ctx, c.Raw, st.SQL, nil)
		}
	}
	return err
}

func (s *script) readIndex() int { return len(s.steps) - 1 }

func (s *script) read() *step { return &s.steps[s.readIndex()] }

// endStep tells the tracer how the next step has ended. The tracer may then cancel that step's context.
func (s *script) endStep(c Conn, tag pgconn.CommandTag, err error) {
	st := &s.steps[s.ended]
	s.ended++
	if st.stopWatching != nil {
		st.stopWatching()
	}
	if st.traced != nil {
		c.tracer.TraceQueryEnd(st.traced, c.Raw, pgx.TraceQueryEndData{CommandTag: tag, Err: err})
	}
}

// fail ends the steps that have had no answer.
func (s *script) fail(c Conn, err error) {
	for s.ended < len(s.steps) {
		s.endStep(c, pgconn.CommandTag{}, err)
	}
}

var commitTag = pgconn.NewCommandTag("COMMIT")

// traceCommit follows the end of the read. Telling the tracer earlier would count the read's time against the COMMIT.
func (s *script) traceCommit(c Conn) {
	if s.commitContext != nil {
		traced := c.tracer.TraceQueryStart(s.commitContext, c.Raw, pgx.TraceQueryStartData{SQL: "commit"})
		c.tracer.TraceQueryEnd(traced, c.Raw, pgx.TraceQueryEndData{CommandTag: commitTag})
	}
}
