package engine_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	sc "github.com/sqlcollapse/sqlcollapse"
)

func (d dice) fork() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), 0))} }

// freshness is what a simulated call asks for. The zero value is the default level.
type freshness struct {
	strict, relaxed             bool
	maxAge, revalidate, ifError time.Duration
}

func (d dice) freshness() freshness {
	if d.percent(55) {
		return pick(d, freshness{}, freshness{}, freshness{strict: true}, freshness{relaxed: true})
	}
	return freshness{
		relaxed: true, maxAge: pick(d, 0, 2*ms, 30*ms), revalidate: pick(d, 0, 10*ms, 200*ms), ifError: pick(d, 0, 20*ms, 2*sec),
	}
}

func (f freshness) options() []sc.Option {
	switch {
	case f.strict:
		return options(sc.Strict())
	case f.relaxed:
		return options(sc.MaxAge(f.maxAge), sc.StaleWhileRevalidate(f.revalidate), sc.StaleIfError(f.ifError))
	}
	return nil
}

func (f freshness) comment() string {
	words := ""
	if f.strict {
		words = "strict"
	} else if f.relaxed {
		words = fmt.Sprintf("max-age=%v stale-while-revalidate=%v stale-if-error=%v", f.maxAge, f.revalidate, f.ifError)
	}
	return "/* sqlcollapse " + words + " */ "
}

// A cover is what a Forget* names. What it leaves out is zero.
type cover struct {
	who
	arg int64
	tag string
}

// A caller is one simulated goroutine of the application.
type caller struct {
	*sim
	dice dice
	who  who
	arg  int64

	tag     string    // of its context, if any
	conn    *sql.Conn // that it holds, if any
	inTx    bool
	failed  bool   // a statement of its transaction has
	setting string // that its transaction has made
	shares  bool   // its transaction has neither written nor failed
	ctx     context.Context
	request request
	endsAt  time.Duration // when ctx ends; 0 if it does not
}

// plan returns the work of one more caller.
func (s *sim) plan() func() {
	c := &caller{sim: s, dice: s.dice.fork()}
	c.who, c.arg = c.someone(), int64(1+c.dice.IntN(s.ids))
	return func() {
		defer c.enter()()
		switch n := c.dice.IntN(100); {
		case n < 56:
			c.readOn(s.db.handle)
		case n < 72:
			c.readInTx()
		case n < 76 && s.pgx:
			c.readInTx()
		case n < 76:
			c.onConn(func() {
				c.readOn(sqlHandle(c.conn))
				c.readOn(sqlHandle(c.conn))
			})
		case n < 84, n < 88 && s.pgx:
			c.writeOn(s.db.handle)
		case n < 88:
			c.onConn(func() { c.writeOn(sqlHandle(c.conn)) })
		case n < 97:
			c.forget()
		default:
			s.c.SetMode(pick(c.dice, sc.ModeObserve, sc.ModeOff))
			time.Sleep(c.dice.upTo(10 * ms))
			s.c.SetMode(pick(c.dice, sc.ModeMarked, sc.ModeAll))
		}
	}
}

func (c *caller) someone() who {
	return who{tenant: "abc"[c.dice.IntN(c.tenants):][:1], user: pick(c.dice, "", "", "", "", "admin")}
}

// enter makes the caller's context, and returns what ends its request.
func (c *caller) enter() (leave func()) {
	c.request.who.Store(&c.who)
	ctx := context.WithValue(bg, requestKey{}, &c.request)
	if c.cfg.Scope == nil {
		ctx = sc.WithScope(ctx, c.who.tenant)
	}
	if c.who.user != "" {
		ctx = sc.WithScope(ctx, c.who.user)
	}
	if c.tag = pick(c.dice, "", "", "x", "y"); c.tag != "" {
		ctx = sc.WithTags(ctx, c.tag)
	}
	patience := ms + c.dice.upTo(2*c.latency)
	var cancel context.CancelFunc
	switch n := c.dice.IntN(100); {
	case n < 15:
		ctx, cancel = context.WithTimeout(ctx, patience)
		c.endsAt = c.now() + patience
	case n < 30:
		ctx, cancel = context.WithCancel(ctx)
		time.AfterFunc(patience, cancel)
		c.endsAt = c.now() + patience
	default:
		ctx, cancel = context.WithCancel(ctx)
	}
	c.ctx = ctx
	return func() {
		cancel()
		if c.cfg.Scope != nil {
			// Some web frameworks give the context to the next request.
			c.request.who.Store(&who{c.someone().tenant, c.who.user})
		}
	}
}

// bindsAtPrepare reports whether a statement reads the tenant that it was prepared in, as on MySQL.
func (s *sim) bindsAtPrepare() bool { return s.cfg.Dialect == sc.DialectMySQL }

// onConn keeps its connection for a while, so that the end of the lease cannot make up for a missed write.
func (c *caller) onConn(do func()) {
	if conn, err := c.db.sql.Conn(c.ctx); err == nil {
		defer conn.Close()
		c.conn = conn
		do()
		time.Sleep(c.dice.upTo(c.latency))
	}
}

// writeOn ignores errors: the server says whether the write took effect.
func (c *caller) writeOn(h handle) {
	conn, onConn := c.conn, c.conn != nil
	switch n := c.dice.IntN(4); {
	case n == 0:
		_, _ = h.ExecContext(c.ctx, update)
	case n == 1:
		if rows, err := h.QueryContext(sc.Allow(c.ctx), update+" RETURNING n"); err == nil {
			time.Sleep(c.dice.upTo(c.latency))
			_ = rows.Close()
		}
	case n == 2 && onConn:
		if _, err := conn.ExecContext(c.ctx, "BEGIN"); err == nil {
			_, _ = conn.ExecContext(c.ctx, update)
			_, _ = conn.ExecContext(c.ctx, "COMMIT")
		}
	case n == 2 && c.pgx:
		batch := new(pgx.Batch)
		batch.Queue(update)
		_ = c.db.pgx.SendBatch(c.ctx, batch).Close()
	case n == 2:
		_, _ = c.write.ExecContext(c.ctx)
	case onConn:
		c.transact(sqlTransaction(conn.BeginTx(c.ctx, nil)))
	default:
		c.transact(c.db.BeginTx(c.ctx, nil))
	}
	c.noteWrite()
}

func (c *caller) noteWrite() {
	c.mu.Lock()
	defer c.mu.Unlock()
	place := c.request.applied.Load()
	if c.pgx && c.endsAt > 0 && time.Duration(c.request.appliedAt.Load()) >= c.endsAt {
		return // the server may have gone on after the call had returned
	}
	if c.written = max(c.written, place); c.tag != "" {
		c.forgotten[cover{tag: c.tag}] = max(c.forgotten[cover{tag: c.tag}], place)
	}
}

// readInTx makes a setting and reads, and now and then goes on to write.
func (c *caller) readInTx() {
	tx, err := c.db.BeginTx(c.ctx, nil)
	if err != nil {
		return
	}
	defer c.noteWrite()
	defer func() { _ = pick(c.dice, tx.Commit, tx.Commit, tx.Rollback)() }()
	c.inTx = true
	c.shares = c.cfg.ShareInTx
	for n := 1 + c.dice.IntN(4); n > 0; n-- {
		switch {
		case c.setting == "" || c.dice.percent(10):
			setting := pick(c.dice, "1", "1", "2")
			if _, err := tx.ExecContext(c.ctx, setLocal+setting); err != nil {
				return
			}
			c.setting += setting
		case c.dice.percent(10):
			c.shares = false
			c.writeIn(tx)
		}
		c.readOn(tx.handle)
	}
}

func (c *caller) transact(tx *transaction, err error) {
	if err != nil {
		return
	}
	c.inTx = true
	c.writeIn(tx)
	c.readOn(tx.handle)
	_ = pick(c.dice, tx.Commit, tx.Commit, tx.Rollback)()
}

func (c *caller) writeIn(tx *transaction) {
	if _, err := tx.ExecContext(c.ctx, update); err != nil {
		c.failed = true
	}
}

func (c *caller) forget() {
	place, what := c.order.Add(1), pick(c.dice, cover{who: c.who, arg: c.arg}, cover{who: c.who}, cover{tag: "x"}, cover{})
	switch {
	case what.tag != "":
		_ = c.c.ForgetTags(c.ctx, what.tag) // only a fleet can fail
	case what.arg != 0:
		c.c.Forget(c.ctx, byID, c.arg)
	case what.tenant != "":
		c.c.ForgetScope(c.ctx)
	default:
		c.c.ForgetAll()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgotten[what] = max(c.forgotten[what], place)
}

func (c *caller) readOn(h handle) {
	r := &reading{who: c.who, arg: c.arg, asked: c.dice.freshness(), marked: true, endsAt: c.endsAt}
	r.inTx, r.afterFailure = c.inTx, c.failed
	r.alone, r.setting = r.inTx && !c.shares, c.setting
	ctx, text := context.WithValue(c.ctx, readingKey{}, r), byID
	switch n := c.dice.IntN(100); {
	case n < 70:
		ctx = sc.Allow(ctx, r.asked.options()...)
	case n < 92:
		text = r.asked.comment() + text
	case n < 95:
		ctx, r.alone = sc.Bypass(sc.Allow(ctx, r.asked.options()...)), true
	default:
		r.asked, r.marked = freshness{}, false
	}
	if r.asked == (freshness{}) {
		if r.asked = c.defaults; r.inTx {
			r.asked = freshness{strict: true}
		}
	}

	ask := func() (resultRows, error) { return h.QueryContext(ctx, text, c.arg) }
	r.prepared = !c.pgx && c.dice.percent(35)
	if r.prepared {
		stmt, onDB := c.read, !c.inTx && c.conn == nil
		if !onDB || text != byID {
			var err error
			if stmt, err = h.PrepareContext(ctx, text); err != nil {
				return
			}
			// Closing a statement of the sql.DB waits on a mutex for other calls, which stops the fake clock.
			if !onDB {
				defer stmt.Close()
			}
		}
		ask = func() (resultRows, error) { return stmt.QueryContext(ctx, c.arg) }
	}

	c.mu.Lock()
	c.reads = append(c.reads, r)
	r.place, r.began, r.written = c.order.Add(1), c.now(), c.written
	for _, what := range []cover{{}, {who: who{tenant: c.who.tenant}}, {who: c.who}, {who: c.who, arg: c.arg}, {tag: c.tag}} {
		r.forgotten = max(r.forgotten, c.forgotten[what])
	}
	c.mu.Unlock()

	rows, err := ask()
	r.answered, r.deaf = c.now(), c.request.deafAt.Load() > r.place
	if err == nil {
		err = c.scan(r, rows)
	}
	r.err, r.ctxErr, r.closing = err, ctx.Err(), c.closing.Load()
	c.shares = c.shares && err == nil
	c.failed = c.failed || err != nil || r.gaveUp && r.exec.fails
}

func (c *caller) scan(r *reading, rows resultRows) error {
	defer rows.Close()
	for rows.Next() {
		var id int
		var payload []byte
		if err := rows.Scan(&id, &payload, new(any)); err != nil {
			return err
		}
		c.mu.Lock()
		e := c.execs[id]
		c.mu.Unlock()
		if r.exec != nil && r.exec != e || !bytes.Equal(payload, e.payload(r.rows)) {
			c.t.Errorf("row %d is not that of %v", r.rows, e)
		}
		r.exec = e
		r.rows++
		if c.dice.percent(5) {
			time.Sleep(c.dice.upTo(c.latency))
		}
		if r.gaveUp = c.dice.percent(3); r.gaveUp {
			return nil
		}
	}
	return rows.Err()
}
