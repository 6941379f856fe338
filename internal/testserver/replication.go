package testserver

import (
	"crypto/rand"
	"path/filepath"
	"strings"
)

// Logical returns the settings of a server from which many tests can stream changes at once, followed by more.
func Logical(more ...string) []string {
	return append([]string{"wal_level=logical", "max_replication_slots=100", "max_wal_senders=100"}, more...)
}

// LogicalPostgres returns the URL of an empty database on a server with the [Logical] settings, which the test binary
// shares. It needs PostgreSQL installed, whether or not SQLCOLLAPSE_POSTGRES_DSN is set.
//
// A stream cannot start while a transaction that has written is open in any of the server's databases. A test that
// keeps one open for long needs [OwnPostgres].
func LogicalPostgres(t TB) string {
	t.Helper()
	dsn := postgresDSN(sharedLogical.addr(t, postgresRecipe(t, missingOwnPostgres, Logical()...)))
	name := "sqlcollapse_" + strings.ToLower(rand.Text())
	if err := execute("pgx", dsn, "CREATE DATABASE "+name); err != nil {
		t.Fatalf("testserver: creating a database: %v", err)
	}
	// The database goes with the server. Dropping it would fail until the server has noticed that a stream was closed.
	u := parsePostgresURL(t, dsn)
	u.Path = "/" + name
	return u.String()
}

// Standby starts a physical replica of s that lasts until the test ends. Its name for synchronous_standby_names is
// "standby". Its settings must allow as many connections and senders as those of s.
func (s *Server) Standby(settings ...string) *Server {
	s.t.Helper()
	backup := findPostgres(s.t, "pg_basebackup", missingOwnPostgres)
	r := postgresRecipe(s.t, missingOwnPostgres, append([]string{"cluster_name=standby"}, settings...)...)
	r.setup = func(dir, _ string) error {
		return run(dir, backup, "--pgdata", filepath.Join(dir, "data"), "--dbname", s.DSN,
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	}
	r.ready = "database system is ready to accept"
	d := launchFor(s.t, r)
	return &Server{DSN: postgresDSN(d.addr()), Addr: d.addr(), t: s.t, daemon: d}
}

// Promote makes a standby a primary, and returns once it takes writes.
func (s *Server) Promote() {
	s.t.Helper()
	if err := execute("pgx", s.DSN, "SELECT pg_promote()"); err != nil {
		s.t.Fatalf("testserver: promoting: %v", err)
	}
}
