// Package pgxdb is what sqlc makes of query.sql for pgx. This file stands in for its models.go.
package pgxdb

import "github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"

// The models are those of sqldb, so that the handlers need not care which package read them.
type (
	Flag    = sqldb.Flag
	Invoice = sqldb.Invoice
	Issue   = sqldb.Issue
	Project = sqldb.Project
	Session = sqldb.Session
	Setting = sqldb.Setting
	User    = sqldb.User
)
