// Package check finds missed evictions: cached rows that have changed though nothing evicted them.
//
// Two results of one call that have different rows make a doubt. It stands for a while, since an eviction may be on its
// way. If by then none of the call's names has been forgotten since the earlier result was sent, and no write with one
// of them is in progress, it becomes a [Finding]. A false alarm is costly, so whatever is unclear is dropped.
//
// The package sends nothing, and decides no caller's rows.
package check

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

const maxDoubts = 1024

// A Handle is what a Checker needs from the engine.
type Handle interface {
	// Hold is that of the cache.
	Hold(names []cache.Name) (release func())

	// MayBeEvicted reports whether a result of t with these names, sent at the given instant, has been put out of reach,
	// or may be by something that the handle cannot tell yet.
	MayBeEvicted(t *sqltext.Text, names []cache.Name, sentAt clock.Instant) bool

	// Patience is how long an eviction can take to follow its commit.
	Patience() time.Duration

	Reach(t *sqltext.Text) sqltext.Reach

	// Found is called for each finding, on a goroutine of its own.
	Found(t *sqltext.Text, f *Finding)
}

// A Result is what is kept of one execution's rows.
type Result struct {
	Checksum Checksum
	SentAt   clock.Instant // no later than it was sent
	Names    []cache.Name  // all that it can be forgotten by
}

// A Read is the call that two Results answer.
type Read struct {
	Key         cache.Key
	Text        *sqltext.Text // may refer to the caller's memory
	ContextTags int
}

// A Stream is the change stream's hold on a result.
type Stream struct {
	MaxLag time.Duration

	// ShowsUnchanged reports whether the stream has passed the given instant, and has had no change to the result.
	ShowsUnchanged func(until clock.Instant) bool

	// Release is called when the Checker has done with it.
	Release func()
}

// A Checker serves one handle. It is safe for concurrent use.
type Checker struct {
	handle Handle
	clock  *clock.Clock

	inUse    atomic.Bool // a result with tags has been cached
	results  results
	writes   writeLog
	open     openWrites
	findings findings

	// Hits counts the cache hits that are being run again.
	Hits Tasks

	mu      sync.Mutex
	doubts  map[doubtKey]*doubt
	waiting Tasks // the doubts
	closed  bool
}

// A doubt is a change of rows that nothing has explained so far.
type doubt struct {
	text    *sqltext.Text
	names   []cache.Name
	since   clock.Instant // the earlier result was sent
	until   clock.Instant // both had arrived
	stream  *Stream       // nil if it is the tags that are in doubt
	finding Finding

	timer *time.Timer
	end   func()
}

// A doubtKey is equal for two comparisons that have seen the same change.
type doubtKey struct {
	key cache.Key
	sum uint64
}

// New returns a Checker that has seen nothing.
func New(h Handle, c *clock.Clock) *Checker { return &Checker{handle: h, clock: c} }

// Cached takes a result with tags that is cached for the given time, and compares it with the call's last.
func (c *Checker) Cached(read Read, r Result, cacheFor time.Duration) {
	if last, release, found := c.remember(read, r, cacheFor); found {
		defer release()
		c.compare(read, last, r, nil)
	}
}

// Rechecked takes a cached result that has answered a call, and the result of running that again. It reports whether
// their rows differ. stream is nil unless it is the change stream that holds the cached one.
func (c *Checker) Rechecked(read Read, cached, fresh Result, cacheFor time.Duration, stream *Stream) bool {
	if stream == nil {
		if _, release, found := c.remember(read, fresh, cacheFor); found {
			defer release()
		}
	}
	inDoubt := c.compare(read, cached, fresh, stream)
	if !inDoubt && stream != nil {
		stream.Release()
	}
	return cached.Checksum.differs(fresh.Checksum)
}

// remember returns the result that r replaces. Its names are held until release is called.
func (c *Checker) remember(read Read, r Result, cacheFor time.Duration) (last Result, release func(), found bool) {
	if !c.inUse.Load() {
		c.inUse.Store(true)
	}
	now := c.clock.Elapsed()
	return c.results.swap(read.Key, &remembered{
		Result:    r,
		statement: read.Text.Fingerprint(),
		overdueAt: clock.Add(clock.Add(now, cacheFor), max(cacheFor, time.Minute)),
		release:   c.handle.Hold(r.Names),
	}, now)
}

// compare reports whether it has made a doubt, which then releases stream.
func (c *Checker) compare(read Read, a, b Result, stream *Stream) bool {
	if !a.Checksum.differs(b.Checksum) {
		return false
	}
	d := &doubt{names: a.Names, since: min(a.SentAt, b.SentAt), until: c.clock.Tick(), stream: stream}
	if !slices.Equal(a.Names, b.Names) {
		d.names = slices.Concat(a.Names, b.Names)
	}
	if c.handle.MayBeEvicted(read.Text, d.names, d.since) {
		return false
	}
	reach := c.handle.Reach(read.Text)
	if reach.Varies {
		return false
	}
	d.text = read.Text.Owned()
	d.finding = blame(describe(d.text, read.ContextTags), reach.Tables, c.writes.since(d.since), stream != nil)
	d.finding.Fingerprint = d.text.Fingerprint()

	// The difference may be the server's own choice. It then takes a write that is plainly wrong to raise an alarm.
	mayBeOrder := a.Checksum.Rows == b.Checksum.Rows && (reach.Unordered || reach.Sums && b.Checksum.Floats)
	if mayBeOrder && !HasPlainFault(&d.finding) {
		return false
	}
	return c.keep(doubtKey{read.Key, a.Checksum.Sum}, d)
}

// keep has d decided when its time is up.
func (c *Checker) keep(key doubtKey, d *doubt) bool {
	patience := c.handle.Patience()
	if d.stream != nil {
		patience = clock.Add(patience, d.stream.MaxLag)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(c.doubts) == maxDoubts || c.doubts[key] != nil {
		return false
	}
	if c.doubts == nil {
		c.doubts = make(map[doubtKey]*doubt)
	}
	c.doubts[key] = d
	release, done := c.handle.Hold(d.names), c.waiting.Begin()
	d.end = func() {
		if d.stream != nil {
			d.stream.Release()
		}
		release()
		done()
	}
	d.timer = time.AfterFunc(patience, func() { c.decide(key, d) })
	return true
}

func (c *Checker) decide(key doubtKey, d *doubt) {
	defer d.end()
	c.mu.Lock()
	delete(c.doubts, key)
	c.mu.Unlock()

	// A write forgets before it stops being open, so in this order none can slip between the two.
	if c.open.hasAny(d.names, c.clock.Elapsed()) || c.handle.MayBeEvicted(d.text, d.names, d.since) {
		return
	}
	if d.stream != nil && !d.stream.ShowsUnchanged(d.until) {
		return
	}
	c.findings.add(&d.finding)
	c.handle.Found(d.text, &d.finding)
}

// Wait returns once the checks of hits that have begun have ended, and the doubts that there are then have been decided.
func (c *Checker) Wait(ctx context.Context) error {
	if err := c.Hits.Wait(ctx); err != nil {
		return err
	}
	return c.waiting.Wait(ctx)
}

// Close drops the doubts and the results.
func (c *Checker) Close() {
	c.results.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for key, d := range c.doubts {
		if d.timer.Stop() {
			delete(c.doubts, key)
			d.end()
		}
	}
}
