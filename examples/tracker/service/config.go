package service

import (
	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/rediscollapse"
)

// MaxConns is how many connections an instance opens to the database.
const MaxConns = 10

// Config is the same on database/sql and on pgx. Instances with the same Redis and secret evict each other's cached
// results.
func Config(client *redis.Client, secret []byte) (sqlcollapse.Config, error) {
	fleet, err := rediscollapse.New(client, rediscollapse.Config{Namespace: "tracker", Secret: secret})
	if err != nil {
		return sqlcollapse.Config{}, err
	}
	return sqlcollapse.Config{
		ShareInTx: true, // most reads are in the transaction that sets the tenant
		Fleet:     fleet,
	}, nil
}
