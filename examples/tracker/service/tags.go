package service

import (
	"context"
	"fmt"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

// Tagged adds the tags that only the request knows. A write evicts the cached reads that have one of its tags. Where an
// argument names the row, query.sql has the tag. These are for queries that have no such argument.
func Tagged(store Store) Store { return taggedStore{store} }

type taggedStore struct{ Store }

func (s taggedStore) WithTenant(ctx context.Context, tenant int64, f func(Queries) error) error {
	return s.Store.WithTenant(ctx, tenant, func(q Queries) error { return f(taggedQueries{q, tenant}) })
}

type taggedQueries struct {
	Queries
	tenant int64
}

// tagIssueLists is for reading any list of the tenant's issues, and for changing any of those issues. Tags are common to
// all tenants, so each names its own.
func tagIssueLists(ctx context.Context, tenant int64) context.Context {
	return sqlcollapse.WithTags(ctx, fmt.Sprint("issues:", tenant))
}

func (q taggedQueries) ListBoard(ctx context.Context, project int64) ([]sqldb.Issue, error) {
	return q.Queries.ListBoard(tagIssueLists(ctx, q.tenant), project)
}

func (q taggedQueries) ListAssigned(ctx context.Context, user int64) ([]sqldb.Issue, error) {
	return q.Queries.ListAssigned(tagIssueLists(ctx, q.tenant), user)
}

func (q taggedQueries) SetIssueStatus(ctx context.Context, id int64, status string) (sqldb.Issue, error) {
	return q.Queries.SetIssueStatus(tagIssueLists(ctx, q.tenant), id, status)
}

// tagSettings is for reading or changing the tenant's settings.
func tagSettings(ctx context.Context, tenant int64) context.Context {
	return sqlcollapse.WithTags(ctx, fmt.Sprint("settings:", tenant))
}

func (q taggedQueries) GetSettings(ctx context.Context) (sqldb.Setting, error) {
	return q.Queries.GetSettings(tagSettings(ctx, q.tenant))
}

func (q taggedQueries) SetTheme(ctx context.Context, theme string) (sqldb.Setting, error) {
	return q.Queries.SetTheme(tagSettings(ctx, q.tenant), theme)
}
