package check

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// The tests of what is found are in internal/engine and integration.

// holder is a Handle for results that never differ.
type holder struct {
	Handle
	cache *cache.Cache[int]
}

func (h holder) Hold(names []cache.Name) func() { return h.cache.Hold(names) }

func newChecker(t testing.TB) (*Checker, *sqltext.Cache) {
	a, err := sqltext.NewAnalyzer(sqltext.Postgres, nil)
	if err != nil {
		t.Fatal(err)
	}
	clk := clock.New()
	return New(holder{cache: cache.New[int](clk, 1)}, clk), sqltext.NewCache(a)
}

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryIsBounded(t *testing.T) {
	c, texts := newChecker(t)
	read := Read{Text: texts.Lookup("SELECT n FROM t WHERE id = $1")}
	before := heapInUse()
	for i := range uint64(30_000) {
		binary.LittleEndian.PutUint64(read.Key[:], i)
		c.Cached(read, Result{Names: []cache.Name{4*i + 1, 2, 6, 4*i + 8}}, time.Hour)

		var p Pending
		c.Wrote(&p, texts.Lookup(fmt.Sprintf("UPDATE t%d SET n = 1", i)), 0)
		c.WillForget(&p, []cache.Name{4*i + 1})
		c.Ended(&p)
	}
	if grown := heapInUse() - before; grown > 5<<19 {
		t.Errorf("the heap has grown by %d KiB", grown>>10)
	}
	runtime.KeepAlive(c)
}

func TestStatementWithLiteralsLeavesRoomForOthers(t *testing.T) {
	c, texts := newChecker(t)
	cached := func(i uint64, text string) cache.Key {
		read := Read{Text: texts.Lookup(text)}
		binary.LittleEndian.PutUint64(read.Key[:], i)
		c.Cached(read, Result{Names: []cache.Name{4*i + 1, 2, 6, 4*i + 8}}, time.Hour)
		return read.Key
	}
	for i := range uint64(maxNames / 4) {
		cached(i, fmt.Sprint("SELECT n FROM users WHERE id = ", i))
	}
	if key := cached(maxNames, "SELECT n FROM teams"); c.results.byKey[key] == nil {
		t.Error("the other statement's result is not remembered")
	}
}

func TestAbandonedWriteStopsExcusingItsTags(t *testing.T) {
	var open openWrites
	open.add(new(openWrite), []cache.Name{1}, 0)
	for _, c := range []struct {
		name cache.Name
		at   time.Duration
		want bool
	}{{1, abandonedAfter, true}, {3, abandonedAfter, false}, {1, abandonedAfter + 1, false}} {
		if got := open.hasAny([]cache.Name{c.name}, c.at); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func BenchmarkTaggedWrite(b *testing.B) {
	c, texts := newChecker(b)
	text := texts.Lookup("UPDATE /* sqlcollapse tag=user:$2 */ users SET name = $1 WHERE id = $2")
	var p Pending
	b.ReportAllocs()
	for b.Loop() {
		c.Wrote(&p, text, 0)
		c.WillForget(&p, []cache.Name{1})
		c.Ended(&p)
	}
}
