package engine_test

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

type tenantKey struct{}

// A tenantHolder can be given to the next request, as the contexts of some web frameworks are.
type tenantHolder = atomic.Pointer[string]

func asTenant(name string) (context.Context, *tenantHolder) {
	h := new(tenantHolder)
	h.Store(&name)
	return context.WithValue(bg, tenantKey{}, h), h
}

func tenantOf(ctx context.Context) string {
	if h, ok := ctx.Value(tenantKey{}).(*tenantHolder); ok {
		return *h.Load()
	}
	return ""
}

// useTenant makes each lease take its tenant from the context, after a moment.
func (r *rig) useTenant() {
	use := func(ctx context.Context, c *fakedb.Conn) error {
		time.Sleep(ms)
		c.Session = tenantOf(ctx)
		return nil
	}
	r.fake.OnConnect, r.fake.OnReset = use, use
}

func TestRefreshOutlivesItsCall(t *testing.T) {
	run(t, sc.Config{Scope: tenantOf}, func(r *rig) {
		r.useTenant()
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			equal(r, "tenant", call.Conn.Session, "a")
			equal(r, "argument", string(call.Args[0].Value.([]byte)), "key")
			return r.handle(ctx, call)
		}
		ctx, _ := asTenant("a")
		r.ask(revalidating(ctx), byID, []byte("key")).gets(1)
		r.at(2 * sec)

		buffer := []byte("key")
		r.ask(r.within(revalidating(ctx), 2*ms), byID, buffer).gets(1).leave()
		copy(buffer, "new")
		pass(2 * took)
		r.ask(revalidating(ctx), byID, []byte("key")).gets(2).as(sc.OutcomeCached)
	})
}

// A reusedContext answers from a field that the next request overwrites.
type reusedContext struct {
	context.Context
	tenant tenantHolder
}

func (c *reusedContext) Value(key any) any {
	if _, ok := key.(tenantKey); !ok {
		return nil
	}
	h := new(tenantHolder)
	h.Store(c.tenant.Load())
	return h
}

// With WithScope the scope still shows a, whatever the hooks read from the context behind it.
func TestRefreshKeepsTheValuesOfItsCall(t *testing.T) {
	run(t, sc.Config{}, func(r *rig) {
		r.useTenant()
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			equal(r, "tenant", call.Conn.Session, "a")
			ctx.Value([]int{}) // a key that cannot be compared
			return r.handle(ctx, call)
		}
		a, b := "a", "b"
		request := &reusedContext{Context: bg}
		request.tenant.Store(&a)
		ctx := revalidating(sc.WithScope(request, a))
		r.read(ctx).gets(1)
		r.at(2 * sec)
		r.read(ctx).gets(1).as(sc.OutcomeStale)
		request.tenant.Store(&b)
		pass(2 * took)
		r.read(ctx).gets(2).as(sc.OutcomeCached)
	})
}

// On MySQL a statement reads the database that was current when it was prepared.
func TestNoStatementIsKeptForTheWrongTenant(t *testing.T) {
	for name, mislead := range map[string]func(r *rig, ask func(context.Context) *call){
		"a refresh whose context is reused": func(r *rig, ask func(context.Context) *call) {
			ctx, holder := asTenant("a")
			ask(revalidating(ctx)).wait()
			pass(2 * sec)
			ask(revalidating(ctx)).as(sc.OutcomeStale)
			other := "b"
			holder.Store(&other)
		},
		"a flight whose waiter has left": func(_ *rig, ask func(context.Context) *call) {
			ctx, _ := asTenant("a")
			ask(sc.Allow(ctx)).leave()
		},
	} {
		runSQLCase(t, name, "MySQL", sc.Config{Scope: tenantOf, Dialect: sc.DialectMySQL, Pool: sc.Pool{MaxOpen: 1}}, func(r *rig) {
			r.useTenant()
			stmt := r.prepare(query)
			mislead(r, func(ctx context.Context) *call { return r.askStmt(ctx, stmt) })
			pass(sec)

			r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
				equal(r, "the tenant of the statement", call.PreparedIn, "a")
				return r.handle(ctx, call)
			}
			ctx, _ := asTenant("a")
			r.askStmt(sc.Allow(ctx), stmt).as(sc.OutcomeExecuted)
		})
	}
}

func TestRefreshUnderAReusedContextIsNotKept(t *testing.T) {
	run(t, sc.Config{Scope: tenantOf}, func(r *rig) {
		r.useTenant()
		ctx, holder := asTenant("a")
		r.read(revalidating(ctx)).gets(1)
		pass(2 * sec)
		r.read(revalidating(ctx)).gets(1)
		other := "b"
		holder.Store(&other)
		pass(2 * took)

		ctx, _ = asTenant("a")
		r.read(revalidating(ctx)).gets(1).as(sc.OutcomeStale)
	})
}

// The hooks of this refresh see tenant b, so nothing that its connection says may reach tenant a.
func TestStrayedRefreshAnswersNobody(t *testing.T) {
	a, b := "a", "b"
	for name, c := range map[string]struct {
		answer error // for b
		then   func(*rig, *tenantHolder)
	}{
		"it succeeds":              {nil, func(*rig, *tenantHolder) {}},
		"it fails":                 {denied, func(*rig, *tenantHolder) {}},
		"the context is a's again": {nil, func(_ *rig, h *tenantHolder) { h.Store(&a) }},
		"the database is closed":   {nil, func(r *rig, _ *tenantHolder) { r.check(r.db.Close()) }},
	} {
		runCase(t, name, with(4, sc.Config{Scope: tenantOf}), func(r *rig) {
			r.useTenant()
			r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
				if call.Conn.Session == a {
					return fakedb.Row(int64('a')), sleep(ctx, took)
				}
				return fakedb.Row(int64('b')), cmp.Or(sleep(ctx, took), c.answer)
			}
			reused, holder := asTenant(a)
			r.read(revalidating(reused)).gets('a')
			r.at(2 * sec)
			r.read(revalidating(reused)).as(sc.OutcomeStale)
			holder.Store(&b)

			ctx, _ := asTenant(a)
			joined := r.read(sc.Allow(ctx))
			pass(took / 2)
			c.then(r, holder)
			if r.pgx && name == "the database is closed" { // a closed pgxpool has no connection for a second try
				equal(r, "error", fmt.Sprint(joined.wait().err), "closed pool")
				return
			}
			joined.gets('a')
		})
	}
}
