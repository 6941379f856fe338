package cache

import (
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

func newCache(t *testing.T) *Cache[string] {
	c := New[string](clock.New(), 1<<20)
	t.Cleanup(c.Close)
	return c
}

func entry(c *Cache[string], value string, names ...Name) *Entry[string] {
	return &Entry[string]{Value: value, SentAt: c.clock.Tick(), Until: time.Hour, Names: names}
}

func want(t *testing.T, c *Cache[string], key Key, value string, names ...Name) {
	t.Helper()
	got := ""
	if e := c.Get(key, names, c.Forgotten(names), 0); e != nil {
		got = e.Value
	}
	if got != value {
		t.Errorf("with the names %v: got %q, want %q", names, got, value)
	}
}

func TestForgetCoversOnlyItsNames(t *testing.T) {
	c := newCache(t)
	c.Put(Key{1}, entry(c, "kept", 1))
	underWay := entry(c, "sent before", 2)
	c.Forget(2)
	c.Put(Key{2}, underWay)
	want(t, c, Key{1}, "kept", 1)
	want(t, c, Key{1}, "", 1, 2)
	want(t, c, Key{2}, "", 2)
	c.Put(Key{2}, entry(c, "sent after", 2))
	want(t, c, Key{2}, "sent after", 2)
}

func TestDroppedRecordsBringNothingBack(t *testing.T) {
	c := newCache(t)
	c.Put(Key{1}, entry(c, "unrelated", 1))
	c.Put(Key{2}, entry(c, "forgotten", 2))
	underWay := entry(c, "sent before", 2)
	c.Forget(2)
	for n := range Name(3 * generation) {
		c.Forget(100 + n)
	}
	c.Put(Key{3}, underWay)
	want(t, c, Key{1}, "unrelated", 1)
	want(t, c, Key{1}, "", 1, 2)
	want(t, c, Key{2}, "", 2)
	want(t, c, Key{3}, "", 2)
	if n := len(c.records.young) + len(c.records.old); n > 2*generation {
		t.Errorf("%d records are held", n)
	}
}

func TestNewerResultWinsAndKeepsTheLongerWindow(t *testing.T) {
	c := newCache(t)
	older, first, newer := entry(c, "older"), entry(c, "first"), entry(c, "newer")
	newer.Until = time.Second
	for _, e := range []*Entry[string]{first, newer, older} {
		c.Put(Key{}, e)
	}
	if e := c.Get(Key{}, nil, Forgotten{}, time.Minute); e == nil || e.Value != "newer" {
		t.Errorf("got %+v", e)
	}
}
