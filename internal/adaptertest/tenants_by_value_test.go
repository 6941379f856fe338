package adaptertest

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptrace"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// These tests are about the context values that the driver reads. No call in them has a scope unless it says so.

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

func printValue(ctx context.Context) string {
	return fmt.Sprintf("%T %v", ctx.Value(valueKey{}), ctx.Value(valueKey{}))
}

func eachHookPlace(t *testing.T, cfg sqlcollapse.Config, read func(context.Context) string, test func(*testing.T, *rig)) {
	t.Helper()
	for place, hook := range hookPlaces {
		t.Run(place, func(t *testing.T) {
			eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
				r := s.open(t, cfg)
				hook(r, read)
				test(t, r)
			})
		})
	}
}

func TestKeptResultIsOnlyForItsValues(t *testing.T) {
	type id int64
	type user struct {
		tenant string
		roles  [2]int
	}
	values := []any{"1", "2", 1, int64(1), id(1), "", nil, user{"a", [2]int{1}}, user{"a", [2]int{2}}, [16]byte{1}}
	eachHookPlace(t, sqlcollapse.Config{}, printValue, func(t *testing.T, r *rig) {
		for range 2 {
			for _, v := range values {
				ctx := withValue(keeping, v)
				wantEqual(t, "session", r.good(r.ask(ctx, fastRead)).session, printValue(ctx))
			}
		}
		wantEqual(t, "executions", r.fake.Counts().Queries, len(values))
		r.wantWarning("")
	})
}

func TestFirstCallersAreSortedByTheirValuesWhenTheFlightLands(t *testing.T) {
	eachHookPlace(t, sqlcollapse.Config{}, printValue, func(t *testing.T, r *rig) {
		// A first flight that has not dialled yet lets everybody join before any key is known.
		dial := r.fake.OnConnect
		r.fake.OnConnect = func(ctx context.Context, c *fakedb.Conn) error {
			if time.Sleep(time.Second); dial == nil {
				return nil
			}
			return dial(ctx, c)
		}
		inner := r.fake.Handle
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			time.Sleep(time.Second)
			return inner(ctx, call)
		}
		for i, p := range r.finish(launch(30, func(i int) reply { return r.ask(withValue(allowed, i%3), fastRead) })) {
			wantEqual(t, "session", p.session, fmt.Sprint("int ", i%3))
		}
		wantEqual(t, "executions", r.fake.Counts().Queries, 3)
	})
}

func TestErrorOfOneTenantDoesNotReachAnother(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.OnConnect = func(ctx context.Context, _ *fakedb.Conn) error {
			if time.Sleep(time.Second); ctx.Value(valueKey{}) == 0 {
				return errDriver
			}
			return nil
		}
		replies := launch(4, func(i int) reply { return r.ask(withValue(allowed, i%2), fastRead) })()
		for i, p := range replies {
			wantEqual(t, "error", p.err, []error{errDriver, nil}[i%2])
		}
	})
}

func TestKeyThatIsReadOnlyForSomeValuesOfAnother(t *testing.T) {
	read := func(ctx context.Context) string {
		if ctx.Value(valueKey{}) == "admin" {
			return fmt.Sprint("acting as ", ctx.Value(otherKey{}))
		}
		return printValue(ctx)
	}
	eachHookPlace(t, sqlcollapse.Config{}, read, func(t *testing.T, r *rig) {
		for range 2 {
			for _, who := range []string{"user", "admin"} {
				for target := range 2 {
					ctx := context.WithValue(withValue(keeping, who), otherKey{}, target)
					wantEqual(t, "session", r.good(r.ask(ctx, fastRead)).session, read(ctx))
				}
			}
		}
	})
}

// This is the table of docs/tenancy.md.
func TestWhatAValueMeansWithAndWithoutAScope(t *testing.T) {
	a, b := "a", "b"
	for _, c := range []struct {
		place          string
		values         [2]any
		scoped, shared bool
		alone          bool
	}{
		{place: "dial and reset", values: [2]any{a, a}, shared: true},
		{place: "dial and reset", values: [2]any{a, b}},
		{place: "dial and reset", values: [2]any{a, b}, scoped: true},
		{place: "dial and reset", values: [2]any{&a, &a}, alone: true},
		{place: "dial and reset", values: [2]any{map[string]int{}, []int{}}, alone: true},
		{place: "dial and reset", values: [2]any{&a, &b}, scoped: true, shared: true},
		{place: "dial and reset", values: [2]any{&a, nil}, scoped: true},
		{place: "query", values: [2]any{a, a}, shared: true},
		{place: "query", values: [2]any{a, b}},
		{place: "query", values: [2]any{a, b}, scoped: true, shared: true},
		{place: "query", values: [2]any{&a, &a}, alone: true},
		{place: "query", values: [2]any{&a, &b}, scoped: true, shared: true},
	} {
		inBubble(t, fmt.Sprintf("%s/%T %T/scoped=%t", c.place, c.values[0], c.values[1], c.scoped), func(t *testing.T) {
			r := setup{}.open(t, sqlcollapse.Config{})
			hookPlaces[c.place](r, printValue)
			ctx := keeping
			if c.scoped {
				ctx = sqlcollapse.WithScope(ctx, "tenant")
			}
			first, second := r.good(r.ask(withValue(ctx, c.values[0]), fastRead)), r.good(r.ask(withValue(ctx, c.values[1]), fastRead))
			wantEqual(t, "shared", first.run == second.run, c.shared)
			wantEqual(t, "ran alone", r.connector.Stats().BypassedBy[sqlcollapse.ReasonScope] > 0, c.alone)
			wantEqual(t, "warnings", len(r.log.all()) == 1, c.alone)
		})
	}
}

func TestActingAsAnotherTenantIsNotAUserOfTheFirst(t *testing.T) {
	for name, value := range map[string]func(string) any{
		"plain":   func(s string) any { return s },
		"pointer": func(s string) any { return &s },
	} {
		t.Run(name, func(t *testing.T) {
			read := func(ctx context.Context) string {
				if p, ok := ctx.Value(valueKey{}).(*string); ok {
					return *p
				}
				return ctx.Value(valueKey{}).(string)
			}
			eachHookPlace(t, sqlcollapse.Config{}, read, func(t *testing.T, r *rig) {
				user := withValue(sqlcollapse.WithScope(keeping, "1", "2"), value("1"))
				acting := withValue(sqlcollapse.WithScope(sqlcollapse.WithScope(keeping, "1"), "2"), value("2"))
				wantEqual(t, "session of the user", r.good(r.ask(user, fastRead)).session, "1")
				wantEqual(t, "session when acting", r.good(r.ask(acting, fastRead)).session, "2")
			})
		})
	}
}

func TestKeysThatDoNotCount(t *testing.T) {
	read := func(ctx context.Context) string {
		httptrace.ContextClientTrace(ctx)
		pprof.Label(ctx, "request")
		_, cancel := context.WithCancel(ctx)
		defer cancel()
		sqlcollapse.Bypass(ctx)
		return fmt.Sprint(ctx.Value(otherKey{}) != nil)
	}
	cfg := sqlcollapse.Config{IgnoreValue: func(key any) bool { return key == otherKey{} }}
	eachHookPlace(t, cfg, read, func(t *testing.T, r *rig) {
		for i := range 100 {
			ctx := pprof.WithLabels(httptrace.WithClientTrace(keeping, new(httptrace.ClientTrace)), pprof.Labels("request", fmt.Sprint(i)))
			wantEqual(t, "the hook saw its logger", r.good(r.ask(context.WithValue(ctx, otherKey{}, slog.Default()), fastRead)).session, "true")
		}
		wantEqual(t, "executions", r.fake.Counts().Queries, 1)
		r.wantWarning("")
	})
}

func TestKeysOfBuiltInTypesCount(t *testing.T) {
	for _, key := range []any{"tenant", 0, new(int)} {
		read := func(ctx context.Context) string { return fmt.Sprint(ctx.Value(key)) }
		eachHookPlace(t, sqlcollapse.Config{}, read, func(t *testing.T, r *rig) {
			for _, tenant := range []string{"a", "b", "a"} {
				wantEqual(t, "session", r.good(r.ask(context.WithValue(keeping, key, tenant), fastRead)).session, tenant)
			}
			wantEqual(t, "executions", r.fake.Counts().Queries, 2)
		})
	}
}

func TestDriverThatMakesUpKeysStaysRight(t *testing.T) {
	type nthKey int
	synctest.Test(t, func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{})
		hookPlaces["query"](r, func(ctx context.Context) string {
			for i := range 300 {
				ctx.Value(nthKey(i))
			}
			return printValue(ctx)
		})
		for range 2 {
			r.gate = fakedb.NewGate()
			for i, p := range r.finish(launch(12, func(i int) reply { return r.ask(withValue(keeping, i/2), slowRead) })) {
				wantEqual(t, "session", p.session, fmt.Sprint("int ", i/2))
			}
		}
	})
}

func TestWarningsNameTheKeyAndNoValue(t *testing.T) {
	secret := "secret"
	for name, value := range map[string]func(i int) any{
		"a pointer":    func(int) any { return &secret },
		"a request id": func(i int) any { return fmt.Sprint(secret, i) },
	} {
		inBubble(t, name, func(t *testing.T) {
			r := setup{}.open(t, sqlcollapse.Config{})
			hookPlaces["query"](r, printValue)
			for i := range 500 {
				r.good(r.ask(withValue(keeping, value(i)), fastRead, i%2))
			}
			log := r.log.all()
			if len(log) != 1 || strings.Contains(log[0], secret) {
				t.Fatalf("got the warnings %q, want one without a value", log)
			}
			for _, word := range []string{"adaptertest.valueKey", "IgnoreValue", "WithScope"} {
				wantEqual(t, "the warning has "+word, strings.Contains(log[0], word), true)
			}
		})
	}
	inBubble(t, "tenants that come back", func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{})
		hookPlaces["query"](r, printValue)
		for i := range 500 {
			r.good(r.ask(withValue(keeping, i%50), fastRead))
		}
		r.wantWarning("")
	})
}

func TestForgetCoversEveryValue(t *testing.T) {
	for name, forget := range map[string]func(*sqlcollapse.Connector){
		"Forget":      func(c *sqlcollapse.Connector) { c.Forget(unmarked, fastRead) },
		"ForgetScope": func(c *sqlcollapse.Connector) { c.ForgetScope(withValue(unmarked, "a")) },
	} {
		t.Run(name, func(t *testing.T) {
			eachHookPlace(t, sqlcollapse.Config{}, printValue, func(t *testing.T, r *rig) {
				for range 2 {
					r.good(r.ask(withValue(keeping, "a"), fastRead))
					r.good(r.ask(withValue(keeping, "b"), fastRead))
					forget(r.connector)
				}
				wantEqual(t, "executions", r.fake.Counts().Queries, 4)
			})
		})
	}
}

func TestGlobalIsSharedByEverybody(t *testing.T) {
	const flags = "/* sqlcollapse global max-age=1h */ SELECT name FROM flags"
	eachHookPlace(t, sqlcollapse.Config{RequireScope: true}, printValue, func(t *testing.T, r *rig) {
		callers := []context.Context{
			unmarked, withValue(unmarked, "a"), withValue(unmarked, new(int)), sqlcollapse.WithScope(withValue(unmarked, "b"), "b"),
		}
		askAll := func() {
			for _, ctx := range callers {
				r.good(r.ask(ctx, flags))
			}
		}
		askAll()
		wantEqual(t, "executions", r.fake.Counts().Queries, 1)
		r.connector.Forget(callers[3], "SELECT name FROM flags")
		askAll()
		wantEqual(t, "executions after a Forget in any scope", r.fake.Counts().Queries, 2)

		scoped := sqlcollapse.WithScope(withValue(keeping, "c"), "c")
		wantEqual(t, "the same text without the word", r.good(r.ask(scoped, "SELECT name FROM flags")).session, "string c")
		r.wantWarning("")
	})
}

// reusable returns a string whose bytes overwrite changes, as Fiber's do when the next request comes.
func reusable(s string) (_ string, overwrite func(string)) {
	b := []byte(s)
	return unsafe.String(&b[0], len(b)), func(next string) { copy(b, next) }
}

func TestRefreshSendsWhatItsCallHad(t *testing.T) {
	revalidating := sqlcollapse.Allow(unmarked, sqlcollapse.MaxAge(time.Minute), sqlcollapse.StaleWhileRevalidate(time.Hour))
	eachHookPlace(t, sqlcollapse.Config{}, printValue, func(t *testing.T, r *rig) {
		r.good(r.ask(withValue(revalidating, "a"), fastRead, "old"))
		time.Sleep(2 * time.Minute)
		reset := r.fake.OnReset
		r.fake.OnReset = func(ctx context.Context, c *fakedb.Conn) error {
			if time.Sleep(time.Second); reset == nil {
				return nil
			}
			return reset(ctx, c)
		}

		tenant, nextTenant := reusable("a")
		arg, nextArg := reusable("old")
		wantEqual(t, "the stale execution", r.good(r.ask(withValue(revalidating, tenant), fastRead, arg)).run, 1)
		nextTenant("b")
		nextArg("new")
		time.Sleep(2 * time.Second)

		p := r.good(r.ask(withValue(revalidating, "a"), fastRead, "old"))
		wantEqual(t, "the refreshed row", [3]any{p.run, p.session, p.args}, [3]any{2, "string a", "[old]"})
	})
}

// WithScope cannot show that the tenant behind a pointer has changed, so the hook must read it before the call returns.
func TestRefreshReadsAPointerWhileItsCallIsThere(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		hookPlaces["dial and reset"](r, func(ctx context.Context) string {
			tenant := ctx.Value(valueKey{}).(*string)
			time.Sleep(time.Millisecond)
			return *tenant
		})
		ask := func() reply {
			tenant := "a"
			defer func() { tenant = "b" }()
			ctx := sqlcollapse.Allow(withValue(unmarked, &tenant), sqlcollapse.MaxAge(time.Minute), sqlcollapse.StaleWhileRevalidate(time.Hour))
			return r.good(r.ask(sqlcollapse.WithScope(ctx, "a"), fastRead))
		}
		ask()
		time.Sleep(2 * time.Minute)
		wantEqual(t, "the stale execution", ask().run, 1)
		time.Sleep(time.Second)
		p := ask()
		wantEqual(t, "the refreshed row", [2]any{p.run, p.session}, [2]any{2, "a"})
	})
}

func TestObservingTellsCallsApartByTheirValues(t *testing.T) {
	eachHookPlace(t, sqlcollapse.Config{Mode: sqlcollapse.ModeObserve}, printValue, func(t *testing.T, r *rig) {
		inner := r.fake.Handle
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			res, err := inner(ctx, call)
			row := res.Sets[0].Rows[0]
			row[0], row[1] = int64(0), int64(0)
			return res, err
		}
		r.SetMaxIdleConns(4)
		r.finish(r.askMany(withValue(unmarked, 9), 4, slowRead)) // so that the next calls all have a reset
		for range 2 {
			r.gate = fakedb.NewGate()
			r.finish(launch(4, func(i int) reply { return r.ask(withValue(unmarked, i%2), slowRead) }))
		}
		wantEqual(t, "Diverged", r.connector.Stats().Diverged, 0)
	})
}

func TestSessionOfAConnIsThatOfItsCheckout(t *testing.T) {
	for name, c := range map[string]struct{ checkout, statement, want string }{
		"both have a tenant":     {"target", "own", "target"},
		"only the checkout has":  {"target", "", "target"},
		"only the statement has": {"", "own", ""},
	} {
		t.Run(name, func(t *testing.T) {
			as := func(ctx context.Context, tenant string) context.Context {
				if tenant == "" {
					return ctx
				}
				return inSession(ctx, tenant)
			}
			besideBare(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres}, func(t *testing.T, r *rig) {
				r.hookSessions()
				r.good(r.ask(as(keeping, c.statement), fastRead))
				for _, mark := range []context.Context{unmarked, allowed, keeping} {
					conn := r.checkOut(as(unmarked, c.checkout))
					wantEqual(t, "session", r.good(replyOf(conn.QueryRowContext(as(mark, c.statement), fastRead))).session, c.want)
					noError(t, conn.Close())
				}
			})
		})
	}
}
