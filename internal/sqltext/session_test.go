package sqltext

import (
	"strings"
	"testing"
)

func describeSteps(steps []SessionStep) string {
	kinds := []string{"", "begin", "commit", "rollback", "savepoint:", "release:", "manual", "auto", "set:", "reset:", "prepared",
		"to:", "unsure", "temp:", "drop:", "discard", "rename", "droptemp:"}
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
			"BEGIN":                                            "begin",
			"\uFEFF;; begin immediate transaction":             "begin",
			"BEGIN NOT DEFERRABLE":                             "begin",
			"START TRANSACTION READ ONLY":                      "begin",
			"BEGIN; UPDATE t SET a = 1; COMMIT WORK":           "begin commit",
			"INSERT INTO t VALUES (1);ROLLBACK":                "rollback",
			"SELECT 1; COMMIT AND CHAIN":                       "commit begin",
			"ROLLBACK AND NO CHAIN":                            "rollback",
			"PREPARE TRANSACTION 'a'":                          "unsure rollback",
			`SAVEPOINT A; RELEASE SAVEPOINT a`:                 "savepoint:a release:a",
			"Use shop":                                         "set:",
			"DROP TEMPORARY TABLE t; DROP TABLE temp":          "droptemp:table t drop:table t drop:table temp",
			"create temp table if not exists t (a int)":        "temp:table t",
			"CREATE OR REPLACE TEMPORARY VIEW v AS SELECT 1":   "temp:view v",
			"DROP VIEW IF EXISTS a, s.b CASCADE; DROP INDEX i": "drop:view a drop:view s.b",
			"ALTER TABLE t RENAME TO u; RENAME TABLE u TO t":   "rename rename",
			"CREATE TEMP TABLE t (a text DEFAULT 'ON COMMIT DROP') /* ON COMMIT DROP */": "temp:table t",
			"INSERT INTO temp VALUES (1); INSERT INTO pg_temp.t VALUES (1)":              "",
			"SET ROLE reader":              "set:role",
			"SET search_path TO a, b, 'c'": "set:search_path",
			"SET SESSION App.Tenant = 1":   "set:app.tenant",

			"ROLLBACK TO a; ROLLBACK TRANSACTION TO SAVEPOINT a; COMMIT PREPARED 'a'": "to:a to:a prepared",
			"SET TRANSACTION READ ONLY; SET CONSTRAINTS ALL DEFERRED; START REPLICA":  "",
			"UPDATE t SET a = '; BEGIN' /* ; BEGIN */; DISCARD PLANS":                 "",
			"CREATE TABLE event (begin date); BEGIN":                                  "begin",
		}},
		{[]Dialect{Unknown, Postgres}, map[string]string{
			"SELECT 1 INTO TEMP t; DISCARD TEMP":                                              "temp:table t droptemp: discard",
			"SELECT 1 INTO LOCAL TEMPORARY TABLE t; SELECT 1 INTO pg_temp.u; SELECT 1 INTO v": "temp:table t temp:table u",
			"CREATE GLOBAL TEMPORARY TABLE t (a int) On /* c */ Commit\r\nDrop;":              "",
			"CREATE TABLE pg_temp.t ON COMMIT DROP AS SELECT 1":                               "",
			"CREATE TEMP TABLE t (a int) ON COMMIT DELETE ROWS":                               "temp:table t",
			"CREATE TEMP TABLE t ON COMMIT DROP AS SELECT set_config('a', 'b', false)":        "set:a",
			"CREATE TABLE pg_temp.t (); DROP TABLE pg_temp.t":                                 "temp:table t droptemp:table t drop:table t",
			"EXPLAIN (ANALYZE) CREATE TEMP TABLE t AS SELECT 1":                               "temp:table t",
			"CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1":                                "temp:",
			"END; ABORT":                                     "commit rollback",
			"SET TIME ZONE 'UTC'; RESET TIME ZONE":           "set:timezone reset:timezone",
			"SET SCHEMA 'a'; RESET ALL; DISCARD ALL":         "set:search_path reset:all droptemp: reset:*",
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
			`DROP TABLE T, "t", "T", "a.b", U&"t"`:    `drop:table t drop:table t drop:table T drop:table "a.b"`,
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
			"DROP TABLE T, `t`, temp.t":                                   "drop:table T drop:table t drop:table temp.t",
			"IF a THEN SELECT 1; DROP TABLE t; END IF":                    "",
			"IF a THEN SELECT 1; DROP TEMPORARY TABLE t; END IF":          "droptemp:table t",
			"BEGIN NOT ATOMIC SET a = 1; END":                             "set:a",
			"SELECT set_config('a', 'b', false) FOR UPDATE":               "",
		}},
		{[]Dialect{Unknown, SQLite}, map[string]string{
			"PRAGMA main.Case_Sensitive_Like = 1; PRAGMA query_only(1)": "set:case_sensitive_like set:query_only",
			"PRAGMA user_version; PRAGMA table_info(t)":                 "",
			"ATTACH 'f' AS f; DETACH f":                                 "set: set:",

			"BEGIN; CREATE TRIGGER a AFTER INSERT ON t BEGIN SELECT CASE WHEN 1 THEN new.begin END; END": "begin",
		}},
		{[]Dialect{SQLite}, map[string]string{
			"CREATE TABLE temp.T (a); DROP TABLE [t]":                     "temp:table t drop:table t",
			"CREATE TEMP TRIGGER a AFTER INSERT ON t BEGIN SELECT 1; END": "temp:",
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
