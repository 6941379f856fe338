package rediscollapse

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// gather makes owner execute held, and the others wait for it.
func (r *rig) gather(owner *node, others ...*node) (*run, []*call) {
	r.t.Helper()
	calls := []*call{owner.ask(held)}
	x := r.nextRun()
	for _, n := range others {
		calls = append(calls, n.ask(held))
	}
	r.awaitWaiters(len(others))
	return x, calls
}

func TestWaitersAreWokenByAMessage(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a, b, c := r.trio(setup{})
		r.awaitSubscribers(3)
		x, calls := r.gather(a, b, c)
		x.succeed()
		answeredBy(1, calls...)
		if s := a.stats(); s.Executions != 1 || s.FleetResults != 0 || a.remote.Load() != 0 {
			t.Errorf("the owner: %+v", s)
		}
		if s := b.stats(); s.Executions != 0 || s.FleetResults != 1 || s.Shared != 1 || b.remote.Load() != 1 {
			t.Errorf("a waiter: %+v", s)
		}
		r.awaitLeases(0)

		// The result lingers for slow waiters, but is not for later calls.
		later := b.ask(held, sqlcollapse.Relaxed())
		r.nextRun().succeed()
		answeredBy(2, later)
	})
}

func TestOneSubscriberWhateverTheKeys(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		const keys = 10
		a, b := r.node(setup{}), r.node(setup{})
		var runs []*run
		var calls []*call
		for key := range keys {
			a.askUnder(t.Context(), held, key)
			runs = append(runs, r.nextRun())
			calls = append(calls, b.askUnder(t.Context(), held, key))
		}
		r.awaitWaiters(keys)
		r.awaitSubscribers(2)
		for key, x := range runs {
			x.succeed()
			answeredBy(x.n, calls[key])
		}
	})
}

func TestQueryLongerThanALeaseRunsOnce(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		s := setup{fleet: Config{Lease: time.Second}}
		b := r.node(s)
		var renewals atomic.Int64
		s.client = r.tapped(renewScript, func(ctx context.Context, send func(context.Context) error) error {
			defer renewals.Add(1)
			return send(ctx)
		})
		x, calls := r.gather(r.node(s), b)
		eventually(t, "three leases have passed", func() bool { return renewals.Load() >= 9 })
		x.succeed()
		answeredBy(1, calls...)
		r.wantExecutions(1)
	})
}

func TestOwnerWhoseCallersLeftHandsOver(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a, b, c := r.trio(setup{})
		_, calls := r.gather(a, b, c)
		calls[0].cancel()
		x := r.nextRun()
		r.awaitWaiters(1)
		x.succeed()
		answeredBy(2, calls[1:]...)
		r.awaitLeases(0)
		r.wantExecutions(2)
	})
}

func TestWaiterGivesUpOnOwnersThatKeepLeaving(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		// The waiter asks only when the test lets it, so that another has the lease each time.
		turn := make(chan struct{}, 1)
		waiter := r.node(setup{client: r.tapped(askScript, func(ctx context.Context, send func(context.Context) error) error {
			<-turn
			return send(ctx)
		})})
		defer close(turn)
		owner := r.node(setup{})
		var waiting *call
		for i := range maxLostLeases + 1 {
			owning := owner.ask(held)
			r.nextRun()
			if waiting == nil {
				waiting = waiter.ask(held)
			}
			if turn <- struct{}{}; i < maxLostLeases {
				r.awaitWaiters(1)
				owning.cancel()
				r.awaitLeases(0)
			}
		}
		x := r.nextRun()
		x.succeed()
		answeredBy(x.n, waiting)
	})
}

func TestLateAcquireLeavesNoLease(t *testing.T) {
	for name, fails := range map[string]bool{"reply": false, "no reply": true} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(t *testing.T, r *rig) {
				late := make(chan func(context.Context) error, 1)
				arrived := make(chan error)
				a := r.node(setup{client: r.tapped(askScript, func(_ context.Context, send func(context.Context) error) error {
					late <- send
					return <-arrived
				})})
				c := a.ask(held)
				send := receive(t, "the question", late)
				c.cancel()
				if _, err := c.wait(); !errors.Is(err, context.Canceled) {
					t.Fatalf("got %v, want context.Canceled", err)
				}
				if fails { // the client gives up, and the server gets the question afterwards
					arrived <- errors.New("i/o timeout")
					eventually(t, "the token is void", func() bool { return len(r.admin.Keys(t.Context(), "*:void:[A-Z2-7]*").Val()) > 0 })
					check(t, send(t.Context()))
					if leases := r.admin.Keys(t.Context(), "*:leases").Val(); len(leases) > 0 {
						t.Errorf("a void token got %v", leases)
					}
				} else {
					check(t, send(t.Context()))
					r.awaitLeases(1)
					arrived <- nil
				}
				r.awaitLeases(0)
				r.wantExecutions(0)
			})
		})
	}
}

func TestRepeatedQuestionDoesNotWaitForItself(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a := r.node(setup{client: r.tapped(askScript, func(ctx context.Context, send func(context.Context) error) error {
			return errors.Join(send(ctx), send(ctx))
		})})
		answeredBy(1, a.ask(quick))
		r.awaitLeases(0)
	})
}

func TestErrorsStayInTheirProcess(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a, b, c := r.trio(setup{})
		x, calls := r.gather(a, b, c)
		denied := errors.New("permission denied")
		x.fail(denied)
		if _, err := calls[0].wait(); err != denied {
			t.Fatalf("the owner got %v", err)
		}
		second, third := r.nextRun(), r.nextRun() // at the same time
		second.succeed()
		third.succeed()
		for _, c := range calls[1:] {
			_, err := c.wait()
			check(t, err)
		}

		x, calls = r.gather(a, b, c)
		x.succeed()
		answeredBy(4, calls...)
	})
}

func TestWhatCannotBeCarriedStaysInItsProcess(t *testing.T) {
	type odd int64
	for name, result := range map[string]*fakedb.Result{
		"type": fakedb.Row(odd(1)),
		"size": fakedb.Row(strings.Repeat("0", 2000) + "1"),
	} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(t *testing.T, r *rig) {
				a, b, c := r.trio(setup{db: sqlcollapse.Config{MaxResultBytes: 1500}})
				x, calls := r.gather(a, b)
				x.result = result
				x.succeed()
				answeredBy(1, calls[0])

				// Nobody waits for the next, which is likely to be the same.
				second := r.nextRun()
				later := c.ask(held)
				r.nextRun().succeed()
				second.succeed()
				answeredBy(2, calls[1])
				answeredBy(3, later)
				if keys := r.admin.Keys(t.Context(), "*:result").Val(); len(keys) > 0 {
					t.Errorf("published %v", keys)
				}
			})
		})
	}
}

func TestLargeResultIsSentOnlyIfWanted(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		const size = 1 << 20
		large := fakedb.Row(strings.Repeat("0", size) + "7")
		a, b := r.node(setup{}), r.node(setup{})
		for _, others := range [][]*node{nil, {b}} {
			x, calls := r.gather(a, others...)
			x.result = large
			x.succeed()
			answeredBy(7, calls...)
			if sent := r.statistic("stats", `total_net_input_bytes:(\d+)`); sent/size != len(others) {
				t.Errorf("with %d waiters the server got %d bytes", len(others), sent)
			}
		}
	})
}

func TestNewCallTakesOverAnOldLease(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		const age = time.Second
		a, b := r.node(setup{}), r.node(setup{db: sqlcollapse.Config{MaxFlightAge: age}})
		keep := sqlcollapse.MaxAge(never)
		owning := a.ask(held, keep)
		hung := r.nextRun()
		early := b.ask(held, keep)
		r.awaitWaiters(1)
		time.Sleep(age)

		late := b.ask(held, keep) // must not join the flight that already waits
		r.nextRun().succeed()
		answeredBy(2, late, early)

		hung.succeed()
		answeredBy(1, owning)
		answeredBy(2, r.node(setup{}).ask(held, keep))
	})
}

// A deafClient subscribes on another server.
type deafClient struct {
	redis.UniversalClient
	elsewhere redis.UniversalClient
}

func (c deafClient) Subscribe(ctx context.Context, channels ...string) *redis.PubSub {
	return c.elsewhere.Subscribe(ctx, channels...)
}

func TestLostMessageCostsOneTimeout(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		deaf := deafClient{connect(t, r.server.Addr), connect(t, testserver.Redis(t).Addr)}
		x, calls := r.gather(r.node(setup{}), r.node(setup{client: deaf, fleet: Config{Timeout: time.Second}}))
		x.succeed()
		answeredBy(1, calls...)
	})
}

// A pausedClient does not subscribe while its lock is held.
type pausedClient struct {
	redis.UniversalClient
	sync.Mutex
}

func (c *pausedClient) Subscribe(ctx context.Context, channels ...string) *redis.PubSub {
	c.Lock()
	defer c.Unlock()
	return c.UniversalClient.Subscribe(ctx, channels...)
}

func TestNewSubscriptionMakesUpForLostMessages(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		client := &pausedClient{UniversalClient: connect(t, r.server.Addr)}
		a, b := r.node(setup{}), r.node(setup{client: client})
		r.awaitSubscribers(2)
		x, calls := r.gather(a, b)
		func() {
			client.Lock()
			defer client.Unlock()
			check(t, r.admin.ClientKillByFilter(t.Context(), "TYPE", "pubsub").Err())
			x.succeed()
			answeredBy(1, calls[0])
		}()
		answeredBy(1, calls[1])
	})
}
