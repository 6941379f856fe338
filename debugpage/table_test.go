package debugpage

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

func recorded(events ...sqlcollapse.Event) statement {
	var e entry
	for _, event := range events {
		e.add(&event)
	}
	return e.snapshot(overhead{})
}

func TestTimeSaved(t *testing.T) {
	var (
		executed = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeExecuted, Execution: time.Second}
		failed   = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeExecuted, Execution: time.Hour, Err: sqlcollapse.ErrTimeout}
		shared   = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeShared, Execution: time.Second}
		remote   = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeShared, Remote: true}
		cached   = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeCached}
		spared   = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeStale, Err: sqlcollapse.ErrTimeout}
		canceled = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeCanceled, Duration: time.Hour}
		ages     = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeShared, Execution: math.MaxInt64 - 1}
	)
	for name, tc := range map[string]struct {
		got  statement
		want time.Duration
	}{
		"a kept or remote result saves the usual time": {recorded(executed, cached, remote), 2 * time.Second},
		"a failure is not usual":                       {recorded(executed, failed, cached), time.Second},
		"the starter left":                             {recorded(canceled, shared, cached), 2 * time.Second},
		"StaleIfError tried the database":              {recorded(executed, spared), 0},
		"the sum does not overflow":                    {recorded(ages, ages), math.MaxInt64},
	} {
		if tc.got.Saved != tc.want {
			t.Errorf("%s: got %v, want %v", name, tc.got.Saved, tc.want)
		}
	}
}

func TestRankIsByWorkAndNotByWaiting(t *testing.T) {
	const roundTrip, us = time.Millisecond, time.Microsecond
	var tab table
	run := func(name string, calls int, work func(i int) time.Duration) {
		for i := range calls {
			wait := time.Duration(i%5) * 2 * time.Millisecond // four calls in five wait for a CPU
			tab.record(t.Context(), sqlcollapse.Event{Name: name, Outcome: sqlcollapse.OutcomeExecuted, Execution: roundTrip + work(i) + wait})
		}
	}
	run("point", 10000, func(int) time.Duration { return 20 * us })
	run("list", 2000, func(int) time.Duration { return 300 * us })
	run("report", 100, func(i int) time.Duration { return time.Duration(i%2*100+1) * 1000 * us })
	var got []string
	for _, s := range tab.report().Statements {
		got = append(got, fmt.Sprint(s.Name, " ", s.Time.Round(100*time.Millisecond)))
	}
	wantPrinted(t, got, "[report 4.6s list 600ms point 200ms]") // the work is 5.1 s, 0.6 s and 0.2 s, and the waits are 0.4 s, 8 s and 40 s
}

func TestOverloadedMachineIsNotTakenForWork(t *testing.T) {
	var tab table
	for name, s := range map[string]struct {
		calls      int
		work, wait time.Duration
	}{"point": {10000, 0, 8 * ms}, "list": {1000, 0, 6 * ms}, "report": {100, 40 * ms, 7 * ms}} {
		for i := range s.calls {
			took := 200*time.Microsecond + s.work + time.Duration(min(i, 1))*s.wait // only the first call does not wait
			tab.record(t.Context(), sqlcollapse.Event{Name: name, Outcome: sqlcollapse.OutcomeExecuted, Execution: took})
		}
	}
	r := tab.report()
	wantPrinted(t, []any{r.Rough, r.Statements[0].Name, r.Statements[0].Time, r.Statements[1].Time}, "[true report 4s 150ms]")
}

func TestWhichMarkIsAdvised(t *testing.T) {
	for _, tc := range []struct {
		unchanged [len(ages)]int64
		inTx      int64
		sql, want string
	}{
		{[...]int64{95, 99, 99, 99}, 0, "", "/* sqlcollapse */"},
		{[...]int64{95, 99, 99, 99}, 1, "", "/* sqlcollapse relaxed */"},
		{[...]int64{0, 20, 46, 50}, 0, "", "/* sqlcollapse max-age=10s */"},
		{[...]int64{0, 0, 0, 4}, 0, "", ""},
		{[...]int64{0, 0, 0, 4}, 1, "", "/* sqlcollapse */"},
		{[...]int64{0, 0, 0, 5}, 0, "SELECT a FROM t WHERE t.id = $2 LIMIT ?", "/* sqlcollapse max-age=1m tag=t:$2 */"},
		{[...]int64{0, 0, 0, 5}, 0, "SELECT a FROM u UNION SELECT a FROM t WHERE id = $1", "/* sqlcollapse max-age=1m */"},
		{[...]int64{0, 0, 0, 5}, 0, "SELECT a FROM t JOIN u USING (b) WHERE id = $1", "/* sqlcollapse max-age=1m */"},
	} {
		s := statement{Statement: tc.sql, Observed: 100, InTx: tc.inTx}
		for i, age := range ages {
			s.Repeats[i] = repeats{MaxAge: age, Unchanged: tc.unchanged[i]}
		}
		diverged := s
		diverged.Diverged = 1
		s.advise()
		diverged.advise()
		wantPrinted(t, s.Mark+diverged.Mark, tc.want)
	}
}

func TestFullTableKeepsWhatMatters(t *testing.T) {
	const writers, each = 4, 1000
	var tab table
	for _, e := range []sqlcollapse.Event{
		{Statement: "diverged", Diverged: true},
		{Statement: "costly", Outcome: sqlcollapse.OutcomeShared, Execution: time.Hour},
	} {
		tab.record(t.Context(), e)
	}
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				tab.record(t.Context(), sqlcollapse.Event{Statement: "costly"})
				tab.record(t.Context(), sqlcollapse.Event{Statement: fmt.Sprint(w, i), Outcome: sqlcollapse.OutcomeShared, Execution: time.Second})
				if i%100 == 0 {
					if rows := tab.report().Statements; len(rows) > maxStatements {
						t.Errorf("the table has %d statements", len(rows))
					}
				}
			}
		})
	}
	wg.Wait()

	r := tab.report()
	rows, dropped := r.Statements, r.Dropped
	n := len(rows)
	wantPrinted(t, []any{rows[0].Statement, rows[0].Calls, rows[n-1].Statement}, "[costly 4001 diverged]")
	wantPrinted(t, int64(n)+dropped, fmt.Sprint(writers*each+2))
}

func TestKindsOfReasonAndErrorAreBounded(t *testing.T) {
	var events []sqlcollapse.Event
	for i := range 100 {
		events = append(events, sqlcollapse.Event{
			Reason: sqlcollapse.ReasonArgument, Detail: fmt.Sprint("type", i), Err: &serverError{fmt.Sprintf("%05d", i)},
		})
	}
	s := recorded(events...)
	wantPrinted(t, []any{len(s.Reasons), s.Reasons[0], len(s.Errors), s.Errors[0]}, "[9 {argument  92} 9 {other  0 92}]")
}

func TestErrorsAreNamedWithoutTheirText(t *testing.T) {
	for err, want := range map[error]string{
		sqlcollapse.ErrOverloaded:                        "sqlcollapse.ErrOverloaded ",
		sqlcollapse.ErrTimeout:                           "sqlcollapse.ErrTimeout ",
		fmt.Errorf("dial: %w", context.DeadlineExceeded): "context.DeadlineExceeded ",
		context.Canceled:                                 "context.Canceled ",
		errors.New("alice"):                              "*errors.errorString ",
		fmt.Errorf("%w", &serverError{"08006"}):          "*fmt.wrapError 08006",
		&serverError{"alice"}:                            "*debugpage.serverError ",
		&serverError{"4111111111111111"}:                 "*debugpage.serverError ",
	} {
		wantPrinted(t, recorded(sqlcollapse.Event{Err: err}).Errors, "[{"+want+" 0 1}]")
	}
}

// MySQLError has the name and the fields of go-sql-driver's.
type MySQLError struct {
	Number   uint16
	SQLState [5]byte
}

func (*MySQLError) Error() string { return "alice" }

func TestMySQLErrorsAreToldApartByNumber(t *testing.T) {
	general := [5]byte([]byte("HY000"))
	s := recorded(sqlcollapse.Event{Err: &MySQLError{1205, general}}, sqlcollapse.Event{Err: &MySQLError{3024, general}})
	wantPrinted(t, s.Errors, "[{*debugpage.MySQLError HY000 1205 1} {*debugpage.MySQLError HY000 3024 1}]")
}

func TestRecordingAKnownStatementDoesNotAllocate(t *testing.T) {
	var tab table
	ctx, event := t.Context(), sqlcollapse.Event{Statement: "SELECT ?", Reason: sqlcollapse.ReasonObserve}
	wantPrinted(t, testing.AllocsPerRun(100, func() { tab.record(ctx, event) }), "0")
}
