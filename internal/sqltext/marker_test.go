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
	for i, set := range []bool{m.Present, m.Off, m.Strict, m.OwnWrites, m.Relaxed, m.Global, m.Local, m.Invalid, m.BadTag} {
		if set {
			words = append(words, []string{"present", "off", "strict", "own-writes", "relaxed", "global", "local", "invalid", "badtag"}[i])
		}
	}
	for i, d := range []time.Duration{m.MaxAge, m.StaleWhileRevalidate, m.StaleIfError} {
		if d != -1 {
			words = append(words, fmt.Sprint([]string{"age=", "swr=", "sie="}[i], d))
		}
	}
	return strings.Join(append(words, m.Tags...), " ")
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
		"/* sqlcollapse Own-Writes */ SELECT 1":        "present own-writes",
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
		"/* sqlcollapse own-writes */ SELECT 1 /* sqlcollapse max-age=1s */":                  "present own-writes",
		"/* sqlcollapse own-writes */ SELECT 1 /* sqlcollapse strict */":                      "present strict",
		"/* sqlcollapse strict */ SELECT 1 /* sqlcollapse max-age=1s */":                      "present strict",
		"/* sqlcollapse max-age=1s */ SELECT 1 -- sqlcollapse max-age=9s stale-if-error=5s\n": "present age=1s sie=5s",
		"/* sqlcollapse off */ SELECT 1 /* sqlcollapse */":                                    "present off",
		"/* sqlcollapse what */ SELECT 1 /* sqlcollapse */":                                   "present invalid",

		"/* sqlcollapse GLOBAL Local */ SELECT 1":                            "present global local",
		"/* sqlcollapse TAG=User:$1 tag=a=$12:$2 */ SELECT $1":               "present User:$1 a=$12:$2",
		"-- sqlcollapse tag=a\r\nUPDATE t SET b = ? /* sqlcollapse tag=b */": "present a b",
		"BEGIN; DELETE /* sqlcollapse tag=a */ FROM t; COMMIT":               "present a",
		"WITH a AS (SELECT 1) DELETE FROM t -- sqlcollapse tag=a":            "present a",
		"/* sqlcollapse tag=a */ UPDATE `t` SET b = @c":                      "present a",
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
		" own-writes strict", " relaxed own-writes", " own-writes max-age=1s",
		" strict relaxed", " max-age=0 strict", " strict stale-if-error=1s", " strict stale-while-revalidate=1s",
	} {
		if m := analyzer(t, Postgres).Analyze("SELECT 1 /* sqlcollapse" + words + " */").Marker; !m.Present || !m.Invalid {
			t.Errorf("%q: got %q", words, describe(m))
		}
	}
}

func TestBadTag(t *testing.T) {
	for _, words := range []string{
		"tag", "tag=", "TAG = a", "tags=a", "tag:a", "tag=$0", "tag=a:$", "tag=$a", "tag=$1$", "tag=$65536", "tag=user: $1",
		"strict,tag=a", "tag=a max-age=soon",
	} {
		if m := analyzer(t, Unknown).Analyze("/* sqlcollapse " + words + " */ DELETE FROM t").Marker; !m.Invalid || !m.BadTag {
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

		"SELECT 1 # sqlcollapse global local tag=a":        {"local a", "", "present global local a", ""},
		"/* sqlcollapse */ SELECT 1 # sqlcollapse relaxed": {"present", "present", "present relaxed", "present"},
	} {
		for _, d := range allDialects {
			if got := describe(analyzer(t, d).Analyze(text).Marker); got != want[d] {
				t.Errorf("%s %q: got %q, want %q", dialectNames[d], text, got, want[d])
			}
		}
	}
}

func TestMisnamedMarker(t *testing.T) {
	for comment, want := range map[string]bool{
		"sqlcolapse tag=user:$1": true, "SQL-Collapse local tag=list": true, "tag=user:$1": true, "max-age=1m tag=user:$12": true,
		"tag=checkout": false, "sqlcommenter tag=a": false, "sqlcolumns are listed": false, "the price tag=$5": false,
	} {
		if m := analyzer(t, Postgres).Analyze("/* " + comment + " */ DELETE FROM t").Marker; m.BadTag != want || m.Present != want {
			t.Errorf("%q: got %q", comment, describe(m))
		}
	}
}
