package debugpage

import (
	"cmp"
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

func TestObservingGivesMarksAndTheirSavings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.observe()
		r := s.report(t, "")
		var got strings.Builder
		for _, row := range r.Statements {
			fmt.Fprintf(&got, "\n%s: %d calls, %d in transactions, %v; repeats", cmp.Or(row.Name, row.Statement), row.Calls, row.InTx, row.Time)
			for _, repeats := range row.Repeats {
				fmt.Fprintf(&got, " %d/%d", repeats.Unchanged, repeats.Calls)
			}
			fmt.Fprintf(&got, "; %q saves %d, %v", row.Mark, row.CouldSaveCalls, row.CouldSave)
		}
		wantPrinted(t, &got, `GOLD1`)
		wantPrinted(t, strings.Join(r.Obstacles, "\n"), `GOLD2`)
		page := s.get("/").Body.String()
		wantPrinted(t, matches(`would save <b[^>]*>(.*?)<.*?<b[^>]*>(.*?)<.*?That is (.*?), if`, page), "GOLD3")
		wantPrinted(t, matches(`(?i)\b(twins?|flights|lanes?|pinned|alert">)`, page), "[]")
	})
}

func TestMarkedStatementsShowWhatTheySaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		if page := s.get("/").Body.String(); !strings.Contains(page, "No marked query") || strings.Contains(page, "<section") {
			t.Errorf("before any query:\n%s", page)
		}
		s.trade()
		r := s.report(t, "")
		var got strings.Builder
		for _, row := range r.Statements {
			fmt.Fprintf(&got, "\n%.16s: %v saved, %d calls = %d + %d + %d, peak %d, diverged %d, %v %v", row.Statement,
				row.Saved, row.Calls, row.Shared, row.Cached, row.Executions, row.PeakWaiters, row.Diverged, row.Reasons, row.Errors)
		}
		wantPrinted(t, &got, `GOLD4`)
		wantPrinted(t, []any{r.Mode, r.Stats.Executions, r.Total.Reads, r.Obstacles}, "GOLD5")

		page := s.get("/").Body.String()
		wantPrinted(t, matches(`<i class="(\w+)" style="width: (.*?)%">`, page), "GOLD6")
		wantPrinted(t, matches(`<section role="alert">.*?<li><code>(.*?)</code>`, page), "[SELECT sum(total) FROM invoices WHERE status = ?]")
		if strings.Contains(page, "hunter2") {
			t.Error("the page has an error's text")
		}
	})
}

func TestSorting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.observe()
		s.trade()
		for order, want := range map[string]string{
			"time": "SELECT id,", "name": "Dashboard", "saving": "SELECT id,", "calls": "SELECT id,",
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
		if n := strings.Count(page, "&lt;img src=/asset&gt;"); n != 4 {
			t.Errorf("the name is shown %d times, want 4: as two statements, a finding and a reason", n)
		}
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
		wantPrinted(t, s.get("/").Header().Get("Content-Security-Policy"), "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'self'")
		wantPrinted(t, matches(`"Statements":(.*)}`, s.get("/?format=json").Body.String()), "[[]]")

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
