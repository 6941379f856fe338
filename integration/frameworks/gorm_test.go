package frameworks_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

func openGorm(t *testing.T, db *sql.DB, config gorm.Config) *gorm.DB {
	t.Helper()
	config.Logger = logger.Discard
	orm, err := withGorm(db, &config)
	rig.Must(t, err)
	return orm
}

func gormReader(orm *gorm.DB) reader {
	return func(ctx context.Context, id int64) (Author, error) { return readWithGorm(ctx, orm, id) }
}

func gormStore(prepared bool) func(*testing.T, *sql.DB) store {
	return func(t *testing.T, db *sql.DB) store {
		// Without its default transaction, only the text keeps a write from being shared.
		orm := openGorm(t, db, gorm.Config{PrepareStmt: prepared, SkipDefaultTransaction: true})
		return store{
			read: gormReader(orm),
			create: func(ctx context.Context, name string) (int64, error) {
				author := Author{Name: name}
				err := orm.WithContext(ctx).Create(&author).Error
				return author.ID, err
			},
			notFound: gorm.ErrRecordNotFound,
		}
	}
}

func TestGormLockingRunsAlone(t *testing.T) {
	f := newFixture(t, "pgx", sqlcollapse.Config{})
	locking := openGorm(t, f.db, gorm.Config{}).Clauses(clause.Locking{Strength: "SHARE"}).Session(&gorm.Session{})
	f.readBoth(sqlcollapse.Allow(t.Context()), gormReader(locking), callers)
}

type Shelf struct {
	gorm.Model
	Loans int
	Books []Book
}

type Book struct {
	gorm.Model
	ShelfID uint
	Title   string
}

// Under ModeAll the migrator's own queries are marked too. One passes a pgx.QueryExecMode as an argument.
func TestGormMigratesPreloadsAndTransacts(t *testing.T) {
	for _, prepared := range []bool{false, true} {
		t.Run(fmt.Sprint("PrepareStmt=", prepared), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "pgx", sqlcollapse.Config{Mode: sqlcollapse.ModeAll})
			orm := openGorm(t, f.db, gorm.Config{PrepareStmt: prepared}).WithContext(t.Context())
			rig.Must(t, orm.AutoMigrate(&Shelf{}, &Book{}))
			rig.Must(t, orm.Migrator().DropColumn(&Book{}, "Title"))
			rig.Must(t, orm.AutoMigrate(&Shelf{}, &Book{})) // must see that the column is gone

			shelf := Shelf{Books: []Book{{Title: "kept"}, {Title: "lost"}}}
			rig.Must(t, orm.Create(&shelf).Error)
			rig.Must(t, orm.Delete(&shelf.Books[1]).Error)

			errUndo := errors.New("undo")
			crowd.Run(t, f.db, callers, func(i int) error {
				err := orm.Transaction(func(tx *gorm.DB) error {
					var s Shelf
					if err := tx.Clauses(clause.Locking{Strength: "UPDATE"}).First(&s, shelf.ID).Error; err != nil {
						return err
					}
					if err := tx.Model(&s).Update("Loans", s.Loans+1).Error; err != nil || i%2 == 0 {
						return err
					}
					return errUndo
				})
				if errors.Is(err, errUndo) {
					return nil
				}
				return err
			})

			preload := func(int) error {
				var s Shelf
				err := orm.Preload("Books").First(&s, shelf.ID).Error
				if err != nil || s.Loans != callers/2 || len(s.Books) != 1 || s.Books[0].Title != "kept" {
					return fmt.Errorf("got %+v, %v", s, err)
				}
				return nil
			}
			rig.Must(t, preload(0))
			before := f.connector.Stats()
			crowd.Run(t, f.db, callers, preload)
			if s := f.connector.Stats(); s.Shared-before.Shared < callers-1 || s.Bypassed != before.Bypassed {
				t.Errorf("%d calls shared and %d ran alone", s.Shared-before.Shared, s.Bypassed-before.Bypassed)
			}
		})
	}
}

// The code is what it would be without sqlcollapse, but for the mark and the tag on its context.
func TestGormTransactionSharesAndForgets(t *testing.T) {
	for _, prepared := range []bool{false, true} {
		t.Run(fmt.Sprint("PrepareStmt=", prepared), func(t *testing.T) {
			f := newFixture(t, "pgx", sqlcollapse.Config{ShareInTx: true})
			ctx := sqlcollapse.WithTags(sqlcollapse.Allow(t.Context(), sqlcollapse.MaxAge(time.Hour)), "authors")
			orm := openGorm(t, f.db, gorm.Config{PrepareStmt: prepared}).WithContext(ctx)
			author := Author{Name: "before"}
			rig.Must(t, orm.Create(&author).Error)
			read := func(want string, cached int64) {
				t.Helper()
				var got Author
				rig.Must(t, orm.Transaction(func(tx *gorm.DB) error {
					if err := tx.Exec("SELECT set_config('app.tenant', ?, true)", "acme").Error; err != nil {
						return err
					}
					return tx.First(&got, author.ID).Error
				}))
				if s := f.connector.Stats(); got.Name != want || s.Cached != cached {
					t.Errorf("got %q, want %q and %d kept results; Stats is %+v", got.Name, want, cached, s)
				}
			}
			read("before", 0)
			read("before", 1)
			rig.Must(t, orm.Model(&author).Update("Name", "after").Error)
			read("after", 1)
			read("after", 2)
		})
	}
}
