package engine_test

import (
	"context"
	"database/sql"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// These tests measure the whole process, so no test of this package may be parallel.

const mib = 1 << 20

// live returns the bytes of the heap and of the stacks that are in use.
func live() (heap, stacks int64) {
	runtime.GC()
	runtime.GC() // empties the sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc), int64(m.StackInuse)
}

// heapSince returns a function that tells by how much the live heap has grown.
func heapSince() func() int64 {
	before, _ := live()
	return func() int64 {
		now, _ := live()
		return now - before
	}
}

// answering opens a database, on the real clock, whose every statement gets res at once.
func (f front) answering(t testing.TB, cfg sc.Config, res *fakedb.Result) (*database, collapser) {
	f.readRow = res.Sets[0].Rows[0]
	db, c := f.open(t, &fakedb.DB{Handle: func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return res, nil }}, cfg)
	t.Cleanup(func() { db.Close() })
	return db, c
}

func TestCallersHoldOneCopy(t *testing.T) {
	const rowCount, width = 1280, 4 << 10 // 5 MiB
	callers := sized(2000, 200)
	run(t, pooled(4), func(r *rig) {
		r.serve(table(rowCount, make([]byte, width), eof))
		grown, halfway := heapSince(), fakedb.NewGate()
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				rows := must(r.db.QueryContext(allow(), query))
				defer rows.Close()
				read := 0
				for cell := sql.RawBytes(nil); rows.Next(); read += len(cell) {
					r.check(rows.Scan(new(int64), &cell))
					if read == rowCount/2*width {
						r.check(halfway.Wait(bg))
					}
				}
				r.check(rows.Err())
				equal(r, "bytes read", read, rowCount*width)
			})
		}
		pass(took)
		equal(r, "callers halfway", halfway.Arrivals(), callers)
		held, charged := grown(), r.Stats().BufferedBytes
		halfway.Open()
		wg.Wait()
		r.wantSent(0)

		r.Logf("%d callers held %.1f MiB, of which %.1f were charged", callers, float64(held)/mib, float64(charged)/mib)
		// Besides the result, a caller has a few KiB around the row that it is on, its connection and its sql.Rows.
		if allowed := int64(6*mib + callers*(16<<10)); held > allowed || charged < 5*mib || charged > 6*mib {
			r.Errorf("want one copy of 5 MiB charged, and under %d bytes held", allowed)
		}
		if left := grown(); left > 3*mib {
			r.Errorf("%d bytes are held after the last caller", left)
		}
	})
}

func TestDistinctKeysStayWithinMaxCacheBytes(t *testing.T) { eachFront(t, testDistinctKeys) }

func testDistinctKeys(t *testing.T, f front) {
	const hotKeys = 100
	keys, limit := sized(1_000_000, 40_000), int64(sized(16*mib, 2*mib))
	if f.pgx { // its fake is slower
		keys, limit = sized(100_000, 12_000), int64(sized(4*mib, 2*mib))
	}
	db, c := f.answering(t, with(4, sc.Config{MaxCacheBytes: limit}), fakedb.Row(strings.Repeat("x", 100)))
	ctx := allow(sc.MaxAge(time.Hour))
	ask := func(id int) {
		if err := db.QueryRowContext(ctx, byID, id).Scan(new(string)); err != nil {
			t.Fatal(err)
		}
	}
	if err := db.Ping(); err != nil { // the connection is not to count
		t.Fatal(err)
	}
	grown := heapSince()
	// askHot returns how many hot keys were in.
	askHot := func() int {
		before := c.Stats().Cached
		for id := range hotKeys {
			ask(-1 - id)
		}
		return int(c.Stats().Cached - before)
	}
	askHot()
	fits := int(limit / (c.Stats().CacheBytes / hotKeys))

	// Twice what fits passes between two bursts of the hot keys, so that recency alone would keep none of them.
	hits, asked := 0, 0
	for id := range keys {
		if ask(id); id%(2*fits) != fits {
			continue
		}
		if in := askHot(); id > fits {
			hits, asked = hits+in, asked+hotKeys
		}
		for range 10 {
			askHot()
		}
	}
	held, s := grown(), c.Stats()
	t.Logf("%d keys, of which %d fit: %.1f MiB of heap and %.1f charged, of %d; hot keys were in %d times of %d",
		keys, fits, float64(held)/mib, float64(s.CacheBytes)/mib, limit/mib, hits, asked)
	if held > limit || s.CacheBytes > limit || s.CacheBytes < limit*9/10 {
		t.Error("want the cache full, and both figures within the limit")
	}
	if asked == 0 || hits < asked*95/100 {
		t.Error("want the hot keys to stay in")
	}
}

func TestNothingIsHeldForKeysThatAreNotKept(t *testing.T) { eachFront(t, testNothingIsHeld) }

func testNothingIsHeld(t *testing.T, f front) {
	db, _ := f.answering(t, pooled(4), fakedb.Row(strings.Repeat("x", 100)))
	if err := db.Ping(); err != nil { // the connection is not to count
		t.Fatal(err)
	}
	keys := 20_000
	if f.pgx { // its fake is slower
		keys = sized(20_000, 4000)
	}
	grown := heapSince()
	for id := range keys {
		if err := db.QueryRowContext(allow(), byID, id).Scan(new(string)); err != nil {
			t.Fatal(err)
		}
	}
	if held := grown(); held > mib/4 {
		t.Errorf("%d bytes are held", held)
	}
}

func TestResultIsFreedWhileItsKeyStaysBusy(t *testing.T) {
	for _, later := range []int{1, 3} {
		cfg := pooled(8)
		cfg.MaxFlightAge = ms // so that the flights overlap
		run(t, cfg, func(r *rig) {
			r.serve(table(1024, make([]byte, 4<<10), eof))
			grown, first := heapSince(), r.read(allow())
			r.serve(taking(sec))
			for range later {
				pass(10 * ms)
				r.read(allow(sc.Strict()))
			}
			equal(r, "rows", first.wait().rows, 1024)
			pass(ms)
			equal(r, "flights", r.Stats().InFlight, later)
			if held := grown(); held > mib {
				r.Errorf("with %d later flights, %d bytes of a 4 MiB result are left", later, held)
			}
		})
	}
}
