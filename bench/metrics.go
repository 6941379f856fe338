package main

import (
	"fmt"
	"math"
	"runtime"
	"strconv"
	"time"
)

// A metric is one column of a table.
type metric struct {
	name string
	unit unit
}

type unit int

const (
	number unit = iota
	nanoseconds
	perSecond
	tally // of things achieved
	percent
	share // a percentage of things achieved
	times
)

func (u unit) moreIsBetter() bool { return u == perSecond || u == tally || u == share }

var (
	lastDone          = metric{"last caller done", nanoseconds}
	timePerCall       = metric{"time/call", nanoseconds}
	throughput        = metric{"calls/s", perSecond}
	allocsPerCall     = metric{"allocs/call", number}
	bytesPerCall      = metric{"bytes/call", number}
	executions        = metric{"executions", number}
	executionsPerRead = metric{"executions/read", number}
)

// A sample is what one turn measured.
type sample map[metric]float64

// format gives about three digits, and a dash for what was not measured.
func (u unit) format(v float64) string {
	switch {
	case math.IsNaN(v):
		return "-"
	case u == times:
		if v < 0.1 || v >= 10 {
			return digits(v) + "×"
		}
		return fmt.Sprintf("%.2f×", v)
	case u == percent, u == share:
		return fmt.Sprintf("%.0f%%", 100*v)
	case u != nanoseconds:
		return digits(v)
	case v >= 1e9:
		return digits(v/1e9) + " s"
	case v >= 1e6:
		return digits(v/1e6) + " ms"
	case v >= 1e3:
		return digits(v/1e3) + " µs"
	}
	return digits(v) + " ns"
}

func digits(v float64) string {
	switch size := math.Abs(v); {
	case size < 0.0005:
		return "0"
	case size >= 100 || v == math.Trunc(v):
		return commas(int(math.Round(v)))
	case size >= 10:
		return fmt.Sprintf("%.1f", v)
	case size >= 1:
		return fmt.Sprintf("%.2f", v)
	}
	return fmt.Sprintf("%.3f", v)
}

func commas(n int) string {
	if n < 0 {
		return "-" + commas(-n)
	} else if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}

// A stopwatch measures the whole process, so the work of other goroutines on a call's behalf counts too.
type stopwatch struct {
	client     *client
	executions int64
	memory     runtime.MemStats
	start      time.Time
}

func (c *client) stopwatch() *stopwatch {
	w := &stopwatch{client: c, executions: c.executions.Load()}
	runtime.ReadMemStats(&w.memory)
	w.start = time.Now()
	return w
}

func (w *stopwatch) stop(reads int) sample {
	elapsed, n := float64(time.Since(w.start)), float64(reads)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	executed := float64(w.client.executions.Load() - w.executions)
	return sample{
		lastDone:          elapsed,
		timePerCall:       elapsed / n,
		throughput:        n / elapsed * float64(time.Second),
		allocsPerCall:     float64(memory.Mallocs-w.memory.Mallocs) / n,
		bytesPerCall:      float64(memory.TotalAlloc-w.memory.TotalAlloc) / n,
		executions:        executed,
		executionsPerRead: executed / n,
	}
}
