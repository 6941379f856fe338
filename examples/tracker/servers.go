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
	redis     string
	pgBouncer bool
	databases int // made so far
}

func startServers(ctx context.Context, t testserver.TB) (*servers, error) {
	s := &servers{t: t, pgBouncer: testserver.Installed("pgbouncer")}
	if !testserver.Installed("redis-server") && testserver.Installed("valkey-server") {
		s.redis = testserver.Valkey(t).Addr
	} else {
		s.redis = testserver.Redis(t).Addr
	}
	postgres := testserver.OwnPostgres(t, "shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track_planning=on")
	if err := fillTemplate(ctx, "postgres://postgres@"+postgres.Addr+"/template1?sslmode=disable"); err != nil {
		return nil, fmt.Errorf("filling the database: %w", err)
	}

	var err error
	if s.admin, err = sql.Open("pgx", postgres.DSN); err != nil {
		return nil, err
	}
	t.Cleanup(func() { s.admin.Close() })
	if _, err := s.admin.ExecContext(ctx, "CREATE EXTENSION pg_stat_statements"); err != nil {
		return nil, err
	}

	dsn := "postgres://tracker@" + postgres.Addr + "/?sslmode=disable"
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
