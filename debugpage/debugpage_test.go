package debugpage

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestMarkedStatementsShowWhatTheySaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.wantText(t, "Set ModeObserve, to see", "not: was spared")
		s.trade()
		r := s.report(t, "&sort=saving")
		var got strings.Builder
		for _, row := range r.Statements {
			fmt.Fprintf(&got, "\n%.16s: %v saved, %d calls = %d + %d + %d, peak %d, diverged %d, %v %v", row.Statement,
				row.Saved, row.Calls, row.Shared, row.Cached, row.Executions, row.PeakWaiters, row.Diverged, row.Reasons, row.Errors)
		}
		wantPrinted(t, &got, `
SELECT id, name,: 35.7s saved, 1200 calls = 1190 + 0 + 10, peak 120, diverged 0, [] []
SELECT name, val: 7.188s saved, 600 calls = 19 + 580 + 1, peak 20, diverged 0, [] []
SELECT sum(total: 3s saved, 40 calls = 20 + 0 + 20, peak 2, diverged 14, [] []
SELECT avg(stars: 1s saved, 6 calls = 5 + 0 + 1, peak 6, diverged 0, [] [{*debugpage.serverError 57014 0 6}]
UPDATE stock SET: 0s saved, 1 calls = 0 + 0 + 1, peak 0, diverged 0, [{write  1}] []`)
		wantPrinted(t, []any{r.Mode, r.Stats.Executions, r.Total.Reads, r.Obstacles}, "[marked 32 1846 []]")

		s.wantText(t, "The database was spared 98% of these reads", "Every call failed.", "not: hunter2")
		first := r.Next[0]
		wantPrinted(t, []any{first.Kind, first.Pastes[0].Text, first.Pastes[0].Statement},
			"[fix /* sqlcollapse off */ SELECT sum(total) FROM invoices WHERE status = ?]")
	})
}

func TestSorting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.observe()
		s.visit(0, ms, search, 0)
		s.trade()
		for order, want := range map[string]string{
			"time": "Dashboard", "name": "Dashboard", "saving": "SELECT id,", "calls": "SELECT id,",
			"shared": "SELECT id,", "cached": "SELECT name", "executed": "SearchProducts",
		} {
			first := s.report(t, "&sort="+order).Statements[0]
			if name := cmp.Or(first.Name, first.Statement); !strings.HasPrefix(name, want) {
				t.Errorf("by %s the first is %s, want %s", order, name, want)
			}
		}
	})
}

func TestOnlyAPostFromTheSameSiteResets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		for _, tc := range []struct{ method, header, value, want string }{
			{"GET", "Sec-Fetch-Site", "same-origin", "200  1"},
			{"POST", "Sec-Fetch-Site", "cross-site", "403  1"},
			{"POST", "Origin", "https://elsewhere.example", "403  1"},
			{"POST", "Sec-Fetch-Site", "same-origin", "303 ?sort=calls 0"},
			{"POST", "User-Agent", "curl", "303 ?sort=calls 0"},
		} {
			s.bursts(1, 1, 0, "SELECT 1")
			w, r := httptest.NewRecorder(), httptest.NewRequest(tc.method, "/?sort=calls&reset=1", nil)
			r.Header.Set(tc.header, tc.value)
			s.page.ServeHTTP(w, r)
			wantPrinted(t, fmt.Sprint(w.Code, " ", w.Header().Get("Location"), " ", len(s.report(t, "").Statements)), tc.want)
		}
	})
}

func matches(pattern, page string) (found []string) {
	for _, m := range regexp.MustCompile("(?s)"+pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, strings.Join(m[1:], " "))
	}
	return found
}

const markup = `SELECT "</code><script>document.title=1</script><img src=/asset>" FROM t`

func TestSQLIsText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.connector.SetMode(sqlcollapse.ModeObserve)
		s.bursts(10, 1, time.Second, markup+", invoices")
		s.bursts(1, 1, 0, `SELECT "<img src=/asset>"()`)
		page := s.get("/").Body.String()
		if n := strings.Count(page, "&lt;img src=/asset&gt;"); n < 4 {
			t.Errorf("the name is shown %d times, want it at least in two reads, a write and a reason", n)
		}
		page = strings.NewReplacer(manual, "", "<script>"+script, "").Replace(page)
		wantPrinted(t, matches(`(<script|<img|<link|@import|url\(|://)`, page), "[]")
	})
}

func TestRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		for _, tc := range []struct{ target, accept, want string }{
			{"/any/path", "*/*", "200 text/html; charset=utf-8"},
			{"/", "application/json", "200 application/json"},
			{"/?format=json", "text/html", "200 application/json"},
			{"/?format=html", "application/json", "200 text/html; charset=utf-8"},
			{"/?sort=colour", "", "400 text/plain; charset=utf-8"},
			{"/?format=xml", "", "400 text/plain; charset=utf-8"},
		} {
			w := s.get(tc.target, "Accept", tc.accept)
			wantPrinted(t, fmt.Sprint(w.Code, " ", w.Header().Get("Content-Type")), tc.want)
		}
		wantPrinted(t, matches(`([\w-]+ '[a-z-]+)`, s.get("/").Header().Get("Content-Security-Policy")),
			"[default-src 'none style-src 'unsafe-inline script-src 'sha form-action 'self frame-ancestors 'self]")
		wantPrinted(t, matches(`"Statements":(\D*)}`, s.get("/?format=json").Body.String()), "[[]]")

		for method, want := range map[string]string{"HEAD": "200", "POST": "405", "PUT": "405", "DELETE": "405"} {
			w := httptest.NewRecorder()
			s.page.ServeHTTP(w, httptest.NewRequest(method, "/", nil))
			wantPrinted(t, w.Code, want)
		}
	})
}

func TestNilConnectorIsExplained(t *testing.T) {
	for _, c := range []Source{nil, (*sqlcollapse.Connector)(nil)} {
		w := (&shop{page: Handler(c)}).get("/")
		if w.Code != http.StatusInternalServerError || !strings.Contains(w.Body.String(), "outermost") {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
	}
}

func TestNumbers(t *testing.T) {
	wantPrinted(t, []string{percent(0, 0), percent(1, 300), percent(2, 3), percent(299, 300), percent(3, 3)}, "[0% <1% 67% >99% 100%]")
	wantPrinted(t, []string{count(0), count(999), count(1000), count(int64(123456789))}, "[0 999 1,000 123,456,789]")
	wantPrinted(t, []string{duration(0), duration(1500 * time.Microsecond), duration(time.Second), duration(90 * time.Second), duration(48 * time.Hour)},
		"[0.0 ms 1.5 ms 1.0 s 1.5 min 48.0 h]")
}

func TestEveryReasonIsExplained(t *testing.T) {
	read := func(file string) string {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	reasons, manual := matches(`Reason = "(\w+)"`, read("../internal/engine/report.go")), read("../docs/observing.md")
	wantPrinted(t, len(inTransactions), fmt.Sprint(len(matches(`Cause = "`, read("../internal/engine/tx.go")))))
	wantPrinted(t, len(explanations), fmt.Sprint(len(reasons)))
	for _, reason := range reasons {
		if explanations[sqlcollapse.Reason(reason)] == "" || !strings.Contains(manual, "`"+reason+"`") {
			t.Errorf("the page or docs/observing.md does not explain %s", reason)
		}
	}
}

func TestManualIsCompiled(t *testing.T) {
	if _, err := os.Stat("../otelcollapse"); err != nil {
		t.Skip("otelcollapse is not part of this module's zip")
	}
	doccheck.Quoted(t, "../docs/observing.md", "example_test.go", "../otelcollapse/example_test.go")
}

func TestRequestIDIsNamedAsTheObstacle(t *testing.T) {
	type requestID struct{}
	fake := &fakedb.DB{Handle: func(ctx context.Context, _ *fakedb.Call) (*fakedb.Result, error) {
		ctx.Value(requestID{})
		return fakedb.Row("on"), nil
	}}
	connector, err := sqlcollapse.NewConnector(fake.Connector(), sqlcollapse.Config{Mode: sqlcollapse.ModeObserve})
	if err != nil {
		t.Fatal(err)
	}
	db, page, shown := sql.OpenDB(connector), Handler(connector), httptest.NewRecorder()
	defer db.Close()
	for i := range 200 {
		if err := db.QueryRowContext(context.WithValue(t.Context(), requestID{}, i), "SELECT a FROM flags").Scan(new(string)); err != nil {
			t.Fatal(err)
		}
	}
	page.ServeHTTP(shown, httptest.NewRequest(http.MethodGet, "/", nil))
	if want := "These reads never repeat, because the driver reads a context value under the key debugpage.requestID"; !strings.Contains(shown.Body.String(), want) {
		t.Errorf("no %q in:\n%s", want, matches("<main>(.*)", shown.Body.String()))
	}
}

// TestReleasedJSONFieldsRemain lists the fields that programs may already read.
func TestReleasedJSONFieldsRemain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.observe()
		var r struct {
			Total      map[string]any
			Statements []map[string]any
		}
		var top map[string]any
		body := s.get("/?format=json").Body.Bytes()
		if err := errors.Join(json.Unmarshal(body, &r), json.Unmarshal(body, &top)); err != nil {
			t.Fatal(err)
		}
		for fields, object := range map[string]map[string]any{
			"Mode Since Stats Dropped Rough Total Obstacles Statements":                                                     top,
			"Reads Executions Shared Cached Observed CouldSaveCalls Time Saved Waited CouldSave UntaggedCalls UntaggedTime": r.Total,
			"Name Statement Calls Executions Shared Cached InTx Time Saved Waited Observed Overlapped Shareable Repeats Mark " +
				"CouldSaveCalls CouldSave Diverged Inconclusive PeakWaiters Reasons Errors": r.Statements[0],
		} {
			for field := range strings.FieldsSeq(fields) {
				if object[field] == nil {
					t.Errorf("the JSON lacks %s", field)
				}
			}
		}
	})
}

func TestLinksLeadToTheManual(t *testing.T) {
	sources, _ := filepath.Glob("*.go")
	for _, source := range append(sources, "page.html") {
		code, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		for _, link := range matches(`"(\w+\.md[#\w-]*)"`, string(code)) {
			file, anchor, _ := strings.Cut(link, "#")
			text, err := os.ReadFile("../docs/" + file)
			headings := strings.NewReplacer(" ", "-", ".", "").Replace(strings.ToLower(string(text)))
			if err != nil || anchor != "" && !strings.Contains(headings, "#-"+anchor+"\n") {
				t.Errorf("%s links to %s, which the manual lacks", source, link)
			}
		}
	}
}
