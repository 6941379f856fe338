package sqltext

import (
	"strings"
	"testing"
)

// wantClass checks each line of texts in each of the dialects.
func wantClass(t *testing.T, want Class, texts string, in ...Dialect) {
	t.Helper()
	for text := range strings.Lines(strings.TrimSpace(texts)) {
		for _, d := range in {
			for _, text := range []string{text, strings.ReplaceAll(text, " ", " /* c */ ")} {
				if got := analyzer(t, d).Analyze(text); got.Class != want {
					t.Errorf("%s %s: class %d for %q, want %d", dialectNames[d], strings.TrimSpace(text), got.Class, got.Word, want)
				}
			}
		}
	}
}

func TestEffectsWithoutParentheses(t *testing.T) {
	wantClass(t, Unsafe, `
		SELECT s.nextval FROM dual
		SELECT shop . s . NextVal
		SELECT s.CURRVAL
		SELECT "s"."nextval"`, Unknown, Postgres, MySQL)
	wantClass(t, Unsafe, "SELECT `s`.`NEXTVAL`"+`
		select next 10 values from s
		select next ? values from s
		select next :n values from s
		SELECT NEXT VALUE FROM s`, Unknown, MySQL)
	wantClass(t, Unsafe, `
		SELECT ('s'::regclass).nextval
		SELECT (1::bigint).pg_advisory_lock
		SELECT g.pg_terminate_backend FROM generate_series(1, 2) g
		SELECT ('app.tenant'::text)."current_setting"
		SELECT ('s'::regclass).U&"n\0065xtval"
		SELECT U&"n\0065xtval"('s')
		SELECT U&"n!0065xtval" UESCAPE '!' ('s')
		SELECT user
		SELECT * FROM USER
		SELECT a FROM t WHERE owner = user
		SELECT system_user`, Unknown, Postgres)

	wantClass(t, Read, `
		SELECT t.user, t.random, t.uuid, t.lastval, t.changes, t.system_user, 1 AS user, nextval, next FROM t
		SELECT "user".id FROM "user"
		SELECT user.id FROM users AS user
		SELECT next, value FROM t`, allDialects...)
	wantClass(t, Read, "SELECT user, system_user, t.current_setting FROM user", MySQL, SQLite)
	wantClass(t, Read, "SELECT next value FROM t", Postgres, SQLite)
	wantClass(t, Read, "SELECT t.nextval FROM t", SQLite)
}

func TestKeywordsHideNoFunction(t *testing.T) {
	for _, c := range []struct {
		names string
		in    []Dialect
	}{
		{"match against index key partition xor regexp rlike glob ilike is join over filter by escape zone " +
			"materialized rollup cube sets operator columns varying of binary straight_join", []Dialect{Unknown, Postgres}},
		{"datetime", []Dialect{Postgres}},
		{"glob ilike filter zone sets against materialized timestamptz columns", []Dialect{MySQL}},
		{"match regexp any some array row interval lateral xor div key zone rollup varchar offset", []Dialect{SQLite}},
	} {
		for name := range strings.FieldsSeq(c.names) {
			wantClass(t, Opaque, strings.ReplaceAll(`
				SELECT §(1)
				SELECT a, §(b) FROM t
				SELECT a FROM t WHERE NOT §(b)
				SELECT a FROM t WHERE a = §(b)
				SELECT a FROM t WHERE a NOT LIKE §(b)
				SELECT a FROM t GROUP BY a ORDER BY a, §(b)
				SELECT CASE WHEN a THEN §(b) END`, "§", name), c.in...)
		}
	}
	wantClass(t, Opaque, `
		SELECT 1 OPERATOR(pg_catalog.+) f(1)
		SELECT (1) OPERATOR(+) f(1)
		SELECT operator(t.*) FROM t
		SELECT * FROM a JOIN join(1) ON true
		SELECT * FROM a, LATERAL f(b)
		SELECT xmlroot(a, VERSION f(b))
		SELECT xmlparse(DOCUMENT f(b))
		SELECT a AT TIME ZONE zone(b)
		SELECT a SIMILAR TO second(1)
		SELECT a[1:f(2)]
		SELECT 1 FROM t GROUP BY ARRAY[1, cube(a)]
		SELECT 1 FROM t GROUP BY abs(cube(a))
		SELECT 1 FROM t GROUP BY a UNION SELECT 1, cube(a)
		SELECT sum(a) OVER (ROWS f(1) PRECEDING)`, Postgres)
	wantClass(t, Opaque, `
		SELECT "f"(1)
		SELECT a, BINARY f(b), 1
		SELECT (INTERVAL f(b) DAY) + c
		SELECT CONVERT(f(1), CHAR)
		SELECT CONVERT(coalesce(a, f(1)), CHAR)`, Unknown, MySQL)
}

func TestEffectfulBuiltins(t *testing.T) {
	for name := range strings.FieldsSeq(`ts_rewrite ts_stat query_to_xml cursor_to_xml array_shuffle array_sample
		pg_replication_slot_advance pg_promote pg_backup_start brin_summarize_range lo_unlink dblink_exec
		uuid_generate_v4 pgp_sym_encrypt inet_client_port pg_my_temp_schema pg_current_snapshot`) {
		wantClass(t, Unsafe, "SELECT "+name+"(a)", Unknown, Postgres)
	}
	for name := range strings.FieldsSeq("master_pos_wait ps_current_thread_id encrypt wsrep_last_written_gtid schemas") {
		wantClass(t, Unsafe, "SELECT "+name+"(a)", Unknown, MySQL)
	}
	wantClass(t, Unsafe, "SELECT optimize(t) FROM t\nSELECT sqlite_log(1, 'a')", Unknown, SQLite)
}

func TestOrdinaryReads(t *testing.T) {
	wantClass(t, Read, `
		SELECT starts_with(a, 'b'), array_cat(a, b), jsonb_exists(a, 'b'), pg_table_is_visible(a)
		SELECT a::vector(3), b::public.geometry(Point, 4326), CAST(c AS ext.vector(3)), d::character varying(3)
		SELECT interval '1' second(3), a::interval day to second(3), a AT TIME ZONE ('UTC')
		SELECT * FROM JSON_TABLE(j, '$[*]' COLUMNS (a vector(3) PATH '$.a', NESTED PATH '$.b' COLUMNS (b int)))
		SELECT * FROM XMLTABLE('/a' PASSING (x) COLUMNS v vector(3) PATH ('v'))
		SELECT xmlexists('/a' PASSING BY REF (x)), xmlparse(DOCUMENT (a)), json_object('a' VALUE (1))
		SELECT a OPERATOR(pg_catalog.=) (b), a OPERATOR(pg_catalog.*) b, a OPERATOR(public.<->) b
		SELECT * FROM t x(a, b) JOIN s.u y(c) ON true, "v" z(d), (SELECT 1) AS random(a)
		SELECT * FROM json_to_record(j) AS r(a vector(3), b halfvec(2))
		SELECT a FROM t LEFT JOIN (SELECT 1) s ON name NOT ILIKE ('a') ESCAPE ('b') AND a[1] LIKE ('c')
		SELECT a FROM t GROUP BY ROLLUP (a), CUBE (b), GROUPING SETS ((a), ROLLUP (b)) ORDER BY (a)
		SELECT sum(a) OVER (PARTITION BY (b) ORDER BY c ROWS (1) PRECEDING), sum(a) OVER (ROWS (1) PRECEDING)
		WITH random(a) AS NOT MATERIALIZED (SELECT 1) SELECT a FROM random`, Unknown, Postgres)
	wantClass(t, Read, `SELECT * FROM XMLTABLE('/a' PASSING x COLUMNS n int DEFAULT (1))`, Postgres)
	wantClass(t, Opaque, `SELECT DEFAULT(a) FROM t`, Unknown, MySQL)
	wantClass(t, Read, `
		SELECT 1 MEMBER OF (a), a MEMBER OF ('[1]'), a DIV (2), a NOT REGEXP ('b'), a XOR (b)
		SELECT * FROM JSON_TABLE(?, '$[*]' COLUMNS (a DATETIME(6) PATH '$.a', b VARCHAR(9) PATH '$.b')) j
		SELECT CONVERT(a, DATETIME(6)), CAST(a AS DATETIME(6)), st_geomcollfromtext(a), gtid_subset(a, b)
		SELECT * FROM t PARTITION (p0) USE INDEX (a) IGNORE KEY (b) FORCE INDEX FOR ORDER BY (c)
		SELECT * FROM t USE INDEX FOR JOIN (a) WHERE MATCH (t.a, b) AGAINST ('c') AND a = ANY (SELECT 1)
		SELECT lag(a) RESPECT NULLS OVER (ORDER BY b) FROM t`, Unknown, MySQL)
	wantClass(t, Read, `
		WITH changes(a) AS (SELECT 1) SELECT a FROM changes
		SELECT geopoly_area(a), json_array_insert(a, '$[0]', 1), pragma_notes FROM pragma_notes
		SELECT a FROM t WHERE t MATCH ('a') AND b NOT GLOB ('c') AND c IS (1) LIMIT 1 OFFSET (2)`, Unknown, SQLite)
}

func TestLookalikesCanBeVouchedFor(t *testing.T) {
	for _, name := range []string{"lo_price", "txid_of", "dblinks", "gen_random_name", "pg_create_label", "pragma_of"} {
		wantClass(t, Opaque, "SELECT "+name+"(1)", allDialects...)
		for _, d := range allDialects {
			if got := analyzer(t, d, name).Analyze("SELECT " + name + "(1)"); got.Class != Read {
				t.Errorf("%s %s: class %d", dialectNames[d], name, got.Class)
			}
		}
	}
}
