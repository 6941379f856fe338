package debugpage

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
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
}

func openShop(t *testing.T) *shop {
	t.Helper()
	s := new(shop)
	fake := &fakedb.DB{Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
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
	var err error
	s.connector, err = sqlcollapse.NewConnector(fake.Connector(), sqlcollapse.Config{
		Dialect: sqlcollapse.DialectPostgres, Pool: sqlcollapse.Pool{MaxOpen: 10}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	s.db, s.page = sql.OpenDB(s.connector), Handler(s.connector)
	t.Cleanup(func() { s.db.Close() })
	return s
}

// bursts has callers make a marked query at once, so many times over.
func (s *shop) bursts(times, callers int, took time.Duration, query string, opts ...sqlcollapse.Option) {
	s.took = took
	for range times {
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				_ = s.db.QueryRowContext(sqlcollapse.Allow(context.Background(), opts...), query).Scan(new(any))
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
	_ = tx.QueryRow(query, args...).Scan(new(any))
	_ = tx.Commit()
}

const ms = time.Millisecond

// observe gives the page half a minute of a service with no marks.
func (s *shop) observe() {
	s.connector.SetMode(sqlcollapse.ModeObserve)
	for i := range 300 {
		s.bursts(1, 1, 2*ms, "-- name: ListFlags :many\nSELECT name, enabled FROM flags")
		s.visit(0, 3*ms, "-- name: GetUser :one\nSELECT id, name, email, avatar_url, locale FROM users WHERE id = $1", i%60)
		s.visit(0, 4*ms, "-- name: SearchProducts :many\nSELECT id, name FROM products WHERE name LIKE $1", i)
		if i%3 == 0 {
			s.visit(i%4, 45*ms, "-- name: Dashboard :many\nSELECT status, count(*) FROM orders GROUP BY status")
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
