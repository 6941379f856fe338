package rediscollapse

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A wrongClock is a client hook that shifts the time which the scripts read.
type wrongClock struct {
	tap
	micros atomic.Int64
}

func (c *wrongClock) step(d time.Duration) { c.micros.Add(d.Microseconds()) }

func (c *wrongClock) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		switch args := cmd.Args(); cmd.Name() {
		case "evalsha":
			args[1] = strings.Repeat("0", 40) // so that the client sends the text
		case "eval":
			args[1] = strings.Replace(args[1].(string), "local now = ", fmt.Sprintf("local now = %d + ", c.micros.Load()), 1)
		}
		return next(ctx, cmd)
	}
}

func (r *rig) nodeBy(c *wrongClock) *node {
	client := connect(r.t, r.server.Addr)
	client.AddHook(c)
	return r.node(setup{client: client})
}

// ownerRunsAhead makes it seem that the kept result came from a machine whose clock is an hour fast.
func (r *rig) ownerRunsAhead() {
	ctx := r.t.Context()
	key, entry := r.onlyResult()
	mark := fmt.Sprint(string(entry[:headerSize]), time.Now().Add(time.Hour).UnixMicro())
	check(r.t, r.admin.Set(ctx, strings.TrimSuffix(key, "result")+"clock", mark, never).Err())
}

// setBack is large enough to hide all that has passed since a moment before it. It then waits until the
// server's clock has caught up, so that nothing stored lies in its future.
func (c *wrongClock) setBack(since time.Time) {
	c.step(-time.Since(since) - 100*time.Millisecond)
	time.Sleep(time.Since(since) + 100*time.Millisecond)
}

var keptLong = sqlcollapse.MaxAge(never)

func TestForgetOutlastsAFailover(t *testing.T) {
	t.Parallel()
	r, replica := newRig(t, testserver.Redis(t)), testserver.Redis(t)
	ctx, standby := t.Context(), connect(t, replica.Addr)
	host, port, _ := net.SplitHostPort(r.server.Addr)
	check(t, r.admin.ConfigSet(ctx, "repl-diskless-sync-delay", "0").Err())
	check(t, standby.Do(ctx, "REPLICAOF", host, port).Err())

	var clock wrongClock
	var primary atomic.Value
	primary.Store(r.server.Addr)
	client := redis.NewClient(&redis.Options{Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, primary.Load().(string))
	}})
	t.Cleanup(func() { client.Close() })
	client.AddHook(&clock)
	a := r.node(setup{client: client})
	eventually(t, "the replica follows", func() bool { return strings.Contains(standby.Info(ctx).Val(), "master_link_status:up") })

	answeredBy(1, a.ask(quick, keptLong))
	eventually(t, "the replica has the result", func() bool { return len(standby.Keys(ctx, "*:result").Val()) == 1 })
	a.write()
	a.Forget(ctx, quick)
	check(t, standby.Do(ctx, "REPLICAOF", "NO", "ONE").Err())
	primary.Store(replica.Addr)
	r.server.Stop()
	clock.step(-500 * time.Millisecond)
	time.Sleep(500 * time.Millisecond)
	answeredBy(2, a.ask(quick, keptLong))
	if n := a.stats().FleetErrors; n != 0 {
		t.Errorf("%d flights did not ask the new server", n)
	}
}

// Each witness of a step is enough by itself.
func TestKeptResultGetsNoYounger(t *testing.T) {
	const age = 300 * time.Millisecond
	for _, witness := range []string{"the owner's clock", "an earlier reply"} {
		for _, bound := range []string{"Forget", "MaxAge"} {
			t.Run(witness+"/"+bound, func(t *testing.T) {
				onEachServer(t, func(t *testing.T, r *rig) {
					var clock wrongClock
					a, b := r.nodeBy(&clock), r.nodeBy(&clock)
					began := time.Now()
					answeredBy(1, a.ask(quick, keptLong))
					next := int64(2)
					if witness == "an earlier reply" {
						r.ownerRunsAhead()
						answeredBy(next, b.ask(quick+" WHERE other"))
						next++
					}
					option := keptLong
					if bound == "Forget" {
						b.Forget(t.Context(), quick)
					} else {
						option = sqlcollapse.MaxAge(age)
					}
					time.Sleep(age)
					clock.setBack(began.Add(age / 3))
					answeredBy(next, b.ask(quick, option))
				})
			})
		}
	}
}

func TestRunningQueryGetsNoYounger(t *testing.T) {
	for name, options := range map[string][]sqlcollapse.Option{"own write": nil, "Strict": {sqlcollapse.Strict()}} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(t *testing.T, r *rig) {
				var clock wrongClock
				a, b := r.nodeBy(&clock), r.nodeBy(&clock)
				began := time.Now()
				first, _ := r.gather(a)
				b.write()
				clock.setBack(began)
				late := b.ask(held, options...)
				r.awaitWaiters(1)
				first.succeed()
				eventually(t, "the call executes or returns", func() bool { return r.executions.Load() == 2 || b.stats().Waiters == 0 })
				r.wantExecutions(2)
				r.nextRun().succeed()
				answeredBy(2, late)
			})
		})
	}
}

func TestSharingGoesOnAfterAStep(t *testing.T) {
	for _, step := range []time.Duration{-time.Hour, time.Hour} {
		t.Run(step.String(), func(t *testing.T) {
			onEachServer(t, func(t *testing.T, r *rig) {
				var clock wrongClock
				a, b := r.nodeBy(&clock), r.nodeBy(&clock)
				answeredBy(1, a.ask(quick, keptLong))
				answeredBy(1, b.ask(quick, keptLong))
				clock.step(step)
				b.Forget(t.Context(), quick)
				answeredBy(2, b.ask(quick, keptLong))

				x, calls := r.gather(a, b)
				x.succeed()
				answeredBy(3, calls...)
			})
		})
	}
}

// The first release stored no clock beside a result.
func TestResultWithoutItsOwnersClock(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		var clock wrongClock
		a, b, c := r.nodeBy(&clock), r.nodeBy(&clock), r.nodeBy(&clock)
		began := time.Now()
		answeredBy(1, a.ask(quick, keptLong))
		key, _ := r.onlyResult()
		check(t, r.admin.Del(t.Context(), strings.TrimSuffix(key, "result")+"clock").Err())
		answeredBy(1, b.ask(quick, keptLong))

		c.Forget(t.Context(), quick)
		clock.setBack(began)
		answeredBy(2, c.ask(quick, keptLong))
	})
}
