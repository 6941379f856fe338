package faults

import (
	"context"
	"database/sql"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const (
	taggedPrice = "SELECT /* sqlcollapse max-age=1h tag=price:1 */ price FROM prices WHERE id = 1"
	taggedRaise = "UPDATE /* sqlcollapse tag=price:1 */ prices SET price = 11 WHERE id = 1"
)

func scanInt(t *testing.T, db *sql.DB, query string, args ...any) (n int) {
	t.Helper()
	rig.Must(t, db.QueryRow(query, args...).Scan(&n))
	return n
}

// wantLateCommitSeen follows a taggedRaise that has failed, and still waits for its row.
func wantLateCommitSeen(t *testing.T, db, bare *sql.DB, unlock func()) {
	t.Helper()
	if got := scanInt(t, db, taggedPrice); got != 10 {
		t.Fatalf("before the commit the price is %d", got)
	}
	unlock()
	rig.Await(t, "the committed price", 11, func() int { return scanInt(t, bare, taggedPrice) })
	if got := scanInt(t, db, taggedPrice); got != 11 {
		t.Errorf("after the commit the price is %d", got)
	}
}

// pgBouncerWithConsole is testserver.PgBouncer for a user who may call tellPgBouncer.
func pgBouncerWithConsole(t *testing.T, dsn string) string {
	t.Helper()
	u, err := url.Parse(dsn)
	rig.Must(t, err)
	return testserver.PgBouncer(t, dsn, "admin_users = "+u.User.Username())
}

// tellPgBouncer sends a command about the database in dsn to the console of the PgBouncer that serves it.
func tellPgBouncer(t *testing.T, dsn, command string) {
	t.Helper()
	u, err := url.Parse(dsn)
	rig.Must(t, err)
	database := strings.TrimPrefix(u.Path, "/")
	u.Path = "/pgbouncer"
	console, err := sql.Open("postgres", u.String())
	rig.Must(t, err)
	defer console.Close()
	_, err = console.Exec(command + " " + database)
	rig.Must(t, err)
}

func raiseOnRawConn(db *sql.DB) error {
	ctx := sqlcollapse.WithTags(context.Background(), "price:1")
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(driverConn any) error {
		raw, err := sqlcollapse.RawConn(ctx, driverConn)
		if err == nil {
			_, err = raw.(*stdlib.Conn).Conn().Exec(ctx, taggedRaise)
		}
		return err
	})
}

func TestWriteCommitsAfterPgBouncerKilledIt(t *testing.T) {
	for name, raise := range map[string]func(*sql.DB) error{
		"Exec": func(db *sql.DB) error {
			_, err := db.Exec(taggedRaise)
			return err
		},
		"RawConn": raiseOnRawConn,
	} {
		t.Run(name, func(t *testing.T) {
			pg := rig.New(t, prices)
			dsn := pgBouncerWithConsole(t, pg.DSN)
			db, _ := rig.Open(t, "pgx", dsn+"&default_query_exec_mode=simple_protocol", rig.MaxOpen(2))
			unlock := pg.Lock("LOCK prices IN SHARE MODE")
			write := rig.Go(t, 1, func(int) error { return raise(db) })
			pg.AwaitBlocked(1)
			tellPgBouncer(t, dsn, "KILL")
			if err := write.Wait()[0]; err == nil {
				t.Fatal("the write succeeded")
			}
			tellPgBouncer(t, dsn, "RESUME")
			wantLateCommitSeen(t, db, pg.Admin, unlock)
		})
	}
}

func TestWriteOnASoundRawConnLetsResultsBeCached(t *testing.T) {
	db, c := rig.Open(t, "pgx", rig.New(t, prices).DSN, rig.MaxOpen(2))
	rig.Must(t, raiseOnRawConn(db))
	scanInt(t, db, taggedPrice)
	if got := scanInt(t, db, taggedPrice); got != 11 || c.Stats().Cached != 1 {
		t.Errorf("got %d and %d hits, want 11 and one", got, c.Stats().Cached)
	}
}

func TestCancelledWriteCommitsOnMariaDB(t *testing.T) {
	dsn := testserver.MariaDB(t)
	bare, err := sql.Open("mysql", dsn)
	rig.Must(t, err)
	defer bare.Close()
	_, err = bare.Exec("CREATE TABLE prices (id int PRIMARY KEY, price int) SELECT 1 id, 10 price")
	rig.Must(t, err)
	holder, err := bare.Begin()
	rig.Must(t, err)
	unlock := func() { _ = holder.Rollback() } // it fails only if the lock is gone already
	defer unlock()
	_, err = holder.Exec("SELECT 1 FROM prices FOR UPDATE")
	rig.Must(t, err)

	db, _ := rig.Open(t, "mysql", dsn, rig.MaxOpen(2))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	write := rig.Go(t, 1, func(int) error {
		_, err := db.ExecContext(ctx, taggedRaise)
		return err
	})
	rig.Await(t, "waiting writes", 1, func() int {
		return scanInt(t, bare, "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND info LIKE 'UPDATE%'")
	})
	cancel()
	if err := write.Wait()[0]; err == nil {
		t.Fatal("the write succeeded")
	}
	time.Sleep(time.Duration(rig.Heavy(12, 0)) * time.Second) // the engine's tests cover longer waits, on a fake clock
	wantLateCommitSeen(t, db, bare, unlock)
}

func TestTagsOfRealListsAndUUIDs(t *testing.T) {
	id := uuid.New()
	for _, driver := range rig.Drivers {
		t.Run(driver, func(t *testing.T) {
			pg := rig.New(t, "CREATE TABLE stock AS SELECT '"+id.String()+"'::uuid id, 0 n")
			db, c := rig.Open(t, driver, pg.DSN, rig.MaxOpen(2))
			const read = "SELECT /* sqlcollapse max-age=1h tag=stock:$1 */ n FROM stock WHERE id = $1"
			digits := strings.ReplaceAll(id.String(), "-", "")
			for i, list := range []any{pq.Array([]uuid.UUID{uuid.New(), id}), pq.Array([]string{digits}), "{" + digits + "}"} {
				scanInt(t, db, read, id)
				hits := c.Stats().Cached
				scanInt(t, db, read, id)
				_, err := db.Exec("UPDATE /* sqlcollapse tag=stock:$1 */ stock SET n = n + 1 WHERE id = ANY($1)", list)
				rig.Must(t, err)
				if got := scanInt(t, db, read, id); got != i+1 || c.Stats().Cached != hits+1 {
					t.Errorf("%T: got %d and %d hits, want %d and one", list, got, c.Stats().Cached-hits, i+1)
				}
			}
		})
	}
}

// pgx sends each of these three by its method.
type (
	printedState int
	namedState   int
	publicID     string
)

func (printedState) String() string { return "open" }

func (namedState) TextValue() (pgtype.Text, error) {
	return pgtype.Text{String: "open", Valid: true}, nil
}

func (publicID) Int64Value() (pgtype.Int8, error) { return pgtype.Int8{Int64: 7, Valid: true}, nil }

func TestTagsOfValuesThatPgxSendsByAMethod(t *testing.T) {
	pg := rig.New(t, "CREATE TABLE stock AS SELECT 7::bigint id, 'open'::text state, 0 n")
	db, _ := rig.Open(t, "pgx", pg.DSN, rig.MaxOpen(2))
	for i, c := range []struct {
		column, operand string
		read, written   any
	}{
		{"state", "$1", "open", printedState(1)},
		{"state", "ANY($1)", "open", []printedState{1}},
		{"state", "$1", printedState(1), "open"},
		{"state", "$1", "open", new(namedState)},
		{"id", "$1", 7, publicID("x1")},
	} {
		read := "SELECT /* sqlcollapse max-age=1h tag=stock:$1 */ n FROM stock WHERE " + c.column + " = $1"
		scanInt(t, db, read, c.read)
		_, err := db.Exec("UPDATE /* sqlcollapse tag=stock:$1 */ stock SET n = n + 1 WHERE "+c.column+" = "+c.operand, c.written)
		rig.Must(t, err)
		if got := scanInt(t, db, read, c.read); got != i+1 {
			t.Errorf("a read of %T and a write of %T: got %d, want %d", c.read, c.written, got, i+1)
		}
	}
}
