package adaptertest

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func answerOne(context.Context, *fakedb.Call) (*fakedb.Result, error) { return fakedb.Row(1), nil }

func TestShareInTxIsNamedOnlyWhereItWouldHelp(t *testing.T) {
	for name, tc := range map[string]struct {
		level         sql.IsolationLevel
		before, query string
		want          string
	}{
		"a read":          {query: fastRead, want: "ShareInTx is not set"},
		"after a read":    {before: fastRead, query: fastRead, want: "ShareInTx is not set"},
		"after setup":     {before: "SELECT set_config('app.tenant', '1', true)", query: fastRead, want: "ShareInTx is not set"},
		"after a write":   {before: "DELETE FROM t RETURNING id", query: fastRead, want: "earlier statement"},
		"a lock":          {query: fastRead + " FOR UPDATE", want: "FOR UPDATE"},
		"random":          {query: "SELECT random()", want: "random"},
		"the clock":       {query: "SELECT now()", want: "transaction's clock"},
		"repeatable read": {level: sql.LevelRepeatableRead, query: fastRead, want: "isolation level"},
	} {
		for _, mode := range []sqlcollapse.Mode{sqlcollapse.ModeMarked, sqlcollapse.ModeObserve} {
			inBubble(t, fmt.Sprint(name, " ", mode), func(t *testing.T) {
				r, events := setup{}.openLogged(t, sqlcollapse.Config{Mode: mode, Dialect: sqlcollapse.DialectPostgres})
				r.fake.Handle = answerOne
				tx, err := r.BeginTx(unmarked, &sql.TxOptions{Isolation: tc.level})
				noError(t, err)
				if tc.before != "" {
					noError(t, tx.QueryRowContext(allowed, tc.before).Scan(new(any)))
				}
				noError(t, tx.QueryRowContext(allowed, tc.query).Scan(new(any)))
				got := events.take()
				noError(t, tx.Commit())
				wantEqual(t, "detail", got[len(got)-1].Detail, tc.want)
			})
		}
	}
}

func TestEventNamesWhatDiffersInEachCall(t *testing.T) {
	for want, call := range map[string]func(i int) (ctx context.Context, query string, arg any){
		"":                       func(i int) (context.Context, string, any) { return allowed, fastRead, i % 3 },
		"argument 2 (time.Time)": func(int) (context.Context, string, any) { return allowed, fastRead, time.Now() },
		"a comment": func(i int) (context.Context, string, any) {
			return allowed, fmt.Sprint(fastRead, " -- request ", i), 0
		},
		"a literal": func(i int) (context.Context, string, any) { return allowed, fmt.Sprint(fastRead, " LIMIT ", i), 0 },
		"the scope": func(i int) (context.Context, string, any) {
			return sqlcollapse.WithScope(allowed, fmt.Sprint(i)), fastRead, 0
		},
	} {
		for _, mode := range []sqlcollapse.Mode{sqlcollapse.ModeMarked, sqlcollapse.ModeObserve} {
			inBubble(t, fmt.Sprint(want, " ", mode), func(t *testing.T) {
				r, events := setup{}.openLogged(t, sqlcollapse.Config{Mode: mode})
				r.fake.Handle = answerOne
				for i := range 12 {
					ctx, query, arg := call(i)
					noError(t, r.QueryRowContext(ctx, query, i%10, arg).Scan(new(any)))
					time.Sleep(time.Millisecond)
				}
				wantEqual(t, "Differs", events.take()[11].Differs, want)
			})
		}
	}
}
