package cache

import (
	"slices"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

func newCache(t *testing.T) *Cache[string] {
	c := New[string](clock.New(), 1<<20)
	t.Cleanup(c.Close)
	return c
}

// sent returns the result of a query that is sent now.
func sent(c *Cache[string], value string) *Entry[string] {
	return &Entry[string]{Value: value, SentAt: c.clock.Tick(), Until: time.Hour}
}

func want(t *testing.T, c *Cache[string], key Key, value string, tags ...Name) {
	t.Helper()
	got := ""
	if e := c.Get(&key, tags, 0); e != nil {
		got = e.Value
	}
	if got != value {
		t.Errorf("with the tags %v: got %q, want %q", tags, got, value)
	}
}

// forgetOthers forgets more tags than the history remembers.
func forgetOthers(c *Cache[string]) {
	for n := range Name(3 * generation) {
		c.Forget(101 + 2*n)
	}
}

func TestForgetCoversOnlyItsNames(t *testing.T) {
	c := newCache(t)
	c.Put(Key{1}, []Name{1, 5, 2}, sent(c, "cached"))
	underWay := sent(c, "sent before")
	c.Forget(3)
	c.Put(Key{2}, []Name{3}, underWay)
	want(t, c, Key{1}, "cached", 1, 5)
	want(t, c, Key{1}, "", 1, 3)
	want(t, c, Key{2}, "", 3)
	c.Put(Key{2}, []Name{3}, sent(c, "sent after"))
	want(t, c, Key{2}, "sent after", 3)

	c.Forget(5)
	want(t, c, Key{1}, "", 1, 5)
	want(t, c, Key{1}, "cached", 1)
	c.Forget(2) // no tag, so it follows from the key
	want(t, c, Key{1}, "", 1)
}

func TestGetHonoursTheInstant(t *testing.T) {
	c := newCache(t)
	e := sent(c, "cached")
	c.Put(Key{}, nil, e)
	if c.Get(&Key{}, nil, e.SentAt-1) != e || c.Get(&Key{}, nil, e.SentAt) != nil {
		t.Error("a result must be accepted only if it was sent after the instant")
	}
}

func TestDroppedHistoryBringsNothingBack(t *testing.T) {
	c := newCache(t)
	c.Put(Key{1}, []Name{1}, sent(c, "unrelated"))
	c.Put(Key{2}, []Name{3}, sent(c, "forgotten"))
	underWay := sent(c, "sent before")
	c.Forget(3, 5)
	forgetOthers(c)
	c.Put(Key{3}, []Name{5}, underWay)
	want(t, c, Key{1}, "unrelated", 1)
	want(t, c, Key{1}, "", 1, 3)
	want(t, c, Key{1}, "", 1, 5)
	want(t, c, Key{2}, "", 3)
	want(t, c, Key{3}, "", 5)
	if n := len(c.history.young) + len(c.history.old); n > 2*generation {
		t.Errorf("%d names are remembered", n)
	}
}

func TestNewerResultWinsAndKeepsTheLongerWindow(t *testing.T) {
	c := newCache(t)
	older, first, newer := sent(c, "older"), sent(c, "first"), sent(c, "newer")
	newer.Until = time.Second
	for _, e := range []*Entry[string]{first, newer, older} {
		c.Put(Key{}, nil, e)
	}
	if e := c.Get(&Key{}, nil, 0); e == nil || e.Value != "newer" || e.Until != time.Hour {
		t.Errorf("got %+v", e)
	}
}

func TestRecordsGoWithTheirResults(t *testing.T) {
	c := newCache(t)
	release := c.Hold([]Name{1, 1})
	for n := range 20_000 {
		e := sent(c, "")
		if n%7 == 0 {
			e.SentAt = 1 // older than the one that it would replace
		}
		if n%11 == 0 {
			e.Size = 1 << 30
		}
		c.Put(Key{byte(n), byte(n >> 8 % 32)}, []Name{1, Name(2 * (n + 1))}, e)
	}
	release()
	if records, results := len(c.history.held), c.store.Load().EstimatedSize(); records != results+1 {
		t.Errorf("%d records for %d results", records, results)
	}
	c.ForgetAll()
	if n := len(c.history.held); n != 0 {
		t.Errorf("%d records are left", n)
	}
}

func TestHitAllocatesNothingAndTakesNoLock(t *testing.T) {
	c := newCache(t)
	tags := []Name{1}
	c.Put(Key{}, []Name{1, 2, 4}, sent(c, "cached"))
	c.Forget(3, 6)
	c.history.mu.Lock()
	defer c.history.mu.Unlock()
	key := new(Key)
	hit := func() {
		if c.Get(key, tags, 0) == nil {
			t.Fatal("a miss")
		}
	}
	if n := testing.AllocsPerRun(100, hit); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// BenchmarkForget forgets ever new tags beside a full cache, and reports the median of the calls that drop a
// generation of the history.
func BenchmarkForget(b *testing.B) {
	c := New[string](clock.New(), 256<<20)
	defer c.Close()
	for n := range 300_000 {
		c.Put(Key{byte(n), byte(n >> 8), byte(n >> 16)}, []Name{Name(2*n + 1)}, sent(c, ""))
	}
	var rotations []time.Duration
	name := Name(1<<32 + 1)
	for b.Loop() {
		name += 2
		if len(c.history.young) < generation {
			c.Forget(name)
			continue
		}
		start := time.Now()
		c.Forget(name)
		rotations = append(rotations, time.Since(start))
	}
	if len(rotations) > 0 {
		slices.Sort(rotations)
		b.ReportMetric(float64(rotations[len(rotations)/2]), "ns/rotation")
	}
}
