package sqlcollapse_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/adaptertest"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

const (
	slowRead = "SELECT name FROM slow"
	fastRead = "SELECT name FROM fast"
)

var (
	unmarked = context.Background()
	allowed  = sqlcollapse.Allow(context.Background())

	errDriver = errors.New("the driver's own error")
)

// A setup is a kind of driver and a kind of pool.
type setup struct {
	flavor fakedb.Flavor
	pool   sqlcollapse.Pool
}

// eachSetup runs test in a synctest bubble for each of the flavors and each pool mode.
func eachSetup(t *testing.T, flavors []fakedb.Flavor, test func(*testing.T, setup)) {
	t.Helper()
	for _, flavor := range flavors {
		for _, maxOpen := range []int{0, 4} {
			inBubble(t, fmt.Sprintf("%v/MaxOpen=%d", flavor, maxOpen), func(t *testing.T) {
				test(t, setup{flavor, sqlcollapse.Pool{MaxOpen: maxOpen}})
			})
		}
	}
}

var (
	allFlavors     = fakedb.Flavors()
	fullFlavor     = []fakedb.Flavor{fakedb.Full}
	resetFlavors   = []fakedb.Flavor{fakedb.Full, fakedb.NoValid, fakedb.SkipArgs}
	contextFlavors = []fakedb.Flavor{fakedb.Full, fakedb.NoValid, fakedb.NoSession, fakedb.SkipArgs}
)

// inBubble runs a subtest on a fake clock. It fails if the subtest leaves a goroutine behind.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// besideBare runs test on the bare driver, to show what is right, and then wrapped with each kind of pool.
func besideBare(t *testing.T, cfg sqlcollapse.Config, test func(*testing.T, *rig)) {
	t.Helper()
	inBubble(t, "bare", func(t *testing.T) {
		r := &rig{t: t, gate: fakedb.NewGate()}
		r.fake = &fakedb.DB{Handle: r.echo}
		r.DB = sql.OpenDB(r.fake.Connector())
		t.Cleanup(func() { noError(t, r.Close()) })
		test(t, r)
	})
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) { test(t, s.open(t, cfg)) })
}

// A rig is a wrapped fake database. Unless its Handle is replaced, the fake holds the statements that say
// "slow" until gate opens, and answers with a reply.
type rig struct {
	*sql.DB
	t         *testing.T
	fake      *fakedb.DB
	connector *sqlcollapse.Connector
	gate      *fakedb.Gate
	log       logLines
	runs      atomic.Int64
}

// open must be called in a bubble. When the test ends, it checks that nothing was misused or left open.
func (s setup) open(t *testing.T, cfg sqlcollapse.Config) *rig {
	t.Helper()
	r := &rig{t: t, gate: fakedb.NewGate()}
	r.fake = &fakedb.DB{Flavor: s.flavor, Handle: r.echo}
	cfg.Pool, cfg.Logger = s.pool, slog.New(slog.NewTextHandler(&r.log, nil))
	var err error
	r.connector, err = sqlcollapse.NewConnector(r.fake.Connector(), cfg)
	noError(t, err)
	r.DB = sql.OpenDB(r.connector)
	t.Cleanup(func() {
		r.gate.Open()
		noError(t, r.Close())
		synctest.Wait()
		noError(t, r.fake.Check())
		if s := r.connector.Stats(); s.InFlight != 0 || s.Waiters != 0 || s.BufferedBytes != 0 || s.Pool.OpenConnections != 0 {
			t.Errorf("something outlived Close: %+v", s)
		}
	})
	return r
}

func (r *rig) echo(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
	run := r.runs.Add(1)
	if strings.Contains(call.SQL, "slow") {
		if err := r.gate.Wait(ctx); err != nil {
			return nil, err
		}
	}
	var args []any
	for _, arg := range call.Args {
		args = append(args, arg.Value)
	}
	session, _ := call.Conn.Session.(string)
	preparedIn, _ := call.PreparedIn.(string)
	return fakedb.Row(run, int64(call.Conn.ID), call.SQL, fmt.Sprint(args), session, preparedIn), nil
}

// A reply says which execution answered a call, and what that saw.
type reply struct {
	run, conn           int
	sql, args           string
	session, preparedIn string
	err                 error
}

func replyOf(row *sql.Row) (p reply) {
	p.err = row.Scan(&p.run, &p.conn, &p.sql, &p.args, &p.session, &p.preparedIn)
	return p
}

func (r *rig) ask(ctx context.Context, query string, args ...any) reply {
	return replyOf(r.QueryRowContext(ctx, query, args...))
}

// good returns p, which must not be an error.
func (r *rig) good(p reply) reply {
	r.t.Helper()
	noError(r.t, p.err)
	return p
}

// askMany has n callers ask the same.
func (r *rig) askMany(ctx context.Context, n int, query string, args ...any) (wait func() []reply) {
	return launch(n, func(int) reply { return r.ask(ctx, query, args...) })
}

// finish opens the gate and returns the replies, none of which may be an error.
func (r *rig) finish(waits ...func() []reply) (all []reply) {
	r.t.Helper()
	r.gate.Open()
	for _, wait := range waits {
		all = append(all, wait()...)
	}
	for _, p := range all {
		noError(r.t, p.err)
	}
	return all
}

// checkOut returns a sql.Conn that is closed when the test ends, if not before.
func (r *rig) checkOut(ctx context.Context) *sql.Conn {
	r.t.Helper()
	conn, err := r.Conn(ctx)
	noError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// launch makes n calls, each when the one before has blocked or returned.
func launch[T any](n int, call func(i int) T) (wait func() []T) {
	out := make([]T, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { out[i] = call(i) })
		synctest.Wait()
	}
	return func() []T {
		wg.Wait()
		return out
	}
}

// runsOf returns how many executions the replies came from.
func runsOf(replies []reply) int {
	runs := make(map[int]bool)
	for _, p := range replies {
		runs[p.run] = true
	}
	return len(runs)
}

type logLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logLines) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one that says %q", err, text)
	}
}

var (
	waysToOpen = adaptertest.WaysToOpen
	dsnFake    = adaptertest.DSNFake
)

var keeping = sqlcollapse.Allow(unmarked, sqlcollapse.MaxAge(time.Hour))

type (
	valueKey struct{}
	otherKey struct{}
)

func withValue(ctx context.Context, v any) context.Context {
	return context.WithValue(ctx, valueKey{}, v)
}

// hookPlaces are where a driver can read the context. Each makes what read returns the connection's session.
var hookPlaces = map[string]func(r *rig, read func(context.Context) string){
	"dial and reset": func(r *rig, read func(context.Context) string) {
		r.fake.OnReset = func(ctx context.Context, c *fakedb.Conn) error { c.Session = read(ctx); return nil }
		r.fake.OnConnect = r.fake.OnReset
	},
	"reset only": func(r *rig, read func(context.Context) string) {
		r.fake.OnReset = func(ctx context.Context, c *fakedb.Conn) error { c.Session = read(ctx); return nil }
	},
	"query": func(r *rig, read func(context.Context) string) {
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			call.Conn.Session = read(ctx)
			return r.echo(ctx, call)
		}
	},
	"end of query": func(r *rig, read func(context.Context) string) {
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			res, err := r.echo(ctx, call)
			if err == nil {
				res.Sets[0].Rows[0][4] = read(ctx)
			}
			return res, err
		}
	},
}
