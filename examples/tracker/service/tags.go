package service

import (
	"context"
	"fmt"

	"github.com/sqlcollapse/sqlcollapse"
)

// A write evicts the cached reads that have one of its tags. Where an argument names the row, query.sql has the tag.
// These two are for queries that have no such argument. Tags are common to all tenants, so each names its own.

// tagIssueLists is for reading any list of the tenant's issues, and for changing any of those issues.
func tagIssueLists(ctx context.Context, tenant int64) context.Context {
	return sqlcollapse.WithTags(ctx, fmt.Sprint("issues:", tenant))
}

// tagSettings is for reading or changing the tenant's settings.
func tagSettings(ctx context.Context, tenant int64) context.Context {
	return sqlcollapse.WithTags(ctx, fmt.Sprint("settings:", tenant))
}
