package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

var modeObserve = sqlcollapse.Config{Mode: sqlcollapse.ModeObserve}

// answerBySession makes the rows depend on nothing but a tenant that reaches the connection behind the context's back.
func (r *rig) answerBySession() (setTenant func(string)) {
	var tenant atomic.Value
	r.fake.OnReset = func(_ context.Context, c *fakedb.Conn) error {
		c.Session = tenant.Load()
		return nil
	}
	r.fake.OnConnect = r.fake.OnReset
	r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		if call.Exec {
			return nil, nil
		}
		session, _ := call.Conn.Session.(string)
		return fakedb.Row(int64(0), int64(0), "", "", session, ""), r.gate.Wait(ctx)
	}
	return func(name string) { tenant.Store(name) }
}

type findings struct{ shareable, diverged, inconclusive int64 }

// wantFindings checks both Stats and the events, which must name slowRead.
func wantFindings(t *testing.T, r *rig, events *eventLog, want findings) {
	t.Helper()
	s := r.connector.Stats()
	wantEqual(t, "Stats", findings{s.Shareable, s.Diverged, s.Inconclusive}, want)
	var got findings
	one := map[bool]int64{true: 1}
	for _, e := range events.take() {
		if e.Statement == slowRead {
			got.shareable += one[e.Shareable]
			got.diverged += one[e.Diverged]
			got.inconclusive += one[e.Inconclusive]
		}
	}
	wantEqual(t, "events", got, want)
}

func TestObserveSharesNothingAndCountsWhatCouldBe(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r, events := s.openLogged(t, modeObserve)
		r.answerBySession()
		kept := sqlcollapse.Allow(unmarked, sqlcollapse.MaxAge(time.Hour))
		r.finish(
			r.askMany(unmarked, 5, slowRead, 1), r.askMany(kept, 5, slowRead, 1),
			r.askMany(unmarked, 1, slowRead, 2),
			r.askMany(sqlcollapse.WithScope(unmarked, "acme"), 1, slowRead, 1),
			r.askMany(sqlcollapse.Bypass(unmarked), 2, slowRead, 1),
			r.askMany(unmarked, 2, slowRead+" FOR UPDATE", 1),
		)
		r.good(r.ask(kept, slowRead, 1))

		wantEqual(t, "queries", r.fake.Counts().Queries, 17)
		wantFindings(t, r, events, findings{shareable: 9})
		stats := r.connector.Stats()
		wantEqual(t, "flights and their calls", stats.Executions+stats.Shared+stats.Cached, 0)
		wantEqual(t, "reasons", fmt.Sprint(stats.BypassedBy), "map[bypass:2 observe:13 unsafe:2]")
		wantEqual(t, "warnings", len(r.log.all()), 0)
	})
}

func TestTwinsThatDifferOnceAreInconclusive(t *testing.T) {
	eachSetup(t, resetFlavors, func(t *testing.T, s setup) {
		r, events := s.openLogged(t, modeObserve)
		setTenant := r.answerBySession()
		setTenant("acme")
		first := r.askMany(unmarked, 1, slowRead)
		setTenant("globex")
		r.finish(first, r.askMany(unmarked, 1, slowRead))
		wantFindings(t, r, events, findings{shareable: 1, inconclusive: 1})
	})
}

func TestWhichTwinsDiffer(t *testing.T) {
	type twin struct {
		rows []any
		stop int // rows read before closing; zero means all
		err  error
	}
	for name, tc := range map[string]struct {
		a, b   twin
		differ int64
	}{
		"the same":               {twin{rows: []any{"a", "b"}}, twin{rows: []any{"a", "b"}}, 0},
		"another order":          {twin{rows: []any{"a", "b"}}, twin{rows: []any{"b", "a"}}, 0},
		"another last row":       {twin{rows: []any{"a", "b"}}, twin{rows: []any{"a", "c"}}, 1},
		"no rows for one":        {twin{rows: []any{"a"}}, twin{}, 1},
		"no rows, and QueryRow":  {twin{rows: []any{"a"}, stop: 1}, twin{}, 1},
		"NULL and empty":         {twin{rows: []any{nil}}, twin{rows: []any{""}}, 1},
		"one stops early":        {twin{rows: []any{"a", "b"}, stop: 1}, twin{rows: []any{"a", "b"}}, 0},
		"one fails":              {twin{rows: []any{"a"}, err: errDriver}, twin{rows: []any{"b"}}, 0},
		"values with no content": {twin{rows: []any{new(int)}}, twin{rows: []any{new(int)}}, 0},
	} {
		for _, order := range [][2]twin{{tc.a, tc.b}, {tc.b, tc.a}} {
			inBubble(t, name, func(t *testing.T) {
				r, events := setup{}.openLogged(t, modeObserve)
				var open [2]*sql.Rows
				for i, call := range order {
					set := fakedb.Set{Columns: []string{"name"}, Err: call.err}
					for _, value := range call.rows {
						set.Rows = append(set.Rows, []driver.Value{value})
					}
					r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) {
						return &fakedb.Result{Sets: []fakedb.Set{set}}, nil
					}
					var err error
					open[i], err = r.Query(slowRead)
					noError(t, err)
				}
				for i, rows := range open {
					for n := 1; rows.Next(); n++ {
						noError(t, rows.Scan(new(any)))
						if n == order[i].stop {
							break
						}
					}
					wantError(t, rows.Err(), order[i].err)
					noError(t, rows.Close())
				}
				wantFindings(t, r, events, findings{shareable: 1, inconclusive: tc.differ})
			})
		}
	}
}

func TestCallsThatDoNotOverlapAreNotInconclusive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, events := setup{}.openLogged(t, modeObserve)
		r.gate.Open()
		r.good(r.ask(unmarked, slowRead))
		r.good(r.ask(unmarked, slowRead))
		wantFindings(t, r, events, findings{})

		unread, err := r.Query(slowRead) // overlaps both of the next two, which do not overlap each other
		noError(t, err)
		r.good(r.ask(unmarked, slowRead))
		r.good(r.ask(unmarked, slowRead))
		noError(t, unread.Close())
		wantFindings(t, r, events, findings{shareable: 2})
	})
}

func TestCallThatEndedBadlyIsNobodysTwin(t *testing.T) {
	eachSetup(t, contextFlavors, func(t *testing.T, s setup) {
		r, events := s.openLogged(t, modeObserve)
		ctx, cancel := context.WithTimeout(unmarked, time.Second)
		defer cancel()
		wantError(t, r.ask(ctx, slowRead).err, context.DeadlineExceeded)
		r.gate.Open()

		ctx, cancel = context.WithCancel(unmarked)
		noError(t, errOf(r.QueryContext(ctx, slowRead)))
		cancel() // database/sql closes the rows
		synctest.Wait()
		r.good(r.ask(unmarked, slowRead))

		got := events.take()
		if len(got) != 3 || got[0].Err == nil {
			t.Errorf("got %+v, want an event for each call, the first with its error", got)
		}
		wantEqual(t, "Stats.Shareable", r.connector.Stats().Shareable, 0)
	})
}

func TestObservedTimeLeavesOutTheWaitForAConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, events := setup{pool: sqlcollapse.Pool{MaxOpen: 1}}.openLogged(t, modeObserve)
		r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) {
			time.Sleep(time.Second)
			return fakedb.Row("kettle"), nil
		}
		launch(2, func(int) error { return r.QueryRow(slowRead).Scan(new(string)) })()

		first := sqlcollapse.Event{
			Outcome: sqlcollapse.OutcomeBypassed, Reason: sqlcollapse.ReasonObserve, Statement: slowRead, Tables: "slow",
			Duration: time.Second, Execution: time.Second, Waiters: 1,
		}
		second := first
		second.SincePrevious = time.Second
		second.Duration, second.Waiters, second.Shareable = 2*time.Second, 2, true
		second.Repeated, second.Unchanged = [4]bool{false, true, true, true}, [4]bool{false, true, true, true}
		events.want(t, first, second)
	})
}

func TestObserveCountsHitsAsCachesWouldHaveThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, events := setup{}.openLogged(t, modeObserve)
		version := 0
		r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return fakedb.Row(int64(version)), nil }
		// A read every 0.6 s for two minutes, of rows that change at every eighth.
		for i := range 200 {
			version = i / 8
			noError(t, r.QueryRow(fastRead).Scan(new(int)))
			time.Sleep(600 * time.Millisecond)
		}
		var repeated, unchanged [4]int
		one := map[bool]int{true: 1}
		for _, e := range events.take() {
			for i := range repeated {
				repeated[i] += one[e.Repeated[i]]
				unchanged[i] += one[e.Unchanged[i]]
			}
		}
		wantEqual(t, "repeated", repeated, [4]int{0, 100, 188, 198})
		wantEqual(t, "unchanged", unchanged, [4]int{0, 100, 175, 175})
	})
}

func TestQuickestLeavesOutWaitsAndTheCallersOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, events := setup{}.openLogged(t, sqlcollapse.Config{Mode: sqlcollapse.ModeObserve, Dialect: sqlcollapse.DialectPostgres})
		for _, took := range []int{9, 9, 9, 9, 9, 9, 64, 1, 9} {
			r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) {
				time.Sleep(time.Duration(took*64) * time.Millisecond)
				return fakedb.Row("kettle"), nil
			}
			rows, err := r.Query("-- name: GetName :one\n" + fastRead)
			noError(t, err)
			time.Sleep(time.Hour)
			noError(t, rows.Close())
		}
		got := events.take()
		wantEqual(t, "quickest", fmt.Sprint(got[6].Quickest, got[7].Quickest, got[8].Quickest), "0s 64ms 65ms")
		wantEqual(t, "name", got[0].Name, "GetName")
	})
}

func TestReadsInTransactionsAreShareableOnlyWithShareInTx(t *testing.T) {
	for shareInTx, want := range map[bool]string{false: "0 ShareInTx is not set", true: "1 "} {
		inBubble(t, fmt.Sprint(shareInTx), func(t *testing.T) {
			r, events := setup{}.openLogged(t, sqlcollapse.Config{
				Mode: sqlcollapse.ModeObserve, Dialect: sqlcollapse.DialectPostgres, ShareInTx: shareInTx,
			})
			r.answerBySession()
			r.finish(launch(2, func(int) reply {
				tx, err := r.Begin()
				if err != nil {
					return reply{err: err}
				}
				defer func() { wantError(t, tx.Commit(), nil) }()
				return replyOf(tx.QueryRow(slowRead))
			}))
			last := events.take()[1]
			wantEqual(t, "Stats.Shareable and Detail", fmt.Sprint(r.connector.Stats().Shareable, " ", last.Detail), want)
			wantEqual(t, "InTx", last.InTx, true)
		})
	}
}
