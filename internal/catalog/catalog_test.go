package catalog

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A rig is a Catalog over a MySQL server that has the table t and some views.
type rig struct {
	*testing.T
	*Catalog
	texts *sqltext.Cache

	mu        sync.Mutex
	views     map[string]string
	dial      time.Duration
	delay     time.Duration
	err       error
	onlyOne   bool
	large     bool
	questions int
	refusals  int
}

// MySQLError has the shape of the driver's type of that name.
type MySQLError struct{ Number uint16 }

func (e *MySQLError) Error() string { return fmt.Sprint("Error ", e.Number) }

func run(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		a, err := sqltext.NewAnalyzer(sqltext.MySQL, nil)
		if err != nil {
			t.Fatal(err)
		}
		r := &rig{T: t, texts: sqltext.NewCache(a), views: map[string]string{"v": "select 1"}}
		r.Catalog = New(a, clock.New(), func(error) { r.set(func() { r.refusals++ }) })
		defer r.Close() // the bubble fails the test if a goroutine is left
		test(r)
	})
}

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) conn() Conn {
	encode := func(s string) string { return strings.ToUpper(hex.EncodeToString([]byte(s))) }
	return Conn{
		MaxWait: time.Hour,
		OnlyOne: func() bool { return r.onlyOne },
		Ask: func(ctx context.Context, sql string, sending func()) (rows [][]string, err error) {
			time.Sleep(r.dial)
			sending()
			var delay time.Duration
			r.set(func() {
				r.questions++
				if r.large && strings.Contains(sql, mariaDBTimeLimit) {
					err = &MySQLError{Number: mariaDBTimedOut}
					return
				}
				delay, err = r.delay, r.err
				for name, text := range r.views {
					if strings.Contains(sql, "'"+encode(name)+"'") {
						rows = append(rows, []string{"table", "", encode(name), ""}, []string{"view", "", encode(name), encode(text)})
					}
				}
			})
			select {
			case <-time.After(delay):
				return rows, err
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		},
	}
}

// call does what the engine does for a marked read. It returns nil if the verdict is late.
func (r *rig) call(sql string) *sqltext.Text {
	t := r.texts.Lookup(sql)
	judged, standing := r.Judge(t)
	if standing == RenewNow {
		r.Renew(t, r.conn())
		synctest.Wait()
	}
	if !standing.Holds() {
		if r.Await(context.Background(), t, r.conn()) != nil {
			return nil
		}
		judged, _ = r.Judge(t)
	}
	return judged
}

func (r *rig) wantQuestions(n int) {
	r.Helper()
	r.set(func() {
		if r.questions != n {
			r.Errorf("%d questions, want %d", r.questions, n)
		}
	})
}

const read = "/* sqlcollapse global */ SELECT * FROM v"

func TestAChangeIsNoticedWithinAMinute(t *testing.T) {
	for _, every := range []time.Duration{time.Second, 7 * time.Second, 54 * time.Second, time.Minute} {
		run(t, func(r *rig) {
			before := r.call(read)
			r.set(func() { r.views["v"] = "select rand()" })
			for start := time.Now(); time.Since(start)+every < time.Minute; {
				time.Sleep(every)
				r.call(read)
			}
			time.Sleep(min(every, time.Minute))
			if after := r.call(read); after.Class != sqltext.Unsafe || after.Hidden.ChangedAt <= before.Hidden.ChangedAt {
				r.Errorf("with a call every %v: %+v", every, after.Statement)
			}
		})
	}
}

func TestABusyHandleRenewsInTheBackgroundAndAnIdleOneAsksNothing(t *testing.T) {
	run(t, func(r *rig) {
		r.call(read)
		r.set(func() { r.delay = 5 * time.Second })
		for range 180 {
			time.Sleep(time.Second)
			start := time.Now()
			if judged := r.call(read); judged == nil || judged.Hidden.ChangedAt != 0 || time.Since(start) > 0 {
				r.Fatalf("a call waited %v, and got %v", time.Since(start), judged)
			}
		}
		time.Sleep(time.Hour)
		r.wantQuestions(5)
	})
}

func TestManyCallersAndTextsAskOnce(t *testing.T) {
	run(t, func(r *rig) {
		r.dial, r.delay = 500*time.Millisecond, 700*time.Millisecond
		var tables []string
		for i := range 20 {
			tables = append(tables, fmt.Sprint("t", i))
		}
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() {
				if r.call("SELECT 1 FROM "+strings.Join(tables, ", ")) == nil {
					r.Error("the dial has counted as the catalog's time")
				}
			})
		}
		wg.Wait()
		for i := range 10_000 {
			r.call(fmt.Sprintf("WITH w%d AS (SELECT c%[1]d FROM %s a%[1]d) SELECT * FROM w%[1]d", i, tables[i%20]))
		}
		r.wantQuestions(1)
	})
}

func TestAKnownTextCostsNoAllocation(t *testing.T) {
	run(t, func(r *rig) {
		text := r.texts.Lookup(read).Owned()
		r.call(read)
		r.Judge(text)
		if n := testing.AllocsPerRun(10, func() { r.Judge(text) }); n > 0 {
			r.Errorf("%v allocations", n)
		}
	})
}

func TestALargeDatabaseHoldsNoCallUp(t *testing.T) {
	run(t, func(r *rig) {
		r.large = true
		r.delay = 3 * time.Second
		start := time.Now()
		if r.call(read) != nil || r.call("SELECT 1 FROM t") != nil || time.Since(start) > 100*time.Millisecond {
			r.Errorf("the calls were not late, or took %v", time.Since(start))
		}
		time.Sleep(r.delay)
		if judged := r.call(read); judged == nil || !judged.Marker.Global {
			r.Errorf("the answer was not used: %v", judged)
		}
	})
}

func TestTheTextDecidesOnlyIfTheCatalogCannotBeAskedAtAll(t *testing.T) {
	for _, fault := range []func(*rig){
		func(r *rig) { r.err = errors.New("denied") },
		func(r *rig) { r.delay = time.Hour },
	} {
		run(t, func(r *rig) {
			fault(r)
			r.call(read)
			time.Sleep(giveUpAfter)
			synctest.Wait()
			refusals := r.refusals
			if judged := r.call(read); judged == nil || judged.Class != sqltext.Read || judged.Marker.Global || refusals != 1 {
				r.Errorf("after %d refusals: %v", refusals, judged)
			}

			r.set(func() { r.err, r.delay = nil, 0 })
			for range 2 * time.Minute / period {
				time.Sleep(period)
				r.call(read)
			}
			if judged := r.call(read); !judged.Marker.Global || judged.Hidden.ChangedAt == 0 {
				r.Errorf("after the catalog has recovered: %+v", judged.Statement)
			}

			r.set(func() { fault(r) })
			r.call("SELECT 1 FROM t")
			time.Sleep(giveUpAfter)
			if r.call("SELECT 1 FROM t") != nil {
				r.Error("the text has decided, though the catalog has answered before")
			}
		})
	}
}

func TestALostConnectionSaysNothingAboutTheCatalog(t *testing.T) {
	run(t, func(r *rig) {
		r.views["v"], r.err = "select rand()", io.ErrUnexpectedEOF
		if judged := r.call(read); judged != nil {
			r.Errorf("got a verdict: %+v", judged.Statement)
		}
		r.set(func() { r.err = nil })
		if judged := r.call(read); judged == nil || judged.Class != sqltext.Unsafe || r.refusals > 0 {
			r.Errorf("after %d refusals: %v", r.refusals, judged)
		}
	})
}

func TestASlowQuestionGivesTheOnlyConnectionUp(t *testing.T) {
	run(t, func(r *rig) {
		r.onlyOne, r.delay = true, time.Hour
		r.call(read)
		synctest.Wait()
		if r.Asking() || r.call(read) != nil {
			r.Error("the question goes on, or the text has decided")
		}
		r.wantQuestions(1)
	})
}

func TestWithOneConnectionTheTextDecidesIfTheCatalogHangsButNotIfItIsLarge(t *testing.T) {
	for _, large := range []bool{false, true} {
		run(t, func(r *rig) {
			r.onlyOne = true
			r.delay = time.Hour
			r.large = large
			for range 60 {
				r.call(read)
				time.Sleep(time.Second)
			}
			if textDecides := r.call(read) != nil; textDecides == large {
				r.Errorf("large is %v, and the text decides: %v", large, textDecides)
			}
		})
	}
}

func TestAnAnswerFromBeforeTheHandlesOwnChangeIsNotTrusted(t *testing.T) {
	run(t, func(r *rig) {
		r.delay = 20 * time.Millisecond
		go r.call(read)
		synctest.Wait()
		r.set(func() { r.views["v"] = "select rand()" })
		r.SchemaChanged()
		if judged := r.call(read); judged == nil || judged.Class != sqltext.Unsafe {
			r.Errorf("got %v", judged)
		}
	})
}

func TestEverNewTablesTakeBoundedMemory(t *testing.T) {
	run(t, func(r *rig) {
		for i := 0; i < 2*maxWeight; i += 2000 {
			var text strings.Builder
			text.WriteString("SELECT 1 FROM v")
			for j := range 2000 {
				fmt.Fprintf(&text, ", t%d", i+j)
			}
			if r.call(text.String()) == nil {
				r.Fatal("no verdict")
			}
		}
		if n := len(r.entries); n > maxWeight+maxNames {
			r.Errorf("%d entries", n)
		}
	})
}

func TestASlowPostgresIsAskedAgainOnlyIfItsCatalogHasChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := sqltext.NewAnalyzer(sqltext.Postgres, nil)
		c := New(a, clock.New(), func(err error) { t.Error(err) })
		defer c.Close()
		checksum, described := "1", 0
		conn := Conn{OnlyOne: func() bool { return false }, Ask: func(_ context.Context, sql string, sending func()) ([][]string, error) {
			sending()
			if sql == checksumQuestion {
				return [][]string{{checksum}}, nil
			}
			described++
			time.Sleep(time.Second)
			return nil, nil
		}}
		text := sqltext.NewCache(a).Lookup(read)
		for i, want := range []int{1, 2, 2, 2, 3, 3} {
			if i == 4 {
				checksum = "2"
			}
			<-c.Renew(text, conn).question.done
			if _, standing := c.Judge(text); described != want || standing != Current {
				t.Errorf("renewal %d: described %d times, want %d; standing %d", i, described, want, standing)
			}
			time.Sleep(trustFor)
		}
	})
}
