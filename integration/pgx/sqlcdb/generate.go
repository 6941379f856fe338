// Package sqlcdb is what sqlc makes of query.sql for pgx/v5. Run go generate here to make it again.
package sqlcdb

//go:generate go run github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1 generate
