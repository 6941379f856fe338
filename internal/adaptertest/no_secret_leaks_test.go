package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/debugpage"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// Module otelcollapse has the same test for its metrics and spans.

const secretWord, secretNumber = "hunter2", "4111111111111111"

// Each has % in place of secretWord.
var textsWithSecrets = map[sqlcollapse.Dialect][]string{
	sqlcollapse.DialectAuto:     {`SELECT "%"`, "SELECT $$%$$", "SELECT a # %", `SELECT 'a\'%'`, "SELECT a /* /* */ % */"},
	sqlcollapse.DialectPostgres: {"SELECT $$%$$", "SELECT $%$%$%$", `SELECT E'a\'%'`, "SELECT U&'%'", "SELECT a /* /* */ % */"},
	sqlcollapse.DialectMySQL:    {`SELECT "%"`, "SELECT a # %", `SELECT 'a\'%'`, "SELECT _utf8'%'", "SELECT /*! '%' */ a"},
	sqlcollapse.DialectSQLite:   {"SELECT x'" + secretNumber + "'"},
}

var textsWithSecretsInAnyDialect = []string{
	"SELECT a FROM t WHERE b = '%' AND c IN (" + secretNumber + ", 0." + secretNumber + ", 0x" + secretNumber + ")",
	"/* % */ SELECT 'it''s %' -- %",
	"SELECT /*+ % */ a /*traceparent='%'*/",
	"SELECT /* sqlcollapse % */ a",
	"SELECT /* sqlcollapse max-age=% */ a",
	"SELECT price_of('%')",
	"SELECT random(), '%' FROM t FOR UPDATE",
	"SELECT a; SELECT '%'",
	"INSERT INTO t VALUES ('%') RETURNING id",
	"SELECT 'open %",
	"SELECT a /* open %",
	"SELECT a\x00, '\xff%'",
	"'%'",
	"SELECT '" + strings.Repeat("% ", 2000) + "'",
}

// A quotingError is a driver's error that quotes data, as most do.
type quotingError struct{ error }

func (quotingError) SQLState() string { return "23505" }

func TestSecretsGoNowhere(t *testing.T) {
	for dialect, texts := range textsWithSecrets {
		inBubble(t, fmt.Sprint("dialect ", dialect), func(t *testing.T) {
			r, events := setup{}.openLogged(t, sqlcollapse.Config{
				Dialect: dialect, Scope: sessionOf, Timeout: time.Minute, MaxFlightAge: time.Hour, MaxWaiters: 2,
			})
			page := debugpage.Handler(r.connector)
			r.fake.CheckArg = func(*driver.NamedValue) error { return nil }
			r.fake.Handle = answerWithSecrets

			var written strings.Builder
			note := func(err error) {
				if err != nil && !errors.As(err, new(quotingError)) {
					fmt.Fprintf(&written, "%v %+v\n", err, err)
				}
			}
			ctx := sqlcollapse.WithScope(inSession(allowed, secretWord), secretWord)
			ask := func(query string, args ...any) {
				for _, err := range launch(3, func(int) error { return r.QueryRowContext(ctx, query, args...).Scan(new(any)) })() {
					note(err)
				}
			}
			word := secretWord
			for mode := range sqlcollapse.ModeOff + 1 {
				r.connector.SetMode(mode)
				for _, text := range append(texts, textsWithSecretsInAnyDialect...) {
					ask(strings.ReplaceAll(text, "%", secretWord), secretWord)
				}
				for _, arg := range []any{[]byte(word), sql.Named("a", word), sql.Out{Dest: &word}, map[string]any{word: func() {}}} {
					ask(fastRead, arg)
				}
				ask("SELECT fails, '"+secretWord+"'", secretWord)
				ask("SELECT hangs, '"+secretWord+"'", secretWord)
			}
			r.connector.SetMode(sqlcollapse.ModeObserve)
			for i := range 10 { // rows that keep coming back diverge
				r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) {
					return fakedb.Row(fmt.Sprint(secretWord, i%2)), nil
				}
				note(r.QueryRowContext(ctx, "SELECT diverges, '"+secretWord+"'", secretWord).Scan(new(any)))
			}
			r.fake.Handle = answerWithSecrets

			r.connector.SetMode(sqlcollapse.ModeMarked)
			ask("SELECT panics, '"+secretWord+"'", secretWord)
			r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return nil, driver.ErrBadConn }
			ask("SELECT '"+secretWord+"'", secretWord)
			r.connector.Forget(sqlcollapse.WithScope(unmarked, secretWord), "SELECT '"+secretWord+"'", secretWord)

			for _, e := range events.take() {
				note(e.Err)
				e.Err = nil
				fmt.Fprintf(&written, "%+v\n", e)
			}
			fmt.Fprintf(&written, "%+v\n%v\n%v\n", r.connector.Stats(), ctx, r.log.all())
			for _, target := range []string{"/", "/?format=json"} {
				w := httptest.NewRecorder()
				page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
				written.WriteString(strings.ReplaceAll(w.Body.String(), "},{", "\n"))
			}

			for line := range strings.Lines(strings.ToLower(written.String())) {
				if strings.Contains(line, secretWord) || strings.Contains(line, secretNumber[:10]) {
					t.Fatalf("a secret got out: %.500s", line)
				}
			}
			for _, sign := range []string{
				sqlcollapse.ErrOverloaded.Error(), sqlcollapse.ErrTimeout.Error(), new(sqlcollapse.PanicError).Error(),
				"Diverged:true", "Detail:price_of", "Reason:argument", "runs alone", "forgot nothing", "<td>", `"SQLState":"23505"`,
			} {
				if !strings.Contains(written.String(), sign) {
					t.Errorf("nothing with %q was searched", sign)
				}
			}
		})
	}
}

func answerWithSecrets(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
	quoted := quotingError{fmt.Errorf("%s with %v", call.SQL, call.Args)}
	took := time.Second
	if strings.Contains(call.SQL, "hangs") {
		took = time.Hour
	}
	select {
	case <-time.After(took):
	case <-ctx.Done():
		return nil, quoted
	}
	switch {
	case strings.Contains(call.SQL, "fails"):
		return nil, quoted
	case strings.Contains(call.SQL, "panics"):
		panic(quoted)
	}
	return fakedb.Row(fmt.Sprint(secretWord, call.Conn.ID)), nil
}
