package sqltext

import (
	"strings"
	"testing"
)

func textIn(t *testing.T, d Dialect, sql string) *Text {
	t.Helper()
	a, err := NewAnalyzer(d, nil)
	if err != nil {
		t.Fatal(err)
	}
	return NewCache(a).Lookup(sql)
}

func TestOutline(t *testing.T) {
	for _, c := range []struct {
		dialect Dialect
		sql     string
		writes  bool
		tables  string
	}{
		{Postgres, "-- name: Rename :one\r\nupdate ONLY public.Users u SET a = 1, b = 2 FROM teams;", true, "users"},
		{Postgres, `INSERT INTO "Users" (a) SELECT a FROM old ON CONFLICT (a) DO UPDATE SET a = 1`, true, "Users"},
		{Postgres, "WITH gone AS (DELETE FROM a RETURNING x, y) INSERT INTO b SELECT * FROM gone", true, "a, b"},
		{Postgres, "WITH gone AS (DELETE FROM a) UPDATE b SET n = 1", true, "a, b"},
		{Postgres, "DELETE FROM a USING b, c WHERE a.id = b.id; TRUNCATE TABLE d, e CASCADE", true, "a, d, e"},
		{Postgres, "MERGE INTO a USING b ON a.id = b.id WHEN MATCHED THEN UPDATE SET n = 1", true, "a"},
		{Postgres, `COPY "s"."a" (x, y) FROM STDIN`, true, "a"},
		{Postgres, "COPY a TO STDOUT", false, ""},
		{Postgres, "CALL archive($1)", true, ""},
		{Postgres, "SELECT archive($1)", true, ""},
		{Postgres, "SET LOCAL app.tenant = 1", false, ""},
		{Postgres, "SELECT replace(a, 'x', 'y'), count(*) copy FROM a JOIN b USING (id) FOR UPDATE OF a", false, "a, b"},
		{Postgres, "SELECT 'delete from a' FROM b /* update c */", false, "b"},
		{MySQL, "UPDATE LOW_PRIORITY `A` JOIN b ON f(a.x, b.y), db.c SET a.n = 1, b.n = 2", true, "a, b, c"},
		{MySQL, "DELETE x FROM a x JOIN b ON x.id = b.id WHERE b.n IN (1, 2)", true, "a, b"},
		{MySQL, "INSERT IGNORE a VALUES (1) ON DUPLICATE KEY UPDATE n = 1", true, "a"},
		{MySQL, "REPLACE INTO a VALUES (1)", true, "a"},
		{MySQL, "LOAD DATA LOCAL INFILE 'f' INTO TABLE a", true, "a"},
		{SQLite, "INSERT OR REPLACE INTO [A] VALUES (1)", true, "a"},
		{SQLite, "UPDATE OR IGNORE main.a SET n = 1", true, "a"},
		{Unknown, "DELETE FROM a WHERE id = ?", true, "a"},
		{Unknown, "SELECT n FROM a", false, "a"},
		{Postgres, "UPDATE", false, ""},
		{Postgres, "DELETE FROM a ((( ,", true, "a"},
	} {
		if o := textIn(t, c.dialect, c.sql).Outline(); o.Writes != c.writes || o.Tables != c.tables {
			t.Errorf("%s: got %+v, want %v and %q", c.sql, o, c.writes, c.tables)
		}
	}
}

func TestShowTagHidesValues(t *testing.T) {
	for tag, want := range map[string]string{
		"user:$1":             "user:$1",
		"order_items":         "order_items",
		"user$12-$2":          "user$12-$2",
		"user:ann":            "user:?",
		"tenant:acme:user:$1": "tenant:?:?:$1",
		"user42":              "?",
		"c0ffee00-beef":       "?-?",
	} {
		if got := ShowTag(tag); got != want {
			t.Errorf("%s: got %s, want %s", tag, got, want)
		}
	}
}

func TestRedactedStartHidesACutLiteral(t *testing.T) {
	for d := range SQLite + 1 {
		text := textIn(t, d, "INSERT INTO a VALUES ('"+strings.Repeat("secret ", maxOutlined)+"')")
		if got := text.RedactedStart(); got != "INSERT INTO a VALUES (?" {
			t.Errorf("dialect %d: got %.50q", d, got)
		}
	}
}

func TestReach(t *testing.T) {
	uses := func(ref Ref) ([]Ref, bool) {
		refs, known := map[string][]Ref{
			"view":   {{Kind: RefRelation, Name: "a"}, {Kind: RefRelation, Name: "view"}},
			"recent": {{Kind: RefClock, Name: "now"}},
			"lists":  {{Kind: RefBuiltin, Name: "array_agg"}},
			"pure":   nil,
		}[ref.Name]
		return refs, known
	}
	for _, c := range []struct {
		dialect           Dialect
		sql               string
		varies, unordered bool
	}{
		{Postgres, "SELECT pure(n), date(at) FROM view ORDER BY 1 LIMIT 3", false, false},
		{Postgres, "SELECT * FROM recent", true, false},
		{Postgres, "SELECT other(n) FROM a", true, false},
		{Postgres, "SELECT * FROM a WHERE day = Current_Date", true, false},
		{Postgres, "SELECT * FROM pg_stat_activity", true, false},
		{Postgres, "SELECT * FROM lists", false, true},
		{Postgres, "SELECT * FROM (SELECT * FROM a LIMIT 3) s ORDER BY 1", false, true},
		{Postgres, "SELECT JSON_AGG(n) FROM a GROUP BY g ORDER BY g", false, true},
		{Postgres, "SELECT json_agg(n ORDER BY n) FROM a", false, false},
		{Postgres, "SELECT DISTINCT ON (g) n FROM a", false, true},
		{Postgres, "SELECT * FROM a WHERE a.id = $1 LIMIT 1", false, false},
		{MySQL, "SELECT * FROM a WHERE at > NOW()", true, false},
		{MySQL, "SELECT * FROM a WHERE at > utc_timestamp", true, false},
		{MySQL, "SELECT date(at) FROM a WHERE `id` = ? LIMIT 1", false, false},
		{SQLite, "SELECT * FROM a WHERE at > datetime('now')", true, false},
		{SQLite, "SELECT * FROM a WHERE at > CURRENT_TIMESTAMP", true, false},
		{Unknown, "SELECT * FROM a WHERE at > curdate()", true, false},
	} {
		if r := textIn(t, c.dialect, c.sql).Reach(uses); r.Varies != c.varies || r.Unordered != c.unordered {
			t.Errorf("%s: got %+v", c.sql, r)
		}
	}
}
