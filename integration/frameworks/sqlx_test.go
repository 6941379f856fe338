package frameworks_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

func sqlxStore(_ *testing.T, db *sql.DB) store {
	dbx := withSqlx(db)
	return store{
		read: func(ctx context.Context, id int64) (Author, error) { return readWithSqlx(ctx, dbx, id) },
		create: func(ctx context.Context, name string) (id int64, err error) {
			query, args, err := dbx.BindNamed("INSERT INTO authors (name) VALUES (:name) RETURNING id", Author{Name: name})
			if err == nil {
				err = dbx.GetContext(ctx, &id, query, args...)
			}
			return id, err
		},
		notFound: sql.ErrNoRows,
	}
}

func TestSqlxInAndNamedStatements(t *testing.T) {
	f := newFixture(t, "pgx", sqlcollapse.Config{})
	dbx, ctx := withSqlx(f.db), sqlcollapse.Allow(t.Context())

	query, args, err := sqlx.In("SELECT * FROM authors WHERE id IN (?) ORDER BY id", []int{1, 2})
	rig.Must(t, err)
	f.overlap(1, func(int) error {
		var got []Author
		if err := dbx.SelectContext(ctx, &got, dbx.Rebind(query), args...); err != nil || !slices.Equal(got, seeded[:]) {
			return fmt.Errorf("got %v, %v", got, err)
		}
		return nil
	})

	stmt, err := dbx.PrepareNamedContext(ctx, "SELECT * FROM authors WHERE id = :id")
	rig.Must(t, err)
	defer stmt.Close()
	f.readBoth(ctx, func(ctx context.Context, id int64) (a Author, err error) {
		err = stmt.GetContext(ctx, &a, Author{ID: id})
		return a, err
	}, 2)
}

func TestSqlxNamedWriteEvictsItsTag(t *testing.T) {
	const read = "SELECT /* sqlcollapse max-age=1h tag=author:$1 */ name FROM authors WHERE id = $1"
	const rename = "UPDATE /* sqlcollapse tag=author::$2 */ authors SET name = :name WHERE id = :id"
	f := newFixture(t, "pgx", sqlcollapse.Config{})
	dbx := withSqlx(f.db)
	wantName := func(id int64, want string) {
		t.Helper()
		var name string
		rig.Must(t, dbx.GetContext(t.Context(), &name, read, id))
		if name != want {
			t.Errorf("author %d is %q, want %q", id, name, want)
		}
	}
	wantName(1, "Ada")
	wantName(2, "Grace")
	_, err := dbx.NamedExecContext(t.Context(), rename, Author{ID: 1, Name: "Edsger"})
	rig.Must(t, err)
	wantName(1, "Edsger")
	wantName(2, "Grace")
	if cached := f.connector.Stats().Cached; cached != 1 {
		t.Errorf("%d cached results, want only the other author's", cached)
	}
}

var registeredName = sync.OnceValue(func() string {
	sqlcollapse.Register("collapsed", stdlib.GetDefaultDriver(), sqlcollapse.Config{})
	return "collapsed"
})

func TestSqlxNeedsTheRealName(t *testing.T) {
	dbx, err := sqlx.Open(registeredName(), rig.New(t, countedAuthors).DSN)
	rig.Must(t, err)
	defer dbx.Close()
	if _, err := readWithSqlx(t.Context(), dbx, 1); sqlState(err) != "42601" {
		t.Errorf("under a name of its own: %v, want a syntax error at the question mark", err)
	}
	_, err = readWithSqlx(t.Context(), withSqlx(dbx.DB), 1)
	rig.Must(t, err)
}
