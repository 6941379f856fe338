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
		e.add(&event, false)
	}
	return e.snapshot(overhead{}, usage{})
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
		ages     = sqlcollapse.Event{Outcome: sqlcollapse.OutcomeShared, Execution: math.MaxInt64 / 2}
	)
	for name, tc := range map[string]struct {
		got  statement
		want time.Duration
	}{
		"a kept or remote result saves the usual time": {recorded(executed, cached, remote), 2 * time.Second},
		"a failure is not usual":                       {recorded(executed, failed, cached), time.Second},
		"the starter left":                             {recorded(canceled, shared, cached), 2 * time.Second},
		"StaleIfError tried the database":              {recorded(executed, spared), 0},
		"the sum does not overflow":                    {recorded(ages, ages, cached), math.MaxInt64},
	} {
		if tc.got.Saved != tc.want {
			t.Errorf("%s: got %v, want %v", name, tc.got.Saved, tc.want)
		}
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
					if rows := tab.report(nil).Statements; len(rows) > maxStatements {
						t.Errorf("the table has %d statements", len(rows))
					}
				}
			}
		})
	}
	wg.Wait()

	r := tab.report(nil)
	rows, dropped := r.Statements, r.Dropped
	n := len(rows)
	wantPrinted(t, []any{rows[0].Statement, rows[0].Calls, rows[n-1].Statement}, "[costly 4001 diverged]")
	wantPrinted(t, int64(n)+dropped, fmt.Sprint(writers*each+2))
	for i := range rows {
		r.Total.add(&rows[i])
	}
	wantPrinted(t, []int64{r.Total.Reads, r.Total.Shared}, fmt.Sprint([]int{2*writers*each + 2, writers*each + 1}))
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
