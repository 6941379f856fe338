package catalog_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	asking "github.com/sqlcollapse/sqlcollapse/internal/catalog"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const hidingSchema = `
CREATE TABLE jobs (id int PRIMARY KEY); INSERT INTO jobs SELECT generate_series(1, 8);
CREATE VIEW next_job AS SELECT id FROM jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
CREATE VIEW "Outer 'view\" AS SELECT id FROM next_job;
CREATE VIEW plain AS SELECT abs(id) AS id FROM jobs;
CREATE VIEW dice AS SELECT random() AS id;
CREATE VIEW "вид" AS SELECT random() AS id;
CREATE VIEW sampled AS SELECT id FROM jobs TABLESAMPLE SYSTEM (100);
CREATE VIEW mine AS SELECT 1 AS id WHERE current_user <> '' AND pg_has_role(current_user, 'usage');
CREATE SCHEMA other; CREATE TABLE twin (id int); CREATE VIEW other.twin AS SELECT pg_backend_pid() AS id;
CREATE TABLE columns (id int);

CREATE TABLE audit (id int);
CREATE FUNCTION note() RETURNS int LANGUAGE sql AS 'INSERT INTO audit VALUES (1) RETURNING id';
CREATE VIEW noting AS SELECT note() AS id;
CREATE FUNCTION sneaky() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN note(); END';
CREATE FUNCTION dynamic() RETURNS int LANGUAGE plpgsql STABLE AS $$ DECLARE n int; BEGIN EXECUTE 'SELECT 1' INTO n; RETURN n; END $$;
CREATE FUNCTION via_view() RETURNS float8 LANGUAGE sql STABLE AS 'SELECT id FROM dice';
CREATE FUNCTION parsed() RETURNS float8 LANGUAGE sql STABLE RETURN random();
CREATE FUNCTION by_default(x float8 DEFAULT random()) RETURNS float8 LANGUAGE sql STABLE AS 'SELECT x';
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN IF (n > 9) THEN RETURN twice(0); END IF; RETURN 2 * n; END';
CREATE FUNCTION job_count() RETURNS int LANGUAGE sql STABLE AS 'SELECT twice(count(*)::int) FROM plain';
CREATE FUNCTION looping() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN FOR i IN 1..length(''a'') LOOP RETURN i; END LOOP; END';
CREATE FUNCTION two_targets() RETURNS int LANGUAGE plpgsql STABLE AS 'DECLARE a int; b int; BEGIN SELECT INTO a, b note(), 1; RETURN a; END';
CREATE FUNCTION concat(text, text, text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT $1 || $2 || $3'; -- not for the question
CREATE FUNCTION touched(jobs) RETURNS int LANGUAGE sql AS 'SELECT note()';
CREATE FUNCTION upper(int) RETURNS int LANGUAGE sql AS 'SELECT note()';
CREATE FUNCTION id(int) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION step(int, int) RETURNS int LANGUAGE sql AS 'SELECT note()';
CREATE AGGREGATE noted(int) (sfunc = step, stype = int);
CREATE FUNCTION other.vouched() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION via_vouched() RETURNS int LANGUAGE sql STABLE AS 'SELECT other.vouched()';
CREATE VIEW vouching AS SELECT other.vouched() AS id;

CREATE TABLE docs (tenant text, body text); INSERT INTO docs VALUES ('a', 'of a'), ('b', 'of b');
CREATE TABLE notes AS TABLE docs; CREATE TABLE files AS TABLE docs; CREATE TABLE lottery AS TABLE docs;
CREATE TABLE members AS SELECT tenant, tenant AS member FROM docs;
CREATE FUNCTION tenant() RETURNS text LANGUAGE sql STABLE AS $$ SELECT nullif(current_setting('app.tenant', true), '') $$;
CREATE POLICY own ON docs USING (tenant = current_setting('app.tenant', true));
CREATE POLICY own ON notes USING (tenant = tenant());
CREATE POLICY own ON files USING (tenant IN (SELECT tenant FROM members WHERE member = tenant()));
CREATE POLICY luck ON lottery USING (random() < 2);
CREATE POLICY stamp ON docs FOR INSERT WITH CHECK (note() = 1);
CREATE VIEW all_docs WITH (security_invoker) AS TABLE docs;

CREATE TABLE due (at timestamptz); CREATE TABLE expiring (at timestamptz);
CREATE VIEW due_now AS SELECT at FROM due WHERE at <= now();
CREATE VIEW due_today AS SELECT at FROM due WHERE at <= current_date;
CREATE VIEW due_by_text AS SELECT at FROM due WHERE at <= 'now'::text::timestamptz;
CREATE VIEW due_by_json AS SELECT to_jsonb(due) ->> 'customer' AS unknown, (to_jsonb(due) ->> 'at')::date FROM due;
CREATE VIEW due_in_range AS SELECT at FROM due WHERE at <@ '(,Tomorrow)'::text::tstzrange;
CREATE FUNCTION clock() RETURNS timestamptz LANGUAGE plpgsql STABLE AS 'BEGIN RETURN CURRENT_TIMESTAMP; END';
CREATE POLICY fresh ON expiring USING (at <= clock());

DO $$ DECLARE t text; BEGIN FOREACH t IN ARRAY '{docs,notes,files,lottery,expiring}'::text[] LOOP
	EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', t);
END LOOP; END $$;
GRANT ALL ON ALL TABLES IN SCHEMA public, other TO PUBLIC; GRANT USAGE ON SCHEMA other TO PUBLIC`

// hiding returns a database with hidingSchema, and the DSN of an ordinary role.
func hiding(t *testing.T) (*rig.Postgres, string) {
	p := rig.New(t, hidingSchema)
	_, dsn := p.Reader("jobs")
	return p, dsn
}

func TestVerdictsOnPostgres(t *testing.T) {
	_, dsn := hiding(t)
	const locks = "unsafe FOR UPDATE or FOR SHARE in view next_job"
	verdicts := func(t *testing.T, h *handle) {
		for _, c := range [][2]string{
			{`SELECT id FROM "Outer 'view\"`, locks},
			{"select ID from Public.NEXT_JOB;", locks},
			{"WITH next_job AS (SELECT 1) TABLE next_job", "cached"},
			{"SELECT max(p.id) FROM plain p, mine", "cached"},
			{"SELECT count(*) FROM columns", "cached"},
			{"SELECT id FROM dice", "unsafe random in view dice"},
			{"SELECT id FROM вид", "unsafe random in view вид"},
			{"SELECT count(*) FROM sampled", "unsafe TABLESAMPLE in view sampled"},
			{"SELECT count(*) FROM twin", "unsafe pg_backend_pid in view twin"},
			{"SELECT count(*) FROM lottery", "unsafe random in policy luck on lottery"},
			{"SELECT count(*) FROM pg_locks", "unsafe pg_lock_status in view pg_locks"},
			{"SELECT id FROM noting", "unknown_function note in view noting"},
			{"SELECT id FROM vouching", "cached"},
			{"SELECT via_vouched()", "cached"},
			{"SELECT job_count()", "cached"},
			{"SELECT looping()", "cached"},
			{"SELECT two_targets()", "unknown_function two_targets"},
			{"SELECT Sneaky()", "unknown_function Sneaky"},
			{"SELECT dynamic()", "unknown_function dynamic"},
			{"/* sqlcollapse */ SELECT dynamic()", "cached"},
			{"/* sqlcollapse */ SELECT dynamic() FROM next_job", locks},
			{"SELECT via_view()", "unknown_function via_view"},
			{"SELECT parsed()", "unknown_function parsed"},
			{"SELECT by_default()", "unknown_function by_default"},
			{"SELECT noted(1)", "unknown_function noted"},
			{"SELECT j.touched FROM jobs j LIMIT 1", "unknown_function touched"},
			{"SELECT upper(1)", "unknown_function upper"},
			{"SELECT pg_catalog.upper('a')", "cached"},
			{"SELECT has_table_privilege('jobs', 'select')", "unknown_function has_table_privilege"},
			{"SELECT count(*) FROM due_now", "cached"},
		} {
			h.wantVerdict(c[0], c[1])
		}
		h.wantLogged("in view next_job", "take that out of the view or policy")
	}
	cfg := sc.Config{ReadOnlyFuncs: []string{"other.vouched"}}
	onBothFronts(t, func(t *testing.T, open opener) { verdicts(t, open(t, dsn, cfg)) })
	t.Run("lib/pq", func(t *testing.T) { verdicts(t, openSQL(t, "postgres", dsn, cfg)) })
	t.Run("PgBouncer", func(t *testing.T) {
		bounced := testserver.PgBouncer(t, dsn) + "&default_query_exec_mode=exec"
		onBothFronts(t, func(t *testing.T, open opener) { verdicts(t, open(t, bounced, cfg)) })
	})
}

func TestAnExtensionThatRunsAQueryFromAString(t *testing.T) {
	p, _ := hiding(t)
	p.Exec("CREATE EXTENSION tablefunc; CREATE EXTENSION unaccent")
	h := openSQL(t, "pgx", p.DSN, sc.Config{})
	h.wantVerdict("SELECT b FROM crosstab('SELECT 1, 1, id FROM dice') AS (a int, b float8)", "unknown_function crosstab")
	h.wantVerdict("SELECT unaccent('é')", "cached")
}

func TestTransactionsTakeDifferentJobsThroughAView(t *testing.T) {
	_, dsn := hiding(t)
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, dsn, sc.Config{ShareInTx: true, Pool: sc.Pool{MaxOpen: 10}})
		txs := make(chan session, 8)
		for range cap(txs) {
			txs <- h.beginAs("a")
		}
		if n := distinctValues(t, cap(txs), func() (string, error) { return (<-txs).query(allowed, "SELECT id FROM next_job") }); n != 8 {
			t.Errorf("8 transactions took %d different jobs", n)
		}
	})
}

func TestAViewThatWrites(t *testing.T) {
	p, dsn := hiding(t)
	onBothFronts(t, func(t *testing.T, open opener) {
		p.Exec("TRUNCATE audit")
		h := open(t, dsn, sc.Config{ShareInTx: true})
		const count = "/* sqlcollapse max-age=1h tag=audit */ SELECT count(*) FROM audit"
		tx := h.beginAs("a")
		h.wantValue(tx, allowed, "SELECT id FROM noting", "1")
		rig.Must(t, tx.end(false))
		h.wantValue(h.session, bg, count, "0")

		tagged := sc.WithTags(bg, "audit")
		h.wantValue(h.session, sc.Allow(tagged), "SELECT id FROM noting", "1")
		h.wantValue(h.session, bg, count, "1")
		h.wantValue(h.session, tagged, "SELECT id AS unmarked FROM noting", "1")
		h.wantValue(h.session, bg, count, "2")

		h = open(t, dsn, sc.Config{Pool: sc.Pool{MaxOpen: 2}})
		h.wantValue(h.session, bg, count, "2")
		tx = h.begin()
		h.wantValue(tx, sc.Allow(tagged), "SELECT id FROM noting", "1")
		rig.Must(t, tx.end(true))
		h.wantValue(h.session, bg, count, "3")
	})
}

func TestAHiddenClockIsTheTransactions(t *testing.T) {
	_, dsn := hiding(t)
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, dsn, sc.Config{ShareInTx: true})
		for _, from := range []string{"due_now", "due_today", "due_by_text", "due_in_range", "expiring", "clock()"} {
			tx := h.beginAs("a")
			if got := h.verdict(tx, "SELECT count(*) FROM "+from); got != "pinned transaction's clock" {
				t.Errorf("%s: %s", from, got)
			}
			rig.Must(t, tx.end(true))
		}
		h.wantLogged("in view due_now", "in function clock")
		if got := h.verdict(h.beginAs("a"), "SELECT count(*) FROM due_by_json"); got != "cached" {
			t.Errorf("a cast of a text that names no time: %s", got)
		}

		h = open(t, dsn, sc.Config{ShareInTx: true})
		h.run("DELETE FROM due", "INSERT INTO due VALUES (now())")
		tx := h.beginAs("a")
		h.wantValue(tx, allowed, "SELECT count(*) FROM due_now", "1")
		h.run("INSERT INTO due VALUES (now())")
		h.wantValue(tx, bg, "WITH gone AS (DELETE FROM due_now RETURNING 1) SELECT count(*) FROM gone", "1")
	})
}

func TestRowPoliciesShareWithinATenantOnly(t *testing.T) {
	_, dsn := hiding(t)
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, dsn, sc.Config{ShareInTx: true, Pool: sc.Pool{MaxOpen: 1}})
		read := func(tenant, text, want string, outcome sc.Outcome) {
			t.Helper()
			tx := h.beginAs(tenant)
			h.wantValue(tx, caching, text, want)
			if h.last.Outcome != outcome {
				t.Errorf("%s for %s: %+v, want %s", text, tenant, h.last, outcome)
			}
			rig.Must(t, tx.end(true))
		}
		for _, text := range []string{
			"SELECT body FROM docs", "SELECT body FROM notes", "SELECT body FROM files",
			"/* sqlcollapse global */ SELECT body FROM all_docs",
			"/* sqlcollapse global */ SELECT 'of ' || tenant()",
			"/* sqlcollapse global */ SELECT 'of ' || current_setting('App.Tenant')",
		} {
			read("a", text, "of a", sc.OutcomeExecuted)
			read("b", text, "of b", sc.OutcomeExecuted)
			read("a", text, "of a", sc.OutcomeCached)
		}
		h.wantLogged("global is ignored", "a row policy in table docs", "the function tenant")
		h.forget(bg, "SELECT body FROM all_docs")
		read("a", "/* sqlcollapse global */ SELECT body FROM all_docs", "of a", sc.OutcomeExecuted)

		read("a", "/* sqlcollapse global */ SELECT count(*) FROM plain", "8", sc.OutcomeExecuted)
		read("b", "/* sqlcollapse global */ SELECT count(*) FROM plain", "8", sc.OutcomeCached)
		read("a", "SELECT current_setting('app.unset', true) IS NULL", "true", sc.OutcomeBypassed)
	})
}

func TestFirstCallersAskOnce(t *testing.T) {
	p, dsn := hiding(t)
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, dsn+"&default_query_exec_mode=exec", sc.Config{Pool: sc.Pool{MaxOpen: 1}})
		h.wantValue(h.session, bg, "SELECT count(*) FROM plain", "8")
		busy := h.begin()
		h.wantValue(busy, allowed, "SELECT count(*) FROM plain", "8")
		if n := h.questions.Load(); n != 0 {
			t.Errorf("calls that run alone have asked %d questions", n)
		}

		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() { h.wantValue(h.session, allowed, "SELECT count(*) FROM plain, all_docs, notes", "0") })
		}
		rig.Await(t, "waiters", 1000, func() int { return int(h.stats().Waiters) })
		unlock := p.Lock("LOCK docs, notes") // the question must not wait for a migration
		rig.Must(t, busy.end(true))
		p.AwaitBlocked(1)
		unlock()
		wg.Wait()
		if executions, questions := h.stats().Executions, h.questions.Load(); executions != 1 || questions != 1 {
			t.Errorf("%d executions and %d questions", executions, questions)
		}

		for i := range 200 {
			text := fmt.Sprintf("WITH w%d AS (SELECT id AS c%[1]d FROM plain) SELECT max(a%[1]d.c%[1]d) FROM w%[1]d a%[1]d", i)
			h.wantValue(h.session, allowed, text, "8")
		}
		if n := h.questions.Load(); n != 1 {
			t.Errorf("new texts over known tables have made it %d questions", n)
		}
	})
}

func TestOwnChangesOfTheSchemaCountAtOnce(t *testing.T) {
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, testserver.Postgres(t), sc.Config{Pool: sc.Pool{MaxOpen: 1}})
		const read, unrelated = "SELECT n FROM v", "SELECT count(*) FROM t"
		h.run("CREATE VIEW v AS SELECT 1::float8 AS n", "CREATE TABLE t ()")
		h.wantVerdict(read, "cached")
		h.wantVerdict(unrelated, "cached")

		tx := h.begin()
		rig.Must(t, tx.exec(bg, "CREATE OR REPLACE VIEW v AS SELECT random() AS n"))
		rig.Must(t, tx.end(true))
		h.wantVerdict(read, "unsafe random in view v")

		h.run("CREATE OR REPLACE VIEW v AS SELECT 2::float8 AS n")
		h.wantValue(h.session, caching, read, "2")
		h.wantValue(h.session, caching, unrelated, "0")
		if h.last.Outcome != sc.OutcomeCached {
			t.Errorf("a result whose verdict is unchanged was %s", h.last.Outcome)
		}

		h.run("CREATE TEMP VIEW t AS SELECT random()")
		h.wantVerdict(unrelated, "unsafe random in view t")
	})
}

func TestAScratchTableCostsNoQuestion(t *testing.T) {
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, testserver.Postgres(t), sc.Config{})
		h.run("CREATE TABLE t ()")
		h.wantVerdict("SELECT count(*) FROM t", "cached")
		asked := h.questions.Load()
		tx := h.begin()
		for _, s := range []string{"CREATE TEMP TABLE scratch (n int)", "CREATE INDEX ON scratch (n)", "DROP TABLE scratch"} {
			rig.Must(t, tx.exec(bg, s))
		}
		rig.Must(t, tx.end(true))
		h.wantVerdict("SELECT count(*) FROM t", "cached")
		if n := h.questions.Load() - asked; n != 0 {
			t.Errorf("%d more questions", n)
		}
	})
}

func TestVerdictsApplyWhileObserving(t *testing.T) {
	_, dsn := hiding(t)
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, dsn, sc.Config{Mode: sc.ModeObserve, Pool: sc.Pool{MaxOpen: 2}})
		h.wantVerdict("SELECT id FROM dice", "unsafe random in view dice")
		h.wantVerdict("SELECT job_count()", "observe")
		if got := h.verdict(h.begin(), "SELECT id FROM next_job"); !strings.HasPrefix(got, "unsafe FOR UPDATE") {
			t.Errorf("in a transaction: %s", got)
		}
	})
}

func TestACatalogThatRefusesFailsNoCall(t *testing.T) {
	p, dsn := hiding(t)
	p.Exec("REVOKE SELECT ON pg_catalog.pg_rewrite FROM PUBLIC")
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, dsn, sc.Config{ShareInTx: true, Pool: sc.Pool{MaxOpen: 1}})
		for _, tenant := range []string{"a", "b"} {
			tx := h.beginAs(tenant)
			h.wantValue(tx, caching, "/* sqlcollapse global */ SELECT body FROM docs", "of "+tenant)
			rig.Must(t, tx.end(true))
		}
		h.wantVerdict("SELECT count(*) FROM plain", "cached")
		h.wantVerdict("SELECT job_count()", "unknown_function job_count")
		if n := strings.Count(h.log.String(), "catalog did not answer"); n != 1 {
			t.Errorf("%d warnings:\n%s", n, &h.log)
		}
	})
}

func TestACatalogThatHangsFailsNoCall(t *testing.T) {
	defer func(d time.Duration) { asking.Patience = d }(asking.Patience)
	asking.Patience = 50 * time.Millisecond
	p, dsn := hiding(t)
	for _, size := range []int{1, 4} {
		onBothFronts(t, func(t *testing.T, open opener) {
			h := open(t, dsn, sc.Config{Pool: sc.Pool{MaxOpen: size}})
			defer p.Lock("LOCK pg_catalog.pg_foreign_table")()
			ctx, cancel := context.WithTimeout(allowed, 10*time.Second)
			defer cancel()
			if n := distinctValues(t, 20, func() (string, error) { return h.query(ctx, "SELECT id FROM dice") }); n != 20 {
				t.Errorf("20 calls got %d values", n)
			}
			if h.last.Reason != sc.ReasonCatalog {
				t.Errorf("the reason is %q", h.last.Reason)
			}
		})
	}
}

func TestADatabaseWithManySchemasIsAskedToo(t *testing.T) {
	p, dsn := hiding(t)
	p.Exec("DO $$ BEGIN FOR i IN 1..1001 LOOP EXECUTE 'CREATE SCHEMA s' || i; END LOOP; END $$")
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, dsn, sc.Config{})
		rig.Await(t, "the verdict", "unsafe random in view dice", func() string { return h.verdict(h.session, "SELECT id FROM dice") })
		if n := h.questions.Load(); n != 2 {
			t.Errorf("%d questions, want one that finds the database large and one more", n)
		}
	})
}

func TestGlobalIsIgnoredOverAForeignPartitionAtAnyDepth(t *testing.T) {
	p := rig.New(t, `CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
		CREATE TABLE top (n int) PARTITION BY LIST (n);
		CREATE TABLE middle PARTITION OF top FOR VALUES IN (1) PARTITION BY LIST (n);
		CREATE FOREIGN TABLE far PARTITION OF middle FOR VALUES IN (1) SERVER s`)
	h := openSQL(t, "pgx", p.DSN, sc.Config{})
	h.wantVerdict("/* sqlcollapse global */ SELECT count(*) FROM top WHERE n = 2", "cached")
	h.wantLogged("a foreign server in table top")
}

func TestGlobalIsIgnoredOverTheInformationSchema(t *testing.T) {
	p := rig.New(t, "CREATE VIEW tables AS SELECT table_name FROM information_schema.tables")
	h := openSQL(t, "pgx", p.DSN, sc.Config{})
	h.wantVerdict("/* sqlcollapse global */ SELECT count(*) FROM tables", "cached")
	h.wantLogged("the schema information_schema in view tables")
}

func TestADatabaseWithNoEncodingIsAskedToo(t *testing.T) {
	p := rig.New(t)
	u, err := url.Parse(p.DSN)
	rig.Must(t, err)
	u.Path += "_ascii"
	p.Exec("CREATE DATABASE " + u.Path[1:] + " ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
	t.Cleanup(func() { p.Exec("DROP DATABASE " + u.Path[1:] + " WITH (FORCE)") })
	h := openSQL(t, "pgx", u.String(), sc.Config{})
	h.run("CREATE FUNCTION f() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1 -- not UTF-8: \xfc'", "CREATE VIEW dice AS SELECT random() + f()")
	h.wantVerdict("TABLE dice", "unsafe random in view dice")
}

func TestAFleetKeepsRolesApart(t *testing.T) {
	p, dsn := hiding(t)
	role := strings.Split(strings.TrimPrefix(dsn, "postgres://"), ":")[0]
	onBothFronts(t, func(t *testing.T, open opener) {
		fleet := new(fakefleet.Server)
		for i, c := range []struct {
			dsn, want string
			remote    bool
		}{{p.DSN, "2", false}, {dsn, "0", false}, {p.DSN + "&role=" + role, "0", false}, {p.DSN, "2", true}, {dsn, "0", true}} {
			h := open(t, c.dsn, sc.Config{Fleet: fleet.Member()})
			h.wantValue(h.session, caching, "SELECT count(*) FROM docs", c.want)
			if h.last.Remote != c.remote {
				t.Errorf("instance %d: Remote is %v", i, h.last.Remote)
			}
		}
	})
}

func TestStringsUnderOtherSettingsOfPostgres(t *testing.T) {
	dsn := testserver.Postgres(t) + "&standard_conforming_strings=off"
	onBothFronts(t, func(t *testing.T, open opener) {
		h := open(t, dsn, sc.Config{})
		h.wantValue(h.session, caching, `SELECT 'a\'  b -- '`, "a'  b -- ")
		h.wantValue(h.session, caching, `SELECT 'a\' b -- '`, "a' b -- ")
		h.wantVerdict(`SELECT 'a\' || ' || random() -- '`, "unsafe")
	})
}
