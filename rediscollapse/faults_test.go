package rediscollapse

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// awaitNewer reads until n has something newer than old, which it must have a second after since.
func (n *node) awaitNewer(tag string, old int64, since time.Time) {
	n.t.Helper()
	eventually(n.t, "the result is forgotten", func() bool {
		asked := time.Now()
		got := n.read(tag)
		if got <= old && asked.Sub(since) > maxUnheard {
			n.t.Fatalf("%s: got execution %d, %v after it was forgotten", tag, got, asked.Sub(since))
		}
		return got > old
	})
}

// awaitAllSent waits until the eviction log has all of in's evictions.
func (in *instance) awaitAllSent() {
	in.t.Helper()
	m := in.member()
	// The first poll to begin from now on is followed by the telling, and the second by nothing.
	for range 2 {
		begun := time.Now().Add(maxUnheard)
		eventually(in.t, "a poll succeeds", func() bool {
			m.poller.pollSoon()
			return m.poller.upToDateUntil.isAfter(begun)
		})
	}
	in.awaitCurrent(true)
}

func testLostMessages(t *testing.T, w *world) {
	a := w.instance(never)
	for name, lose := range map[string]func(*instance){
		"cut":    func(*instance) { w.onEach("CLIENT", "KILL", "TYPE", "pubsub") },
		"silent": func(b *instance) { b.deaf.Store(true) },
	} {
		b := w.instance(never)
		eventually(t, "it has subscribed", b.member().subscription.subscribed.Load)
		kept, old := b.read("unrelated"), b.read(name)
		lose(b)
		a.update(name)
		b.awaitNewer(name, old, time.Now())
		b.awaitCurrent(true)
		b.wantRead("unrelated", kept)
	}
}

// Here the server is down for the writer and for one reader.
func testSilentLinks(t *testing.T, w *world) {
	writer, cutOff, inTouch := w.instance(usual.Timeout), w.instance(usual.Timeout), w.instance(never)
	kept, unheard, untold := cutOff.read("unrelated"), cutOff.read("unheard"), inTouch.read("untold")
	writer.silent.Store(true)
	cutOff.silent.Store(true)
	inTouch.update("unheard")
	written := time.Now()
	writer.update("untold")
	before := writer.commands.Load()
	if err := writer.ForgetTags(t.Context(), "other"); err == nil || writer.commands.Load() != before {
		t.Errorf("got %v after %d commands, want an error at once", err, writer.commands.Load()-before)
	}
	cutOff.awaitNewer("unheard", unheard, written)

	for _, in := range []*instance{writer, cutOff} {
		in.silent.Store(false)
		in.cut()
		in.awaitAllSent()
	}
	wantNewer("untold", untold, w.instance(never))
	inTouch.awaitNewer("untold", untold, time.Now())
	wantNewer("unheard", unheard, cutOff)
	cutOff.wantRead("unrelated", kept)
}

func testEviction(t *testing.T, w *world) {
	for _, patterns := range [][]string{{"*:head"}, {"*:log"}, {"*:name:*"}, {"*:head", "*:log", "*:name:*", "*:clock"}} {
		tag := patterns[len(patterns)-1]
		a, b := w.instance(never), w.instance(never)
		old := b.read(tag)
		b.deaf.Store(true)
		a.update(tag)
		written := time.Now()
		check(t, a.DB.Close())
		for _, p := range patterns {
			w.evict(p)
		}
		wantNewer(tag, old, w.instance(never))
		b.awaitNewer(tag, old, written)
	}
}

func testFlush(t *testing.T, w *world) {
	a, b := w.instance(never), w.instance(never)
	old := b.read("user")
	b.deaf.Store(true)
	a.update("user")
	written := time.Now()
	w.onEach("FLUSHALL")
	w.onEach("SCRIPT", "FLUSH")
	a.update("other") // brings the count back to where it was
	b.awaitNewer("user", old, written)
}

// The server comes back with a snapshot from before one write, and is down during another.
func testRestart(t *testing.T, w *world) {
	a, b := w.instance(usual.Timeout), w.instance(usual.Timeout)
	before, during := b.read("before"), b.read("during")
	server, admin := w.logServer()
	check(t, admin.Save(t.Context()).Err())
	b.deaf.Store(true)
	a.update("before")
	server.Stop()
	a.update("during")
	written := time.Now()
	server.Start()
	b.awaitNewer("before", before, written)
	b.awaitNewer("during", during, written)

	a.awaitAllSent()
	b.awaitAllSent()
	late := w.instance(usual.Timeout)
	wantNewer("before", before, late, a, b)
	wantNewer("during", during, late, a, b)
}

// failOver calls lagging while a replica that has all so far gets no more, and then promotes that.
func (w *world) failOver(lagging func()) {
	primary, admin := w.logServer()
	replica := primary.Replica()
	standby, head := connect(w.t, replica.Addr), w.logKeys()[0]
	eventually(w.t, "the replica has the eviction log", func() bool { return len(standby.Keys(w.t.Context(), head).Val()) == 1 })
	replica.Lag()
	lagging()
	replica.Promote()
	if len(w.group) == 1 {
		w.moved.Store(&replica.Addr)
		primary.Stop()
		return
	}
	eventually(w.t, "the primary steps down", func() bool {
		role, _ := admin.Do(w.t.Context(), "ROLE").Slice()
		return len(role) > 0 && role[0] == "slave"
	})
}

// No process that knows of the write is in touch when the next one starts.
func testFailover(t *testing.T, w *world) {
	a, b := w.instance(usual.Timeout), w.instance(usual.Timeout)
	old := b.read("user")
	var written time.Time
	w.failOver(func() {
		b.silent.Store(true)
		a.update("user")
		written = time.Now()
		check(t, a.DB.Close())
	})
	wantNewer("user", old, w.instance(never))
	b.silent.Store(false)
	b.cut()
	b.awaitNewer("user", old, written)
	b.awaitAllSent()
	wantNewer("user", old, b)
}

func TestFailoverWhereINFOIsRefused(t *testing.T) {
	refuseINFO := func(t *testing.T, s redis.UniversalClient) {
		check(t, s.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">password", "~*", "&*", "+@all", "-info").Err())
	}
	for _, witness := range []string{"a pause", "the writer"} {
		t.Run(witness, func(t *testing.T) {
			onEachAlone(t, func(t *testing.T, w *world) {
				refuseINFO(t, w.servers[0])
				replica := w.group[0].Replica()
				standby := connect(t, replica.Addr)
				refuseINFO(t, standby)
				a := w.instance(usual.Timeout, "app", "password")
				old := a.read("user")
				eventually(t, "the replica has the result", func() bool { return len(standby.Keys(t.Context(), "*:result").Val()) == 1 })
				replica.Lag()
				a.update("user")
				replica.Promote()
				w.moved.Store(&replica.Addr)
				if witness == "a pause" {
					check(t, a.DB.Close())
					time.Sleep(maxUnheard)
				} else {
					w.group[0].Stop()
					a.awaitAllSent()
				}
				wantNewer("user", old, w.instance(never, "app", "password"))
			})
		})
	}
}

func TestForgetThatWentToTheFormerPrimary(t *testing.T) {
	onEachAlone(t, func(t *testing.T, w *world) {
		writer, replica := w.instance(never), w.group[0].Replica()
		replica.Promote()
		successor := newWorld(t, []*testserver.RedisServer{replica})
		reader := successor.instance(never)
		old := reader.read("user")
		writer.update("user")
		w.moved.Store(&replica.Addr)
		w.group[0].Stop()
		writer.awaitAllSent()
		reader.awaitNewer("user", old, time.Now())
	})
}

func TestCloseSendsUnsentEvictions(t *testing.T) {
	onEachAlone(t, func(t *testing.T, w *world) {
		a := w.instance(never)
		old := a.read("user")
		a.member().unsent.add(everything)
		check(t, a.DB.Close())
		wantNewer("user", old, w.instance(never))
	})
}
