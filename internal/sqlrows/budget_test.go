package sqlrows

import (
	"context"
	"database/sql/driver"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestReferences(t *testing.T) {
	t.Run("tiny", func(t *testing.T) { testReferences(t, "a", false) })
	t.Run("larger", func(t *testing.T) { testReferences(t, string(make([]byte, 2<<10)), true) })
}

func testReferences(t *testing.T, value string, countsAgain bool) {
	var budget Budget
	res, _ := tryCapture(t, fakedb.Row(value), 0, &budget)
	want := func(when string, n int64) {
		t.Helper()
		if budget.Used() != n {
			t.Errorf("%s: %d bytes charged, want %d", when, budget.Used(), n)
		}
	}
	want("captured", res.Size())
	rows := replayOf(res)
	res.Release()
	want("with one reader", res.Size())
	rows.Close()
	rows.Close()
	want("closed twice", 0)
	res.Share(0)
	want("shared with nobody", 0)

	res.Share(2) // as when it was cached
	if countsAgain {
		want("shared again", res.Size())
	} else {
		want("shared again", 0)
	}
	res.Release()
	res.Release()
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			for range 500 {
				replayOf(res).Close()
			}
		})
	}
	readers.Wait()
	want("after concurrent readers", 0)
}

func TestBudgetSparesSmallResults(t *testing.T) {
	budget := Budget{Max: 3 * SmallResult}
	large, small := fakedb.Row(make([]byte, 2*SmallResult)), fakedb.Row(make([]byte, SmallResult/2))
	first, _ := tryCapture(t, large, 0, &budget)
	if first == nil {
		t.Fatal("an empty budget refused")
	}
	held := []*Result{first}
	for range 4 {
		res, _ := tryCapture(t, small, 0, &budget)
		if res == nil {
			t.Fatal("a small result was refused")
		}
		held = append(held, res)
	}
	for maxBytes, want := range map[int64]Obstacle{0: OverBudget, SmallResult: TooLarge} {
		_, stream := tryCapture(t, large, maxBytes, &budget)
		if stream == nil || stream.Obstacle != want {
			t.Fatalf("stream %+v, want cause %d", stream, want)
		}
		stream.Rows().Close()
	}
	for _, res := range held {
		res.Release()
	}
	if budget.Used() != 0 {
		t.Errorf("%d bytes are still charged", budget.Used())
	}
}

// Each reader holds its copy of one large row until it is told to close.
func TestLargeRowsWaitForRoom(t *testing.T) {
	const size, readers = 1 << 20, 10
	for name, c := range map[string]struct {
		value          driver.Value
		max            int64
		pool, admitted int
	}{
		"as many as fit":                {make([]byte, size), 5*size + size/2, 2, 4},
		"as many as there are conns":    {make([]byte, size), 2*size + size/2, 3, 3},
		"text, which RawBytes copies":   {strings.Repeat("x", size), 5*size + size/2, 2, 4},
		"all, if the pool has no limit": {make([]byte, size), 2 * size, 0, readers},
	} {
		synctest.Test(t, func(t *testing.T) {
			budget := Budget{Max: c.max}
			budget.SetPoolSize(c.pool)
			res, _ := tryCapture(t, fakedb.Row(c.value), 0, &budget)
			holding, finish := make(chan error, readers), make(chan struct{})
			for range readers {
				rows := replayOf(res)
				go func() {
					defer rows.Close()
					holding <- rows.Next(make(row, 1))
					<-finish
				}()
			}
			synctest.Wait()
			if want := res.Size() + int64(c.admitted)*size; len(holding) != c.admitted || budget.Used() != want {
				t.Errorf("%s: %d readers hold %d bytes, want %d and %d", name, len(holding), budget.Used(), c.admitted, want)
			}

			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			late := res.Open(ctx)
			if err := late.Next(make(row, 1)); c.pool > 0 && err != context.Canceled {
				t.Errorf("%s: a reader whose context has ended got %v", name, err)
			}
			late.Close()

			close(finish)
			for range readers {
				if err := <-holding; err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
			if synctest.Wait(); budget.Used() != 0 || len(budget.tokens) != 0 {
				t.Errorf("%s: %d bytes and %d tokens are left", name, budget.Used(), len(budget.tokens))
			}
		})
	}
}

func TestStreamFreesItsBufferOncePassed(t *testing.T) {
	var budget Budget
	_, stream := tryCapture(t, repeated(1000, func(int) row { return row{"text"} }), 4096, &budget)
	rows := stream.Rows()
	defer rows.Close()
	if used := budget.Used(); used == 0 || used > 4096 {
		t.Errorf("%d bytes charged at first", used)
	}
	for range 500 {
		if err := rows.Next(make(row, 1)); err != nil {
			t.Fatal(err)
		}
	}
	if budget.Used() != 0 {
		t.Errorf("%d bytes charged among the live rows", budget.Used())
	}
}

func TestOversizeValueIsNotCopied(t *testing.T) {
	b := builder{res: newResult(nil), maxBytes: 1 << 10}
	b.addSet(make([]column, 1))
	huge := row{make([]byte, 4<<20)}
	var cause Obstacle
	if n := allocatedBy(func() { cause = b.addRow(huge) }); cause != TooLarge || n > 1<<20 {
		t.Errorf("cause %d after allocating %d bytes", cause, n)
	}
}

func TestPanicLeavesNothingCharged(t *testing.T) {
	answer := fakedb.Row(make([]byte, 1000))
	answer.Sets[0].More = func(context.Context, int) (row, error) { panic(errRows) }
	conn, rows := live(t, fakedb.Full, answer)
	defer rows.Close()
	var budget Budget
	defer func() {
		if p := recover(); p != errRows || budget.Used() != 0 {
			t.Errorf("recovered %v with %d bytes charged", p, budget.Used())
		}
	}()
	Capture(t.Context(), conn, nil, rows, 0, &budget)
}
