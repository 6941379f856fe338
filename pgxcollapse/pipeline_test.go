package pgxcollapse_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// What becomes of a read of point depends on its argument.
const (
	point = `/* sqlcollapse */ SELECT tenant() || CASE $1::int
		WHEN 0 THEN (1 / $1::int)::text WHEN -1 THEN gate(-$1::int)::text WHEN -2 THEN repeat('x', 20000) ELSE $1::int::text END`
	fails, waits, oversize = 0, -1, -2
)

// A tracer counts the reads of point that have begun and ended.
type tracer struct{ begun, ended atomic.Int64 }

type tracedKey struct{}

func (tr *tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if data.SQL == point {
		tr.begun.Add(1)
	}
	return context.WithValue(ctx, tracedKey{}, data.SQL == point)
}

func (tr *tracer) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	if ctx.Value(tracedKey{}).(bool) {
		tr.ended.Add(1)
	}
}

// A convoy is a Pool whose reads can be made to wait for a connection in a given order.
type convoy struct {
	*testing.T
	*database
	*pgxcollapse.Pool
	inner   *pgxpool.Pool
	proxy   *testserver.Proxy
	tracer  tracer
	inTx    bool
	stall   time.Duration
	sql     string
	arg     func(id int) any
	notices atomic.Int64
}

func (c *convoy) read(ctx context.Context, id int) string {
	if c.inTx {
		return inTenant(ctx, c.Pool, fmt.Sprint("t", id, ":"), c.sql, c.arg(id))
	}
	return text(c.QueryRow(ctx, c.sql, c.arg(id)))
}

// lineUp starts a read of each id while no connection is free, and then frees one.
func (c *convoy) lineUp(ctxOf func(id int) context.Context, ids ...int) (answers map[int]func() string, freeOther func()) {
	c.Helper()
	var held [2]*pgxpool.Conn
	for i := range held {
		var err error
		held[i], err = c.inner.Acquire(c.Context())
		check(c.T, err)
		c.Cleanup(held[i].Release)
	}
	c.Assume(c.sql, time.Microsecond, c.stall)
	answers = map[int]func() string{}
	for i, id := range ids {
		answers[id] = start(func() string { return c.read(ctxOf(id), id) })
		await(c.T, "waiting reads", i+1, func() int { return c.Waiting(c.sql) })
	}
	held[0].Release()
	return answers, held[1].Release
}

func (c *convoy) same(int) context.Context { return c.Context() }

func (c *convoy) wantAnswers(answers map[int]func() string, ids ...int) {
	c.Helper()
	for _, id := range ids {
		wanted := map[int]string{waits: "true", oversize: strings.Repeat("x", 20000)}[id]
		if wanted == "" {
			wanted = fmt.Sprint(id)
		}
		if c.inTx {
			wanted = fmt.Sprint("t", id, ":") + wanted
		}
		if got := answers[id](); got != wanted {
			c.Errorf("read %d: got %.50s, want %.50s", id, got, wanted)
		}
	}
}

var convoys = map[string]func(c *convoy){
	"waiting reads take one round trip": func(c *convoy) {
		ids := []int{1, 2, 3, 4, 5, 6, 7, 8}
		for round := range 2 { // the first dials and prepares
			before, traced := c.proxy.RoundTrips(), int(c.tracer.ended.Load())
			answers, free := c.lineUp(c.same, ids...)
			c.wantAnswers(answers, ids...)
			await(c.T, "connections in use", 1, func() int { return c.Stats().Pool.InUse })
			// pgxpool pings each connection that a slow machine has left idle for a second.
			if trips := c.proxy.RoundTrips() - before; round > 0 && trips > 1+3 {
				c.Errorf("%d round trips for %d reads", trips, len(ids))
			}
			want(c.T, "traced reads", int(c.tracer.ended.Load())-traced, len(ids))
			free()
		}
	},
	"each read has its own transaction": func(c *convoy) {
		c.sql = "SELECT tenant() || (<#> $1::int)"
		allowed := func(int) context.Context { return sqlcollapse.Allow(c.Context()) }
		c.read(allowed(0), 9)
		answers, _ := c.lineUp(allowed, 1, 2, 3, 4, 5, 6)
		c.wantAnswers(answers, 1, 2, 3, 4, 5, 6)
	},
	"one read fails": func(c *convoy) {
		answers, _ := c.lineUp(c.same, 1, 2, fails, 3, 4)
		c.wantAnswers(answers, 1, 2, 3, 4)
		want(c.T, "the failure", answers[fails](), "22012")
	},
	"the server has lost its prepared statements": func(c *convoy) {
		for range 2 {
			answers, free := c.lineUp(c.same, 1, 2, 3)
			c.wantAnswers(answers, 1, 2, 3)
			free()
			await(c.T, "connections in use", 0, func() int { return c.Stats().Pool.InUse })
			for _, conn := range c.inner.AcquireAllIdle(c.Context()) {
				check(c.T, conn.Conn().DeallocateAll(c.Context()))
				conn.Release()
			}
		}
	},
	"one read is oversize": func(c *convoy) {
		answers, _ := c.lineUp(c.same, 1, oversize, 2)
		c.wantAnswers(answers, 1, oversize, 2)
	},
	"reads are cancelled under way": func(c *convoy) {
		open := c.shut(c.T)
		ctx, cancel := context.WithCancel(c.Context())
		answers, _ := c.lineUp(func(id int) context.Context {
			if id == 1 || id == 3 {
				return ctx
			}
			return c.Context()
		}, 1, 2, waits, 3, 4)
		c.awaitGate(c.T, 1)
		cancel()
		want(c.T, "the cancelled", answers[1]()+answers[3](), "canceledcanceled")
		open()
		c.wantAnswers(answers, 2, waits, 4)
	},
	"one read is slow": func(c *convoy) {
		open := c.shut(c.T)
		c.stall = time.Millisecond
		answers, free := c.lineUp(c.same, 1, 2, waits, 3, 4)
		free()
		c.wantAnswers(answers, 1, 2, 3, 4)
		open()
		c.wantAnswers(answers, waits)
	},
	"the connection dies in the middle": func(c *convoy) {
		open := c.shut(c.T)
		answers, _ := c.lineUp(c.same, 1, 2, waits, 3, 4)
		c.awaitGate(c.T, 1)
		c.exec(c.T, "SELECT pg_terminate_backend(pid, 60000)"+atGate)
		open()
		c.wantAnswers(answers, 1, 2, waits, 3, 4)
	},
}

// The operator <#> remembers its first operand until the transaction ends, and nothing in a read's text shows that.
const remembering = `
CREATE FUNCTION remember(id int) RETURNS text LANGUAGE sql AS $$
	SELECT set_config('app.first', coalesce(nullif(current_setting('app.first', true), ''), id::text), true) $$;
CREATE OPERATOR <#> (RIGHTARG = int, FUNCTION = remember)`

func TestPipelines(t *testing.T) {
	d := newDatabase(t)
	d.exec(t, remembering)
	for way, dsn := range map[string]func(t *testing.T) string{
		"direct":    func(*testing.T) string { return d.dsn },
		"described": func(*testing.T) string { return d.dsn + "&default_query_exec_mode=cache_describe" },
		"pgbouncer": func(t *testing.T) string { return testserver.PgBouncer(t, d.dsn) + "&default_query_exec_mode=exec" },
	} {
		t.Run(way, func(t *testing.T) {
			dsn := dsn(t)
			for name, test := range convoys {
				for _, inTx := range []bool{false, true} {
					t.Run(fmt.Sprint(name, "/inTx=", inTx), func(t *testing.T) {
						c := newConvoy(t, d, dsn, inTx)
						test(c)
						want(t, "warnings from the server", c.notices.Load(), 0)
						await(t, "reads that the tracer saw begin and not end", 0, func() int64 { return c.tracer.begun.Load() - c.tracer.ended.Load() })
					})
				}
			}
		})
	}
}

func newConvoy(t *testing.T, d *database, dsn string, inTx bool, tweaks ...tweak) *convoy {
	c := &convoy{T: t, database: d, proxy: testserver.NewProxy(t, dsn), inTx: inTx, stall: patience}
	c.sql = point
	c.arg = func(id int) any { return id }
	observe := func(cfg *pgxpool.Config) {
		cfg.ConnConfig.Tracer = &c.tracer
		cfg.ConnConfig.OnNotice = func(*pgconn.PgConn, *pgconn.Notice) { c.notices.Add(1) }
	}
	c.inner = bare(t, c.proxy.DSN, 2, append([]tweak{observe}, tweaks...)...)
	c.Pool = wrap(t, c.inner, sqlcollapse.Config{ShareInTx: true, MaxResultBytes: 10000})
	for range 2 { // the first learns about the server, and by the second the statements are prepared
		c.read(t.Context(), 9)
	}
	return c
}

func TestASlowFirstReadDoesNotSendTheRestAlone(t *testing.T) {
	const reads = 1000
	d := newDatabase(t)
	c := &convoy{T: t, proxy: testserver.NewProxy(t, d.dsn)}
	c.Pool = wrap(t, bare(t, c.proxy.DSN, 1), sqlcollapse.Config{})
	const sql = "/* sqlcollapse */ SELECT gate(1) || ':' || $1::int"
	c.Assume(sql, 0, patience)
	open := d.shut(t)
	answers := make([]func() string, reads)
	for id := range answers {
		answers[id] = start(func() string { return text(c.QueryRow(t.Context(), sql, id)) })
	}
	d.awaitGate(t, 1)
	await(t, "waiting reads", reads-1, func() int { return c.Waiting(sql) })
	time.Sleep(15 * time.Millisecond) // makes the first read too slow for a pipeline
	before := c.proxy.RoundTrips()
	open()
	for id, answer := range answers {
		want(t, "answer", answer(), fmt.Sprint("true:", id))
	}
	// It takes about 50 where the machine is not busy.
	trips := c.proxy.RoundTrips() - before
	t.Log(trips, "round trips")
	if trips > reads/2 {
		t.Errorf("%d round trips for %d reads", trips, reads)
	}
}

func TestOnlyReadsWithEqualValuesArePipelinedTogether(t *testing.T) {
	d := newDatabase(t)
	type tenant struct{ name string }
	for name, c := range map[string]struct {
		hook  func(context.Context, *pgx.Conn) error
		ctxOf func(context.Context, string) context.Context
	}{
		"by value": {applyTenant, asTenant},
		"by scope": {
			func(ctx context.Context, c *pgx.Conn) error {
				if t, ok := ctx.Value(tenantKey{}).(*tenant); ok {
					return applyTenant(asTenant(ctx, t.name), c)
				}
				return nil
			},
			func(ctx context.Context, name string) context.Context {
				return sqlcollapse.WithScope(context.WithValue(ctx, tenantKey{}, &tenant{name}), name)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The hook reads nothing until the reads are waiting, so they were matched without its key.
			var on atomic.Bool
			cv := newConvoy(t, d, d.dsn, false, beforeAcquire(func(ctx context.Context, conn *pgx.Conn) error {
				if !on.Load() {
					return nil
				}
				return c.hook(ctx, conn)
			}))
			for range 2 {
				tenantOf := func(id int) string { return "abc"[id%3:][:1] }
				answers, free := cv.lineUp(func(id int) context.Context {
					on.Store(true)
					return c.ctxOf(t.Context(), tenantOf(id))
				}, 1, 2, 3, 4, 5, 6, 7)
				for id, answer := range answers {
					want(t, "answer", answer(), fmt.Sprint(tenantOf(id), id))
				}
				free()
			}
		})
	}
}

// Two processes' worth of callers share two server connections, with every kind of trouble among their reads.
func TestNobodyGetsAnothersRowsThroughPgBouncer(t *testing.T) {
	d := newDatabase(t)
	dsn := testserver.PgBouncer(t, d.dsn, "default_pool_size = 2") + "&default_query_exec_mode=exec"
	var callers sync.WaitGroup
	for range 2 {
		p := wrap(t, bare(t, dsn, 3), sqlcollapse.Config{ShareInTx: true, MaxResultBytes: 10000})
		for caller := range 32 {
			callers.Go(func() {
				for n := range 25 {
					id, tenant, ctx := 1+rand.IntN(1000), "", t.Context()
					wanted := fmt.Sprint(id)
					switch rand.IntN(50) {
					case 0:
						id, wanted = fails, "22012"
					case 1:
						var cancel func()
						ctx, cancel = context.WithCancel(ctx)
						time.AfterFunc(time.Duration(n)*100*time.Microsecond, cancel)
					}
					var got string
					if caller%4 == 0 {
						got = text(p.QueryRow(ctx, point, id))
					} else {
						tenant = fmt.Sprint("t", caller, ":")
						got = inTenant(ctx, p, tenant, point, id)
					}
					if id != fails {
						wanted = tenant + wanted
					}
					// A cancellation reaches the server by the side, and a pooler can hand it to the next statement.
					if got != wanted && got != "57014" && (ctx.Err() == nil || strings.Trim(got, "t0123456789:") == "") {
						t.Errorf("got %q, want %q", got, wanted)
					}
				}
			})
		}
	}
	callers.Wait()
}

// Hooks run only for a pipeline's first read. Its timeout or role could fail another tenant's.
func TestGlobalReadsOfTwoTenantsAreNotPipelinedTogether(t *testing.T) {
	const read = "/* sqlcollapse global */ SELECT name FROM users WHERE id = $1"
	d := newDatabase(t)
	inner := bare(t, d.dsn, 1, beforeAcquire(applyTenant))
	p := wrap(t, inner, sqlcollapse.Config{})
	a, b := asTenant(t.Context(), "a"), asTenant(t.Context(), "b")
	for range 2 { // the first shows which values the hook reads
		want(t, "before", text(p.QueryRow(a, read, 1)), "ann")
	}

	held, err := inner.Acquire(t.Context())
	check(t, err)
	before := inner.Stat().AcquireCount()
	p.Assume(read, time.Microsecond, patience)
	var answers []func() string
	for id, ctx := range []context.Context{a, b, a} {
		answers = append(answers, start(func() string { return text(p.QueryRow(ctx, read, id+1)) }))
		await(t, "waiting reads", id+1, func() int { return p.Waiting(read) })
	}
	held.Release()
	want(t, "the rows", answers[0]()+answers[1]()+answers[2](), "annbob"+pgx.ErrNoRows.Error())
	want(t, "runs of the hook", inner.Stat().AcquireCount()-before, 2)
}
