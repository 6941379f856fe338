// Pgx sends three crowds of callers at a pgxpool wrapped by pgxcollapse, and shows what each cost the pool.
//
//	go run ./examples/pgx    # starts a throwaway PostgreSQL from the one installed
//
// The lines that an application would have are in store.go.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // for testserver

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const callers = 500

// The view stands in for row-level security, which the throwaway server's superuser would bypass.
const schema = `
	CREATE TABLE products AS SELECT i AS id, 'product ' || i AS name FROM generate_series(0, 999) i;
	CREATE TABLE tenants AS SELECT 'tenant ' || i AS id, 'hello, tenant ' || i AS greeting FROM generate_series(0, 999) i;
	ALTER TABLE products ADD PRIMARY KEY (id);
	ALTER TABLE tenants ADD PRIMARY KEY (id);
	CREATE VIEW my_settings AS SELECT greeting FROM tenants WHERE id = current_setting('app.tenant')`

func main() {
	// Neither Ctrl-C nor a closed pipe may end the process before it has stopped its server.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := testserver.Run(func(t testserver.TB) {
		if err := run(ctx, testserver.Postgres(t), os.Stdout); err != nil {
			t.Errorf("pgx: %v", err)
		}
	})
	stop()
	os.Exit(code)
}

func run(ctx context.Context, dsn string, out io.Writer) error {
	pool, inner, err := open(ctx, dsn)
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, schema); err != nil {
		return err
	}

	fmt.Fprintf(out, "%-36s %10s %18s\n", fmt.Sprint(callers, " callers at once"), "executions", "connections taken")
	for _, crowd := range []struct {
		name string
		call func(i int) error
	}{
		{"the same slow report", func(int) error {
			total, err := report(ctx, pool)
			return expect(total, 499_500, err)
		}},
		{"a different product each", func(i int) error {
			name, err := productName(ctx, pool, i)
			return expect(name, fmt.Sprint("product ", i), err)
		}},
		{"a different tenant each", func(i int) error {
			got, err := greeting(ctx, pool, fmt.Sprint("tenant ", i))
			return expect(got, fmt.Sprint("hello, tenant ", i), err)
		}},
	} {
		executions, acquired := pool.Stats().Executions, inner.Stat().AcquireCount()
		if err := atOnce(crowd.call); err != nil {
			return err
		}
		fmt.Fprintf(out, "%-36s %10d %18d\n", crowd.name, pool.Stats().Executions-executions, inner.Stat().AcquireCount()-acquired)
	}
	fmt.Fprintf(out, "\nEvery caller got the right answer. On pgxpool alone, each of these figures is %d.\n", callers)
	return nil
}

// atOnce returns the first of the callers' errors.
func atOnce(call func(i int) error) error {
	var wg sync.WaitGroup
	errs := make([]error, callers)
	for i := range errs {
		wg.Go(func() { errs[i] = call(i) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

func expect[T comparable](got, want T, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return err
}
