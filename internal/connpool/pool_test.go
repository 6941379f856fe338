package connpool

import (
	"context"
	"database/sql/driver"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

type rig struct {
	*testing.T
	Pool
	fake *fakedb.DB
}

func run(t *testing.T, cfg Config, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cfg.Keys = ctxvalues.NewKeys(func(any) bool { return false })
		r := &rig{T: t, fake: new(fakedb.DB)}
		r.Pool = New(r.fake.Connector(), cfg)
		test(r)
		r.must(r.Close())
		r.must(r.fake.Check())
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) lease(ctx context.Context, want Request) *Lease {
	r.Helper()
	l, err := r.Reserve(ctx, want)
	r.must(err)
	r.must(l.Ready(ctx, false))
	return &l
}

// use returns the number of the connection that a lease gets.
func (r *rig) use(ctx context.Context, want Request) int {
	r.Helper()
	l := r.lease(ctx, want)
	defer l.Release()
	return fakedb.ConnOf(l.Conn().Inner).ID
}

func (r *rig) newVirtual() (*Virtual, Request) {
	v := new(Virtual)
	r.VirtualOpened()
	return v, Request{Caller: v.Caller()}
}

func (r *rig) want(what string, got []int, want ...int) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestPlacesGoInOrderOfArrival(t *testing.T) {
	run(t, Config{MaxOpen: 1}, func(r *rig) {
		_, want := r.newVirtual()
		holder := r.lease(r.Context(), want)
		var order []int
		for i := range 4 {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			go func() {
				if l, err := r.Reserve(ctx, want); err == nil {
					order = append(order, i)
					l.Release()
				}
			}()
			if synctest.Wait(); i == 1 {
				cancel()
			}
		}
		if l, err := r.Reserve(r.Context(), Request{NoWait: true}); l.Held() || err != ErrNoneFree {
			r.Errorf("a lease that must not wait got %t and %v", l.Held(), err)
		}
		holder.Release()
		synctest.Wait()
		r.want("order", order, 0, 2, 3)
	})
}

func TestLongestWaitingCallerIsServedFirst(t *testing.T) {
	run(t, Config{MaxOpen: 1}, func(r *rig) {
		_, want := r.newVirtual()
		holder := r.lease(r.Context(), want)
		start := time.Now()
		at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
		var order []int
		// Request i arrives at 10*i ms. The last one gives up.
		for i, since := range []time.Time{{}, at(5), {}, at(-1), at(-7), at(-1), {}, at(25), at(-9)} {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			go func() {
				if l, err := r.Reserve(ctx, Request{Caller: want.Caller, Since: since}); err == nil {
					order = append(order, i)
					l.Release()
				}
			}()
			time.Sleep(10 * time.Millisecond)
			if i == 8 {
				cancel()
			}
		}
		synctest.Wait()
		holder.Release()
		synctest.Wait()
		r.want("order", order, 4, 3, 5, 0, 1, 2, 7, 6)
	})
}

func TestCloseFailsWaitersButNotFlights(t *testing.T) {
	run(t, Config{MaxOpen: 1}, func(r *rig) {
		_, want := r.newVirtual()
		holder := r.lease(r.Context(), want)
		requests := []Request{{}, {Since: time.Now()}, {Shared: true}, {Shared: true, Since: time.Now()}}
		errs := make([]error, len(requests))
		for i, req := range requests {
			go func() {
				l, err := r.Reserve(r.Context(), req)
				errs[i] = err
				l.Release()
			}()
		}
		synctest.Wait()
		r.must(r.Close())
		holder.Release()
		synctest.Wait()
		if !slices.Equal(errs, []error{errClosed, errClosed, nil, nil}) {
			r.Errorf("got %v", errs)
		}
	})
}

func TestLeaseOfIdleConnectionAllocatesNothing(t *testing.T) {
	for _, cfg := range []Config{{}, {MaxOpen: 1}} {
		run(t, cfg, func(r *rig) {
			_, want := r.newVirtual()
			r.use(r.Context(), want)
			allocs := testing.AllocsPerRun(10, func() {
				l, _ := r.Reserve(context.Background(), want)
				l.Release()
			})
			r.want("allocations", []int{int(allocs)}, 0)
		})
	}
}

func TestVirtualConnectionHasItsOwnConnection(t *testing.T) {
	run(t, Config{Remote: true}, func(r *rig) {
		virtualA, a := r.newVirtual()
		_, b := r.newVirtual()
		ctx := r.Context()
		r.want("connections", []int{r.use(ctx, a), r.use(ctx, b), r.use(ctx, a), r.use(ctx, b)}, 1, 2, 1, 2)
		r.must(r.VirtualClosed(virtualA))
		r.want("open", []int{r.fake.Counts().Open}, 1)
	})
}

type tenantKey struct{}

func TestConnectionDialledForOneCallerIsNotPassedOn(t *testing.T) {
	run(t, Config{MaxOpen: 2}, func(r *rig) {
		r.fake.OnConnect = func(ctx context.Context, c *fakedb.Conn) error {
			c.Session = ctx.Value(tenantKey{})
			return nil
		}
		virtual, want := r.newVirtual()
		r.want("connections", []int{r.use(r.Context(), want), r.use(r.Context(), want)}, 1, 2)
		r.VirtualReused(virtual)
		r.want("once database/sql passes them on itself", []int{r.use(r.Context(), want)}, 2)
	})
}

func TestFailedResetsEndInADial(t *testing.T) {
	run(t, Config{MaxOpen: 4}, func(r *rig) {
		_, want := r.newVirtual()
		for _, l := range []*Lease{r.lease(r.Context(), want), r.lease(r.Context(), want), r.lease(r.Context(), want)} {
			l.Release()
		}
		r.fake.OnReset = func(context.Context, *fakedb.Conn) error { return driver.ErrBadConn }
		r.want("connection and resets", []int{r.use(r.Context(), want), r.fake.Counts().Resets}, 4, 2)
	})
}

func TestIdleConnectionsExpire(t *testing.T) {
	run(t, Config{MaxOpen: 2, MaxIdleTime: time.Second, MaxLifetime: 2 * time.Second}, func(r *rig) {
		_, want := r.newVirtual()
		var used []int
		for _, pause := range []int{0, 900, 900, 900, 1100} {
			time.Sleep(time.Duration(pause) * time.Millisecond)
			used = append(used, r.use(r.Context(), want))
		}
		r.want("connections", used, 1, 1, 1, 2, 3)
	})
}

func TestHungFlightGivesUpItsPlace(t *testing.T) {
	run(t, Config{Remote: true}, func(r *rig) {
		_, want := r.newVirtual()
		ctx, cancel := context.WithCancel(r.Context())
		hung := r.lease(ctx, Request{Caller: want.Caller, Shared: true})
		hung.RevokeIfHung(ctx)
		cancel()
		r.want("connection", []int{r.use(r.Context(), want)}, 2)
		hung.Release()
		r.want("open and in use", []int{r.fake.Counts().Open, r.Stats().InUse}, 1, 0)
	})
}
