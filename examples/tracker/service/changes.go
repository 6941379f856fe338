package service

import (
	_ "embed"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// ChangesQueries takes the place of query.sql when the service follows the change stream.
//
//go:embed changes.sql
var ChangesQueries string

// ReplicaIdentity is what the page advises once the service has run for a while. By default the stream does not say
// which project or tenant a row had before an update. So each update would evict all lists of issues, or all counts of seats.
var ReplicaIdentity = []string{
	"ALTER TABLE issues REPLICA IDENTITY FULL;",
	"ALTER TABLE users REPLICA IDENTITY FULL;",
}

// ChangesConfig takes the place of Config, and of all tags. The stream's DSN leads to PostgreSQL itself, not to PgBouncer.
func ChangesConfig(stream *walcollapse.Stream) sqlcollapse.Config {
	return sqlcollapse.Config{ShareInTx: true, Changes: stream}
}
