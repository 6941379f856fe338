package sqltext

import (
	"strconv"
	"strings"
	"sync"
	"testing"
)

func TestCauseAndWord(t *testing.T) {
	deep := strings.Repeat("(", 100) + "a" + strings.Repeat(")", 100)
	for _, c := range []struct {
		dialect Dialect
		text    string
		cause   Cause
		word    string
	}{
		{Postgres, "", CauseNotQuery, ""},
		{Postgres, "insert into t values (1); select 1", CauseNotQuery, "insert"},
		{MySQL, "UPDATE t SET a = @b WHERE c = 'open", CauseNotQuery, "UPDATE"},
		{Postgres, "WITH a AS (INSERT INTO t VALUES (nextval('s')) RETURNING *) TABLE a", CauseNotQuery, "INSERT"},
		{Postgres, "WITH a AS (SELECT 1 FROM t FOR UPDATE) UPDATE t SET b = 1", CauseNotQuery, "UPDATE"},
		{Postgres, "with a as (select 1) delete from t", CauseNotQuery, "DELETE"},
		{Postgres, "WITH a AS (SELECT 1) MERGE INTO t USING a ON true WHEN MATCHED THEN DO NOTHING", CauseNotQuery, "MERGE"},
		{SQLite, "WITH a AS (SELECT 1) INSERT OR IGNORE INTO t SELECT * FROM a", CauseNotQuery, "INSERT"},
		{SQLite, "WITH a AS (SELECT 1) REPLACE INTO t SELECT * FROM a", CauseNotQuery, "REPLACE"},

		{Postgres, "WITH a AS (SELECT 1) SELECT * FROM t FOR NO KEY UPDATE", CauseKeyword, "FOR UPDATE"},
		{Postgres, "WITH a AS (SELECT 1) SELECT * INTO t FROM a", CauseKeyword, "INTO"},
		{Postgres, "SELECT 1_000. INTO t", CauseKeyword, "INTO"},
		{Postgres, "SELECT 1e3into t", CauseKeyword, "INTO"},
		{Postgres, "SELECT a ?1. INTO t", CauseKeyword, "INTO"},
		{Postgres, "SELECT * FROM t FOR/**/ /*+ h */SHARE", CauseKeyword, "FOR SHARE"},
		{Postgres, "SELECT * FROM t FOR KEY SHARE", CauseKeyword, "FOR KEY SHARE"},
		{MySQL, "SELECT * FROM t lock in share mode", CauseKeyword, "LOCK IN SHARE MODE"},
		{MySQL, "SELECT NEXT VALUE FOR s", CauseKeyword, "NEXT VALUE FOR"},
		{MySQL, "SELECT PREVIOUS VALUE FOR s", CauseKeyword, "PREVIOUS VALUE FOR"},
		{Postgres, "SELECT Current_User", CauseKeyword, "Current_User"},
		{Postgres, "SELECT session_user", CauseKeyword, "session_user"},
		{Postgres, "SELECT current_role", CauseKeyword, "current_role"},
		{Postgres, "SELECT current_schema", CauseKeyword, "current_schema"},

		{Postgres, "SELECT 1;;", CauseMultiple, ""},
		{Postgres, "SELECT random(); SELECT 2", CauseMultiple, ""},
		{Postgres, "SELECT 'a\x00'", CauseSyntax, ""},
		{Postgres, "SELECT\v1", CauseSyntax, ""},
		{Postgres, "SELECT 1 \\g", CauseSyntax, ""},
		{Postgres, "SELECT 'secret", CauseSyntax, ""},
		{MySQL, "SELECT @a", CauseSyntax, "@"},
		{MySQL, "SELECT a := 1", CauseSyntax, ":="},
		{MySQL, "SELECT 1 /*! + 'secret' */", CauseSyntax, "/*!"},
		{SQLite, "\uFEFFSELECT 1", CauseSyntax, ""},
		{SQLite, "\uFEFFDELETE FROM t", CauseNotQuery, "DELETE"},
		{SQLite, "SELECT \uFEFFrandom()", CauseSyntax, ""},
		{Unknown, "# note\nSELECT 1", CauseSyntax, ""},

		{Postgres, `SELECT f(1), app."NextVal"('s')`, CauseDeniedFunc, "NextVal"},
		{Postgres, "SELECT LO_" + strings.Repeat("x", 99) + "(1)", CauseUnknownFunc, "LO_" + strings.Repeat("x", 99)},
		{SQLite, "SELECT * FROM main.[PRAGMA_table_list]", CauseDeniedFunc, "PRAGMA_table_list"},
		{Postgres, "SELECT pragma_x FROM t", CauseNone, ""},

		{Postgres, "SELECT f(1), g(2)", CauseUnknownFunc, "f"},
		{Postgres, "SELECT app.filter(1)", CauseUnknownFunc, "app.filter"},
		{Postgres, "SELECT DISTINCT ON (lower(a)) f(a) FROM t", CauseUnknownFunc, "f"},
		{Postgres, "SELECT DISTINCT ON " + deep + " f(a) FROM t", CauseUnknownFunc, "f"},
		{Postgres, "SELECT * FROM f(a) AS (values int)", CauseUnknownFunc, "f"},
		{Postgres, "SELECT highlight(a) FROM t", CauseUnknownFunc, "highlight"},
		{MySQL, "SELECT $abs(1)", CauseUnknownFunc, "$abs"},
		{Unknown, "SELECT a::int, f(1)", CauseUnknownFunc, "f"},
		{Unknown, "SELECT $$ secret(1) $$", CauseUnknownFunc, ""},
		{Unknown, `SELECT "secret"(1)`, CauseUnknownFunc, ""},
		{Unknown, `SELECT "pragma_table_list"`, CauseDeniedFunc, ""},
		{Unknown, "/* /* */ secret */ DELETE FROM t", CauseNotQuery, "DELETE"},

		{Postgres, "SELECT * FROM unnest(a) WITH ORDINALITY t(v, n), (SELECT 1) s(x)", CauseNone, ""},
		{Postgres, `SELECT "pg_catalog".lower(a), a SIMILAR TO ('b'), trim(BOTH ('x') FROM a)`, CauseNone, ""},
		{Postgres, "WITH RECURSIVE t(n) AS ((VALUES (1)) UNION SELECT n FROM t) TABLE t", CauseNone, ""},
		{Postgres, "SELECT 1; /*+ h */", CauseNone, ""},
	} {
		want := Unsafe
		switch c.cause {
		case CauseNone:
			want = Read
		case CauseUnknownFunc:
			want = Opaque
		}
		if got := analyzer(t, c.dialect).Analyze(c.text); got.Class != want || got.Cause != c.cause || got.Word != c.word {
			t.Errorf("%s %q: got %+v, want cause %d, word %q", dialectNames[c.dialect], c.text, got, c.cause, c.word)
		}
	}
}

func TestReadOnlyFuncs(t *testing.T) {
	funcs := []string{"score", "app.Report", "größe", "nextval", "rand"}
	for _, c := range []struct {
		dialect Dialect
		call    string
		want    Class
	}{
		{Postgres, "SCORE(1)", Read},
		{Postgres, `"score"(1)`, Read},
		{Postgres, "größe(1)", Read},
		{Postgres, "APP . report(1)", Read},
		{Postgres, `"app"."Report"(1)`, Read},
		{MySQL, "`app`.`REPORT`(1)", Read},
		{Unknown, `"app"."report"(1)`, Read},
		{Postgres, `"Score"(1)`, Opaque},
		{Unknown, `"Score"(1)`, Opaque},
		{Postgres, "other.score(1)", Opaque},
		{Postgres, "other.report(1)", Opaque},
		{Postgres, "report(1)", Opaque},
		{Postgres, "score(other(1))", Opaque},
		{Postgres, strings.Repeat("f", 300) + "(1)", Opaque},
		{Postgres, "nextval('s')", Unsafe},
		{MySQL, "rand()", Unsafe},
	} {
		if got := analyzer(t, c.dialect, funcs...).Analyze("SELECT " + c.call); got.Class != c.want {
			t.Errorf("%s %s: got %+v, want class %d", dialectNames[c.dialect], c.call, got, c.want)
		}
	}
}

func TestNewAnalyzerRejects(t *testing.T) {
	for _, entry := range []string{"", "f()", " f", "a.b.c", ".f", "a.", "1f", `"f"`, "f,g", "f*", strings.Repeat("f", 256)} {
		_, err := NewAnalyzer(Postgres, []string{"fine", entry})
		if err == nil || !strings.Contains(err.Error(), strconv.Quote(entry)) {
			t.Errorf("entry %q: error is %v", entry, err)
		}
	}
	if _, err := NewAnalyzer(SQLite+1, nil); err == nil {
		t.Error("a dialect out of range was accepted")
	}
}

func TestBuiltins(t *testing.T) {
	// The merged lists show whether one dialect's harmless name would shadow another's denied one.
	all := builtinsOf(Unknown)
	for name, use := range all.names {
		if !isPlainName(name) || name != asciiLower(name) || len(name) >= 64 || use == 0 {
			t.Errorf("malformed entry %q", name)
		}
		if use&denied != 0 && use&(harmless|keyword|vouchable) != 0 {
			t.Errorf("%s is both denied and allowed", name)
		}
	}

	for _, c := range []struct {
		dialect Dialect
		want    Class
		names   string
	}{
		{Postgres, Read, "regexp_split_to_table width_bucket jsonb_pretty tstzrange date_bin any_value pg_typeof mode"},
		{Postgres, Opaque, "has_table_privilege pg_has_role table_to_xml"},
		{MySQL, Read, "str_to_date regexp_like json_set st_distance_sphere bin_to_uuid"},
		{SQLite, Read, "json_patch unicode zeroblob timediff"},
	} {
		for name := range strings.FieldsSeq(c.names) {
			for _, d := range []Dialect{c.dialect, Unknown} {
				if got := analyzer(t, d).Analyze("SELECT " + name + "(a)"); got.Class != c.want {
					t.Errorf("%s %s: got %+v, want class %d", dialectNames[d], name, got, c.want)
				}
			}
		}
	}
}

func TestAnalyzeDoesNotAllocate(t *testing.T) {
	texts := []string{
		"/* SQLCollapse MAX-AGE=1.5s stale-if-error=1m */ SELECT App.Score(1), " + strings.Repeat("F", 200) + "(2)",
		"INSERT INTO t VALUES (1); -- c",
	}
	for _, c := range loadCorpus(t, "statements.jsonl") {
		if c.Class != "unsafe" && !c.NeedsDialect && !strings.Contains(c.SQL, "name: ") {
			texts = append(texts, c.SQL)
		}
	}
	for _, d := range allDialects {
		a := analyzer(t, d, "app.score")
		buf := make([]byte, 0, 4096)
		allocs := testing.AllocsPerRun(5, func() {
			for _, text := range texts {
				a.Analyze(text)
				a.AppendNormal(buf, text)
			}
		})
		if allocs != 0 {
			t.Errorf("%s: %v allocations", dialectNames[d], allocs)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	shared := analyzer(t, Unknown, "f")
	var wg sync.WaitGroup
	for _, d := range allDialects {
		wg.Go(func() {
			own, _ := NewAnalyzer(d, []string{"f"})
			for _, a := range []*Analyzer{own, shared} {
				if got := a.Analyze("SELECT f(count(*)) FROM `t`"); got.Class != Read {
					t.Errorf("got %+v", got)
				}
			}
		})
	}
	wg.Wait()
}
