package differential

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// A step is one line of a script. Any step can be left out, and the rest can still be played.
type step interface {
	fmt.Stringer
	play(*player) string
}

// A send makes one call.
type send struct {
	in txName
	call
	context contextKind
}

type contextKind string

const (
	endless     contextKind = ""
	endsAfter   contextKind = ", context ends afterwards"
	endedBefore contextKind = ", context has ended"
)

func (s send) String() string { return fmt.Sprintf("%v: %v%s", s.in, s.call, s.context) }

func (s send) play(p *player) string {
	if p.sender(s.in) == nil {
		return skipped
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	switch s.context {
	case endless:
		ctx = context.Background()
	case endedBefore:
		cancel()
	}
	before := p.stats()
	result := p.send(ctx, s.in, s.call, 0).String()
	if after := p.stats(); s.in != onPool {
		// The reads of an ordinary transaction count as neither.
		p.coverage.heldBackReads += after.Executions + after.Cached - before.Executions - before.Cached
	}
	if s.clock {
		return p.numberTimes(result)
	}
	return result
}

// A begin opens a transaction. In one that is open it nests another, if the pool is pgx's.
type begin struct {
	name txName
	txOptions
	tenant string
	tagged bool
}

func (b begin) String() string {
	return fmt.Sprintf("%v: Begin, isolation %v, read-only %t, on a Conn %t, tagged %t, as %q",
		b.name, b.isolation, b.readOnly, b.onConn, b.tagged, b.tenant)
}

func (b begin) play(p *player) string {
	ctx := context.WithValue(context.Background(), tenantKey{}, b.tenant)
	if b.tagged {
		ctx = sqlcollapse.WithTags(ctx, everyTag...)
	}
	if outer := p.txs[b.name]; outer != nil {
		return b.nest(ctx, outer)
	}
	ctx, cancel := context.WithCancel(ctx)
	tx, err := p.pool.begin(ctx, b.txOptions)
	if err != nil {
		cancel()
		return outcome{err: err}.String()
	}
	p.txs[b.name] = &openTx{[]txLevel{{tx, b.tagged}}, cancel}
	return "ok"
}

func (b begin) nest(ctx context.Context, outer *openTx) string {
	parent, ok := outer.innermost().transaction.(pgxTx)
	if !ok {
		return skipped
	}
	nested, err := parent.tx.Begin(ctx)
	if err == nil {
		outer.levels = append(outer.levels, txLevel{newPgxTx(nested), b.tagged})
	}
	return outcome{"nested", err}.String()
}

// An end commits or rolls back the innermost transaction, and then tries to use it.
type end struct {
	name   txName
	commit bool
}

func (e end) String() string {
	if e.commit {
		return fmt.Sprintf("%v: Commit", e.name)
	}
	return fmt.Sprintf("%v: Rollback", e.name)
}

func (e end) play(p *player) string {
	tx := p.txs[e.name]
	if tx == nil {
		return skipped
	}
	ctx := context.Background()
	ended := tx.innermost()
	var err error
	switch {
	case len(tx.levels) == 1:
		err = p.end(e.name, e.commit)
	case e.commit:
		tx.levels = tx.levels[:len(tx.levels)-1]
		err = ended.commit(ctx)
	default:
		tx.levels = tx.levels[:len(tx.levels)-1]
		err = ended.rollback(ctx)
	}
	if err != nil && p.txs[e.name] == nil {
		// The driver may have dropped the connection, and its locks then last a little longer.
		return fmt.Sprintf("%v; %s", outcome{err: err}, p.commitAll())
	}
	read := ended.send(sqlcollapse.Allow(ctx), byQuery, readNote.sql, []any{1})
	return fmt.Sprintf("%v, then a read: %v, then Rollback: %v", outcome{err: err}, read, outcome{err: ended.rollback(ctx)})
}

// A failSetup sends a setup that the server refuses, and then a statement.
type failSetup struct {
	in          txName
	setup, next call
}

func (f failSetup) String() string { return fmt.Sprintf("%v: %v; then %v", f.in, f.setup, f.next) }

func (f failSetup) play(p *player) string {
	if p.txs[f.in] == nil {
		return skipped
	}
	setup := p.send(context.Background(), f.in, f.setup, 0)
	next := p.send(context.Background(), f.in, f.next, 0)
	return fmt.Sprintf("%v, then %s", firstError(setup, next), anyError(next))
}

// A batch is pgx's SendBatch.
type batch struct {
	in     txName
	calls  []call
	tenant string
}

func (b batch) String() string { return fmt.Sprintf("%v: SendBatch as %q %v", b.in, b.tenant, b.calls) }

func (b batch) play(p *player) string {
	to, ok := p.sender(b.in).(pgxMethods)
	if !ok {
		return skipped
	}
	ctx := sqlcollapse.Allow(context.WithValue(context.Background(), tenantKey{}, b.tenant))
	var queued pgx.Batch
	var results []string
	for _, c := range b.calls {
		_, query := c.marked(ctx, p.txs[b.in])
		queued.Queue(query, c.args(0)...).Query(func(rows pgx.Rows) error {
			o := readPgxRows(rows, byQuery)
			results = append(results, o.result)
			return o.err
		})
	}
	if err := to.SendBatch(ctx, &queued).Close(); err != nil {
		return outcome{err: err}.String() // how far it got depends on what the connection had prepared
	}
	return strings.Join(results, "; ")
}

// A copyIn is pgx's CopyFrom.
type copyIn struct{ in txName }

func (c copyIn) String() string { return fmt.Sprintf("%v: CopyFrom into events", c.in) }

func (c copyIn) play(p *player) string {
	to, ok := p.sender(c.in).(pgxMethods)
	if !ok {
		return skipped
	}
	ctx := sqlcollapse.WithTags(context.Background(), "events")
	n, err := to.CopyFrom(ctx, pgx.Identifier{"events"}, []string{"what"}, pgx.CopyFromRows([][]any{{"copied"}}))
	return outcome{fmt.Sprint(n), err}.String()
}

// A useConn sends a statement on a pgx transaction's Conn. It writes if Begin's context has the tags for that.
type useConn struct{ name txName }

func (u useConn) String() string { return fmt.Sprintf("%v: Conn().Exec", u.name) }

func (u useConn) play(p *player) string {
	tx := p.txs[u.name]
	if tx == nil {
		return skipped
	}
	s := readNote
	if tx.levels[0].tagged {
		s = writeNote
	}
	conn := tx.innermost().transaction.(pgxTx).tx.Conn()
	tag, err := conn.Exec(context.Background(), s.sql, 1)
	return outcome{tag.String(), err}.String()
}

// A look reads the tables through the cache, which shows an eviction that was lost or came too early.
type look struct{}

func (look) String() string { return "cached reads of the events, and of all tenants' notes" }

func (look) play(p *player) string {
	events := reader{call: call{statement: readEvents, method: byQuery, mark: cached, tagsIn: inContext}}
	notes := reader{
		setup: &call{statement: seeAllTenants, method: byExec},
		call:  call{statement: readNotes, id: 3, method: byQuery, mark: cached, tagsIn: inContext},
	}
	return events.read(p, 0) + "; " + notes.read(p, 0)
}

// A writeElsewhere is another program's write, followed by ForgetTags.
type writeElsewhere struct{ id int }

func (w writeElsewhere) String() string { return fmt.Sprint("another program adds 100 to note ", w.id) }

func (w writeElsewhere) play(p *player) string {
	_, err := p.pg.Admin.Exec("UPDATE notes SET version = version + 100"+unlocked, w.id)
	rig.Must(p.t, err)
	if p.wrapper != nil {
		err = p.wrapper.ForgetTags(context.Background(), "notes", fmt.Sprint("note:", w.id))
	}
	return outcome{err: err}.String()
}

// A migrate changes the schema, between two reads that show it. It would wait for the transactions that are open.
type migrate struct{ ddl, read call }

func (m migrate) String() string {
	return fmt.Sprintf("commit what is open; pool: %v; before and after it %v", m.ddl, m.read)
}

func (m migrate) play(p *player) string {
	outcomes := p.commitAll()
	for _, c := range []call{m.read, m.ddl, m.read} {
		outcomes += p.send(context.Background(), onPool, c, 0).String() + "; "
	}
	return outcomes
}

// A cancelBegin ends the context that a transaction began with. That does nothing on pgx, and database/sql rolls back.
type cancelBegin struct{ name txName }

func (c cancelBegin) String() string { return fmt.Sprintf("%v: Begin's context ends", c.name) }

func (c cancelBegin) play(p *player) string {
	if p.txs[c.name] == nil {
		return skipped
	}
	p.txs[c.name].cancel()
	if p.client == pgxPool {
		return "ok"
	}
	err := p.end(c.name, true)
	if errors.Is(err, sql.ErrTxDone) {
		err = context.Canceled // database/sql returns either, as it rolls back on another goroutine
	}
	return fmt.Sprintf("Commit: %v; %s", outcome{err: err}, p.commitAll())
}

// A lateCommit is pgx's Commit with a context that has ended.
type lateCommit struct{ name txName }

func (l lateCommit) String() string { return fmt.Sprintf("%v: Commit, context has ended", l.name) }

func (l lateCommit) play(p *player) string {
	tx := p.txs[l.name]
	if tx == nil {
		return skipped
	}
	p.txs[l.name] = nil
	defer tx.cancel()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return fmt.Sprintf("%v; %s", outcome{err: tx.levels[0].commit(ctx)}, p.commitAll())
}

// A closePool calls Close on another goroutine, since pgxpool's waits for the transactions that are open.
type closePool struct{}

func (closePool) String() string { return "pool: Close" }

func (closePool) play(p *player) string {
	p.closing.Go(p.pool.close)
	if p.client != pgxPool {
		p.closing.Wait()
	}
	soon(rig.Patience/10, func() bool { return p.pool.ping() != nil })
	return "Ping: " + outcome{err: p.pool.ping()}.String()
}
