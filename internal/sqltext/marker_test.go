package sqltext

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// describe lists what is set in m.
func describe(m Marker) string {
	var words []string
	for i, set := range []bool{m.Present, m.Off, m.Strict, m.Relaxed, m.Invalid} {
		if set {
			words = append(words, []string{"present", "off", "strict", "relaxed", "invalid"}[i])
		}
	}
	for i, d := range []time.Duration{m.MaxAge, m.StaleWhileRevalidate, m.StaleIfError} {
		if d != -1 {
			words = append(words, fmt.Sprint([]string{"age=", "swr=", "sie="}[i], d))
		}
	}
	return strings.Join(words, " ")
}

func TestMarker(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 1":                                     "",
		"SELECT '/* sqlcollapse */'":                   "",
		`SELECT "-- sqlcollapse"`:                      "",
		"SELECT 1 /* see sqlcollapse */":               "",
		"SELECT 1 /* sqlcollapsed */":                  "",
		"SELECT /*+ sqlcollapse */ 1":                  "",
		"/*sqlcollapse*/SELECT 1":                      "present",
		"/** SqlCollapse **/ SELECT 1":                 "present",
		"SELECT (/*\r\n\tsqlcollapse\r\n*/ 1)":         "present",
		"-- sqlcollapse STRICT\r\nSELECT 1":            "present strict",
		"SELECT 1; -- sqlcollapse relaxed":             "present relaxed",
		"\uFEFF/* sqlcollapse */ SELECT 1":             "present",
		"UPDATE t SET a = 1 /* sqlcollapse */":         "present",
		"DELETE FROM t -- sqlcollapse off":             "present off",
		"SELECT 1 FOR UPDATE /* sqlcollapse */":        "present",
		"SELECT 1; SELECT /* sqlcollapse */ 2":         "present",
		"/* sqlcollapse */ SELECT 'open":               "present",
		"/* sqlcollapse Max-Age=0 relaxed */ SELECT 1": "present relaxed age=0s",

		"/* sqlcollapse max-age=2S stale-while-revalidate=10s stale-if-error=1m */ SELECT 1": "present age=2s swr=10s sie=1m0s",

		"/* sqlcollapse relaxed max-age=1s */ SELECT 1 /* sqlcollapse strict */":              "present strict",
		"/* sqlcollapse strict */ SELECT 1 /* sqlcollapse max-age=1s */":                      "present strict",
		"/* sqlcollapse max-age=1s */ SELECT 1 -- sqlcollapse max-age=9s stale-if-error=5s\n": "present age=1s sie=5s",
		"/* sqlcollapse off */ SELECT 1 /* sqlcollapse */":                                    "present off",
		"/* sqlcollapse what */ SELECT 1 /* sqlcollapse */":                                   "present invalid",
	} {
		for _, d := range allDialects {
			if got := describe(analyzer(t, d).Analyze(text).Marker); got != want {
				t.Errorf("%s %q: got %q, want %q", dialectNames[d], text, got, want)
			}
		}
	}
}

func TestInvalidMarker(t *testing.T) {
	for _, words := range []string{
		" please", ": strict", "-off", "='1'", " strict,relaxed", " off=1", " max-age", " max-age=", " max-age = 1s",
		" max-age=2", " max-age=-1s", " max-age=1d", " max-age=9999999999h", " max-age=1s max-age=2s",
		" strict relaxed", " max-age=0 strict", " strict stale-if-error=1s", " strict stale-while-revalidate=1s",
	} {
		if m := analyzer(t, Postgres).Analyze("SELECT 1 /* sqlcollapse" + words + " */").Marker; !m.Present || !m.Invalid {
			t.Errorf("%q: got %q", words, describe(m))
		}
	}
}

func TestMarkerByDialect(t *testing.T) {
	for text, want := range map[string][4]string{ // unknown, postgres, mysql, sqlite
		"SELECT 1 # sqlcollapse max-age=1s":    {"", "", "present age=1s", ""},
		"DELETE FROM t # sqlcollapse off":      {"off", "", "present off", ""},
		"SELECT 1 --sqlcollapse what":          {"invalid", "present invalid", "", "present invalid"},
		"SELECT $$ /* sqlcollapse */ $$":       {"", "", "present", "present"},
		`SELECT 'C:\' /* sqlcollapse */`:       {"present", "present", "", "present"},
		`SELECT 'a\' /* sqlcollapse */, \''`:   {"", "present", "", "present"},
		"SELECT 1 /* /* */ -- sqlcollapse off": {"present off", "", "present off", "present off"},

		"/* sqlcollapse */ SELECT 1 # sqlcollapse relaxed": {"present", "present", "present relaxed", "present"},
	} {
		for _, d := range allDialects {
			if got := describe(analyzer(t, d).Analyze(text).Marker); got != want[d] {
				t.Errorf("%s %q: got %q, want %q", dialectNames[d], text, got, want[d])
			}
		}
	}
}
