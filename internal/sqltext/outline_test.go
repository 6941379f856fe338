package sqltext

import "testing"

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
