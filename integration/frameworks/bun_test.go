package frameworks_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/driver/pgdriver"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

func bunStore(_ *testing.T, db *sql.DB) store {
	orm := withBun(db)
	return store{
		read: func(ctx context.Context, id int64) (author Author, err error) {
			err = orm.NewSelect().Model(&author).Where("id = ?", id).Scan(ctx)
			return author, err
		},
		create: func(ctx context.Context, name string) (int64, error) {
			author := Author{Name: name}
			_, err := orm.NewInsert().Model(&author).Exec(ctx)
			return author.ID, err
		},
		notFound: sql.ErrNoRows,
	}
}

func TestBunCommentMarks(t *testing.T) {
	f := newFixture(t, "pgdriver", sqlcollapse.Config{})
	orm := withBun(f.db)
	f.readBoth(t.Context(), func(ctx context.Context, id int64) (Author, error) { return readMarkedWithBun(ctx, orm, id) }, 2)
	f.readBoth(bun.WithComment(t.Context(), "sqlcollapse"), bunStore(t, f.db).read, 2)
}

// bun sends no arguments: it writes each value into the text.
func TestBunValuesAreOnlyValues(t *testing.T) {
	f := newFixture(t, "pgdriver", sqlcollapse.Config{})
	orm, allowed := withBun(f.db), sqlcollapse.Allow(t.Context())
	echo := func(ctx context.Context, value string) error {
		var got string
		err := orm.NewSelect().ColumnExpr("?", value).Table("authors").Limit(1).Scan(ctx, &got)
		if err != nil || got != value {
			return fmt.Errorf("sent %q, got %q, %v", value, got, err)
		}
		return nil
	}

	for _, pair := range [][2]string{
		{"a b", "a  b"},
		{"a", "A"},
		{"a", "a/* sqlcollapse */"},
		{`a\`, `a\' -- `},
		{"/* sqlcollapse off */", "'; SELECT random() FOR UPDATE"},
	} {
		f.overlap(2, func(i int) error { return echo(allowed, pair[i%2]) })
	}
	f.overlap(callers, func(int) error { return echo(t.Context(), "' /* sqlcollapse */ '") })
}

func TestBunValuesStayOutOfEventsAndWarnings(t *testing.T) {
	var log bytes.Buffer
	statements := map[string]int{}
	f := newFixture(t, "pgdriver", sqlcollapse.Config{
		Logger:  slog.New(slog.NewTextHandler(&log, nil)),
		OnQuery: func(_ context.Context, e sqlcollapse.Event) { statements[e.Statement]++ },
	})
	orm := withBun(f.db)
	for i := range 10 {
		var authors []Author
		query := orm.NewSelect().Model(&authors).Where("has_table_privilege('authors', 'select') AND name = ? AND id = ?", fmt.Sprint("secret", i), 7770+i)
		rig.Must(t, query.Scan(sqlcollapse.Allow(t.Context())))
	}
	if warnings := strings.Count(log.String(), "\n"); len(statements) != 1 || warnings != 1 {
		t.Errorf("%d statements and %d warnings, want one of each", len(statements), warnings)
	}
	_, warning, _ := strings.Cut(log.String(), "msg=") // the time may have any digits
	if all := fmt.Sprint(statements, warning); strings.Contains(all, "secret") || strings.Contains(all, "777") {
		t.Errorf("a value shows in %s", all)
	}
}

// These assert pgdriver's own types, so the manual tells users to give them a bare handle.
func TestPgdriverHelpersNeedABareHandle(t *testing.T) {
	f := newFixture(t, "pgdriver", sqlcollapse.Config{})
	bare := sql.OpenDB(pgdriver.NewConnector(pgdriver.WithDSN(f.DSN)))
	defer bare.Close()
	for name, helper := range map[string]func(*bun.DB) error{
		"NewListener": func(orm *bun.DB) error {
			listener := pgdriver.NewListener(orm)
			defer listener.Close()
			return listener.Listen(t.Context(), "authors")
		},
		"CopyFrom": func(orm *bun.DB) error {
			conn, err := orm.Conn(t.Context())
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = pgdriver.CopyFrom(t.Context(), conn, strings.NewReader("Edith\n"), "COPY author_rows (name) FROM STDIN")
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Must(t, helper(withBun(bare)))
			defer func() {
				if recover() == nil {
					t.Error("it no longer panics on a wrapped handle: correct the manual")
				}
			}()
			_ = helper(withBun(f.db))
		})
	}
}
