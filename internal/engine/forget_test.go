package engine_test

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

// keeping accepts, in a scope, any result of the last hour.
func keeping(scope ...string) context.Context {
	return sc.WithScope(allow(sc.MaxAge(time.Hour)), scope...)
}

// eachForget runs test with each way to forget query in the scope "a".
func eachForget(t *testing.T, name string, cfg sc.Config, test func(r *rig, forget func())) {
	t.Helper()
	a := sc.WithScope(bg, "a")
	runCase(t, name+"/Forget", cfg, func(r *rig) { test(r, func() { r.Forget(a, query) }) })
	runCase(t, name+"/ForgetScope", cfg, func(r *rig) { test(r, func() { r.ForgetScope(a) }) })
	runCase(t, name+"/ForgetAll", cfg, func(r *rig) { test(r, r.ForgetAll) })
}

func TestLateStore(t *testing.T) {
	for name, first := range map[string]server{
		"rows": taking(sec),
		"no rows": func(ctx context.Context, _ int64) (*fakedb.Result, error) {
			return fakedb.Table([]string{"n"}), sleep(ctx, sec)
		},
	} {
		old := map[string]int64{"rows": 1}[name]
		// begin leaves a slow read running, which a write and a Forget have overtaken.
		begin := func(r *rig, forget func()) (waiter *call) {
			r.serve(first)
			r.read(keeping("a"))
			waiter = r.read(keeping("a"))
			r.serve(taking(took))
			r.write()
			forget()
			return waiter
		}
		eachForget(t, name+" land first", pooled(4), func(r *rig, forget func()) {
			begin(r, forget).gets(old).as(sc.OutcomeShared)
			r.read(keeping("a")).gets(2)
		})
		eachForget(t, name+" land last", pooled(4), func(r *rig, forget func()) {
			waiter := begin(r, forget)
			r.read(keeping("a")).gets(2).at(took) // it does not queue
			waiter.gets(old).at(sec)
			r.read(keeping("a")).gets(2).as(sc.OutcomeCached)
		})
		eachForget(t, name+" are kept", pooled(4), func(r *rig, forget func()) {
			r.serve(first)
			r.read(keeping("a")).wait()
			r.serve(taking(took))
			r.write()
			r.read(keeping("a")).gets(old).as(sc.OutcomeCached)
			forget()
			r.read(keeping("a")).gets(2)
		})
	}
}

func TestForgetBindsEveryOption(t *testing.T) {
	a := sc.WithScope(bg, "a")
	for name, opts := range map[string][]sc.Option{"default": nil, "Relaxed": {sc.Relaxed()}} {
		eachForget(t, name, pooled(4), func(r *rig, forget func()) {
			r.read(sc.Allow(a, opts...))
			forget()
			r.read(sc.Allow(a, opts...)).gets(2).at(took)
		})
	}
	eachForget(t, "a refresh that lands late", pooled(4), func(r *rig, forget func()) {
		r.read(revalidating(a)).gets(1)
		r.at(2 * sec)
		r.read(revalidating(a)).gets(1)
		forget()
		pass(2 * took)
		r.read(revalidating(a)).gets(3)
	})
	eachForget(t, "StaleIfError of a call that is waiting", pooled(4), func(r *rig, forget func()) {
		ctx := sc.WithScope(fallingBack(), "a")
		r.read(ctx).gets(1)
		r.at(2 * sec)
		r.serve(failing(shutdown))
		waiting := r.read(ctx)
		forget()
		waiting.fails(shutdown)
	})
}

func TestWhatForgetCovers(t *testing.T) {
	type read struct {
		ctx context.Context
		id  any
	}
	reads := []read{
		{keeping(), 1}, {keeping("a"), 1}, {keeping("a"), 2}, {keeping("a", "x"), 1},
		{keeping("ab"), 1}, {keeping("b"), 1}, {keeping("b", "a"), 1}, {keeping("a"), sql.Named("id", 1)},
	}
	for name, c := range map[string]struct {
		forget func(*rig)
		want   string // an x for each read that is forgotten
	}{
		"Forget":           {func(r *rig) { r.Forget(keeping("a"), byID, 1) }, ".x......"},
		"another spelling": {func(r *rig) { r.Forget(keeping("a"), "/* sqlcollapse */ "+byID+";", 1) }, ".x......"},
		"a named argument": {func(r *rig) { r.Forget(keeping("a"), byID, sql.Named("id", 1)) }, ".......x"},
		"another type":     {func(r *rig) { r.Forget(keeping("a"), byID, int64(1)) }, ".x......"},
		"an unusable type": {func(r *rig) { r.Forget(keeping("a"), byID, make(chan int)) }, ".xx....x"},
		"Forget, no scope": {func(r *rig) { r.Forget(bg, byID, 1) }, "x......."},
		"a tenant":         {func(r *rig) { r.ForgetScope(keeping("a")) }, ".xxx...x"},
		"a part of it":     {func(r *rig) { r.ForgetScope(keeping("a", "x")) }, "...x...."},
		"the empty scope":  {func(r *rig) { r.ForgetScope(bg) }, "xxxxxxxx"},
		"ForgetAll":        {func(r *rig) { r.ForgetAll() }, "xxxxxxxx"},
		"a write":          {func(r *rig) { r.write() }, "........"},
	} {
		test := func(r *rig) {
			reads := reads
			if r.pgx {
				reads = reads[:len(reads)-1] // it has no sql.Named
			}
			executed := func() (marks string) {
				for _, read := range reads {
					outcome := r.ask(read.ctx, byID, read.id).wait().event.Outcome
					marks += map[sc.Outcome]string{sc.OutcomeExecuted: "x", sc.OutcomeCached: "."}[outcome]
				}
				return marks
			}
			executed()
			c.forget(r)
			equal(r, "forgotten", executed(), c.want[:len(reads)])
			equal(r, "forgotten again", executed(), strings.Repeat(".", len(reads)))
		}
		if name == "a named argument" {
			runSQLCase(t, name, "sql.Named", sc.Config{}, test)
		} else {
			runCase(t, name, sc.Config{}, test)
		}
	}
}

func TestForgetScopeFollowsConfigScope(t *testing.T) {
	run(t, sc.Config{Scope: tenantOf}, func(r *rig) {
		tenant := func(name string) context.Context {
			ctx, _ := asTenant(name)
			return sc.Allow(ctx, sc.MaxAge(time.Hour))
		}
		r.read(sc.WithScope(tenant("a"), "x")).gets(1)
		r.read(tenant("b")).gets(2)
		r.ForgetScope(tenant("a"))
		r.ForgetScope(bg) // names no tenant, which is not to name them all
		r.read(sc.WithScope(tenant("a"), "x")).gets(3)
		r.read(tenant("b")).gets(2)
	})
}

func TestForgetNamesPreparedAndDirectCalls(t *testing.T) {
	runSQL(t, "MySQL", sc.Config{Dialect: sc.DialectMySQL}, func(r *rig) {
		stmt := r.prepare(query)
		r.read(keeping()).gets(1)
		r.askStmt(keeping(), stmt).gets(2)
		r.Forget(bg, query)
		r.read(keeping()).gets(3)
		r.askStmt(keeping(), stmt).gets(4)
	})
}

func TestForgetOutlastsItsRecord(t *testing.T) {
	for _, others := range []int{4095, 4096, 8191, 8192, 20_000} {
		eachForget(t, strconv.Itoa(others), pooled(4), func(r *rig, forget func()) {
			slow := r.read(keeping("a"))
			forget()
			for i := range others {
				r.ForgetScope(keeping(strconv.Itoa(i)))
			}
			slow.gets(1)
			r.read(keeping("a")).gets(2)
			r.read(keeping("a")).gets(2)
		})
	}
}

func TestForgettingOneKeyAfterAnotherSparesTheRest(t *testing.T) {
	run(t, sc.Config{}, func(r *rig) {
		r.read(keeping("a")).gets(1)
		for i := range 10_000 {
			r.Forget(keeping("a"), byID, i)
			r.ForgetScope(keeping(strconv.Itoa(i % 1000)))
		}
		r.read(keeping("a")).gets(1)
	})
}

func TestStreamOfForgetsDoesNotFillThePool(t *testing.T) {
	run(t, pooled(20), func(r *rig) {
		r.serve(taking(200 * ms))
		var calls []*call
		for range 200 {
			calls = append(calls, r.read(keeping("a")))
			r.ForgetScope(keeping("a"))
			pass(5 * ms)
		}
		for _, c := range calls {
			r.check(c.wait().err)
		}
		if n, peak := len(r.sentAt()), r.fake.Counts().PeakOpen; n > 12 || peak > 2 {
			r.Errorf("%d executions on %d connections", n, peak)
		}
	})
}

func TestForgettingOtherKeysLeavesAResult(t *testing.T) {
	runInFleet(t, func(r *rig, _ *fakefleet.Server) {
		r.ask(keeping("a"), byID, 0).gets(1)
		for id := range sized(200_000, 40_000) {
			r.Forget(keeping("a"), byID, id+1)
		}
		r.ask(keeping("a"), byID, 0).gets(1).as(sc.OutcomeCached)
	})
}
