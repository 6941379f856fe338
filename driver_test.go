package sqlcollapse_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/adaptertest"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/leakcheck"
)

// This file tests the ways to wrap a driver. What a wrapped driver promises is tested in internal/adaptertest.

func TestMain(m *testing.M) { leakcheck.Main(m) }

const read = "SELECT name FROM t"

var (
	unmarked = context.Background()
	allowed  = sqlcollapse.Allow(context.Background())

	errDriver = errors.New("the driver's own error")
)

// eachSetup runs test in a synctest bubble for each kind of driver and each kind of pool.
func eachSetup(t *testing.T, test func(*testing.T, fakedb.Flavor, sqlcollapse.Pool)) {
	t.Helper()
	for _, flavor := range fakedb.Flavors() {
		for _, maxOpen := range []int{0, 4} {
			t.Run(fmt.Sprintf("%v/MaxOpen=%d", flavor, maxOpen), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { test(t, flavor, sqlcollapse.Pool{MaxOpen: maxOpen}) })
			})
		}
	}
}

// outerDriver hides OpenConnector, as many wrappers do, which leaves database/sql with Open.
type outerDriver struct{ driver.Driver }

func askDSN(db *sql.DB) (dsn string) {
	if err := db.QueryRowContext(allowed, read).Scan(&dsn); err != nil {
		return err.Error()
	}
	return dsn
}

func TestEveryWayToOpenShares(t *testing.T) {
	for name, open := range adaptertest.WaysToOpen {
		t.Run(name, func(t *testing.T) {
			eachSetup(t, func(t *testing.T, flavor fakedb.Flavor, pool sqlcollapse.Pool) {
				fake := adaptertest.DSNFake(t, flavor)
				db, err := open(fake.Driver(), "shop", sqlcollapse.Config{Pool: pool})
				noError(t, err)
				defer db.Close()
				wantEqual(t, "dials before the first call", fake.Counts().Dials, 0)

				wait := launch(3, func(int) string { return askDSN(db) })
				wantEqual(t, "answers", fmt.Sprint(wait()), "[shop shop shop]")
				c, ok := sqlcollapse.ConnectorOf(db)
				wantEqual(t, "ConnectorOf and Shared", ok && c.Stats().Shared == 2, true)
			})
		})
	}
}

func TestWhichHandlesOnOneDriverShare(t *testing.T) {
	for name, outer := range map[string]bool{"each sql.DB has its Connector": false, "under an outer wrapper each DSN has": true} {
		t.Run(name, func(t *testing.T) {
			eachSetup(t, func(t *testing.T, flavor fakedb.Flavor, pool sqlcollapse.Pool) {
				fake := adaptertest.DSNFake(t, flavor)
				d, queries := sqlcollapse.Wrap(fake.Driver(), sqlcollapse.Config{Pool: pool}), 3
				if outer {
					d, queries = outerDriver{d}, 2
				}
				// The second round begins after every Connector of the first has closed.
				for round := 1; round <= 2; round++ {
					var dbs []*sql.DB
					for _, dsn := range []string{"a", "a", "b"} {
						db, err := sql.Open(adaptertest.Registered(d), dsn)
						noError(t, err)
						dbs = append(dbs, db)
					}
					wait := launch(6, func(i int) string { return askDSN(dbs[i%3]) })
					wantEqual(t, "answers", fmt.Sprint(wait()), "[a a b a a b]")
					wantEqual(t, "queries", fake.Counts().Queries, round*queries)
					for _, db := range dbs {
						_, ok := sqlcollapse.ConnectorOf(db)
						wantEqual(t, "ConnectorOf", ok, !outer)
						noError(t, errOf(db.Exec("DELETE FROM t")))
						noError(t, db.Close())
					}
					noError(t, fake.Check())
				}
			})
		})
	}
}

func TestBadConfigNamesItsField(t *testing.T) {
	type (
		config = sqlcollapse.Config
		pool   = sqlcollapse.Pool
	)
	inner := new(fakedb.DB).Driver()
	for text, cfg := range map[string]config{
		"Pool.MaxOpen is negative":                 {Pool: pool{MaxOpen: -1}},
		"Pool.MaxIdle is negative":                 {Pool: pool{MaxOpen: 1, MaxIdle: -1}},
		"Pool.MaxLifetime is negative":             {Pool: pool{MaxOpen: 1, MaxLifetime: -1}},
		"Pool.MaxIdleTime is negative":             {Pool: pool{MaxOpen: 1, MaxIdleTime: -1}},
		"Pool.MaxIdle is set without Pool.MaxOpen": {Pool: pool{MaxIdle: 1}},
		"Pool.MaxLifetime is set without":          {Pool: pool{MaxLifetime: 1}},
		"Pool.MaxIdleTime is set without":          {Pool: pool{MaxIdleTime: 1}},

		"Timeout":          {Timeout: -1},
		"MaxFlightAge":     {MaxFlightAge: -1},
		"MaxWait ":         {MaxWait: -1},
		"MaxWaiters":       {MaxWaiters: -1},
		"MaxOverflow":      {MaxOverflow: -1},
		"MaxResultBytes":   {MaxResultBytes: -1},
		"MaxBufferedBytes": {MaxBufferedBytes: -1},
		"MaxCacheBytes":    {MaxCacheBytes: -1},
		"Mode":             {Mode: 9},
		"Dialect":          {Dialect: -1},
		"Defaults":         {Defaults: []sqlcollapse.Option{sqlcollapse.StaleIfError(-1)}},
		"ReadOnlyFuncs":    {ReadOnlyFuncs: []string{"total()"}},
		"Fleet":            {Fleet: (*struct{ sqlcollapse.Fleet })(nil)},
	} {
		for _, open := range adaptertest.WaysToOpen {
			wantText(t, errOf(open(inner, "", cfg)), "Config."+text)
		}
		wantText(t, errOf(sqlcollapse.Wrap(inner, cfg).Open("")), "Config."+text)
	}
}

func TestMissingDriver(t *testing.T) {
	var cfg sqlcollapse.Config
	wantText(t, errOf(sqlcollapse.Open("nonesuch", "", cfg)), `unknown driver "nonesuch"`)
	wantText(t, errOf(adaptertest.WaysToOpen["Register"](nil, "", cfg)), "driver is nil")
	wantText(t, errOf(sqlcollapse.NewConnector(nil, cfg)), "connector is nil")
	_, ok := sqlcollapse.ConnectorOf(nil)
	wantEqual(t, "ConnectorOf(nil)", ok, false)
}

// disguised connects to a fake, but names another driver.
type disguised struct {
	driver.Connector
	as driver.Driver
}

func (d disguised) Driver() driver.Driver { return d.as }

type dsnRefuser struct{ driver.Driver }

func (dsnRefuser) OpenConnector(string) (driver.Connector, error) { return nil, errDriver }

func TestBadDSNFailsInOpenAsOnTheBareDriver(t *testing.T) {
	for _, way := range []string{"Register", "Wrap", "Open"} {
		wantEqual(t, way, errOf(adaptertest.WaysToOpen[way](dsnRefuser{}, "bad", sqlcollapse.Config{})), errDriver)
	}
}

func TestDialectComesFromTheDriver(t *testing.T) {
	fake := new(fakedb.DB)
	for as, executions := range map[driver.Driver]int64{stdlib.GetDefaultDriver(): 1, fake.Driver(): 0} {
		c, err := sqlcollapse.NewConnector(disguised{fake.Connector(), as}, sqlcollapse.Config{Logger: slog.New(slog.DiscardHandler)})
		noError(t, err)
		db := sql.OpenDB(c)
		// Only PostgreSQL reads this as a string.
		wantError(t, db.QueryRowContext(allowed, "SELECT $$; DELETE FROM t$$").Scan(), sql.ErrNoRows)
		wantEqual(t, fmt.Sprintf("flights on %T", as), c.Stats().Executions, executions)
		noError(t, db.Close())
	}
}

func TestOpenWarnsOfALimitLeftIn(t *testing.T) {
	for _, c := range []struct{ maxOpen, limit, warnings int }{{4, 4, 1}, {4, 0, 0}, {0, 4, 0}} {
		var log strings.Builder
		db, err := sqlcollapse.Open(adaptertest.Registered(new(fakedb.DB).Driver()), "", sqlcollapse.Config{
			Pool: sqlcollapse.Pool{MaxOpen: c.maxOpen}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
		})
		noError(t, err)
		noError(t, errOf(db.Exec("CREATE TABLE t (n int)")))
		db.SetMaxOpenConns(c.limit)
		for range 3 {
			wantError(t, db.QueryRow(read).Scan(), sql.ErrNoRows)
		}
		wantEqual(t, fmt.Sprintf("warnings with %+v", c), strings.Count(log.String(), "\n"), c.warnings)
		noError(t, db.Close())
	}
}

// The remaining tests go through go-sqlmock, as an application's would. It fails any call that it was not told to
// expect, so one ExpectQuery for many callers shows that they shared.

type shopRepo struct{ db *sql.DB }

func (s shopRepo) price(ctx context.Context, id int) (cents int, err error) {
	err = s.db.QueryRowContext(ctx, "/* sqlcollapse */ SELECT cents FROM prices WHERE id = $1", id).Scan(&cents)
	return cents, err
}

func (s shopRepo) add(ctx context.Context, cents int) (id int, err error) {
	err = s.db.QueryRowContext(ctx, "INSERT INTO prices (cents) VALUES ($1) RETURNING id", cents).Scan(&id)
	return id, err
}

func (s shopRepo) double(ctx context.Context, id int) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var cents int
	if err := tx.QueryRowContext(ctx, "SELECT cents FROM prices WHERE id = $1", id).Scan(&cents); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "UPDATE prices SET cents = $1 WHERE id = $2", 2*cents, id); err != nil {
		return err
	}
	return tx.Commit()
}

func withShop(t *testing.T, test func(*testing.T, shopRepo, sqlmock.Sqlmock)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		db, mock := openMock(t, sqlcollapse.Config{Pool: sqlcollapse.Pool{MaxOpen: 4}})
		test(t, shopRepo{db}, mock)
	})
}

func expectPrice(mock sqlmock.Sqlmock, id int) *sqlmock.ExpectedQuery {
	return mock.ExpectQuery("SELECT cents FROM prices").WithArgs(id).WillDelayFor(time.Second)
}

func oneNumber(n int) *sqlmock.Rows { return sqlmock.NewRows([]string{"n"}).AddRow(n) }

func printed(v any, err error) string { return fmt.Sprint(v, " ", err) }

func TestMockSeesOneQueryPerKey(t *testing.T) {
	withShop(t, func(t *testing.T, shop shopRepo, mock sqlmock.Sqlmock) {
		expectPrice(mock, 0).WillReturnRows(oneNumber(500))
		expectPrice(mock, 1).WillReturnRows(oneNumber(501))
		for i, got := range launch(100, func(i int) string { return printed(shop.price(unmarked, i%2)) })() {
			wantEqual(t, "price", got, printed(500+i%2, nil))
		}
	})
}

func TestMockSeesOneQueryPerTenant(t *testing.T) {
	withShop(t, func(t *testing.T, shop shopRepo, mock sqlmock.Sqlmock) {
		expectPrice(mock, 7).WillReturnRows(oneNumber(0))
		expectPrice(mock, 7).WillReturnRows(oneNumber(1))
		for i, got := range launch(10, func(i int) string {
			return printed(shop.price(sqlcollapse.WithScope(unmarked, fmt.Sprint("tenant", i%2)), 7))
		})() {
			wantEqual(t, "price", got, printed(i%2, nil))
		}
	})
}

func TestMockErrorsReachEveryCaller(t *testing.T) {
	withShop(t, func(t *testing.T, shop shopRepo, mock sqlmock.Sqlmock) {
		crowd := func() []error { return launch(100, func(int) error { return errOf(shop.price(unmarked, 7)) })() }

		expectPrice(mock, 7).WillReturnError(&pgconn.PgError{Code: "42501"})
		for _, err := range crowd() {
			if pgErr := new(pgconn.PgError); !errors.As(err, &pgErr) || pgErr.Code != "42501" {
				t.Fatalf("got %v, want the driver's error", err)
			}
		}
		expectPrice(mock, 7).WillReturnRows(oneNumber(1).RowError(0, errDriver))
		for _, err := range crowd() {
			wantError(t, err, errDriver)
		}
		expectPrice(mock, 7).WillReturnRows(sqlmock.NewRows([]string{"n"})).RowsWillBeClosed()
		for _, err := range crowd() {
			wantError(t, err, sql.ErrNoRows)
		}
	})
}

func TestMockSeesEveryInsert(t *testing.T) {
	withShop(t, func(t *testing.T, shop shopRepo, mock sqlmock.Sqlmock) {
		for id := range 4 {
			mock.ExpectQuery("INSERT INTO prices").WithArgs(99).WillDelayFor(time.Second).WillReturnRows(oneNumber(id))
		}
		for id, got := range launch(4, func(int) string { return printed(shop.add(allowed, 99)) })() {
			wantEqual(t, "id", got, printed(id, nil))
		}
	})
}

func TestMockSeesATransactionUnchanged(t *testing.T) {
	withShop(t, func(t *testing.T, shop shopRepo, mock sqlmock.Sqlmock) {
		mock.ExpectBegin()
		expectPrice(mock, 7).WillReturnRows(oneNumber(50))
		mock.ExpectExec("UPDATE prices").WithArgs(100, 7).WillReturnResult(sqlmock.NewResult(0, 1))
		mock.ExpectCommit()
		noError(t, shop.double(allowed, 7))

		mock.ExpectBegin()
		expectPrice(mock, 7).WillReturnError(errDriver)
		mock.ExpectRollback()
		wantError(t, shop.double(allowed, 7), errDriver)
	})
}

func TestMockSeesOnePrepareAndOneClose(t *testing.T) {
	withShop(t, func(t *testing.T, shop shopRepo, mock sqlmock.Sqlmock) {
		mock.ExpectPrepare("SELECT cents").WillBeClosed().
			ExpectQuery().WithArgs(7).WillDelayFor(time.Second).WillReturnRows(oneNumber(50))
		mock.ExpectClose()

		stmt, err := shop.db.Prepare("SELECT cents FROM prices WHERE id = $1")
		noError(t, err)
		for _, got := range launch(20, func(int) (cents int) {
			_ = stmt.QueryRowContext(allowed, 7).Scan(&cents)
			return cents
		})() {
			wantEqual(t, "price", got, 50)
		}
		noError(t, stmt.Close())
		noError(t, shop.db.Close())
	})
}

// launch makes n calls, each when the one before has blocked or returned.
func launch[T any](n int, call func(i int) T) (wait func() []T) {
	out := make([]T, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { out[i] = call(i) })
		synctest.Wait()
	}
	return func() []T {
		wg.Wait()
		return out
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one that says %q", err, text)
	}
}
