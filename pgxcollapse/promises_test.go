package pgxcollapse_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

const (
	nameOf     = "SELECT tenant() || name FROM users WHERE id = $1 AND counted() AND gate(1)"
	sharedName = "/* sqlcollapse */ " + nameOf
	keptName   = "/* sqlcollapse max-age=1h tag=user:$1 */ " + nameOf
	rename     = "UPDATE users SET name = $2 WHERE id = $1"
	renameTags = "/* sqlcollapse tag=user:$1 */ " + rename
)

// A trial is one promise on one front end.
type trial struct {
	*testing.T
	*database
	ctx    context.Context
	opener opener
}

func (t trial) open(cfg sqlcollapse.Config) front { return t.opener(t.T, t.dsn, cfg) }

func (t trial) wantExecutions(n int) {
	t.Helper()
	want(t.T, "executions", t.executions(t.T), n)
}

func (t trial) want(got, wanted string) {
	t.Helper()
	want(t.T, "answer", got, wanted)
}

func (t trial) awaitWaiters(f front, n int) {
	t.Helper()
	await(t.T, "waiters", n, func() int { return f.Stats().Waiters })
}

// crowd has n callers wait at once, and returns their answers.
func (t trial) crowd(f front, n int, read func(i int) string) (answers []string) {
	t.Helper()
	open, calls := t.shut(t.T), make([]func() string, n)
	for i := range calls {
		calls[i] = start(func() string { return read(i) })
	}
	t.awaitWaiters(f, n)
	open()
	for _, call := range calls {
		answers = append(answers, call())
	}
	return answers
}

func relaxed(ctx context.Context) context.Context {
	return sqlcollapse.Allow(ctx, sqlcollapse.Relaxed())
}

var promises = map[string]func(t trial){
	"a stampede is one execution": func(t trial) {
		f := t.open(sqlcollapse.Config{})
		t.want(f.read(t.ctx, sharedName, 2), "bob") // it shows which values the hooks read
		for _, got := range t.crowd(f, 1000, func(int) string { return f.read(t.ctx, sharedName, 1) }) {
			t.want(got, "ann")
		}
		t.wantExecutions(2)
		want(t.T, "shared", f.Stats().Shared, 999)
	},
	"only marked reads are shared": func(t trial) {
		f := t.open(sqlcollapse.Config{Defaults: []sqlcollapse.Option{sqlcollapse.MaxAge(time.Hour)}})
		for i, c := range []struct {
			mode       sqlcollapse.Mode
			ctx        context.Context
			executions int
		}{
			{sqlcollapse.ModeMarked, t.ctx, 2},
			{sqlcollapse.ModeMarked, sqlcollapse.Allow(t.ctx), 1},
			{sqlcollapse.ModeAll, t.ctx, 1},
			{sqlcollapse.ModeAll, sqlcollapse.Bypass(t.ctx), 2},
			{sqlcollapse.ModeOff, sqlcollapse.Allow(t.ctx), 2},
		} {
			f.SetMode(c.mode)
			f.ForgetAll()
			before := t.executions(t.T)
			t.want(f.read(c.ctx, nameOf, 1)+f.read(c.ctx, nameOf, 1), "annann")
			want(t.T, fmt.Sprint("case ", i), t.executions(t.T)-before, c.executions)
		}
	},
	"scopes keep results apart": func(t trial) {
		f := t.open(sqlcollapse.Config{RequireScope: true})
		a, b := sqlcollapse.WithScope(t.ctx, "a"), sqlcollapse.WithScope(t.ctx, "b")
		for _, ctx := range []context.Context{a, b, a, b, t.ctx, t.ctx} {
			t.want(f.read(ctx, keptName, 1), "ann")
		}
		t.wantExecutions(4)
		f.ForgetScope(a)
		t.want(f.read(a, keptName, 1)+f.read(b, keptName, 1), "annann")
		t.wantExecutions(5)
	},
	"a hook's values keep results apart from the first call on": func(t trial) {
		f, tenants := t.open(sqlcollapse.Config{}), []string{"a", "b", "c"}
		read := func(i int) string { return f.read(asTenant(t.ctx, tenants[i%3]), keptName, 1) }
		for i, got := range t.crowd(f, 30, read) {
			t.want(got, tenants[i%3]+"ann")
			t.want(read(i), got)
		}
		t.wantExecutions(3)
	},
	"a read sees the writes before it": func(t trial) {
		f := t.open(sqlcollapse.Config{})
		for i, write := range []func(name string) error{
			func(name string) error { return f.exec(t.ctx, rename, 1, name) },
			func(name string) error { t.want(f.read(t.ctx, rename+" RETURNING name", 1, name), name); return nil },
			func(name string) error {
				tx, end := f.begin(t.ctx)
				check(t.T, tx.exec(t.ctx, rename, 1, name))
				return end(true)
			},
		} {
			old, name := f.read(t.ctx, nameOf, 1), fmt.Sprint("name", i)
			open := t.shut(t.T)
			early := start(func() string { return f.read(t.ctx, sharedName, 1) })
			t.awaitGate(t.T, 1)
			check(t.T, write(name))
			late := start(func() string { return f.read(t.ctx, sharedName, 1) })
			easy := start(func() string { return f.read(relaxed(t.ctx), nameOf, 1) })
			t.awaitWaiters(f, 3)
			open()
			t.want(early()+late()+easy(), old+name+old)
		}
	},
	"a caller that leaves takes nothing from the others": func(t trial) {
		f, open := t.open(sqlcollapse.Config{}), t.shut(t.T)
		ctx, leave := context.WithCancel(t.ctx)
		first := start(func() string { return f.read(ctx, sharedName, 1) })
		t.awaitGate(t.T, 1)
		second := start(func() string { return f.read(t.ctx, sharedName, 1) })
		t.awaitWaiters(f, 2)
		leave()
		t.want(first(), "canceled")
		open()
		t.want(second(), "ann")
		t.wantExecutions(1)
	},
	"an error is shared and not kept": func(t trial) {
		f := t.open(sqlcollapse.Config{})
		const failing = "/* sqlcollapse max-age=1h */ SELECT (1 / (id - 1))::text FROM users WHERE id = 1 AND counted() AND gate(1)"
		t.want(f.read(t.ctx, failing), "22012")
		t.want(strings.Join(t.crowd(f, 3, func(int) string { return f.read(t.ctx, failing) }), " "), "22012 22012 22012")
		t.wantExecutions(2)
	},
	"limits refuse and time out": func(t trial) {
		f := t.open(sqlcollapse.Config{MaxWaiters: 1})
		open := t.shut(t.T)
		first := start(func() string { return f.read(t.ctx, sharedName, 1) })
		t.awaitGate(t.T, 1)
		t.want(f.read(t.ctx, sharedName, 1), sqlcollapse.ErrOverloaded.Error())
		t.want(t.open(sqlcollapse.Config{Timeout: time.Millisecond}).read(t.ctx, sharedName, 1), sqlcollapse.ErrTimeout.Error())
		open()
		t.want(first(), "ann")
	},
	"each caller of an oversize result gets all of it": func(t trial) {
		f := t.open(sqlcollapse.Config{MaxResultBytes: 4096})
		const large = "/* sqlcollapse max-age=1h */ SELECT repeat(name, 9000) FROM users WHERE id = 1 AND counted() AND gate(1)"
		for _, got := range t.crowd(f, 3, func(int) string { return f.read(t.ctx, large) }) {
			want(t.T, "whole", got == strings.Repeat("ann", 9000), true)
		}
		want(t.T, "alone", f.Stats().BypassedBy[sqlcollapse.ReasonOversize], 2)
	},
	"tags and Forget drop kept results": func(t trial) {
		f := t.open(sqlcollapse.Config{})
		both := func() string { return f.read(t.ctx, keptName, 1) + f.read(t.ctx, keptName, 2) }
		t.want(both(), "annbob")
		t.exec(t.T, "UPDATE users SET name = 'x'")
		check(t.T, f.exec(t.ctx, renameTags, 1, "amy"))
		t.want(both(), "amybob")
		for _, commit := range []bool{false, true} {
			tx, end := f.begin(t.ctx)
			check(t.T, tx.exec(sqlcollapse.WithTags(t.ctx, "user:2"), rename, 2, "ben"))
			t.want(both(), "amybob")
			check(t.T, end(commit))
		}
		t.want(both(), "amyben")
		t.exec(t.T, "UPDATE users SET name = 'y'")
		check(t.T, f.ForgetTags(t.ctx, "user:1"))
		t.want(both(), "yben")
		f.Forget(t.ctx, nameOf, int64(2))
		t.want(both(), "yy")
	},
	"a stale result is served, refreshed, and stands in for an outage": func(t trial) {
		f := t.open(sqlcollapse.Config{})
		ctx := sqlcollapse.Allow(t.ctx, sqlcollapse.StaleWhileRevalidate(time.Hour))
		t.want(f.read(ctx, nameOf, 1), "ann")
		t.exec(t.T, "UPDATE users SET name = 'amy'")
		t.want(f.read(ctx, nameOf, 1), "ann")
		await(t.T, "the refresh", "amy", func() string { return f.read(ctx, nameOf, 1) })

		f = t.open(sqlcollapse.Config{})
		ctx = sqlcollapse.Allow(t.ctx, sqlcollapse.StaleIfError(time.Hour))
		t.want(f.read(ctx, nameOf, 2), "amy")
		t.exec(t.T, `CREATE OR REPLACE FUNCTION tenant() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RAISE too_many_connections; END $$`)
		defer t.exec(t.T, `CREATE OR REPLACE FUNCTION tenant() RETURNS text LANGUAGE sql AS $$ SELECT coalesce(current_setting('app.tenant', true), '') $$`)
		t.want(f.read(ctx, nameOf, 2)+f.read(ctx, nameOf, 1), "amy53300")
	},
	"transactions share by their setup until they write": func(t trial) {
		f, tenants := t.open(sqlcollapse.Config{ShareInTx: true, RequireScope: true}), []string{"a", "b"}
		begin := func(tenant string) (session, func(bool) error) {
			tx, end := f.begin(t.ctx)
			check(t.T, tx.exec(t.ctx, setTenant, tenant))
			return tx, end
		}
		for i := range 6 {
			tx, end := begin(tenants[i%2])
			t.want(tx.read(t.ctx, keptName, 1), tenants[i%2]+"ann")
			check(t.T, end(true))
		}
		t.wantExecutions(2)
		tx, end := begin("a")
		check(t.T, tx.exec(t.ctx, rename, 1, "amy"))
		t.want(tx.read(t.ctx, keptName, 1), "aamy")
		check(t.T, end(false))

		tx, end = begin("a")
		t.want(tx.read(t.ctx, "/* sqlcollapse */ SELECT (1 / (id - 1))::text FROM users WHERE id = 1"), "22012")
		t.want(describe(tx.exec(t.ctx, rename, 1, "amy")), "25P02")
		want(t.T, "the commit fails", end(true) != nil, true)
		t.want(f.read(t.ctx, nameOf, 1), "ann")
	},
	"observing counts twins and finds rows that differ": func(t trial) {
		f := t.open(sqlcollapse.Config{Mode: sqlcollapse.ModeObserve})
		read := func() string { return f.read(t.ctx, nameOf, 1) }
		read()
		open := t.shut(t.T)
		a, b := start(read), start(read)
		t.awaitGate(t.T, 2)
		open()
		t.want(a()+b(), "annann")
		want(t.T, "shareable", f.Stats().Shareable, 1)
		want(t.T, "diverged", f.Stats().Diverged, 0)
		await(t.T, "rows that go back and forth have diverged", true, func() bool {
			f.read(t.ctx, "SELECT (last_value % 2)::text FROM executions WHERE (SELECT counted())")
			return f.Stats().Diverged > 0
		})
	},
	"observing looks into a tenant's transaction": func(t trial) {
		f := t.open(sqlcollapse.Config{Mode: sqlcollapse.ModeObserve})
		var repeated []bool
		defer f.Subscribe(func(_ context.Context, e sqlcollapse.Event) {
			if e.Reason == sqlcollapse.ReasonObserve && e.InTx {
				repeated = append(repeated, e.Unchanged[3])
			}
		})()
		for _, tenant := range []string{"warm-up", "a", "b", "a"} {
			tx, end := f.begin(t.ctx)
			check(t.T, tx.exec(t.ctx, setTenant, tenant))
			t.want(tx.read(t.ctx, nameOf, 1), tenant+"ann")
			check(t.T, end(true))
		}
		t.want(fmt.Sprint(repeated), "[false false false true]")
	},
	"a SET ends the results from before it": func(t trial) {
		f := t.open(sqlcollapse.Config{})
		const zone = "/* sqlcollapse max-age=1h */ SELECT timestamptz '2024-01-01 00:00Z'::text"
		check(t.T, f.exec(t.ctx, "SET timezone = 'UTC'"))
		t.want(f.read(t.ctx, zone), "2024-01-01 00:00:00+00")
		check(t.T, f.exec(t.ctx, "SET timezone = 'Asia/Tokyo'"))
		t.want(f.read(t.ctx, zone), "2024-01-01 09:00:00+09")
	},
	"processes of a fleet share results and forgetting": func(t trial) {
		server := new(fakefleet.Server)
		here, there := t.open(sqlcollapse.Config{Fleet: server.Member()}), t.open(sqlcollapse.Config{Fleet: server.Member()})
		var events []sqlcollapse.Event
		there.Subscribe(func(_ context.Context, e sqlcollapse.Event) { events = append(events, e) })
		a, b := asTenant(t.ctx, "a"), asTenant(t.ctx, "b")
		t.want(here.read(a, keptName, 1)+there.read(a, keptName, 1)+there.read(b, keptName, 1), "aannaannbann")
		t.wantExecutions(2)
		want(t.T, "remote", events[0].Remote && !events[1].Remote, true)
		check(t.T, here.exec(t.ctx, renameTags, 1, "amy"))
		await(t.T, "the other process", "aamy", func() string { return there.read(a, keptName, 1) })
	},
}

func TestPromisesOfBothFrontEnds(t *testing.T) {
	d := newDatabase(t)
	for name, promise := range promises {
		for frontEnd, opener := range map[string]opener{"sql": openSQL, "pgx": openPgx} {
			t.Run(name+"/"+frontEnd, func(t *testing.T) {
				d.reset(t)
				promise(trial{t, d, t.Context(), opener})
			})
		}
	}
}

func TestFrontEndsShareForgettingButNoFleetEntry(t *testing.T) {
	d, server, ctx := newDatabase(t), new(fakefleet.Server), t.Context()
	var fronts []front
	for _, open := range []opener{openSQL, openPgx, openSQL, openPgx} {
		f := open(t, d.dsn, sqlcollapse.Config{Fleet: server.Member()})
		want(t, "answer", f.read(ctx, keptName, 1), "ann")
		want(t, "results from the fleet", f.Stats().FleetResults, int64(len(fronts)/2))
		fronts = append(fronts, f)
	}
	check(t, fronts[0].exec(ctx, renameTags, 1, "amy"))
	await(t, "the pgx process", "amy", func() string { return fronts[1].read(ctx, keptName, 1) })
}
