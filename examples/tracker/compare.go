package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/load"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// stagger keeps the two copies of one request from competing for the CPU.
const stagger = 250 * time.Millisecond

func compare(ctx context.Context, t testserver.TB, o options, out io.Writer, p *progress.Display) error {
	fmt.Fprintln(out, "Starting throwaway servers and filling the database.")
	s, err := startServers(ctx, t)
	if err != nil {
		return err
	}
	printSetting(out, s, o)
	fmt.Fprintln(out, "It runs twice, side by side and from a cold start: bare, and wrapped in sqlcollapse.")
	m, err := measure(ctx, s, o, p, bare, o.variant())
	if err != nil {
		return err
	}
	printSetupSQL(out, m[1].setupSQL)
	printComparison(out, m[0], m[1])
	printVerdict(out, m[1].Verdict)
	printMissedEvictions(out, m[1].missed)
	return wrongAnswer(m[0].Verdict, m[1].Verdict)
}

func wrongAnswer(before, after load.Verdict) error {
	switch {
	case before.Example != "":
		return fmt.Errorf("even without sqlcollapse, %s", before.Example)
	case after.Example != "":
		return errors.New(after.Example)
	case after.Rows != before.Rows:
		return fmt.Errorf("the answers had %d rows bare, but %d wrapped", before.Rows, after.Rows)
	}
	return nil
}

// measure plays one trace to each variant at the same time, so that whatever else the machine does slows them alike.
// Taking turns would not do: cached results would age during the other's turn.
func measure(ctx context.Context, s *servers, o options, p *progress.Display, variants ...variant) (_ []measurement, err error) {
	deployments := make([]*deployment, len(variants))
	for i, v := range variants {
		if deployments[i], err = s.deploy(ctx, v, o); err != nil {
			return nil, err
		}
	}
	var (
		trace        = load.NewTrace(o.seed, o.rate, o.length)
		measurements = make([]measurement, len(variants))
		done         atomic.Int64
		playing      sync.WaitGroup
	)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer watch(p, &done, len(variants)*trace.Requests())()
	for i, d := range deployments {
		playing.Go(func() {
			time.Sleep(time.Duration(i) * stagger)
			m, err := d.play(ctx, trace, &done)
			if err == nil {
				m.missed, err = d.missedEvictions(ctx)
			}
			if err == nil {
				m.cpu, err = d.stop()
			}
			if measurements[i] = m; err != nil {
				fail(fmt.Errorf("%s: %w", variants[i], err))
			}
		})
	}
	playing.Wait()
	return measurements, context.Cause(ctx)
}
