package engine_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestOneExecutionForEachExpiry(t *testing.T) {
	for name, cfg := range map[string]sc.Config{"Pool zero": {}, "MaxOpen": pooled(4)} {
		runPoolCase(t, name, cfg, func(r *rig) {
			ctx := allow(sc.MaxAge(sec))
			for _, c := range r.crowd(ctx, 1000) {
				c.gets(1)
			}
			r.write()
			r.at(took + sec - 1) // the age counts from the arrival
			r.read(ctx).gets(1).as(sc.OutcomeCached)
			pass(1)
			for _, c := range r.crowd(ctx, 1000) {
				c.gets(2)
			}
			r.wantSent(0, took+sec)
		})
	}
}

func TestKeptForTheLongestWindowOfItsWaiters(t *testing.T) {
	run(t, sc.Config{}, func(r *rig) {
		r.read(allow())
		r.read(allow(sc.MaxAge(sec), sc.StaleIfError(2*sec)))
		r.read(allow(sc.MaxAge(2 * sec)))
		r.at(took + 3*sec - 1)
		r.read(allow(sc.MaxAge(time.Hour))).gets(1)
		pass(1)
		r.read(allow(sc.MaxAge(time.Hour))).gets(2)
	})
}

func TestWhatIsNotKept(t *testing.T) {
	keep := allow(sc.MaxAge(time.Hour))
	for name, c := range map[string]struct {
		ctx    context.Context
		server server
	}{
		"default level":        {allow(), taking(took)},
		"Relaxed":              {allow(sc.Relaxed()), taking(took)},
		"Strict with MaxAge":   {allow(sc.Strict(), sc.MaxAge(time.Hour)), taking(took)},
		"error":                {keep, failing(denied)},
		"error after rows":     {keep, table(2, nil, func(context.Context) error { return denied })},
		"beyond MaxCacheBytes": {keep, kib(20)},
	} {
		runCase(t, name, sc.Config{MaxCacheBytes: 16 << 10}, func(r *rig) {
			r.serve(c.server)
			r.read(c.ctx).wait()
			equal(r, "CacheBytes", r.Stats().CacheBytes, 0)
			r.serve(taking(took))
			r.read(keep).gets(2)
		})
	}
}

func TestOlderFlightDoesNotReplaceANewerResult(t *testing.T) {
	run(t, sc.Config{}, func(r *rig) {
		keep := allow(sc.MaxAge(time.Hour))
		r.serve(taking(sec, took))
		slow := r.read(keep)
		r.ForgetScope(bg)
		r.read(keep).gets(2)
		slow.gets(1)
		r.read(keep).gets(2).as(sc.OutcomeCached)
	})
}

// fallingBack accepts a result for a second, and during an outage for a minute more.
func fallingBack() context.Context { return allow(sc.MaxAge(sec), sc.StaleIfError(time.Minute)) }

func TestStaleIfErrorHidesOnlyOutages(t *testing.T) {
	unreachable := &net.OpError{Op: "read", Err: errors.New("connection reset")}
	failDials := func(err error) func(*rig) {
		return func(r *rig) {
			r.fake.OnReset = func(context.Context, *fakedb.Conn) error { return driver.ErrBadConn }
			r.fake.OnConnect = func(context.Context, *fakedb.Conn) error { return err }
		}
	}
	serving := func(s server) func(*rig) { return func(r *rig) { r.serve(s) } }
	for name, c := range map[string]struct {
		spoil  func(*rig)
		hidden bool
	}{
		"no connection":    {failDials(unreachable), true},
		"ErrBadConn":       {serving(failing(driver.ErrBadConn)), true},
		"net.Error":        {serving(failing(fmt.Errorf("query: %w", unreachable))), true},
		"ErrUnexpectedEOF": {serving(failing(io.ErrUnexpectedEOF)), true},
		"class 08":         {serving(failing(pgError("08006"))), true},
		"class 53":         {serving(failing(pgError("53300"))), true},
		"class 57":         {serving(failing(shutdown)), true},
		"lost after rows":  {serving(table(2, nil, func(context.Context) error { return unreachable })), true},
		"ErrTimeout":       {serving(taking(time.Hour)), true},
		"ErrOverloaded":    {func(r *rig) { r.read(allow()) }, true},

		"permission denied": {serving(failing(denied)), false},
		"wrong password":    {failDials(pgError("28P01")), false},
		"missing table":     {serving(failing(pgError("42P01"))), false},
		"any other error":   {serving(failing(errors.New("no"))), false},
		"panic":             {serving(func(context.Context, int64) (*fakedb.Result, error) { panic("no") }), false},
	} {
		runCase(t, name, sc.Config{Timeout: sec, MaxWaiters: 1}, func(r *rig) {
			r.read(fallingBack()).gets(1)
			r.at(2 * sec)
			c.spoil(r)
			got := r.read(fallingBack()).wait()
			if got.event.Err == nil {
				r.Error("the event has no error")
			}
			if !c.hidden {
				got.fails(got.event.Err)
				return
			}
			equal(r, "rows", got.gets(1).as(sc.OutcomeStale).rows, 1)
			s := r.Stats()
			equal(r, "Stale, Cached, Refused", [3]int64{s.Stale, s.Cached, s.Refused}, [3]int64{1, 1, 0})
		})
	}
}

func TestStaleIfErrorLimits(t *testing.T) {
	outage := func(r *rig) {
		r.read(fallingBack()).gets(1)
		r.serve(failing(shutdown))
		r.at(2 * sec)
	}
	runCase(t, "the window ends", sc.Config{}, func(r *rig) {
		outage(r)
		r.at(sec + time.Minute - 1)
		inside := r.read(fallingBack())
		pass(1)
		beyond := r.read(allow(sc.Strict()))
		inside.gets(1)
		beyond.fails(shutdown)
		r.read(fallingBack()).fails(shutdown)
	})
	runCase(t, "each waiter by its own options", sc.Config{}, func(r *rig) {
		outage(r)
		plain, short, long := r.read(allow()), r.read(allow(sc.StaleIfError(sec))), r.read(fallingBack())
		plain.fails(shutdown)
		short.fails(shutdown)
		long.gets(1)
		r.wantSent(0, 2*sec, 2*sec+took) // a lost connection fails its starter, and the one with no stale result tries again
	})
	runCase(t, "both windows start when MaxAge ends", sc.Config{}, func(r *rig) {
		outage(r)
		r.read(allow(sc.MaxAge(sec), sc.StaleWhileRevalidate(900*ms), sc.StaleIfError(900*ms))).fails(shutdown)
	})
	runCase(t, "the caller's own cancellation", sc.Config{}, func(r *rig) {
		outage(r)
		r.read(fallingBack()).leave().fails(context.Canceled).as(sc.OutcomeCanceled)
		r.read(r.within(fallingBack(), ms)).fails(context.DeadlineExceeded).as(sc.OutcomeCanceled)
	})
	runCase(t, "a call that MaxOverflow let run alone", sc.Config{MaxWaiters: 1, MaxOverflow: 1}, func(r *rig) {
		outage(r)
		for _, c := range r.crowd(fallingBack(), 3) {
			c.gets(1).as(sc.OutcomeStale)
		}
	})
}

func TestAnotherCallsReloadDoesNotShortenStaleIfError(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		careful := allow(sc.MaxAge(sec), sc.StaleIfError(time.Hour))
		r.read(careful).gets(1)
		r.at(2 * sec)
		r.read(allow(sc.MaxAge(sec))).gets(2)
		r.at(time.Minute)
		r.serve(failing(shutdown))
		r.read(careful).gets(2).as(sc.OutcomeStale)
	})
}

func TestCacheThatCannotWorkWarns(t *testing.T) {
	for want, c := range map[string]struct {
		maxAge   time.Duration
		maxBytes int64
	}{"less than a millisecond": {60, 0}, "MaxCacheBytes": {time.Hour, 64}} {
		runLogged(t, sc.Config{MaxCacheBytes: c.maxBytes}, func(r *rig, log *strings.Builder) {
			r.read(allow(sc.MaxAge(c.maxAge))).gets(1)
			pass(ms)
			r.read(allow(sc.MaxAge(c.maxAge))).gets(2)
			equal(r, want, strings.Count(log.String(), want), 1)
		})
	}
}
