package transactions

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

type execer interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

// A shop has one price, which each case raises by one.
type shop struct {
	*testing.T
	db  *sql.DB
	ctx context.Context
	id  string // the placeholder
}

func (s *shop) exec(on execer, query string, args ...any) {
	s.Helper()
	_, err := on.ExecContext(s.ctx, strings.ReplaceAll(query, "id = $1", "id = "+s.id), args...)
	rig.Must(s, err)
}

func (s *shop) price(ctx context.Context) (cents int) {
	s.Helper()
	rig.Must(s, s.db.QueryRowContext(ctx, "SELECT /* sqlcollapse max-age=1h tag=price:$1 */ cents FROM prices WHERE id = "+s.id, 7).Scan(&cents))
	return cents
}

func (s *shop) wantFresh() {
	s.Helper()
	if got, want := s.price(s.ctx), s.price(sqlcollapse.Bypass(s.ctx)); got != want {
		s.Errorf("stale: got %d, want %d", got, want)
	}
}

func (s *shop) conn() *sql.Conn {
	c, err := s.db.Conn(s.ctx)
	rig.Must(s, err)
	s.Cleanup(func() { c.Close() })
	return c
}

func (s *shop) begin(ctx context.Context) *sql.Tx {
	tx, err := s.db.BeginTx(ctx, nil)
	rig.Must(s, err)
	s.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func TestEveryTaggedWriteEvicts(t *testing.T) {
	const (
		raise  = "UPDATE prices SET cents = cents + 1 WHERE id = $1"
		tagged = "/* sqlcollapse tag=price:$1 */ " + raise
		all    = "pgx postgres mysql sqlite"
		pg     = "pgx postgres"
	)
	spelt := func(query string) func(*shop) { return func(s *shop) { s.exec(s.db, query, 7) } }
	postgres := testserver.OwnPostgres(t, "max_prepared_transactions=2").DSN
	cases := []struct {
		name, drivers string
		write         func(*shop)
	}{
		{"plain", all, spelt(tagged)},
		{"CRLF", all, spelt("-- name: Raise :exec\r\n-- SQLCollapse TAG=price:$1\r\n" + raise + "\r\n")},
		{"trailing", all, spelt(raise + "; -- sqlcollapse tag=price:$1")},
		{"no spaces", all, spelt("/*sqlcollapse\ttag=price:$1*/" + raise)},
		{"hash", "mysql", spelt("# sqlcollapse tag=price:$1\n" + raise)},
		{"colon", all, spelt("/* sqlcollapse: tag=price:$1 */" + raise)},
		{"with", pg, spelt("WITH u AS (" + raise + " RETURNING 1) SELECT * FROM u /* sqlcollapse tag=price:$1 */")},
		{"starred block", "pgx", spelt("/*\n * sqlcollapse tag=price:$1\n */" + raise)},
		{"comma between words", "pgx", spelt("/* sqlcollapse tag=price:$1, tag=list */" + raise)},
		{"comma between tags", "pgx", spelt("/* sqlcollapse tag=price:$1,list */" + raise)},
		{"quoted", "pgx", spelt("/* sqlcollapse tag='price:$1' */" + raise)},
		{"question mark", "mysql", spelt("/* sqlcollapse tag=price:? */" + raise)},
		{"exec mode", "pgx", func(s *shop) { s.exec(s.db, tagged, pgx.QueryExecModeExec, 7) }},
		{"pgx.NamedArgs", "pgx", func(s *shop) {
			s.exec(s.db, strings.Replace(tagged, "id = $1", "id = @id", 1), pgx.NamedArgs{"id": 7})
		}},
		{"sql.Named", "sqlite", func(s *shop) { s.exec(s.db, strings.Replace(tagged, "id = $1", "id = @id", 1), sql.Named("id", 7)) }},
		{"prepared, in a transaction", all, func(s *shop) {
			stmt, err := s.db.Prepare(strings.Replace(tagged, "id = $1", "id = "+s.id, 1))
			rig.Must(s, err)
			defer stmt.Close()
			tx := s.begin(s.ctx)
			_, err = tx.Stmt(stmt).Exec(7)
			s.price(s.ctx)
			rig.Must(s, errors.Join(err, tx.Commit()))
		}},
		{"RETURNING", pg, func(s *shop) { rig.Must(s, s.db.QueryRow(tagged+" RETURNING cents", 7).Scan(new(int))) }},
		{"RETURNING with Close deferred", pg, func(s *shop) {
			rows, err := s.db.Query(tagged+" RETURNING cents", 7)
			rig.Must(s, err)
			defer rows.Close()
			rows.Next()
			s.wantFresh()
		}},
		{"typed BEGIN", all, func(s *shop) {
			c := s.conn()
			s.exec(c, "begin")
			s.exec(c, tagged, 7)
			s.price(s.ctx)
			s.exec(c, "commit ;\r\n")
		}},
		{"tags on BeginTx", pg, func(s *shop) {
			tx := s.begin(sqlcollapse.WithTags(s.ctx, "price:7"))
			_, err := tx.Exec(raise, 7)
			rig.Must(s, errors.Join(err, tx.Commit()))
		}},
		{"write after a typed COMMIT in a sql.Tx", pg, func(s *shop) {
			tx := s.begin(s.ctx)
			s.exec(tx, "COMMIT")
			s.exec(tx, tagged, 7)
			_ = tx.Rollback()
		}},
		{"two-phase", pg, func(s *shop) {
			c := s.conn()
			s.exec(c, "BEGIN")
			s.exec(c, tagged, 7)
			s.exec(c, "PREPARE TRANSACTION 'x'")
			s.price(s.ctx)
			s.exec(c, "COMMIT PREPARED 'x'")
		}},
		{"COMMIT PREPARED as the first write", pg, func(s *shop) {
			other, err := sql.Open("pgx", postgres)
			rig.Must(s, err)
			defer other.Close()
			s.exec(other, "BEGIN; UPDATE prices SET cents = cents + 1; PREPARE TRANSACTION 'x'")
			s.exec(s.db, "COMMIT PREPARED 'x'")
		}},
		{"a transaction that a procedure begins", "mysql", func(s *shop) {
			c := s.conn()
			s.exec(c, "CREATE PROCEDURE begin_work() START TRANSACTION")
			s.exec(c, "CALL begin_work()")
			s.exec(c, tagged, 7)
			s.price(s.ctx)
			s.exec(c, "COMMIT")
		}},
		{"implicit commit by BEGIN", "mysql", func(s *shop) {
			c := s.conn()
			s.exec(c, "BEGIN")
			s.exec(c, tagged, 7)
			s.exec(c, "BEGIN")
			s.wantFresh()
			s.exec(c, "COMMIT")
		}},
		{"autocommit off", "mysql", func(s *shop) {
			c := s.conn()
			s.exec(c, "SET autocommit = 0")
			s.exec(c, tagged, 7)
			s.price(s.ctx)
			s.exec(c, "SET autocommit = 1")
		}},
		{"RawConn", "pgx", func(s *shop) {
			c, ctx := s.conn(), sqlcollapse.WithTags(s.ctx, "price:7")
			rig.Must(s, c.Raw(func(conn any) error {
				raw, err := sqlcollapse.RawConn(ctx, conn)
				rig.Must(s, err)
				_, err = raw.(*stdlib.Conn).Conn().Exec(ctx, raise, 7)
				return err
			}))
			rig.Must(s, c.Close())
		}},
		{"UUID in capitals", pg, func(s *shop) {
			id := uuid.New()
			s.exec(s.db, "CREATE TABLE IF NOT EXISTS users (id uuid, n int)")
			s.exec(s.db, "INSERT INTO users VALUES ($1, 0)", id)
			get := func() (n int) {
				rig.Must(s, s.db.QueryRow("SELECT /* sqlcollapse max-age=1h tag=u:$1 */ n FROM users WHERE id = $1", id).Scan(&n))
				return n
			}
			get()
			s.exec(s.db, "UPDATE /* sqlcollapse tag=u:$1 */ users SET n = 1 WHERE id = $1", strings.ToUpper(id.String()))
			if get() != 1 {
				s.Error("stale")
			}
		}},
	}
	for driver, dsn := range map[string]string{
		"pgx": postgres, "postgres": postgres, "mysql": testserver.MariaDB(t), "sqlite": t.TempDir() + "/shop.db",
	} {
		for _, c := range cases {
			if !strings.Contains(c.drivers, driver) {
				continue
			}
			t.Run(driver+"/"+c.name, func(t *testing.T) {
				var log logLines
				isPG := strings.Contains(pg, driver)
				db, _ := rig.Open(t, driver, dsn, sqlcollapse.Config{ShareInTx: isPG, Logger: slog.New(slog.NewTextHandler(&log, nil))})
				s := &shop{T: t, db: db, ctx: context.Background(), id: map[bool]string{true: "$1", false: "?"}[isPG]}
				s.exec(db, "DROP TABLE IF EXISTS prices")
				s.exec(db, "CREATE TABLE prices AS SELECT 7 AS id, 100 AS cents")
				s.price(s.ctx)
				c.write(s)
				if s.wantFresh(); t.Failed() {
					t.Logf("warnings: %q", log.String())
				}
			})
		}
	}
}
