package main

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// An application has one query file. This one has two, and swaps their texts at run time, so that it needs sqlc's code
// only once.
var changesQueries = parseQueries(service.ChangesQueries)

var namedQuery = regexp.MustCompile(`(?m)^(-- name: .*)\n(?:--.*\n)*([^;]*);`)

// parseQueries returns the statements of a query file, by the lines that name them.
func parseQueries(file string) map[string]string {
	queries := map[string]string{}
	for _, match := range namedQuery.FindAllStringSubmatch(strings.ReplaceAll(file, "\r", ""), -1) {
		queries[match[1]] = match[1] + "\n" + match[2]
	}
	return queries
}

// fromChangesFile is the edit that gives each query the text that it has in changes.sql.
func fromChangesFile(query string) string {
	name, _, _ := strings.Cut(query, "\n")
	return changesQueries[name]
}

const streamStart = time.Minute

// followChanges waits for the stream, so that the load finds the cache cold but working. A service need not wait.
func followChanges(dsn string) (sqlcollapse.Config, error) {
	stream, err := walcollapse.New(dsn, walcollapse.Config{})
	if err != nil {
		return sqlcollapse.Config{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), streamStart)
	defer cancel()
	return service.ChangesConfig(stream), stream.Ready(ctx)
}

// publish does what an operator does once: it runs the SQL that a stream asks for. It returns that SQL.
func publish(ctx context.Context, owner *sql.DB, streamDSN string) (ran string, _ error) {
	stream, err := walcollapse.New(streamDSN, walcollapse.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return "", err
	}
	defer stream.Close()
	problem := stream.Ready(ctx)
	if problem == nil {
		return "", nil
	}
	_, remedy, found := strings.Cut(problem.Error(), "The remedy:\n")
	if !found {
		return "", problem
	}
	if _, err := owner.ExecContext(ctx, remedy); err != nil {
		return "", fmt.Errorf("running the stream's remedy: %w", err)
	}
	return remedy, nil
}

// prepareForStream publishes a database's tables, and returns the SQL that it has run.
func (s *servers) prepareForStream(ctx context.Context, database string) (ran string, _ error) {
	owner, err := sql.Open("pgx", s.directDSN("postgres", database))
	if err != nil {
		return "", err
	}
	defer owner.Close()
	if ran, err = publish(ctx, owner, s.directDSN(streamRole, database)); err != nil {
		return "", err
	}
	identities := strings.Join(service.ReplicaIdentity, "\n")
	_, err = owner.ExecContext(ctx, identities)
	return ran + "\n" + identities, err
}
