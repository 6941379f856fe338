package walcollapse

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const password = "hunter2"

func TestBadInputIsRefusedWithoutThePassword(t *testing.T) {
	const good = "postgres://u:" + password + "@127.0.0.1/db"
	for _, c := range []struct {
		dsn  string
		cfg  Config
		want string
	}{
		{good, Config{MaxLag: -1}, "MaxLag"},
		{good, Config{MaxLag: 100}, "MaxLag"},
		{good, Config{Publication: "a'b"}, "Publication"},
		{good + "?sslmode=maybe", Config{}, "sslmode"},
		{"postgres://u:" + password + "/x@127.0.0.1/db", Config{}, "bad DSN"},
		{"password = " + password + " host", Config{}, "neither a URL"},
		{"password = " + password + " port=none", Config{}, "port"},
	} {
		_, err := New(c.dsn, c.cfg)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), password) {
			t.Errorf("%s, %+v: got %v, want an error about %s", c.dsn, c.cfg, err, c.want)
		}
	}
}

// wantProblem checks that Ready, Status and one warning have the words, and returns the remedy.
func (r *rig) wantProblem(words ...string) string {
	r.t.Helper()
	var err error
	for range 3 {
		if err = r.askReady(); err == nil {
			r.t.Fatal("the stream follows")
		}
	}
	status := r.source.Status()
	warnings := slices.DeleteFunc(r.log.warnings(), func(w string) bool { return !strings.Contains(w, words[0]) })
	if len(warnings) != 1 {
		r.t.Fatalf("want one warning about %s, got %q", words[0], r.log.warnings())
	}
	for _, text := range []string{err.Error(), status.Problem + status.Remedy, warnings[0]} {
		if slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(text, w) }) || strings.Contains(text, password) {
			r.t.Errorf("want %q and no password in: %s", words, text)
		}
	}
	if status.Following || r.now().period != nil || r.source.CatchUp(r.t.Context(), time.Now()) {
		r.t.Error("the stream seems to follow")
	}
	return status.Remedy
}

func withUser(t *testing.T, dsn, user string) string {
	u, err := url.Parse(dsn)
	if err != nil {
		t.Fatal(err)
	}
	u.User = url.UserPassword(user, password)
	return u.String()
}

func TestRemediesTakeANewServerToFollowing(t *testing.T) {
	t.Parallel()
	server := testserver.OwnPostgres(t)
	r := &rig{client: dial(t, server.DSN)}
	r.run("CREATE TABLE t (n int PRIMARY KEY)")
	r.start(strings.Replace(withUser(t, server.DSN, "My Reader"), "disable", "prefer", 1), Config{})
	r.run(r.wantProblem("CREATE ROLE", "does not exist") + `ALTER ROLE "My Reader" NOREPLICATION`)
	remedy := r.wantProblem("wal_level = logical", "CREATE PUBLICATION", "REPLICATION;")

	// ALTER SYSTEM has to be sent by itself, as psql does.
	r.run(strings.SplitN(remedy, "\n", 2)...)
	server.Stop()
	server.Start()
	r.client = dial(t, server.DSN)
	r.ready().wantRow("INSERT INTO t VALUES (1)", "", "1")
	r.stream.Close()

	// The defaults are 10 slots and 10 senders.
	eventually(t, "the slot is gone", func() bool { return r.slots() == 0 })
	r.run(fmt.Sprintf("SELECT pg_create_physical_replication_slot('s' || n) FROM generate_series(1, %d) n", 10-reserve))
	r.start(server.DSN, Config{})
	r.wantProblem("ALTER SYSTEM SET max_replication_slots")
	r.stream.Close()

	r.run("SELECT pg_drop_replication_slot('s1')")
	var senders []*pgconn.PgConn
	for range 10 - reserve {
		sender, err := pgconn.Connect(t.Context(), server.DSN+"&replication=true")
		if err != nil {
			t.Fatal(err)
		}
		defer sender.Close(t.Context())
		senders = append(senders, sender)
	}
	r.start(server.DSN, Config{})
	r.wantProblem("ALTER SYSTEM SET max_wal_senders")
	senders[0].Close(t.Context())
	eventually(t, "the stream follows unasked", func() bool { return r.source.Status().Following })
}

func TestAdvisedPublicationBreaksNoUpdate(t *testing.T) {
	t.Parallel()
	r := newRig(t, testserver.LogicalPostgres(t), Config{}, `
		CREATE TABLE keyed (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED);
		CREATE TABLE child () INHERITS (keyed);
		CREATE TABLE "Full" (id int); ALTER TABLE "Full" REPLICA IDENTITY FULL;
		CREATE TABLE indexed (id int NOT NULL UNIQUE); ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id_key;
		CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE bare (id int UNIQUE);
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
		CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
		CREATE TABLE dropped (id int NOT NULL); CREATE UNIQUE INDEX i ON dropped (id);
		ALTER TABLE dropped REPLICA IDENTITY USING INDEX i; DROP INDEX i;
		CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
		CREATE TABLE full_generated (id int, twice int GENERATED ALWAYS AS (2 * id) STORED);
		ALTER TABLE full_generated REPLICA IDENTITY FULL;
		CREATE TABLE key_generated (id int, twice int GENERATED ALWAYS AS (2 * id) STORED PRIMARY KEY);
		CREATE TABLE parted_full (id int) PARTITION BY LIST (id); ALTER TABLE parted_full REPLICA IDENTITY FULL;
		CREATE TABLE parted_mixed (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE mixed PARTITION OF parted_mixed DEFAULT; ALTER TABLE mixed REPLICA IDENTITY NOTHING`)
	remedy := r.wantProblem("CREATE PUBLICATION")
	r.run(remedy, "CREATE TABLE later (id int PRIMARY KEY)", remedy,
		"CREATE TABLE part PARTITION OF parted DEFAULT; CREATE TABLE part_full PARTITION OF parted_full DEFAULT")
	r.ready()

	published := get[string](r.client, "SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables")
	if want := "Full indexed keyed later part"; published != want {
		t.Errorf("published %s, want %s", published, want)
	}
	for _, table := range get[[]string](r.client, "SELECT array_agg(quote_ident(tablename)) FROM pg_tables WHERE schemaname = 'public'") {
		r.run("UPDATE "+table+" SET id = 1", "DELETE FROM "+table)
	}
}

func TestPublicationThatHidesChangesIsRefused(t *testing.T) {
	t.Parallel()
	r := &rig{client: dial(t, testserver.LogicalPostgres(t))}
	r.run(publishAll)
	for _, option := range []string{"publish_via_partition_root", "publish = 'insert, update, delete'"} {
		r.run("ALTER PUBLICATION sqlcollapse SET (" + option + ")")
		r.start(r.Config().ConnString(), Config{})
		r.run(r.wantProblem("ALTER PUBLICATION"))
		r.ready().stream.Close()
	}
}

func TestPoolerIsRefused(t *testing.T) {
	t.Parallel()
	dsn := testserver.LogicalPostgres(t)
	r := &rig{client: dial(t, dsn)}
	r.run(publishAll)
	for _, setting := range []string{"", "ignore_startup_parameters = options"} {
		r.start(testserver.PgBouncer(t, dsn, setting), Config{})
		r.wantProblem("pooler")
	}
}

func TestUnknownDatabaseIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	r := &rig{client: client{t: t}}
	r.start(withUser(t, testserver.LogicalPostgres(t), "postgres")+"&dbname=missing", Config{})
	r.wantProblem("does not exist")
}

func TestOldServerIsRefused(t *testing.T) {
	t.Parallel()
	c := dial(t, testserver.LogicalPostgres(t))
	hijacked, err := c.PgConn().Hijack()
	if err != nil {
		t.Fatal(err)
	}
	defer hijacked.Conn.Close()
	hijacked.ParameterStatuses["server_version"] = "14.9"
	old, err := pgconn.Construct(hijacked)
	if err != nil {
		t.Fatal(err)
	}
	_, err = identify(t.Context(), &conn{PgConn: old})
	if p, ok := errors.AsType[*problem](err); !ok || !strings.Contains(p.why, "14.9") {
		t.Errorf("got %v", err)
	}
}
