package engine_test

import (
	"context"
	"io"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

// loseWrite sends a tagged write whose connection is lost.
func loseWrite(r *rig, id any) {
	r.Helper()
	handle := r.fake.Handle
	r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return nil, io.ErrUnexpectedEOF }
	if _, err := r.db.ExecContext(bg, taggedWrite, id); err == nil {
		r.Error("the write succeeded")
	}
	r.fake.Handle = handle
}

func TestOldRowDoesNotOutliveALateCommitForLong(t *testing.T) {
	for took, lag := range map[time.Duration]time.Duration{
		12 * sec: 0, 59 * sec: 0, 70 * sec: 8 * sec, time.Hour: 6 * time.Minute, 20 * time.Hour: 2 * time.Hour,
	} {
		runCase(t, took.String(), pooled(4), func(r *rig) {
			var version atomic.Int64
			r.serve(func(context.Context, int64) (*fakedb.Result, error) { return fakedb.Row(version.Load()), nil })
			const read = "/* sqlcollapse max-age=100h tag=user:$1 */ " + byID
			r.ask(bg, read, 8).gets(0)
			loseWrite(r, 7)
			pass(took)
			r.ask(bg, read, 7).gets(0)
			version.Store(1)
			pass(lag)
			r.ask(bg, read, 7).gets(1)
			r.ask(bg, read, 8).gets(0).as(sc.OutcomeCached)
		})
	}
}

func TestLostWriteCostsFewExecutionsAfterAMinute(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		const read = "/* sqlcollapse max-age=100h tag=user:$1 */ " + byID
		loseWrite(r, 7)
		pass(61 * sec)
		r.ask(bg, read, 7).as(sc.OutcomeExecuted)
		r.ask(bg, read, 7).as(sc.OutcomeCached)
		for range 300 {
			pass(10 * time.Minute)
			r.ask(bg, read, 7).wait()
		}
		if sent := r.sentAt(); len(sent) > 50 || sent[len(sent)-1] > 27*time.Hour {
			r.Errorf("%d executions, the last at %v", len(sent), sent[len(sent)-1])
		}
	})
}

func TestManyLostWritesAreAllRemembered(t *testing.T) {
	runSQL(t, "speed, since no front end has a part in it", pooled(4), func(r *rig) {
		loseWrite(r, 7)
		pass(time.Hour)
		ids := make([]int, 1000)
		for write := range 70 {
			for i := range ids {
				ids[i] = 100 + 1000*write + i
			}
			r.fake.CheckArg = acceptAll
			loseWrite(r, ids)
		}
		r.ask(bg, taggedRead, 100).as(sc.OutcomeExecuted)
		r.ask(bg, taggedRead, 100).as(sc.OutcomeExecuted)
		pass(61 * sec)
		equal(r, "evicted at once", r.evicts(7, func() {}), false)
		equal(r, "evicted later", r.evicts(7, func() { pass(10 * sec) }), true)
	})
}

func TestUntaggedReadFollowsAForgetThatItCannotHear(t *testing.T) {
	for name, forget := range map[string]func(collapser){
		"Forget":      func(c collapser) { c.Forget(bg, query) },
		"ForgetScope": func(c collapser) { c.ForgetScope(bg) },
		"ForgetAll":   collapser.ForgetAll,
	} {
		t.Run(name, func(t *testing.T) { eachFront(t, func(t *testing.T, f front) { testUnheardForget(t, f, forget) }) })
	}
}

func testUnheardForget(t *testing.T, f front, forget func(collapser)) {
	var cut atomic.Bool
	isCut := func(listener int) bool { return listener == 0 && cut.Load() }
	server := &fakefleet.Server{Lost: isCut, Cut: isCut}
	f.run(t, sc.Config{Fleet: server.Member()}, func(r *rig) {
		db, other := r.open(r, r.fake, sc.Config{Fleet: server.Member()})
		defer db.Close()
		ctx := allow(sc.MaxAge(time.Hour), sc.StaleIfError(time.Hour))
		r.read(ctx).gets(1)
		pass(5 * sec)
		r.read(ctx).gets(1)
		cut.Store(true)
		forget(other)
		pass(sec)
		r.read(ctx).gets(2)
		r.read(ctx).gets(3)

		pass(5 * sec)
		r.serve(failing(shutdown))
		r.read(ctx).gets(3)
	})
}

func TestFleetThatCannotForgetCachesUntaggedReads(t *testing.T) {
	eachFront(t, func(t *testing.T, f front) {
		f.run(t, sc.Config{Fleet: struct{ sc.Fleet }{new(fakefleet.Server).Member()}}, func(r *rig) {
			r.read(keeping()).gets(1)
			pass(time.Minute)
			r.read(keeping()).gets(1).as(sc.OutcomeCached)
		})
	})
}

func TestOtherTagsForgottenDuringAnExecutionCostNothing(t *testing.T) {
	others := make([]string, 50_000)
	for i := range others {
		others[i] = "other:" + strconv.Itoa(i)
	}
	for name, ownToo := range map[string]bool{"only others": false, "its own too": true} {
		runCase(t, name, pooled(4), func(r *rig) {
			first := r.ask(bg, taggedRead, 7)
			want := int64(1)
			if ownToo {
				r.check(r.ForgetTags(bg, "user:7"))
				want = 2
			}
			r.check(r.ForgetTags(bg, others...))
			second := r.ask(bg, taggedRead, 7)
			first.gets(1)
			second.gets(want)
			for range 3 {
				r.check(r.ForgetTags(bg, others...))
				r.ask(bg, taggedRead, 7).gets(want).as(sc.OutcomeCached)
			}
		})
	}
}

func TestForgetScopeReachesAGlobalResultThatAnotherScopeCached(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		const global = "/* sqlcollapse global max-age=1h */ " + query
		r.ask(sc.WithScope(bg, "a"), global).gets(1)
		r.ask(sc.WithScope(bg, "b"), global).gets(1)
		r.ForgetScope(sc.WithScope(bg, "b"))
		r.ask(sc.WithScope(bg, "b"), global).gets(2)
	})
}
