package main

import (
	"crypto/rand"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

//go:embed feeds.sql
var feedsSchema string

// A feedsSite is one contender's database. The contender and its stream connect as a role of their own, so that
// pg_stat_statements counts them apart from the checks.
type feedsSite struct {
	dsn     string  // the contender's
	checker *sql.DB // a bare handle
	closers []io.Closer
}

func newFeedsSite(pg *postgres, users int) (*feedsSite, error) {
	name := "feeds_" + strings.ToLower(rand.Text()) // of the database and the role, which go with the throwaway server
	for _, statement := range []string{
		"CREATE DATABASE %s",
		"ALTER DATABASE %s SET pg_stat_statements.track = top",
		"CREATE ROLE %s LOGIN REPLICATION IN ROLE pg_read_all_data, pg_write_all_data",
	} {
		if _, err := pg.admin.Exec(fmt.Sprintf(statement, name)); err != nil {
			return nil, err
		}
	}
	dsnOf := func(role string) string {
		return fmt.Sprintf("host=%s port=%d user=%s dbname=%s sslmode=disable", pg.config.Host, pg.config.Port, role, name)
	}
	checker, err := sql.Open("pgx", dsnOf(pg.config.User))
	if err != nil {
		return nil, err
	}
	schema := strings.ReplaceAll(feedsSchema, "$users", strconv.Itoa(users))
	if _, err := checker.Exec("CREATE EXTENSION pg_stat_statements;" + schema); err != nil {
		return nil, errors.Join(err, checker.Close())
	}
	return &feedsSite{dsn: dsnOf(name), checker: checker, closers: []io.Closer{checker}}, nil
}

func (s *feedsSite) close() (err error) {
	for _, c := range slices.Backward(s.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}

func (s *feedsSite) resetCounts() error {
	_, err := s.checker.Exec("SELECT pg_stat_statements_reset()")
	return err
}

// A cost is what some statements took of the server.
type cost struct{ calls, time float64 }

// costsQuestion prices each of the contender's reads at the checker's mean for that statement. The checker sends every
// read, so its times do not depend on which were saved.
const costsQuestion = `
	WITH sent AS (
		SELECT queryid, calls, total_plan_time + total_exec_time AS time, pg_get_userbyid(userid) = current_user AS by_checker,
			starts_with(query, '` + feedsRead + `') AS is_read
		FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
		WHERE datname = current_database() AND query !~ '^(UPDATE|INSERT)')
	SELECT checked.*, executed.*, own.* FROM
		(SELECT sum(calls), sum(time) FROM sent WHERE by_checker AND is_read) checked,
		(SELECT coalesce(sum(e.calls), 0), coalesce(sum(e.calls * c.time / c.calls), 0)
			FROM sent e JOIN sent c USING (queryid) WHERE e.is_read AND NOT e.by_checker AND c.by_checker) executed,
		(SELECT coalesce(sum(calls), 0), coalesce(sum(time), 0) FROM sent WHERE NOT by_checker AND NOT is_read) own`

// counts returns the costs of the checker's reads, of the contender's, and of all else that the contender has sent
// beyond the application's writes.
func (s *feedsSite) counts() (checked, executed, own cost, err error) {
	err = s.checker.QueryRow(costsQuestion).Scan(&checked.calls, &checked.time, &executed.calls, &executed.time, &own.calls, &own.time)
	return checked, executed, own, err
}

// rowsAsText returns all of a read's rows, to be compared.
func rowsAsText(db *sql.DB, c feedsCall) (string, error) {
	rows, err := db.Query(c.query, c.args...)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return "", err
	}
	values, pointers := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		pointers[i] = &values[i]
	}
	var text strings.Builder
	for rows.Next() {
		if err := rows.Scan(pointers...); err != nil {
			return "", err
		}
		fmt.Fprintln(&text, values...)
	}
	return text.String(), rows.Err()
}
