package walcollapse_test

import (
	"context"
	"log"
	"os"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// This caches every read until its rows change.
func Example() {
	dsn, replicationDSN := os.Getenv("DATABASE_URL"), os.Getenv("REPLICATION_URL")

	stream, err := walcollapse.New(replicationDSN, walcollapse.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Close()

	db, err := sqlcollapse.Open("pgx", dsn, sqlcollapse.Config{
		Mode:    sqlcollapse.ModeAll, // marks every read; leave it out to cache only those that you mark
		Changes: stream,
		Pool:    sqlcollapse.Pool{MaxOpen: 10},
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer db.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := stream.Ready(ctx); err != nil {
		log.Print(err) // the service still works, without the cache
	}

	connector, _ := sqlcollapse.ConnectorOf(db)
	stats := connector.Stats().Stream
	log.Print(stats.Following, stats.Hits)
}
