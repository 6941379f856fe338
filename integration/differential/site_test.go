package differential

import (
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A route is one way from a program to the server.
type route struct {
	name      string
	client    client
	mode      string // pgx's default_query_exec_mode
	pgBouncer bool
}

type client int

const (
	pgxPool client = iota
	sqlOnPgx
	sqlOnPq
)

var routes = []route{
	{name: "pgxpool-cache_statement", client: pgxPool, mode: "cache_statement"},
	{name: "pgxpool-cache_describe", client: pgxPool, mode: "cache_describe"},
	{name: "pgxpool-describe_exec", client: pgxPool, mode: "describe_exec"},
	{name: "pgxpool-exec", client: pgxPool, mode: "exec"},
	{name: "pgxpool-simple_protocol", client: pgxPool, mode: "simple_protocol"},
	{name: "pgxpool-PgBouncer", client: pgxPool, mode: "exec", pgBouncer: true},
	{name: "sql-pgx", client: sqlOnPgx, mode: "cache_statement"},
	{name: "sql-pgx-PgBouncer", client: sqlOnPgx, mode: "exec", pgBouncer: true},
	{name: "sql-pq", client: sqlOnPq},
	{name: "sql-pq-PgBouncer", client: sqlOnPq, pgBouncer: true},
}

// remembersColumns reports whether a connection keeps a statement's description. Whether a statement then fails
// after its columns have changed depends on which connection it gets, on the bare pool too.
func (r route) remembersColumns() bool { return strings.HasPrefix(r.mode, "cache_") }

// Each tenant has three notes in each of two schemas. A policy shows them to the tenant, and all to one role.
const schema = `
CREATE TABLE notes (tenant text, id int, version int, parent int);
CREATE SCHEMA other;
CREATE TABLE other.notes (LIKE notes);
CREATE TABLE events (what text);
CREATE TABLE flags AS SELECT id, id > 1 AS enabled FROM generate_series(1, 3) id;
ALTER TABLE flags ADD PRIMARY KEY (id);
ALTER TABLE notes ADD FOREIGN KEY (parent) REFERENCES flags DEFERRABLE INITIALLY DEFERRED;

ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
ALTER TABLE other.notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (current_user = 'pg_read_all_data'
	OR tenant = coalesce(nullif(current_setting('app.tenant', true), ''), 'none'));
CREATE POLICY own ON other.notes USING (tenant = coalesce(nullif(current_setting('app.tenant', true), ''), 'none'));

CREATE FUNCTION org_of(id int) RETURNS text LANGUAGE sql AS $$
	SELECT coalesce(nullif(current_setting('app.org', true), ''), set_config('app.org', 'org' || id, true))
$$;

GRANT USAGE ON SCHEMA other TO PUBLIC;
GRANT CREATE ON SCHEMA public TO PUBLIC;
GRANT ALL ON notes, other.notes, events, flags TO PUBLIC`

const resetTables = `
DELETE FROM notes;
DELETE FROM other.notes;
DELETE FROM events;
INSERT INTO notes SELECT tenant, id, 0 FROM unnest('{a,b,none}'::text[]) tenant, generate_series(1, 3) id;
INSERT INTO other.notes SELECT tenant, id, 1000 FROM notes;
DROP VIEW IF EXISTS labels`

const showTables = `SELECT concat_ws(' | ',
	(SELECT string_agg(n::text, ' ' ORDER BY tenant, id) FROM notes n WHERE version <> 0 OR parent > 0),
	(SELECT string_agg(n::text, ' ' ORDER BY tenant, id) FROM other.notes n WHERE version <> 1000 OR parent > 0),
	(SELECT string_agg(what, ' ' ORDER BY what) FROM events))`

// A site is a database, and a route to it.
type site struct {
	route
	t        *testing.T
	pg       *rig.Postgres
	role     string
	dsn      string
	lastGate int
	coverage coverage
}

func newSite(t *testing.T, r route) *site {
	s := &site{route: r, t: t, pg: rig.New(t, schema)}
	s.role, s.dsn = s.pg.Reader("notes")
	s.pg.Exec("GRANT pg_read_all_data TO " + s.role)
	if r.pgBouncer {
		s.dsn = testserver.PgBouncer(t, s.dsn)
	}
	if r.mode != "" {
		s.dsn += "&default_query_exec_mode=" + r.mode
	} else if r.pgBouncer {
		s.dsn += "&binary_parameters=yes"
	}
	return s
}

func ask[T any](s *site, query string, args ...any) (answer T) {
	s.t.Helper()
	rig.Must(s.t, s.pg.Admin.QueryRow(query, args...).Scan(&answer))
	return answer
}

// newGate returns an id for gate() that nobody has passed, and so nobody holds.
func (s *site) newGate() int {
	s.lastGate++
	return s.lastGate
}

func (s *site) atGate(id int) int {
	return ask[int](s, `SELECT count(*) FROM pg_locks WHERE NOT granted AND objid = $1
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, id)
}

// awaitIdle returns once the server has no statement or transaction of the pool.
func (s *site) awaitIdle() {
	s.t.Helper()
	rig.Await(s.t, "transactions on the server", "", func() string {
		return ask[string](s, `SELECT coalesce(string_agg(state || ': ' || query, '; '), '')
			FROM pg_stat_activity WHERE usename = $1 AND (state <> 'idle' OR backend_xid IS NOT NULL)`, s.role)
	})
}
