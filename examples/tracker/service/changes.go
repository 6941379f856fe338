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
// which project or assignee an issue had before an update, so each update would evict all lists of issues.
const ReplicaIdentity = "ALTER TABLE issues REPLICA IDENTITY FULL;"

// ChangesConfig takes the place of Config, and of all tags. The stream's DSN leads to PostgreSQL itself, not to PgBouncer.
func ChangesConfig(stream *walcollapse.Stream) sqlcollapse.Config {
	return sqlcollapse.Config{ShareInTx: true, Changes: stream}
}
