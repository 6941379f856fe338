package engine_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestNestingNeedsNoStack(t *testing.T) {
	const depth = 200_000
	defer debug.SetMaxStack(debug.SetMaxStack(mib)) // beyond which the process ends
	nest := func(open, close string) string {
		return strings.Repeat(open, depth) + "1" + strings.Repeat(close, depth)
	}
	run(t, sc.Config{}, func(r *rig) {
		for _, text := range []string{nest("(", ")"), nest("abs(", ")"), nest("(SELECT ", ")"), "1 " + nest("/* ", " */")} {
			r.check(r.ask(allow(), "SELECT "+text).as(sc.OutcomeExecuted).err)
		}
		if r.pgx { // pgx itself needs stack for such an argument
			return
		}
		var list any
		for range depth {
			list = []any{list}
		}
		r.ask(allow(), byID, list).because(sc.ReasonArgument)
	})
}

const defaultMaxWaiters = 100_000

// BenchmarkWaiters gathers a crowd on one flight, which then lands or is left by all. The figures are for one
// waiter, its goroutine and database/sql included, and should not grow with the crowd.
func BenchmarkWaiters(b *testing.B) {
	for _, ending := range []string{"answered", "canceled"} {
		for _, waiters := range []int{10_000, defaultMaxWaiters} {
			b.Run(fmt.Sprintf("%s/%d", ending, waiters), func(b *testing.B) {
				var held int64
				for b.Loop() {
					held = max(held, gather(b, waiters, ending == "canceled"))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*waiters), "ns/waiter")
				b.ReportMetric(float64(held)/float64(waiters), "B/waiter")
			})
		}
	}
}

// gather returns the memory that the crowd held.
func gather(b *testing.B, waiters int, canceled bool) (held int64) {
	inUse := func() int64 {
		b.StopTimer()
		defer b.StartTimer()
		heap, stacks := live()
		return heap + stacks
	}
	gate := fakedb.NewGate()
	db, c := open(b, &fakedb.DB{Handle: func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
		return fakedb.Row(int64(1)), gate.Wait(ctx)
	}}, with(4, sc.Config{MaxFlightAge: time.Hour}))
	defer db.Close()
	all, cancel := context.WithCancel(allow())
	defer cancel()

	before := inUse()
	var wg sync.WaitGroup
	for range waiters {
		wg.Go(func() {
			if err := db.QueryRowContext(all, query).Scan(new(int)); !errors.Is(err, all.Err()) {
				b.Error(err)
			}
		})
	}
	for c.Stats().Waiters < waiters && !b.Failed() {
		time.Sleep(ms)
	}
	held = inUse() - before
	if waiters == defaultMaxWaiters {
		ctx, stop := context.WithTimeout(all, time.Minute)
		defer stop()
		equal(b, "one waiter more", db.QueryRowContext(ctx, query).Err(), sc.ErrOverloaded)
	}
	if canceled {
		cancel()
	} else {
		gate.Open()
	}
	wg.Wait()
	return held
}

// BenchmarkHugeCalls makes shared calls of two sizes, whose cost for a byte or an argument should be the same.
func BenchmarkHugeCalls(b *testing.B) {
	measure := func(name string, size int, unit, text string, args ...any) {
		b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
			res := fakedb.Row(int64(1))
			db, c := open(b, &fakedb.DB{Handle: func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return res, nil }}, pooled(4))
			defer db.Close()
			for b.Loop() {
				if err := db.QueryRowContext(allow(), text, args...).Scan(new(int)); err != nil {
					b.Fatal(err)
				}
			}
			equal(b, "flights", c.Stats().Executions, int64(b.N))
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*size), "ns/"+unit)
		})
	}
	for _, size := range []int{1e6, 1e7} {
		measure("literal", size, "byte", "SELECT '"+strings.Repeat("x", size)+"'")
		measure("list", size, "byte", query+" WHERE id IN ("+strings.Repeat("123, ", size/5)+"0)")
		measure("nested", size, "byte", "SELECT "+strings.Repeat("(", size/2)+"1"+strings.Repeat(")", size/2))
	}
	for _, size := range []int{1e4, 1e5} {
		args := make([]any, size)
		for i := range args {
			args[i] = int64(i)
		}
		measure("arguments", size, "argument", query, args...)
	}
}
