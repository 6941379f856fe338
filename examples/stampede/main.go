// Stampede sends a crowd of callers at one slow query, with and without sqlcollapse, and shows what that costs
// the database and the callers.
//
//	go run ./examples/stampede                    # embedded SQLite, in a temporary folder
//	go run ./examples/stampede -dsn postgres://…  # PostgreSQL, in a temporary schema
//
// The lines that an application would add are in contenders.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
)

type options struct {
	dsn     string
	callers int
	conns   int
	tenants int
	ttl     time.Duration
}

func main() {
	o, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "stampede:", err)
		os.Exit(2)
	}

	// Neither Ctrl-C nor a closed pipe may end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err = run(ctx, o, os.Stdout, progress.On(os.Stderr))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "stampede:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string, help io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("stampede", flag.ContinueOnError)
	flags.StringVar(&o.dsn, "dsn", "", "PostgreSQL `URL`; only a temporary schema is touched (default embedded SQLite)")
	flags.IntVar(&o.callers, "callers", 1000, "callers that ask at the same moment")
	flags.IntVar(&o.conns, "conns", 10, "limit on database connections")
	flags.IntVar(&o.tenants, "tenants", 1, "tenants that the callers are spread over; each has its own rows")
	flags.DurationVar(&o.ttl, "ttl", 500*time.Millisecond, "how long a cached answer lasts in the second part")
	flags.SetOutput(io.Discard) // main prints the error
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(help)
		flags.Usage()
		return o, err
	case err != nil:
		return o, fmt.Errorf("%w (-h lists the flags)", err)
	case flags.NArg() > 0:
		return o, errors.New("only flags are accepted; a PostgreSQL URL goes after -dsn")
	case o.callers < 1 || o.callers > 100_000: // the default of Config.MaxWaiters
		return o, fmt.Errorf("-callers must be from 1 to 100000, not %d", o.callers)
	case o.conns < 1 || o.conns > 1000:
		return o, fmt.Errorf("-conns must be from 1 to 1000, not %d", o.conns)
	case o.tenants < 1 || o.tenants > o.callers:
		return o, fmt.Errorf("-tenants must be from 1 to -callers (%d), not %d", o.callers, o.tenants)
	case o.ttl < time.Millisecond || o.ttl > time.Minute:
		return o, fmt.Errorf("-ttl must be from 1ms to 1m, not %v", o.ttl)
	}
	return o, nil
}

func run(ctx context.Context, o options, out io.Writer, p *progress.Display) (err error) {
	s := new(shop)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		err = errors.Join(err, s.close())
	}()
	if err := s.open(ctx, o); err != nil {
		return err
	}
	printSetting(out, s, o)

	printStampedeIntro(out, o)
	crowd, err := compare(ctx, s, o, p, stampede, bareDriver, nameOnly, pooled)
	if err != nil {
		return err
	}
	printStampede(out, crowd)

	printExpiryIntro(out, o)
	steady, err := compare(ctx, s, o, p, expiry, cacheAside, revalidating)
	if err != nil {
		return err
	}
	printExpiry(out, steady)

	printChecked(out, append(crowd, steady...))
	return nil
}
