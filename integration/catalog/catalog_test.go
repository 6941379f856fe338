// Package catalog_test compares the classifier's lists of built-in functions with the catalogs of real servers.
// A failure names what to add to internal/sqltext/lists.
package catalog_test

import (
	"database/sql"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

// A catalog is a server, and what the classifier believes about its kind.
type catalog struct {
	*testing.T
	db       *sql.DB
	analyzer *sqltext.Analyzer
	list     string
}

func open(t *testing.T, driver, dsn string, d sqltext.Dialect, list string) catalog {
	db, err := sql.Open(driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	analyzer, err := sqltext.NewAnalyzer(d, nil)
	if err != nil {
		t.Fatal(err)
	}
	return catalog{t, db, analyzer, list}
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// names returns those of a query's values that can be written without quotes.
func (c catalog) names(query string) (names []string) {
	c.Helper()
	rows, err := c.db.Query(query)
	if err != nil {
		c.Fatal(err)
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			c.Fatal(err)
		}
		if name = strings.ToLower(name); plainName.MatchString(name) {
			names = append(names, name)
		}
	}
	if rows.Err() != nil || len(names) == 0 {
		c.Fatalf("%s: %d names, error %v", query, len(names), rows.Err())
	}
	return names
}

// class classifies a statement with name in the place of each §.
func (c catalog) class(statement, name string) sqltext.Class {
	return c.analyzer.Analyze(strings.ReplaceAll(statement, "§", name)).Class
}

// wantKnown reports the functions that are taken for a user's own, unless the list says that they should be.
func (c catalog) wantKnown(names []string) {
	c.Helper()
	list, err := os.ReadFile("../../internal/sqltext/lists/" + c.list)
	if err != nil {
		c.Fatal(err)
	}
	_, section, _ := strings.Cut(string(list), "[vouchable]")
	section, _, _ = strings.Cut(section, "\n[")
	vouchable := strings.Fields(regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(section, ""))
	for _, name := range names {
		if c.class("SELECT §(a)", name) == sqltext.Opaque && !slices.Contains(vouchable, name) {
			c.Errorf("%s lacks %s", c.list, name)
		}
	}
}

// wantDenied reports the names with which the statement could be shared, other than the exceptions.
func (c catalog) wantDenied(statement string, names []string, exceptions string) {
	c.Helper()
	for _, name := range names {
		if c.class(statement, name) != sqltext.Unsafe && !slices.Contains(strings.Fields(exceptions), name) {
			c.Errorf("%q can be shared with %s", statement, name)
		}
	}
}

func TestPostgresCatalog(t *testing.T) {
	c := open(t, "pgx", testserver.Postgres(t), sqltext.Postgres, "pg_proc.txt")
	const callable = `SELECT DISTINCT proname FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace
		AND NOT '{internal,trigger,event_trigger,language_handler}'::regtype[]::oid[] && (proargtypes::oid[] || prorettype)`
	const harmless = `clock_timestamp pg_database_size pg_indexes_size pg_partition_ancestors pg_partition_tree
		pg_relation_size pg_sleep pg_sleep_for pg_sleep_until pg_table_size pg_tablespace_size pg_total_relation_size timeofday`
	functions := c.names(callable)
	c.wantKnown(functions)
	c.wantDenied("SELECT §(a)", c.names(callable+" AND provolatile = 'v'"), harmless)
	c.wantDenied("SELECT (a).§", c.names(callable+" AND provolatile = 'v' AND pronargs >= 1 AND pronargs - pronargdefaults <= 1"), harmless)

	// A user can give a function any of these names. The JSON ones are reserved from PostgreSQL 16 or 17 on.
	for _, word := range c.names("SELECT word FROM pg_get_keywords() WHERE catcode IN ('U', 'T')") {
		if c.class("SELECT §(a)", word) == sqltext.Read && !slices.Contains(functions, word) && !strings.HasPrefix(word, "json") {
			t.Errorf("the keyword %s hides a function", word)
		}
	}
}

func TestMySQLCatalog(t *testing.T) {
	c := open(t, "mysql", testserver.MariaDB(t), sqltext.MySQL, "mysql.txt")
	if strings.HasPrefix(c.names("SELECT if(version() LIKE '%MariaDB%', 'mariadb', 'mysql')")[0], "mysql") {
		t.Skip("only MariaDB has a catalog of its functions")
	}
	c.wantKnown(c.names("SELECT `function` FROM information_schema.sql_functions"))

	for _, word := range c.names("SELECT word FROM information_schema.keywords") {
		const noSuchFunction, noSuchFunctionHere = 1305, 1630
		if c.class("SELECT §(1)", word) != sqltext.Read || word == "json_table" { // built in, but only after FROM
			continue
		}
		stmt, err := c.db.Prepare("SELECT " + word + "(1)")
		var failure *mysql.MySQLError
		if err == nil {
			stmt.Close()
		} else if errors.As(err, &failure) && (failure.Number == noSuchFunction || failure.Number == noSuchFunctionHere) {
			t.Errorf("the keyword %s hides a function", word)
		}
	}
}

func TestSQLiteCatalog(t *testing.T) {
	c := open(t, "sqlite", ":memory:", sqltext.SQLite, "sqlite.txt")
	c.wantKnown(c.names("SELECT DISTINCT name FROM pragma_function_list"))
	c.wantDenied("SELECT * FROM pragma_§", c.names("SELECT name FROM pragma_pragma_list"), "")

	// 2048 is SQLITE_DETERMINISTIC.
	c.wantDenied("SELECT §(a)", c.names("SELECT name FROM pragma_function_list WHERE type = 's' AND flags & 2048 = 0"),
		`bm25 current_date current_time current_timestamp fts5_get_locale fts5_insttoken fts5_locale highlight match
		rtreecheck rtreedepth rtreenode snippet sqlite_compileoption_get sqlite_compileoption_used sqlite_source_id sqlite_version`)
}
