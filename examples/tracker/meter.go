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
	name  string // sqlc's for a read, or one of the constants below
	calls int
	time  time.Duration // planning and execution
}

// The names of all that is not one of the service's reads.
const (
	notRead    = "writes, BEGIN and so on"
	ownAsking  = "sqlcollapse's questions"
	ownReading = "the stream's statements"
)

var otherNames = []string{notRead, ownAsking, ownReading}

func (s statement) isRead() bool { return !slices.Contains(otherNames, s.name) }

//go:embed service/sqldb/query.sql.go
var generated string

var (
	namedRead      = regexp.MustCompile("-- name: (\\w+) :\\w+\\s+(SELECT[^`]*)")
	commentOrValue = regexp.MustCompile(`--.*|/\*.*?\*/|'[^']*'|\$?\d+|\btrue\b|\bfalse\b|\s`)
	columnList     = regexp.MustCompile(`^SELECT[\w,*]*FROM`)
	otherOfService = regexp.MustCompile(`(?i)^(INSERT|UPDATE|DELETE|BEGIN|COMMIT|ROLLBACK|SELECTset_config)`)
)

// shape leaves out what pg_stat_statements changes in a query: its constants and, since PostgreSQL 18, the comment
// before it, which has sqlc's name. It also leaves out a plain list of columns, which sqlc writes in place of *.
func shape(query string) string {
	return columnList.ReplaceAllString(commentOrValue.ReplaceAllString(query, ""), "")
}

func nameOf(role, query string) string {
	if role == streamRole {
		return ownReading
	}
	for _, match := range namedRead.FindAllStringSubmatch(generated, -1) {
		if shape(match[2]) == shape(query) && !strings.Contains(query, "set_config") {
			return match[1]
		}
	}
	if otherOfService.MatchString(shape(query)) {
		return notRead
	}
	return ownAsking
}

func resetStatements(ctx context.Context, admin *sql.DB, database string) error {
	_, err := admin.ExecContext(ctx, "SELECT pg_stat_statements_reset(0, oid, 0) FROM pg_database WHERE datname = $1", database)
	return err
}

// statementsOf returns the most expensive first.
func statementsOf(ctx context.Context, admin *sql.DB, database string) (all []statement, _ error) {
	rows, err := admin.QueryContext(ctx, `
		SELECT pg_get_userbyid(userid), query, calls, (1e6 * (total_plan_time + total_exec_time))::bigint AS nanoseconds
		FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
		WHERE d.datname = $1 ORDER BY nanoseconds DESC`, database)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var s statement
		var role, query string
		if err := rows.Scan(&role, &query, &s.calls, &s.time); err != nil {
			return nil, err
		}
		s.name = nameOf(role, query)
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
func (m measurement) reads() statement { return m.sum(statement.isRead) }

func (m measurement) named(name string) statement {
	return m.sum(func(s statement) bool { return s.name == name })
}

func (m measurement) percentile(p int) time.Duration {
	if len(m.Latencies) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(m.Latencies))[(len(m.Latencies)-1)*p/100]
}
