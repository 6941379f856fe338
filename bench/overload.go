package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// The workloads in which more transactions arrive than the pool can serve before their deadlines. Time spent on a
// transaction that then misses its deadline is lost, so these show whether one that has begun gets to finish.

const (
	overloadConns = 2

	slowTenantQuery = "SELECT id, version, name FROM tenant_products, pg_sleep($2) WHERE id = $1"
	placeOrder      = "INSERT INTO orders SELECT $1, current_setting('app.tenant') FROM pg_sleep($2)"
)

var (
	committed = metric{"committed", tally}
	late      = metric{"late", number}
)

// An overload describes the transactions and how they arrive. Each sets its tenant, reads, and then writes.
type overload struct {
	name, title  string
	transactions int
	interval     time.Duration // between two arrivals
	deadline     time.Duration
	tenants      int
	reads        []overloadRead
	writeTime    time.Duration
}

type overloadRead struct {
	takes     time.Duration // zero for a point read
	sameInAll bool
}

var (
	overloadBurst = overload{
		name: "burst", title: "100 transactions at once, of three 25 ms reads and a write",
		transactions: 100, deadline: 2 * time.Second, tenants: pgxTenants,
		reads: []overloadRead{{takes: 25 * time.Millisecond}, {takes: 25 * time.Millisecond}, {takes: 25 * time.Millisecond}},
	}
	overloadSteady = overload{
		name: "steady", title: "120 transactions at 1.3 times capacity, of a 50 ms read and a write",
		transactions: 120, deadline: 500 * time.Millisecond, tenants: pgxTenants,
		interval: 50 * time.Millisecond / overloadConns * 10 / 13,
		reads:    []overloadRead{{takes: 50 * time.Millisecond}},
	}
	overloadQuick = overload{
		name: "quick-reads", title: "200 transactions at once, of three point reads and a 25 ms write",
		transactions: 200, deadline: time.Second, tenants: pgxTenants,
		reads: []overloadRead{{}, {}, {}}, writeTime: 25 * time.Millisecond,
	}
	overloadShared = overload{
		name: "shared-read", title: "as the burst, but the second read is the same in all",
		transactions: 100, deadline: 2 * time.Second, tenants: 1,
		reads: []overloadRead{
			{takes: 25 * time.Millisecond}, {takes: 25 * time.Millisecond, sameInAll: true}, {takes: 25 * time.Millisecond},
		},
	}
)

func (o overload) workload(s size) workload {
	inTx := sqlcollapse.Config{ShareInTx: true}
	wrapped := contender{name: ours.name, open: openWith(inTx)}
	plainPool := contender{name: "pgxpool", native: &native{loopback, func(pool *pgxpool.Pool) (front, func(), error) {
		return front{transact: transactOnPgx(pool)}, func() {}, nil
	}}}
	wrappedPool := contender{name: "sqlcollapse-pgx", native: &native{loopback, func(inner *pgxpool.Pool) (front, func(), error) {
		pool, err := pgxcollapse.New(inner, inTx)
		return front{transact: transactOnPgx(pool)}, pool.Close, err
	}}}
	title := fmt.Sprintf("%s; pool of %d, deadline %v", o.title, overloadConns, o.deadline)
	o.transactions = s.count(o.transactions)
	o.deadline *= time.Duration(s.divisor) // so that -quick commits something on any machine
	return workload{
		name:       "overload-" + o.name,
		title:      title,
		rounds:     3,
		contenders: []contender{plainPool, wrappedPool, bare, wrapped},
		metrics:    []metric{committed, late},
		base:       plainPool.name,
		targets: []target{
			compared(wrappedPool, plainPool, committed, atLeast, 0.9),
			compared(wrapped, bare, committed, atLeast, 0.9),
		},
		conns: overloadConns,
		prepare: func(c *client) turn {
			return func() (sample, error) { return o.turn(s, c) }
		},
	}
}

// lastOrder numbers the orders of all turns, since a commit that was given up may still arrive in the next.
var lastOrder atomic.Int64

// An attempt is one transaction, and how it went.
type attempt struct {
	order   int64
	tenant  int
	written bool // so it went on to commit, which may succeed even if it reports an error
	late    bool
	err     error
}

func (o overload) turn(s size, c *client) (sample, error) {
	attempts := make([]attempt, o.transactions)
	var running sync.WaitGroup
	start := time.Now()
	for i := range attempts {
		time.Sleep(time.Until(start.Add(time.Duration(i) * s.time(o.interval))))
		running.Go(func() { attempts[i] = o.attempt(s, c, i) })
	}
	running.Wait()

	measured := sample{committed: 0, late: 0}
	for _, a := range attempts {
		switch {
		case a.late:
			measured[late]++
		case a.err != nil:
			return nil, a.err
		default:
			measured[committed]++
		}
	}
	return measured, checkOrders(c.admin, attempts)
}

func (o overload) attempt(s size, c *client, i int) attempt {
	a := attempt{order: lastOrder.Add(1), tenant: i % o.tenants}
	deadline := time.Now().Add(o.deadline)
	ctx, cancel := context.WithDeadline(sqlcollapse.Allow(context.Background()), deadline)
	defer cancel()

	var wrongRow error
	a.err = c.transact(ctx, func(tx statements) error {
		if err := tx.exec(ctx, pgxSetTenant, pgxTenantNames[a.tenant]); err != nil {
			return err
		}
		for n, read := range o.reads {
			// A tenant owns every pgxTenants-th product.
			id := int64(a.tenant)
			if !read.sameInAll {
				id += int64(pgxTenants * (1 + (i/o.tenants)*len(o.reads) + n))
			}
			query, args := pgxTenantQuery, []any{id}
			if read.takes > 0 {
				query, args = slowTenantQuery, []any{id, s.time(read.takes).Seconds()}
			}
			var p product
			if err := tx.queryRow(ctx, query, args...).Scan(&p.id, &p.version, &p.name); err != nil {
				return err
			}
			wrongRow = cmp.Or(wrongRow, p.check(id))
		}
		err := tx.exec(ctx, placeOrder, a.order, s.time(o.writeTime).Seconds())
		a.written = err == nil
		return err
	})
	// Drivers report a deadline in many ways, so the clock decides.
	a.late = a.err != nil && wrongRow == nil && !time.Now().Before(deadline)
	a.err = cmp.Or(wrongRow, a.err)
	return a
}

// checkOrders compares what the callers were told with what the database holds.
func checkOrders(admin *sql.DB, attempts []attempt) error {
	for _, a := range attempts {
		var rows, ownRows int
		err := admin.QueryRow("SELECT count(*), count(*) FILTER (WHERE tenant = $2) FROM orders WHERE id = $1",
			a.order, pgxTenantNames[a.tenant]).Scan(&rows, &ownRows)
		switch {
		case err != nil:
			return err
		case rows != ownRows || rows > 1:
			return fmt.Errorf("order %d has %d rows, and %d of them are its tenant's", a.order, rows, ownRows)
		case rows == 0 && a.err == nil:
			return fmt.Errorf("order %d is lost, though its commit succeeded", a.order)
		case rows == 1 && !a.written:
			return fmt.Errorf("order %d was committed, though its write failed", a.order)
		}
	}
	return nil
}
