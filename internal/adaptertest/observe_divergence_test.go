package adaptertest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestWhichRowsDiverge(t *testing.T) {
	const ms = time.Millisecond
	// Each gives the rows of an execution by its number, the time and a random number below 100.
	for name, tc := range map[string]struct {
		rows     func(run int, now time.Duration, random int) int
		beside   string // sent before each read
		diverges bool
	}{
		"two tenants in turn":       {rows: func(run int, _ time.Duration, _ int) int { return run % 2 }, diverges: true},
		"twenty tenants":            {rows: func(_ int, _ time.Duration, random int) int { return random % 20 }, diverges: true},
		"one large tenant":          {rows: func(_ int, _ time.Duration, random int) int { return random / 85 }, diverges: true},
		"tenants whose rows change": {rows: func(_ int, now time.Duration, random int) int { return int(now/time.Second)*3 + random%3 }, diverges: true},
		"tenants beside set_config": {
			rows: func(run int, _ time.Duration, _ int) int { return run % 2 }, beside: "SELECT set_config('a.b', 'c', true)", diverges: true,
		},
		"another process inserts":        {rows: func(run int, _ time.Duration, _ int) int { return run }},
		"another process flips a flag":   {rows: func(_ int, now time.Duration, _ int) int { return int(now/(100*ms)) % 2 }},
		"this process flips a flag fast": {rows: func(run int, _ time.Duration, _ int) int { return run % 2 }, beside: "UPDATE t SET a = NOT a"},
	} {
		for _, mode := range []sqlcollapse.Mode{sqlcollapse.ModeObserve, sqlcollapse.ModeMarked} {
			inBubble(t, fmt.Sprint(name, "/", mode), func(t *testing.T) {
				r, events := setup{}.openLogged(t, sqlcollapse.Config{Mode: mode, Dialect: sqlcollapse.DialectPostgres})
				var mu sync.Mutex
				began, random, runs := time.Now(), rand.New(rand.NewPCG(1, 2)), 0
				r.fake.Handle = func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
					if call.Exec {
						return nil, nil
					}
					mu.Lock()
					runs++
					row, took := tc.rows(runs, time.Since(began), random.IntN(100)), 5*ms+time.Duration(random.IntN(int(10*ms)))
					mu.Unlock()
					time.Sleep(took) // so that an older snapshot can arrive after a newer one
					return fakedb.Row(int64(row)), nil
				}
				const callers, calls = 3, 400
				launch(callers, func(int) error {
					for range calls {
						if tc.beside != "" {
							wantError(t, errOf(r.Exec(tc.beside)), nil)
						}
						wantError(t, r.QueryRowContext(allowed, fastRead).Scan(new(int)), nil)
					}
					return nil
				})()

				stats, told := r.connector.Stats(), false
				for _, e := range events.take() {
					told = told || e.Diverged
				}
				warned := strings.Contains(strings.Join(r.log.all(), ""), "different rows")
				wantEqual(t, "Stats, an event and a warning", [3]bool{stats.Diverged > 0, told, warned}, [3]bool{tc.diverges, tc.diverges, tc.diverges})
				wantEqual(t, "queries", int64(runs), stats.Executions+stats.Bypassed)
			})
		}
	}
}

func TestRowsThatComeBackSlowlyDoNotDiverge(t *testing.T) {
	for pause, want := range map[time.Duration]bool{100 * time.Millisecond: true, time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			r := setup{}.open(t, modeObserve)
			r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return fakedb.Row(r.runs.Add(1) % 2), nil }
			for range 20 {
				noError(t, r.QueryRow(fastRead).Scan(new(int)))
				time.Sleep(pause)
			}
			wantEqual(t, fmt.Sprint("diverged with pauses of ", pause), r.connector.Stats().Diverged > 0, want)
		})
	}
}
