package differential

import (
	"context"
	"fmt"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// A player plays one script on one pool.
type player struct {
	*site
	settings
	pool     pool
	wrapper  wrapper      // nil on a bare pool
	acquired func() int64 // counts the connections taken from a pgxpool
	tracer   tracer
	txs      [maxTransactions + 1]*openTx // by name; the first is always nil
	times    []string                     // that the server has shown
	closing  sync.WaitGroup
}

// A txName says which of a script's transactions a step is for.
type txName int

const onPool txName = 0

const maxTransactions = 3

func (n txName) String() string {
	if n == onPool {
		return "pool"
	}
	return fmt.Sprint("tx", int(n))
}

// An openTx is a transaction, with those that are nested in it.
type openTx struct {
	levels []txLevel
	cancel context.CancelFunc // of Begin's context
}

type txLevel struct {
	transaction
	tagged bool // Begin's context has every tag
}

func (t *openTx) innermost() txLevel { return t.levels[len(t.levels)-1] }

func (t *openTx) tagged() bool {
	return t != nil && slices.ContainsFunc(t.levels, func(l txLevel) bool { return l.tagged })
}

// skipped is the outcome of a step whose transaction is not open, as happens once a script is shortened.
const skipped = "skipped"

// play returns the outcome of each step, and then what was committed.
func (s *site) play(sc script, wrap bool) (outcomes []string) {
	s.pg.Exec(resetTables)
	p := &player{site: s, settings: sc.settings}
	p.open(wrap)
	watchdog := time.AfterFunc(2*rig.Patience, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("%s hangs (wrapped: %t) in %v", s.name, wrap, sc))
	})
	defer watchdog.Stop()

	for _, step := range sc.steps {
		outcomes = append(outcomes, step.play(p))
	}
	ends := p.commitAll()
	stats := p.stats()
	s.coverage.shared += stats.Shared
	s.coverage.cached += stats.Cached
	p.pool.close()
	p.closing.Wait()
	return append(outcomes, ends+ask[string](s, showTables)+p.tracer.summary())
}

func (p *player) stats() sqlcollapse.Stats {
	if p.wrapper == nil {
		return sqlcollapse.Stats{}
	}
	return p.wrapper.Stats()
}

// commitAll ends every transaction, and waits until the server has too.
func (p *player) commitAll() (outcomes string) {
	for name, tx := range p.txs {
		if tx != nil {
			outcomes += fmt.Sprintf("%v commits: %v; ", txName(name), outcome{err: p.end(txName(name), true)})
		}
	}
	p.awaitIdle()
	return outcomes
}

func (p *player) end(name txName, commit bool) error {
	tx := p.txs[name]
	p.txs[name] = nil
	defer tx.cancel()
	if commit {
		return tx.levels[0].commit(context.Background())
	}
	return tx.levels[0].rollback(context.Background())
}

// sender returns nil if that transaction is not open.
func (p *player) sender(name txName) sender {
	switch {
	case name == onPool:
		return p.pool
	case p.txs[name] == nil:
		return nil
	}
	return p.txs[name].innermost().transaction
}

// A call is a statement, and all that a program chooses when it sends one.
type call struct {
	statement
	id     int
	method method
	mark   mark
	tagsIn tagPlace
	tenant string // in the context
}

type mark string

const (
	unmarked      mark = "unmarked"
	allowed       mark = "Allow"
	strict        mark = "Strict"
	relaxed       mark = "Relaxed"
	commented     mark = "comment"
	cached        mark = "MaxAge"
	cachedComment mark = "max-age"
	bypassed      mark = "Bypass"
)

type tagPlace string

const (
	inComment tagPlace = "comment"
	inContext tagPlace = "context"
	inBegin   tagPlace = "Begin" // for a write whose transaction has the tags; otherwise in the comment
)

func (c call) String() string {
	text := fmt.Sprintf("%s %q %v, %s", c.method, c.sql, c.args(0), c.mark)
	if c.tags() != nil {
		text += ", tags in " + string(c.tagsIn)
	}
	if c.tenant != "" {
		text += ", as " + c.tenant
	}
	return text
}

func (c call) tags() []string {
	if c.writeTags == nil && (c.mark == cached || c.mark == cachedComment) {
		return c.readTags
	}
	return c.writeTags
}

func (c call) args(gate int) (args []any) {
	if c.argument != nil {
		args = append(args, c.argument)
	} else if strings.Contains(c.sql, "$1") {
		args = append(args, c.id)
	}
	if strings.Contains(c.sql, "$2") {
		args = append(args, gate)
	}
	return args
}

// marked returns the context and the text that carry c's mark, tags and tenant. tx is nil on the pool.
func (c call) marked(ctx context.Context, tx *openTx) (context.Context, string) {
	ctx = context.WithValue(ctx, tenantKey{}, c.tenant)
	var words []string
	switch c.mark {
	case allowed:
		ctx = sqlcollapse.Allow(ctx)
	case strict:
		ctx = sqlcollapse.Allow(ctx, sqlcollapse.Strict())
	case relaxed:
		ctx = sqlcollapse.Allow(ctx, sqlcollapse.Relaxed())
	case cached:
		ctx = sqlcollapse.Allow(ctx, sqlcollapse.MaxAge(time.Hour))
	case cachedComment:
		words = append(words, "max-age=1h")
	case bypassed:
		ctx = sqlcollapse.Bypass(ctx)
	}
	if c.global && c.mark != unmarked {
		words = append(words, "global")
	}
	for _, tag := range c.tags() {
		switch {
		case c.tagsIn == inContext:
			ctx = sqlcollapse.WithTags(ctx, strings.Replace(tag, "$1", strconv.Itoa(c.id), 1))
		case c.tagsIn == inComment || c.writeTags == nil || !tx.tagged():
			words = append(words, "tag="+tag)
		}
	}
	if words == nil && c.mark != commented {
		return ctx, c.sql
	}
	return ctx, fmt.Sprintf("/* sqlcollapse %s */ %s", strings.Join(words, " "), c.sql)
}

// send makes a call on the pool or in an open transaction. Several goroutines may use it at once.
func (p *player) send(ctx context.Context, name txName, c call, gate int) outcome {
	ctx, query := c.marked(ctx, p.txs[name])
	return p.sender(name).send(ctx, c.method, query, c.args(gate))
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\d [\d:.]+[+-]\d\d`)

// numberTimes replaces each time by a number, which is the same for equal times.
func (p *player) numberTimes(text string) string {
	return timestamp.ReplaceAllStringFunc(text, func(t string) string {
		if !slices.Contains(p.times, t) {
			p.times = append(p.times, t)
		}
		return fmt.Sprint("time ", slices.Index(p.times, t))
	})
}

// soon polls for at most d, and reports whether the condition came true.
func soon(d time.Duration, condition func() bool) bool {
	for start := time.Now(); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > d {
			return false
		}
	}
	return true
}
