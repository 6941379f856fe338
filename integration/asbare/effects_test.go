package asbare

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// Nothing that had an effect is repeated or merged, and nothing is kept that the session no longer gives.

// lib/pq answers driver.ErrBadConn here, though the statement has reached the server.
func TestCommittedStatementOnAConnIsNotSentAgain(t *testing.T) {
	t.Parallel()
	pg := rig.New(t, "CREATE TABLE orders (name text)", `
		CREATE PROCEDURE place(what text) LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO orders VALUES (what);
			COMMIT;
			PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60) FROM orders WHERE name = what HAVING count(*) = 1;
		END $$`)
	eachWay(t, func(r *run) {
		db := r.open("postgres", pg.DSN, noLimit)
		for kind, send := range map[string]func(*sql.Conn, string) error{
			"Exec": func(conn *sql.Conn, call string) error {
				_, err := conn.ExecContext(unmarked, call)
				return err
			},
			"Query": func(conn *sql.Conn, call string) error { return conn.QueryRowContext(allowed, call).Err() },
			"Stmt": func(conn *sql.Conn, call string) error {
				_, err := r.prepare(allowed, conn, call).ExecContext(allowed)
				return err
			},
		} {
			r.fill(db, 2)
			name := fmt.Sprint(r.way, " ", kind)
			r.want(kind+" failed", send(r.conn(unmarked, db), "CALL place('"+name+"')") != nil, true)
			r.want("rows after "+kind, text(pg.Admin.QueryRow("SELECT count(*) FROM orders WHERE name = $1", name)), "1")
		}
	})
}

// wantDistinct has many callers run each query, which gives a new number each time that it is executed.
func (r *run) wantDistinct(db *sql.DB, conns int, queries ...string) {
	r.Helper()
	const callers = 20
	for _, query := range queries {
		ids := r.together(db, conns, callers, func(int) string { return text(db.QueryRowContext(keeping, query)) })
		slices.Sort(ids)
		if len(slices.Compact(slices.Clone(ids))) != callers {
			r.Errorf("%s gave %v", query, ids)
		}
	}
}

func TestEachCallerGetsItsOwnNumberFromMariaDB(t *testing.T) {
	t.Parallel()
	eachWay(t, func(r *run) {
		db := r.open("mysql", testserver.MariaDB(r)+"?sql_mode=ORACLE", 2)
		r.exec(db, "CREATE SEQUENCE s", "CREATE FUNCTION strpos(n INT) RETURN INT AS BEGIN RETURN s.nextval; END")
		r.wantDistinct(db, 2,
			"SELECT s.nextval FROM dual", `SELECT "s"."NEXTVAL"`, "SELECT s . /* id */ NextVal", "SELECT s.`nextval`",
			"SELECT NEXT VALUE FOR s", "SELECT /*M! s.nextval + */ 0", "SELECT strpos(1)")
	})
}

func TestEachCallerGetsItsOwnNumberFromPostgres(t *testing.T) {
	t.Parallel()
	pg := rig.New(t, "CREATE SEQUENCE s", "CREATE TABLE matches (id serial)")
	queries := []string{"SELECT ('s'::regclass).nextval", "SELECT * FROM match(1)", "SELECT public.lower(1)"}
	for _, name := range []string{"match", "against", "regexp", "ifnull", "over", "filter", "index", "lower"} {
		pg.Exec("CREATE FUNCTION " + name + "(int) RETURNS int LANGUAGE sql AS 'INSERT INTO matches DEFAULT VALUES RETURNING id'")
		if name != "lower" {
			queries = append(queries, "SELECT "+name+"(1)")
		}
	}
	eachWay(t, func(r *run) { r.wantDistinct(r.open("pgx", pg.DSN, 2), 2, queries...) })
}

// play runs a script on a pool of one. A line is a statement, an arrow, and what read gives after it.
func (r *run) play(db *sql.DB, read, script string) {
	r.Helper()
	for how, send := range map[string]func(string){
		"Exec": func(s string) { r.exec(db, s) },
		"Query": func(s string) {
			rows, err := db.QueryContext(allowed, s)
			r.must(err)
			for rows.Next() { // SQLite does its work here
			}
			r.must(rows.Err())
		},
		"Conn": func(s string) {
			conn := r.conn(unmarked, db)
			defer conn.Close()
			r.exec(conn, s)
		},
	} {
		for line := range strings.Lines(strings.TrimSpace(script)) {
			statement, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
			if send(statement); want != "" {
				r.want(fmt.Sprintf("after %s of %s", how, statement), text(db.QueryRowContext(keeping, read)), want)
			}
		}
	}
}

func TestKeptResultFollowsTheSessionOfSQLite(t *testing.T) {
	t.Parallel()
	eachWay(t, func(r *run) {
		for _, dsn := range []string{":memory:", filepath.Join(r.TempDir(), "db") + "?_pragma=synchronous(off)"} {
			db := r.open("sqlite", dsn, 1)
			r.exec(db, "CREATE TABLE stock AS SELECT 10 AS n, 'a' AS name")
			r.play(db, "SELECT sum(n) + (name LIKE 'A') - 1 FROM stock", `
				BEGIN IMMEDIATE
				UPDATE stock SET n = 0 -> 0
				ROLLBACK -> 10
				SAVEPOINT a
				UPDATE stock SET n = 1 -> 1
				ROLLBACK TO a -> 10
				RELEASE a -> 10
				/* lock */ begin exclusive; UPDATE stock SET n = 2 -> 2
				ROLLBACK TRANSACTION -> 10
				PRAGMA case_sensitive_like = ON -> 9
				PRAGMA case_sensitive_like(0) -> 10
				CREATE TEMP TABLE stock AS SELECT 3 AS n, 'a' AS name -> 3
				DROP TABLE temp.stock`)
		}
	})
}

func TestKeptResultFollowsTheSessionOfMariaDB(t *testing.T) {
	t.Parallel()
	eachWay(t, func(r *run) {
		a, b := r.mysqlConfig(), r.mysqlConfig()
		db := r.open("mysql", a.FormatDSN(), 1)
		r.exec(db, "CREATE TABLE stock AS SELECT 10 AS n", "CREATE TABLE "+b.DBName+".stock AS SELECT 20 AS n")
		r.play(db, "SELECT n + HOUR(FROM_UNIXTIME(0)) FROM stock", strings.NewReplacer("$a", a.DBName, "$b", b.DBName).Replace(`
			SET time_zone = '+00:00' -> 10
			USE $b -> 20
			use $a -> 10
			SET @@session.time_zone = '+01:00' -> 11
			SET wait_timeout = 100, time_zone = '+02:00' -> 12
			/*!40103 SET TIME_ZONE='+03:00' */ -> 13
			SET time_zone = '+00:00' -> 10
			START TRANSACTION
			UPDATE stock SET n = 0 -> 0
			ROLLBACK AND CHAIN -> 10
			UPDATE stock SET n = 1 -> 1
			ROLLBACK -> 10
			SET autocommit = OFF
			UPDATE stock SET n = 2 -> 2
			ROLLBACK -> 10
			SET autocommit = ON -> 10
			XA START '$a'
			UPDATE stock SET n = 3 -> 3
			XA END '$a'
			XA ROLLBACK '$a' -> 10
			CREATE TEMPORARY TABLE stock AS SELECT 4 AS n -> 4
			DROP TEMPORARY TABLE stock -> 10`))
	})
}

func TestKeptResultFollowsTheSessionOfPostgres(t *testing.T) {
	t.Parallel()
	pg := rig.New(t, "CREATE TABLE stock AS SELECT 10 AS n", "CREATE SCHEMA b", "CREATE TABLE b.stock AS SELECT 20 AS n")
	eachWay(t, func(r *run) {
		r.play(r.open("postgres", pg.DSN, 1), "SELECT n FROM stock", `
			RESET ALL -> 10
			SET search_path = b -> 20
			SET search_path TO DEFAULT -> 10
			SET SCHEMA 'b' -> 20
			RESET search_path -> 10
			SELECT pg_catalog.set_config('search_path', 'b', false) -> 20
			DISCARD ALL -> 10
			BEGIN; SET LOCAL search_path = b -> 20
			COMMIT -> 10
			SELECT 1 AS n INTO TEMP stock -> 1
			DISCARD TEMP -> 10`)
	})
}

func TestStatementPreparedAnewHasTheNewColumns(t *testing.T) {
	t.Parallel()
	pg := rig.New(t)
	eachWay(t, func(r *run) {
		table := `"` + string(r.way) + `"`
		r.exec(pg.Admin, "CREATE TABLE "+table+" AS SELECT 1 AS a")
		db, query := r.open("postgres", pg.DSN, noLimit), "SELECT * FROM "+table

		// Each connection is held by open rows, so that the statement reaches three of them.
		wantColumns := func(ctx context.Context, stmt *sql.Stmt, conns, want int) {
			r.Helper()
			for range conns {
				rows, err := stmt.QueryContext(ctx)
				r.must(err)
				defer rows.Close()
				columns, err := rows.Columns()
				r.must(err)
				r.want("columns", len(columns), want)
			}
		}
		wantColumns(unmarked, r.prepare(unmarked, db, query), 3, 1)
		r.exec(pg.Admin, "ALTER TABLE "+table+" ADD COLUMN b int")

		for _, ctx := range []context.Context{unmarked, allowed} {
			conn := r.conn(ctx, db)
			wantColumns(ctx, r.prepare(ctx, conn, query), 1, 2)
			r.must(conn.Close())

			tx, err := db.BeginTx(ctx, nil)
			r.must(err)
			wantColumns(ctx, r.prepare(ctx, tx, query), 1, 2)
			r.must(tx.Rollback())

			again := r.prepare(ctx, db, query)
			wantColumns(ctx, again, 3, 2)
			r.must(again.Close())
		}
	})
}
