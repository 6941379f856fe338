package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/load"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// installStatistics lets the page take its times from the server.
const installStatistics = "CREATE EXTENSION pg_stat_statements"

// observe is the first step of adopting sqlcollapse: nothing is marked or shared, and the page says what to do.
func observe(ctx context.Context, t testserver.TB, o options, out io.Writer, p *progress.Display) error {
	fmt.Fprintln(out, "Starting throwaway servers and filling the database.")
	s, err := startServers(ctx, t)
	if err != nil {
		return err
	}
	d, err := s.deploy(ctx, observing, o)
	if err != nil {
		return err
	}
	if err := s.asOwner(ctx, d.database, installStatistics); err != nil {
		return err
	}
	printSetting(out, s, o)
	fmt.Fprint(out, "It has no marks and runs in ModeObserve. Each instance has a page:\n\n")
	for _, url := range d.target.URLs {
		fmt.Fprintf(out, "   %s%s\n", url, pagePath)
	}

	var done atomic.Int64
	trace := load.NewTrace(o.seed, o.rate, o.length)
	stop := watch(p, &done, trace.Requests())
	m, err := d.play(ctx, trace, &done)
	if stop(); err != nil {
		return err
	}
	printStatements(out, m)
	fmt.Fprintln(out, "\nThe load has ended. The pages stay up until Ctrl-C.")
	<-ctx.Done()
	return nil
}

// asOwner runs SQL that the service's own role may not.
func (s *servers) asOwner(ctx context.Context, database, query string) error {
	owner, err := sql.Open("pgx", s.directDSN("postgres", database))
	if err != nil {
		return err
	}
	defer owner.Close()
	_, err = owner.ExecContext(ctx, query)
	return err
}
