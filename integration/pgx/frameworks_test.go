// Package pgx_test runs what is built on pgx's own interface, sqlc's output and scany, on pgxcollapse.
package pgx_test

import (
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/georgysavva/scany/v2/pgxscan"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/integration/pgx/sqlcdb"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

func open(t *testing.T) (*pgxpool.Pool, *pgxcollapse.Pool) {
	schema, err := os.ReadFile("sqlcdb/schema.sql")
	rig.Must(t, err)
	inner, err := pgxpool.New(t.Context(), rig.New(t, string(schema)).DSN)
	rig.Must(t, err)
	pool, err := pgxcollapse.New(inner, sqlcollapse.Config{ShareInTx: true})
	rig.Must(t, err)
	t.Cleanup(pool.Close)
	return inner, pool
}

func TestSqlc(t *testing.T) {
	_, pool := open(t)
	ctx, queries := t.Context(), sqlcdb.New(pool)
	// The second of each pair of reads must be answered by the result that the first has left.
	check := func(q *sqlcdb.Queries, want sqlcdb.Author, authors int) {
		t.Helper()
		for i := range 2 {
			before := pool.Stats().Cached
			one, err := q.GetAuthor(ctx, want.ID)
			rig.Must(t, err)
			all, err := q.ListAuthors(ctx)
			rig.Must(t, err)
			if cached := pool.Stats().Cached - before; one != want || len(all) != authors || all[0] != want || i == 1 && cached != 2 {
				t.Errorf("got %v and %v, with %d kept results; want %v of %d", one, all, cached, want, authors)
			}
		}
	}
	if _, err := queries.GetAuthor(ctx, 9); err != pgx.ErrNoRows {
		t.Errorf("got %v, want ErrNoRows", err)
	}
	ann := sqlcdb.Author{ID: 1, Name: "ann"}
	for i, added := range []sqlcdb.AddAuthorsParams{{ID: 1, Name: "ann"}, {ID: 2, Name: "bob"}} {
		_, err := queries.AddAuthors(sqlcollapse.WithTags(ctx, "authors"), []sqlcdb.AddAuthorsParams{added})
		rig.Must(t, err)
		check(queries, ann, i+1)
	}

	ann.Name = "amy"
	rig.Must(t, queries.RenameAuthor(ctx, sqlcdb.RenameAuthorParams{ID: 1, Name: ann.Name}))
	check(queries, ann, 2)

	ann.Bio = pgtype.Text{String: "writes", Valid: true}
	queries.SetBios(ctx, []sqlcdb.SetBiosParams{{ID: 1, Bio: ann.Bio}}).QueryRow(func(_ int, name string, err error) {
		if name != ann.Name || err != nil {
			t.Errorf("the batch gave %q, %v", name, err)
		}
	})
	check(queries, ann, 2)

	rig.Must(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		q := queries.WithTx(tx)
		rig.Must(t, q.SetTenant(ctx, "a"))
		check(q, ann, 2)
		ann.Name = "ada"
		return q.RenameAuthor(ctx, sqlcdb.RenameAuthorParams{ID: 1, Name: ann.Name})
	}))
	check(queries, ann, 2)
}

func TestScany(t *testing.T) {
	inner, pool := open(t)
	ctx := sqlcollapse.Allow(t.Context(), sqlcollapse.MaxAge(time.Hour))
	type post struct {
		ID     int64
		Title  *string
		Tags   []string
		Meta   map[string]any
		Author struct{ Name string }
	}
	const query = `SELECT i AS id, nullif(i::text, '2') AS title, ARRAY['a', i::text] AS tags, jsonb_build_object('i', i) AS meta,
		'ann' AS "author.name" FROM generate_series(1, $1) i`
	type seen struct {
		Posts   []*post
		Maps    []map[string]any
		One     post
		Missing bool
	}
	read := func(db pgxscan.Querier) (s seen) {
		rig.Must(t, pgxscan.Select(ctx, db, &s.Posts, query, 3))
		rig.Must(t, pgxscan.Select(ctx, db, &s.Maps, query, 3))
		rig.Must(t, pgxscan.Get(ctx, db, &s.One, query, 1))
		s.Missing = pgxscan.NotFound(pgxscan.Get(ctx, db, new(post), query, 0))
		return s
	}
	if got, want := read(pool), read(inner); !reflect.DeepEqual(got, want) || pool.Stats().Cached != 1 {
		t.Errorf("got %+v, want %+v; %d kept results", got, want, pool.Stats().Cached)
	}
}
