package catalog_test

import (
	"crypto/rand"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestVerdictsOnMariaDB(t *testing.T) {
	dsn := testserver.MariaDB(t)
	h := openSQL(t, "mysql", dsn, sc.Config{ReadOnlyFuncs: []string{"vouched"}, Pool: sc.Pool{MaxOpen: 4}})
	h.run(
		"CREATE TABLE user (id int, j json, at datetime)", "CREATE SEQUENCE s",
		"CREATE FUNCTION mine() RETURNS int NO SQL RETURN 1", "CREATE FUNCTION vouched() RETURNS int NO SQL RETURN 1",
		"CREATE VIEW dice AS SELECT RAND() AS n", "CREATE VIEW `1st 'Вид\\` AS SELECT n FROM dice",
		"CREATE VIEW ids AS SELECT UUID() AS n", "CREATE VIEW numbers AS SELECT NEXT VALUE FOR s AS n",
		"CREATE VIEW calling AS SELECT mine() AS n", "CREATE VIEW vouching AS SELECT vouched() AS n",
		`CREATE VIEW plain AS WITH w AS (SELECT * FROM user) SELECT count(*) AS n, group_concat(DISTINCT 'it''s' ORDER BY id) AS g,
			max(CAST(id AS char(3))) AS c, max(at + INTERVAL 1 DAY < NOW()) AS d, max(JSON_VALUE(j, '$[0]')) AS e, max(id MOD 2) AS f
			FROM w WHERE NOT EXISTS (SELECT 1 FROM user WHERE id IN (1, 2) AND j REGEXP 'a' AND NOT j LIKE 'b')`,
		"CREATE VIEW whose AS SELECT CURRENT_USER() AS n", "CREATE VIEW covering AS SELECT n FROM dice",
		"CREATE VIEW calendar AS SELECT max(a.seq) AS n FROM seq_1_to_7 a, seq_0_to_60_step_15 b",
	)
	if n := distinctValues(t, 50, func() (string, error) { return h.query(allowed, "SELECT n FROM numbers") }); n != 50 {
		t.Errorf("50 first callers got %d numbers", n)
	}
	for _, c := range [][2]string{
		{"SELECT n FROM `1st 'Вид\\`", "unsafe rand in view dice"},
		{"SELECT n FROM ids", "unsafe uuid in view ids"},
		{"SELECT n FROM calling", "unknown_function mine in view calling"},
		{"SELECT n FROM vouching", "cached"},
		{"SELECT n FROM plain", "cached"},
		{"SELECT n FROM calendar", "cached"},
		{"/* sqlcollapse global */ SELECT n FROM whose", "cached"},
	} {
		h.wantVerdict(c[0], c[1])
	}
	h.wantLogged("current_user in view whose")
	h.run("ALTER VIEW whose AS SELECT RAND() AS n")
	h.wantVerdict("SELECT n FROM whose", "unsafe rand in view whose")

	cfg, err := mysql.ParseDSN(dsn)
	rig.Must(t, err)
	cfg.User = "u" + strings.ToLower(rand.Text())
	h.run("CREATE USER "+cfg.User, "GRANT SELECT ON ids TO "+cfg.User, "GRANT SELECT, SHOW VIEW ON covering TO "+cfg.User,
		"GRANT SELECT ON user TO "+cfg.User, "CREATE VIEW who AS SELECT CURRENT_USER() AS n")
	defer h.run("DROP USER " + cfg.User)
	cfg.Params = map[string]string{"sql_mode": "'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'", "sql_select_limit": "1"}
	fleet := new(fakefleet.Server)
	ordinary := openSQL(t, "mysql", cfg.FormatDSN(), sc.Config{Fleet: fleet.Member()})
	ordinary.wantVerdict(`SELECT n FROM "ids"`, "unknown_function ids")
	ordinary.wantVerdict("SELECT n FROM covering", "unknown_function dice in view covering")
	ordinary.wantVerdict("/* sqlcollapse */ SELECT n FROM ids", "cached")
	ordinary.wantVerdict(`SELECT concat('a\', rand()) -- ')`, "unsafe")
	ordinary.wantLogged("grant SHOW VIEW")

	const count = "SELECT count(*) FROM user"
	ordinary.wantVerdict(count, "cached")
	root := openSQL(t, "mysql", dsn, sc.Config{Fleet: fleet.Member()})
	root.wantValue(root.session, caching, count, "0")
	if root.last.Remote {
		t.Error("one user has got another's result from the fleet")
	}
}

func TestVerdictsOnSQLite(t *testing.T) {
	for name, dsn := range map[string]string{"memory": ":memory:", "file": filepath.Join(t.TempDir(), "db")} {
		for _, size := range []int{0, 1} {
			t.Run(name, func(t *testing.T) {
				h := openSQL(t, "sqlite", dsn, sc.Config{Pool: sc.Pool{MaxOpen: size}})
				h.run("CREATE TABLE IF NOT EXISTS t (n)", "CREATE VIEW IF NOT EXISTS plain(n) AS SELECT count(*) FROM t",
					"CREATE VIEW IF NOT EXISTS [Di ce] AS SELECT RANDOM() AS n", "CREATE VIEW IF NOT EXISTS outer_view AS SELECT n FROM 'di CE'",
					`ATTACH ':memory:' AS "o""ther"`, `CREATE VIEW "o""ther".far AS SELECT hex(randomblob(4)) AS n`)
				h.wantVerdict("SELECT n FROM OUTER_VIEW", "unsafe random in view Di ce")
				h.wantVerdict("SELECT 1 IN outer_view", "unsafe random in view Di ce")
				h.wantVerdict("SELECT n FROM far", "unsafe randomblob in view far")
				h.wantVerdict("SELECT n FROM plain", "cached")

				h.run("CREATE TEMP VIEW plain AS SELECT random() AS n")
				tx := h.begin()
				h.wantValue(tx, sc.WithTags(allowed, "t"), "SELECT count(*) FROM t", "0")
				rig.Must(t, tx.end(true))
				h.wantVerdict("SELECT n FROM plain", "unsafe random in view plain")
			})
		}
	}
}
