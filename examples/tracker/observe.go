package main

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/load"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// observe is the first step of adopting sqlcollapse: nothing is marked or shared, and the page says what could be.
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
