package main

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/load"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// servers are those of one run. They stop when it ends.
type servers struct {
	t         testserver.TB
	admin     *sql.DB
	dsn       url.URL // the service's, but for the database's name
	postgres  string  // its own address
	redis     string  // empty until a deployment needs it
	pgBouncer bool
	databases int // made so far
}

// streamRole is the change stream's, which needs no right to any table.
const streamRole = "tracker_stream"

func startServers(ctx context.Context, t testserver.TB) (*servers, error) {
	s := &servers{t: t, pgBouncer: testserver.Installed("pgbouncer")}
	postgres := testserver.OwnPostgres(t,
		testserver.Logical("shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track_planning=on")...)
	s.postgres = postgres.Addr
	if err := fillTemplate(ctx, s.directDSN("postgres", "template1")); err != nil {
		return nil, fmt.Errorf("filling the database: %w", err)
	}

	var err error
	if s.admin, err = sql.Open("pgx", postgres.DSN); err != nil {
		return nil, err
	}
	t.Cleanup(func() { s.admin.Close() })
	if _, err := s.admin.ExecContext(ctx, "CREATE EXTENSION pg_stat_statements; CREATE ROLE "+streamRole+" LOGIN"); err != nil {
		return nil, err
	}

	dsn := s.directDSN("tracker", "")
	if s.pgBouncer {
		// Before version 1.21, PgBouncer in transaction mode cannot keep prepared statements.
		dsn = testserver.PgBouncer(t, dsn, "default_pool_size = 25") + "&default_query_exec_mode=exec"
	}
	parsed, err := url.Parse(dsn)
	if err != nil {
		return nil, err
	}
	s.dsn = *parsed
	return s, nil
}

// directDSN does not lead through PgBouncer.
func (s *servers) directDSN(role, database string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", role, s.postgres, database)
}

// redisAddr starts Redis or Valkey when it is first called.
func (s *servers) redisAddr() string {
	switch {
	case s.redis != "":
	case !testserver.Installed("redis-server") && testserver.Installed("valkey-server"):
		s.redis = testserver.Valkey(s.t).Addr
	default:
		s.redis = testserver.Redis(s.t).Addr
	}
	return s.redis
}

// fillTemplate fills the database of which new ones are copies.
func fillTemplate(ctx context.Context, dsn string) error {
	db, err := sql.Open("pgx", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	const role = "CREATE ROLE tracker LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO tracker"
	if _, err := db.ExecContext(ctx, service.Schema+role); err != nil {
		return err
	}
	return load.Fill(ctx, db)
}

// newDatabase returns the service's URL for a database of its own, which starts out like every other.
func (s *servers) newDatabase(ctx context.Context, name string) (dsn string, _ error) {
	_, err := s.admin.ExecContext(ctx, "CREATE DATABASE "+name)
	u := s.dsn
	u.Path = "/" + name
	return u.String(), err
}
