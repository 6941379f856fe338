package frameworks_test

import (
	"context"
	"database/sql"
	"io/fs"
	"strings"
	"testing"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
)

// The recipes of docs/integrations.md for frameworks. The other files run them.

func TestManualQuotesTheRecipes(t *testing.T) {
	doccheck.Quoted(t, "../../docs/integrations.md", "*_test.go", "../drivers/recipes_test.go", "sqlcdb/*.sql")
}

func withSqlx(db *sql.DB) *sqlx.DB {
	return sqlx.NewDb(db, "pgx") // the real driver's name, which tells sqlx to write $1
}

func readWithSqlx(ctx context.Context, dbx *sqlx.DB, id int64) (author Author, err error) {
	err = dbx.GetContext(ctx, &author, dbx.Rebind("SELECT id, name FROM authors WHERE id = ?"), id)
	return author, err
}

func withGorm(db *sql.DB, config *gorm.Config) (*gorm.DB, error) {
	return gorm.Open(postgres.New(postgres.Config{Conn: db}), config)
}

func readWithGorm(ctx context.Context, orm *gorm.DB, id int64) (author Author, err error) {
	err = orm.WithContext(ctx).First(&author, id).Error
	return author, err
}

func withEnt(db *sql.DB) *entsql.Driver {
	return entsql.OpenDB(dialect.Postgres, db) // for ent.NewClient(ent.Driver(…))
}

func withBun(db *sql.DB) *bun.DB {
	return bun.NewDB(db, pgdialect.New())
}

func readMarkedWithBun(ctx context.Context, orm *bun.DB, id int64) (author Author, err error) {
	err = orm.NewSelect().Comment("sqlcollapse").Model(&author).Where("id = ?", id).Scan(ctx)
	return author, err
}

func openPgdriver(dsn string, cfg sqlcollapse.Config) (*sql.DB, error) {
	connector, err := sqlcollapse.NewConnector(pgdriver.NewConnector(pgdriver.WithDSN(dsn)), cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func matchSqlc(query string) bool {
	return strings.HasPrefix(query, "-- name: GetAuthor :")
}

func migrate(ctx context.Context, db *sql.DB, migrations fs.FS, opts ...lock.SessionLockerOption) error {
	locker, err := lock.NewPostgresSessionLocker(opts...)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations, goose.WithSessionLocker(locker))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
