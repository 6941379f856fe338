package sqltext

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// fragments are what random texts are made of: the pieces on which the rules, and the dialects, differ.
var fragments = []string{
	" ", " ", " ", "  ", "\n", "\r", "\r\n", "\t", "\v", "\x00", "\xfd", "\xff", "\uFEFF", "é",
	"'", "'", "\"", "`", "[", "]", "\\", "$", "$$", "$a$", "$1", "E'", "'a'", `"f"`, `"pg_catalog"`,
	"--", "-- ", "-", "#", "/*", "*/", "/", "*", "/*+", "/*!", "/*M!", "/**/", "/* c */",
	"/* sqlcollapse */", "sqlcollapse", " off", " strict", " max-age=1s", "/*traceparent='1'*/",
	"(", "(", ")", ")", ",", ".", ";", "@", ":", "=", "?", "1", "1.", "e", "a", "f(", "abs(", "random(", "pragma_",
	"SELECT ", "WITH ", " FROM ", " AS ", " INTO ", " FOR ", "UPDATE", "DISTINCT ON", "FIRST", "VALUES", "DROP",
	"SET ", "LOCAL ", "set_config(", "true", "::text", "CAST(", "BEGIN", "END", "CREATE TRIGGER ", " tag=$1", "-- name: A :one\n",
}

func randomText(rng *rand.Rand) string {
	var b strings.Builder
	b.WriteString([]string{"", "SELECT ", "SELECT ", "SELECT a FROM ", "SET ", "SELECT set_config("}[rng.IntN(6)])
	for range rng.IntN(10) {
		b.WriteString(fragments[rng.IntN(len(fragments))])
	}
	return b.String()
}

// mutate inserts, deletes or replaces a little, so that the result is likely to collide with text.
func mutate(rng *rand.Rand, text string) string {
	i := rng.IntN(len(text) + 1)
	j := min(i+rng.IntN(3), len(text))
	if rng.IntN(3) == 0 {
		return text[:i] + text[j:]
	}
	return text[:i] + fragments[rng.IntN(len(fragments))] + text[j:]
}

func TestProperties(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for i := 0; i < 20_000 && !t.Failed(); i++ {
		text := randomText(rng)
		checkText(t, text)
		checkPair(t, text, mutate(rng, text))
	}
}

func FuzzText(f *testing.F) {
	for _, c := range loadCorpus(f, "statements.jsonl") {
		f.Add(c.SQL, c.SQL+";")
	}
	for _, c := range loadCorpus(f, "pairs.jsonl") {
		f.Add(c.A, c.B)
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		checkText(t, a)
		checkPair(t, a, b)
	})
}

func TestHugeTexts(t *testing.T) {
	const n = 100_000
	repeat := strings.Repeat
	for _, c := range []struct {
		text string
		want Class // in PostgreSQL
	}{
		{"SELECT '" + repeat("x", 10<<20) + "'", Read},
		{"SELECT " + repeat("(", 10*n) + "1" + repeat(")", 10*n), Read},
		{"SELECT 1 " + repeat("/*", 10*n) + repeat("*/", 10*n), Read},
		{"SELECT " + repeat("f(", n) + repeat(")", n), Opaque},
		{"WITH " + repeat("t(a) AS (WITH ", n), Read},
		{"WITH t(a) AS " + repeat("(", n) + "SELECT 1", Read},
		{"SELECT " + repeat("'a' -- c\n", n) + ", 1", Read},
		{"SELECT " + repeat("$a ", n), Read},
		{"SELECT $" + repeat("a", n) + "$" + repeat("$a", n), Unsafe},
		{"SELECT 1" + repeat(" FROM /* c */ FIRST", n), Read},
		{"SELECT 1" + repeat("; /* c */", n), Unsafe},
		{"SELECT 1" + repeat("/* sqlcollapse tag=a */", n), Read},
		{"SELECT " + repeat("set_config('a', ", n), Unsafe},
		{"SELECT " + repeat("set_config((", n), Unsafe},
		{"SET a = 1" + repeat(", /* c */ local", n), Unsafe},
	} {
		if got := analyzer(t, Postgres).Analyze(c.text).Class; got != c.want {
			t.Errorf("%.40q…: class %d, want %d", c.text, got, c.want)
		}
		checkLinear(t, c.text)
		checkRedactedShape(t, analyzer(t, Unknown).Redact(c.text))
	}
}

// checkLinear bounds the work by counting the bytes that are lexed more than once.
func checkLinear(t *testing.T, text string) {
	t.Helper()
	for _, d := range dialects {
		var r reading
		r.lex = lexer{text: text, dialect: d}
		analyzer(t, d).read(&r)
		l := lexer{text: text, dialect: d}
		appendReading(nil, &l)
		if n := max(r.lex.reread, l.reread); n > 6*len(text) {
			t.Errorf("%s: %d bytes reread in the %d of %.80q", dialectNames[d], n, len(text), text)
		}
	}
}

func checkRedactedShape(t *testing.T, s string) {
	t.Helper()
	if len(s) > 1024 || !utf8.ValidString(s) || strings.ContainsAny(s, "\r\n\x00") {
		t.Errorf("not fit for a log: %q", s)
	}
}

func checkText(t *testing.T, text string) {
	t.Helper()
	checkLinear(t, text)
	for _, d := range allDialects {
		a := analyzer(t, d)
		checkRedactedShape(t, a.Redact(text))
		if s := a.Analyze(text); (s.Class == Read) != (s.Cause == CauseNone) || (s.Class == Opaque) != (s.Cause == CauseUnknownFunc) {
			t.Errorf("%s %q: class and cause disagree: %+v", dialectNames[d], text, s)
		}
	}

	// Stopping after one reading must never change the answer.
	a := analyzer(t, Unknown, "a.f", "e")
	var pg reading
	pg.lex = lexer{text: text, dialect: Postgres}
	a.read(&pg)
	got, want := a.Analyze(text), a.reconcile(&pg)
	for l := range otherReadings(text, Unknown) {
		a.addOtherReading(&want, l)
	}
	if got.Word, want.Word, want.Name = "", "", got.Name; !reflect.DeepEqual(got, want) {
		t.Errorf("%q: one reading gives %+v, three give %+v", text, got, want)
	}
}

// code returns the tokens of text, less its comments and a final semicolon.
func code(text string, d Dialect) (tokens []string) {
	l := lexer{text: text, dialect: d}
	for t := l.next(); t.kind != tokEnd; t = l.next() {
		if t.kind != tokComment {
			tokens = append(tokens, l.textOf(t))
		}
	}
	if n := len(tokens); n > 0 && tokens[n-1] == ";" {
		return tokens[:n-1]
	}
	return tokens
}

func checkPair(t *testing.T, x, y string) {
	t.Helper()
	for _, d := range allDialects {
		a := analyzer(t, d)
		nx, ny := normal(a, x), normal(a, y)
		if nx == ny && loose(a, x) != loose(a, y) {
			t.Errorf("%s: %q and %q have one normal form, but two loose ones", dialectNames[d], x, y)
		}
		if nx != ny {
			if strings.HasPrefix(nx, ny) || strings.HasPrefix(ny, nx) {
				t.Errorf("%s: of %q and %q, one normal form is a prefix of the other", dialectNames[d], x, y)
			}
			continue
		}
		for _, each := range dialects {
			if (d == each || d == Unknown) && !slices.Equal(code(x, each), code(y, each)) {
				t.Errorf("%s: %q and %q have one normal form, but differ in %s", dialectNames[d], x, y, dialectNames[each])
			}
		}
	}
}
