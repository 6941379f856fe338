package sqlcollapse_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"log/slog"
	"sync"
	"time"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/sqlcollapse/sqlcollapse"
)

// A hundred callers ask at once, and the database answers once. go-sqlmock stands in for it here: a program
// would open "pgx", "mysql" or "sqlite".
func Example() {
	mockDB, mock, _ := sqlmock.NewWithDSN("shop")
	defer mockDB.Close()
	mock.ExpectBegin()
	mock.ExpectRollback()
	mock.ExpectQuery("SELECT name").WillReturnRows(sqlmock.NewRows([]string{"name"}).AddRow("kettle"))

	db, err := sqlcollapse.Open("sqlmock", "shop", sqlcollapse.Config{Pool: sqlcollapse.Pool{MaxOpen: 1}})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	connector, _ := sqlcollapse.ConnectorOf(db)

	// Keep the database busy until all have asked.
	busy, err := db.Begin()
	if err != nil {
		log.Fatal(err)
	}
	ctx := sqlcollapse.Allow(context.Background())
	names := make([]string, 100)
	var wg sync.WaitGroup
	for i := range names {
		wg.Go(func() {
			if err := db.QueryRowContext(ctx, "SELECT name FROM products WHERE id = $1", 7).Scan(&names[i]); err != nil {
				log.Fatal(err)
			}
		})
	}
	for connector.Stats().Waiters < len(names) {
		time.Sleep(time.Millisecond)
	}
	_ = busy.Rollback()
	wg.Wait()

	stats := connector.Stats()
	fmt.Println(names[0], names[99])
	fmt.Println("executions:", stats.Executions, "shared:", stats.Shared)
	// Output:
	// kettle kettle
	// executions: 1 shared: 99
}

// With Register, the rest of a program changes only its driver's name. A comment marks the read.
func ExampleRegister() {
	mockDB, mock, _ := sqlmock.NewWithDSN("stock")
	defer mockDB.Close()
	mock.ExpectQuery("SELECT count").WillReturnRows(sqlmock.NewRows([]string{"count"}).AddRow(12))

	sqlcollapse.Register("sqlmock-collapsed", mockDB.Driver(), sqlcollapse.Config{})
	db, err := sql.Open("sqlmock-collapsed", "stock")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	var n int
	err = db.QueryRow("/* sqlcollapse */ SELECT count(*) FROM products").Scan(&n)
	fmt.Println(n, err)
	// Output: 12 <nil>
}

// Allow is safe on a whole request: what might write runs alone, and the Event says why.
func ExampleAllow() {
	mockDB, mock, _ := sqlmock.NewWithDSN("orders")
	defer mockDB.Close()

	db, err := sqlcollapse.Open("sqlmock", "orders", sqlcollapse.Config{
		Logger: slog.New(slog.DiscardHandler),
		OnQuery: func(_ context.Context, e sqlcollapse.Event) {
			fmt.Printf("%s: %s %q\n", e.Statement, e.Outcome, e.Reason)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	ctx := sqlcollapse.Allow(context.Background())
	for _, query := range []string{
		"SELECT max(id) FROM orders",
		"SELECT id FROM orders FOR UPDATE",
		"SELECT place_order()",
		"INSERT INTO orders DEFAULT VALUES RETURNING id",
	} {
		mock.ExpectQuery("").WillReturnRows(sqlmock.NewRows([]string{"id"}).AddRow(1))
		var id int
		if err := db.QueryRowContext(ctx, query).Scan(&id); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// SELECT max(id) FROM orders: executed ""
	// SELECT id FROM orders FOR UPDATE: bypassed "unsafe"
	// SELECT place_order(): bypassed "unknown_function"
	// INSERT INTO orders DEFAULT VALUES RETURNING id: bypassed "write"
}

// Two tenants send the same SQL, and neither is given the other's result.
func ExampleWithScope() {
	mockDB, mock, _ := sqlmock.NewWithDSN("plans")
	defer mockDB.Close()
	mock.ExpectQuery("SELECT plan").WillReturnRows(sqlmock.NewRows([]string{"plan"}).AddRow("free"))
	mock.ExpectQuery("SELECT plan").WillReturnRows(sqlmock.NewRows([]string{"plan"}).AddRow("pro"))

	db, err := sqlcollapse.Open("sqlmock", "plans", sqlcollapse.Config{RequireScope: true})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	for _, tenant := range []string{"acme", "globex", "acme"} {
		ctx := sqlcollapse.WithScope(context.Background(), tenant)
		var plan string
		err := db.QueryRowContext(ctx, "/* sqlcollapse max-age=1h */ SELECT plan FROM account").Scan(&plan)
		fmt.Println(tenant, plan, err)
	}
	// Output:
	// acme free <nil>
	// globex pro <nil>
	// acme free <nil>
}

// A write with no tag does not evict a cached result. Forget does.
func ExampleMaxAge() {
	mockDB, mock, _ := sqlmock.NewWithDSN("prices")
	defer mockDB.Close()
	mock.ExpectQuery("SELECT cents").WillReturnRows(sqlmock.NewRows([]string{"cents"}).AddRow(500))
	mock.ExpectExec("UPDATE prices").WillReturnResult(sqlmock.NewResult(0, 1))
	mock.ExpectQuery("SELECT cents").WillReturnRows(sqlmock.NewRows([]string{"cents"}).AddRow(450))

	db, err := sqlcollapse.Open("sqlmock", "prices", sqlcollapse.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	connector, _ := sqlcollapse.ConnectorOf(db)

	const query = "SELECT cents FROM prices WHERE id = $1"
	ctx := sqlcollapse.Allow(context.Background(), sqlcollapse.MaxAge(time.Hour))
	show := func(when string) {
		var cents int
		err := db.QueryRowContext(ctx, query, 7).Scan(&cents)
		fmt.Println(when, cents, err)
	}

	show("at first:")
	if _, err := db.ExecContext(ctx, "UPDATE prices SET cents = 450 WHERE id = $1", 7); err != nil {
		log.Fatal(err)
	}
	show("after the write:")
	connector.Forget(ctx, query, 7)
	show("after Forget:")
	// Output:
	// at first: 500 <nil>
	// after the write: 500 <nil>
	// after Forget: 450 <nil>
}
