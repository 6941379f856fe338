package sqltext

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"
)

const (
	maxCacheBytes = 16 << 20
	maxCachedText = 256 << 10
	cacheSlots    = 2048
)

// A Text is an SQL text and what is known about it. It is safe for concurrent use, and only Pace and Verdict
// may be changed.
type Text struct {
	SQL string
	Statement

	// Pace is for the engine to note how the text's last executions went.
	Pace atomic.Uint32

	// Verdict is for the catalog. It is nil until the text has been judged.
	Verdict atomic.Pointer[Verdict]

	// IfSet is the text as it is to be treated where all of its Settings are set. It is nil if it has none.
	IfSet *Text

	analyzer *Analyzer
	owned    bool // SQL is not the caller's string
	evicted  atomic.Bool

	sumOnce, looseOnce, redactOnce, fingerprintOnce, outlineOnce sync.Once

	sum         [sha256.Size]byte
	loose       uint64
	redacted    string
	fingerprint uint64
	outline     *Outline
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

// weight is an upper estimate of the bytes that t holds, with its redacted form.
func (t *Text) weight() uint32 {
	const fixed, perItem = 768, 64
	items := len(t.Session) + len(t.Marker.Tags) + len(t.Settings)
	return uint32(fixed + len(t.SQL) + min(len(t.SQL), maxRedacted) + perItem*items)
}

// A Cache remembers the texts that recur. One gets in on its second sighting, so a stream of texts with their
// values written in is not copied and pushes nothing out. It is safe for concurrent use and starts no goroutine.
type Cache struct {
	analyzer *Analyzer
	seed     maphash.Seed
	texts    *otter.Cache[uint64, *Text]

	// A text is looked for here first, because each read of texts writes memory that all goroutines share.
	slots [cacheSlots]slot
}

type slot struct {
	text   atomic.Pointer[Text]
	missed atomic.Uint64 // 16 bits of each of the last four hashes that missed
}

// missedBefore notes a miss, and reports whether it is a repeat. A wrong answer costs only time.
func (s *slot) missedBefore(hash uint64) bool {
	missed := s.missed.Load()
	mark := hash>>48 | 1
	for rest := missed; rest != 0; rest >>= 16 {
		if rest&0xFFFF == mark {
			return true
		}
	}
	s.missed.Store(missed<<16 | mark)
	return false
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
			c.slotOf(e.Value.SQL).text.CompareAndSwap(e.Value, nil)
		},
	})
	return c
}

// Lookup returns what is known about sql. The result may refer to sql's bytes: see [Text.Owned].
func (c *Cache) Lookup(sql string) *Text {
	if len(sql) > maxCachedText {
		return c.analyze(sql)
	}
	slot := c.slotOf(sql)
	if t := slot.text.Load(); t != nil && t.SQL == sql {
		return t
	}
	hash := maphash.String(c.seed, sql)
	t, ok := c.texts.GetIfPresent(hash)
	if !ok || t.SQL != sql {
		t = c.analyze(sql)
		if !c.slots[hash%cacheSlots].missedBefore(hash) {
			return t
		}
		t = t.Owned()
		c.texts.Set(hash, t)
	}
	// A slot must not hold on to a text that no longer counts towards the bound.
	slot.text.Store(t)
	if t.evicted.Load() {
		slot.text.CompareAndSwap(t, nil)
	}
	return t
}

// slotOf hashes only the end of a long text, which is where those with the same columns differ.
func (c *Cache) slotOf(sql string) *slot {
	const tail = 512
	hash := maphash.String(c.seed, sql[max(len(sql)-tail, 0):])
	return &c.slots[(hash+uint64(len(sql)))%cacheSlots]
}

func (c *Cache) analyze(sql string) *Text {
	t := &Text{SQL: sql, Statement: c.analyzer.Analyze(sql), analyzer: c.analyzer}
	if t.Settings != nil {
		t.IfSet = t.With(c.analyzer.readAllowingSettings(sql))
	}
	return t
}
