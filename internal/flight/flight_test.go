package flight

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
)

var (
	key      = Key{1}
	errPanic = errors.New("panicked")
)

// A rig is a Group whose executions each last until the test ends them. An execution's value is its number.
type rig struct {
	*testing.T
	*Group[int]
	started chan *work
	runs    int
}

func run(t *testing.T, cfg Config, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cfg.MaxRunning, cfg.MaxRefreshes = max(cfg.MaxRunning, 1), 1
		if cfg.MaxWaiters == 0 {
			cfg.MaxWaiters = 100
		}
		if cfg.MaxFlightAge == 0 {
			cfg.MaxFlightAge = time.Hour
		}
		cfg.Busy = func() bool { return false }
		cfg.Panicked = func(any, []byte) error { return errPanic }
		r := &rig{T: t, Group: NewGroup[int](clock.New(), cfg), started: make(chan *work, 100)}
		test(r)
		synctest.Wait()
		if s := r.Stats(); s.Flights != 0 || s.Waiters != 0 || len(r.shard(&key).queues) != 0 {
			t.Errorf("left over: %+v", s)
		}
	})
}

type work struct {
	started chan<- *work
	ctx     context.Context
	sentAt  clock.Instant
	ending  chan func() Outcome[int]
}

func (*work) Lend(*ctxvalues.Source) {}

func (w *work) Run(ctx context.Context, f *Flight[int]) *Outcome[int] {
	f.Connecting(f.queue.group.clock.Elapsed(), true)
	w.ctx, w.sentAt = ctx, f.Sending()
	w.started <- w
	select {
	case end := <-w.ending:
		out := end()
		return &out
	case <-ctx.Done():
		return &Outcome[int]{End: Failed, Err: ctx.Err()}
	}
}

func (r *rig) newWork() Work[int] {
	return &work{started: r.started, ending: make(chan func() Outcome[int])}
}

// next returns the one execution that has begun since it was last called.
func (r *rig) next() *work {
	r.Helper()
	if synctest.Wait(); len(r.started) != 1 {
		r.Fatalf("%d executions have begun, want 1", len(r.started))
	}
	return <-r.started
}

func (r *rig) noneStarted() {
	r.Helper()
	if synctest.Wait(); len(r.started) != 0 {
		r.Fatalf("%d executions have begun, want none", len(r.started))
	}
}

func (r *rig) complete(w *work) {
	r.runs++
	out := Outcome[int]{End: Complete, Value: r.runs, SentAt: w.sentAt}
	w.ending <- func() Outcome[int] { return out }
	synctest.Wait()
}

func (r *rig) join(ctx context.Context, need Need) <-chan Answer[int] {
	answer := make(chan Answer[int], 1)
	go func() {
		var a Answer[int]
		r.Join(ctx, &key, &Waiter{Need: need}, starter(r.newWork), &a)
		answer <- a
	}()
	synctest.Wait()
	return answer
}

func (r *rig) now() Need { return Need{NotBefore: r.clock.Tick()} }

func (r *rig) want(answer <-chan Answer[int], end End, value int) Answer[int] {
	r.Helper()
	if synctest.Wait(); len(answer) == 0 {
		r.Fatal("the call is still waiting")
	}
	a := <-answer
	if a.End != end || end == Complete && a.Outcome.Value != value {
		r.Errorf("got %+v with %+v, want the end %d and the value %d", a, a.Outcome, end, value)
	}
	return a
}

func TestCallsJoinOnlyAFlightSentAfterTheirInstant(t *testing.T) {
	run(t, Config{}, func(r *rig) {
		starter := r.join(r.Context(), Need{})
		first := r.next()
		relaxed, strict, strictToo := r.join(r.Context(), Need{}), r.join(r.Context(), r.now()), r.join(r.Context(), r.now())
		r.noneStarted()
		r.complete(first)
		if a, b := r.want(starter, Complete, 1), r.want(relaxed, Complete, 1); !a.Started || b.Started || a.Waiters != 2 {
			r.Errorf("the starter got %+v and its follower %+v", a, b)
		}
		r.complete(r.next())
		r.want(strict, Complete, 2)
		r.want(strictToo, Complete, 2)
	})
}

func TestWorkEndsWithItsLastWaiter(t *testing.T) {
	run(t, Config{}, func(r *rig) {
		ctxA, cancelA := context.WithCancel(r.Context())
		ctxB, cancelB := context.WithCancel(r.Context())
		a, b := r.join(ctxA, Need{}), r.join(ctxB, Need{})
		w := r.next()
		cancelA()
		if r.want(a, Left, 0); w.ctx.Err() != nil {
			r.Error("the work ended with its starter")
		}
		cancelB()
		if r.want(b, Left, 0); w.ctx.Err() == nil {
			r.Error("the work outlived its waiters")
		}
	})
}

func TestPanicReachesEveryWaiterAsAnError(t *testing.T) {
	run(t, Config{}, func(r *rig) {
		a, b := r.join(r.Context(), Need{}), r.join(r.Context(), Need{})
		r.next().ending <- func() Outcome[int] { panic("in the driver") }
		for _, answer := range []<-chan Answer[int]{a, b} {
			if err := r.want(answer, Failed, 0).Outcome.Err; err != errPanic {
				r.Errorf("got %v", err)
			}
		}
	})
}

func TestLimitsEndTheWait(t *testing.T) {
	run(t, Config{MaxWaiters: 2, MaxWait: time.Second, Timeout: time.Minute}, func(r *rig) {
		starter, follower := r.join(r.Context(), Need{}), r.join(r.Context(), Need{})
		r.want(r.join(r.Context(), Need{}), Crowded, 0)
		time.Sleep(time.Second)
		r.want(follower, Late, 0)
		time.Sleep(time.Minute - time.Second)
		r.want(starter, TimedOut, 0)
	})
}

func TestNewerFlightAnswersAnOverdueOne(t *testing.T) {
	run(t, Config{MaxFlightAge: time.Second}, func(r *rig) {
		old := r.join(r.Context(), Need{})
		hung := r.next()
		time.Sleep(time.Second)
		young := r.join(r.Context(), Need{})
		r.complete(r.next())
		r.want(young, Complete, 1)
		if r.want(old, Complete, 1); hung.ctx.Err() == nil {
			r.Error("the overdue work goes on")
		}
	})
}

func TestForgetsGetOneExtraLane(t *testing.T) {
	run(t, Config{}, func(r *rig) {
		var answers []<-chan Answer[int]
		var works []*work
		for i := range 5 {
			if answers = append(answers, r.join(r.Context(), Need{ForgottenAt: r.clock.Tick()})); i < 2 {
				works = append(works, r.next())
			}
		}
		r.noneStarted()
		r.complete(works[0])
		last := r.next()
		r.complete(works[1])
		r.complete(last)
		for i, answer := range answers {
			r.want(answer, Complete, min(i+1, 3))
		}
	})
}

func TestOneWaiterTakesAStream(t *testing.T) {
	run(t, Config{}, func(r *rig) {
		first, second := r.join(r.Context(), Need{}), r.join(r.Context(), Need{})
		w := r.next()
		w.ending <- func() Outcome[int] { return Outcome[int]{End: Streamed} }
		taken := r.want(first, Streamed, 0).Taken
		if taken == nil || r.want(second, Streamed, 0).Taken != nil || w.ctx.Err() != nil {
			r.Fatal("the stream must stay open for the first waiter alone")
		}
		if taken(); w.ctx.Err() == nil {
			r.Error("the work outlived its stream")
		}
	})
}

func TestFollowersOfALeader(t *testing.T) {
	run(t, Config{}, func(r *rig) {
		f := r.Lead(&key, new(Waiter), false)
		sentAt := f.Sending()
		if r.Lead(&key, new(Waiter), false) != nil {
			r.Error("a key got two leaders")
		}
		follower := r.join(r.Context(), Need{})
		if f.CloseIfNoWaiters() {
			r.Error("the follower was not noticed")
		}
		f.Finish(&Outcome[int]{End: Complete, Value: 7, SentAt: sentAt})
		r.want(follower, Complete, 7)

		// A leader that reads the driver's own rows takes nobody with it, and holds nobody up.
		if f = r.Lead(&key, new(Waiter), false); !f.CloseIfNoWaiters() {
			r.Error("a follower was made up")
		}
		late := r.join(r.Context(), Need{})
		r.complete(r.next())
		r.want(late, Complete, 1)
		f.FinishAlone(0)
	})
}

func TestRefreshNeedsNoWaiter(t *testing.T) {
	run(t, Config{}, func(r *rig) {
		if !r.Refresh(&key, Need{}, r.newWork) || r.Refresh(&key, Need{}, r.newWork) || r.Refresh(&Key{2}, Need{}, r.newWork) {
			r.Error("there must be one refresh for a key, and MaxRefreshes in all")
		}
		w := r.next()
		ctx, cancel := context.WithCancel(r.Context())
		joined := r.join(ctx, Need{})
		cancel()
		if r.want(joined, Left, 0); w.ctx.Err() != nil {
			r.Error("the refresh ended with a waiter")
		}
		if r.Close(); w.ctx.Err() == nil {
			r.Error("the refresh outlived Close")
		}
	})
}

type starter func() Work[int]

func (s starter) NewWork() Work[int] { return s() }
