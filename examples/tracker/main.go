// Tracker runs an ordinary multi-tenant service with and without sqlcollapse, under the same load, and shows what
// PostgreSQL was spared and that every answer was still right.
//
//	go run ./examples/tracker                # on database/sql
//	go run ./examples/tracker -pgx           # on pgx's own interface
//	go run ./examples/tracker -changes       # with PostgreSQL's change stream, in place of tags and Redis
//	go run ./examples/tracker -observe       # before any mark: the page says what to mark
//	go run ./examples/tracker -drop-tag user # the load notices a write that evicts nothing
//
// It starts throwaway servers from the PostgreSQL, Redis and PgBouncer that are installed, and can do without the
// last. The folder service is the application, and the part to read. The rest loads and measures it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

type options struct {
	pgx, observe bool
	changes      bool
	dropTag      string
	rate         int
	length       time.Duration
	seed         uint64
	checkHits    float64
}

func main() {
	if encoded := os.Getenv(instanceVariable); encoded != "" {
		os.Exit(instanceMain(encoded))
	}
	o, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "tracker:", err)
		os.Exit(2)
	}

	// Neither Ctrl-C nor a closed pipe may end the process before it has stopped its servers.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := testserver.Run(func(t testserver.TB) {
		run := compare
		if o.observe {
			run = observe
		}
		if err := run(ctx, t, o, os.Stdout, progress.On(os.Stderr)); err != nil && ctx.Err() != nil {
			t.Errorf("tracker: interrupted")
		} else if err != nil {
			t.Errorf("tracker: %v", err)
		}
	})
	stop()
	os.Exit(code)
}

func parseFlags(args []string, help io.Writer) (o options, err error) {
	tags := []string{"issue", "user"}
	flags := flag.NewFlagSet("tracker", flag.ContinueOnError)
	flags.BoolVar(&o.pgx, "pgx", false, "use pgx's own interface in place of database/sql")
	flags.BoolVar(&o.changes, "changes", false, "follow PostgreSQL's change stream, and use no tags and no Redis")
	flags.BoolVar(&o.observe, "observe", false, "run the service without its marks, in ModeObserve, and serve the page until Ctrl-C")
	flags.StringVar(&o.dropTag, "drop-tag", "", "make a mistake: leave this `tag` off the writes ("+strings.Join(tags, " or ")+")")
	flags.IntVar(&o.rate, "rate", 100, "requests a second")
	flags.DurationVar(&o.length, "for", time.Minute, "how long the load lasts")
	flags.Uint64Var(&o.seed, "seed", 1, "picks the requests")
	flags.Float64Var(&o.checkHits, "check-hits", 0, "run this `share` of the cache hits again, to look for missed evictions")
	flags.SetOutput(io.Discard) // main prints the error
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(help)
		flags.Usage()
		return o, err
	case err != nil:
		return o, fmt.Errorf("%w (-h lists the flags)", err)
	case flags.NArg() > 0:
		return o, errors.New("only flags are accepted (-h lists them)")
	case o.rate < 10 || o.rate > 1000:
		return o, fmt.Errorf("-rate must be from 10 to 1000, not %d", o.rate)
	case o.length < time.Second || o.length > 10*time.Minute: // every answer is kept until the end, to be checked
		return o, fmt.Errorf("-for must be from 1s to 10m, not %v", o.length)
	case o.checkHits < 0 || o.checkHits > 1 || math.IsNaN(o.checkHits):
		return o, fmt.Errorf("-check-hits must be from 0 to 1, not %v", o.checkHits)
	case o.dropTag != "" && !slices.Contains(tags, o.dropTag):
		return o, fmt.Errorf("-drop-tag must be %s, not %q", strings.Join(tags, " or "), o.dropTag)
	case o.dropTag != "" && o.observe:
		return o, errors.New("-observe runs without tags, so -drop-tag has none to drop")
	case o.changes && (o.observe || o.dropTag != ""):
		return o, errors.New("-changes goes with neither -observe nor -drop-tag")
	}
	return o, nil
}
