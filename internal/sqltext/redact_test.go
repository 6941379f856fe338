package sqltext

import (
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	for _, c := range []struct {
		dialect    Dialect
		text, want string
	}{
		{Postgres, "/* c */ SELECT a1,b\r\n\tFROM \"t\" WHERE c = 'x' AND d>1.5e3 AND e = $1 ; -- c", `SELECT a1, b FROM "t" WHERE c = ? AND d>? AND e = $1`},
		{Postgres, "SELECT/**/f( 0xFF , $q$x$q$, E'\\'' )", "SELECT f(?, ?, ?)"},
		{Postgres, "SELECT 1 WHERE a IN (1, 2, 3) OR b IN ($1,$2,$3,$4,$5) LIMIT 1", "SELECT ? WHERE a IN (?, ?, ?) OR b IN ($1, ...) LIMIT ?"},
		{Postgres, "SELECT ARRAY[1, -2, -3, 4, -5]", "SELECT ARRAY[?, ...]"},
		{Postgres, "VALUES " + strings.Repeat("(1, 'a'), ", 9999) + "(1, 'a') LIMIT 1", "VALUES (?, ?), ... LIMIT ?"},
		{Postgres, "SELECT f(1), g(2), h(3), i(4), j(5)", "SELECT f(?), g(?), h(?), i(?), j(?)"},
		{Postgres, "\uFEFFSELECT \"a\nb\xff\"", "SELECT \"a b\uFFFD\""},
		{Unknown, "SELECT t.true, truth FROM t WHERE sick = TRUE AND a IS NOT false", "SELECT t.true, truth FROM t WHERE sick = ? AND a IS NOT ?"},
		{MySQL, "SELECT a <=> NULL, b IS /* c */ NULL, c IS NOT NULL, d IN (true, null, 1, False)", "SELECT a <=> ?, b IS NULL, c IS NOT NULL, d IN (?, ...)"},
		{Postgres, "SELECT a, 'open", "SELECT a, ?"},
		{MySQL, "SELECT /*+ h */ `a` FROM t WHERE b = \"x\" # c", "SELECT `a` FROM t WHERE b = ?"},
		{SQLite, `SELECT "t"."a" FROM "t" WHERE b = "x" OR c = :c`, `SELECT "t"."a" FROM "t" WHERE b = ? OR c = :c`},
		{Unknown, "SELECT a FROM t WHERE b = $$x y$$ AND c = $1", "SELECT a FROM t WHERE b = ? AND c = $1"},
		{Unknown, "SELECT a FROM `t` # c", "SELECT a FROM `t`"},
	} {
		if got := analyzer(t, c.dialect).Redact(c.text); got != c.want {
			t.Errorf("%s %.80q:\n got %q\nwant %q", dialectNames[c.dialect], c.text, got, c.want)
		}
	}
}

func TestRedactClips(t *testing.T) {
	for _, text := range []string{strings.Repeat("é", 5000), strings.Repeat("\xff", 900), strings.Repeat("a, ", 5000)} {
		got := analyzer(t, Postgres).Redact("SELECT  " + text)
		checkRedactedShape(t, got)
		if !strings.HasSuffix(got, "...") {
			t.Errorf("%.20q… was not marked as cut short", text)
		}
	}
}

// hidingPlaces lists, for each dialect, where § is part of a literal or a comment. It is written out by the
// rules of the servers, so it does not share the lexer's mistakes.
var hidingPlaces = map[Dialect][]string{
	Unknown: {
		"'§'", "'a''§'", "'/*§*/'", "N'§'", "x'§'", "'§(1)'", "/* § */", "/* ' */ '§'", "/*+ § */", "/*! § */", "-- §\n",
		"-- '\n'§'", "8675309", "1.8675309", ".8675309", "1e8675309", "0x8675309", "0xa8675309", "1_8675309",
		"'§", "\"§", "/* §", "'a'' §",
	},
	Postgres: {
		"$$§$$", "$$ §(1) $$", "$§$ a $§$", "$a$ $$ § $a$", `E'\' §'`, `e'\\', '§'`, "E'a'\n'\\' §'", `'\', '§'`,
		"/* /* */ § */", "--§\n", "-- a\r'\n§'", "$$ §", "a # '\n§'", "`'`§'",
	},
	MySQL: {
		`"§"`, `"\" §"`, `'\' §'`, `'\' §(1) \''`, "# §\n", "#'\n'§'", "-- a\r§\n", "1--'\n§'", "/* /* */ '*/ §'",
		"/*! 'a*/ §' */", "`'`, '§'", "`§", `"pragma_§"`,
	},
	SQLite: {`'\', '§'`, "['], '§'", "--§\n", "-- a\r§\n", `a = "§"`, `a IS DISTINCT FROM "§"`, "[§", "$$ '$$ §'"},
}

func TestSecretsStayHidden(t *testing.T) {
	for owner, places := range hidingPlaces {
		for _, d := range allDialects {
			if owner != Unknown && d != Unknown && d != owner {
				continue
			}
			a := analyzer(t, d)
			for _, place := range places {
				for _, frame := range []string{"¶", "SELECT ¶", "SELECT f(a,¶) FROM t", "UPDATE t SET a=¶; SELECT 1"} {
					text := strings.Replace(frame, "¶", strings.ReplaceAll(place, "§", "hunter8675309"), 1)
					for _, shown := range []string{a.Redact(text), a.Analyze(text).Word} {
						if strings.Contains(shown, "hunter") || strings.Contains(shown, "8675309") {
							t.Errorf("%s: %q shows as %q", dialectNames[d], text, shown)
						}
					}
				}
			}
		}
	}
}
