package rediscollapse

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

var raceDetector bool

// TestForgetting runs its cases one after another on each deployment, since a cluster takes seconds to start.
func TestForgetting(t *testing.T) {
	t.Parallel()
	for name, start := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			group := start(t)
			for _, c := range []struct {
				name string
				test func(*testing.T, *world)
			}{
				{"each way to forget", testEachWayToForget},
				{"running query", testRunningQueryIsForgotten},
				{"other tags on one query", testOtherTagsOnOneQuery},
				{"commands", testCommandsSent},
				{"many other tags", testManyOtherTags},
				{"processes", testForgettingAcrossProcesses},
				{"the manual's ACL", testManualsACL},
				{"another secret", testMismatchInACluster},
				{"abandoned migration", testAbandonedMigration},
				{"migration", testMigration},
				{"lost messages", testLostMessages},
				{"silent links", testSilentLinks},
				{"eviction", testEviction},
				{"flush", testFlush},
				{"restart", testRestart},
				{"failover", testFailover}, // last, since it changes the group
			} {
				t.Run(c.name, func(t *testing.T) { c.test(t, newWorld(t, group)) })
			}
		})
	}
}

// onEachAlone runs test against Redis and Valkey, for what does not depend on a cluster.
func onEachAlone(t *testing.T, test func(*testing.T, *world)) {
	onEachServer(t, func(t *testing.T, r *rig) { test(t, newWorld(t, []*testserver.RedisServer{r.server})) })
}

// waitingCases runs subtests at once, whatever -parallel says. It is for those that spend their time waiting.
type waitingCases struct{ sync.WaitGroup }

func (c *waitingCases) run(t *testing.T, name string, test func(*testing.T)) {
	c.Go(func() { t.Run(name, test) })
}

func (c *waitingCases) runOnEachServer(t *testing.T, namePrefix string, test func(*testing.T, *world)) {
	for _, server := range []string{"redis", "valkey"} {
		c.run(t, namePrefix+server, func(t *testing.T) { test(t, newWorld(t, deployments[server](t))) })
	}
}

// onEachAtOnce is onEachAlone for a test that spends its time waiting.
func onEachAtOnce(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	var cases waitingCases
	cases.runOnEachServer(t, "", test)
	cases.Wait()
}

func testEachWayToForget(t *testing.T, w *world) {
	for name, forget := range map[string]func(ctx context.Context, n *node, tag string){
		"a write":     func(_ context.Context, n *node, tag string) { n.update(tag) },
		"ForgetTags":  func(ctx context.Context, n *node, tag string) { check(t, n.ForgetTags(ctx, tag)) },
		"Forget":      func(ctx context.Context, n *node, _ string) { n.Forget(ctx, quick) },
		"ForgetScope": func(ctx context.Context, n *node, _ string) { n.ForgetScope(ctx) },
		"ForgetAll":   func(_ context.Context, n *node, _ string) { n.ForgetAll() },
	} {
		ctx := tagged(sqlcollapse.WithScope(t.Context(), name), name)
		local := sqlcollapse.Allow(ctx, sqlcollapse.Local())
		a, b, c := w.instance(never), w.instance(never), w.instance(never)
		old := w.executions.Load() + 1
		answeredBy(old, a.askUnder(ctx, quick))
		answeredBy(old, b.askUnder(ctx, quick))
		answeredBy(old+1, c.askUnder(local, quick))

		forget(ctx, a.node, name)
		answeredBy(old+2, w.instance(never).askUnder(ctx, quick))
		answeredBy(old+2, w.instance(never).askUnder(ctx, quick))
		c.awaitHeard(a.node)
		answeredBy(old+3, c.askUnder(local, quick))
		b.awaitHeard(a.node)
		if got, err := b.askUnder(ctx, quick).wait(); got <= old+1 || err != nil {
			t.Errorf("after %s, got execution %d, %v", name, got, err)
		}
	}
}

func testRunningQueryIsForgotten(t *testing.T, w *world) {
	ctx := tagged(t.Context(), "user")
	a := w.instance(never)
	owning := a.askUnder(ctx, held)
	first := w.nextRun()
	w.instance(never).update("user")

	// One that started too late to hear of it does not wait.
	late := w.instance(never).askUnder(ctx, held)
	second := w.nextRun()
	first.succeed()
	answeredBy(1, owning)
	joining := w.instance(never).askUnder(ctx, held)
	w.awaitWaiters(1)
	second.succeed()
	answeredBy(2, late, joining)

	// If the eviction log has lost the time of the forget, it waits, and then rejects the result.
	owning = a.askUnder(ctx, held, 1)
	first = w.nextRun()
	w.evict("*:name:*")
	w.instance(never).update("user")
	late = w.instance(never).askUnder(ctx, held, 1)
	w.awaitWaiters(1)
	first.succeed()
	answeredBy(3, owning)
	w.nextRun().succeed()
	answeredBy(4, late)
}

func testOtherTagsOnOneQuery(t *testing.T, w *world) {
	a := w.instance(never)
	answeredBy(1, a.askUnder(tagged(t.Context(), "x"), quick))
	a.update("y")
	answeredBy(1, w.instance(never).askUnder(tagged(t.Context(), "x"), quick))
	answeredBy(2, w.instance(never).askUnder(tagged(t.Context(), "x", "y"), quick))
}

func testCommandsSent(t *testing.T, w *world) {
	a := w.instance(never)
	ctx := tagged(t.Context(), "x", "y", "z")
	sends := func(what string, want int64, do func()) {
		t.Helper()
		before := a.commands.Load()
		if do(); a.commands.Load()-before != want {
			t.Errorf("%s sent %d commands, want %d", what, a.commands.Load()-before, want)
		}
	}
	sends("a tagged write", 1, func() { a.update("x") })
	sends("a write without tags", 0, a.write)
	sends("a transaction", 1, func() {
		tx, err := a.BeginTx(t.Context(), nil)
		check(t, err)
		for i := range 3 {
			_, err = tx.Exec("/* sqlcollapse tag=user:$1 */ UPDATE quick SET n = ?", i)
			check(t, err)
		}
		check(t, tx.Commit())
	})
	sends("a flight", 3, func() { answeredBy(1, a.askUnder(ctx, quick)) })
	a.awaitHeard(a.node) // which must not evict the new result
	sends("a local hit", 0, func() { answeredBy(1, a.askUnder(ctx, quick)) })
}

func testManyOtherTags(t *testing.T, w *world) {
	bulk, singly := 1_000_000, 5_000
	if raceDetector || testing.Short() {
		bulk, singly = 40_000, 200
	}
	wantUnrelatedToStay(w, func(a *instance) {
		tags := make([]string, bulk)
		for i := range tags {
			tags[i] = strconv.Itoa(i)
		}
		check(t, a.ForgetTags(t.Context(), tags...))
		for _, tag := range tags[:singly] {
			check(t, a.ForgetTags(t.Context(), tag))
		}
	})
}

// wantUnrelatedToStay returns the size of the log.
func wantUnrelatedToStay(w *world, forgetOthers func(*instance)) (bytes int64) {
	a, b := w.instance(never), w.instance(never)
	a.wantRead("unrelated", 1)
	b.wantRead("unrelated", 1)
	b.wantRead("0", 2)
	_, server := w.logServer()
	ctx := w.t.Context()
	keys := server.DBSize(ctx).Val()

	forgetOthers(a)
	bytes, err := server.MemoryUsage(ctx, w.logKeys()[1], 0).Result()
	if grown := server.DBSize(ctx).Val() - keys; err != nil || bytes > 16<<20 || grown > 1 {
		w.t.Errorf("the log has %d bytes, %v, and there are %d more keys", bytes, err, grown)
	}
	for _, in := range []*instance{a, b} {
		in.awaitHeard(a.node)
		before := in.commands.Load()
		if in.wantRead("unrelated", 1); in.commands.Load() != before {
			w.t.Error("the result was no longer kept in its process")
		}
	}
	w.instance(never).wantRead("unrelated", 1)
	b.wantRead("0", 3)
	return bytes
}

// An ear notes what a listener is passed.
type ear struct {
	sqlcollapse.FleetListener
	mu    sync.Mutex
	names []uint64
}

func (n *node) ear() *ear {
	e := new(ear)
	e.FleetListener = n.fleet.(sqlcollapse.ForgettingFleet).Listen(func(names []uint64) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.names = append(e.names, names...)
	})
	return e
}

func (e *ear) await(t testing.TB, want ...uint64) {
	t.Helper()
	var got []uint64
	eventually(t, fmt.Sprint(len(want), " names are heard"), func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		got = slices.Clone(e.names)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("heard %v, want %v", got, want)
	}
}

func TestListenerHearsAllButItself(t *testing.T) {
	onEachAlone(t, func(t *testing.T, w *world) {
		a := w.instance(never)
		teller, sibling, closed, other := a.ear(), a.ear(), a.ear(), w.instance(never).ear()
		closed.Close()
		check(t, teller.Forget(t.Context(), []uint64{1, 2}))
		check(t, other.Forget(t.Context(), []uint64{3}))
		teller.await(t, 3)
		sibling.await(t, 1, 2, 3)
		other.await(t, 1, 2)
		closed.await(t)
	})
}

func TestNewListenerIsCurrentAndForgetsNothing(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a := r.node(setup{})
		a.ForgetAll()
		f, began := r.fleet(setup{}), time.Now()
		defer f.Attach()()
		e := (&node{fleet: f}).ear()
		if !e.Current() && time.Since(began) < maxUnheard {
			t.Error("the listener is not Current")
		}
		check(t, a.ear().Forget(t.Context(), []uint64{1}))
		e.await(t, 1)
	})
}

func TestLogIsCaughtUpWithOrAllIsForgotten(t *testing.T) {
	onEachAlone(t, func(t *testing.T, w *world) {
		a, b := w.instance(never), w.instance(usual.Timeout)
		teller, e := a.ear(), b.ear()
		unheard := func(do func()) {
			b.silent.Store(true)
			do()
			b.silent.Store(false)
			b.cut()
		}
		var want []uint64
		unheard(func() {
			for n := range uint64(300) { // several pages
				want = append(want, n+1)
				check(t, teller.Forget(t.Context(), want[n:]))
			}
		})
		e.await(t, want...)

		// This item is genuine, and so large that the log holds only three.
		m, many := a.member(), make([]uint64, 400_000)
		for i := range many {
			many[i] = 7
		}
		item := m.keys.sealItem(m.origin, many)
		unheard(func() {
			for range 5 {
				_, err := m.waitForLog(t.Context(), m.startLogOperation(t.Context(), "forget", position{}, m.keys.logKeys(nil), item, "nobody"))
				check(t, err)
			}
		})
		e.await(t, append(want, everything)...)
		if n := w.servers[0].LLen(t.Context(), w.logKeys()[1]).Val(); n != 3 {
			t.Errorf("the log has %d items, want 3", n)
		}
	})
}

func TestForgedItemIsNotBelieved(t *testing.T) {
	onEachAlone(t, func(t *testing.T, w *world) {
		a, b := w.instance(never), w.instance(never)
		e, m := b.ear(), a.member()
		item := m.keys.sealItem(m.origin, []uint64{1})
		item[0] ^= 1
		next := position{m.received().epoch, m.received().count + 1}
		for _, message := range []string{"", "junk", next.String(), next.String() + string(item)} {
			b.member().onLogMessage(message)
		}
		check(t, a.ear().Forget(t.Context(), []uint64{2}))
		e.await(t, 2)

		_, err := m.waitForLog(t.Context(), m.startLogOperation(t.Context(), "forget", position{}, m.keys.logKeys(nil), item, m.keys.logChannel()))
		check(t, err)
		e.await(t, 2, everything)
	})
}

func TestUnsentNamesAreBounded(t *testing.T) {
	var d unsentNames
	for _, c := range [][2]int{{maxUnsent, maxUnsent}, {maxUnsent + 1, 1}, {2 * maxUnsent, 1}} {
		for n := range uint64(c[0]) {
			d.add(n + 1)
		}
		if got := d.take(); len(got) != c[1] || slices.Contains(got, everything) != (c[1] == 1) {
			t.Errorf("of %d names, %d are owed", c[0], len(got))
		}
	}
}

func TestForgettingWhereCommandsAreRefused(t *testing.T) {
	onEachAlone(t, func(t *testing.T, w *world) {
		for _, rule := range []string{"resetchannels", "-publish", "-subscribe"} {
			w.onEach("ACL", "SETUSER", rule, "on", ">password", "~sqlcollapse:*", "&sqlcollapse:*", "+@all", "-@dangerous", rule)
			a, b := w.instance(never, rule, "password"), w.instance(never, rule, "password")
			kept, old := b.read("unrelated "+rule), b.read(rule)
			check(t, a.ForgetTags(t.Context(), rule))
			b.awaitHeard(a.node)
			wantNewer(rule, old, b)
			b.wantRead("unrelated "+rule, kept)
		}
	})
}

func TestFullServerStillForgets(t *testing.T) {
	onEachAlone(t, func(t *testing.T, w *world) {
		a, b := w.instance(never), w.instance(never)
		old := b.read("user")
		w.onEach("CONFIG", "SET", "maxmemory", "1")
		check(t, a.ForgetTags(t.Context(), "user"))
		w.onEach("CONFIG", "SET", "maxmemory", "0")
		b.awaitHeard(a.node)
		wantNewer("user", old, w.instance(never), b)
	})
}

// evict deletes the keys that match.
func (w *world) evict(pattern string) {
	for _, s := range w.servers {
		for _, key := range s.Keys(w.t.Context(), pattern).Val() {
			check(w.t, s.Del(w.t.Context(), key).Err())
		}
	}
}

func testForgettingAcrossProcesses(t *testing.T, w *world) {
	const (
		read  = "/* sqlcollapse max-age=1h tag=register */ SELECT value FROM register"
		write = "/* sqlcollapse tag=register */ UPDATE register SET value = value + 1"
	)
	s := newSite(t, 0, settings{Redis: testserver.Addrs(w.group), Timeout: usual.Timeout})
	writer, reader := startWorker(t, s.settings), startWorker(t, s.settings)
	wantAnswer(t, "0", reader.ask(read))
	wantAnswer(t, "0", writer.ask(read))
	for i, name := range strings.Split("no fault,a cut subscription,a flush,a frozen server", ",") {
		switch name {
		case "a cut subscription":
			w.onEach("CLIENT", "KILL", "TYPE", "pubsub")
		case "a frozen server":
			for _, server := range w.group {
				server.Pause()
			}
		}
		wantAnswer(t, "", writer.ask(write))
		late, want := time.Now().Add(maxUnheard), strconv.Itoa(i+1)
		switch name {
		case "no fault":
			wantAnswer(t, want, startWorker(t, s.settings).ask(read))
		case "a flush":
			w.onEach("FLUSHALL")
		}
		eventually(t, "the reader has the new value", func() bool {
			asked := time.Now()
			got := receive(t, "a report", reader.ask(read)).answer()
			if got != want && (got != strconv.Itoa(i) || asked.After(late)) {
				t.Fatalf("with %s, got %s, want %s", name, got, want)
			}
			return got == want
		})
		wantAnswer(t, want, writer.ask(read))
	}
	for _, server := range w.group {
		server.Resume()
	}
}
