package debugpage

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
)

func TestJSONRanksStatementsByDatabaseTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.trade()
		var r report
		if err := json.NewDecoder(s.get("/?format=json").Body).Decode(&r); err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		for _, row := range r.Statements {
			fmt.Fprintf(&got, "\n%.16s: %v %v, %d calls, %d runs, peak %d, differed %d %d, %v %v", row.Statement,
				row.Saved, row.CouldSave, row.Calls, row.Executions, row.PeakWaiters, row.Diverged, row.Inconclusive, row.Reasons, row.Errors)
		}
		wantPrinted(t, &got, `
SELECT id, name,: 35.7s 0s, 1200 calls, 10 runs, peak 120, differed 0 0, [] []
SELECT category,: 0s 21.06s, 480 calls, 480 runs, peak 40, differed 0 0, [{observe  480}] []
SELECT name, val: 7.188s 0s, 600 calls, 1 runs, peak 20, differed 0 0, [] []
SELECT sum(total: 0s 3s, 40 calls, 40 runs, peak 2, differed 20 0, [{observe  40}] []
SELECT avg(stars: 1s 0s, 6 calls, 1 runs, peak 6, differed 0 0, [] [{*debugpage.serverError 57014 6}]
SELECT units FRO: 0s 300ms, 6 calls, 6 runs, peak 2, differed 0 3, [{observe  6}] []
SELECT shipping_: 0s 0s, 64 calls, 64 runs, peak 0, differed 0 0, [{unknown_function shipping_cost 64}] []
SELECT email FRO: 0s 0s, 25 calls, 25 runs, peak 1, differed 0 0, [{observe  25}] []
UPDATE stock SET: 0s 0s, 1 calls, 1 runs, peak 0, differed 0 0, [{write  1}] []`)
		wantPrinted(t, []any{r.Mode, r.Stats.Executions, r.Stats.Diverged, r.Stats.Inconclusive}, "[marked 12 20 3]")
	})
}

func matches(pattern, page string) (found []string) {
	for _, m := range regexp.MustCompile("(?s)"+pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, strings.Join(m[1:], " "))
	}
	return found
}

func TestPageDrawsBarsAndNamesTwinsThatDiffered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		if page := s.get("/").Body.String(); !strings.Contains(page, "No marked query") || strings.Contains(page, "<section") {
			t.Errorf("before any query:\n%s", page)
		}
		s.bursts(1, 1, 0, "SELECT 1")
		wantPrinted(t, matches(`<td><code>(.*?)<|<i class`, s.get("/").Body.String()), "[SELECT ?]")

		s.trade()
		page := s.get("/").Body.String()
		wantPrinted(t, matches(`<i class="(\w+)" style="width: (.*?)%">`, page),
			"[saved 100.0 could 59.0 saved 20.1 bad 8.4 saved 2.8 unsure 0.8]")
		wantPrinted(t, matches(`<section role="(\w+)">.*?<li><code>(.*?)</code>.*?× (\d+)[^<]*</span></li></ul>`, page),
			"[alert SELECT sum(total) FROM invoices WHERE status = ? 20 status SELECT units FROM stock WHERE product = ? 3]")
		wantPrinted(t, matches(`<dt>(Database time saved|Could be saved|Shared)</dt><dd[^>]*>(.*?)<`, page),
			"[Database time saved 43.9 s Could be saved 21.4 s Shared 1,214]")
		if strings.Contains(page, "hunter2") {
			t.Error("the page has an error's text")
		}
	})
}

const markup = `SELECT "</code><script>document.title=1</script><img src=/asset>" FROM t`

func TestSQLIsText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.connector.SetMode(sqlcollapse.ModeObserve)
		s.bursts(1, 2, time.Second, markup+", invoices")
		s.bursts(1, 1, 0, `SELECT "<img src=/asset>"()`)
		page := s.get("/").Body.String()
		if n := strings.Count(page, "&lt;img src=/asset&gt;"); n != 4 {
			t.Errorf("the name is shown %d times, want 4: as two statements, a finding and a reason", n)
		}
		wantPrinted(t, matches(`(<script|<img|<link|<form|@import|url\(|://)`, page), "[]")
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
			{"/?format=xml", "", "400 text/plain; charset=utf-8"},
		} {
			w := s.get(tc.target, "Accept", tc.accept)
			wantPrinted(t, fmt.Sprint(w.Code, " ", w.Header().Get("Content-Type")), tc.want)
		}
		wantPrinted(t, s.get("/").Header().Get("Content-Security-Policy"), "default-src 'none'; style-src 'unsafe-inline'")
		wantPrinted(t, matches(`"Statements":(.*)}`, s.get("/?format=json").Body.String()), "[[]]")

		for method, want := range map[string]string{"HEAD": "200", "POST": "405", "PUT": "405", "DELETE": "405"} {
			w := httptest.NewRecorder()
			s.page.ServeHTTP(w, httptest.NewRequest(method, "/", nil))
			wantPrinted(t, w.Code, want)
		}
	})
}

func TestNilConnectorIsExplained(t *testing.T) {
	w := (&shop{page: Handler(nil)}).get("/")
	if w.Code != http.StatusInternalServerError || !strings.Contains(w.Body.String(), "outermost") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestNumbers(t *testing.T) {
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
	reasons, manual := matches(`Reason = "(\w+)"`, read("../internal/engine/report.go")), read("../docs/adopting.md")
	wantPrinted(t, len(explanations), fmt.Sprint(len(reasons)))
	for _, reason := range reasons {
		if explanations[sqlcollapse.Reason(reason)] == "" || !strings.Contains(manual, "`"+reason+"`") {
			t.Errorf("the page or docs/adopting.md does not explain %s", reason)
		}
	}
}

func TestManualIsCompiled(t *testing.T) {
	if _, err := os.Stat("../otelcollapse"); err != nil {
		t.Skip("otelcollapse is not part of this module's zip")
	}
	doccheck.Quoted(t, "../docs/adopting.md", "example_test.go", "../otelcollapse/example_test.go")
}
