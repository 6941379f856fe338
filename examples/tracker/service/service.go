// Package service is an issue tracker for many tenants, written as an application would be. All that it does for
// sqlcollapse is in three places:
//
//   - query.sql has the marks, and the tags that an argument names;
//   - tags.go has the tags that only the request knows;
//   - config.go has the Config.
//
// With PostgreSQL's change stream, changes.sql and changes.go take the place of all three.
//
// It runs on database/sql (sql.go) or on pgx (pgx.go). An application would have only one of those files.
package service

import (
	"context"
	_ "embed"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

// pgxdb takes its models from sqldb, so that one set of handlers serves both.
//go:generate go run github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1 generate
//go:generate rm pgxdb/models.go

// Schema creates the tables. The service must not connect as their owner, whom row-level security leaves alone.
//
//go:embed schema.sql
var Schema string

// Queries are the methods that sqlc makes of query.sql.
type Queries = sqldb.Querier

// A Store is the database.
type Store interface {
	// Queries run outside a transaction, where there is no tenant.
	Queries() Queries

	// WithTenant runs f in a transaction that sees only the tenant's rows, and commits unless f fails.
	WithTenant(ctx context.Context, tenant int64, f func(Queries) error) error
}
