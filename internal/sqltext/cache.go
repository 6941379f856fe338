package sqltext

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"
)

const (
	maxCacheBytes = 16 << 20
	maxCachedText = 256 << 10
	cacheSlots    = 2048
)

// A Text is an SQL text and what is known about it. It is safe for concurrent use, and only Pace may be changed.
type Text struct {
	SQL string
	Statement

	// Pace is for the engine to note how the text's last executions went.
	Pace atomic.Uint32

	analyzer *Analyzer
	owned    bool // SQL is not the caller's string
	evicted  atomic.Bool

	sumOnce, looseOnce, redactOnce sync.Once

	sum      [sha256.Size]byte
	loose    uint64
	redacted string
}

// Sum returns the hash of t's normal form.
func (t *Text) Sum() [sha256.Size]byte {
	t.sumOnce.Do(func() {
		var buf [512]byte
		t.sum = sha256.Sum256(t.analyzer.AppendNormal(buf[:0], t.SQL))
	})
	return t.sum
}

// LooseSum returns a hash of t's loose form, which is the same in every process.
func (t *Text) LooseSum() uint64 {
	t.looseOnce.Do(func() {
		var buf [512]byte
		sum := sha256.Sum256(t.analyzer.AppendLoose(buf[:0], t.SQL))
		t.loose = binary.LittleEndian.Uint64(sum[:])
	})
	return t.loose
}

// Redacted returns t without its literals and comments.
func (t *Text) Redacted() string {
	t.redactOnce.Do(func() { t.redacted = t.analyzer.Redact(t.SQL) })
	return t.redacted
}

// Kept returns a Text that may outlive the call. Query builders hand over strings that point into buffers which
// they reuse.
func (t *Text) Kept() *Text {
	if t.owned {
		return t
	}
	kept := &Text{SQL: strings.Clone(t.SQL), Statement: t.Statement, analyzer: t.analyzer, owned: true}
	kept.Word = strings.Clone(t.Word)
	return kept
}

// weight is an upper estimate of the bytes that t holds, with its redacted form.
func (t *Text) weight() uint32 {
	const fixed, perItem = 512, 64
	items := len(t.Session) + len(t.Marker.Tags)
	return uint32(fixed + len(t.SQL) + min(len(t.SQL), maxRedacted) + perItem*items)
}

// A Cache remembers the texts that recur. One gets in on its second sighting, so a stream of texts with their
// values written in is not copied and pushes nothing out. It is safe for concurrent use and starts no goroutine.
type Cache struct {
	analyzer *Analyzer
	seed     maphash.Seed
	texts    *otter.Cache[uint64, *Text]

	// A hit in a slot writes no shared memory, as a read of texts does.
	slots [cacheSlots]struct {
		text atomic.Pointer[Text]
		seen atomic.Uint64 // the upper halves of the last two hashes that missed
	}
}

// NewCache returns an empty Cache.
func NewCache(a *Analyzer) *Cache {
	c := &Cache{analyzer: a, seed: maphash.MakeSeed()}
	c.texts = otter.Must(&otter.Options[uint64, *Text]{
		MaximumWeight: maxCacheBytes,
		Weigher:       func(_ uint64, t *Text) uint32 { return t.weight() },
		Executor:      func(fn func()) { fn() },
		OnDeletion: func(e otter.DeletionEvent[uint64, *Text]) {
			e.Value.evicted.Store(true)
			c.slots[e.Key%cacheSlots].text.CompareAndSwap(e.Value, nil)
		},
	})
	return c
}

// Lookup returns what is known about sql. The result may refer to sql's bytes: see [Text.Kept].
func (c *Cache) Lookup(sql string) *Text {
	if len(sql) > maxCachedText {
		return c.analyze(sql)
	}
	hash := maphash.String(c.seed, sql)
	slot := &c.slots[hash%cacheSlots]
	if t := slot.text.Load(); t != nil && t.SQL == sql {
		return t
	}
	t, ok := c.texts.GetIfPresent(hash)
	if !ok || t.SQL != sql {
		t = c.analyze(sql)
		if seen, mark := slot.seen.Load(), hash>>32; seen>>32 != mark && seen<<32>>32 != mark {
			slot.seen.Store(seen<<32 | mark)
			return t
		}
		t = t.Kept()
		c.texts.Set(hash, t)
	}
	// A slot must not hold on to a text that no longer counts towards the bound.
	if slot.text.Store(t); t.evicted.Load() {
		slot.text.CompareAndSwap(t, nil)
	}
	return t
}

func (c *Cache) analyze(sql string) *Text {
	return &Text{SQL: sql, Statement: c.analyzer.Analyze(sql), analyzer: c.analyzer}
}
