package testserver

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
)

const (
	missingPostgres    = "PostgreSQL not found: install the postgresql package or set SQLCOLLAPSE_POSTGRES_DSN"
	missingOwnPostgres = "PostgreSQL not found for a private server: install the postgresql package"
)

// Postgres returns the URL of an empty database that is dropped when the test
// ends. It is on a server that the test binary shares, or on the one whose URL
// is in SQLCOLLAPSE_POSTGRES_DSN.
func Postgres(t TB) string {
	t.Helper()
	dsn := os.Getenv("SQLCOLLAPSE_POSTGRES_DSN")
	if dsn == "" {
		dsn = postgresDSN(sharedPostgres.addr(t, postgresRecipe(t, missingPostgres)))
	}
	u := parsePostgresURL(t, dsn)
	u.Path = "/" + freshDatabase(t, "pgx", dsn, "WITH (FORCE)")
	return u.String()
}

// A Server is a PostgreSQL server that one test may stop and start. Call its
// methods from the test's goroutine.
type Server struct {
	DSN  string // URL of an empty database
	Addr string // host:port

	t      TB
	daemon *daemon
}

// OwnPostgres starts a private server that lasts until the test ends. It needs
// PostgreSQL installed, whether or not SQLCOLLAPSE_POSTGRES_DSN is set. Each
// setting is like "shared_preload_libraries=pg_stat_statements".
func OwnPostgres(t TB, settings ...string) *Server {
	t.Helper()
	d := launchFor(t, postgresRecipe(t, missingOwnPostgres, settings...))
	return &Server{DSN: postgresDSN(d.addr()), Addr: d.addr(), t: t, daemon: d}
}

// Stop shuts the server down in immediate mode: connections break as in a
// crash, and committed data survives.
func (s *Server) Stop() { s.daemon.stop() }

// Start brings a stopped server back on the same port and data, and returns
// once it takes connections.
func (s *Server) Start() {
	s.t.Helper()
	if err := s.daemon.start(); err != nil {
		s.t.Fatalf("testserver: %v", err)
	}
}

func postgresRecipe(t TB, missing string, settings ...string) recipe {
	t.Helper()
	initdb := findPostgres(t, "initdb", missing)
	postgres := findPostgres(t, "postgres", missing)
	return recipe{
		setup: func(dir, _ string) error {
			return run(dir, initdb, "--pgdata", filepath.Join(dir, "data"), "--username=postgres",
				"--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
		},
		command: func(dir, port string) []string {
			args := []string{
				postgres, "-D", filepath.Join(dir, "data"), "-h", loopback, "-p", port,
				"-c", "unix_socket_directories=",
				// synchronous_commit stays on, or Stop would lose commits.
				"-c", "fsync=off",
				"-c", "full_page_writes=off",
				"-c", "max_connections=300",
				"-c", "timezone=UTC",
			}
			for _, setting := range settings {
				args = append(args, "-c", setting)
			}
			return args
		},
		ready: "ready to accept connections",
		quit:  syscall.SIGQUIT,
	}
}

func postgresDSN(addr string) string {
	return "postgres://postgres@" + addr + "/postgres?sslmode=disable"
}

// parsePostgresURL parses dsn and fills in the default port. It rejects
// parameters that would override the host or database that callers put in.
func parsePostgresURL(t TB, dsn string) *url.URL {
	t.Helper()
	u, err := url.Parse(dsn)
	if err != nil || u.Hostname() == "" ||
		u.Query().Has("host") || u.Query().Has("port") || u.Query().Has("dbname") {
		t.Fatalf("testserver: want a DSN like postgres://user:password@host:port/database, with no host, port or dbname parameter")
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "5432"))
	return u
}
