package catalog_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMissedEvictionsOnEachDatabase(t *testing.T) {
	postgres := func(pgxFront bool) func(*testing.T, sc.Config) *handle {
		return func(t *testing.T, cfg sc.Config) *handle {
			return openPostgres(t, testserver.Postgres(t), cfg, pgxFront)
		}
	}
	for name, db := range map[string]struct {
		open  func(*testing.T, sc.Config) *handle
		clock string // differs in each execution
	}{
		"PostgreSQL": {postgres(false), "clock_timestamp()"},
		"pgx":        {postgres(true), "now()"},
		"MariaDB":    {func(t *testing.T, cfg sc.Config) *handle { return openSQL(t, "mysql", testserver.MariaDB(t), cfg) }, "sysdate(6)"},
		"SQLite": {func(t *testing.T, cfg sc.Config) *handle {
			return openSQL(t, "sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=foreign_keys(1)&_pragma=busy_timeout(30000)", cfg)
		}, "julianday('now')"},
	} {
		for by, checkHits := range map[string]float64{"expiry": 0, "hits": 1} {
			t.Run(name+"/"+by, func(t *testing.T) {
				t.Parallel()
				h := db.open(t, sc.Config{CheckHits: checkHits, Pool: sc.Pool{MaxOpen: 4}})
				testMissedEvictions(h, db.clock, name == "MariaDB" || name == "SQLite", checkHits > 0)
			})
		}
	}
}

// Each mistake has a table of its own, and one more table has right tags.
func testMissedEvictions(h *handle, clock string, questionMarks, byHits bool) {
	t := h.t
	h.run("CREATE TABLE teams (id int PRIMARY KEY)", "INSERT INTO teams VALUES (1)")
	tables := []string{"untagged", "misspelt", "misnumbered", "members", "sound"}
	for _, table := range tables {
		h.run(
			"CREATE TABLE "+table+" (id int PRIMARY KEY, n int, team int, FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE)",
			"INSERT INTO "+table+" VALUES (7, 1, NULL)",
			"CREATE VIEW v_"+table+" AS SELECT * FROM "+table,
		)
	}
	h.run("UPDATE members SET team = 1", "CREATE VIEW v_timed AS SELECT id, "+clock+" AS n FROM sound")

	arg := func(n int) string {
		if questionMarks {
			return "?"
		}
		return fmt.Sprint("$", n)
	}
	readAll := func(age time.Duration) {
		for _, table := range append(tables, "timed") {
			text := fmt.Sprintf("SELECT /* sqlcollapse tag=%s:$1 */ max(n) FROM v_%[1]s WHERE id = %s", table, arg(1))
			_, err := h.query(sc.Allow(bg, sc.MaxAge(age)), text, 7)
			rig.Must(t, err)
			if byHits {
				rig.Must(t, h.checker.WaitForChecks(bg))
			}
		}
	}
	age := time.Millisecond
	if byHits {
		age = time.Hour
	}
	readAll(time.Hour)
	for table, comment := range map[string]string{
		"untagged":    "",
		"misspelt":    "/* sqlcollapse tag=mispelt:$2 */",
		"misnumbered": "/* sqlcollapse tag=misnumbered:$1 */",
		"sound":       "/* sqlcollapse tag=sound:$2 */",
	} {
		rig.Must(t, h.exec(bg, fmt.Sprintf("UPDATE %s %s SET n = %s WHERE id = %s", comment, table, arg(1), arg(2)), 2, 7))
	}
	h.run("DELETE FROM teams")
	time.Sleep(2 * time.Millisecond) // past the age
	readAll(age)
	rig.Must(t, h.checker.WaitForChecks(bg))

	want := map[string]string{
		"v_untagged":    "UPDATE untagged SET n = $1 WHERE id = $2: it has no tag",
		"v_misspelt":    "UPDATE misspelt SET n = $1 WHERE id = $2 [tag=mispelt:$2]: its tags are spelt otherwise",
		"v_misnumbered": "UPDATE misnumbered SET n = $1 WHERE id = $2 [tag=misnumbered:$1]: its tags had other values",
		"v_members":     "DELETE FROM teams: it may reach the read's tables by a cascade, a trigger or a function",
	}
	placeholders := strings.NewReplacer("= $1", "= "+arg(1), "= $2", "= "+arg(2))
	missed := h.checker.MissedEvictions()
	for _, m := range missed {
		if len(m.Writes) == 0 || m.Writes[0].String() != placeholders.Replace(want[m.Read.Tables]) {
			t.Errorf("got the %v", m)
		}
	}
	if n := h.stats().MissedEvictions; len(missed) != len(want) || n != int64(len(want)) {
		t.Errorf("counted %d, and listed %v", n, missed)
	}
	h.wantLogged("missed eviction", "DELETE FROM teams")
}
