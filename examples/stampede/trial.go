package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
)

const (
	lookups  = 9 // unrelated queries in a stampede
	expiries = 4
)

// A result is what one contender did in one scenario.
type result struct {
	name       string
	executions int
	peakConns  int
	latencies  []time.Duration // one for each call, sorted
	lookups    []time.Duration // one for each unrelated query, sorted
}

// A trial is one contender in one scenario.
type trial struct {
	options
	result
	shop     *shop
	db       *sql.DB
	meter    *meter
	read     read
	progress *progress.Display
	fail     context.CancelCauseFunc
	answered atomic.Int64
}

func compare(ctx context.Context, s *shop, o options, p *progress.Display, scenario func(context.Context, *trial),
	contenders ...contender,
) (results []result, err error) {
	for _, c := range contenders {
		t := &trial{options: o, result: result{name: c.name}, shop: s, progress: p}
		if err := t.run(ctx, c, scenario); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		results = append(results, t.result)
	}
	return results, nil
}

func (t *trial) run(ctx context.Context, c contender, scenario func(context.Context, *trial)) (err error) {
	t.meter = &meter{Connector: t.shop.connector, query: t.shop.reportSQL}
	if t.db, err = c.open(t.meter, t.options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.db.Close()) }()
	t.read = c.reader(func(ctx context.Context, tenant int) (report, error) {
		return t.shop.report(ctx, t.db, tenant)
	}, t.options)
	if err := t.dial(ctx); err != nil {
		return err
	}

	ctx, t.fail = context.WithCancelCause(ctx)
	defer t.fail(nil)
	scenario(ctx, t)
	return context.Cause(ctx)
}

// dial opens all the connections and has each run the queries, as in a service that has been up for a while.
func (t *trial) dial(ctx context.Context) error {
	ctx = sqlcollapse.Bypass(ctx)
	for i := range t.conns {
		conn, err := t.db.Conn(ctx)
		if err == nil {
			defer conn.Close()
			_, err = t.shop.report(ctx, conn, 0)
		}
		if err == nil {
			err = conn.QueryRowContext(ctx, t.shop.lookupSQL).Scan(new(int))
		}
		if err != nil {
			return fmt.Errorf("connection %d of the %d in -conns: %w", i+1, t.conns, err)
		}
	}
	return nil
}

// stampede lets all the callers go at once, with a few unrelated queries spread among them.
func stampede(ctx context.Context, t *trial) {
	var ready, done sync.WaitGroup
	var start time.Time
	gate := make(chan struct{})
	atGate := func(f func()) {
		ready.Add(1)
		done.Go(func() {
			ready.Done()
			<-gate
			f()
		})
	}

	t.latencies, t.lookups = make([]time.Duration, t.callers), make([]time.Duration, lookups)
	next := 0
	for i := range t.callers {
		atGate(func() { t.call(ctx, i, start) })
		for ; next < lookups && next*t.callers/lookups <= i; next++ {
			took := &t.lookups[next]
			atGate(func() {
				if err := t.db.QueryRowContext(ctx, t.shop.lookupSQL).Scan(new(int)); err != nil {
					t.fail(fmt.Errorf("the unrelated query: %w", err))
				}
				*took = time.Since(start)
			})
		}
	}
	ready.Wait()
	t.measure(ctx, func() {
		start = time.Now()
		close(gate)
		done.Wait()
	})
}

// expiry fills the cache and then sends calls at a steady rate, whether or not the earlier ones are answered.
func expiry(ctx context.Context, t *trial) {
	var done sync.WaitGroup
	for tenant := range t.tenants {
		done.Go(func() { t.check(ctx, tenant) })
	}
	done.Wait()

	t.latencies = make([]time.Duration, steadyCalls(t.options))
	t.measure(ctx, func() {
		defer done.Wait()
		begin := time.Now()
		for i := range t.latencies {
			// A call is timed from when it was due, since a busy machine can hold up this loop too.
			due := begin.Add(t.ttl * time.Duration(i) / time.Duration(t.callers))
			if wait := time.Until(due); wait > 0 {
				select {
				case <-time.After(wait):
				case <-ctx.Done():
					return
				}
			}
			done.Go(func() { t.call(ctx, i, due) })
		}
	})
}

// steadyCalls is -callers in each -ttl, until the last expiry is well past.
func steadyCalls(o options) int { return o.callers*expiries + o.callers/2 }

// measure records what the database does during load.
func (t *trial) measure(ctx context.Context, load func()) {
	before, err := t.shop.executions(ctx, t.meter)
	if err != nil {
		t.fail(err)
	}
	t.meter.takePeak()

	stop := watch(t.progress, t.name, &t.answered, len(t.latencies))
	load()
	stop()

	after, err := t.shop.executions(ctx, t.meter)
	if err != nil {
		t.fail(err)
	}
	t.executions, t.peakConns = after-before, t.meter.takePeak()
	slices.Sort(t.latencies)
	slices.Sort(t.lookups)
}

func (t *trial) call(ctx context.Context, i int, start time.Time) {
	t.check(ctx, i%t.tenants)
	t.latencies[i] = time.Since(start)
	t.answered.Add(1)
}

// check reads a tenant's report, and ends the trial unless it is right.
func (t *trial) check(ctx context.Context, tenant int) {
	if got, err := t.read(ctx, tenant); err != nil {
		t.fail(err)
	} else if want := t.shop.want[tenant]; got != want {
		t.fail(fmt.Errorf("wrong rows for tenant %d: got %v, want %v", tenant, got, want))
	}
}
