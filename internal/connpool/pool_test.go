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
	*Pool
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

func (r *rig) lease(ctx context.Context, want Want) *Lease {
	r.Helper()
	l := new(Lease)
	_, err := r.Reserve(ctx, l, want)
	r.must(err)
	r.must(l.Ready(ctx, false))
	return l
}

// use returns the number of the connection that a lease gets.
func (r *rig) use(ctx context.Context, want Want) int {
	r.Helper()
	l := r.lease(ctx, want)
	defer l.Release()
	return fakedb.ConnOf(l.Conn().Inner).ID
}

func (r *rig) newSeat() (*Seat, Want) {
	s := new(Seat)
	r.OpenSeat()
	return s, Want{Ticket: s.Ticket()}
}

func (r *rig) want(what string, got []int, want ...int) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestPlacesGoInOrderOfArrival(t *testing.T) {
	run(t, Config{MaxOpen: 1}, func(r *rig) {
		_, want := r.newSeat()
		holder := r.lease(r.Context(), want)
		var order []int
		for i := range 4 {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			go func() {
				var l Lease
				if ok, _ := r.Reserve(ctx, &l, want); ok {
					order = append(order, i)
					l.Release()
				}
			}()
			if synctest.Wait(); i == 1 {
				cancel()
			}
		}
		if ok, err := r.Reserve(r.Context(), new(Lease), Want{NoWait: true}); ok || err != nil {
			r.Errorf("a lease that must not wait got %t and %v", ok, err)
		}
		holder.Release()
		synctest.Wait()
		r.want("order", order, 0, 2, 3)
	})
}

func TestSeatHasItsOwnConnection(t *testing.T) {
	run(t, Config{Remote: true}, func(r *rig) {
		seatA, a := r.newSeat()
		_, b := r.newSeat()
		ctx := r.Context()
		r.want("connections", []int{r.use(ctx, a), r.use(ctx, b), r.use(ctx, a), r.use(ctx, b)}, 1, 2, 1, 2)
		r.must(r.CloseSeat(seatA))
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
		seat, want := r.newSeat()
		r.want("connections", []int{r.use(r.Context(), want), r.use(r.Context(), want)}, 1, 2)
		r.ReuseSeat(seat)
		r.want("once database/sql passes them on itself", []int{r.use(r.Context(), want)}, 2)
	})
}

func TestFailedResetsEndInADial(t *testing.T) {
	run(t, Config{MaxOpen: 4}, func(r *rig) {
		_, want := r.newSeat()
		for _, l := range []*Lease{r.lease(r.Context(), want), r.lease(r.Context(), want), r.lease(r.Context(), want)} {
			l.Release()
		}
		r.fake.OnReset = func(context.Context, *fakedb.Conn) error { return driver.ErrBadConn }
		r.want("connection and resets", []int{r.use(r.Context(), want), r.fake.Counts().Resets}, 4, 2)
	})
}

func TestIdleConnectionsExpire(t *testing.T) {
	run(t, Config{MaxOpen: 2, MaxIdleTime: time.Second, MaxLifetime: 2 * time.Second}, func(r *rig) {
		_, want := r.newSeat()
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
		_, want := r.newSeat()
		ctx, cancel := context.WithCancel(r.Context())
		hung := r.lease(ctx, Want{Ticket: want.Ticket, Shared: true})
		hung.WriteOffAfter(ctx)
		cancel()
		r.want("connection", []int{r.use(r.Context(), want)}, 2)
		hung.Release()
		r.want("open and in use", []int{r.fake.Counts().Open, r.Stats().InUse}, 1, 0)
	})
}
