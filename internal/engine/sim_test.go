package engine_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

var (
	firstSeed = flag.Uint64("sim.first", 1, "the simulation's first seed")
	seedCount = flag.Uint64("sim.seeds", 0, "how many seeds to simulate; 0 means the usual number")
)

// TestSimulation mixes all that the other tests do, at random. A seed fixes the settings and every call, but not the
// order of goroutines that wake at the same instant.
func TestSimulation(t *testing.T) { eachFront(t, testSimulation) }

func testSimulation(t *testing.T, f front) {
	count, wanted := *seedCount, []string(nil)
	if count == 0 {
		count = uint64(sized(1500, 200))
		if f.pgx {
			count = uint64(sized(600, 50))
		}
		wanted = simPaths(f, count)
	}
	seen := map[string]int{}
	missing := func() []string {
		return slices.DeleteFunc(slices.Clone(wanted), func(path string) bool { return seen[path] > 0 })
	}
	// Whether a seed takes a rare path depends on the scheduler. So more seeds are run while a path is missing.
	var ran uint64
	for !t.Failed() && (ran < count || ran < 10*count && len(missing()) > 0) {
		simulate(t, f, *firstSeed+ran, seen)
		ran++
	}
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%8d %s", seen[what], what)
	}
	if paths := missing(); len(paths) > 0 && !t.Failed() {
		t.Errorf("no call in %d seeds was any of %q", ran, paths)
	}
}

// simPaths lists what some call must have done, since the invariants prove nothing about a path that no seed takes.
func simPaths(f front, seeds uint64) []string {
	paths := []string{
		"executed", "shared", "cached", "stale", "canceled",
		"executed oversize", "bypassed oversize",
		"refused max_wait", "refused max_waiters", "bypassed max_wait", "bypassed max_waiters",
		"bypassed pinned", "bypassed observe", "bypassed mode_off", "bypassed bypass",
		"error: fault", "error: timeout", "error: closed", "error after rows",
		"executed in a transaction", "shared in a transaction", "cached in a transaction", "stale in a transaction",
		"error: aborted",
	}
	if f.pgx {
		paths = append(paths, "pipelined", "pipelined in a transaction")
	} else {
		paths = append(paths, "executed uncopyable", "error: panic")
	}
	if seeds >= 200 { // these are rare
		paths = append(paths, "stale for an error", "executed buffer_full")
	}
	return paths
}

func simulate(t *testing.T, f front, seed uint64, seen map[string]int) {
	passed := false
	defer func() { // also when synctest panics because goroutines are left
		if f.pgx && oldPgx() {
			if p := recover(); p != nil {
				passed = !t.Failed() && strings.Contains(fmt.Sprint(p), "main bubble goroutine has exited")
			}
		}
		if !passed {
			t.Errorf("seed %d failed; run it alone with -run %s -sim.first %[1]d -sim.seeds 1 -count 100", seed, t.Name())
		}
	}()
	synctest.Test(t, func(t *testing.T) { newSim(t, f, seed).run(seen) })
	passed = !t.Failed()
}

// oldPgx reports whether this is a pgx such as 5.7.0. When a connection fails during one of its own pipelines, that
// leaves a goroutine behind, and may not tell the tracer that the statement has ended.
func oldPgx() bool {
	_, isNew := reflect.TypeFor[*pgconn.Pipeline]().MethodByName("SendQueryStatement")
	return !isNew
}

// dice draws from a seed. It is not safe for concurrent use.
type dice struct{ *rand.Rand }

func (d dice) percent(p int) bool { return d.IntN(100) < p }

// upTo returns whole milliseconds, so that many things happen at the same instant and race.
func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit/ms)+1)) * ms
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// A sim is one seed's world.
type sim struct {
	front
	t     *testing.T
	dice  dice // for the settings and the plan
	start time.Time

	cfg      sc.Config
	defaults freshness
	sqlCap   int // for SetMaxOpenConns
	faults   int // percent of the statements
	latency  time.Duration
	tenants  int
	ids      int

	fake        *fakedb.DB
	db          *database
	c           collapser
	read, write *sql.Stmt // nil on pgx
	mode        pgx.QueryExecMode
	tracer      *countingTracer // nil unless pgx has one

	order   atomic.Int64 // gives each event its place
	closing atomic.Bool

	mu        sync.Mutex
	luck      dice // for the server
	execs     []*execution
	reads     []*reading
	written   int64           // the place of the last write that has returned
	forgotten map[cover]int64 // the place of the last Forget* that has returned
}

func newSim(t *testing.T, f front, seed uint64) *sim {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	s := &sim{
		front: f, t: t, dice: d, luck: dice{rand.New(rand.NewPCG(seed, 2))}, start: time.Now(), forgotten: map[cover]int64{},
		faults: pick(d, 0, 10, 40), latency: pick(d, 0, 3*ms, 20*ms, 60*ms), tenants: 1 + d.IntN(3), ids: 1 + d.IntN(2),
	}
	s.cfg = sc.Config{
		Mode:             pick(d, sc.ModeMarked, sc.ModeAll),
		Dialect:          pick(d, sc.DialectPostgres, sc.DialectMySQL),
		Timeout:          pick(d, 0, 0, 15*ms, sec),
		MaxFlightAge:     pick(d, 0, 2*ms, 25*ms),
		MaxWait:          pick(d, 0, 0, 10*ms, 200*ms),
		MaxWaiters:       pick(d, 0, 0, 1, 4),
		MaxOverflow:      pick(d, 0, 1, 3),
		MaxResultBytes:   pick[int64](d, 0, 8<<10),
		MaxBufferedBytes: pick[int64](d, 0, 1, 100<<10),
		MaxCacheBytes:    pick[int64](d, 0, 0, 4<<10),
		OnQuery:          s.onQuery,
	}
	if f.pgx {
		s.cfg.Dialect = sc.DialectPostgres
	}
	s.cfg.ShareInTx = s.cfg.Dialect == sc.DialectPostgres && d.percent(70)
	if d.percent(50) {
		s.cfg.Scope = func(ctx context.Context) string { return whoOf(ctx).tenant }
	}
	if d.percent(30) {
		s.defaults = d.freshness()
		s.cfg.Defaults = s.defaults.options()
	}
	if d.percent(60) {
		s.cfg.Pool = sc.Pool{
			MaxOpen: pick(d, 1, 2, 4, 16), MaxIdle: d.IntN(2),
			MaxLifetime: pick(d, 0, 30*ms), MaxIdleTime: pick(d, 0, 10*ms),
		}
	}
	if f.pgx {
		s.openPgx()
	} else {
		s.openSQL()
	}
	return s
}

func (s *sim) openSQL() {
	s.fake = s.newServer(pick(s.dice, fakedb.Full, fakedb.NoValid, fakedb.SkipArgs))
	s.db, s.c = s.open(s.t, s.fake, s.cfg)
	if s.cfg.Pool.MaxOpen == 0 {
		s.sqlCap = pick(s.dice, 0, 1, 3, 10)
		s.db.sql.SetMaxOpenConns(s.sqlCap)
	}
	s.db.sql.SetMaxIdleConns(pick(s.dice, 0, 2, 100))
	for s.read == nil { // the server may refuse
		s.read, _ = s.db.sql.Prepare(byID)
	}
	for s.write == nil {
		s.write, _ = s.db.sql.Prepare(update)
	}
}

func (s *sim) openPgx() {
	s.mode = pick(s.dice, pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheStatement,
		pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeExec, pgx.QueryExecModeDescribeExec)
	if s.dice.percent(40) { // a pipeline needs quick reads that differ and wait for a connection
		s.ids = 12
		s.latency = pick(s.dice, 2*ms, 8*ms)
		s.cfg.Pool.MaxOpen = pick(s.dice, 1, 2)
	}
	if s.dice.percent(50) {
		s.tracer = new(countingTracer)
	}
	s.readRow = []driver.Value{int64(0), []byte{}, ""}
	s.tune = func(cfg *pgxpool.Config) {
		cfg.ConnConfig.DefaultQueryExecMode = s.mode
		if s.tracer != nil {
			cfg.ConnConfig.Tracer = s.tracer
		}
	}
	s.fake = s.newServer(fakedb.Full)
	s.db, s.c = s.open(s.t, s.fake, s.cfg)
}

// A countingTracer counts the statements that have started and not ended.
type countingTracer struct{ open atomic.Int64 }

func (t *countingTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	t.open.Add(1)
	return ctx
}

func (t *countingTracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {
	t.open.Add(-1)
}

func (s *sim) now() time.Duration { return time.Since(s.start) }

func (s *sim) run(seen map[string]int) {
	defer func() {
		if s.t.Failed() {
			s.t.Logf("%v driver, SetMaxOpenConns(%d), pgx mode %v, %+v", s.fake.Flavor, s.sqlCap, s.mode, s.cfg)
		}
	}()
	if s.dice.percent(40) {
		s.warmUp()
	}

	span := pick(s.dice, 5*ms, 100*ms, 400*ms)
	var wg sync.WaitGroup
	at := func(when time.Duration, do func()) {
		wg.Go(func() {
			time.Sleep(when)
			do()
			if kept := s.c.Stats().CacheBytes; s.cfg.MaxCacheBytes > 0 && kept > s.cfg.MaxCacheBytes {
				s.overfull()
			}
		})
	}
	for range 60 {
		at(s.dice.upTo(span), s.plan())
	}
	if s.dice.percent(25) {
		at(s.dice.upTo(span), s.close)
	}
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(24 * time.Hour):
		s.t.Fatalf("calls are stuck: %+v", s.c.Stats())
	}

	pass(2 * time.Minute)
	stats := s.c.Stats()
	s.close()
	pass(time.Hour)
	if err := errors.Join(leftOver(stats), leftOver(s.c.Stats()), s.fake.Check(), s.withinCap()); err != nil {
		s.t.Error(err)
	}
	if s.tracer != nil && !oldPgx() {
		equal(s.t, "statements that the tracer saw start and not end", s.tracer.open.Load(), 0)
	}
	s.judge(stats, seen)
}

// warmUp makes the read known as quick and unshared, so that it starts out on its callers' goroutines.
func (s *sim) warmUp() {
	faults, latency := s.faults, s.latency
	s.faults, s.latency = 0, 0
	ctx := sc.Allow(sc.WithScope(context.WithValue(bg, requestKey{}, newRequest(who{tenant: "warm"})), "warm"), sc.Strict())
	for range 100 {
		if rows, err := s.db.QueryContext(ctx, byID, int64(0)); err == nil {
			_ = rows.Close()
		}
	}
	synctest.Wait()
	s.faults, s.latency = faults, latency
}

func (s *sim) close() {
	s.closing.Store(true)
	if err := s.db.Close(); err != nil {
		s.t.Error(err)
	}
}

// overfull looks again, since a snapshot may fall between storing a result and evicting another.
func (s *sim) overfull() {
	for range 100 {
		if time.Sleep(time.Microsecond); s.c.Stats().CacheBytes <= s.cfg.MaxCacheBytes {
			return
		}
	}
	s.t.Errorf("%d bytes are kept", s.c.Stats().CacheBytes)
}

func (s *sim) withinCap() error {
	if s.pgx { // the cap is pgxpool's, and a server may notice late that a connection has closed
		return nil
	}
	if limit, peak := max(s.cfg.Pool.MaxOpen, s.sqlCap), s.fake.Counts().PeakOpen; limit > 0 && peak > limit {
		return fmt.Errorf("%d connections were open, and the cap is %d", peak, limit)
	}
	return nil
}
