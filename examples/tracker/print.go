package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/load"
)

func printSetting(out io.Writer, s *servers, o options) {
	api, pooler := "database/sql", "behind PgBouncer"
	if o.pgx {
		api = "pgx"
	}
	if !s.pgBouncer {
		pooler = "without PgBouncer, which is not installed"
	}
	fmt.Fprintf(out, "\nAn issue tracker on %s: %d instances and %d tenants, with row-level security, %s.\n",
		api, load.Instances, load.Tenants, pooler)
	fmt.Fprintf(out, "It gets %d requests a second for %v, a tenth of them writes, and a worker adds %d events a second.\n",
		o.rate, o.length, load.EventsPerSecond)
}

func printSetupSQL(out io.Writer, text string) {
	if text != "" {
		fmt.Fprintln(out, "\nThe change stream needed this SQL once. stream.Ready gave it, and the page the replica identities:")
		fmt.Fprintln(out, strings.ReplaceAll("\n"+text, "\n", "\n   "))
	}
}

func printComparison(out io.Writer, before, after measurement) {
	const row = "%-24s %10v %10v %8v\n"
	count := func(name string, before, after int) {
		fmt.Fprintf(out, row, name, before, after, change(before, after))
	}
	span := func(name string, before, after time.Duration) {
		fmt.Fprintf(out, row, name, ms(before), ms(after), change(before, after))
	}
	fmt.Fprintf(out, "\n"+row, "", bare, wrapped, "change")
	count("reads", before.reads().calls, after.reads().calls)
	count("all statements", before.total().calls, after.total().calls)
	span("database time", before.total().time, after.total().time)
	span("request p50", before.percentile(50), after.percentile(50))
	span("request p99", before.percentile(99), after.percentile(99))
	span("service CPU", before.cpu, after.cpu)

	const detail = "%-24s %10v %10v %12v %10v\n"
	fmt.Fprintf(out, "\n"+detail, "from pg_stat_statements", "calls bare", wrapped, "time bare", wrapped)
	for _, name := range names(before, after) {
		b, a := before.named(name), after.named(name)
		fmt.Fprintf(out, detail, name, b.calls, a.calls, ms(b.time), ms(a.time))
	}
}

func printStatements(out io.Writer, m measurement) {
	const row = "%-24s %10v %10v\n"
	fmt.Fprintf(out, "\n"+row, "from pg_stat_statements", "calls", "time")
	for _, name := range names(m) {
		s := m.named(name)
		fmt.Fprintf(out, row, name, s.calls, ms(s.time))
	}
	fmt.Fprintf(out, row, "all reads", m.reads().calls, ms(m.reads().time))
}

func printVerdict(out io.Writer, v load.Verdict) {
	fmt.Fprintf(out, "\nOf %d rows in the wrapped service's answers, %d were another tenant's.\n", v.Rows, v.Foreign)
	fmt.Fprintf(out, "Of the %d that had to show an earlier write, %d were stale.\n", v.Changed, v.Stale)
	fmt.Fprintln(out, "A write has to show at once on its own instance, in 1 s on the other, and in 10 s on the dashboard.")
}

// names returns the reads of the first measurement, and then whatever else the last has.
func names(all ...measurement) (names []string) {
	for _, s := range all[0].statements {
		if s.isRead() && !slices.Contains(names, s.name) {
			names = append(names, s.name)
		}
	}
	for _, name := range otherNames {
		if all[len(all)-1].named(name).calls > 0 {
			names = append(names, name)
		}
	}
	return names
}

func ms(d time.Duration) string {
	if d < 100*time.Millisecond {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}

func change[N int | time.Duration](before, after N) string {
	if before == 0 {
		return ""
	}
	return fmt.Sprintf("%+.0f%%", 100*(float64(after)/float64(before)-1))
}

// watch shows done out of total until stop is called.
func watch(d *progress.Display, done *atomic.Int64, total int) (stop func()) {
	return d.Watch(15*time.Second, func() string { return fmt.Sprintf("   %d of %d requests answered", done.Load(), total) })
}
