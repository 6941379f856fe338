package rediscollapse

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A difference is what keeps the evictions of one instance from another of its namespace.
type difference struct {
	secret   []byte
	database int
}

var otherSecret = difference{secret: bytes.ToUpper(secret)}

func (w *world) nodeWith(d difference) (*node, *logBook) {
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: testserver.Addrs(w.group), DB: d.database})
	w.t.Cleanup(func() { client.Close() })
	log := new(logBook)
	cfg := Config{Namespace: w.namespace, Secret: d.secret, Logger: slog.New(slog.NewTextHandler(log, nil))}
	return w.node(setup{client: client, fleet: cfg}), log
}

func TestMismatches(t *testing.T) {
	t.Parallel()
	var cases waitingCases
	defer cases.Wait()
	for differsIn, d := range map[string]difference{"secret": otherSecret, "database": {database: 1}} {
		for name, test := range map[string]func(*testing.T, *world, difference){
			"lasting":  testMismatch,
			"brief":    testBriefMismatch,
			"rollback": testRollback,
		} {
			cases.runOnEachServer(t, differsIn+"/"+name+"/", func(t *testing.T, w *world) { test(t, w, d) })
		}
	}
}

func testMismatch(t *testing.T, w *world, d difference) {
	a, logOfA := w.nodeWith(difference{})
	w.awaitSubscribed(a)
	before := a.read("before")
	b, logOfB := w.nodeWith(d)
	b.update("before")
	a.awaitNewer("before", before, time.Now())
	for _, log := range []*logBook{logOfA, logOfB} {
		eventually(t, "each warns", func() bool { return strings.Contains(log.String(), "another secret or Redis database") })
	}
	var during int64
	for _, n := range []*node{b, a} {
		first := n.read("during")
		if during = n.read("during"); during == first {
			t.Error("a cached result was used")
		}
	}

	b.update("during")
	check(t, b.DB.Close())
	a.awaitCurrent(true)
	late, logOfLate := w.nodeWith(difference{})
	for _, n := range []*node{a, late} {
		if n.read("before") <= before || n.read("during") <= during {
			t.Error("an evicted result came back when the mismatched had gone")
		}
	}
	awaitWorking(a, late)
	if warnings := strings.Count(logOfA.String()+logOfLate.String(), "so no cached result"); warnings != 1 {
		t.Errorf("%d warnings, want 1", warnings)
	}
}

func (w *world) awaitSubscribed(n *node) {
	w.t.Helper()
	eventually(w.t, "it has subscribed", n.member().subscription.subscribed.Load)
}

// In a cluster, the two secrets' logs and the namespace's key can be on three nodes.
func testMismatchInACluster(t *testing.T, w *world) {
	if len(w.group) > 1 {
		testMismatch(t, w, otherSecret)
	}
}

// The mismatched process is a command-line tool that writes once.
func testBriefMismatch(t *testing.T, w *world, d difference) {
	a, _ := w.nodeWith(difference{})
	w.awaitSubscribed(a)
	old := a.read("user")
	tool, _ := w.nodeWith(d)
	tool.update("user")
	written := time.Now()
	check(t, tool.DB.Close())
	a.awaitNewer("user", old, written)
	a.awaitCurrent(true)
	if a.read("user") <= old {
		t.Error("the evicted result came back")
	}
}

// An instance with the former settings starts again, and its results are still in Redis.
func testRollback(t *testing.T, w *world, d difference) {
	a, _ := w.nodeWith(difference{})
	old := a.read("user")
	check(t, a.DB.Close())
	b, _ := w.nodeWith(d)
	b.update("user")
	time.Sleep(2 * maxUnheard)
	if again, _ := w.nodeWith(difference{}); again.read("user") <= old {
		t.Error("the evicted result came back")
	}
}

func TestOtherNamespacesAndFlushesAreNoMismatches(t *testing.T) {
	onEachAtOnce(t, func(t *testing.T, w *world) {
		a, logOfA := w.nodeWith(difference{})
		b, logOfB := w.nodeWith(difference{})
		other := newWorld(t, w.group)
		other.namespace = "other"
		other.nodeWith(difference{secret: otherSecret.secret, database: 1})
		w.awaitSubscribed(a)
		w.onEach("FLUSHALL")
		time.Sleep(maxUnheard)
		awaitWorking(a, b)
		if log := logOfA.String() + logOfB.String(); strings.Contains(log, "another secret") {
			t.Errorf("the log has a warning:\n%s", log)
		}
	})
}

func TestNotCurrentWhileMismatchesCannotBeLookedFor(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		client := r.tapped(presenceScript, func(context.Context, func(context.Context) error) error {
			return errors.New("that node is down")
		})
		var log logBook
		n := r.node(setup{client: client, fleet: Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}})
		eventually(t, "it warns", func() bool { return strings.Contains(log.String(), "that node is down") })
		if n.ear().Current() {
			t.Error("the listener is Current")
		}
	})
}

func TestNoStaleResultIsUsedWhileAMismatchRuns(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a := r.node(setup{})
		r.node(setup{fleet: Config{Secret: otherSecret.secret}})
		eventually(t, "the mismatched is noticed", a.member().mismatches.present.Load)
		eventually(t, "it has dropped its results", func() bool { return a.member().received().count > 0 })
		first := a.ask(held, sqlcollapse.StaleIfError(never))
		r.nextRun().succeed()
		answeredBy(1, first)

		second := a.ask(held, sqlcollapse.StaleIfError(never))
		r.nextRun().fail(&net.OpError{Op: "read", Err: io.ErrUnexpectedEOF})
		if got, err := second.wait(); err == nil {
			t.Errorf("got execution %d, want the error", got)
		}
	})
}

func TestOnlyTheClientsDatabaseIsUsed(t *testing.T) {
	onEachAlone(t, func(t *testing.T, w *world) {
		a, _ := w.nodeWith(difference{database: 3})
		b, _ := w.nodeWith(difference{database: 5})
		a.awaitCurrent(false)
		b.awaitCurrent(false)
		keyspace := w.servers[0].Info(t.Context(), "keyspace").Val()
		if strings.Count(keyspace, "keys=") != 2 || !strings.Contains(keyspace, "db3:") || !strings.Contains(keyspace, "db5:") {
			t.Errorf("want keys in databases 3 and 5 alone:\n%s", keyspace)
		}
	})
}
