package observe

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
)

const tenants, usersEach, issuesEach = 50, 12, 60

// Large tenants get the most requests and have the most events, so one statement's cost varies fifty-fold.
var schema = fmt.Sprintf(`
CREATE TABLE flags AS SELECT 'flag' || i AS name, true AS enabled FROM generate_series(1, 10) i;
CREATE TABLE settings AS SELECT i AS tenant, 0 AS version FROM generate_series(0, %[1]d - 1) i;
CREATE TABLE users AS SELECT i AS id, i / %[2]d AS tenant, 0 AS version FROM generate_series(0, %[1]d * %[2]d - 1) i;
CREATE TABLE issues AS SELECT i AS id, i / %[3]d AS tenant, i / %[3]d * %[2]d + i %% %[2]d AS assignee, 0 AS version
	FROM generate_series(0, %[1]d * %[3]d - 1) i;
CREATE TABLE events AS SELECT tenant, i %% 7 AS kind FROM settings, generate_series(1, 30000 / (tenant + 1)) i;
CREATE INDEX ON users (id);
CREATE INDEX ON issues (id);
CREATE INDEX ON issues (assignee);
CREATE INDEX ON issues (tenant, version, id);
CREATE INDEX ON events (tenant);
ANALYZE`, tenants, usersEach, issuesEach)

// The function stands in for a policy of row-level security.
const (
	tenantFunc = "CREATE FUNCTION tenant() RETURNS int LANGUAGE sql STABLE RETURN current_setting('app.tenant')::int"
	ownRows    = "tenant = tenant()"
)

// statements are by name.
var statements = map[string]string{
	"ListFlags":   "SELECT name, enabled FROM flags",
	"GetSession":  "SELECT tenant FROM users WHERE id = $1",
	"GetSettings": "SELECT version FROM settings WHERE " + ownRows,
	"GetUser":     "SELECT id, version FROM users WHERE id = $1",
	"GetIssue":    "SELECT id, assignee, version FROM issues WHERE id = $1",
	"Board":       "SELECT assignee, id, version FROM issues WHERE " + ownRows + " ORDER BY version DESC, id DESC LIMIT 8",
	"MyIssues":    "SELECT id, version FROM issues WHERE assignee = $1",
	"Dashboard":   "SELECT kind, count(*) FROM events WHERE " + ownRows + " GROUP BY kind",
}

// A service is a small issue tracker with many tenants.
type service struct {
	db   *sql.DB
	mark string // for each read
}

// A request is made of random numbers, so that the same ones can be served twice.
type request struct{ kind, tenant, user, issue int }

func requests(n int) []request {
	random := rand.New(rand.NewPCG(1, 2))
	tenant, issue := rand.NewZipf(random, 1.1, 1, tenants-1), rand.NewZipf(random, 1.1, 1, issuesEach-1)
	all := make([]request, n)
	for i := range all {
		t := int(tenant.Uint64())
		all[i] = request{random.IntN(100), t, t*usersEach + random.IntN(usersEach), t*issuesEach + int(issue.Uint64())}
	}
	return all
}

type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

func (s *service) serve(ctx context.Context, r request) (err error) {
	read := func(on querier, name string, args ...any) (firstColumn []any) {
		query := "-- name: " + name + " :many\n" + s.mark + " " + statements[name]
		firstColumn, readErr := column(ctx, on, query, args...)
		err = errors.Join(err, readErr)
		return firstColumn
	}
	read(s.db, "GetSession", r.user)
	read(s.db, "ListFlags")

	tx, txErr := withTenant(ctx, s.db, r.tenant)
	if txErr != nil {
		return txErr
	}
	write := func(table, where string, id int) {
		_, writeErr := tx.ExecContext(ctx, "UPDATE "+table+" SET version = version + 1 WHERE "+where+" = $1", id)
		err = errors.Join(err, writeErr)
	}
	switch {
	case r.kind < 45:
		read(tx, "GetIssue", r.issue)
		read(tx, "GetSettings")
	case r.kind < 70:
		for _, assignee := range read(tx, "Board") {
			read(tx, "GetUser", assignee)
		}
	case r.kind < 85:
		read(tx, "MyIssues", r.user)
	case r.kind < 90:
		read(tx, "Dashboard")
	case r.kind < 98:
		write("issues", "id", r.issue)
	case r.kind < 99:
		write("users", "id", r.user)
	default:
		write("settings", "tenant", r.tenant)
	}
	return errors.Join(err, tx.Commit())
}

func withTenant(ctx context.Context, db *sql.DB, tenant int) (*sql.Tx, error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	if _, err = tx.ExecContext(ctx, "SELECT set_config('app.tenant', $1, true)", fmt.Sprint(tenant)); err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return tx, nil
}

// column reads all of a query's rows, and returns their first column.
func column(ctx context.Context, on querier, query string, args ...any) (values []any, err error) {
	rows, err := on.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	row := make([]any, len(names))
	for err == nil && rows.Next() {
		for i := range row {
			row[i] = new(any)
		}
		err = rows.Scan(row...)
		values = append(values, *row[0].(*any))
	}
	return values, errors.Join(err, rows.Err())
}
