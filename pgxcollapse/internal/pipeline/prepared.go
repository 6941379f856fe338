package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// maxPrepared is how many descriptions a connection keeps, besides those in pgx's own cache, which its API does not reach.
const maxPrepared = 128

// prepared is what the server said about a statement. It has no name if the connection's mode keeps none there.
type prepared struct {
	*pgconn.StatementDescription
	formats []int16 // of its columns; a round trip that is under way may refer to them
	invalid bool
}

// needsCheck reports whether p could go stale unnoticed. The server itself refuses a named statement whose columns
// have changed.
func (p *prepared) needsCheck() bool { return p.Name == "" || len(p.ParamOIDs) > 0 }

// agreesWith reports whether p sends the arguments and asks for the columns as the current description would.
func (p *prepared) agreesWith(current *pgconn.StatementDescription, types *pgtype.Map) bool {
	sameFormat := func(a, b pgconn.FieldDescription) bool {
		return a.DataTypeOID == b.DataTypeOID || types.FormatCodeForOID(a.DataTypeOID) == types.FormatCodeForOID(b.DataTypeOID)
	}
	return slices.Equal(p.ParamOIDs, current.ParamOIDs) && slices.EqualFunc(p.Fields, current.Fields, sameFormat)
}

// statementName stands for the text, so that it means the same to every client of a pooler.
func statementName(kind, sql string) string {
	sum := sha256.Sum256([]byte(sql))
	return "sqlcollapse_" + kind + "_" + hex.EncodeToString(sum[:20])
}

var errTypesChanged = errors.New("pgxcollapse: the types of the statement have changed, so it is sent again")

// invalidate follows any error of a step, which is then described anew, as in pgx.
func (c Conn) invalidate(st *step, err error) {
	if st.prepared != nil {
		st.prepared.invalid = true
	}
	c.noticeDeallocation(err)
}

const (
	codeNoSuchStatement   = "26000"
	codeResultTypeChanged = "0A000"
)

// noticeDeallocation invalidates every description if the server has lost a statement, since DEALLOCATE ALL and
// DISCARD ALL drop them all.
func (c Conn) noticeDeallocation(err error) {
	if sqlState(err) == codeNoSuchStatement {
		for _, p := range c.prepared {
			p.invalid = true
		}
	}
}

// isStale reports whether err may be due to an old description, and so need not happen again.
func isStale(err error) bool {
	code := sqlState(err)
	return err == errTypesChanged || code == codeNoSuchStatement || code == codeResultTypeChanged
}

// sqlState returns "" unless err is from the server.
func sqlState(err error) string {
	var refusal *pgconn.PgError
	if errors.As(err, &refusal) {
		return refusal.Code
	}
	return ""
}

// A guard calls use if the arguments and contexts of a script may still be used, and reports whether it did.
type guard func(use func()) bool

func unguarded(use func()) bool {
	use()
	return true
}

var errCallerLeft = errors.New("pgxcollapse: the caller has left")

// prepare gives a description to each step that needs one.
func (c Conn) prepare(ctx context.Context, s *script, guarded guard) error {
	if c.mode == pgx.QueryExecModeExec {
		return nil
	}
	for i := range s.steps {
		st := &s.steps[i]
		if len(st.Args) == 0 && i < s.readIndex() {
			continue // it has no parameters and its row is not wanted
		}
		p := c.prepared[st.SQL]
		if p == nil || p.invalid {
			description, err := c.describeTraced(ctx, s.steps[:i], st, guarded)
			if err != nil {
				c.noticeDeallocation(err)
				return err
			}
			p = &prepared{StatementDescription: description}
			c.prepared[p.SQL] = p
		}
		st.prepared = p
	}
	return nil
}

// describeTraced is describe under the context that the tracer returned. It tells a [pgx.PrepareTracer] too.
func (c Conn) describeTraced(ctx context.Context, before []step, st *step, guarded guard) (_ *pgconn.StatementDescription, err error) {
	var name, sql string
	var traced context.Context
	tracer, _ := c.tracer.(pgx.PrepareTracer)
	present := guarded(func() {
		sql = strings.Clone(st.SQL)
		if c.mode == pgx.QueryExecModeCacheStatement {
			name = statementName("query", sql)
		}
		if err = c.encode(before); err == nil && tracer != nil {
			traced = tracer.TracePrepareStart(st.traced, c.Raw, pgx.TracePrepareStartData{Name: name, SQL: sql})
		}
	})
	if !present {
		return nil, errCallerLeft
	}
	if err != nil {
		return nil, err
	}
	if traced != nil {
		defer func() { tracer.TracePrepareEnd(traced, c.Raw, pgx.TracePrepareEndData{Err: err}) }()
	}
	limit := traced
	if limit == nil && st.endsByItself {
		limit = st.traced
	}
	if limit != nil {
		joined := newJoinedContext(ctx)
		defer joined.cancel(nil)
		stopWatching := joined.alsoEndWith(limit)
		defer stopWatching()
		ctx = joined
	}
	return c.describe(ctx, before, name, sql)
}

// describe prepares sql. It runs the steps before it first, which must have been encoded, since they may set the role
// or the search_path by which sql is read.
func (c Conn) describe(ctx context.Context, before []step, name, sql string) (description *pgconn.StatementDescription, err error) {
	if len(before) == 1 {
		before = nil // BEGIN alone changes nothing
	}
	t := c.startRoundTrip(ctx)
	t.evictOne(before)
	for i := range before {
		t.writeStep(before, i)
	}
	if name != "" {
		t.SendDeallocate(name)
	}
	t.SendPrepare(name, sql, nil)
	if len(before) > 0 {
		t.write("commit")
	}

	err = t.Sync()
	for i := 0; i < len(before) && err == nil; i++ {
		_, err = t.skipRows()
	}
	if err == nil {
		description, err = t.nextDescription()
	}
	if err := cmp.Or(err, t.finish()); err != nil {
		return nil, err
	}
	description.Name = name
	description.SQL = sql
	return description, nil
}

// evictOne makes room for another description, if there is none. It spares those of the given steps.
func (t *roundTrip) evictOne(spared []step) {
	if len(t.conn.prepared) < maxPrepared {
		return
	}
	for sql, p := range t.conn.prepared {
		if usesDescription(spared, p) {
			continue
		}
		if p.Name != "" {
			t.SendDeallocate(p.Name)
		}
		delete(t.conn.prepared, sql)
		return
	}
}

func usesDescription(steps []step, p *prepared) bool {
	for i := range steps {
		if steps[i].prepared == p {
			return true
		}
	}
	return false
}
