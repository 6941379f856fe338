package catalog_test

import (
	"fmt"
	"testing"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestAChangeInsideAnotherStatementCountsAtOnce(t *testing.T) {
	h := openSQL(t, "mysql", testserver.MariaDB(t), sc.Config{})
	for _, form := range []string{
		"SET STATEMENT lock_wait_timeout = 5 FOR %s",
		"BEGIN NOT ATOMIC %s; END",
		"IF 1 THEN %s; END IF",
		"IF 0 THEN DO 1; ELSE %s; END IF",
	} {
		h.run("CREATE OR REPLACE VIEW v AS SELECT 1 AS n")
		h.wantVerdict("SELECT n FROM v", "cached")
		h.run(fmt.Sprintf(form, "CREATE OR REPLACE VIEW v AS SELECT RAND() AS n"))
		h.wantVerdict("SELECT n FROM v", "unsafe rand in view v")
	}
}

func TestAChangeAfterAByteOrderMarkCountsAtOnce(t *testing.T) {
	h := openSQL(t, "sqlite", ":memory:", sc.Config{Pool: sc.Pool{MaxOpen: 1}})
	h.run("CREATE TABLE t (n)")
	h.wantVerdict("SELECT count(*) FROM t", "cached")
	h.run("DROP TABLE t", "\uFEFFCREATE VIEW t AS SELECT random() AS n;\r\n")
	h.wantVerdict("SELECT n FROM t", "unsafe random in view t")
}

func TestAPragmaBehindAView(t *testing.T) {
	h := openSQL(t, "sqlite", ":memory:", sc.Config{Pool: sc.Pool{MaxOpen: 1}})
	h.run("CREATE VIEW a AS SELECT * FROM pragma_foreign_keys", "CREATE VIEW b AS SELECT * FROM main.[PRAGMA_data_version]")
	h.wantVerdict("SELECT * FROM a", "unsafe pragma_foreign_keys in view a")
	h.wantVerdict("SELECT * FROM b", "unsafe pragma_data_version in view b")
}

func TestAViewThatWasMadeInOracleMode(t *testing.T) {
	dsn := testserver.MariaDB(t)
	oracle := openSQL(t, "mysql", dsn, sc.Config{Pool: sc.Pool{MaxOpen: 1}})
	oracle.run("SET sql_mode = ORACLE", "CREATE VIEW v AS SELECT substr(trim('a' || 'b'), 1), decode(1, 2, 3)")
	openSQL(t, "mysql", dsn, sc.Config{}).wantVerdict("SELECT count(*) FROM v", "cached")
}

func TestAHiddenClockInAListOfTimes(t *testing.T) {
	h := openSQL(t, "pgx", testserver.Postgres(t), sc.Config{ShareInTx: true})
	for _, cast := range []string{
		"'{now}'::text::timestamptz[]", "'{today}'::text::date[]", `'{"(,now)"}'::text::tsrange[]`, "'{[now,)}'::text::tstzmultirange",
	} {
		h.run("DROP VIEW IF EXISTS v", "CREATE VIEW v AS SELECT "+cast)
		tx := h.beginAs("a")
		if got := h.verdict(tx, "SELECT count(*) FROM v"); got != "pinned transaction's clock" {
			t.Errorf("%s: %s", cast, got)
		}
		rig.Must(t, tx.end(true))
	}
}

func TestAColumnsDefaultMayVary(t *testing.T) {
	h := openSQL(t, "mysql", testserver.MariaDB(t), sc.Config{})
	h.run("CREATE SEQUENCE s", "CREATE TABLE t (id int DEFAULT (NEXT VALUE FOR s))", "INSERT INTO t VALUES (0)",
		"CREATE VIEW v AS SELECT DEFAULT(id) AS id FROM t")
	h.wantValue(h.session, caching, "SELECT DEFAULT(id) FROM t", "1")
	h.wantValue(h.session, caching, "SELECT DEFAULT(id) FROM t", "2")
	h.wantVerdict("SELECT id FROM v", "unknown_function default in view v")
}
