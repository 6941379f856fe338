package adaptertest

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// steadyLoad has 8 callers ask different things for 20 seconds, and returns the counts at the end and after
// ten quiet minutes, and the greatest age at which a connection was used.
func steadyLoad(t *testing.T, ctx context.Context, db *sql.DB, fake *fakedb.DB) (busy, quiet fakedb.Counts, oldest time.Duration) {
	var mu sync.Mutex
	fake.OnConnect = func(_ context.Context, c *fakedb.Conn) error {
		c.Session = time.Now()
		return nil
	}
	fake.Handle = func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		mu.Lock()
		oldest = max(oldest, time.Since(call.Conn.Session.(time.Time)))
		mu.Unlock()
		time.Sleep(100 * time.Millisecond)
		return fakedb.Row(1), nil
	}
	end := time.Now().Add(20 * time.Second)
	for _, err := range launch(8, func(i int) (err error) {
		for time.Sleep(time.Duration(i) * time.Millisecond); err == nil && time.Now().Before(end); {
			err = db.QueryRowContext(ctx, fastRead, i).Scan(new(int))
		}
		return err
	})() {
		noError(t, err)
	}
	busy = fake.Counts()
	time.Sleep(10 * time.Minute)
	return busy, fake.Counts(), oldest
}

func TestSettingsOfTheHandleCarryOver(t *testing.T) {
	for name, set := range map[string]func(*sql.DB){
		"defaults":           func(*sql.DB) {},
		"SetMaxOpenConns":    func(db *sql.DB) { db.SetMaxOpenConns(3) },
		"SetMaxIdleConns":    func(db *sql.DB) { db.SetMaxIdleConns(5) },
		"no idle":            func(db *sql.DB) { db.SetMaxIdleConns(0) },
		"SetConnMaxIdleTime": func(db *sql.DB) { db.SetConnMaxIdleTime(time.Minute) },
		"SetConnMaxLifetime": func(db *sql.DB) { db.SetConnMaxLifetime(3050 * time.Millisecond) },
	} {
		for kind, ctx := range map[string]context.Context{"lone": unmarked, "marked": allowed} {
			inBubble(t, name+"/"+kind, func(t *testing.T) {
				fake := new(fakedb.DB)
				bare := sql.OpenDB(fake.Connector())
				defer bare.Close()
				r := setup{}.open(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres})
				set(bare)
				set(r.DB)
				want, wantQuiet, wantOldest := steadyLoad(t, ctx, bare, fake)
				got, gotQuiet, gotOldest := steadyLoad(t, ctx, r.DB, r.fake)

				wantEqual(t, "queries", got.Queries, want.Queries)
				wantEqual(t, "peak connections", got.PeakOpen, want.PeakOpen)
				wantEqual(t, "connections when quiet", gotQuiet.Open, wantQuiet.Open)
				if got.Dials > want.Dials*11/10 || gotOldest > 2*wantOldest {
					t.Errorf("got %d dials and an age of %v, bare %d and %v", got.Dials, gotOldest, want.Dials, wantOldest)
				}
			})
		}
	}
}

func TestSetMaxOpenConnsCapsTheWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{})
		r.SetMaxOpenConns(4)
		wait := r.askMany(allowed, 20, slowRead)
		wantEqual(t, "Waiters", r.connector.Stats().Waiters, 4)
		r.finish(wait)
	})
}

func TestBurstsDoNotDial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 4}}.open(t, sqlcollapse.Config{})
		for range 5 {
			r.gate = fakedb.NewGate()
			r.finish(r.askMany(allowed, 20, slowRead))
			time.Sleep(100 * time.Millisecond)
		}
		wantEqual(t, "dials", r.fake.Counts().Dials, 1)
	})
}

// SQLite's :memory: database, and SET through db.Exec, rely on this.
func TestPoolOfOneKeepsItsConnection(t *testing.T) {
	for maxOpen := range 2 {
		inBubble(t, fmt.Sprint("MaxOpen=", maxOpen), func(t *testing.T) {
			r := setup{pool: sqlcollapse.Pool{MaxOpen: maxOpen}}.open(t, sqlcollapse.Config{})
			r.SetMaxOpenConns(1 - maxOpen)
			for range 3 {
				r.gate = fakedb.NewGate()
				r.finish(r.askMany(allowed, 10, slowRead), r.askMany(unmarked, 3, fastRead))
				time.Sleep(time.Hour)
			}
			wantEqual(t, "dials", r.fake.Counts().Dials, 1)
		})
	}
}

// A shared in-memory SQLite database vanishes with its last connection.
func TestLastConnectionStaysUntilItIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectSQLite})
		if _, err := r.Exec("CREATE TABLE t (n int)"); err != nil {
			t.Fatal(err)
		}
		r.fake.OnClose = func(*fakedb.Conn) error {
			wantEqual(t, "another connection is open", r.fake.Counts().Open > 0, true)
			return nil
		}
		for range 10 {
			r.gate = fakedb.NewGate()
			r.finish(r.askMany(allowed, 10, slowRead))
			wantEqual(t, "some connection is open", r.fake.Counts().Open > 0, true)
		}
		r.fake.OnClose = nil
	})
}

func TestMaxOpenGrantsInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 1}}.open(t, sqlcollapse.Config{})
		holder := r.askMany(unmarked, 1, slowRead)
		hurried, stop := context.WithTimeout(unmarked, time.Second)
		defer stop()
		leaver := r.askMany(hurried, 1, fastRead)
		queue := launch(10, func(i int) reply { return r.ask([]context.Context{allowed, unmarked}[i%2], fastRead, i) })
		wantError(t, leaver()[0].err, context.DeadlineExceeded)

		for i, p := range r.finish(holder, queue) {
			wantEqual(t, "place", p.run, i+1)
		}
		wantEqual(t, "Stats().Pool", r.connector.Stats().Pool, sql.DBStats{
			MaxOpenConnections: 1, OpenConnections: 1, Idle: 1, WaitCount: 11, WaitDuration: 11 * time.Second,
		})
	})
}

func TestPoolLimitsCloseConnections(t *testing.T) {
	type pool = sqlcollapse.Pool
	for name, c := range map[string]struct {
		pool          pool
		soon, at, end int // open connections after 59, 61 and 100 seconds
		closed        sql.DBStats
	}{
		"no limit":    {pool{MaxOpen: 4}, 4, 4, 4, sql.DBStats{}},
		"MaxIdle":     {pool{MaxOpen: 4, MaxIdle: 1}, 1, 1, 1, sql.DBStats{MaxIdleClosed: 3}},
		"MaxIdleTime": {pool{MaxOpen: 4, MaxIdleTime: time.Minute}, 4, 1, 0, sql.DBStats{MaxIdleTimeClosed: 4}},
		"MaxLifetime": {pool{MaxOpen: 4, MaxLifetime: time.Minute}, 4, 0, 0, sql.DBStats{MaxLifetimeClosed: 4}},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := setup{pool: c.pool}.open(t, sqlcollapse.Config{})
			r.finish(r.askMany(unmarked, 4, slowRead))
			after := func(seconds int) int {
				time.Sleep(time.Duration(seconds) * time.Second)
				return r.fake.Counts().Open
			}
			after(30)
			r.good(r.ask(allowed, fastRead)) // renews one connection's idle time, but not its life
			wantEqual(t, "open connections", [3]int{after(29), after(2), after(39)}, [3]int{c.soon, c.at, c.end})

			c.closed.MaxOpenConnections, c.closed.OpenConnections, c.closed.Idle = 4, c.end, c.end
			wantEqual(t, "Stats().Pool", r.connector.Stats().Pool, c.closed)
		})
	}
}

func TestMaxLifetimeWaitsForTheLeaseToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 1, MaxLifetime: time.Minute}}.open(t, sqlcollapse.Config{})
		holder, next := r.askMany(unmarked, 1, slowRead), r.askMany(unmarked, 1, fastRead)
		time.Sleep(time.Hour)
		wantEqual(t, "next connection", r.finish(holder, next)[1].conn, 2)
		wantEqual(t, "peak connections", r.fake.Counts().PeakOpen, 1)
	})
}
