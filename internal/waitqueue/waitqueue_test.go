package waitqueue

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

func drain(q *Queue[string]) (order []string) {
	for w := q.Next(); w != nil; w = q.Next() {
		order = append(order, w.Value)
	}
	return order
}

func TestOrder(t *testing.T) {
	for _, c := range []struct {
		name     string
		overload bool
		want     []string
	}{
		{"by the time waited", false, []string{"begun", "oldest", "old", "no deadline", "fresh", "quick"}},
		{"after a missed deadline", true, []string{"begun", "no deadline", "fresh", "quick", "old", "oldest"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var q Queue[string]
				var none time.Time
				start := time.Now()
				q.Add("first", none, start.Add(100*ms))
				q.Add("oldest", none, start.Add(110*ms))
				q.Add("old", none, start.Add(120*ms))
				q.Remove(q.Add("gone", none, none))
				q.Add("no deadline", none, none)
				time.Sleep(80 * ms)
				first := q.Next()
				time.Sleep(20 * ms)
				if c.overload {
					q.Finished(first)
				}
				q.Add("fresh", none, start.Add(200*ms))
				q.Add("quick", none, start.Add(105*ms))
				q.Add("begun", start.Add(-ms), start.Add(200*ms))
				if q.Len() != 6 || len(q.All()) != 6 {
					t.Errorf("Len is %d and All has %d, want 6", q.Len(), len(q.All()))
				}
				if got := drain(&q); !slices.Equal(got, c.want) {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

// One connection gets four times the work that it can do.
func TestOverloadedPoolStillFinishesWork(t *testing.T) {
	const work, rounds = 20 * ms, 200
	for _, limit := range []time.Duration{30 * ms, 100 * ms, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var q Queue[time.Time]
			var running *Waiter[time.Time]
			var ends time.Time
			finished := 0
			for tick := range rounds * work / ms {
				now := time.Now()
				if tick%5 == 0 {
					q.Add(now.Add(limit), time.Time{}, now.Add(limit))
				}
				if running != nil && (!now.Before(ends) || !now.Before(running.Value)) {
					if now.Before(running.Value) {
						finished++
					}
					q.Finished(running)
					running = nil
				}
				for running == nil && q.Len() > 0 {
					if w := q.Next(); now.Before(w.Value) {
						running = w
						ends = now.Add(work)
					}
				}
				time.Sleep(ms)
			}
			if finished < rounds*9/10 {
				t.Errorf("with a limit of %v, %d finished where %d could", limit, finished, rounds)
			}
		})
	}
}
