package main

import (
	"context"
	"strconv"
	"time"
)

// The workloads in which one caller makes one call after another, so that nothing is shared and only the
// cost shows. Their turns are short and many, because the differences are smaller than the machine's drift.

const (
	serialRounds = 40
	serialTurn   = 60 * time.Millisecond
	serialKeys   = 1000
)

var costMetrics = []metric{timePerCall, allocsPerCall, bytesPerCall, executionsPerRead}

func unmarked(s size) workload {
	return workload{
		name:       "unmarked",
		title:      "an unmarked point read on PostgreSQL",
		rounds:     2 * serialRounds,
		contenders: []contender{bare, otel, ours.unmarked(), oursByName.unmarked(), floor},
		metrics:    costMetrics,
		base:       bare.name,
		targets: []target{
			compared(ours, bare, timePerCall, atMost, 1.05),
			compared(oursByName, bare, timePerCall, atMost, 1.05),
		},
		query:   pointQuery,
		prepare: func(c *client) turn { return c.repeat(s, eachKey(s, c.get)) },
	}
}

func lone(s size) workload {
	return workload{
		name:   "lone",
		title:  "a marked point read that nobody shares, with a cancellable context",
		rounds: serialRounds,
		contenders: []contender{
			bare, otel, flightDo, flightChan, sturdyPassthrough, groupUncached, ours, oursByName, floor,
		},
		metrics: costMetrics,
		base:    bare.name,
		targets: []target{
			compared(ours, bare, timePerCall, atMost, 1.15),
			compared(ours, flightChan, timePerCall, below, 1),
		},
		query: pointQuery,
		prepare: func(c *client) turn {
			return c.repeat(s, eachKey(s, func(ctx context.Context, id int64) (product, error) {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				return c.get(ctx, id)
			}))
		},
	}
}

func nullRepeated(s size) workload {
	return workload{
		name:       "null-repeated",
		title:      "an unmarked call on the null driver, always with the same text",
		rounds:     serialRounds,
		contenders: []contender{otel, ours.unmarked(), oursByName.unmarked(), floor},
		metrics:    costMetrics,
		base:       floor.name,
		// Both add to the same floor, so the one that adds less takes less.
		targets: []target{compared(ours, otel, timePerCall, below, 1), addedAllocs(ours, 1)},
		query:   pointQuery,
		onNull:  true,
		prepare: func(c *client) turn { return c.repeat(s, eachKey(s, c.get)) },
	}
}

func nullNew(s size) workload {
	w := nullRepeated(s)
	w.name, w.title = "null-new", "an unmarked call on the null driver, with a text never seen before"
	w.prepare = func(c *client) turn {
		r, n := repository{db: c.db, mark: c.mark}, 0
		c.read = func(ctx context.Context, id int64) (product, error) {
			n++
			r.query = pointQuery + " AND version < " + strconv.Itoa(n)
			return r.read(ctx, id)
		}
		return c.repeat(s, eachKey(s, c.get))
	}
	return w
}

func kept(s size) workload {
	return workload{
		name:       "kept",
		title:      "a result kept by MaxAge or a cache, for " + commas(s.count(serialKeys)) + " keys in turn",
		rounds:     serialRounds,
		contenders: []contender{bare, sturdy, group, oursKept, floor},
		metrics:    costMetrics,
		base:       floor.name,
		targets:    []target{compared(oursKept, floor, timePerCall, atMost, 2.0)},
		query:      pointQuery,
		prepare: func(c *client) turn {
			call, filled := eachKey(s, c.get), 0
			timed := c.repeat(s, call)
			return func() (sample, error) {
				for ; filled < s.count(serialKeys); filled++ {
					if err := call(); err != nil {
						return nil, err
					}
				}
				return timed()
			}
		},
	}
}

// eachKey returns a call that reads the next product each time. Go boxes an integer under 256 without
// allocating, so the ids are above that.
func eachKey(s size, get func(context.Context, int64) (product, error)) func() error {
	n, keys := 0, s.count(serialKeys)
	return func() error {
		n = (n + 1) % keys
		_, err := get(context.Background(), int64(256+n))
		return err
	}
}

// repeat makes call over and over for the length of a turn.
func (c *client) repeat(s size, call func() error) turn {
	return func() (sample, error) {
		if err := call(); err != nil { // untimed, since pgx may ping first
			return nil, err
		}
		watch, calls := c.stopwatch(), 0
		for calls == 0 || time.Since(watch.start) < s.time(serialTurn) {
			for range 16 { // so that reading the clock costs next to nothing
				if err := call(); err != nil {
					return nil, err
				}
				calls++
			}
		}
		return watch.stop(calls), nil
	}
}
