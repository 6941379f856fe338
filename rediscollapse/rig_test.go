package rediscollapse

import (
	"cmp"
	"context"
	"database/sql"
	"flag"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) {
	testserver.WaitLongerForCatalog() // in the workers too
	logging.Disable()
	if settings := os.Getenv(workerVariable); settings != "" {
		work(settings)
		return
	}
	// These tests mostly wait for clocks and servers, so more can run at once than there are CPUs. -parallel overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	os.Exit(testserver.Main(m))
}

const (
	// giveUp is how long a test waits for what must happen. As a Lease or a Timeout, never is longer, so that a
	// test which gets on was woken by a message.
	giveUp = 30 * time.Second
	never  = 10 * time.Minute

	held  = "SELECT n FROM held"  // runs until the test ends it
	quick = "SELECT n FROM quick" // ends at once
)

var (
	secret = []byte("0123456789abcdef0123456789abcdef")
	quiet  = slog.New(slog.DiscardHandler)
)

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(giveUp); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](t testing.TB, what string, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(giveUp):
		t.Fatalf("gave up waiting for %s", what)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a real server and a fake database, whose queries return the number of their execution.
type rig struct {
	observer
	server     *testserver.RedisServer
	admin      redis.UniversalClient
	executions atomic.Int64
	runs       chan *run
}

// onEachServer runs test against Redis and Valkey.
func onEachServer(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("redis", func(t *testing.T) { t.Parallel(); test(t, newRig(t, testserver.Redis(t))) })
	t.Run("valkey", func(t *testing.T) { t.Parallel(); test(t, newRig(t, testserver.Valkey(t))) })
}

func newRig(t testing.TB, server *testserver.RedisServer) *rig {
	o := observe(t, server.Addr)
	return &rig{observer: o, server: server, admin: o.servers[0], runs: make(chan *run, 100)}
}

// A run is one execution of held.
type run struct {
	n      int64
	result *fakedb.Result // may be replaced before it ends
	ended  chan error
}

func (x *run) succeed()       { x.ended <- nil }
func (x *run) fail(err error) { x.ended <- err }

func (r *rig) handle(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
	if call.Exec {
		return nil, nil
	}
	n := r.executions.Add(1)
	if !strings.Contains(call.SQL, "held") {
		return fakedb.Row(n), nil
	}
	x := &run{n: n, result: fakedb.Row(n), ended: make(chan error, 1)}
	r.runs <- x
	select {
	case err := <-x.ended:
		return x.result, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *rig) nextRun() *run { r.t.Helper(); return receive(r.t, "an execution", r.runs) }

func (r *rig) wantExecutions(want int64) {
	r.t.Helper()
	if got := r.executions.Load(); got != want {
		r.t.Fatalf("%d executions, want %d", got, want)
	}
}

// A node stands for a process: it shares only the server and the database with the others.
type node struct {
	*sql.DB
	*sqlcollapse.Connector
	t      testing.TB
	fleet  sqlcollapse.Fleet
	remote atomic.Int64 // events with Remote
	down   atomic.Int64 // events with FleetDown
}

// A setup is how a node differs from the usual one.
type setup struct {
	fleet  Config
	db     sqlcollapse.Config
	client redis.UniversalClient
	handle func(context.Context, *fakedb.Call) (*fakedb.Result, error)
}

func (r *rig) fleet(s setup) sqlcollapse.Fleet {
	r.t.Helper()
	if s.client == nil {
		s.client = connect(r.t, r.server.Addr)
	}
	if s.fleet.Secret == nil {
		s.fleet.Secret = secret
	}
	s.fleet.Namespace, s.fleet.Logger = cmp.Or(s.fleet.Namespace, "test"), cmp.Or(s.fleet.Logger, quiet)
	s.fleet.Lease, s.fleet.Timeout = cmp.Or(s.fleet.Lease, never), cmp.Or(s.fleet.Timeout, never)
	fleet, err := New(s.client, s.fleet)
	check(r.t, err)
	return fleet
}

func (r *rig) node(s setup) *node {
	r.t.Helper()
	return r.nodeOf(r.fleet(s), s)
}

func (r *rig) nodeOf(fleet sqlcollapse.Fleet, s setup) *node {
	r.t.Helper()
	if s.handle == nil {
		s.handle = r.handle
	}
	n := &node{t: r.t, fleet: fleet}
	s.db.Fleet, s.db.Mode, s.db.Pool.MaxOpen = n.fleet, sqlcollapse.ModeAll, 10
	s.db.MaxFlightAge = cmp.Or(s.db.MaxFlightAge, never)
	s.db.OnQuery = func(_ context.Context, e sqlcollapse.Event) {
		if e.Remote {
			n.remote.Add(1)
		}
		if e.FleetDown {
			n.down.Add(1)
		}
	}
	var err error
	n.Connector, err = sqlcollapse.NewConnector((&fakedb.DB{Handle: s.handle}).Connector(), s.db)
	check(r.t, err)
	n.DB = sql.OpenDB(n.Connector)
	r.t.Cleanup(func() { n.DB.Close() })
	return n
}

func (r *rig) trio(s setup) (a, b, c *node) { return r.node(s), r.node(s), r.node(s) }

func (n *node) stats() sqlcollapse.Stats { return n.Connector.Stats() }

func (n *node) awaitCallers(want int) {
	n.t.Helper()
	eventually(n.t, "the callers wait", func() bool { return n.stats().Waiters == want })
}

// A call is a query on a goroutine of its own.
type call struct {
	t      testing.TB
	cancel context.CancelFunc
	done   chan struct{}
	n      int64
	err    error
}

func (n *node) ask(query string, options ...sqlcollapse.Option) *call {
	return n.askUnder(sqlcollapse.Allow(n.t.Context(), options...), query)
}

func (n *node) askUnder(ctx context.Context, query string, args ...any) *call {
	c := &call{t: n.t, done: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(ctx)
	go func() {
		defer close(c.done)
		c.err = n.QueryRowContext(ctx, query, args...).Scan(&c.n)
	}()
	return c
}

func (c *call) wait() (int64, error) {
	c.t.Helper()
	receive(c.t, "an answer", c.done)
	return c.n, c.err
}

// answeredBy checks that the calls get the rows of execution n.
func answeredBy(n int64, calls ...*call) {
	for i, c := range calls {
		c.t.Helper()
		if got, err := c.wait(); got != n || err != nil {
			c.t.Fatalf("call %d got execution %d, %v; want %d", i, got, err, n)
		}
	}
}
