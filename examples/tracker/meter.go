package main

import (
	"context"
	"database/sql"
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A statement is what pg_stat_statements says of one query.
type statement struct {
	name  string // sqlc's, for a read; else empty
	calls int
	time  time.Duration // planning and execution
}

//go:embed service/sqldb/query.sql.go
var generated string

var (
	namedRead      = regexp.MustCompile("-- name: (\\w+) :\\w+\\s+(SELECT[^`]*)")
	commentOrValue = regexp.MustCompile(`--.*|/\*.*?\*/|'[^']*'|\$?\d+|\btrue\b|\bfalse\b|\s`)
)

// shape leaves out what pg_stat_statements changes in a query: its constants and, since PostgreSQL 18, the comment
// before it, which has sqlc's name.
func shape(query string) string { return commentOrValue.ReplaceAllString(query, "") }

// nameOfRead returns sqlc's name for a query, or "" if that is not one of the service's reads.
func nameOfRead(query string) string {
	for _, match := range namedRead.FindAllStringSubmatch(generated, -1) {
		if shape(match[2]) == shape(query) && !strings.Contains(query, "set_config") {
			return match[1]
		}
	}
	return ""
}

// statementsOf returns the most expensive first.
func statementsOf(ctx context.Context, admin *sql.DB, database string) (all []statement, _ error) {
	rows, err := admin.QueryContext(ctx, `
		SELECT query, calls, (1e6 * (total_plan_time + total_exec_time))::bigint AS nanoseconds
		FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
		WHERE d.datname = $1 ORDER BY nanoseconds DESC`, database)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var s statement
		var query string
		if err := rows.Scan(&query, &s.calls, &s.time); err != nil {
			return nil, err
		}
		s.name = nameOfRead(query)
		all = append(all, s)
	}
	return all, rows.Err()
}

// sum adds up the statements that match.
func (m measurement) sum(match func(statement) bool) (total statement) {
	for _, s := range m.statements {
		if match(s) {
			total.calls, total.time = total.calls+s.calls, total.time+s.time
		}
	}
	return total
}

func (m measurement) total() statement { return m.sum(func(statement) bool { return true }) }
func (m measurement) reads() statement { return m.sum(func(s statement) bool { return s.name != "" }) }

func (m measurement) named(name string) statement {
	return m.sum(func(s statement) bool { return s.name == name })
}

func (m measurement) percentile(p int) time.Duration {
	if len(m.Latencies) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(m.Latencies))[(len(m.Latencies)-1)*p/100]
}
