package engine_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

const (
	ms  = time.Millisecond
	sec = time.Second

	query  = "SELECT n FROM t"
	byID   = "SELECT n FROM t WHERE id = $1"
	update = "UPDATE t SET n = n + 1"

	// took is how long a read takes unless a test says otherwise.
	took = 100 * ms
)

var bg = context.Background()

func allow(opts ...sc.Option) context.Context { return sc.Allow(bg, opts...) }

func pooled(maxOpen int) sc.Config { return sc.Config{Pool: sc.Pool{MaxOpen: maxOpen}} }

// sized returns the full count, or the small one where tests run slowly.
func sized(full, small int) int {
	if raceDetector || testing.Short() {
		return small
	}
	return full
}

// sleep is time.Sleep that ends with ctx.
func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 { // under synctest, timers that are due at once can crash the race detector
		return ctx.Err()
	}
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// pass moves the clock on, and lets everything that is due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// A server answers the nth read, counted from 1. By default the answer is n itself, so that a caller's rows
// tell which execution they came from.
type server func(ctx context.Context, n int64) (*fakedb.Result, error)

// taking returns a server whose reads take these times. The last one repeats.
func taking(times ...time.Duration) server {
	return func(ctx context.Context, n int64) (*fakedb.Result, error) {
		return fakedb.Row(n), sleep(ctx, times[min(int(n), len(times))-1])
	}
}

func failing(err error) server {
	return func(ctx context.Context, _ int64) (*fakedb.Result, error) {
		if ended := sleep(ctx, took); ended != nil {
			return nil, ended
		}
		return nil, err
	}
}

// A pgError is a server's error with its SQLSTATE.
type pgError string

func (e pgError) Error() string    { return "SQLSTATE " + string(e) }
func (e pgError) SQLState() string { return string(e) }

// A rig is a wrapped fake database in a synctest bubble. Its times count from its start.
type rig struct {
	*testing.T
	collapser
	front
	db     *database
	sql    *sql.DB // nil on pgx
	fake   *fakedb.DB
	start  time.Time
	server atomic.Pointer[server]

	mu   sync.Mutex
	sent []time.Duration // of each read
}

// run runs test on both front ends. What cfg and test refer to is used twice.
func run(t *testing.T, cfg sc.Config, test func(*rig)) {
	t.Helper()
	eachFront(t, func(t *testing.T, f front) { f.run(t, cfg, test) })
}

// run gives test a rig, and checks afterwards that nothing is left.
func (f front) run(t *testing.T, cfg sc.Config, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, front: f, start: time.Now()}
		r.fake = &fakedb.DB{Handle: r.handle}
		r.serve(taking(took))
		cfg.OnQuery = func(ctx context.Context, e sc.Event) {
			if c, ok := ctx.Value(callKey{}).(*call); ok {
				c.event = e
			}
		}
		r.db, r.collapser = f.open(t, r.fake, cfg)
		r.sql = r.db.sql
		// The ticker of a pgxpool keeps synctest from noticing a deadlock.
		defer time.AfterFunc(1000*time.Hour, func() { panic(t.Name() + " is stuck") }).Stop()
		defer func() {
			r.check(r.db.Close())
			pass(24 * time.Hour)
			r.check(errors.Join(leftOver(r.Stats()), r.fake.Check()))
		}()
		test(r)
	})
}

// runCase is run in a subtest.
func runCase(t *testing.T, name string, cfg sc.Config, test func(*rig)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { run(t, cfg, test) })
}

// runInFleet is run for a member of a new fleet.
func runInFleet(t *testing.T, test func(*rig, *fakefleet.Server)) {
	t.Helper()
	eachFront(t, func(t *testing.T, f front) {
		fleet := new(fakefleet.Server)
		f.run(t, sc.Config{Fleet: fleet.Member()}, func(r *rig) { test(r, fleet) })
	})
}

// runLogged is run for a test that reads the log.
func runLogged(t *testing.T, cfg sc.Config, test func(r *rig, log *strings.Builder)) {
	t.Helper()
	eachFront(t, func(t *testing.T, f front) {
		log := new(strings.Builder)
		cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
		f.run(t, cfg, func(r *rig) { test(r, log) })
	})
}

// runSQL is run for a test of something that pgxcollapse does not have, which only names.
func runSQL(t *testing.T, only string, cfg sc.Config, test func(*rig)) {
	t.Helper()
	t.Run("sql only, for "+only, func(t *testing.T) { front{}.run(t, cfg, test) })
}

// runSQLCase is runSQL in a subtest.
func runSQLCase(t *testing.T, name, only string, cfg sc.Config, test func(*rig)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { runSQL(t, only, cfg, test) })
}

// runPoolCase is runCase for a test that compares kinds of pool. A pgxpool always has a size.
func runPoolCase(t *testing.T, name string, cfg sc.Config, test func(*rig)) {
	t.Helper()
	if cfg.Pool.MaxOpen == 0 {
		runSQLCase(t, name, "Pool zero", cfg, test)
	} else {
		runCase(t, name, cfg, test)
	}
}

func (r *rig) serve(s server) { r.server.Store(&s) }

func (r *rig) handle(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
	if strings.HasPrefix(call.SQL, "SHOW") {
		return fakedb.Row("read committed"), nil
	}
	if call.Exec || !strings.Contains(call.SQL, "SELECT") {
		return fakedb.Row(int64(0)), nil
	}
	r.mu.Lock()
	r.sent = append(r.sent, r.now())
	n := len(r.sent)
	r.mu.Unlock()
	return (*r.server.Load())(ctx, int64(n))
}

func (r *rig) now() time.Duration { return time.Since(r.start) }

// at moves the clock to d.
func (r *rig) at(d time.Duration) {
	r.Helper()
	if d < r.now() {
		r.Fatalf("it is %v, which is past %v", r.now(), d)
	}
	pass(d - r.now())
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Error(err)
	}
}

func (r *rig) write() {
	r.Helper()
	_, err := r.db.Exec(update)
	r.check(err)
}

// occupy takes one real connection until release is called.
func (r *rig) occupy() (release func()) {
	r.Helper()
	tx, err := r.db.Begin()
	if err != nil {
		r.Fatal(err)
	}
	return func() {
		r.check(tx.Rollback())
		synctest.Wait()
	}
}

func (r *rig) sentAt() []time.Duration {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.sent)
}

// wantSent checks when the database got its reads.
func (r *rig) wantSent(want ...time.Duration) {
	r.Helper()
	if got := r.sentAt(); !slices.Equal(got, want) {
		r.Errorf("reads were sent at %v, want %v", got, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
