package rediscollapse

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

var deployments = map[string]func(testserver.TB) []*testserver.RedisServer{
	"redis": func(t testserver.TB) []*testserver.RedisServer { return []*testserver.RedisServer{testserver.Redis(t)} },
	"valkey": func(t testserver.TB) []*testserver.RedisServer {
		return []*testserver.RedisServer{testserver.Valkey(t)}
	},
	"redis cluster":  testserver.RedisCluster,
	"valkey cluster": testserver.ValkeyCluster,
}

// A world is a rig with one server or a cluster, and a namespace of its own.
type world struct {
	*rig
	group     []*testserver.RedisServer
	namespace string
	moved     atomic.Pointer[string] // where the one server's address leads after a failover
}

func newWorld(t testing.TB, group []*testserver.RedisServer) *world {
	r := &rig{observer: observe(t, testserver.Addrs(group)...), runs: make(chan *run, 100)}
	return &world{rig: r, group: group, namespace: t.Name()}
}

// logKeys returns the head, the log and the keys of names.
func (w *world) logKeys(names ...uint64) []string {
	k, err := deriveKeys(secret, w.namespace)
	check(w.t, err)
	return k.logKeys(names)
}

// logServer returns the server that has the eviction log, and a client for it.
func (w *world) logServer() (*testserver.RedisServer, redis.UniversalClient) {
	for i, s := range w.servers {
		if len(s.Keys(w.t.Context(), w.logKeys()[0]).Val()) > 0 {
			return w.group[i], s
		}
	}
	w.t.Fatal("no server has the eviction log")
	return nil, nil
}

func (w *world) onEach(command ...any) {
	w.t.Helper()
	for _, s := range w.servers {
		check(w.t, s.Do(w.t.Context(), command...).Err())
	}
}

// An instance is a node whose links can fail, and whose commands are counted.
type instance struct {
	*node
	*links
	commands counter
}

// instance starts one with the given Timeout, and waits until it is in touch.
func (w *world) instance(timeout time.Duration, login ...string) *instance {
	w.t.Helper()
	in := w.instanceThatMayBeBehind(timeout, login...)
	in.awaitCurrent(true)
	return in
}

func (w *world) instanceThatMayBeBehind(timeout time.Duration, login ...string) *instance {
	w.t.Helper()
	in := &instance{links: &links{moved: &w.moved}}
	options := &redis.UniversalOptions{Addrs: testserver.Addrs(w.group), Dialer: in.dial}
	if login != nil {
		options.Username, options.Password = login[0], login[1]
	}
	client := redis.NewUniversalClient(options)
	w.t.Cleanup(func() { client.Close() })
	client.AddHook(&in.commands)
	in.node = w.node(setup{client: client, fleet: Config{Namespace: w.namespace, Timeout: timeout}})
	w.t.Cleanup(in.cut) // closing waits for a silent link
	return in
}

func (n *node) member() *member { return n.fleet.(*fleet).member.Load() }

func (n *node) awaitCurrent(want bool) {
	n.t.Helper()
	l := &listener{member: n.member()}
	eventually(n.t, "Current changes", func() bool { return l.Current() == want })
}

// awaitHeard waits until n has heard all that teller has told.
func (n *node) awaitHeard(teller *node) {
	n.t.Helper()
	m := teller.member()
	m.progress.Lock()
	told := m.progress.sent
	m.progress.Unlock()
	eventually(n.t, "the forget is heard", func() bool { return n.member().received().count >= told.count })
	n.awaitCurrent(true)
}

func tagged(ctx context.Context, tags ...string) context.Context {
	return sqlcollapse.Allow(sqlcollapse.WithTags(ctx, tags...), keptLong)
}

// read returns the execution that answers a kept read with one tag.
func (n *node) read(tag string) (execution int64) {
	n.t.Helper()
	check(n.t, n.QueryRowContext(tagged(n.t.Context(), tag), quick, tag).Scan(&execution))
	return execution
}

func (n *node) update(tag string) {
	n.t.Helper()
	_, err := n.ExecContext(sqlcollapse.WithTags(n.t.Context(), tag), "UPDATE quick SET n = 0")
	check(n.t, err)
}

func (n *node) wantRead(tag string, want int64) {
	n.t.Helper()
	if got := n.read(tag); got != want {
		n.t.Fatalf("%s: got execution %d, want %d", tag, got, want)
	}
}

// wantNewer checks that no instance answers with an execution up to old.
func wantNewer(tag string, old int64, instances ...*instance) {
	for i, in := range instances {
		in.t.Helper()
		if got := in.read(tag); got <= old {
			in.t.Fatalf("%s: instance %d got execution %d, which was forgotten", tag, i, got)
		}
	}
}

// links are the connections of one client.
type links struct {
	moved *atomic.Pointer[string]

	// While these are set, all links or the subscriber's pass nothing. A link that has lost bytes never recovers.
	silent, deaf atomic.Bool

	mu    sync.Mutex
	conns []*link
}

type link struct {
	net.Conn
	*links
	subscriber, dead atomic.Bool
}

func (l *links) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if moved := l.moved.Load(); moved != nil {
		addr = *moved
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = append(l.conns, &link{Conn: conn, links: l})
	return l.conns[len(l.conns)-1], nil
}

func (l *links) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.conns {
		c.Close()
	}
	l.conns = nil
}

func (c *link) drops() bool {
	if c.silent.Load() || c.deaf.Load() && c.subscriber.Load() {
		c.dead.Store(true)
	}
	return c.dead.Load()
}

func (c *link) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("subscribe")) {
		c.subscriber.Store(true)
	}
	if c.drops() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *link) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.drops() {
			return n, err
		}
	}
}

// A counter is a client hook that counts the scripts other than polls and looks for mismatched processes, which go by the clock.
type counter struct {
	tap
	atomic.Int64
}

func (c *counter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if args := cmd.Args(); cmd.Name() == "evalsha" && args[1] != presenceScript.Hash() && (args[1] != evictionsScript.Hash() || args[4+args[2].(int)] != "poll") {
			c.Add(1)
		}
		return next(ctx, cmd)
	}
}
