package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

const (
	// giveUpAfter is how long a question may take on the server.
	giveUpAfter = 30 * time.Second

	// maxNames bounds one question.
	maxNames = 1000

	// maxRounds bounds the questions that one call waits for. Each leads one view or function deeper.
	maxRounds = 64

	// The pause after a failure doubles between these.
	firstPause = time.Second
	lastPause  = time.Minute
)

// Ask sends SQL and returns its rows, with NULL as the empty string.
type Ask func(ctx context.Context, sql string) ([][]string, error)

// A Conn is the way to the database for the questions that one caller starts.
type Conn struct {
	// Ask calls sending once it has its connection. It is called on another goroutine, and never twice at once.
	Ask func(ctx context.Context, sql string, sending func()) ([][]string, error)

	// OnlyOne reports whether the pool has no other connection, so that a slow question would hold every call up.
	OnlyOne func() bool

	// MaxWait is the time that the caller can spare for questions.
	MaxWait time.Duration
}

// A server is the catalog of one kind of database.
type server interface {
	// describe answers for each of the keys, and perhaps for more. Without anySize it may return errLarge instead.
	describe(ctx context.Context, ask Ask, keys []key, anySize bool) (answer, error)

	// isSystemSchema reports whether describe leaves a schema out, since its views have names that users give to
	// tables.
	isSystemSchema(name string) bool
}

// questions is the part of a Catalog that asks. One question runs at a time, and takes all the keys that are wanted.
type questions struct {
	running *question
	wanted  map[key]bool

	lastRenewal lastRenewal

	large    bool // a question has ended with errLarge
	answered bool // some question has been answered
	failed   bool // some question has failed on the server
	retryAt  time.Duration
	pause    time.Duration
}

// refusedLocked reports whether the catalog cannot be asked at all, so that the text has to decide.
func (q *questions) refusedLocked() bool { return q.failed && !q.answered }

type question struct {
	renews    bool // Renew has started it
	anySize   bool // the database is known to be large
	keys      map[key]bool
	patience  time.Duration // it is late once it has been with the server for so long
	sent      chan struct{} // closed when it has its connection
	done      chan struct{}
	startedAt time.Duration
	sentAt    time.Duration // valid once sent is closed
	noConn    error         // valid once done is closed: why it was never sent
	withdraw  func()        // cancels it unless it has been sent
}

func (q *question) wasSent() bool {
	select {
	case <-q.sent:
		return true
	default:
		return false
	}
}

// Asking reports whether a question is running.
func (c *Catalog) Asking() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.running != nil
}

// Await asks, or waits for others who do, until the verdict on t holds. The wait for a connection does not count against
// [Patience]. The error is ErrLate, ctx's, or that of getting a connection from conn.
func (c *Catalog) Await(ctx context.Context, t *sqltext.Text, conn Conn) error {
	var waited time.Duration
	for range maxRounds {
		_, standing, keys := c.judge(t, RenewNow)
		if standing.Holds() {
			return nil
		}
		q, own := c.join(keys, conn)
		if q == nil {
			return ErrLate
		}
		took, err := c.waitFor(ctx, q, own, c.patienceOf(conn)-waited)
		if own && ctx.Err() != nil {
			q.withdraw() // its hooks have nobody's values to read any more
		}
		if err != nil {
			return err
		}
		waited += took
		switch {
		case q.noConn == nil, !own && errors.Is(q.noConn, errWithdrawn):
		case errors.Is(q.noConn, errWithdrawn), c.closing.Err() != nil:
			return ErrLate
		case own:
			return q.noConn
		case outage.Is(q.noConn):
			return ErrLate // or all would dial, one after the other
		}
	}
	return ErrLate
}

// waitFor waits for q to end, and returns how long that took after q was sent.
func (c *Catalog) waitFor(ctx context.Context, q *question, own bool, patience time.Duration) (time.Duration, error) {
	var stuck <-chan time.Time
	if !own && !q.wasSent() && q.sent != nil {
		stuck = time.After(q.startedAt + c.connPatience() - c.clock.Elapsed())
	}
	select {
	case <-q.sent:
	case <-stuck:
		return 0, ErrLate
	case <-q.done:
		return 0, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	var tooLate <-chan time.Time
	if !c.IsLocal() {
		tooLate = time.After(patience)
	}
	start := c.clock.Elapsed()
	select {
	case <-q.done:
		return c.clock.Elapsed() - start, nil
	case <-tooLate:
		return 0, ErrLate
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// join returns the running question, or starts one. It returns nil if waiting is of no use now.
func (c *Catalog) join(keys []key, conn Conn) (q *question, own bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lateLocked() || c.closing.Err() != nil {
		return nil, false
	}
	c.wantLocked(keys)
	switch {
	case c.running != nil:
		return c.running, false
	case len(c.wanted) == 0: // the answer has come since the caller looked
		return answeredQuestion(), false
	}
	return c.startLocked(conn, false), true
}

func answeredQuestion() *question {
	q := &question{done: make(chan struct{})}
	close(q.done)
	return q
}

// wantLocked notes the keys for the next question, unless they have been answered or are being asked about.
func (c *Catalog) wantLocked(keys []key) {
	if c.wanted == nil {
		c.wanted = make(map[key]bool)
	}
	now := c.clock.Elapsed()
	for _, k := range keys {
		e := c.entries[k]
		known := e != nil && e.standing(now, c.generation) == Current
		if !known && len(c.wanted) < maxNames && (c.running == nil || !c.running.keys[k]) {
			c.wanted[key{k.isFunction, strings.Clone(k.name)}] = true
		}
	}
}

var (
	errWithdrawn = errors.New("the question's caller has left")
	errHoldsUp   = errors.New("the question was slow, and held the pool's only connection")
	errTooLong   = fmt.Errorf("the question took more than %v", giveUpAfter)
)

func (c *Catalog) startLocked(conn Conn, renews bool) *question {
	if c.analyzer.Dialect() == sqltext.Postgres {
		c.wantLocked([]key{allFunctions}) // or a view's functions would take another round
	}
	q := &question{
		renews:    renews,
		anySize:   c.large,
		keys:      c.wanted,
		patience:  c.patienceLocked(conn),
		startedAt: c.clock.Elapsed(),
		sent:      make(chan struct{}),
		done:      make(chan struct{}),
	}
	c.wanted = nil
	c.running = q
	ctx, cancel := context.WithCancelCause(c.closing)
	q.withdraw = func() {
		if !q.wasSent() {
			cancel(errWithdrawn)
		}
	}
	go c.run(ctx, cancel, q, conn)
	return q
}

func (c *Catalog) run(ctx context.Context, cancel context.CancelCauseFunc, q *question, conn Conn) {
	defer cancel(nil)
	var generation int
	sending := sync.OnceFunc(func() {
		c.mu.RLock()
		generation = c.generation
		c.mu.RUnlock()
		q.sentAt = c.clock.Elapsed()
		close(q.sent)
	})
	go c.limit(ctx, cancel, q, conn)
	answer, err := c.describe(ctx, q, func(ctx context.Context, sql string) ([][]string, error) {
		return conn.Ask(ctx, sql, sending)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if c.finish(q, answer, generation, err) {
		c.refused(err)
	}
	close(q.done)
}

// limit cancels a question that takes too long. It returns when ctx ends.
func (c *Catalog) limit(ctx context.Context, cancel context.CancelCauseFunc, q *question, conn Conn) {
	select {
	case <-q.sent:
	case <-time.After(giveUpAfter):
		q.withdraw()
	case <-ctx.Done():
		return
	}
	tooLong := time.After(giveUpAfter)
	select {
	case <-time.After(q.patience):
		if !c.IsLocal() && conn.OnlyOne() {
			cancel(errHoldsUp)
		}
	case <-ctx.Done():
	}
	select {
	case <-tooLong:
		cancel(errTooLong)
	case <-ctx.Done():
	}
}

func (c *Catalog) describe(ctx context.Context, q *question, ask Ask) (_ answer, err error) {
	defer func() {
		if p := recover(); p != nil { // the call will meet the same panic by itself
			err = fmt.Errorf("%w: panic: %v", ErrLate, p)
		}
	}()
	keys := make([]key, 0, len(q.keys))
	for k := range q.keys {
		keys = append(keys, k)
	}
	answer, err := c.describeOrReuse(ctx, q, ask, keys)
	if err != nil {
		return nil, err
	}
	for _, k := range keys {
		answer.of(k) // that there is nothing of the name is an answer too
	}
	return answer, nil
}

// queryCanceled is the state of PostgreSQL's statement_timeout.
const queryCanceled = "57014"

// finish takes in the end of a question. It reports whether that has failed on the server.
func (c *Catalog) finish(q *question, a answer, generation int, err error) (failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = nil
	switch {
	case err == nil:
		if c.refusedLocked() { // until now the text has decided
			c.floor = c.clock.Tick()
			c.endPeriodLocked()
		}
		c.answered = true
		c.pause = 0
		c.storeLocked(a, q.sentAt, generation)
	case err == errLarge:
		c.large = true
	case !q.wasSent():
		q.noConn = err
	case errors.Is(err, errWithdrawn), c.closing.Err() != nil:
	case outage.Is(err) && outage.SQLState(err) != queryCanceled: // that says nothing about the catalog
		q.noConn = errors.Join(ErrLate, err)
	default:
		c.pause = min(max(2*c.pause, firstPause), lastPause)
		c.retryAt = c.clock.Elapsed() + c.pause
		// A question that was cut short might yet have been answered. So the catalog counts as hung only after it has been
		// slow for as long as one question may take, and never if it is merely large.
		if err != errHoldsUp || c.pause >= giveUpAfter && !c.large {
			c.failed = true
		}
		return true
	}
	return false
}
