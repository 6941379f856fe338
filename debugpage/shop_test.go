package debugpage

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

type serverError struct{ state string }

func (e *serverError) Error() string    { return "the value hunter2 is not allowed" }
func (e *serverError) SQLState() string { return e.state }

// A shop is a wrapped fake database and its page. It must be opened in a synctest bubble.
type shop struct {
	db        *sql.DB
	connector *sqlcollapse.Connector
	page      http.Handler
	took      time.Duration
	runs      atomic.Int64
	fake      *fakedb.DB
	pastes    []paste // that its statements get
}

func openShop(t *testing.T) *shop {
	t.Helper()
	return openShopWith(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres})
}

func openShopWith(t *testing.T, cfg sqlcollapse.Config) *shop {
	t.Helper()
	s := new(shop)
	s.fake = &fakedb.DB{Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		time.Sleep(s.took)
		switch {
		case strings.Contains(call.SQL, "reviews"):
			return nil, &serverError{"57014"}
		case strings.Contains(call.SQL, "invoices"): // two tenants that no scope tells apart
			return fakedb.Row(s.runs.Add(1) % 2), nil
		case strings.Contains(call.SQL, "orders"): // rows that change every 2 s
			return fakedb.Row(time.Now().Unix() / 2), nil
		}
		return fakedb.Row("the same for all"), nil
	}}
	cfg.Pool.MaxOpen = 10
	cfg.Logger = slog.New(slog.DiscardHandler)
	var err error
	s.connector, err = sqlcollapse.NewConnector(s.fake.Connector(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	s.db, s.page = sql.OpenDB(s.connector), Handler(s.connector)
	t.Cleanup(func() { s.db.Close() })
	return s
}

// answerAs has the database answer the page's question about its settings, and say that a statement takes as long as the
// shop's do. Without that it answers as if it did not understand.
func (s *shop) answerAs(walLevel, isolation, canStream string) {
	s.fake.OnQuestion = func(_ context.Context, _ *fakedb.Conn, question string) (*fakedb.Result, error) {
		switch question {
		case settingsQuestion:
			return fakedb.Row(walLevel, isolation, canStream, "public"), nil
		case usageQuestion("public"):
			var rows [][]driver.Value
			for query, took := range map[string]time.Duration{flags: 2 * ms, user: 3 * ms, search: 4 * ms, dashboard: 45 * ms} {
				rows = append(rows, []driver.Value{query, "1", fmt.Sprint(int64(took)), fmt.Sprint(int64(took))})
			}
			return fakedb.Table([]string{"query", "calls", "total", "least"}, rows...), nil
		}
		return fakedb.Row("read committed,read committed,f,1,fakedb"), nil
	}
}

// bursts has callers make a marked query at once, so many times over.
func (s *shop) bursts(times, callers int, took time.Duration, query string, opts ...sqlcollapse.Option) {
	s.took = took
	for range times {
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				_ = s.db.QueryRowContext(sqlcollapse.Allow(context.Background(), opts...), s.pasted(query)).Scan(new(any))
			})
		}
		wg.Wait()
	}
}

// visit makes a read in a tenant's transaction.
func (s *shop) visit(tenant int, took time.Duration, query string, args ...any) {
	tx, err := s.db.Begin()
	if err != nil {
		panic(err)
	}
	s.took = 0
	_, _ = tx.Exec("SELECT set_config('app.tenant', $1, true)", fmt.Sprint(tenant))
	s.took = took
	_ = tx.QueryRow(s.pasted(query), args...).Scan(new(any))
	_ = tx.Commit()
}

const (
	ms = time.Millisecond

	flags     = "-- name: ListFlags :many\nSELECT name, enabled FROM flags"
	user      = "-- name: GetUser :one\nSELECT id, name, email, avatar_url, locale FROM users WHERE id=$1"
	rename    = "-- name: RenameUser :exec\nUPDATE users SET name = $2 WHERE id = $1"
	search    = "-- name: SearchProducts :many\nSELECT id, name FROM products WHERE name LIKE $1"
	dashboard = "-- name: Dashboard :many\nSELECT status, count(*) FROM orders GROUP BY status"
)

// observe gives the page half a minute of a service with no marks.
func (s *shop) observe() {
	s.connector.SetMode(sqlcollapse.ModeObserve)
	s.traffic()
}

// pasted returns query with the shop's pastes after its first word.
func (s *shop) pasted(query string) string {
	for _, p := range s.pastes {
		if name, text, _ := strings.Cut(query, "\n"); strings.Contains(name, " "+p.Name+" ") {
			query = name + "\n" + strings.Replace(text, " ", " "+p.Text+" ", 1)
		}
	}
	return query
}

func (s *shop) traffic() {
	for i := range 300 {
		s.bursts(1, 1, 2*ms, flags)
		s.visit(0, 3*ms, user, i%60)
		s.visit(0, 4*ms, search, i)
		if i%3 == 0 {
			s.visit(i%4, 45*ms, dashboard)
		}
		if i == 150 {
			_, _ = s.db.Exec(s.pasted(rename), 1, "Ann")
		}
		if i%10 == 0 {
			s.bursts(1, 1, 5*ms, "SELECT shipping_cost('NL', 1200)")
		}
		time.Sleep(75 * ms)
	}
}

// trade gives the page statements that have marks, and some that are in trouble.
func (s *shop) trade() {
	s.connector.SetMode(sqlcollapse.ModeMarked)
	s.bursts(10, 120, 30*ms, "SELECT id, name, price FROM products WHERE featured ORDER BY rank LIMIT 20")
	s.bursts(30, 20, 12*ms, "SELECT name, value FROM settings", sqlcollapse.MaxAge(time.Minute))
	s.bursts(20, 2, 150*ms, "SELECT sum(total) FROM invoices WHERE status = 'open'")
	s.bursts(1, 6, 200*ms, "SELECT avg(stars) FROM reviews WHERE product IN (1, 2, 3, 4, 5)")
	s.bursts(1, 1, 3*ms, "UPDATE stock SET units = units - 1 RETURNING units")
}

func (s *shop) report(t *testing.T, query string) (r report) {
	t.Helper()
	if err := json.NewDecoder(s.get("/?format=json" + query).Body).Decode(&r); err != nil {
		t.Fatal(err)
	}
	return r
}

func (s *shop) reset() {
	s.page.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/?reset=1", nil))
}

var markupTag = regexp.MustCompile(`(?s)<style>.*?</style>|<script>.*?</script>|</?(?:b|code|span|a)\b[^>]*>|(<[^>]*>)`)

// text returns what a reader sees in the page, on one line.
func (s *shop) text(target string) string {
	text := markupTag.ReplaceAllStringFunc(s.get(target).Body.String(), func(tag string) string {
		return strings.Repeat(" ", len(markupTag.FindStringSubmatch(tag)[1]))
	})
	return strings.Join(strings.Fields(html.UnescapeString(text)), " ")
}

// wantText fails t unless the page has each phrase, and none that begins with "not: ".
func (s *shop) wantText(t *testing.T, phrases ...string) {
	t.Helper()
	text := s.text("/")
	for _, phrase := range phrases {
		phrase, unwanted := strings.CutPrefix(phrase, "not: ")
		if strings.Contains(text, phrase) == unwanted {
			t.Errorf("having %q is %v in: %s", phrase, unwanted, text)
		}
	}
}

func (s *shop) get(target string, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	s.page.ServeHTTP(w, r)
	return w
}

func wantPrinted(t *testing.T, got any, want string) {
	t.Helper()
	if got := strings.ReplaceAll(fmt.Sprint(got), "\u00a0", " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
