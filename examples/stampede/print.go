package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
)

const barWidth = 32

func printSetting(w io.Writer, s *shop, o options) {
	fmt.Fprintf(w, "%s, %s, %s.\n", s.engine, count(o.conns, "connection"), count(o.tenants, "tenant"))
	fmt.Fprintf(w, "The query sleeps in the database, and takes %s by itself.\n", ms(s.queryTime))
	if s.schema == "" {
		fmt.Fprintln(w, "Executions are counted at the SQLite driver, below sqlcollapse.")
	} else {
		fmt.Fprintln(w, "Executions are counted by the server.")
	}
}

func printStampedeIntro(w io.Writer, o options) {
	fmt.Fprintf(w, `
1. The stampede: %s at the same moment

   bare driver    db.SetMaxOpenConns(%[2]d)
   name changed   the same through sqlcollapse; the limit lets only %[2]d wait together
   Pool.MaxOpen   the limit moved into sqlcollapse, so that all can wait together

`, count(o.callers, "caller"), o.conns)
}

func printStampede(w io.Writer, results []result) {
	rows := [][]string{{"", "executions", "peak conns", "p50", "p99", "last done", "other query"}}
	for _, r := range results {
		rows = append(rows, append(r.cells(), ms(percentile(r.lookups, 50))))
	}
	printTable(w, rows)
	printBars(w, "executions", results, executionsBar, "fewer", "more")
	printBars(w, "last caller done", results, latencyBar(100), "sooner", "later")
	fmt.Fprintf(w, `
   executions     nothing is cached here: a caller that misses one starts the next
   peak conns     the most connections that ran the query at once
   other query    the median of %d quick, unrelated queries sent during the stampede
`, lookups)
}

func printExpiryIntro(w io.Writer, o options) {
	fmt.Fprintf(w, `
2. The expiry stampede: %s, evenly over %v, while answers expire after %v

   cache-aside    the bare driver behind a map; each call that misses runs the query
   sqlcollapse    MaxAge(%[3]v) with StaleWhileRevalidate(%[3]v): calls get the expired
                  answer while one execution refreshes it

`, count(steadyCalls(o), "call"), o.ttl*expiries+o.ttl/2, o.ttl)
}

func printExpiry(w io.Writer, results []result) {
	rows := [][]string{{"", "executions", "peak conns", "p50", "p99", "slowest"}}
	for _, r := range results {
		rows = append(rows, r.cells())
	}
	printTable(w, rows)
	printBars(w, "executions", results, executionsBar, "fewer", "more")
	printBars(w, "p99", results, latencyBar(99), "lower", "higher")
}

func printChecked(w io.Writer, results []result) {
	calls := 0
	for _, r := range results {
		calls += len(r.latencies)
	}
	fmt.Fprintf(w, "\nAll %s calls got the right rows.\n", commas(calls))
}

func (r result) cells() []string {
	return []string{
		r.name, commas(r.executions), commas(r.peakConns),
		ms(percentile(r.latencies, 50)), ms(percentile(r.latencies, 99)), ms(percentile(r.latencies, 100)),
	}
}

// printTable sets the first column to the left and the others to the right.
func printTable(w io.Writer, rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	widths[0] = -widths[0]
	for _, row := range rows {
		fmt.Fprint(w, " ")
		for i, cell := range row {
			fmt.Fprintf(w, "  %*s", widths[i], cell)
		}
		fmt.Fprintln(w)
	}
}

type bar func(result) (length float64, label string)

func executionsBar(r result) (float64, string) { return float64(r.executions), commas(r.executions) }

func latencyBar(p int) bar {
	return func(r result) (float64, string) {
		d := percentile(r.latencies, p)
		return d.Seconds(), ms(d)
	}
}

// printBars draws a bar for each result on one linear scale, and compares each with the first.
func printBars(w io.Writer, title string, results []result, of bar, less, more string) {
	longest := 0.0
	for _, r := range results {
		length, _ := of(r)
		longest = max(longest, length)
	}
	first, _ := of(results[0])
	fmt.Fprintf(w, "\n   %s\n", title)
	for i, r := range results {
		length, label := of(r)
		if i > 0 && length > 0 && first > 0 {
			label += " (" + ratio(first, length, less, more) + ")"
		}
		drawn := "▏"
		if length > 0 && length*barWidth >= longest/2 {
			drawn = strings.Repeat("█", int(length/longest*barWidth+0.5))
		}
		fmt.Fprintf(w, "     %-12s %s %s\n", r.name, drawn, label)
	}
}

func ratio(base, value float64, less, more string) string {
	factor, word := base/value, less
	if factor < 1 {
		factor, word = value/base, more
	}
	switch {
	case factor < 1.05:
		return "about the same"
	case factor < 10:
		return fmt.Sprintf("%.1f× %s", factor, word)
	}
	return commas(int(factor)) + "× " + word
}

// percentile takes the nearest rank of sorted.
func percentile(sorted []time.Duration, p int) time.Duration {
	return sorted[(len(sorted)*p+99)/100-1]
}

func ms(d time.Duration) string {
	switch n := d.Seconds() * 1000; {
	case n < 1:
		return fmt.Sprintf("%.3f ms", n)
	case n < 100:
		return fmt.Sprintf("%.1f ms", n)
	default:
		return commas(int(n+0.5)) + " ms"
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return commas(n) + " " + noun
}

func commas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}

// watch shows done out of total until stop is called.
func watch(d *progress.Display, name string, done *atomic.Int64, total int) (stop func()) {
	return d.Watch(3*time.Second, func() string {
		return fmt.Sprintf("   %s: %s of %s answered", name, commas(int(done.Load())), commas(total))
	})
}
