package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

type eventLog struct {
	mu     sync.Mutex
	events []sqlcollapse.Event
}

func (l *eventLog) add(_ context.Context, e sqlcollapse.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
}

// take returns the events since it was last called.
func (l *eventLog) take() (events []sqlcollapse.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	events, l.events = l.events, nil
	return events
}

// want takes the events, which must be these in any order.
func (l *eventLog) want(t *testing.T, want ...sqlcollapse.Event) {
	t.Helper()
	lines := func(events []sqlcollapse.Event) string {
		var out []string
		for _, e := range events {
			e.Fingerprint = 0 // a hash
			out = append(out, fmt.Sprintf("%+v\n", e))
		}
		slices.Sort(out)
		return strings.Join(out, "")
	}
	if got, want := lines(l.take()), lines(want); got != want {
		t.Errorf("got the events\n%swant\n%s", got, want)
	}
}

// openLogged is open with the events collected.
func (s setup) openLogged(t *testing.T, cfg sqlcollapse.Config) (*rig, *eventLog) {
	t.Helper()
	events := new(eventLog)
	cfg.OnQuery = events.add
	return s.open(t, cfg), events
}

func TestEventsOfAFlight(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r, events := s.openLogged(t, sqlcollapse.Config{})
		const query = slowRead + " WHERE a = 'x' AND b = $1 -- why"
		starter := r.askMany(allowed, 1, query, 7)
		time.Sleep(time.Second)
		waiter := r.askMany(allowed, 1, query, 7)
		impatient, cancel := context.WithTimeout(allowed, time.Second)
		defer cancel()
		wantError(t, r.ask(impatient, query, 7).err, context.DeadlineExceeded)
		time.Sleep(time.Second)

		stats := r.connector.Stats()
		wantEqual(t, "oldest flight", stats.OldestFlight, 3*time.Second)
		wantEqual(t, "flights, waiters, canceled", fmt.Sprint(stats.InFlight, stats.Waiters, stats.Canceled), "1 2 1")
		r.finish(starter, waiter)
		wantEqual(t, "oldest flight", r.connector.Stats().OldestFlight, 0)

		const shown = slowRead + " WHERE a = ? AND b = $1"
		events.want(t,
			sqlcollapse.Event{Outcome: sqlcollapse.OutcomeExecuted, Statement: shown, Tables: "slow", Duration: 3 * time.Second, Execution: 3 * time.Second, Waiters: 2},
			sqlcollapse.Event{Outcome: sqlcollapse.OutcomeShared, Statement: shown, Tables: "slow", Duration: 2 * time.Second, Execution: 3 * time.Second, Waiters: 2},
			sqlcollapse.Event{Outcome: sqlcollapse.OutcomeCanceled, Statement: shown, Tables: "slow", Duration: time.Second, Err: context.DeadlineExceeded},
		)
	})
}

func TestEventsOfKeptResults(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r, events := s.openLogged(t, sqlcollapse.Config{Timeout: time.Second})
		ctx := sqlcollapse.Allow(unmarked, sqlcollapse.MaxAge(time.Second), sqlcollapse.StaleIfError(time.Hour))
		r.good(r.ask(ctx, fastRead))
		r.good(r.ask(ctx, fastRead))
		time.Sleep(time.Minute)
		r.fake.Handle = func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) { return nil, r.gate.Wait(ctx) }
		r.good(r.ask(ctx, fastRead))

		var got []string
		for _, e := range events.take() {
			got = append(got, fmt.Sprint(e.Outcome, " ", e.Err))
		}
		wantEqual(t, "events", strings.Join(got, ", "), "executed <nil>, cached <nil>, stale "+sqlcollapse.ErrTimeout.Error())
		stats := r.connector.Stats()
		wantEqual(t, "cached, stale, timed out, failed", fmt.Sprint(stats.Cached, stats.Stale, stats.TimedOut, stats.Failed), "2 1 1 0")
	})
}

func TestFailedFlightCountsOnceAndIsInEveryEvent(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r, events := s.openLogged(t, sqlcollapse.Config{})
		r.fake.Handle = func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
			_ = r.gate.Wait(ctx)
			return nil, errDriver
		}
		wait := r.askMany(allowed, 2, slowRead)
		r.gate.Open()
		wait()
		events.want(t,
			sqlcollapse.Event{Outcome: sqlcollapse.OutcomeExecuted, Statement: slowRead, Tables: "slow", Err: errDriver, Waiters: 2},
			sqlcollapse.Event{Outcome: sqlcollapse.OutcomeShared, Statement: slowRead, Tables: "slow", Err: errDriver, Waiters: 2},
		)
		wantEqual(t, "failed flights", r.connector.Stats().Failed, 1)
	})
}

func TestEventSaysWhyACallRanAlone(t *testing.T) {
	for _, tc := range []struct {
		reason        sqlcollapse.Reason
		detail, query string
		cfg           sqlcollapse.Config
		ctx           context.Context
		args          []any
	}{
		{reason: sqlcollapse.ReasonModeOff, ctx: allowed, query: fastRead, cfg: sqlcollapse.Config{Mode: sqlcollapse.ModeOff}},
		{reason: sqlcollapse.ReasonObserve, ctx: unmarked, query: fastRead, cfg: sqlcollapse.Config{Mode: sqlcollapse.ModeObserve}},
		{reason: sqlcollapse.ReasonBypass, ctx: sqlcollapse.Bypass(unmarked), query: fastRead},
		{reason: sqlcollapse.ReasonBypass, ctx: allowed, query: "/* sqlcollapse off */ " + fastRead},
		{reason: sqlcollapse.ReasonWrite, ctx: allowed, query: "DELETE FROM t RETURNING id"},
		{reason: sqlcollapse.ReasonPinned, ctx: allowed, query: fastRead},
		{reason: sqlcollapse.ReasonBadOption, detail: "it has an unknown word, number 2", ctx: unmarked, query: "/* sqlcollapse soon */ " + fastRead},
		{reason: sqlcollapse.ReasonBadOption, detail: "the word maxage has to be spelt max-age", ctx: unmarked, query: "/* sqlcollapse maxage=1m */ " + fastRead},
		{reason: sqlcollapse.ReasonBadOption, detail: "MaxAge", ctx: sqlcollapse.Allow(unmarked, sqlcollapse.MaxAge(-1)), query: fastRead},
		{reason: sqlcollapse.ReasonUnsafe, detail: "random", ctx: allowed, query: "SELECT random()"},
		{reason: sqlcollapse.ReasonUnknownFunc, detail: "price_of", ctx: allowed, query: "SELECT count(*), price_of(id) FROM t"},
		{reason: sqlcollapse.ReasonScope, ctx: allowed, query: fastRead, cfg: sqlcollapse.Config{RequireScope: true}},
		{reason: sqlcollapse.ReasonArgument, detail: "sql.Out", ctx: allowed, query: fastRead, args: []any{sql.Out{Dest: new(int)}}},
	} {
		inBubble(t, string(tc.reason), func(t *testing.T) {
			r, events := setup{}.openLogged(t, tc.cfg)
			r.fake.CheckArg = func(*driver.NamedValue) error { return nil }
			queryRow := r.QueryRowContext
			if tc.reason == sqlcollapse.ReasonPinned {
				tx, err := r.Begin()
				noError(t, err)
				defer func() { noError(t, tx.Rollback()) }()
				queryRow = tx.QueryRowContext
			}
			r.good(replyOf(queryRow(tc.ctx, tc.query, tc.args...)))
			wantAlone(t, r, events.take(), 1, tc.reason, tc.detail)
		})
	}
}

// wantAlone checks that the events and Stats both say that n calls ran alone, all for one reason.
func wantAlone(t *testing.T, r *rig, events []sqlcollapse.Event, n int64, reason sqlcollapse.Reason, detail string) {
	t.Helper()
	var alone int64
	for _, e := range events {
		if e.Outcome == sqlcollapse.OutcomeBypassed {
			alone++
			wantEqual(t, "reason", e.Reason, reason)
			wantEqual(t, "detail", e.Detail, detail)
		}
	}
	wantEqual(t, "events of calls that ran alone", alone, n)
	if s := r.connector.Stats(); s.Bypassed != n || !maps.Equal(s.BypassedBy, map[sqlcollapse.Reason]int64{reason: n}) {
		t.Errorf("Stats has %d calls alone, by %v", s.Bypassed, s.BypassedBy)
	}
}

func TestEventNamesTheLimitThatWasReached(t *testing.T) {
	big := strings.Repeat("x", 1<<20)
	for _, tc := range []struct {
		reason         sqlcollapse.Reason
		cfg            sqlcollapse.Config
		value          driver.Value
		alone, refused int64
	}{
		{sqlcollapse.ReasonOversize, sqlcollapse.Config{MaxResultBytes: 1000}, big, 2, 0},
		{sqlcollapse.ReasonBufferFull, sqlcollapse.Config{MaxBufferedBytes: 1000}, big, 2, 0},
		{sqlcollapse.ReasonUncopyable, sqlcollapse.Config{}, map[int]int{}, 2, 0},
		{sqlcollapse.ReasonMaxWaiters, sqlcollapse.Config{MaxWaiters: 1, MaxOverflow: 1}, "", 1, 1},
		{sqlcollapse.ReasonMaxWait, sqlcollapse.Config{MaxWait: time.Second, MaxOverflow: 1}, "", 1, 1},
	} {
		inBubble(t, string(tc.reason), func(t *testing.T) {
			r, events := setup{}.openLogged(t, tc.cfg)
			r.fake.Handle = func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
				return fakedb.Row(tc.value), r.gate.Wait(ctx)
			}
			wait := launch(3, func(int) error { return r.QueryRowContext(allowed, slowRead).Scan(new(any)) })
			time.Sleep(2 * time.Second)
			r.gate.Open()
			wait()

			got := events.take()
			wantEqual(t, "events", len(got), 3)
			wantAlone(t, r, got, tc.alone, tc.reason, "")
			refused := slices.DeleteFunc(got, func(e sqlcollapse.Event) bool {
				return e.Outcome != sqlcollapse.OutcomeRefused || e.Reason != tc.reason || e.Err != sqlcollapse.ErrOverloaded
			})
			wantEqual(t, "events of refused calls", int64(len(refused)), tc.refused)
			wantEqual(t, "Stats.Refused", r.connector.Stats().Refused, tc.refused)
		})
	}
}

func TestWhichCallsHaveAnEvent(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r, events := s.openLogged(t, sqlcollapse.Config{})
		stmt, err := r.Prepare(fastRead)
		noError(t, err)
		defer stmt.Close()
		for mode, ofUnmarked := range map[sqlcollapse.Mode]int{
			sqlcollapse.ModeMarked: 0, sqlcollapse.ModeOff: 0, sqlcollapse.ModeAll: 2, sqlcollapse.ModeObserve: 2,
		} {
			r.connector.SetMode(mode)
			for ctx, want := range map[context.Context]int{allowed: 2, unmarked: ofUnmarked} {
				r.good(r.ask(ctx, fastRead, 1))
				r.good(replyOf(stmt.QueryRowContext(ctx, 1)))
				noError(t, errOf(r.ExecContext(ctx, fastRead)))
				wantEqual(t, fmt.Sprint("events in mode ", mode, " under ", ctx), len(events.take()), want)
			}
		}
	})
}

func TestHookGetsItsCallersContextAndMayCallBack(t *testing.T) {
	type callerKey struct{}
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		var r *rig
		var heard [3]int // unguarded: each is for its caller's goroutine
		r = s.open(t, sqlcollapse.Config{OnQuery: func(ctx context.Context, _ sqlcollapse.Event) {
			if i, ok := ctx.Value(callerKey{}).(int); ok {
				heard[i]++
				r.connector.Stats()
				r.connector.ForgetAll()
				r.connector.Subscribe(func(context.Context, sqlcollapse.Event) {})()
				wantError(t, r.ask(allowed, slowRead).err, nil)
			}
		}})
		r.finish(launch(len(heard), func(i int) reply {
			defer func() { wantEqual(t, "events before the call returned", heard[i], 1) }()
			return r.ask(context.WithValue(allowed, callerKey{}, i), slowRead)
		}))
	})
}

func TestSubscribersComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, configured := setup{}.openLogged(t, sqlcollapse.Config{})
		var twice eventLog
		cancel := r.connector.Subscribe(twice.add)
		r.connector.Subscribe(twice.add)
		r.connector.Subscribe(nil)()

		begun := r.askMany(allowed, 1, slowRead)
		cancel()
		cancel()
		r.finish(begun)
		wantEqual(t, "events of the call that had begun", len(twice.take()), 2)
		r.good(r.ask(allowed, fastRead))
		wantEqual(t, "events of a later call", len(twice.take()), 1)
		wantEqual(t, "events for OnQuery", len(configured.take()), 2)
	})
}
