package rediscollapse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A highlyAvailable is a deployment that promotes a replica by itself when the eviction log's primary is lost.
type highlyAvailable struct {
	*world
	primary, replica *testserver.RedisServer
	client           redis.UniversalOptions // has go-redis's defaults
	switchOver       func()                 // asks for a promotion while the primary is well
}

func startCluster(t *testing.T) highlyAvailable {
	w := newWorld(t, testserver.RedisCluster(t))
	w.instance(never) // it makes the log, and its polls give the replica something to copy
	primary, _ := w.logServer()
	replica := primary.Replica()
	everyNode := observe(t, append(testserver.Addrs(w.group), replica.Addr)...)
	everyNode.awaitSum("every node knows the replica", 4*4, func(ctx context.Context, s redis.UniversalClient) int {
		return strings.Count(fmt.Sprint(s.Do(ctx, "CLUSTER", "SHARDS").Val()), "online")
	})
	for _, s := range everyNode.servers {
		check(t, s.ConfigSet(t.Context(), "cluster-node-timeout", "1500").Err())
	}
	switchOver := func() { check(t, connect(t, replica.Addr).ClusterFailover(t.Context()).Err()) }
	return highlyAvailable{w, primary, replica, redis.UniversalOptions{Addrs: testserver.Addrs(w.group)}, switchOver}
}

func startSentinel(t *testing.T) highlyAvailable {
	primary := testserver.Redis(t)
	sentinel, replica := primary.Sentinel(1500 * time.Millisecond)
	w := newWorld(t, []*testserver.RedisServer{primary})
	client := redis.UniversalOptions{Addrs: []string{sentinel.Addr}, MasterName: testserver.SentinelMaster}
	switchOver := func() {
		admin := connect(t, sentinel.Addr)
		eventually(t, "Sentinel agrees to a failover", func() bool {
			return admin.Do(t.Context(), "SENTINEL", "FAILOVER", testserver.SentinelMaster).Err() == nil
		})
	}
	return highlyAvailable{w, primary, replica, client, switchOver}
}

func (h highlyAvailable) start() *node {
	options := h.client
	options.Addrs = slices.Clone(options.Addrs) // go-redis appends to it
	client := redis.NewUniversalClient(&options)
	h.t.Cleanup(func() { client.Close() })
	cfg := usual
	cfg.Namespace = h.namespace
	return h.node(setup{client: client, fleet: cfg})
}

// A staleMeter has one node write and others read, and finds how long after its eviction a row was served.
type staleMeter struct {
	rig     *rig
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	evictedAt []time.Time // when the first write after each execution returned; execution 1 is at index 0
	worst     time.Duration
}

func (r *rig) staleMeter() *staleMeter {
	m := &staleMeter{rig: r}
	m.ctx, m.stop = context.WithCancel(context.Background())
	r.t.Cleanup(func() { m.finish() })
	return m
}

func (m *staleMeter) keepWriting(n *node) {
	m.running.Go(func() {
		for sleep(m.ctx, 100*time.Millisecond) {
			executions := m.rig.executions.Load()
			if _, err := n.Exec("/* sqlcollapse tag=metered */ UPDATE quick SET n = 0"); err != nil {
				return // the test has failed and closed n
			}
			m.mu.Lock()
			for int64(len(m.evictedAt)) < executions {
				m.evictedAt = append(m.evictedAt, time.Now())
			}
			m.mu.Unlock()
		}
	})
}

func (m *staleMeter) keepReading(n *node) {
	m.running.Go(func() {
		for sleep(m.ctx, 25*time.Millisecond) {
			asked := time.Now()
			var execution int
			if err := n.QueryRowContext(tagged(context.Background(), "metered"), quick).Scan(&execution); err != nil {
				m.rig.t.Errorf("a read failed: %v", err)
				return
			}
			m.mu.Lock()
			if execution <= len(m.evictedAt) {
				m.worst = max(m.worst, asked.Sub(m.evictedAt[execution-1]))
			}
			m.mu.Unlock()
		}
	})
}

func (m *staleMeter) finish() (worst time.Duration) {
	m.stop()
	m.running.Wait()
	return m.worst
}

// awaitWorking waits until both nodes can evict, are up to date, and pass a result from one to the other.
func awaitWorking(a, b *node) {
	a.t.Helper()
	eventually(a.t, "the fleet works", func() bool {
		for _, n := range []*node{a, b} {
			if n.ForgetTags(a.t.Context(), "other") != nil || !(&listener{member: n.member()}).Current() {
				return false
			}
		}
		tag := time.Now().String()
		return a.read(tag) == b.read(tag)
	})
}

// This test is not parallel, so that other tests do not slow the recovery that it times.
func TestPromotion(t *testing.T) {
	var cases waitingCases
	defer cases.Wait()
	for deployment, start := range map[string]func(*testing.T) highlyAvailable{"cluster": startCluster, "sentinel": startSentinel} {
		for fault, lose := range map[string]func(highlyAvailable){
			"killed":  func(h highlyAvailable) { h.primary.Stop() },
			"frozen":  func(h highlyAvailable) { h.primary.Pause() },
			"planned": func(h highlyAvailable) { h.switchOver() },
		} {
			cases.run(t, deployment+"/"+fault, func(t *testing.T) {
				h := start(t)
				writer, reader := h.start(), h.start()
				awaitWorking(writer, reader)
				formerEpoch := writer.member().received().epoch
				meter := h.staleMeter()
				meter.keepWriting(writer)
				meter.keepReading(reader)

				lose(h)
				meter.keepReading(h.start())
				eventually(t, "the replica is promoted", func() bool {
					time.Sleep(20 * time.Millisecond)
					return h.replica.IsPrimary()
				})
				promoted := time.Now()
				meter.keepReading(h.start())
				eventually(t, "both use the new primary", func() bool {
					return writer.member().received().epoch != formerEpoch && reader.member().received().epoch != formerEpoch
				})
				awaitWorking(writer, reader)
				took := time.Since(promoted)

				stale := meter.finish()
				h.primary.Stop() // closing waits for a frozen server
				t.Logf("working %v after the promotion; an evicted row was served for at most %v", took, stale)
				if took > 3*time.Second || stale > maxUnheard {
					t.Error("want at most 3 s and 1 s")
				}
			})
		}
	}
}

// go-redis waits seconds for a silent node while it loads a cluster's slots, whatever the context says.
func TestOpenDoesNotWaitForAFrozenClusterNode(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testserver.RedisCluster(t))
	for _, server := range w.group { // all, since the client picks one at random
		server.Pause()
		defer server.Resume()
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testserver.Addrs(w.group), ReadTimeout: never})
	defer client.Close()
	done := make(chan error, 1)
	go func() {
		n := w.node(setup{client: client, fleet: usual})
		_, err := n.ExecContext(tagged(t.Context(), "user"), "UPDATE quick SET n = 0")
		done <- errors.Join(err, n.QueryRowContext(tagged(t.Context(), "user"), quick).Scan(new(int)), n.DB.Close())
	}()
	check(t, receive(t, "Open, a write, a read and Close", done))
}

// The writer comes back a moment after the server does, so the readers poll a log that lacks its eviction.
func TestEvictedRowDoesNotReturnAfterAFreeze(t *testing.T) {
	onEachAtOnce(t, func(t *testing.T, w *world) {
		writer, reader := w.instance(usual.Timeout), w.instance(usual.Timeout)
		old, unrelated := reader.read("user"), reader.read("unrelated")
		w.group[0].Pause()
		writer.silent.Store(true)
		writer.update("user")
		time.Sleep(maxUnheard)
		w.group[0].Resume()

		late := w.instanceThatMayBeBehind(usual.Timeout)
		thawed := time.Now()
		for time.Since(thawed) < 2*pollEvery {
			wantNewer("user", old, late, reader)
			time.Sleep(10 * time.Millisecond)
		}
		writer.silent.Store(false)
		writer.cut()
		writer.awaitAllSent()
		reader.awaitHeard(writer.node)
		wantNewer("user", old, late, reader)
		reader.wantRead("unrelated", unrelated)
	})
}

func TestCachedResultsOutlastATimeWithNoInstance(t *testing.T) {
	onEachAtOnce(t, func(t *testing.T, w *world) {
		first := w.instance(never)
		cached := first.read("user")
		check(t, first.DB.Close())
		time.Sleep(2 * maxUnheard)
		w.instanceThatMayBeBehind(never).wantRead("user", cached)
	})
}

func TestInstanceThatNeverReachedTheServerIsNotCurrent(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		r.server.Stop()
		if r.node(setup{fleet: usual}).ear().Current() {
			t.Error("the listener is Current")
		}
	})
}

// testMigration forgets at each stage of the move of the eviction log's slot to another node.
func testMigration(t *testing.T, w *world) {
	if len(w.group) == 1 {
		return
	}
	ctx := t.Context()
	writer, reader := w.instance(never), w.instance(never)
	from, source := w.logServer()
	next := 0
	if w.group[0] == from {
		next = 1
	}
	to, target := w.group[next], w.servers[next]
	host, port, _ := strings.Cut(to.Addr, ":")
	slot := source.ClusterKeySlot(ctx, w.logKeys()[0]).Val()
	sourceID, targetID := source.ClusterMyID(ctx).Val(), target.ClusterMyID(ctx).Val()
	migrate := func(keys ...string) {
		for _, key := range keys {
			check(t, source.Migrate(ctx, host, port, key, 0, giveUp).Err())
		}
	}
	stages := []func(){
		func() {
			check(t, target.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", sourceID).Err())
			check(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", targetID).Err())
		},
		func() { migrate(w.logKeys()[0]) },
		func() { migrate(source.ClusterGetKeysInSlot(ctx, int(slot), 1000).Val()...) },
	}
	old := make([]int64, len(stages))
	for i := range stages {
		old[i] = reader.read(fmt.Sprint("stage ", i))
	}
	for i, stage := range stages {
		stage()
		tag := fmt.Sprint("stage ", i)
		check(t, writer.ForgetTags(ctx, tag, "a tag that nobody has read"))
		forgotten := time.Now()
		wantNewer(tag, old[i], w.instanceThatMayBeBehind(never))
		reader.awaitNewer(tag, old[i], forgotten)
	}
	check(t, target.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", targetID).Err())
	w.onEach("CLUSTER", "SETSLOT", slot, "NODE", targetID)
	awaitWorking(writer.node, reader.node)
}

// With the migration called off, only the eviction itself can have removed the result.
func testAbandonedMigration(t *testing.T, w *world) {
	if len(w.group) == 1 {
		return
	}
	ctx := t.Context()
	writer := w.instance(never)
	old := writer.read("user")
	from, source := w.logServer()
	target := w.servers[0]
	if w.group[0] == from {
		target = w.servers[1]
	}
	slot := source.ClusterKeySlot(ctx, w.logKeys()[0]).Val()
	check(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", target.ClusterMyID(ctx).Val()).Err())
	check(t, writer.ForgetTags(ctx, "user"))
	check(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "STABLE").Err())
	wantNewer("user", old, w.instance(never))
}
