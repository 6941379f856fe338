package walcollapse_test

import (
	"context"
	"database/sql"
	"net/url"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// The SQL of docs/changes.md.
const (
	turnOn       = ` ALTER SYSTEM SET wal_level = logical; `
	createRole   = ` CREATE ROLE cache_stream LOGIN REPLICATION PASSWORD 'choose-your-own'; `
	publish      = ` CREATE PUBLICATION sqlcollapse FOR TABLE products, prices; `
	publishLater = ` ALTER PUBLICATION sqlcollapse ADD TABLE reviews; `
	sendOldRows  = ` ALTER TABLE products REPLICA IDENTITY FULL; `
)

const shopSchema = `
	CREATE TABLE products (id int PRIMARY KEY, category_id int, name text, views int);
	CREATE TABLE prices (id int PRIMARY KEY, cents int);
	CREATE TABLE reviews (id int PRIMARY KEY);
	INSERT INTO products VALUES (1, 10, 'kettle', 0), (2, 20, 'spade', 0)`

func TestManualIsQuoted(t *testing.T) {
	doccheck.Quoted(t, "../docs/changes.md", "example_test.go", "manual_test.go")
}

// A shop is a database that was set up by the manual's steps.
type shop struct {
	t         *testing.T
	other     *sql.DB // another program's
	db        *sql.DB
	connector *sqlcollapse.Connector
}

func (s *shop) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shop) run(statements ...string) {
	s.t.Helper()
	for _, statement := range statements {
		_, err := s.other.ExecContext(s.t.Context(), statement)
		s.must(err)
	}
}

func setUpShop(t *testing.T) *shop {
	server := testserver.OwnPostgres(t)
	s := &shop{t: t}
	var err error
	s.other, err = sql.Open("pgx", server.DSN)
	s.must(err)
	t.Cleanup(func() { s.other.Close() })
	s.other.SetMaxIdleConns(0) // the restart would break an idle one
	s.run(shopSchema, turnOn)
	server.Stop()
	server.Start()
	s.run(createRole, publish)

	replication, err := url.Parse(server.DSN)
	s.must(err)
	replication.User = url.UserPassword("cache_stream", "choose-your-own")
	// With the default MaxLag, a busy machine would cause misses.
	stream, err := walcollapse.New(replication.String(), walcollapse.Config{MaxLag: time.Minute})
	s.must(err)
	t.Cleanup(func() { stream.Close() })
	s.db, err = sqlcollapse.Open("pgx", server.DSN, sqlcollapse.Config{Changes: stream})
	s.must(err)
	t.Cleanup(func() { s.db.Close() })
	s.connector, _ = sqlcollapse.ConnectorOf(s.db)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s.must(stream.Ready(ctx))
	return s
}

// isHit makes a Strict read, and reports whether the stream answered it.
func (s *shop) isHit(query string, arg int) bool {
	s.t.Helper()
	before := s.connector.Stats().Stream.Hits
	s.must(s.db.QueryRowContext(sqlcollapse.Allow(s.t.Context(), sqlcollapse.Strict()), query, arg).Scan(new(any)))
	return s.connector.Stats().Stream.Hits > before
}

func (s *shop) awaitHit(query string, arg int) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !s.isHit(query, arg); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("never cached: %s", query)
		}
	}
}

func (s *shop) wantEviction(query string, arg int, write string, want bool) {
	s.t.Helper()
	s.awaitHit(query, arg)
	s.run(write)
	if evicted := !s.isHit(query, arg); evicted != want {
		s.t.Errorf("%s\nafter %s\nevicted: %v, want %v", query, write, evicted, want)
	}
}

// This follows the steps under "Setup", and then checks "What evicts a result".
func TestManualsSetup(t *testing.T) {
	t.Parallel()
	const (
		byKey      = "SELECT name FROM products WHERE id = $1"
		byCategory = "SELECT max(name) FROM products WHERE category_id = $1"
		byRange    = "SELECT max(name) FROM products WHERE id < $1"
	)
	s := setUpShop(t)
	s.wantEviction(byKey, 1, "UPDATE products SET views = views + 1 WHERE id = 1", true)
	s.wantEviction(byKey, 1, "UPDATE products SET name = 'hoe' WHERE id = 2", false)
	s.wantEviction(byCategory, 10, "INSERT INTO products VALUES (3, 10, 'pot', 0)", true)
	s.wantEviction(byCategory, 10, "INSERT INTO products VALUES (4, 20, 'rake', 0)", false)
	s.wantEviction(byCategory, 10, "UPDATE products SET name = 'fork' WHERE id = 2", true)
	s.wantEviction(byRange, 2, "INSERT INTO products VALUES (5, 20, 'hose', 0)", true)

	// Through the handle, so that the changes take effect at once.
	_, err := s.db.ExecContext(t.Context(), publishLater+sendOldRows)
	s.must(err)
	s.awaitHit("SELECT count(*) FROM reviews WHERE id = $1", 1)
	s.wantEviction(byCategory, 10, "UPDATE products SET name = 'saw' WHERE id = 2", false)
	s.wantEviction(byCategory, 10, "UPDATE products SET views = views + 1 WHERE id = 1", false)
	s.wantEviction(byCategory, 10, "UPDATE products SET category_id = 20 WHERE id = 1", true)
}
