package adaptertest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

// An identity is what a hook makes of a context. Tenant 0 is an administrator, who acts as the tenant under a
// second key.
func identityOf(ctx context.Context) string {
	switch v := ctx.Value(valueKey{}).(type) {
	case *atomic.Int64:
		return fmt.Sprint("tenant ", v.Load())
	case int:
		if v == 0 {
			return fmt.Sprint("acting as ", ctx.Value(otherKey{}))
		}
		return fmt.Sprint("tenant ", v)
	}
	return "nobody"
}

// Each seed is a new fleet of processes that know no keys yet, with hooks in random places. Half of the calls forget
// their scope, and every request's context is reused for another tenant once it has its answer.
func TestNoCallGetsAnotherTenantsRow(t *testing.T) {
	const callers, callsEach = 25, 40
	seeds := 100
	if testing.Short() || raceDetector {
		seeds = 20
	}
	var mu sync.Mutex
	seen := map[string]int{}
	count := func(_ context.Context, e sqlcollapse.Event) {
		mu.Lock()
		defer mu.Unlock()
		if seen[string(e.Outcome)]++; e.Remote {
			seen["remote"]++
		}
	}
	for seed := range uint64(seeds) {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			dice := rand.New(rand.NewPCG(seed, 0))
			place := []string{"dial and reset", "query", "end of query"}[dice.IntN(3)]
			server := new(fakefleet.Server)
			processes := make([]*rig, 1+dice.IntN(3))
			for i := range processes {
				cfg := sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres, OnQuery: count}
				if len(processes) > 1 {
					cfg.Fleet = server.Member()
				}
				processes[i] = setup{pool: sqlcollapse.Pool{MaxOpen: 2 * dice.IntN(4)}}.open(t, cfg)
				processes[i].slowHook(place, time.Duration(dice.IntN(20))*time.Millisecond)
			}
			var wg sync.WaitGroup
			for i := range uint64(callers) {
				dice := rand.New(rand.NewPCG(seed, i+1))
				wg.Go(func() {
					for range callsEach {
						time.Sleep(time.Duration(dice.IntN(10)) * time.Millisecond)
						askAsSomebody(t, processes[dice.IntN(len(processes))], dice, place == "dial and reset")
					}
				})
			}
			wg.Wait()
			time.Sleep(time.Minute) // for the refreshes
			synctest.Wait()
		})
	}
	t.Logf("%d calls: %v", seeds*callers*callsEach, seen)
	for _, way := range []string{"executed", "shared", "cached", "stale", "bypassed", "canceled", "remote"} {
		if seen[way] < 100 {
			t.Errorf("only %d calls were %s", seen[way], way)
		}
	}
}

func (r *rig) slowHook(place string, latency time.Duration) {
	hookPlaces[place](r, func(ctx context.Context) string {
		time.Sleep(time.Millisecond)
		return identityOf(ctx)
	})
	inner := r.fake.Handle
	r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		time.Sleep(latency)
		return inner(ctx, call)
	}
}

func askAsSomebody(t *testing.T, r *rig, dice *rand.Rand, sessionHook bool) {
	tenant, target := dice.IntN(4), dice.IntN(2)
	ctx := context.WithValue(withValue(unmarked, tenant), otherKey{}, target)
	switch dice.IntN(8) {
	case 0:
		ctx = unmarked
	case 1:
		behind := new(atomic.Int64)
		behind.Store(int64(tenant))
		if ctx = withValue(unmarked, behind); sessionHook {
			defer behind.Store(99)
		}
	}
	want := identityOf(ctx)
	if dice.IntN(2) == 0 {
		ctx = sqlcollapse.WithScope(ctx, want)
	}
	ctx = sqlcollapse.Allow(ctx, [][]sqlcollapse.Option{
		nil, {sqlcollapse.Strict()}, {sqlcollapse.MaxAge(50 * time.Millisecond)},
		{sqlcollapse.MaxAge(10 * time.Millisecond), sqlcollapse.StaleWhileRevalidate(time.Second)},
	}[dice.IntN(4)]...)
	if dice.IntN(5) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(1+dice.IntN(10))*time.Millisecond)
		defer cancel()
	}
	if p := r.ask(ctx, fastRead, dice.IntN(2)); p.err != nil && ctx.Err() == nil {
		t.Errorf("%s: %v", want, p.err)
	} else if p.err == nil && p.session != want {
		t.Errorf("%s got the row of %s", want, p.session)
	}
}
