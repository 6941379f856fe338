package sqltext

import (
	"strings"
	"testing"
)

func describeSteps(steps []SessionStep) string {
	kinds := []string{"", "begin", "commit", "rollback", "savepoint:", "release:", "manual", "auto", "set:", "reset:", "prepared"}
	var words []string
	for _, s := range steps {
		words = append(words, kinds[s.Kind]+s.Name)
	}
	return strings.Join(words, " ")
}

func TestSessionSteps(t *testing.T) {
	for _, c := range []struct {
		in    []Dialect
		cases map[string]string
	}{
		{allDialects, map[string]string{
			"BEGIN":                                   "begin",
			"\uFEFF;; begin immediate transaction":    "begin",
			"BEGIN NOT DEFERRABLE":                    "begin",
			"START TRANSACTION READ ONLY":             "begin",
			"BEGIN; UPDATE t SET a = 1; COMMIT WORK":  "begin commit",
			"INSERT INTO t VALUES (1);ROLLBACK":       "rollback",
			"SELECT 1; COMMIT AND CHAIN":              "commit begin",
			"ROLLBACK AND NO CHAIN":                   "rollback",
			"PREPARE TRANSACTION 'a'":                 "rollback",
			`SAVEPOINT A; RELEASE SAVEPOINT a`:        "savepoint:a release:a",
			"Use shop":                                "set:",
			"DROP TEMPORARY TABLE t; DROP TABLE temp": "set:",
			"SET ROLE reader":                         "set:role",
			"SET search_path TO a, b, 'c'":            "set:search_path",
			"SET SESSION App.Tenant = 1":              "set:app.tenant",

			"ROLLBACK TO a; ROLLBACK TRANSACTION TO SAVEPOINT a; COMMIT PREPARED 'a'": "prepared",
			"SET TRANSACTION READ ONLY; SET CONSTRAINTS ALL DEFERRED; START REPLICA":  "",
			"UPDATE t SET a = '; BEGIN' /* ; BEGIN */; DISCARD PLANS":                 "",
			"CREATE TABLE event (begin date); BEGIN":                                  "begin",
		}},
		{[]Dialect{Unknown, Postgres}, map[string]string{
			"SELECT 1 INTO TEMP t; DISCARD TEMP":             "set: set:",
			"END; ABORT":                                     "commit rollback",
			"SET TIME ZONE 'UTC'; RESET TIME ZONE":           "set:timezone reset:timezone",
			"SET SCHEMA 'a'; RESET ALL; DISCARD ALL":         "set:search_path reset:all reset:*",
			"SET SESSION AUTHORIZATION a; RESET ROLE":        "set:session_authorization reset:role",
			"RESET SESSION AUTHORIZATION":                    "reset:session_authorization",
			"SELECT pg_catalog.SET_CONFIG('A.b', $1, false)": "set:a.b",
			"SELECT set_config($1, $2, $3)":                  "set:",
			"SELECT set_config('a' || b, c, false)":          "set:",
			"SELECT set_config('a', f(b, c), true) FROM t":   "",
			"SELECT set_config('a', b, true AND c)":          "set:a",
			"UPDATE t SET a = Set_Config('b', c, false)":     "set:b",

			"SELECT set_config('a', set_config('b', 'c', false), true)":                             "set:",
			"BEGIN; CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END":                     "begin",
			"CREATE PROCEDURE p() AS $$ BEGIN SELECT 1; COMMIT; END $$ LANGUAGE plpgsql; RESET ALL": "reset:all",
			"DO $$ DECLARE a int; BEGIN SELECT 1; END $$":                                           "",
		}},
		{[]Dialect{Postgres}, map[string]string{
			"SET LOCAL ROLE a":                        "",
			"SET ROLE NONE; SET a.b TO DEFAULT":       "reset:role reset:a.b",
			"SET ROLE 'default'; SET local.a = 1":     "set:role set:local.a",
			"SET SESSION AUTHORIZATION DEFAULT":       "reset:session_authorization",
			`INSERT INTO t VALUES ('a\'); COMMIT --'`: "", // under standard_conforming_strings=off it is one INSERT
		}},
		{[]Dialect{Unknown, MySQL}, map[string]string{
			"SET autocommit=0; SET SESSION autocommit = ON":       "manual auto",
			"SET autocommit = 1 - 1":                              "manual",
			"SET LOCAL sql_mode = concat(a, b), autocommit = OFF": "set:sql_mode manual",
			"SET GLOBAL a = 1, SESSION b = 2":                     "set:b",
			"SET STATEMENT a = 1 FOR SELECT 1":                    "",
			"XA START 'a'; XA END 'a'; XA COMMIT 'a' ONE PHASE":   "begin commit",
			"/*!40101 SET NAMES utf8 */":                          "set:",

			"CREATE PROCEDURE p() BEGIN IF a THEN SET b = 1; END IF; BEGIN COMMIT; END; SET c = 1; END; USE d": "set:",
		}},
		{[]Dialect{MySQL}, map[string]string{
			"SET @a := 1, @@SESSION.autocommit := 0, @@time_zone = 'UTC'": "set: manual set:time_zone",
			"BEGIN NOT ATOMIC SET a = 1; END":                             "set:a",
			"SELECT set_config('a', 'b', false) FOR UPDATE":               "",
		}},
		{[]Dialect{Unknown, SQLite}, map[string]string{
			"PRAGMA main.Case_Sensitive_Like = 1; PRAGMA query_only(1)": "set:case_sensitive_like set:query_only",
			"PRAGMA user_version; PRAGMA table_info(t)":                 "",
			"ATTACH 'f' AS f; DETACH f":                                 "set: set:",

			"BEGIN; CREATE TRIGGER a AFTER INSERT ON t BEGIN SELECT CASE WHEN 1 THEN new.begin END; END": "begin",
		}},
		{[]Dialect{Unknown}, map[string]string{
			"SET LOCAL a = 1": "set:a",
			`INSERT INTO t VALUES ('a\'); COMMIT; BEGIN -- '`: "begin",
		}},
	} {
		for text, want := range c.cases {
			for _, d := range c.in {
				if got := describeSteps(analyzer(t, d).Analyze(text).Session); got != want {
					t.Errorf("%s %q: got %q, want %q", dialectNames[d], text, got, want)
				}
			}
		}
	}
}
