package pgxcollapse_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A limiter is a tracer that gives statements another context, and cancels that when they end.
type limiter struct {
	limit atomic.Pointer[limit]

	mu     sync.Mutex
	events []string
}

// A limit returns nil to leave a statement's context as it is.
type limit func(ctx context.Context, sql string, args []any) (context.Context, context.CancelFunc)

type limitedKey struct{}

type limited struct {
	sql    string
	cancel context.CancelFunc
}

func (l *limiter) set(f limit) { l.limit.Store(&f) }

func (l *limiter) start(ctx context.Context, sql string, args []any) context.Context {
	value := limited{sql, func() {}}
	if f := l.limit.Load(); f != nil {
		if other, cancel := (*f)(ctx, sql, args); other != nil {
			ctx, value.cancel = other, cancel
		}
	}
	return context.WithValue(ctx, limitedKey{}, value)
}

func (l *limiter) end(ctx context.Context, err error) {
	value := ctx.Value(limitedKey{}).(limited)
	value.cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, fmt.Sprint(value.sql, ": ", err))
}

func (l *limiter) takeEvents() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := l.events
	l.events = nil
	return events
}

func (l *limiter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	return l.start(ctx, data.SQL, data.Args)
}

func (l *limiter) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	l.end(ctx, data.Err)
}

func (l *limiter) TracePrepareStart(ctx context.Context, _ *pgx.Conn, data pgx.TracePrepareStartData) context.Context {
	within, _ := ctx.Value(limitedKey{}).(limited)
	if within.sql != data.SQL {
		return l.start(ctx, "prepare outside its query", nil)
	}
	return l.start(ctx, "prepare "+data.SQL, nil)
}

func (l *limiter) TracePrepareEnd(ctx context.Context, _ *pgx.Conn, data pgx.TracePrepareEndData) {
	l.end(ctx, data.Err)
}

func newLimitedConvoy(t *testing.T, d *database, inTx bool) (*convoy, *limiter) {
	l := new(limiter)
	c := newConvoy(t, d, d.dsn, inTx, func(cfg *pgxpool.Config) { cfg.ConnConfig.Tracer = l })
	return c, l
}

func timeoutFor(limited string, timeout time.Duration) limit {
	return func(ctx context.Context, sql string, _ []any) (context.Context, context.CancelFunc) {
		if !strings.HasPrefix(sql, limited) {
			return nil, nil
		}
		return context.WithTimeout(ctx, timeout)
	}
}

// cancelOnce gives the first read with the given argument a context that the returned function cancels.
func cancelOnce(l *limiter, id int) (cancel func()) {
	cancels := make(chan context.CancelFunc, 1)
	var used atomic.Bool
	l.set(func(ctx context.Context, sql string, args []any) (context.Context, context.CancelFunc) {
		if sql != point || args[0] != id || used.Swap(true) {
			return nil, nil
		}
		ctx, cancel := context.WithCancel(ctx)
		cancels <- cancel
		return ctx, cancel
	})
	return func() { (<-cancels)() }
}

const timedOut = "timeout: context deadline exceeded"

var limitedReads = map[string]func(c *convoy, l *limiter){
	"a deadline ends the read": func(c *convoy, l *limiter) {
		c.shut(c.T)
		l.set(timeoutFor(point, 20*time.Millisecond))
		l.takeEvents()
		want(c.T, "answer", start(func() string { return c.read(c.Context(), waits) })(), timedOut)
		tries := slices.DeleteFunc(l.takeEvents(), func(e string) bool { return !strings.HasPrefix(e, point) })
		want(c.T, "tries", len(tries), 1)
	},
	"a cancellation ends the read": func(c *convoy, l *limiter) {
		c.shut(c.T)
		cancel := cancelOnce(l, waits)
		answer := start(func() string { return c.read(c.Context(), waits) })
		c.awaitGate(c.T, 1)
		cancel()
		want(c.T, "answer", answer(), "canceled")
	},
	"a context that has ended keeps the read from being sent": func(c *convoy, l *limiter) {
		c.sql = "/* sqlcollapse */ SELECT counted()::text || $1::int"
		l.set(timeoutFor(c.sql, 0))
		before := c.executions(c.T)
		refused := "timeout: context already done: context deadline exceeded"
		want(c.T, "alone", c.read(c.Context(), 1), refused)
		want(c.T, "together", c.readTogether(), strings.Repeat(refused, 3))
		want(c.T, "executions", c.executions(c.T), before)
	},
	"ending one statement's context leaves the others alone": func(c *convoy, l *limiter) {
		l.set(timeoutFor("", patience))
		dialled := func() int64 { return c.inner.Stat().NewConnsCount() }
		answers, free := c.lineUp(c.same, 1, 2, 3)
		c.wantAnswers(answers, 1, 2, 3)
		free()
		for range 20 {
			c.wantAnswers(map[int]func() string{1: func() string { return c.read(c.Context(), 1) }}, 1)
		}
		want(c.T, "connections", dialled(), 2)
	},
	"a cancellation ends one read of a pipeline": func(c *convoy, l *limiter) {
		open := c.shut(c.T)
		cancel := cancelOnce(l, 2)
		answers, _ := c.lineUp(c.same, 1, waits, 2, 3)
		c.awaitGate(c.T, 1)
		cancel()
		want(c.T, "the cancelled", answers[2](), "canceled")
		open()
		c.wantAnswers(answers, 1, waits, 3)
	},
	"a deadline ends only the slow read of a pipeline": func(c *convoy, l *limiter) {
		open := c.shut(c.T)
		var quickTries atomic.Int32
		l.set(func(ctx context.Context, sql string, args []any) (context.Context, context.CancelFunc) {
			if sql != point || args[0] != waits && (args[0] != 2 || quickTries.Add(1) > 1) {
				return nil, nil // so that a busy machine cannot fail the second try
			}
			return context.WithTimeout(ctx, 200*time.Millisecond)
		})
		answers, free := c.lineUp(c.same, 1, waits, 2)
		c.awaitGate(c.T, 1)
		free()
		want(c.T, "the slow", answers[waits](), timedOut)
		c.wantAnswers(answers, 2)
		open()
		c.wantAnswers(answers, 1)
	},
}

func TestTheTracersContextBoundsARead(t *testing.T) {
	d := newDatabase(t)
	for name, test := range limitedReads {
		for _, inTx := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/inTx=", inTx), func(t *testing.T) { test(newLimitedConvoy(t, d, inTx)) })
			d.awaitGate(t, 0) // a read that was cut off may still be there
		}
	}
}

func TestTheTracersContextBoundsEachStatementOfATransaction(t *testing.T) {
	d := newDatabase(t)
	t.Run("a slow read does not count against its setup", func(t *testing.T) {
		c, l := newLimitedConvoy(t, d, true)
		open := c.shut(t)
		l.set(timeoutFor("", patience))
		l.takeEvents()
		answer := start(func() string { return c.read(t.Context(), waits) })
		var ended []string
		await(t, "the setup has ended", true, func() bool {
			ended = append(ended, l.takeEvents()...)
			return slices.Contains(ended, setTenant+": <nil>")
		})
		open()
		want(t, "answer", answer(), "t-1:true")
		want(t, "later events", strings.Join(l.takeEvents(), "\n"), point+": <nil>\ncommit: <nil>")
	})
	t.Run("a setup that gets no answer", func(t *testing.T) {
		c, l := newLimitedConvoy(t, d, true)
		l.set(func(ctx context.Context, sql string, _ []any) (context.Context, context.CancelFunc) {
			if sql != setTenant {
				return nil, nil
			}
			c.proxy.Silence()
			return context.WithTimeout(ctx, 200*time.Millisecond)
		})
		defer c.proxy.Cut()
		defer c.proxy.Resume()
		err := start(func() error {
			return pgx.BeginFunc(t.Context(), c.Pool, func(tx pgx.Tx) error {
				if _, err := tx.Exec(t.Context(), setTenant, "a"); err != nil {
					return err
				}
				return tx.QueryRow(t.Context(), point, 1).Scan(nil)
			})
		})()
		if !errors.Is(err, context.DeadlineExceeded) || !pgconn.Timeout(err) {
			t.Errorf("got %v, want a timeout", err)
		}
	})
	t.Run("preparing waits for a lock", func(t *testing.T) {
		c, l := newLimitedConvoy(t, d, true)
		c.sql = "/* sqlcollapse */ SELECT name FROM users WHERE id = $1"
		want(t, "answer", c.read(t.Context(), 1), "ann")
		c.sql += " LIMIT 1"
		locker, err := d.admin.Begin(t.Context())
		check(t, err)
		defer func() { check(t, locker.Rollback(t.Context())) }()
		_, err = locker.Exec(t.Context(), "LOCK users")
		check(t, err)
		l.set(timeoutFor("prepare "+c.sql, 20*time.Millisecond))
		want(t, "answer", start(func() string { return c.read(t.Context(), 1) })(), timedOut)
	})
}
