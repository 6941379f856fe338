package rediscollapse

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func reportSpread(b *testing.B, unit string, values []float64) {
	slices.Sort(values)
	b.ReportMetric(values[len(values)/2], "median-"+unit)
	b.ReportMetric(values[len(values)-1], "worst-"+unit)
	b.ReportMetric(0, "ns/op")
}

// BenchmarkStampede reports when the last of 100 callers in each process has its rows, as a multiple of the
// time that the query takes alone. With 10 processes the target is 1.25.
func BenchmarkStampede(b *testing.B) {
	const query = "SELECT n, g FROM counted(0.2) n, generate_series(1, 10) g"
	for _, processes := range []int{10, 40} {
		b.Run(fmt.Sprint("processes=", processes), func(b *testing.B) {
			s := newSite(b, processes, settings{Lease: usual.Lease, Timeout: usual.Timeout})
			lastCaller := func(workers []*worker, o order) (took time.Duration) {
				start := time.Now()
				for _, c := range sendAll(workers, o) {
					took = max(took, receive(b, "a report", c).Done.Sub(start))
				}
				return took
			}
			crowd, one := order{SQL: "/* sqlcollapse */" + query, Callers: 100}, order{SQL: query, Callers: 1}
			lastCaller(s.workers, crowd) // connects, and loads the scripts
			alone := min(lastCaller(s.workers[:1], one), lastCaller(s.workers[:1], one), lastCaller(s.workers[:1], one))

			usage := func() [4]int {
				return [...]int{s.executions(), s.scripts(),
					s.statistic("stats", `total_commands_processed:(\d+)`),
					s.statistic("commandstats", `cmdstat_evalsha:calls=\d+,usec=(\d+)`)}
			}
			before := usage()
			var ratios []float64
			for b.Loop() {
				ratios = append(ratios, float64(lastCaller(s.workers, crowd))/float64(alone))
			}
			after := usage()
			for i, unit := range []string{"executions/op", "scripts/op", "inner-commands/op", "server-µs/op"} {
				b.ReportMetric(float64(after[i]-before[i])/float64(b.N), unit)
			}
			reportSpread(b, "x-query", ratios)
		})
	}
}

// BenchmarkTakeover reports the time from an owner's death to the next execution, in leases.
func BenchmarkTakeover(b *testing.B) {
	s := newSite(b, 4, settings{Lease: usual.Lease, Timeout: usual.Timeout})
	var leases []float64
	for b.Loop() {
		_, waiting := s.gather(counted)
		next, killed := s.executions()+1, time.Now()
		check(b, s.workers[0].cmd.Process.Kill())
		s.awaitExecutions(next)
		leases = append(leases, float64(time.Since(killed))/float64(usual.Lease))
		s.open()
		wantAnswer(b, fmt.Sprint(next), waiting...)
		s.workers[0] = startWorker(b, s.settings)
	}
	reportSpread(b, "leases", leases)
}

// BenchmarkHearing reports the time from a tagged write's return in one process to the end of the first read in
// another that has the new value. The target is 10 ms at the 99th percentile.
func BenchmarkHearing(b *testing.B) {
	const (
		read  = "/* sqlcollapse max-age=1h tag=register */ SELECT value FROM register"
		write = "/* sqlcollapse tag=register */ UPDATE register SET value = value + 1"
	)
	for name, start := range deployments {
		b.Run(name, func(b *testing.B) {
			s := newSite(b, 2, settings{Redis: testserver.Addrs(start(b)), Lease: usual.Lease, Timeout: usual.Timeout})
			writer, reader := s.workers[0], s.workers[1]
			var delays []float64
			for b.Loop() {
				written := receive(b, "a report", writer.ask(write)).Done
				r := receive(b, "a report", reader.ask(read))
				for r.answer() != fmt.Sprint(len(delays)+1) {
					r = receive(b, "a report", reader.ask(read))
				}
				delays = append(delays, r.Done.Sub(written).Seconds()*1000)
			}
			reportSpread(b, "ms", delays)
			b.ReportMetric(delays[len(delays)*99/100], "p99-ms")
		})
	}
}

// BenchmarkTags has a database that takes no time, so the difference that tags make is all the library's.
func BenchmarkTags(b *testing.B) {
	a := newWorld(b, deployments["redis"](b)).instance(never)
	for _, tags := range [][]string{nil, {"x", "y", "z"}} {
		ctx := tagged(b.Context(), tags...)
		for name, do := range map[string]func() error{
			"write": func() error { _, err := a.ExecContext(ctx, "UPDATE quick SET n = 0"); return err },
			"hit":   func() error { return a.QueryRowContext(ctx, quick).Scan(new(int64)) },
		} {
			b.Run(fmt.Sprint(name, "/tags=", len(tags)), func(b *testing.B) {
				check(b, do())
				before := a.commands.Load()
				for b.Loop() {
					check(b, do())
				}
				b.ReportMetric(float64(a.commands.Load()-before)/float64(b.N), "commands/op")
			})
		}
	}
}

// BenchmarkForgetOneByOne fails if an unrelated result is lost. -benchtime 1000000x fills the log.
func BenchmarkForgetOneByOne(b *testing.B) {
	bytes := wantUnrelatedToStay(newWorld(b, deployments["redis"](b)), func(a *instance) {
		for i := 0; b.Loop(); i++ {
			check(b, a.ForgetTags(b.Context(), fmt.Sprint(i)))
		}
	})
	b.ReportMetric(float64(bytes)/(1<<20), "log-MiB")
}

// BenchmarkOutage reports the longest call while the server fails under load, and how long after its return
// results pass again. The targets are one second and ten.
func BenchmarkOutage(b *testing.B) {
	for name, o := range outages {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, testserver.Redis(b))
			s := setup{fleet: usual, handle: echo}
			x, y := r.node(s), r.node(s)
			defer load(b, x, y)()
			var delays, recoveries []float64
			for b.Loop() {
				awaitSharing(b, x, y)
				o.begin(r)
				var longest time.Duration
				for end := time.Now().Add(3 * time.Second); time.Now().Before(end); {
					start := time.Now()
					answeredBy(1, x.askUnder(context.Background(), quick, 1))
					longest = max(longest, time.Since(start))
				}
				o.end(r)
				back := time.Now()
				awaitSharing(b, x, y)
				delays, recoveries = append(delays, longest.Seconds()), append(recoveries, time.Since(back).Seconds())
			}
			reportSpread(b, "delay-s", delays)
			reportSpread(b, "recovery-s", recoveries)
		})
	}
}
