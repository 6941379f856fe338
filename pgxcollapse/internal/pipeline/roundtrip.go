package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A roundTrip writes statements to a connection, and then reads their answers in the same order.
//
// It has one Sync for all of them. Behind a pooler in transaction mode, a connection can change hands at each Sync.
type roundTrip struct {
	*pgconn.Pipeline
	conn        Conn
	ctx         context.Context
	lastChecked *prepared
	unused      pgconn.Pipeline // a copy from before anything was written; see finish
}

func (c Conn) startRoundTrip(ctx context.Context) roundTrip {
	p := c.Raw.PgConn().StartPipeline(ctx)
	return roundTrip{Pipeline: p, conn: c, ctx: ctx, unused: *p}
}

// encode converts the arguments of steps, for writeStep. They stay valid until its next call.
func (c Conn) encode(steps []step) error {
	for len(c.encoders) < len(steps) {
		c.encoders = append(c.encoders, pgx.ExtendedQueryBuilder{})
	}
	for i := range steps {
		st := &steps[i]
		var description *pgconn.StatementDescription
		if st.prepared != nil {
			description = st.prepared.StatementDescription
		}
		if err := c.encoders[i].Build(c.Recorder.Map, description, st.Args); err != nil {
			c.invalidate(st, err)
			return err
		}
	}
	return nil
}

// A statementSender is the pipeline of a newer pgx, which does not ask the server again what a statement's columns are.
type statementSender interface {
	SendQueryStatement(sd *pgconn.StatementDescription, params [][]byte, paramFormats, resultFormats []int16)
}

// writeStep writes one of the steps that encode has just converted.
func (t *roundTrip) writeStep(steps []step, i int) {
	st, e := &steps[i], &t.conn.encoders[i]
	p := st.prepared
	sender, newerPgx := any(t.Pipeline).(statementSender)
	switch {
	case p == nil:
		t.SendQueryParams(st.SQL, e.ParamValues, nil, e.ParamFormats, e.ResultFormats)
	case p.Name == "" && !st.checked:
		t.SendQueryParams(p.SQL, e.ParamValues, p.ParamOIDs, e.ParamFormats, e.ResultFormats)
	case p.Name == "" || !newerPgx: // with no name, this runs the statement that the check has just parsed
		t.SendQueryPrepared(p.Name, e.ParamValues, e.ParamFormats, e.ResultFormats)
	default:
		if !slices.Equal(p.formats, e.ResultFormats) {
			p.formats = slices.Clone(e.ResultFormats)
		}
		sender.SendQueryStatement(p.StatementDescription, e.ParamValues, e.ParamFormats, p.formats)
	}
}

// writeSetup writes the steps between BEGIN and the read.
func (t *roundTrip) writeSetup(s *script) {
	for i := 1; i < s.readIndex(); i++ {
		t.writeStep(s.steps, i)
	}
}

// writeRead writes the read, and asks whether its description still holds unless this round trip has done so.
//
// After a migration, an old description would convert the arguments to the wrong types and give wrong rows. pgx
// drops its own at DeallocateAll and after errors, but offers no way to learn that it has.
func (t *roundTrip) writeRead(s *script) {
	st := s.read()
	if p := st.prepared; p != nil && p != t.lastChecked && p.needsCheck() {
		t.SendPrepare("", p.SQL, nil)
		t.lastChecked = p
		st.checked = true
	}
	t.writeStep(s.steps, s.readIndex())
}

// write writes a statement that has no parameters.
func (t *roundTrip) write(sql string) { t.SendQueryParams(sql, nil, nil, nil, nil) }

// writePrepared is write for one of a few texts that are worth preparing. That takes no round trip of its own.
func (t *roundTrip) writePrepared(sql string) {
	if t.conn.mode != pgx.QueryExecModeCacheStatement {
		t.write(sql)
		return
	}
	name, known := t.conn.fixedNames[sql]
	if !known {
		name = statementName("fixed", sql)
		t.SendDeallocate(name)
		t.SendPrepare(name, sql, nil)
		t.conn.fixedNames[sql] = name
	}
	t.SendQueryPrepared(name, nil, nil, nil)
}

// writeFlush makes the server send the answers that it has so far. It otherwise holds them back until the Sync.
func (t *roundTrip) writeFlush() { t.conn.Raw.PgConn().Frontend().Send(&pgproto3.Flush{}) }

var errNoAnswer = errors.New("pgxcollapse: the server did not answer a statement of a pipeline")

// nextRows returns the rows of the next statement that was run.
func (t *roundTrip) nextRows() (*pgconn.ResultReader, error) {
	for {
		results, err := t.GetResults()
		if err != nil {
			return nil, err
		}
		switch results := results.(type) {
		case *pgconn.ResultReader:
			return results, nil
		case *pgconn.CloseComplete, *pgconn.StatementDescription: // of statements that were closed or prepared
		default:
			return nil, errNoAnswer
		}
	}
}

// nextDescription returns the answer to the next statement that was only prepared.
func (t *roundTrip) nextDescription() (*pgconn.StatementDescription, error) {
	for {
		results, err := t.GetResults()
		if err != nil {
			return nil, err
		}
		switch results := results.(type) {
		case *pgconn.StatementDescription:
			return results, nil
		case *pgconn.CloseComplete:
		default:
			return nil, errNoAnswer
		}
	}
}

// skipRows reads the answer to a statement whose rows nobody wants.
func (t *roundTrip) skipRows() (pgconn.CommandTag, error) {
	rows, err := t.nextRows()
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	return rows.Close()
}

// nextText reads the answer to a question.
func (t *roundTrip) nextText() (text string, err error) {
	rows, err := t.nextRows()
	if err != nil {
		return "", err
	}
	if rows.NextRow() && len(rows.Values()) > 0 {
		text = string(rows.Values()[0])
	}
	_, err = rows.Close()
	return text, err
}

// nextRead returns the rows that answer writeRead.
func (t *roundTrip) nextRead(st *step) (*pgconn.ResultReader, error) {
	if st.checked {
		current, err := t.nextDescription()
		if err != nil {
			return nil, err
		}
		if !st.prepared.agreesWith(current, t.conn.Recorder.Map) {
			return nil, errTypesChanged
		}
	}
	return t.nextRows()
}

// finish reads the answers that are left, and ends a transaction that an error has left open.
func (t *roundTrip) finish() error {
	err := t.Close()
	pg := t.conn.Raw.PgConn()
	switch {
	case pg.IsClosed():
		// When pgx 5.7 loses the connection it marks the pipeline as closed, but leaves a goroutine watching the
		// context for ever. Closing the copy ends that goroutine, and does nothing in later versions.
		_ = t.unused.Close()
	case pg.TxStatus() != 'I':
		clear(t.conn.fixedNames)               // after the error, the server has skipped any that were to be prepared
		_ = pg.Exec(t.ctx, "rollback").Close() // pgxpool drops a connection on which this fails
	}
	return err
}
