package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestHundredCallersCostOneExecutionPerKey(t *testing.T) {
	for _, keys := range []int{1, 2} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) {
			eachSetup(t, allFlavors, func(t *testing.T, s setup) {
				r := s.open(t, sqlcollapse.Config{})
				wait := launch(100, func(i int) reply { return r.ask(allowed, slowRead, i%keys) })
				st := r.connector.Stats()
				wantEqual(t, "flights, waiters and leases", [3]int{st.InFlight, st.Waiters, st.Pool.InUse}, [3]int{keys, 100, keys})

				for i, p := range r.finish(wait) {
					wantEqual(t, "arguments", p.args, fmt.Sprint([]int{i % keys}))
				}
				n, st := r.fake.Counts(), r.connector.Stats()
				wantEqual(t, "queries and dials", [2]int{n.Queries, n.Dials}, [2]int{keys, keys})
				wantEqual(t, "Executions", st.Executions, int64(keys))
				wantEqual(t, "Shared", st.Shared, int64(100-keys))
			})
		})
	}
}

func TestNothingOutlivesItsWaiters(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		for run := 1; run <= 3; run++ {
			wantEqual(t, "execution", r.good(r.ask(allowed, fastRead)).run, run)
		}
		wantEqual(t, "dials", r.fake.Counts().Dials, 1)
	})
}

func TestStampedeLeavesConnectionsForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 2}}.open(t, sqlcollapse.Config{})
		wait := r.askMany(allowed, 100, slowRead)
		r.good(r.ask(unmarked, fastRead))
		wantEqual(t, "waits for a connection", r.connector.Stats().Pool.WaitCount, 0)
		wantEqual(t, "executions", runsOf(r.finish(wait)), 1)
	})
}

func TestNoCallerReadsPastItsOwnWrite(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		before := r.askMany(allowed, 3, slowRead)
		noError(t, errOf(r.Exec("UPDATE t SET n = ?", 1)))
		write := int(r.runs.Load())
		after := r.askMany(allowed, 3, slowRead)

		replies := r.finish(after)
		wantEqual(t, "executions after the write", runsOf(replies), 1)
		if replies[0].run < write {
			t.Error("a flight sent before a write answered a call made after it")
		}
		r.finish(before)
	})
}

func TestStarterLeavesAndFlightGoesOn(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		cancelable, cancel := context.WithCancel(allowed)
		hurried, stop := context.WithTimeout(allowed, time.Second)
		defer stop()
		starter, second := r.askMany(cancelable, 1, slowRead), r.askMany(hurried, 1, slowRead)
		others := r.askMany(allowed, 5, slowRead)

		cancel()
		wantError(t, starter()[0].err, context.Canceled)
		wantError(t, second()[0].err, context.DeadlineExceeded)
		wantEqual(t, "Waiters", r.connector.Stats().Waiters, 5)
		r.finish(others)
		wantEqual(t, "queries", r.fake.Counts().Queries, 1)
	})
}

func TestLastWaiterLeavesAndFlightEnds(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		ctx, cancel := context.WithCancel(allowed)
		wait := r.askMany(ctx, 3, slowRead)
		cancel()
		for _, p := range wait() {
			wantError(t, p.err, context.Canceled)
		}
		synctest.Wait()
		st := r.connector.Stats()
		wantEqual(t, "InFlight", st.InFlight, 0)
		if s.flavor != fakedb.Old { // which cannot be cancelled
			wantEqual(t, "leases", st.Pool.InUse, 0)
		}
		for _, p := range r.finish(r.askMany(allowed, 3, slowRead)) {
			wantEqual(t, "execution", p.run, 2)
		}
	})
}

func TestFlightBorrowsValuesOfAWaiterThatIsStillThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type callerKey struct{}
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 1}}.open(t, sqlcollapse.Config{})
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			if _, ok := ctx.Deadline(); ok {
				t.Error("the flight has a waiter's deadline")
			}
			call.Conn.Session = ctx.Value(callerKey{})
			return r.echo(ctx, call)
		}
		blocker := r.askMany(unmarked, 1, slowRead)
		first, leave := context.WithCancel(context.WithValue(allowed, callerKey{}, "first"))
		second, stop := context.WithTimeout(context.WithValue(allowed, callerKey{}, "second"), time.Hour)
		defer stop()
		starter, stayer := r.askMany(first, 1, fastRead), r.askMany(second, 1, fastRead)
		leave()
		starter()
		wantEqual(t, "values", r.finish(stayer, blocker)[0].session, "second")
	})
}

func TestWaitersCannotSpoilEachOthersRows(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.Handle = func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
			return fakedb.Table([]string{"name"}, []driver.Value{[]byte("ada")}), r.gate.Wait(ctx)
		}
		wait := launch(3, func(int) *sql.Rows {
			rows, _ := r.QueryContext(allowed, slowRead)
			return rows
		})
		r.gate.Open()
		for _, rows := range wait() {
			var name sql.RawBytes
			rows.Next()
			noError(t, rows.Scan(&name))
			columns, err := rows.Columns()
			noError(t, err)
			wantEqual(t, "column and value", columns[0]+"="+string(name), "name=ada")
			columns[0], name[0] = "spoilt", '!'
			noError(t, rows.Close())
		}
		wantEqual(t, "queries", r.fake.Counts().Queries, 1)
	})
}
