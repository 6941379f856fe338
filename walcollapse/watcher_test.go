package walcollapse

import (
	"errors"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const watchedSchema = `
	CREATE ROLE app; CREATE ROLE boss; CREATE ROLE reader LOGIN REPLICATION;
	CREATE SCHEMA first; CREATE SCHEMA elsewhere;
	CREATE TYPE mood AS ENUM ('good'); CREATE TYPE pair AS (a int); CREATE DOMAIN pairs AS pair[];
	CREATE TABLE t (id int PRIMARY KEY, n int, m mood, p pairs);
	CREATE VIEW v AS SELECT id FROM t;
	CREATE TABLE parted (id int) PARTITION BY LIST (id); CREATE TABLE loose (id int);
	CREATE TABLE other (id int PRIMARY KEY);
	CREATE MATERIALIZED VIEW report AS SELECT id FROM t; CREATE UNIQUE INDEX ON report (id); CREATE UNLOGGED TABLE staging ();
	CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN 1;
	CREATE TEXT SEARCH CONFIGURATION words (COPY = english);
	CREATE PUBLICATION sqlcollapse FOR TABLE t`

// Roles belong to the whole server, so these tests need their own. The stream's role has no right but to replicate.
func TestCatalog(t *testing.T) {
	t.Parallel()
	dsn := testserver.OwnPostgres(t, testserver.Logical("autovacuum=off")...).DSN
	r := &rig{client: dial(t, dsn)}
	r.run(watchedSchema)
	// TRUNCATE must be streamed within a tenth of MaxLag, however busy the machine is. The test asks for checks itself.
	r.start(strings.Replace(dsn, "postgres@", "reader@", 1), Config{MaxLag: 10 * patience})
	r.ready()

	check := func() *changes.Period {
		t.Helper()
		r.run("SELECT pg_stat_force_next_flush()")
		if err := r.source.session.Load().watcher.check(t.Context()); err != nil {
			t.Fatal(err)
		}
		return r.now().period
	}
	endsPeriod := func(sql string) bool {
		t.Helper()
		p := check()
		if err := r.source.Watch(t.Context(), p, r.objects("public.t", "public.v", "parted")); err != nil {
			t.Fatal(err)
		}
		uncached := r.objects("public.t", "report", "staging")
		uncached.Uncached = true
		if err := r.source.Watch(t.Context(), p, uncached); err != nil {
			t.Fatal(err)
		}
		r.run(sql)
		return check() != p
	}
	for _, sql := range []string{
		"INSERT INTO t VALUES (1)",
		"VACUUM ANALYZE t",
		"TRUNCATE t",
		"TRUNCATE staging",
		"REFRESH MATERIALIZED VIEW report",
		"REFRESH MATERIALIZED VIEW CONCURRENTLY report",
		"CREATE TEMP TABLE t (id serial PRIMARY KEY, s text)",
		"DISCARD TEMP",
		"CREATE FUNCTION pg_temp.g() RETURNS int RETURN 1",
		"ALTER DATABASE template1 SET work_mem = '5MB'",
		"CREATE TABLE unrelated (id int); CREATE TABLE elsewhere.t (id int); ALTER TABLE other ADD n int; GRANT SELECT ON other TO app",
	} {
		if endsPeriod(sql) {
			t.Errorf("the Period ended at: %s", sql)
		}
	}
	before := check()
	if err := r.source.Watch(t.Context(), before, r.objects("staging")); err == nil || r.now().period == before {
		t.Error("results may be cached from a table that has changed unseen since it was first watched")
	}
	for _, sql := range []string{
		"ALTER TABLE staging SET LOGGED",
		"ALTER TABLE t RENAME n TO k",
		"ALTER TABLE t ALTER k SET NOT NULL",
		"ALTER TABLE t ALTER k TYPE int USING k + 1",
		"ALTER TABLE t ADD UNIQUE (k)",
		"CREATE INDEX ON t (m)",
		"ALTER TABLE t ADD CHECK (k > 0)",
		"ALTER TABLE t REPLICA IDENTITY FULL",
		"ALTER TABLE t ENABLE ROW LEVEL SECURITY",
		"ALTER TABLE t DISABLE ROW LEVEL SECURITY; ALTER TABLE t ENABLE ROW LEVEL SECURITY",
		"TRUNCATE t; ALTER TABLE t FORCE ROW LEVEL SECURITY",
		"CREATE POLICY own ON t USING (true)",
		"ALTER POLICY own ON t USING (false)",
		"CREATE POLICY brief ON t USING (true); DROP POLICY brief ON t",
		"GRANT SELECT ON t TO app",
		"GRANT SELECT (id) ON v TO app",
		"CREATE OR REPLACE VIEW v AS SELECT id FROM t WHERE id > 1",
		"ALTER VIEW v SET (security_invoker)",
		"CREATE TABLE part PARTITION OF parted FOR VALUES IN (1)",
		"CREATE TABLE another PARTITION OF parted FOR VALUES IN (2)",
		"ALTER TABLE parted ATTACH PARTITION loose DEFAULT; ALTER TABLE parted DETACH PARTITION loose",
		"CREATE TABLE first.v ()",
		"DROP TABLE first.v",
		"ALTER TYPE mood RENAME VALUE 'good' TO 'fine'",
		"ALTER TYPE pair ADD ATTRIBUTE b int",
		"CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
		"CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE RETURN 2",
		"CREATE FUNCTION brief() RETURNS int RETURN 1; DROP FUNCTION brief",
		"REVOKE EXECUTE ON FUNCTION md5(bytea) FROM PUBLIC",
		"CREATE OPERATOR !! (RIGHTARG = int, FUNCTION = f)",
		"CREATE OPERATOR !!! (RIGHTARG = int, FUNCTION = f); DROP OPERATOR !!! (NONE, int)",
		"CREATE CAST (mood AS text) WITH INOUT",
		"CREATE CAST (text AS mood) WITH INOUT; DROP CAST (text AS mood)",
		`CREATE COLLATION plain FROM "C"`,
		`CREATE COLLATION brief FROM "C"; DROP COLLATION brief`,
		"ALTER TEXT SEARCH CONFIGURATION words DROP MAPPING FOR asciiword",
		"ALTER TEXT SEARCH CONFIGURATION words RENAME TO old_words",
		"ALTER TEXT SEARCH DICTIONARY english_stem (StopWords)",
		"GRANT USAGE ON SCHEMA first TO app",
		"CREATE SCHEMA app",
		"CREATE SCHEMA brief; DROP SCHEMA brief",
		"CREATE ROLE newcomer",
		"GRANT boss TO app",
		"GRANT app TO newcomer; REVOKE app FROM newcomer",
		"ALTER ROLE app BYPASSRLS",
		"ALTER ROLE boss SUPERUSER; ALTER ROLE boss NOSUPERUSER",
		"ALTER ROLE app SET search_path = first",
		"ALTER DATABASE postgres SET work_mem = '5MB'",
		"ALTER DATABASE postgres OWNER TO boss",
	} {
		if !endsPeriod(sql) {
			t.Errorf("the Period went on after: %s", sql)
		}
	}
	if status := r.source.Status(); status.Restarts > 0 {
		t.Errorf("the stream connected again: %+v", status)
	}
}

func TestPublishingATableWaitsForItsOpenWrites(t *testing.T) {
	inTurn(t, nil, step{"", func(r *rig, dsn string) {
		r.run("CREATE TABLE late (id int PRIMARY KEY)", "CREATE PUBLICATION \"Few-tables\" FOR TABLE t")
		r.start(dsn, Config{Publication: "Few-tables", MaxLag: quick.MaxLag})
		p := r.ready().now().period
		open := dial(r.t, dsn)
		open.run("BEGIN; INSERT INTO late VALUES (1)")
		r.run(`ALTER PUBLICATION "Few-tables" ADD TABLE late`)
		eventually(r.t, "the Period is over", func() bool { return r.now().period != p })
		if r.now().period != nil {
			r.t.Error("a Period began while a write was open that will never be streamed")
		}
		open.run("COMMIT")
		r.followsAgain(p)
		if got := r.log.warnings(); len(got) > 0 {
			r.t.Errorf("warnings: %q", got)
		}
	}})
}

func TestPartitionsAreStreamedOnceTheirParentIsInAPublishedSchema(t *testing.T) {
	t.Parallel()
	r := newRig(t, testserver.LogicalPostgres(t), quick, `
		CREATE SCHEMA draft; CREATE TABLE draft.t (n int) PARTITION BY LIST (n); CREATE TABLE draft.part PARTITION OF draft.t DEFAULT;
		CREATE PUBLICATION sqlcollapse FOR TABLES IN SCHEMA public`).ready()
	r.run("INSERT INTO draft.t VALUES (0)") // The server now remembers that it need not send the partition's changes.
	r.changes()
	p := r.checkedPeriod()
	r.run("ALTER TABLE draft.t SET SCHEMA public")
	r.checkedPeriod()
	r.ready().changes()
	r.wantRow("INSERT INTO t VALUES (1)", "", "1")
	if r.now().period == p {
		t.Error("the Period went on")
	}
}

func TestWatchedObjectsAreBounded(t *testing.T) {
	t.Parallel()
	r := following(t, "CREATE TABLE t ()")
	many := changes.Objects{Relations: make([]uint32, maxWatched/2+1), Schemas: []uint32{1}}
	for i := range many.Relations {
		many.Relations[i] = uint32(i)
	}
	eventually(t, "Watch refuses so many", func() bool {
		return errors.Is(r.source.Watch(t.Context(), r.now().period, many), errTooManyWatched)
	})
	r.watch("t")
}

func TestSchemaChangeIsNoticedUnasked(t *testing.T) {
	t.Parallel()
	r := newRig(t, testserver.LogicalPostgres(t), quick, "CREATE TABLE t ()", publishAll).ready()
	p := r.watch("t")
	r.run("DROP TABLE t")
	if r.checkedPeriod() == p {
		t.Error("the Period went on")
	}
}
