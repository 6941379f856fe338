package debugpage

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

const us = time.Microsecond

func TestTimeIsKnownOnlyWellAboveTheWaiting(t *testing.T) {
	// The work is 5.1 s, 0.6 s and 0.2 s.
	for wait, want := range map[time.Duration]string{
		0:       "[report 5.1s list unknown point unknown]",
		2 * ms:  "[report 5.1s point unknown list unknown]",
		15 * ms: "[report unknown point unknown list unknown]",
	} {
		var tab table
		run := func(name string, calls int, work func(i int) time.Duration) {
			for i := range calls {
				took := 200*us + work(i) + time.Duration(i%5)*wait // four calls in five wait for a CPU
				if name == "point" {
					took += wait / 5 // by chance
				}
				tab.record(t.Context(), sqlcollapse.Event{Name: name, Outcome: sqlcollapse.OutcomeExecuted, Execution: took})
			}
		}
		run("point", 10000, func(int) time.Duration { return 20 * us })
		run("list", 2000, func(int) time.Duration { return 300 * us })
		run("report", 100, func(i int) time.Duration { return time.Duration(i%2*100+1) * ms })
		var got []string
		for _, s := range tab.report(nil).Statements {
			shown := fmt.Sprint(s.Time.Round(100 * ms))
			if s.Rough {
				shown = "unknown"
			}
			got = append(got, s.Name, shown)
		}
		wantPrinted(t, got, want)
	}
}

func TestColdExecutionsPriceNoSaving(t *testing.T) {
	var e entry
	for i := range 10000 {
		event := sqlcollapse.Event{Outcome: sqlcollapse.OutcomeCached}
		if i < 22 {
			event = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeExecuted, Execution: ms}
		}
		e.add(&event, false)
	}
	cold := e.snapshot(overhead{}, usage{calls: 22, total: 22 * 700 * us, least: 20 * us})
	warm := e.snapshot(overhead{}, usage{calls: 5000, total: 5000 * 21 * us, least: 10 * us})
	wantPrinted(t, cold.Saves(cold.Spared), ">99% of calls")
	wantPrinted(t, warm.Saves(warm.Spared), ">99% of calls, 210 ms")
}

func TestUnknownTimeIsNotShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.connector.SetMode(sqlcollapse.ModeObserve)
		s.bursts(100, 1, 3*ms, flags)
		s.wantText(t, "Database time not known Callers waited 300 ms", "Saves up to 99% of all reads.", "not: of the database time")
		wantPrinted(t, matches(`(\S+ \S+) [\d.]+ m?s\b`, s.text("/")), "[Callers waited Callers waited 99% within 99% within 99% within]")
	})
}

func TestRowAndTotalHaveTheSameTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.answerAs("logical", "read committed", "true")
		s.bursts(10, 1, 60*ms, dashboard, sqlcollapse.MaxAge(time.Minute))
		s.wantText(t, "Database time 45.0 ms Callers waited 60.0 ms", "45.0 ms 100% 10 0 9 1 Saved 90% of calls, 405 ms")
		wantPrinted(t, s.report(t, "").Statements[0].Time, "45ms")
	})
}

func TestDatabaseIsAskedSeldomAndNotWaitedForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.bursts(1, 1, 0, flags)
		asked := 0
		s.fake.OnQuestion = func(ctx context.Context, _ *fakedb.Conn, _ string) (*fakedb.Result, error) {
			asked++
			<-ctx.Done()
			return nil, ctx.Err()
		}
		start := time.Now()
		for range 3 {
			s.wantText(t, "ListFlags")
		}
		wantPrinted(t, []any{asked, time.Since(start)}, "[1 3s]")
	})
}
