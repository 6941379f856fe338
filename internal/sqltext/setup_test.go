package sqltext

import (
	"reflect"
	"strings"
	"testing"
)

// spellings returns text as it is, and in other ways that mean the same to PostgreSQL.
func spellings(text string) []string {
	return []string{
		text, text + ";", "-- c\r\n" + text + " ;\r\n/* c */", respell(text, Postgres, asciiUpper, "\r\n"),
		respell(text, Postgres, asciiLower, "/* c */"),
	}
}

func TestSetup(t *testing.T) {
	for _, c := range []struct {
		want  Setup
		texts string
	}{
		{Setup{}, `
			SET LOCAL app.tenant = '7'
			SET LOCAL "app.tenant" TO -7.5
			SET LOCAL "App"."Tenant"=E'it\'s'
			SET LOCAL role.id TO $$a$$
			SET LOCAL ROLE "Reader"
			SET LOCAL ROLE NONE
			SET LOCAL role = reader
			SET LOCAL search_path TO "$user", public, 'x'
			SET LOCAL SCHEMA 'a'
			SET LOCAL TIME ZONE LOCAL
			SET LOCAL TIME ZONE INTERVAL '+02:00' HOUR TO MINUTE
			SET LOCAL SESSION AUTHORIZATION DEFAULT
			SET LOCAL ROLE a;; SET LOCAL statement_timeout = 100`},
		{Setup{NumArgs: 1}, "SET LOCAL app.tenant = $1"},
		{Setup{Selects: true}, `
			SELECT set_config('app.tenant', '7', true)
			SELECT "pg_catalog"."set_config"(E'role', NULL, 'TRUE'::boolean) AS "a b"
			SELECT set_config($n$a.b$n$, 7::text, 't') a, set_config('a.c', '', CAST('on' AS pg_catalog.bool)) AS select
			SET LOCAL ROLE a; SELECT set_config('a.b', 'c', (true))`},
		{Setup{Selects: true, NumArgs: 2}, `
			SELECT pg_catalog.set_config('a.b', $2::uuid::text, true), set_config('a.c', $1, true)
			SELECT set_config('a.b'::text, CAST(($2)::bigint AS character varying), true)`},
		{Setup{Selects: true, NumArgs: 4, NameArgs: []int{1, 4}, LocalArgs: []int{3}},
			"SELECT set_config($1, $2, $3::bool), set_config(CAST($4 AS text), $2, true)"},
	} {
		for line := range strings.Lines(strings.TrimSpace(c.texts)) {
			for _, text := range spellings(line) {
				got := analyzer(t, Postgres).Analyze(text)
				if got.Setup != nil {
					got.Setup.Names = nil // TestSetupNames has those
					got.Setup.Assignments = nil
				}
				if !reflect.DeepEqual(got.Setup, &c.want) || len(got.Session) != len(c.want.LocalArgs) || got.Class != Unsafe {
					t.Errorf("%q: got %+v, %+v", text, got.Setup, got)
				}
			}
			for _, d := range []Dialect{Unknown, MySQL, SQLite} {
				if analyzer(t, d).Analyze(line).Setup != nil {
					t.Errorf("%s %q is setup", dialectNames[d], line)
				}
			}
		}
	}
}

func TestNotSetup(t *testing.T) {
	for line := range strings.Lines(`
		SET app.tenant = '7'
		SET SESSION app.tenant = '7'
		SET local.tenant = '7'
		SET LOCAL app.tenant
		SET LOCAL app.tenant =
		SET LOCAL app.tenant = 1,
		SET LOCAL app.tenant = f(1)
		SET LOCAL app.tenant = 'open
		SET LOCAL app.tenant FROM CURRENT
		SET LOCAL ROLE FROM CURRENT
		SET LOCAL TRANSACTION ISOLATION LEVEL SERIALIZABLE
		SET LOCAL SESSION CHARACTERISTICS AS TRANSACTION READ ONLY
		SET LOCAL "Transaction_Isolation" = 'serializable'
		SET LOCAL U&"transaction\005fisolation" = 'serializable'
		SET LOCAL NAMES 'SJIS'
		SET LOCAL seed = 0.5
		SET LOCAL a.b = 1; SELECT 1
		SET LOCAL a.b = 1; SET a.c = 1
		BEGIN; SET LOCAL a.b = 1
		SELECT set_config('a.b', 'c', false)
		SELECT set_config('a.b', 'c', NULL)
		SELECT set_config('a.b', 'c', true AND false)
		SELECT set_config('a.b', 'c')
		SELECT set_config('a.b', f(), true)
		SELECT set_config('a.b', c, true)
		SELECT set_config('a.b', 'c' || $1, true)
		SELECT set_config('a.b', $0, true)
		SELECT set_config('a.b', 'now'::timestamptz::text, true)
		SELECT set_config('a.b', $1::app.text, true)
		SELECT set_config('TRANSACTION_READ_ONLY', 'on', true)
		SELECT set_config(E'transaction\x5fisolation', 'serializable', true)
		SELECT set_config('transaction_isolation2'::varchar(21), 'serializable', true)
		SELECT app.set_config('a.b', 'c', true)
		SELECT "SET_CONFIG"('a.b', 'c', true)
		SELECT set_config('a.b', 'c', true), 1
		SELECT set_config('a.b', 'c', true) AS
		SELECT set_config('a.b', 'c', true) FROM t
		SELECT set_config('a.b', 'c', true) INTO t
		SELECT set_config('a.b', 'c', true) WHERE false
		SELECT set_config('a.b', '` + "\x00', true)") {
		for _, text := range spellings(line) {
			if analyzer(t, Postgres).Analyze(text).Setup != nil {
				t.Errorf("%q is setup", text)
			}
		}
	}
}

func TestReadsTxState(t *testing.T) {
	for want, expressions := range map[bool]string{
		true: `now() pg_catalog."now"() current_timestamp current_timestamp(3) current_date current_time localtime
			localtimestamp transaction_timestamp() age(a) 'now'::date 'Today'::date $$tomorrow$$::date E'yesterday'
			'[now,)'::tstzrange txid_current() pg_current_xact_id_if_assigned() pg_stat_get_xact_numscans(1)`,
		false: `now age t.current_date "current_date" 'nowhere' 'known' clock_timestamp() statement_timestamp()`,
	} {
		for expression := range strings.FieldsSeq(expressions) {
			for _, text := range spellings("SELECT a FROM t WHERE b < " + expression + " LIMIT 1") {
				if got := analyzer(t, Postgres).Analyze(text).ReadsTxState; got != want {
					t.Errorf("%q: got %v", text, got)
				}
			}
		}
	}
}

func TestSetupNames(t *testing.T) {
	const text = `SET LOCAL ROLE a; set local "App"."Tenant" = 1; SET LOCAL SCHEMA 'a'; SELECT set_config('A.b', '', true), set_config($1, '', true)`
	got := analyzer(t, Postgres).Analyze(text).Setup.Names
	if want := []string{"role", "app.tenant", "search_path", "a.b"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
