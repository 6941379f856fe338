package sqltext

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"unsafe"
)

func longSelect(n int) string { return "SELECT a" + strings.Repeat(", a", n/3) + " FROM t" }

func TestCacheKeepsWhatRecurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left
		c := NewCache(analyzer(t, Postgres))
		texts := []string{longSelect(100 << 10)}
		for i := range 200 { // enough for some to share a slot
			texts = append(texts, "SELECT "+strconv.Itoa(i))
		}
		for round, want := range []int{0, len(texts), len(texts)} {
			cached := 0
			for _, sql := range texts {
				if got := c.Lookup(sql); got.Owned() == got && got == c.Lookup(sql) && got.SQL == sql {
					cached++
				}
			}
			if cached < want-5 || cached > want+5 { // the hashes are random
				t.Errorf("round %d: %d texts are cached, want %d", round, cached, want)
			}
		}
		if c.Lookup(texts[0]) != c.Lookup(strings.Clone(texts[0])).Owned() {
			t.Error("the long text is not cached")
		}
	})
}

func TestKeptOutlivesTheCallersBytes(t *testing.T) {
	a := analyzer(t, Postgres)
	c := NewCache(a)
	for _, sql := range []string{
		"-- name: A :one\n/* sqlcollapse tag=b */ SELECT f(1)", "SET c = 1", longSelect(maxCachedText) + " WHERE f(1)",
	} {
		for range 3 {
			buf := []byte(sql)
			kept := c.Lookup(unsafe.String(&buf[0], len(buf))).Owned()
			clear(buf)
			if kept.SQL != sql || !reflect.DeepEqual(kept.Statement, a.Analyze(sql)) || kept.Redacted() != a.Redact(sql) ||
				kept.Sum() != sha256.Sum256(a.AppendNormal(nil, sql)) {
				t.Errorf("%.60q became %.60q, %+v", sql, kept.SQL, kept.Statement)
			}
		}
	}
}

func TestLooseSum(t *testing.T) {
	sum := func(sql string) uint64 { return NewCache(analyzer(t, Postgres)).Lookup(sql).LooseSum() }
	if a := sum("SELECT a"); a != sum(`select "a";`) || a == sum("SELECT b") {
		t.Error("the sum does not follow the loose form")
	}
}

func TestCacheIsBounded(t *testing.T) {
	c := NewCache(analyzer(t, Postgres))
	filler := strings.Repeat("x", 100<<10)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 150 {
				sql := fmt.Sprintf("INSERT INTO t VALUES ('%s', %d, %d)", filler, worker, i)
				for range 3 {
					if c.Lookup(sql).SQL != sql {
						t.Error("got another text")
					}
				}
			}
		})
	}
	wg.Wait()
	c.texts.CleanUp()

	held := make(map[*Text]bool)
	for text := range c.texts.Values() {
		held[text] = true
	}
	for i := range c.slots {
		if text := c.slots[i].text.Load(); text != nil {
			held[text] = true
		}
	}
	if n := len(held) * len(filler); n > maxCacheBytes || n < maxCacheBytes/2 {
		t.Errorf("%d bytes are held", n)
	}
}

func BenchmarkLookup(b *testing.B) {
	c := NewCache(analyzer(b, Postgres))
	for _, text := range []string{benchTexts[0].text, longSelect(11 << 10)} {
		b.Run(strconv.Itoa(len(text)), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.Lookup(text).Sum()
			}
		})
	}
}
