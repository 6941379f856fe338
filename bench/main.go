// Bench measures sqlcollapse beside the bare driver, singleflight, sturdyc, groupcache, otelsql and a null
// driver, and says whether each of its performance targets holds.
//
//	go run ./bench                                  # everything, on a throwaway PostgreSQL
//	go run ./bench -list                            # the workloads and their contenders
//	go run ./bench -markdown run.md -svg run.svg
//	go run ./bench -workloads lone -contenders sqlcollapse -cpuprofile cpu.prof
//
// In each round of a workload every contender has one turn, in a new order. A figure is the median over the
// rounds. A ratio is taken within each round first, so that a slow spell of the machine cancels out.
//
// contenders.go and peers.go show how each contender is set up.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func main() {
	o, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if o.list {
		printList(os.Stdout, o.workloads)
		return
	}

	// Neither the first Ctrl-C nor a closed pipe may end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	os.Exit(testserver.Run(func(t testserver.TB) {
		if o.dsn == "" && o.needsPostgres() {
			o.dsn, o.throwaway = startPostgres(t), true
		}
		if _, err := run(ctx, o, os.Stdout); err != nil {
			t.Errorf("bench: %v", err)
		}
	}))
}

// startPostgres returns the URL of a server that can stream its changes, and that counts statements where it is asked to.
func startPostgres(t testserver.TB) string {
	return testserver.OwnPostgres(t, testserver.Logical("shared_preload_libraries=pg_stat_statements",
		"pg_stat_statements.track=none", "pg_stat_statements.track_planning=on")...).DSN
}

func (o options) needsPostgres() bool {
	return slices.ContainsFunc(o.workloads, func(w workload) bool { return !w.onNull })
}

// run measures the chosen workloads, prints each as it ends, and writes the files that o asks for.
func run(ctx context.Context, o options, out io.Writer) (results []*result, err error) {
	var pg *postgres
	if o.needsPostgres() {
		if pg, err = openPostgres(ctx, o.dsn); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, pg.close()) }()
	}
	stopProfiles, err := startProfiles(o.profiles)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stopProfiles()) }()

	s := describeSetting(o, pg)
	printSetting(out, s)
	for _, w := range o.workloads {
		printTitle(out, w)
		if w.streams && !o.throwaway {
			fmt.Fprintln(out, "  Left out: it makes replication slots, roles and databases, so it runs only without -dsn.")
			continue
		}
		r, err := measure(ctx, w, pg)
		if ctx.Err() != nil {
			return nil, errors.New("interrupted")
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
		printResult(out, r)
		results = append(results, r)
	}
	printSummary(out, results)

	if o.markdown != "" {
		err = os.WriteFile(o.markdown, markdown(s, results), 0o666)
	}
	if o.svg != "" {
		err = errors.Join(err, os.WriteFile(o.svg, chart(s, results), 0o666))
	}
	return results, err
}
