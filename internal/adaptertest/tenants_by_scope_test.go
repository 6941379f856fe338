package adaptertest

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

type sessionKey struct{}

func inSession(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, sessionKey{}, tenant)
}

func sessionOf(ctx context.Context) string {
	tenant, _ := ctx.Value(sessionKey{}).(string)
	return tenant
}

// hookSessions makes every connection serve the tenant of the context that dials or resets it.
func (r *rig) hookSessions() {
	r.fake.OnReset = func(ctx context.Context, c *fakedb.Conn) error {
		c.Session = sessionOf(ctx)
		return nil
	}
	r.fake.OnConnect = r.fake.OnReset
}

func TestScopesDecideWhoShares(t *testing.T) {
	scoped := func(parts ...string) context.Context { return sqlcollapse.WithScope(allowed, parts...) }
	var (
		own      = sqlcollapse.Config{Scope: sessionOf}
		required = sqlcollapse.Config{RequireScope: true}
		both     = sqlcollapse.Config{Scope: sessionOf, RequireScope: true}
		parent   = scoped("a", "b", "c")
	)
	for name, c := range map[string]struct {
		cfg    sqlcollapse.Config
		a, b   context.Context
		shared bool
	}{
		"equal":               {a: scoped("a"), b: scoped("a"), shared: true},
		"different":           {a: scoped("a"), b: scoped("b")},
		"one has none":        {a: scoped("a"), b: allowed},
		"empty against none":  {a: scoped(""), b: allowed},
		"split elsewhere":     {a: scoped("ab", "c"), b: scoped("a", "bc")},
		"other order":         {a: scoped("a", "b"), b: scoped("b", "a")},
		"nested":              {a: scoped("a", "b"), b: sqlcollapse.WithScope(scoped("a"), "b"), shared: true},
		"siblings":            {a: sqlcollapse.WithScope(parent, "x"), b: sqlcollapse.WithScope(parent, "y")},
		"under Allow":         {a: scoped("a"), b: sqlcollapse.Allow(sqlcollapse.WithScope(unmarked, "a")), shared: true},
		"Scope equal":         {cfg: own, a: inSession(allowed, "a"), b: inSession(allowed, "a"), shared: true},
		"Scope different":     {cfg: own, a: inSession(allowed, "a"), b: inSession(allowed, "b")},
		"Scope empty":         {cfg: own, a: scoped("a"), b: scoped("a")},
		"Scope and parts":     {cfg: own, a: inSession(scoped("x"), "a"), b: inSession(scoped("y"), "a")},
		"required":            {cfg: required, a: scoped("a"), b: scoped("a"), shared: true},
		"required, missing":   {cfg: required, a: allowed, b: scoped()},
		"required, one empty": {cfg: required, a: scoped("", "a"), b: scoped("", "a")},
		"required of Scope":   {cfg: both, a: inSession(allowed, "a"), b: inSession(allowed, "a"), shared: true},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := setup{}.open(t, c.cfg)
			replies := r.finish(r.askMany(c.a, 1, slowRead), r.askMany(c.b, 1, slowRead))
			wantEqual(t, "shared", runsOf(replies) == 1, c.shared)
		})
	}
}

func TestTenantsGetTheirOwnRows(t *testing.T) {
	eachSetup(t, resetFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{Scope: sessionOf})
		r.hookSessions()
		for round := range 3 {
			r.gate = fakedb.NewGate()
			tenant := func(i int) string { return fmt.Sprint("tenant ", (i+round)%6) }
			replies := r.finish(launch(30, func(i int) reply { return r.ask(inSession(allowed, tenant(i)), slowRead, 1) }))
			for i, p := range replies {
				wantEqual(t, "session", p.session, tenant(i))
			}
			wantEqual(t, "executions", runsOf(replies), 6)
			wantEqual(t, "session of a lone call", r.good(r.ask(inSession(unmarked, "lone"), fastRead)).session, "lone")
			wantEqual(t, "session of no tenant", r.good(r.ask(allowed, fastRead)).session, "")
		}
	})
}

func TestCheckoutContextStandsBehindTheStatements(t *testing.T) {
	for name, cfg := range map[string]sqlcollapse.Config{"Config.Scope": {Scope: sessionOf}, "WithScope": {}} {
		t.Run(name, func(t *testing.T) {
			eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
				cfg.Dialect = sqlcollapse.DialectPostgres
				r := s.open(t, cfg)
				r.hookSessions()
				tenants := []string{"a", "b", "a", "b"}
				var conns []*sql.Conn
				for _, tenant := range tenants {
					ctx := inSession(unmarked, tenant)
					if cfg.Scope == nil {
						ctx = sqlcollapse.WithScope(ctx, tenant)
					}
					conns = append(conns, r.checkOut(ctx))
				}
				replies := r.finish(launch(4, func(i int) reply { return replyOf(conns[i].QueryRowContext(allowed, slowRead)) }))
				wantEqual(t, "executions", runsOf(replies), 2)
				for i, conn := range conns {
					wantEqual(t, "session of the flight", replies[i].session, tenants[i])
					wantEqual(t, "session when pinned", r.good(replyOf(conn.QueryRowContext(unmarked, fastRead))).session, tenants[i])
					noError(t, conn.Close())
				}
				wantEqual(t, "session of the next user", r.good(r.ask(allowed, fastRead)).session, "")
			})
		})
	}
}

func TestCheckoutCanKeepAStatementAlone(t *testing.T) {
	for name, checkout := range map[string]context.Context{
		"another scope": sqlcollapse.WithScope(unmarked, "b"),
		"Bypass":        sqlcollapse.Bypass(unmarked),
	} {
		inBubble(t, name, func(t *testing.T) {
			r := setup{}.open(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres})
			ctx := sqlcollapse.WithScope(allowed, "a")
			conns := []*sql.Conn{r.checkOut(checkout), r.checkOut(checkout)}
			replies := r.finish(r.askMany(ctx, 1, slowRead),
				launch(2, func(i int) reply { return replyOf(conns[i].QueryRowContext(ctx, slowRead)) }))
			wantEqual(t, "executions", runsOf(replies), 3)
		})
	}
}

func TestFailedResetSession(t *testing.T) {
	eachSetup(t, resetFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		noError(t, r.Ping())
		r.fake.OnReset = func(context.Context, *fakedb.Conn) error { return errDriver }
		wantEqual(t, "connection of a lone call, which ignores it as database/sql does", r.good(r.ask(unmarked, fastRead)).conn, 1)
		wantEqual(t, "connection of a flight", r.good(r.ask(allowed, fastRead)).conn, 2)
	})
}

func TestSessionHooksRunOncePerLease(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		checks := 0
		r.fake.OnValid = func(*fakedb.Conn) bool {
			checks++
			return checks < 2
		}
		noError(t, r.Ping())
		wantEqual(t, "resets of a new connection", r.fake.Counts().Resets, 0)
		r.finish(r.askMany(allowed, 10, slowRead))
		n := r.fake.Counts()
		wantEqual(t, "resets, checks and open connections", [3]int{n.Resets, checks, n.Open}, [3]int{1, 2, 0})
	})
}

func TestPrintedContextHidesTheScope(t *testing.T) {
	if text := fmt.Sprint(inSession(sqlcollapse.WithScope(allowed, "secret"), "x")); strings.Contains(text, "secret") {
		t.Error(text)
	}
}
