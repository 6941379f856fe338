package pgxcollapse

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/pipeline"
)

// This file has the ways in which a query reaches the server.

// Execute implements [engine.Sender].
func (q *query) Execute(ctx context.Context, x engine.Execution) (rows pgx.Rows, noConn bool, err error) {
	switch {
	case q.tx != nil:
		return q.sendInTx(ctx, &x)
	case x.Shared:
		return q.sendShared(ctx, &x)
	}
	c, err := q.pool.connect(ctx, &x, time.Time{})
	if err != nil {
		return nil, true, err
	}
	_ = sending(c, &x) // only a shared execution is ever stopped
	if !x.Shared && q.queryWrites() {
		rows, err = q.pool.writerOn(c).query(ctx, c, &q.statement)
	} else {
		rows, _, err = q.sendOn(ctx, c)
	}
	if err == nil && x.ErrorFirst {
		rows, err = failEarly(rows.(*liveRows))
	}
	return rows, false, err
}

// sendShared sends a read outside a transaction: in a pipeline with others that wait for a connection, or by itself.
func (q *query) sendShared(ctx context.Context, x *engine.Execution) (rows pgx.Rows, noConn bool, err error) {
	outcome, err := q.joinQueue(ctx, x)
	switch {
	case err != nil:
		return nil, true, err
	case outcome.Err != nil:
		return nil, false, outcome.Err
	case outcome.Result != nil:
		return outcome.Result.Open(ctx), false, nil
	}
	return q.tryTwice(ctx, x, outcome.Conn, func(c conn) (pgx.Rows, bool, error) { return q.sendOn(ctx, c) })
}

// joinQueue waits for a connection together with other reads of the same statement, if q may.
func (q *query) joinQueue(ctx context.Context, x *engine.Execution) (pipeline.Reply, error) {
	altered := q.pool.sessions.altered.Load() > 0 // giving a pipeline up would close the altered session
	if x.Group == nil || x.NoWait || altered || !q.canPipeline() {
		return pipeline.Reply{}, nil
	}
	r := q.read(x)
	return q.pool.queues.Do(ctx, &r, func() (conn, error) { return q.connect(ctx, x, false) })
}

// tryTwice calls send with c, or with a connection that it gets if c is none. send takes the connection over, and
// reports whether that died before the first row. On pgxpool a dead connection fails one call, and here it would fail
// all who wait, so the read then gets a second try.
func (q *query) tryTwice(ctx context.Context, x *engine.Execution, c conn,
	send func(conn) (_ pgx.Rows, lost bool, _ error),
) (rows pgx.Rows, noConn bool, err error) {
	for retried := false; ; retried = true {
		if c.Conn == nil {
			if c, err = q.connect(ctx, x, retried); err != nil {
				return nil, true, err
			}
		}
		rows, lost, err := send(c)
		if !lost || retried || ctx.Err() != nil {
			return rows, false, err
		}
		if err == nil {
			rows.Close()
			err = rows.Err()
		}
		if pipeline.IsContextError(err) { // a tracer's deadline has closed the connection
			return nil, false, err
		}
		c = conn{}
	}
}

// connect returns a connection on which the execution may be sent. After one has died, it pings the others first.
func (q *query) connect(ctx context.Context, x *engine.Execution, ping bool) (conn, error) {
	for pinged := int32(0); ; pinged++ {
		c, err := q.pool.connect(ctx, x, q.txBegan())
		if err != nil {
			return conn{}, err
		}
		if ping && pinged < q.pool.maxConns && c.Ping(ctx) != nil {
			c.Release()
			continue
		}
		if err := sending(c, x); err != nil {
			c.Release()
			return conn{}, err
		}
		return c, nil
	}
}

func (q *query) txBegan() time.Time {
	if q.tx == nil {
		return time.Time{}
	}
	return q.tx.Began()
}

// sendOn sends a read outside a transaction, and leaves c to its rows.
func (q *query) sendOn(ctx context.Context, c conn) (rows pgx.Rows, lost bool, err error) {
	defer q.pool.queues.StartStopwatch(q.text.SQL).Stop()
	handedOn := false
	defer func() {
		if !handedOn {
			lost = c.Raw.IsClosed()
			c.Release()
		}
	}()
	if rows, err = c.Query(ctx, q.text.SQL, q.args...); err != nil {
		return nil, false, err
	}
	handedOn = true
	q.recorder = &c.Recorder
	q.live = liveRows{Rows: rows, conn: c}
	return &q.live, c.Raw.IsClosed(), nil
}

// sendInTx sends a query of a transaction. A detached one gives its connection up when the query has ended.
func (q *query) sendInTx(ctx context.Context, x *engine.Execution) (rows pgx.Rows, noConn bool, err error) {
	t := q.tx
	if t.Detached() {
		defer func() {
			if rows == nil {
				t.GiveUpConn()
			} else if t.Connected() {
				rows = &liveRows{Rows: rows, done: t.GiveUpConn}
			}
		}()
	}
	if x.Shared && q.fitsOneRoundTrip() {
		rows, noConn, err = q.sendWithBegin(ctx, x)
		if err != pipeline.ErrStepByStep {
			return rows, noConn, err
		}
	}
	return q.sendStepByStep(ctx, x)
}

// maxRoundTrips is how many reads of one transaction may each be sent with BEGIN, the setup and COMMIT. That saves
// round trips, but makes more work for the server than beginning once.
const maxRoundTrips = 3

func (q *query) fitsOneRoundTrip() bool {
	t := q.tx
	cannotPipeline := func(s engine.Statement) bool { return !canPipeline(s.SQL, true, pgxArgs(s.Args)) }
	return t.begun == nil && t.roundTrips < maxRoundTrips && q.canPipeline() && !slices.ContainsFunc(t.Setup(), cannotPipeline)
}

// sendWithBegin sends a read in one round trip, in a read-only transaction that has its transaction's setup.
func (q *query) sendWithBegin(ctx context.Context, x *engine.Execution) (rows pgx.Rows, noConn bool, err error) {
	t := q.tx
	t.roundTrips++
	c := t.conn
	if t.Connected() {
		if err := t.goOn(x); err != nil {
			return nil, false, err
		}
	} else if t.roundTrips == 1 { // later ones go ahead of the queue, and must not wait for a pipeline
		outcome, err := q.joinQueue(ctx, x)
		switch {
		case err != nil:
			return nil, true, err
		case outcome.Err != nil:
			return nil, false, outcome.Err
		case outcome.Result != nil:
			rows, err = t.checkAnswer(outcome.Result.Open(ctx), outcome.Answer)
			return rows, false, err
		}
		c = outcome.Conn
	}
	return q.tryTwice(ctx, x, c, func(c conn) (pgx.Rows, bool, error) {
		defer q.pool.queues.StartStopwatch(q.text.SQL).Stop()
		t.conn = c
		q.recorder = &c.Recorder
		r := q.read(x)
		rows, answer, err := c.SendTx(ctx, &r)
		lost := c.Raw.IsClosed()
		if err == nil {
			rows, err = t.checkAnswer(rows, answer)
		}
		if lost {
			t.GiveUpConn()
		}
		return rows, lost, err
	})
}

// goOn tells a flight that its read is about to be sent on the connection that the transaction has.
func (t *txConn) goOn(x *engine.Execution) error {
	if x.Progress != nil {
		x.Progress.Connecting(false)
	}
	return t.sending(x)
}

func (t *txConn) sending(x *engine.Execution) error {
	err := sending(t.conn, x)
	if err == engine.ErrWrongSession {
		t.GiveUpConn()
	}
	return err
}

// checkAnswer returns rows, unless the answer to the question that went with them shows that the transaction must not
// have them. There is no answer if no question was asked.
func (t *txConn) checkAnswer(rows pgx.Rows, answer string) (pgx.Rows, error) {
	if answer == "" {
		return rows, nil
	}
	var process uint32
	if t.Connected() {
		process = t.conn.Raw.PgConn().PID()
	}
	if err := t.RanApart(answer, process); err != nil {
		rows.Close()
		return nil, err
	}
	return rows, nil
}

// sendStepByStep begins the transaction on its connection, unless it has, and sends q there.
func (q *query) sendStepByStep(ctx context.Context, x *engine.Execution) (rows pgx.Rows, noConn bool, err error) {
	t := q.tx
	if noConn, err = t.CatchUp(ctx, *x); err != nil {
		return nil, noConn, err
	}
	if err = t.sending(x); err != nil {
		return nil, false, err
	}
	q.recorder = &t.conn.Recorder
	if q.appTx != nil && !t.HeldBack() && q.queryWrites() {
		rows, err = q.appTx.writes().query(ctx, t.begun, &q.statement)
	} else {
		rows, err = t.begun.Query(ctx, q.text.SQL, q.args...)
	}
	if err != nil {
		t.NoteError(err)
		return nil, false, err
	}
	return rows, false, nil
}

// read describes q for package pipeline.
func (q *query) read(x *engine.Execution) pipeline.Read {
	r := pipeline.Read{
		Statement: pipeline.Statement{SQL: q.text.Owned().SQL, Args: q.args},
		Progress:  x.Progress,
		Group:     x.Group,
	}
	if q.tx == nil {
		return r
	}
	r.Begin = "begin read only"
	if q.tx.opts.IsoLevel != "" {
		r.Begin = "begin isolation level read committed read only"
	}
	r.TxBegan = q.tx.Began()
	r.BeginContext = x.Begin
	for _, s := range q.tx.Setup() {
		r.Setup = append(r.Setup, pipeline.Statement{SQL: s.SQL, Args: pgxArgs(s.Args)})
	}
	if x.Shared {
		r.Question = engine.TxQuestion
	}
	return r
}

func (q *query) canPipeline() bool {
	return pipeline.Supports(q.pool.execMode) && canPipeline(q.text.SQL, q.text.Setup != nil, q.args)
}
