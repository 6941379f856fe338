package engine_test

import (
	"sync"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
)

// keepWriting writes once a millisecond until stop is called.
func (r *rig) keepWriting() (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			r.write()
			select {
			case <-done:
				return
			case <-time.After(ms):
			}
		}
	})
	return func() {
		close(done)
		wg.Wait()
	}
}

func TestLateCallsShareTheNextFlight(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  sc.Config
		sent []time.Duration
	}{
		"one lane with MaxOpen": {pooled(10), []time.Duration{0, took}},
		"two with Pool zero":    {sc.Config{}, []time.Duration{0, 10 * ms, took}},
	} {
		runPoolCase(t, name, c.cfg, func(r *rig) {
			var calls []*call
			for range 9 {
				calls = append(calls, r.read(allow()))
				pass(10 * ms)
				r.write()
			}
			for i, call := range calls {
				call.gets(int64(min(i+1, len(c.sent))))
			}
			r.wantSent(c.sent...)
		})
	}
}

func TestAnyCallJoinsAFlightThatWaitsForAConnection(t *testing.T) {
	run(t, pooled(1), func(r *rig) {
		release := r.occupy()
		r.read(allow())
		pass(time.Minute) // MaxFlightAge has not begun to count
		r.ForgetAll()
		late := r.read(allow(sc.Strict()))
		release()
		late.gets(1).as(sc.OutcomeShared)
	})
}

func TestQueuedFlightThatAllHaveLeftIsNotSent(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		r.read(allow())
		r.read(allow(sc.Strict())).leave()
		pass(sec)
		r.wantSent(0)
	})
}

func TestQueuedFlightIsSentWhenTheRunningOneIsLeft(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		first, queued := r.read(allow()), r.read(allow(sc.Strict()))
		pass(10 * ms)
		first.leave()
		queued.gets(2).at(10*ms + took)
	})
}

func TestExtraLane(t *testing.T) {
	queue := func(r *rig) *call {
		r.read(allow())
		r.read(allow(sc.Strict()))
		return r.read(r.within(allow(sc.Strict()), 400*ms))
	}
	runCase(t, "after an eighth of the time to a deadline", pooled(3), func(r *rig) {
		queue(r).gets(2)
		r.wantSent(0, 50*ms)
	})
	runCase(t, "not if half of the pool is in use", pooled(4), func(r *rig) {
		defer r.occupy()()
		queue(r).gets(2)
		r.wantSent(0, took)
	})
	runPoolCase(t, "always with Pool zero", sc.Config{}, func(r *rig) {
		queue(r).gets(3)
		r.wantSent(0, 0, 50*ms)
	})
}

func TestQueueCausesNoTimeouts(t *testing.T) {
	for name, cfg := range map[string]sc.Config{"Pool zero": {}, "MaxOpen": pooled(20)} {
		runPoolCase(t, name, cfg, func(r *rig) {
			r.serve(taking(300 * ms))
			defer r.keepWriting()()
			var calls []*call
			for range 200 {
				calls = append(calls, r.read(r.within(allow(), 400*ms)))
				pass(sec / 20)
			}
			lost := 0
			for _, c := range calls {
				if c.wait().err != nil {
					lost++
				}
			}
			equal(r, "calls lost", lost, 0)
		})
	}
}

// loop runs readers, each of which reads again as soon as it has its answer, beside a writer. It returns how
// many reads ended and the longest of them.
func (r *rig) loop(readers int, ask func() error) (reads int, longest time.Duration) {
	defer r.keepWriting()()
	var mu sync.Mutex
	var wg sync.WaitGroup
	end := r.now() + 3*sec
	for i := range readers {
		wg.Go(func() {
			time.Sleep(time.Duration(i) * took / time.Duration(readers))
			for began := r.now(); began < end; began = r.now() {
				r.check(ask())
				mu.Lock()
				reads, longest = reads+1, max(longest, r.now()-began)
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return reads, longest
}

func TestWritesDoNotStopTheSharing(t *testing.T) {
	for name, opts := range map[string][]sc.Option{"default": nil, "Strict": {sc.Strict()}} {
		runCase(t, name, pooled(10), func(r *rig) {
			reads, longest := r.loop(200, func() error { return r.db.QueryRowContext(allow(opts...), query).Scan(new(int)) })
			if executions := len(r.sentAt()); executions > reads/20 {
				r.Errorf("%d executions for %d reads, want 95%% saved", executions, reads)
			}
			if longest > 2*took {
				r.Errorf("a call took %v, which is more than two executions", longest)
			}
		})
	}
}
