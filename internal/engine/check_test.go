package engine_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

const (
	readUser   = "SELECT /* sqlcollapse max-age=10s tag=user:$1 */ n FROM users WHERE id = $1"
	rightWrite = "UPDATE /* sqlcollapse tag=user:$2 */ users SET n = $1 WHERE id = $2"
	untagged   = "UPDATE users SET n = $1 WHERE id = $2"

	expired = 11 * sec // readUser's result
	decided = 4 * sec  // any doubt
)

// oneValue has each read of r return the value, which a test changes when a write is to have done so.
func (r *rig) oneValue() *atomic.Int64 {
	value := new(atomic.Int64)
	r.serve(func(ctx context.Context, _ int64) (*fakedb.Result, error) {
		return fakedb.Row(value.Load()), sleep(ctx, ms)
	})
	return value
}

func (r *rig) execOn(on handle, text string, args ...any) {
	r.Helper()
	_, err := on.Exec(text, args...)
	r.check(err)
}

func (r *rig) wantMissed(want int64) {
	r.Helper()
	pass(decided)
	if got := r.Stats().MissedEvictions; got != want {
		r.Errorf("%d missed evictions, want %d: %v", got, want, r.MissedEvictions())
	}
}

func TestMissedEvictionNamesTheWrite(t *testing.T) {
	for name, c := range map[string]struct {
		writes     []string // each gets the arguments 1 and 7
		cause, why string
		named      string
	}{
		"untagged": {[]string{untagged, "UPDATE /* sqlcollapse tag=user:$1 */ users SET n = $2 WHERE id = $1"}, "has no tag", "it has no tag", untagged},
		"misspelt": {
			[]string{"UPDATE /* sqlcollapse tag=usr:$2 */ users SET n = $1 WHERE id = $2"},
			"has none of its tags", "spelt otherwise", "[tag=usr:$2]",
		},
		"wrong argument": {
			[]string{"UPDATE /* sqlcollapse tag=user:$1 */ users SET n = $1 WHERE id = $2"},
			"other values", "other values", "WHERE id = $2 [tag=user:$1]",
		},
		"cascade": {
			[]string{"DELETE FROM teams WHERE a = $1 AND b = $2", "INSERT INTO log VALUES ($1, $2)"},
			"did not write to its tables", "cascade", "DELETE FROM teams",
		},
		"another program": {nil, "another program", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			runLogged(t, pooled(2), func(r *rig, log *strings.Builder) {
				value := r.oneValue()
				r.exec(bg, "UPDATE users SET too_early = 1")
				r.ask(bg, readUser, 7).gets(0)
				for _, write := range c.writes {
					r.exec(bg, write, 1, 7)
				}
				value.Store(1)
				pass(expired)
				r.ask(bg, readUser, 7).gets(1)
				r.wantMissed(1)
				equal(r, "executions", len(r.sentAt()), 2)

				missed := r.ask(bg, readUser, 7).as(sc.OutcomeCached).event.MissedEviction
				if missed == nil {
					r.Fatal("the next event has no finding")
				}
				equal(r, "the finding in the event after that", r.ask(bg, readUser, 7).wait().event.MissedEviction, nil)
				equal(r, "the listed finding", fmt.Sprint(r.MissedEvictions()), fmt.Sprint([]sc.MissedEviction{*missed}))
				first := fmt.Sprint(missed.Writes[:min(len(missed.Writes), 1)])
				if !strings.Contains(missed.Cause, c.cause) || !strings.Contains(first, c.why) || !strings.Contains(first, c.named) {
					r.Errorf("got %v", missed)
				}
				for _, want := range []string{"SELECT n FROM users WHERE id = $1 [tag=user:$1]", c.cause, c.named} {
					if !strings.Contains(log.String(), want) || strings.Contains(log.String(), "too_early") {
						r.Errorf("want %q in the log, and no earlier write:\n%s", want, log)
					}
				}
			})
		})
	}
}

func TestWritesThatBeginAlikeAreToldApart(t *testing.T) {
	run(t, pooled(2), func(r *rig) {
		with := "WITH w AS (SELECT " + strings.Repeat("a_long_column, ", 100) + "id FROM w) "
		value := r.oneValue()
		r.ask(bg, readUser, 7).gets(0)
		r.exec(bg, with+"UPDATE teams SET n = 1")
		r.exec(bg, with+"UPDATE users SET n = 1")
		value.Store(1)
		pass(expired)
		r.ask(bg, readUser, 7).gets(1)
		r.wantMissed(1)
		first := r.MissedEvictions()[0].Writes[0]
		equal(r, "the first suspect", first.Write.Tables+": "+string(first.Why), "users: it has no tag")
	})
}

func TestBusyTableDoesNotHideACascade(t *testing.T) {
	run(t, pooled(2), func(r *rig) {
		value := r.oneValue()
		r.ask(bg, readUser, 7).gets(0)
		r.exec(bg, rightWrite, 1, 8)
		r.exec(bg, "DELETE FROM teams")
		value.Store(1)
		pass(expired)
		r.ask(bg, readUser, 7).gets(1)
		r.wantMissed(1)
		if found := fmt.Sprint(r.MissedEvictions()); !strings.Contains(found, "DELETE FROM teams") {
			r.Error(found)
		}
	})
}

func TestWriteOfAnEarlierTransactionIsNamed(t *testing.T) {
	run(t, pooled(2), func(r *rig) {
		value := r.oneValue()
		r.ask(bg, readUser, 8).gets(0)
		tx := must(r.db.Begin())
		r.execOn(tx.handle, untagged, 1, 7)
		r.ask(bg, readUser, 7).gets(0)
		r.check(tx.Commit())
		value.Store(1)
		pass(expired)
		r.ask(bg, readUser, 7).gets(1)
		r.wantMissed(1)
		if found := fmt.Sprint(r.MissedEvictions()); !strings.Contains(found, untagged) {
			r.Error(found)
		}
	})
}

// In each case the rows change between two reads. before and after run around the second.
func TestExplainedChangeRaisesNoAlarm(t *testing.T) {
	var tx *transaction
	for name, c := range map[string]struct{ before, after func(*rig) }{
		"a tagged write": {before: func(r *rig) { r.exec(bg, rightWrite, 1, 7) }},
		"a write whose rows show before it ends": {
			before: func(r *rig) {
				tx = must(r.db.Begin())
				r.execOn(tx.handle, rightWrite, 1, 7)
			},
			after: func(r *rig) {
				pass(time.Minute)
				r.check(tx.Commit())
			},
		},
		"ForgetTags a moment later": {after: func(r *rig) {
			pass(900 * ms)
			r.check(r.ForgetTags(bg, "user:7"))
		}},
		"Forget":      {before: func(r *rig) { r.Forget(bg, readUser, 7) }},
		"ForgetScope": {before: func(r *rig) { r.ForgetScope(bg) }},
		"ForgetAll":   {before: func(r *rig) { r.ForgetAll() }},
		"a setting":   {before: func(r *rig) { r.exec(bg, "SET search_path = other") }},
	} {
		runCase(t, name, pooled(2), func(r *rig) {
			value := r.oneValue()
			r.ask(bg, readUser, 7).gets(0)
			pass(expired)
			if c.before != nil {
				c.before(r)
			}
			value.Store(1)
			r.ask(bg, readUser, 7).gets(1)
			if c.after != nil {
				c.after(r)
			}
			r.wantMissed(0)
		})
	}
}

func TestWriteThatMayYetCommitRaisesNoAlarm(t *testing.T) {
	runSQL(t, "a driver's error", pooled(2), func(r *rig) {
		r.serve(failing(io.ErrUnexpectedEOF))
		r.ask(bg, "WITH w AS ("+rightWrite+") SELECT 1", 1, 7).fails(io.ErrUnexpectedEOF)
		value := r.oneValue()
		pass(time.Hour)
		for range 100 { // its tags are by now forgotten only every six minutes
			r.ask(bg, readUser, 7).gets(value.Load())
			value.Add(1)
			pass(expired)
		}
		r.wantMissed(0)
	})
}

func TestOnlyReadsThatGoByTheirTablesAreJudged(t *testing.T) {
	const mark = "/* sqlcollapse max-age=10s tag=users */ "
	for text, want := range map[string]int64{
		mark + "SELECT n FROM users":                                  1,
		mark + "SELECT n FROM users ORDER BY n LIMIT 5":               1,
		mark + "SELECT n FROM users LIMIT 5":                          0,
		mark + "SELECT string_agg(a, ',') FROM users":                 0,
		mark + "SELECT n FROM users WHERE expires > now()":            0,
		mark + "SELECT n FROM users WHERE day = 'today'":              0,
		mark + "SELECT n FROM users WHERE at < statement_timestamp()": 0,
		mark + "SELECT unknown_function(n) FROM users":                0,
		"/* sqlcollapse max-age=10s */ SELECT n FROM users":           0,
	} {
		runCase(t, text, sc.Config{Pool: sc.Pool{MaxOpen: 2}, CheckHits: 1}, func(r *rig) {
			value := r.oneValue()
			r.ask(bg, text).gets(0)
			value.Store(1)
			r.ask(bg, text).gets(0)
			pass(expired)
			r.ask(bg, text).gets(1)
			r.wantMissed(want)
		})
	}
}

func TestUnorderedReadIsJudgedByWhatOrderCannotExplain(t *testing.T) {
	const text = "SELECT /* sqlcollapse max-age=10s tag=users */ n FROM users LIMIT 5"
	run(t, pooled(2), func(r *rig) {
		readAs := func(values ...int64) {
			res := fakedb.Row(values[0])
			for _, v := range values[1:] {
				res.Sets[0].Rows = append(res.Sets[0].Rows, []driver.Value{v})
			}
			r.serve(func(context.Context, int64) (*fakedb.Result, error) { return res, nil })
			pass(expired)
			equal(r, "rows", r.ask(bg, text).wait().rows, len(values))
		}
		readAs(1, 2, 3)
		r.exec(bg, untagged, 1, 7)
		readAs(3, 1, 2)
		r.wantMissed(0)
		r.exec(bg, untagged, 1, 7)
		readAs(1, 2, 4)
		r.wantMissed(1)
		readAs(1, 2)
		r.wantMissed(2)
	})
}

func TestEvictionFromAnotherInstanceMayBeOnItsWay(t *testing.T) {
	for name, c := range map[string]struct {
		tag  string
		cut  bool
		want int64
	}{
		"late":        {tag: "user:7"},
		"unheard":     {tag: "user:7", cut: true},
		"another tag": {tag: "user:8", want: 1},
	} {
		t.Run(name, func(t *testing.T) {
			eachFront(t, func(t *testing.T, f front) {
				var cut atomic.Bool
				fleet := &fakefleet.Server{Lost: func(int) bool { return true }, Cut: func(int) bool { return cut.Load() }}
				f.run(t, sc.Config{Fleet: fleet.Member()}, func(r *rig) {
					other, otherHandle := r.open(r, new(fakedb.DB), sc.Config{Fleet: fleet.Member()})
					defer other.Close()
					value := r.oneValue()
					r.ask(bg, readUser, 7).gets(0)
					pass(expired)
					value.Store(1)
					r.ask(bg, readUser, 7).gets(1)
					cut.Store(c.cut)
					pass(1500 * ms)
					r.check(otherHandle.ForgetTags(bg, c.tag))
					r.wantMissed(c.want)
				})
			})
		})
	}
}

func TestRemoteResultIsCompared(t *testing.T) {
	for changed, want := range map[int64]int64{0: 0, 1: 1} {
		runInFleet(t, func(r *rig, fleet *fakefleet.Server) {
			other, _ := r.open(r, r.fake, sc.Config{Fleet: fleet.Member()})
			defer other.Close()
			value := r.oneValue()
			r.check(other.QueryRow(readUser, 7).Scan(new(int64)))
			equal(r, "remote", r.ask(bg, readUser, 7).gets(0).event.Remote, true)
			pass(expired)
			value.Store(changed)
			r.ask(bg, readUser, 7).gets(changed)
			r.wantMissed(want)
		})
	}
}

func TestCheckerKeepsUpWithManyCallsAndEvictions(t *testing.T) {
	runSQL(t, "speed", pooled(2), func(r *rig) {
		const rare = "SELECT /* sqlcollapse max-age=1m tag=team:$1 */ n FROM teams WHERE id = $1"
		value := r.oneValue()
		for id := range 5000 {
			r.check(r.db.QueryRow(readUser, id).Scan(new(int64)))
		}
		r.ask(bg, rare, 7).gets(0)
		pass(61 * sec)
		tags := make([]string, 40_000)
		for i := range tags {
			tags[i] = fmt.Sprint("other:", i)
		}
		r.check(r.ForgetTags(bg, tags...))
		value.Store(1)
		r.ask(bg, rare, 7).gets(1)
		r.wantMissed(1)
	})
}

func TestCheckHits(t *testing.T) {
	for _, maxOpen := range []int{0, 2} {
		runPoolCase(t, fmt.Sprint("MaxOpen=", maxOpen), sc.Config{Pool: sc.Pool{MaxOpen: maxOpen}, CheckHits: 1}, func(r *rig) {
			value := r.oneValue()
			r.ask(bg, readUser, 7).gets(0)
			r.ask(bg, readUser, 7).gets(0).at(ms)
			r.check(r.WaitForChecks(bg))
			equal(r, "the time after a check that agrees", r.now(), 2*ms)

			r.exec(bg, untagged, 1, 7)
			value.Store(1)
			r.ask(bg, readUser, 7).gets(0).at(2 * ms)
			equal(r, "the error of a wait that is cut short", r.WaitForChecks(r.within(bg, 10*ms)), context.DeadlineExceeded)
			r.check(r.WaitForChecks(bg))
			equal(r, "missed evictions", r.Stats().MissedEvictions, 1)
			r.ask(bg, readUser, 7).gets(1)
			r.wantMissed(1)
		})
	}
}

// The check takes the connection of the call that had the hit, whose next statement then finds it in use.
func TestCheckCostsNoDial(t *testing.T) {
	runSQL(t, "Pool zero", sc.Config{CheckHits: 1}, func(r *rig) {
		r.fake.OnConnect = func(ctx context.Context, _ *fakedb.Conn) error { return sleep(ctx, 10*ms) }
		for _, release := range []func(){r.occupy(), r.occupy()} { // or the pool would have no room for a dial
			release()
		}
		r.oneValue()
		r.ask(bg, readUser, 7).gets(0)
		dials := r.fake.Counts().Dials
		for range 5 {
			r.ask(bg, readUser, 7).gets(0)
			r.write()
			r.check(r.WaitForChecks(bg))
		}
		equal(r, "reads", len(r.sentAt()), 6)
		equal(r, "more dials", r.fake.Counts().Dials-dials, 0)
	})
}

func TestCheckHitsIsAShare(t *testing.T) {
	run(t, sc.Config{Pool: sc.Pool{MaxOpen: 2}, CheckHits: 0.25}, func(r *rig) {
		r.oneValue()
		for range 401 {
			r.ask(bg, readUser, 7).gets(0)
			r.check(r.WaitForChecks(bg))
		}
		if checks := len(r.sentAt()) - 1; checks < 45 || checks > 160 { // six standard deviations
			r.Errorf("%d checks of 400 hits", checks)
		}
	})
}

func TestCheckLeavesConnectionsToCallers(t *testing.T) {
	run(t, sc.Config{Pool: sc.Pool{MaxOpen: 4}, CheckHits: 1}, func(r *rig) {
		r.serve(func(ctx context.Context, _ int64) (*fakedb.Result, error) {
			return fakedb.Row(int64(0)), sleep(ctx, took)
		})
		r.ask(bg, readUser, 7).gets(0)
		var releases []func()
		for range 4 {
			releases = append(releases, r.occupy())
		}
		r.ask(bg, readUser, 7).gets(0)
		for _, release := range releases {
			release()
		}
		r.wantSent(0)

		for range 10 {
			r.ask(bg, readUser, 7).gets(0)
		}
		r.wantSent(0, took, took) // half of the pool
	})
}

func TestCheckHitsRacesWithRightTags(t *testing.T) {
	run(t, sc.Config{Pool: sc.Pool{MaxOpen: 8}, CheckHits: 1, ShareInTx: true}, func(r *rig) {
		value := r.oneValue()
		for range 20 {
			r.ask(bg, readUser, 7).wait()
			tx := must(r.db.Begin())
			r.execOn(tx.handle, rightWrite, 1, 7)
			value.Add(1) // the server has committed, and its answer is on the way
			r.ask(bg, readUser, 7).as(sc.OutcomeCached)
			pass(5 * ms)
			r.check(tx.Commit())
		}
		r.wantMissed(0)
	})
}

func TestBadCheckHits(t *testing.T) {
	for _, share := range []float64{-0.1, 1.1, math.NaN(), math.Inf(1)} {
		_, err := sc.NewConnector(new(fakedb.DB).Connector(), sc.Config{CheckHits: share})
		if err == nil || !strings.Contains(err.Error(), "CheckHits") {
			t.Errorf("%v: got the error %v", share, err)
		}
	}
}

func TestWritesHaveListenersOfTheirOwn(t *testing.T) {
	run(t, pooled(2), func(r *rig) {
		var writes, queries []sc.Event
		r.Subscribe(func(_ context.Context, e sc.Event) { queries = append(queries, e) })
		cancel := r.SubscribeWrites(func(_ context.Context, e sc.Event) { writes = append(writes, e) })
		tx := must(r.db.BeginTx(sc.WithTags(bg, "tenant:secret"), nil))
		r.execOn(tx.handle, "SAVEPOINT a")
		r.execOn(tx.handle, "DELETE /* sqlcollapse tag=user:secret */ FROM users WHERE name = 'secret'")
		r.check(tx.Commit())
		cancel()
		r.write()
		if len(writes) != 1 || len(queries) != 0 {
			r.Fatalf("got the writes %+v and the queries %+v", writes, queries)
		}
		e := writes[0]
		equal(r, "the write", fmt.Sprint(e.Statement, "|", e.Tables, "|", e.Tags, "|", e.ContextTags, e.Write, e.InTx),
			"DELETE FROM users WHERE name = ?|users|user:?|1 true true")
	})
}
