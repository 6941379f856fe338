package rediscollapse

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

func (n *node) write() {
	n.t.Helper()
	_, err := n.Exec("UPDATE held SET n = n + 1")
	check(n.t, err)
}

func TestEachLevelTakesOnlyWhatIsNewEnough(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		strict, writer, relaxed := r.trio(setup{})
		reader := r.node(setup{})
		first, early := r.gather(r.node(setup{}))
		writer.write()
		relaxed.write()
		early = append(early, reader.ask(held), relaxed.ask(held, sqlcollapse.Relaxed()))
		late := []*call{strict.ask(held, sqlcollapse.Strict()), writer.ask(held)}
		r.awaitWaiters(4)
		r.wantExecutions(1)

		first.succeed()
		answeredBy(1, early...)
		second := r.nextRun()
		r.awaitWaiters(1)
		second.succeed()
		answeredBy(2, late...)
		r.wantExecutions(2)
	})
}

func TestLeaseGrantedAfterTheWriteIsJoined(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		call := sqlcollapse.FleetCall{After: time.Now().Add(-time.Minute), MaxFlightAge: never}
		owner, err := r.node(setup{}).fleet.Join(t.Context(), call)
		check(t, err)
		granted := time.Now()
		answers := make(chan sqlcollapse.FleetAnswer, 1)
		waiter := r.node(setup{})
		go func() {
			a, _ := waiter.fleet.Join(t.Context(), call)
			answers <- a
		}()
		r.awaitWaiters(1)
		arrived := time.Now()
		owner.Lease.Publish([]byte("rows"), arrived, 0)
		a := receive(t, "the answer", answers)
		if string(a.Result) != "rows" || a.Kept || a.Sent.After(granted) || a.Arrived.After(arrived) || a.Sent.Before(call.After) {
			t.Errorf("got %+v for a lease granted by %v and a result that arrived at %v", a, granted, arrived)
		}
	})
}

func TestResultAlsoAnswersTheQueuedFlight(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a, b := r.node(setup{}), r.node(setup{})
		x, _ := r.gather(a)
		calls := []*call{b.ask(held, sqlcollapse.Strict())}
		r.awaitWaiters(1)
		calls = append(calls, b.ask(held, sqlcollapse.Strict()))
		b.awaitCallers(2)
		x.succeed()
		r.nextRun().succeed()
		answeredBy(2, calls...)
		r.wantExecutions(2)
	})
}

// The waiter never wins a lease here, and its queued flight keeps getting callers that need a newer result.
func TestAtMostThreeExecutions(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		turn := make(chan struct{}, 1)
		defer close(turn)
		owner := r.node(setup{})
		waiter := r.node(setup{client: r.tapped(askScript, func(ctx context.Context, send func(context.Context) error) error {
			<-turn
			return send(ctx)
		})})
		r.awaitSubscribers(2)
		strict := sqlcollapse.Strict()

		first, owning := r.gather(owner)
		asking := waiter.ask(held, strict)
		turn <- struct{}{}
		r.awaitWaiters(1)
		queued := waiter.ask(held, strict)
		waiter.awaitCallers(2)
		time.Sleep(time.Second) // more than the doubt about when the next lease is granted
		first.succeed()
		answeredBy(1, owning...)

		second, owning := r.gather(owner)
		turn <- struct{}{}
		r.awaitWaiters(1)
		waiter.ask(held, strict)
		waiter.awaitCallers(3)
		second.succeed()
		answeredBy(2, owning...)

		third, _ := r.gather(owner)
		waiter.ask(held, strict)
		waiter.awaitCallers(4)
		turn <- struct{}{}
		answeredBy(2, asking)
		turn <- struct{}{}
		r.awaitWaiters(1)
		third.succeed()
		if n, err := queued.wait(); n < 2 || n > 3 || err != nil {
			t.Errorf("got execution %d, %v", n, err)
		}
	})
}

func TestDeadlineEndsTheWaitForAnOlderLease(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		r.gather(r.node(setup{}))
		ctx, cancel := context.WithTimeout(sqlcollapse.Allow(t.Context(), sqlcollapse.Strict()), 8*time.Second)
		defer cancel()
		c := r.node(setup{}).askUnder(ctx, held)
		r.nextRun().succeed()
		answeredBy(2, c)
	})
}

func TestForgottenExecutionIsNotWaitedFor(t *testing.T) {
	for name, forget := range map[string]func(context.Context, *node){
		"Forget":      func(ctx context.Context, n *node) { n.Forget(ctx, held) },
		"ForgetScope": func(ctx context.Context, n *node) { n.ForgetScope(ctx) },
		"ForgetAll":   func(_ context.Context, n *node) { n.ForgetAll() },
	} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(t *testing.T, r *rig) {
				ctx := sqlcollapse.Allow(sqlcollapse.WithScope(t.Context(), "tenant"), sqlcollapse.MaxAge(never))
				a, b := r.node(setup{}), r.node(setup{})
				owning := a.askUnder(ctx, held)
				first := r.nextRun()
				forget(ctx, b)
				after := b.askUnder(ctx, held)
				r.nextRun().succeed()
				answeredBy(2, after)
				first.succeed()
				answeredBy(1, owning)
				answeredBy(2, r.node(setup{}).askUnder(ctx, held))
			})
		})
	}
}

func TestKeptResultIsJudgedByEachCall(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a, b, c := r.trio(setup{})
		answeredBy(1, a.ask(quick, sqlcollapse.MaxAge(never)))
		answeredBy(1, b.ask(quick, sqlcollapse.MaxAge(never)))
		answeredBy(2, c.ask(quick, sqlcollapse.MaxAge(time.Microsecond)))
		answeredBy(3, c.ask(quick, sqlcollapse.Relaxed()))
	})
}

func TestPassingThroughTheServerAddsNoLife(t *testing.T) {
	const maxAge = time.Second
	dawdle := func(ctx context.Context, send func(context.Context) error) error {
		time.Sleep(maxAge / 4)
		defer time.Sleep(maxAge / 4)
		return send(ctx)
	}
	onEachServer(t, func(t *testing.T, r *rig) {
		owner := r.node(setup{client: r.tapped(finishScript, dawdle)})
		owning := owner.ask(held, sqlcollapse.MaxAge(never))
		r.nextRun().succeed()
		r.awaitLeases(0)
		arrivedBy := time.Now().Add(-maxAge / 4)
		answeredBy(1, owning)

		b := r.node(setup{})
		answeredBy(1, b.ask(held, sqlcollapse.MaxAge(never)))
		time.Sleep(time.Until(arrivedBy.Add(maxAge)))
		c := b.ask(held, sqlcollapse.MaxAge(maxAge))
		r.nextRun().succeed()
		answeredBy(2, c)
	})
}

func TestResultThatExpiresOnItsWayIsAMiss(t *testing.T) {
	const maxAge = 500 * time.Millisecond
	onEachServer(t, func(t *testing.T, r *rig) {
		slow := r.node(setup{client: r.tapped(askScript, func(ctx context.Context, send func(context.Context) error) error {
			defer time.Sleep(maxAge)
			return send(ctx)
		})})
		answeredBy(1, r.node(setup{}).ask(quick, sqlcollapse.MaxAge(never)))
		answeredBy(2, slow.ask(quick, sqlcollapse.MaxAge(maxAge)))
	})
}

func TestRefreshTakesAnotherProcessesResult(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		a, b := r.node(setup{}), r.node(setup{})
		stale := sqlcollapse.StaleWhileRevalidate(never)
		began := time.Now()
		warm := a.ask(held, stale)
		r.nextRun().succeed()
		answeredBy(1, warm)
		// A grant may seem older by as long as a reply has taken, and what seems older replaces nothing.
		time.Sleep(time.Since(began) + 100*time.Millisecond)

		x, _ := r.gather(b)
		answeredBy(1, a.ask(held, stale))
		r.awaitWaiters(1)
		x.succeed()
		eventually(t, "the refresh lands", func() bool { return a.stats().InFlight == 0 })
		answeredBy(2, a.ask(held, sqlcollapse.MaxAge(never)))
		r.wantExecutions(2)
	})
}

func TestServerClockSetBack(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		ctx, a := t.Context(), r.node(setup{})
		call := sqlcollapse.FleetCall{MaxAge: never, MaxFlightAge: never}
		keys := a.fleet.(*fleet).keys
		n := keys.queryID(call.Key)
		future := serverTime(time.Now().Add(time.Hour).UnixMicro())
		check(t, r.admin.HSet(ctx, n.queryKeys("")[0], "owner", fmt.Sprint(future, future+1)).Err())
		check(t, r.admin.Set(ctx, n.queryKeys("")[2], keys.seal(n, header{future, future, position{"0123456789abcdef", 0}}, []byte("rows")), never).Err())

		ctx, cancel := context.WithTimeout(ctx, giveUp)
		defer cancel()
		answer, err := a.fleet.Join(ctx, call)
		if answer.Lease == nil {
			t.Fatalf("got %+v, %v; want a lease", answer, err)
		}
		answer.Lease.HandOver()
	})
}
