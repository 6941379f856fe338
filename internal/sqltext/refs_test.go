package sqltext

import (
	"strings"
	"testing"
)

var refKindNames = map[RefKind]string{
	RefRelation: "", RefCall: "call:", RefBuiltin: "builtin:", RefRowField: "row:", RefAnyField: "any:", RefDenied: "denied:",
	RefKeyword: "keyword:", RefClock: "clock:", RefSession: "session:", RefUnclear: "unclear",
}

func describeRefs(refs []Ref, onlyRelations bool) string {
	var words []string
	for _, ref := range refs {
		if ref.Schema != "" {
			ref.Name = ref.Schema + "." + ref.Name
		}
		if ref.Kind == RefRelation || !onlyRelations {
			words = append(words, refKindNames[ref.Kind]+ref.Name)
		}
	}
	return strings.Join(words, " ")
}

func TestRelationsOfAQuery(t *testing.T) {
	for _, c := range []struct {
		dialect    Dialect
		text, want string
	}{
		{Postgres, `SELECT a, b c FROM T1 x, "T""2" AS y JOIN s.t3 z USING (i, j), db.s.t4 WHERE d IN (e, f) ORDER BY g, h`, `t1 T"2 s.t3 s.t4`},
		{Postgres, "select(select 1 from/**/a),b from\r\n(c left join(d join e on true)on x=array[y,z]),only f,lateral(table g)h;", "a c d e f g"},
		{Postgres, "SELECT extract(year FROM a), b IS NOT DISTINCT FROM c, substring(d FROM e) FROM t GROUP BY f, g", "t"},
		{Postgres, "SELECT 1 table FROM a UNION SELECT x, y FROM b, unnest(c, d) e, f", "a b f"},
		{Postgres, "WITH a AS (SELECT FROM t), b(x) AS NOT MATERIALIZED (SELECT FROM a) SELECT FROM a, B, s.a", "t s.a"},
		{Postgres, "WITH v AS (SELECT FROM v, w), w AS (SELECT 1) SELECT FROM v, w", "v w"},
		{Postgres, "WITH RECURSIVE r AS (SELECT FROM t UNION SELECT FROM r) TABLE r", "t"},
		{Postgres, "SELECT FROM (WITH v AS (SELECT 1) SELECT FROM v) x, v", "v"},
		{Postgres, "SELECT FROM values JOIN a ON values = 1, (VALUES (x), (y)) z, b", "values a b"},
		{Postgres, "SELECT FROM a values(x), b", "a b"},
		{Postgres, "SELECT FROM (WITH a AS (TABLE t), b AS (TABLE a) TABLE b) x, (WITH c AS (TABLE u) VALUES (1)) y, v", "t u v"},
		{Postgres, "SELECT FROM f() WITH ORDINALITY AS (x int), v", "v"},
		{Postgres, "SELECT FROM " + strings.Repeat("n", 70), strings.Repeat("n", 63)},
		{Postgres, `SELECT 'a\' -- ' FROM hidden` + "\n", "hidden"},
		{MySQL, "SELECT STRAIGHT_JOIN a FROM `A``b` USE INDEX FOR ORDER BY (i), db.1st STRAIGHT_JOIN 2nd, \"q\" PARTITION (p, r)", "a`b db.1st 2nd q"},
		{MySQL, "SELECT 1 FROM { OJ a LEFT JOIN .b ON 1 }, c window, d", "a b c d"},
		{MySQL, "WITH V AS (SELECT 1) SELECT 1 FROM V, v", "v"},
		{SQLite, "SELECT 1 FROM (a with, b)", "a b"},
		{SQLite, "SELECT 1 FROM [A b], 'c', main.\"d\" WHERE x IN e AND y NOT IN (f)", "a b c main.d e"},
	} {
		if got := describeRefs(analyzer(t, c.dialect).AppendRefs(nil, c.text), true); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestRefsOfADefinition(t *testing.T) {
	for _, c := range []struct {
		dialect    Dialect
		text, want string
	}{
		{Postgres, "SELECT Lower(u.name), s.F(1), (x).y, s.now() FROM u(a)", "builtin:lower any:name call:s.f any:y call:s.now call:u"},
		{Postgres, "SELECT u.name, now(), current_user, current_setting('x') FROM u", "row:name clock:now session:current_user session:current_setting u"},
		{Postgres, `SELECT FROM U&"v"`, "u unclear"},
		{Postgres, "DECLARE n numeric(9); BEGIN IF (a) THEN SELECT 1 INTO n FROM t; END IF; RETURN f(n); END", "builtin:if t call:f"},
		{Postgres, "BEGIN RETURN QUERY EXECUTE 'x'; OPEN c; PERFORM nextval('s') FROM v; x := CURRENT_DATE; END", "keyword:EXECUTE keyword:OPEN denied:nextval v clock:current_date"},
		{Postgres, "BEGIN x := n FROM a; IF n > extract(day FROM d) FROM b THEN RETURN n IS DISTINCT FROM m FROM c; END IF; END", "a builtin:extract b c"},
		{Postgres, "BEGIN FOR i IN 1..length(a) LOOP FOR j IN i .. s.f(1) LOOP FOR k IN abs(j)..now LOOP", "builtin:length call:s.f builtin:abs"},
		{Postgres, "BEGIN SELECT INTO a, b f(); SELECT INTO STRICT r.c g(); SELECT 1, 2 FROM t INTO d, e; END", "call:f call:g t"},
		{Postgres, "BEGIN INSERT INTO t SELECT x.into, f(); END", "keyword:INSERT row:into call:f"},
		{Postgres, "BEGIN RETURN CASE WHEN a THEN open WHEN b THEN close - 1 ELSE close END; CLOSE c; END", "keyword:CLOSE"},
		{Postgres, "BEGIN IF x::timestamp WITH TIME ZONE > y THEN PERFORM FROM a, b; END IF; END", "a b"},
		{Postgres, "BEGIN RETURN n FROM unnest(x) WITH ORDINALITY u, v; END", "builtin:unnest v"},
		{Postgres, "DECLARE a character varying(9); b CONSTANT bit varying(3); BEGIN END", ""},
		{MySQL, "select rand() AS `r`,`db`.`f`(1) AS `x`,current_user() AS `u` from `db`.`t` for update", "denied:rand call:db.f session:current_user session:current_user db.t keyword:FOR UPDATE"},
		{SQLite, "SELECT RANDOM(), datetime('now'), mine(1)", "denied:random builtin:datetime call:mine"},
	} {
		a := analyzer(t, c.dialect)
		refs := a.AppendRefs(nil, c.text)
		if strings.Contains(c.text, "BEGIN") {
			refs = a.AppendBodyRefs(nil, c.text)
		}
		if got := describeRefs(refs, false); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

// The catalog lifts Opaque by the Refs, so they must show every call that made it so.
func TestRefsAgreeWithTheClass(t *testing.T) {
	a := analyzer(t, Postgres)
	for _, c := range loadCorpus(t, "statements.jsonl") {
		if !c.holdsFor(Postgres) || c.Class == "unsafe" {
			continue
		}
		for _, text := range variants(c) {
			refs := describeRefs(a.AppendRefs(nil, text), false)
			if calls := strings.Contains(refs, "call:") || strings.Contains(refs, "session:"); calls != (c.Class == "opaque") {
				t.Errorf("%s is %s, but has %s", text, c.Class, refs)
			}
		}
	}
}

func TestOtherSettingsOfTheServer(t *testing.T) {
	for _, c := range []struct {
		dialect Dialect
		a, b    string
	}{
		{Postgres, `SELECT 'a\' -- x'`, `SELECT 'a\' /* sqlcollapse */ -- x'`},
		{Postgres, `SELECT 'a\'  b \''`, `SELECT 'a\' b \''`},
		{Postgres, `SELECT E'中\', '  ' -- '`, `SELECT E'中\', '  '  -- '`},
		{MySQL, `SELECT 1 FROM t WHERE 'a\' = ' OR  b -- '`, `SELECT 1 FROM t WHERE 'a\' = ' OR b -- '`},
		{MySQL, `SELECT 1 FROM t WHERE "a\" = " OR  b -- "`, `SELECT 1 FROM t WHERE "a\" = " OR b -- "`},
		{MySQL, `SELECT 1 FROM [a  b]`, `SELECT 1 FROM [a b]`},
	} {
		if a := analyzer(t, c.dialect); normal(a, c.a) == normal(a, c.b) {
			t.Errorf("%s and %s are taken for the same", c.a, c.b)
		}
	}
	for _, c := range []struct {
		dialect Dialect
		text    string
		want    Class
	}{
		{Postgres, `SELECT 'a\', ', nextval(s) -- '`, Unsafe},
		{Postgres, "SELECT E'\xbf\\', nextval(s) -- '", Unsafe},
		{MySQL, `SELECT 'a\' FROM t FOR UPDATE -- '`, Unsafe},
		{MySQL, `SELECT "a\", rand(), 'b\'' -- "`, Unsafe},
		{MySQL, "SELECT '\xb1\x95\\', rand() -- '", Unsafe},
		{MySQL, "SELECT 1 AS a\x95`, rand() -- `", Unsafe},
		{MySQL, `SELECT '\'; DELETE FROM t; '`, Unsafe},
		{Postgres, `SELECT a LIKE $1 ESCAPE '\' OR b LIKE $2 ESCAPE '\', c ~ '\d'`, Read},
		{MySQL, `SELECT 'O\'Neil', 'for update', 'D\'Arcy', "say \"rand()\""`, Read},
		{MySQL, "SELECT `名`, `称` FROM `表` WHERE j->'$[0]'", Read},
	} {
		if got := analyzer(t, c.dialect).Analyze(c.text).Class; got != c.want {
			t.Errorf("%s has class %d, want %d", c.text, got, c.want)
		}
	}

	a := analyzer(t, Postgres)
	if got := a.Redact(`SELECT 'it\'s secret'`); strings.Contains(got, "secret") {
		t.Errorf("redacted as %s", got)
	}
	if tags := a.Analyze(`UPDATE t SET a = 'it\'s' /* sqlcollapse tag=t */`).Marker.Tags; len(tags) != 1 {
		t.Errorf("the write has the tags %q", tags)
	}
}

func TestSettingsOfAQuery(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT CURRENT_SETTING('App.A'), pg_catalog.current_setting('b'::text, true)": "app.a b",
		"SELECT current_setting('a'), random()":                                        "",
		"SELECT current_setting('a'), current_setting($1)":                             "",
		"SELECT current_setting('a' || x)":                                             "",
		"SELECT current_setting('a') FOR UPDATE":                                       "",
		"SELECT mine.current_setting('a')":                                             "",
	} {
		s := analyzer(t, Postgres).Analyze(text)
		if got := strings.Join(s.Settings, " "); got != want || s.Class != Unsafe {
			t.Errorf("%s has the settings %q and class %d, want %q", text, got, s.Class, want)
		}
	}
}

func TestSchemaChange(t *testing.T) {
	for text, want := range map[string]SchemaChange{
		"/* x */ Create OR REPLACE VIEW v AS SELECT 1": ChangesDefinitions,
		"CREATE TEMP VIEW v AS SELECT 1":               ChangesDefinitions,
		"INSERT INTO t VALUES (1);; drop view v":       ChangesDefinitions,
		"REASSIGN OWNED BY a TO b":                     ChangesDefinitions,
		"ALTER TABLE t ENABLE ROW LEVEL SECURITY":      ChangesDefinitions,
		"DO $$ BEGIN END $$":                           ChangesDefinitions,
		"DROP TABLE a, b cascade":                      ChangesDefinitions,
		"DROP TABLE t; DROP VIEW v":                    ChangesDefinitions,
		"drop table if exists t; SELECT cascade":       ChangesStorage,
		"CREATE UNIQUE INDEX ON t (a)":                 ChangesStorage,
		"CREATE TEMP TABLE t (a int) ON COMMIT DROP":   ChangesNoSchema,
		"INSERT INTO t VALUES ('; drop view v');":      ChangesNoSchema,
		"SELECT 1 FOR UPDATE":                          ChangesNoSchema,
	} {
		if got := analyzer(t, Postgres).Analyze(text).SchemaChange; got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
